"""Where rows come from. Models are fitted on a bounded sample; every row is then measured."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.data import parquet
from audit.data.classes import make_missing_test, unlabelled
from audit.data.columns import column
from audit.data.corpus import TextColumns, read_texts, row_keys, text_digests
from audit.data.files import as_frame, reading, reading_notes
from audit.data.label_cells import collapse_labels

SAMPLE_ROWS = 50_000
MOST_REPEATED = 100_000
_BATCH_ROWS, _BATCH_CHARACTERS = 25_000, 6_000_000
_PER_TEXT, _PER_CLASS = 3, 20
DIGEST = "causal_audit digest"

Totals = dict[str, Any]
"""Nested dictionaries of arrays and counts, which merge by addition."""


def merge(first: Totals, second: Totals) -> Totals:
    merged = first | second
    for key in first.keys() & second.keys():
        ours, theirs = first[key], second[key]
        merged[key] = merge(ours, theirs) if isinstance(ours, dict) else ours + theirs
    return merged


@dataclass(frozen=True)
class Label:
    """The column of labels, and the values that mark a missing one."""

    name: str
    missing: Sequence[object] = ()

    def lacking(self, frame: pd.DataFrame) -> Array:
        return unlabelled(column(frame, self.name), self.missing)


@dataclass(frozen=True)
class Sample:
    frame: pd.DataFrame
    copies: pd.Series | None = None
    """By hash, how often the most repeated texts occur in all the data. None if this is all."""
    notes: list[str] = field(default_factory=list)
    """Sentences on how the file was read."""

    def has_every_label(self, label: Label) -> bool:
        return self.copies is None or np.sum(~label.lacking(self.frame)) < SAMPLE_ROWS


class Source(Protocol):
    def sample(self, text: TextColumns, label: Label | None) -> Sample: ...

    def total(self, measure: Callable[[pd.DataFrame], Totals], text: TextColumns) -> Totals:
        """The sum of `measure` over batches that together hold every row."""


def with_digests(frame: pd.DataFrame, text: TextColumns) -> pd.DataFrame:
    return frame.assign(**{DIGEST: text_digests(read_texts(frame, text))[0]})


def shrink(frames: Iterable[pd.DataFrame], label: Label | None, rows: int) -> pd.DataFrame:
    """The rows with the smallest hashes, with a label and without, and a few of every class.

    Shrinking parts and then their union gives the same rows however the data was split.
    """

    def smallest(frame: pd.DataFrame) -> pd.DataFrame:
        # The index is kept, so that an error can name the row.
        digests = frame[DIGEST].to_numpy()
        frame = frame.iloc[np.lexsort([row_keys(frame, digests), digests])]
        keep = (frame.groupby(DIGEST).cumcount() < _PER_TEXT).to_numpy()
        is_blank = label.lacking(frame) if label else np.zeros(len(frame), dtype=bool)
        keep = keep & (pd.Series(keep).groupby(is_blank).cumsum().to_numpy() <= rows)
        if label is not None:
            labels = collapse_labels(column(frame, label.name), make_missing_test(label.missing))
            labels = labels.astype(str)
            rare = (labels.groupby(labels.to_numpy()).cumcount() < _PER_CLASS).to_numpy()
            keep |= rare & (rare.cumsum() <= rows)
        return frame[keep]

    return reduce(lambda kept, more: smallest(pd.concat([kept, more])), frames, pd.DataFrame())


def total_of(
    frames: Iterable[pd.DataFrame], measure: Callable[[pd.DataFrame], Totals], text: TextColumns
) -> Totals:
    """Batches of long texts are split further, so that memory stays level."""
    totals: Totals = {}
    for frame in frames:
        parts = read_texts(frame, text).str.len().to_numpy(dtype=int).cumsum() // _BATCH_CHARACTERS
        for _, part in frame.groupby(parts):
            totals = merge(totals, measure(part))
    return totals


@dataclass(frozen=True)
class Batched:
    rows: int
    batches: Callable[[], Iterator[pd.DataFrame]]
    notes: list[str] = field(default_factory=list)

    def sample(self, text: TextColumns, label: Label | None) -> Sample:
        if self.rows <= SAMPLE_ROWS:
            return Sample(pd.concat(self.batches()), notes=self.notes)
        hashes, start = np.empty(self.rows, dtype=np.uint64), 0

        def noted(frame: pd.DataFrame) -> pd.DataFrame:
            nonlocal start
            frame = with_digests(frame, text)
            hashes[start : start + len(frame)] = frame[DIGEST]
            start += len(frame)
            return frame

        kept = shrink(map(noted, self.batches()), label, SAMPLE_ROWS)
        hashes.sort()
        digests, extra = np.unique(hashes[1:][hashes[1:] == hashes[:-1]], return_counts=True)
        commonest = np.lexsort([digests.view(np.int64), -extra])[:MOST_REPEATED]
        copies = pd.Series(extra[commonest] + 1, index=digests[commonest])
        return Sample(kept.drop(columns=DIGEST), copies, self.notes)

    def total(self, measure: Callable[[pd.DataFrame], Totals], text: TextColumns) -> Totals:
        return total_of(self.batches(), measure, text)


def _in_memory(frame: pd.DataFrame) -> Batched:
    parts = [frame.iloc[at : at + _BATCH_ROWS] for at in range(0, max(len(frame), 1), _BATCH_ROWS)]
    return Batched(len(frame), lambda: iter(parts), reading_notes(frame))


def _parquet(path: Path) -> Batched:
    with reading(path):
        dataset = parquet.open_dataset(path)
        rows = dataset.count_rows()

    def batches() -> Iterator[pd.DataFrame]:
        with reading(path):
            yield from parquet.batches(dataset, _BATCH_ROWS)

    return Batched(rows, batches) if rows else _in_memory(parquet.to_frame(dataset.to_table()))


def as_source(data: Any, text: str, encoding: str | None = None) -> Source:
    """From what `as_frame` takes. Parquet is not held whole."""
    is_path = isinstance(data, str | Path)
    if is_path and (Path(data).is_dir() or Path(data).suffix.lower() in parquet.SUFFIXES):
        return _parquet(Path(data))
    return _in_memory(as_frame(data, text, encoding))
