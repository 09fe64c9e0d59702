"""Predict with a logged model that runs in a worker process. `worker.py` is the other end."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import cloudpickle
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.models.predictors import FrameModel
from mlflow_plugin.bundled_code import IsolatedModel, find_model_directory

_started_workers: ContextVar[list["_Worker"]] = ContextVar("started_workers")


@contextmanager
def stop_workers_on_exit() -> Iterator[None]:
    """Stop the workers that start in this block. Any other one stops when this process does."""
    workers: list[_Worker] = []
    token = _started_workers.set(workers)
    try:
        yield
    finally:
        _started_workers.reset(token)
        for worker in workers:
            worker.stop()


class _Worker:
    """A child process that answers one request at a time, over its standard streams."""

    def __init__(self, model: IsolatedModel, texts: Sequence[str], verify_serving: bool) -> None:
        # The worker imports what this process can, except for other models' bundled code.
        search_paths = [path for path in sys.path if not (path and find_model_directory(path))]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlflow_plugin.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(search_paths)},
        )
        self._lock = threading.Lock()
        _started_workers.get([]).append(self)
        location = str(model.directory) if model.directory.exists() else model.uri
        self._send((location, model.model_config, list(texts), verify_serving))

    def call(self, method_name: str, *arguments: Any) -> dict[str, Any]:
        """Call a method of the worker's `PyfuncPredictor`, and return the response."""
        assert self._process.stdout
        with self._lock:
            try:
                self._send((method_name, arguments))
                response: dict[str, Any] = pickle.load(self._process.stdout)
            except (EOFError, BrokenPipeError):
                exit_code = self._process.wait()
                raise InputError(f"The model's worker process exited with {exit_code}.") from None
        if "error" in response:
            raise response["error"]
        return response

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _send(self, message: Any) -> None:
        assert self._process.stdin
        # Unlike pickle, cloudpickle can send a cell whose class is defined in a notebook.
        cloudpickle.dump(message, self._process.stdin)
        self._process.stdin.flush()


class WorkerPredictor(FrameModel):
    """A `PyfuncPredictor` in a worker process, which starts to load the model at once."""

    def __init__(self, model: IsolatedModel, texts: Sequence[str], verify_serving: bool) -> None:
        super().__init__(self._predict)
        self._model = model
        self._texts = texts
        self._params: Mapping[str, Any] = {}
        self._worker: _Worker | None = _Worker(model, texts, verify_serving)

    def __getstate__(self) -> dict[str, Any]:
        """A copy on a Spark executor starts its own worker."""
        return vars(self) | {"_worker": None}

    def prepare(self, frame: pd.DataFrame, positions: Array, names: Sequence[str]) -> None:
        self._call("prepare", frame, positions, names)

    def set_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        self._params = params
        return self._call("set_params", params)

    def _predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self._call("predict", frame)

    def _call(self, method_name: str, *arguments: Any) -> Any:
        if self._worker is None:
            self._worker = _Worker(self._model, self._texts, verify_serving=False)
            self._worker.call("set_params", self._params)
        response = self._worker.call(method_name, *arguments)
        self.columns = response["columns"]
        self.identity = response["identity"]
        return response["result"]
