"""What to do when the MLflow server does not answer."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from mlflow import environment_variables as variables

log = logging.getLogger("audit")
# MLflow's own defaults wait four minutes for each call, in silence.
_RETRIES = {
    variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES: 2,
    variables.MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR: 5,
}
_TIMEOUT = {variables.MLFLOW_HTTP_REQUEST_TIMEOUT: 10}
_CLEANUP_SECONDS = 20


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.active_limits = Counter[str]()
        """By variable name, the number of `bounded_waits` blocks that this thread is in."""


_thread_state = _ThreadState()


def _get_setting(variable: Any, limit: int) -> Any:
    """Return `limit` inside this thread's `bounded_waits`, unless the user has set `variable`."""
    if _thread_state.active_limits[variable.name] and not variable.defined:
        return limit
    return type(variable).get(variable)


# MLflow's client takes no retry or timeout argument: each request reads these variables. A change
# of `os.environ` or of their defaults would also reach the requests of every other thread.
for _variable, _limit in (_RETRIES | _TIMEOUT).items():
    _variable.get = partial(_get_setting, _variable, _limit)


def _announce_retry(record: logging.LogRecord) -> bool:
    if _thread_state.active_limits.total() and str(record.msg).startswith("Incremented Retry"):
        log.warning("A request to the server failed. Retrying.")
    return False


@contextmanager
def suspend_http_limits() -> Iterator[None]:
    """Restore MLflow's own retries and timeout while a model or other user code runs."""
    active_limits = _thread_state.active_limits
    _thread_state.active_limits = Counter()
    try:
        yield
    finally:
        _thread_state.active_limits = active_limits


@contextmanager
def bounded_waits(*, downloading: bool = False) -> Iterator[None]:
    """Announce and limit this thread's retries, unless the user has set MLflow's own limits.

    A download keeps MLflow's timeout: a server may fetch a large file before it starts to answer.
    """
    names = [variable.name for variable in (_RETRIES if downloading else _RETRIES | _TIMEOUT)]
    retries = logging.getLogger("urllib3.util.retry")
    with ExitStack() as undo:
        _thread_state.active_limits.update(names)
        undo.callback(_thread_state.active_limits.subtract, names)
        if not retries.isEnabledFor(logging.DEBUG):
            retries.addFilter(_announce_retry)
            undo.callback(retries.removeFilter, _announce_retry)
            undo.callback(retries.setLevel, retries.level)
            retries.setLevel(logging.DEBUG)
        yield


class Cleanup:
    """Calls that follow a decision, and whose failure must not change or hide it.

    They share one allowance of time, so that a dead server is not waited for once for each.
    """

    def __init__(self) -> None:
        self._seconds_lost = 0.0

    def once(self, call: Callable[[], object]) -> bool:
        start = time.monotonic()
        try:
            call()
        except (Exception, KeyboardInterrupt):
            self._seconds_lost += time.monotonic() - start
            return False
        return True

    def insist(self, purpose: str, call: Callable[[], object]) -> bool:
        for _ in range(3):
            if self._seconds_lost < _CLEANUP_SECONDS and self.once(call):
                return True
        log.warning("Could not %s.", purpose)
        return False
