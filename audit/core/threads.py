"""The audit's matrices are small, so cores go to whole tasks and not to BLAS."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import TypeVar

from threadpoolctl import threadpool_limits

R = TypeVar("R")
T = TypeVar("T")


@contextmanager
def _limited_blas() -> Iterator[None]:
    with threadpool_limits(1, user_api="blas"):
        yield


one_blas_thread = _limited_blas()


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterable[R]:
    # Threads that import a package at once can each find it half loaded.
    import_module("sklearn.decomposition")
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return list(pool.map(function, items))
