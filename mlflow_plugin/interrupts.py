"""Ctrl-C and SIGTERM stop a promotion until the alias is about to move, and not after that."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_handlers: dict[signal.Signals, Any] = {}


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def guarded(*, restore: bool = True) -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, and `ignore` holds until the outermost block ends."""
    if _handlers or not _in_main_thread():
        yield
        return
    _handlers.update({number: signal.getsignal(number) for number in _SIGNALS})
    try:
        if _handlers[signal.SIGTERM] == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield
    finally:
        while _handlers:
            number, handler = _handlers.popitem()
            if restore and handler is not None:
                signal.signal(number, handler)


def ignore() -> None:
    if _in_main_thread():
        for number, handler in _handlers.items():
            if handler is not None:  # None was set outside Python, and cannot be put back
                signal.signal(number, signal.SIG_IGN)
