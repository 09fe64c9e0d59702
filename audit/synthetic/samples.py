"""The original and the synthetic rows, made comparable."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.core.privacy import mask
from audit.data.columns import column, has_column
from audit.data.dataset import Dataset, RowCounts, SchemaOptions
from audit.data.files import reading_notes
from audit.synthetic.eligibility import new_labels, whole_rows
from audit.synthetic.linking import IdOptions, source_rows
from audit.text.cue_table import CueTable
from audit.text.rows import Rows

MAX_ROWS = 500_000


class SourceOptions(IdOptions, SchemaOptions):
    source: str | None = Field(
        default=None, description="A column with the id or the text of each row's original."
    )


@dataclass(frozen=True)
class Samples:
    original: Rows
    synthetic: Rows
    """Weighted to the original's class shares. Real rows stand in for classes that it lacks."""
    data: tuple[Dataset, Dataset]
    counts: tuple[RowCounts, RowCounts]
    unchecked: dict[str, int]
    """The rows of each class that the original lacks."""
    is_inherited: bool
    """Whether the synthetic rows took their labels and dates from their sources."""

    @classmethod
    def read(
        cls, original: pd.DataFrame, synthetic: pd.DataFrame, options: SourceOptions
    ) -> "Samples":
        if max(len(original), len(synthetic)) > MAX_ROWS:
            raise InputError(f"Each data set may have at most {MAX_ROWS:,} rows.")
        real = Dataset.of(original, options)
        has_dates = has_column(synthetic, options.date)
        if options.date and not has_dates and options.source is None:
            raise InputError(
                f"The synthetic data has no column {options.date!r}. Name its source column, so "
                "that rows take their source's date, or leave the date out."
            )
        date = options.date if has_dates else None
        own = options.model_copy(update={"date": date, "group": None})
        made = whole_rows(synthetic, own, real.classes)
        made.corpus.require_enough()
        assert real.codes is not None and made.codes is not None

        # A row shares its source's cluster, and so its fold: no model is tested on what it saw.
        usable = np.full(len(original) + 1, -1)
        usable[real.corpus.positions] = np.arange(len(real.codes))
        given = source_rows(original, synthetic, options.source, options)
        source = usable[given[made.corpus.positions]]
        linked = source >= 0
        clusters = np.where(linked, real.corpus.clusters[source], made.corpus.clusters)
        days, inherits = made.days, False
        if real.days is not None:
            inherited = np.where(linked, real.days[source], np.nan)
            days = inherited if days is None else np.where(np.isnan(days), inherited, days)
            inherits = np.mean((days == inherited) & (made.codes == real.codes[source])) > 0.9
        made = replace(made, corpus=replace(made.corpus, clusters=clusters), days=days)
        counts = (
            RowCounts.of(real.tally(), real.classes, reading_notes(original)),
            RowCounts.of(made.tally(), real.classes, reading_notes(synthetic)),
        )
        unchecked = new_labels(synthetic, options, real.classes).value_counts()
        return cls.of(
            real,
            made,
            options.seed,
            counts=counts,
            is_inherited=bool(inherits),
            unchecked={mask(name): int(n) for name, n in unchecked.items()},
        )

    @classmethod
    def of(cls, real: Dataset, made: Dataset, seed: int, **more: Any) -> "Samples":
        rows, other = (Rows.of(data, seed) for data in (real, _with_stand_ins(made, real)))
        # Cues are searched at the set's own balance, or those of a rare class would be too few.
        CueTable.of(other)
        return cls(rows, other.weighted(balancing(other, rows)), (real, made), **more)


def _with_stand_ins(made: Dataset, real: Dataset) -> Dataset:
    """A set made for some classes will be trained on beside real rows of the others."""
    assert real.codes is not None and made.codes is not None
    if not len(rows := np.flatnonzero(~np.isin(real.codes, made.codes))):
        return made
    ours, theirs = made.corpus, real.corpus

    def join(first: Array | None, second: Array | None) -> Array | None:
        return None if first is None or second is None else np.concatenate([first, second[rows]])

    shared = [name for name in ours.frame.columns if has_column(theirs.frame, name)]
    borrowed = pd.DataFrame({name: column(theirs.frame, name) for name in shared})
    corpus = replace(
        ours,
        frame=pd.concat([ours.frame, borrowed.iloc[rows]], ignore_index=True),
        texts=ours.texts + [theirs.texts[row] for row in rows],
        positions=np.append(ours.positions, np.full(len(rows), -1)),
        clusters=np.concatenate([ours.clusters, theirs.clusters[rows]]),
        digests=np.concatenate([ours.digests, theirs.digests[rows]]),
    )
    return Dataset(corpus, made.classes, join(made.codes, real.codes), join(made.days, real.days))


def balancing(rows: Rows, like: Rows) -> Array:
    """Weights that undo deliberate rebalancing, which would otherwise change every effect."""
    have, want = rows.weights @ rows.labels, like.weights @ like.labels
    factor = (want / want.sum()) / np.maximum(have / have.sum(), 1e-12)
    weights = rows.weights * factor[rows.codes]
    # Scaled so that their total is the effective number of texts.
    return np.asarray(weights * weights.sum() / (weights @ factor[rows.codes]))
