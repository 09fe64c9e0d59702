"""The process in which one logged model runs with its own code. `isolation.py` starts it."""

import os
import pickle
import signal
import sys
import traceback
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO

import mlflow

from audit.core.errors import InputError
from audit.models.outputs import to_frame
from audit.models.tracing import call_without_tracing
from mlflow_plugin.flavors import PyfuncPredictor


def serve_requests(requests: BinaryIO, responses: BinaryIO) -> None:
    """Answer requests until the stream ends. The first message describes the model."""
    location, model_config, texts, verify_serving = pickle.load(requests)

    @cache
    def load_predictor() -> PyfuncPredictor:
        model = mlflow.pyfunc.load_model(location, model_config=model_config)
        return PyfuncPredictor(model, texts, verify_serving)

    while True:
        method_name, arguments = pickle.load(requests)
        try:
            response = _call_method(load_predictor(), method_name, arguments)
        except Exception as error:
            response = {"error": _to_portable_error(error)}
        pickle.dump(response, responses)
        responses.flush()


def _call_method(predictor: PyfuncPredictor, method_name: str, arguments: Any) -> dict[str, Any]:
    result = call_without_tracing(getattr(predictor, method_name), *arguments)
    if method_name == "predict":
        # The parent process cannot import the classes that the model's code defines.
        result = to_frame(result)
    return {"result": result, "columns": predictor.columns, "identity": predictor.identity}


def _to_portable_error(error: Exception) -> Exception:
    message = f"{type(error).__name__}: {error}"
    portable = InputError(str(error)) if isinstance(error, InputError) else RuntimeError(message)
    portable.add_note(
        f"In the model's worker process:\n{''.join(traceback.format_exception(error))}"
    )
    return portable


def main() -> None:
    # The parent process handles Ctrl-C, and then stops this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What the model prints must not reach the response stream.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(EOFError):
        serve_requests(requests, responses)


if __name__ == "__main__":
    main()
