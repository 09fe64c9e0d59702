"""A Spark DataFrame as a source: the local batch code runs on the executors."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from audit.data import sources
from audit.data.corpus import TextColumns
from audit.data.sources import Label, Sample, Totals

T = TypeVar("T")
_REDUCERS = 4
_BATCH_ROWS = 40_000


def _regrouped(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Spark's batches are small, and each batch has a fixed cost."""
    held: list[pd.DataFrame] = []
    for frame in frames:
        held.append(frame)
        if sum(map(len, held)) >= _BATCH_ROWS:
            yield pd.concat(held, ignore_index=True)
            held = []
    if sum(map(len, held)):
        yield pd.concat(held, ignore_index=True)


@dataclass(frozen=True)
class Distributed:
    frame: Any

    def _map_batches(
        self, transform: Callable[[Iterable[pd.DataFrame]], Iterator[pd.DataFrame]], schema: str
    ) -> Any:
        """Call `mapInPandas`, which would take a dot in a column's name for a struct's field."""
        names = self.frame.columns

        def transform_named(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            return transform(frame.set_axis(names, axis="columns") for frame in frames)

        numbered = self.frame.toDF(*(f"column_{index}" for index in range(len(names))))
        return numbered.mapInPandas(transform_named, schema)

    def _reduce(self, part: Callable[[Iterable[pd.DataFrame]], T], join: Callable[[T, T], T]) -> T:
        """Two rounds, so that the driver receives a fixed number of results, however many rows."""

        # These bytes only travel between one job's own processes, as Spark's closures do.
        def packed(value: T) -> pd.DataFrame:
            return pd.DataFrame({"part": [pickle.dumps(value)]})

        def on_partition(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            if len(value := part(_regrouped(frames))):  # type: ignore[arg-type]
                yield packed(value)

        def on_parts(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            parts = (pickle.loads(blob) for frame in frames for blob in frame["part"])
            if (first := next(parts, None)) is not None:
                yield packed(reduce(join, parts, first))

        parts = self._map_batches(on_partition, "part binary").repartition(_REDUCERS)
        results = parts.mapInPandas(on_parts, "part binary").toLocalIterator()
        return reduce(join, (pickle.loads(row.part) for row in results))

    def sample(self, text: TextColumns, label: Label | None) -> Sample:
        rows = sources.SAMPLE_ROWS
        if self.frame.count() <= rows:
            return Sample(self.frame.toPandas())

        def shrunk(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
            return sources.shrink((sources.with_digests(one, text) for one in frames), label, rows)

        # A misspelt column fails here with our message, and not on an executor.
        shrunk([self.frame.limit(1).toPandas()])

        def digests(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            for frame in frames:
                hashes = sources.with_digests(frame, text)[sources.DIGEST].to_numpy()
                yield pd.DataFrame({"digest": hashes.view(np.int64)})

        counts = self._map_batches(digests, "digest long").groupBy("digest").count()
        repeated = counts.filter("count > 1").orderBy(["count", "digest"], ascending=[False, True])
        top = repeated.limit(sources.MOST_REPEATED).toPandas().astype(np.int64)
        copies = pd.Series(top["count"].to_numpy(), top["digest"].to_numpy().view(np.uint64))
        kept = self._reduce(shrunk, lambda *both: sources.shrink([pd.concat(both)], label, rows))
        return Sample(kept.drop(columns=sources.DIGEST), copies)

    def total(self, measure: Callable[[pd.DataFrame], Totals], text: TextColumns) -> Totals:
        return self._reduce(lambda frames: sources.total_of(frames, measure, text), sources.merge)
