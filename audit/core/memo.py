"""What several checks derive alike, computed by the first to ask."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self.known: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}

    def __call__(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, Lock()):
            if key not in self.known:
                self.known[key] = compute()
            return self.known[key]
