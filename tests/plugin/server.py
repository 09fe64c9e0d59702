"""MLflow's servers, which tests start on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
from mlflow.pyfunc.scoring_server.client import ScoringServerClient


@contextmanager
def _listening(arguments, log, **variables):
    """Yields the port, the process id, and a function that kills the server."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", *arguments]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = os.environ | {
        **variables,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with open(log, "w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=environment, start_new_session=True
        )

    def kill():
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    health = f"http://127.0.0.1:{port}/health"
    try:
        for _ in range(600):
            with suppress(OSError), urllib.request.urlopen(health, timeout=2):
                break
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
        yield port, process.pid, kill
    finally:
        kill()


@contextmanager
def mlflow_server(folder, *options, **variables):
    """Yields the server's URL, and a function that kills it."""
    arguments = ["server", *options, "--backend-store-uri", f"sqlite:///{folder / 'mlflow.db'}"]
    arguments += ["--artifacts-destination", str(folder / "artifacts")]
    with _listening(arguments, folder / "server.log", **variables) as (port, _, kill):
        yield f"http://127.0.0.1:{port}", kill


@contextmanager
def served(uri):
    """The pyfunc that `env_manager` gives an evaluator, without building an environment."""
    folder = mlflow.artifacts.download_artifacts(uri, dst_path="served")
    arguments = ["models", "serve", "--model-uri", folder, "--env-manager", "local"]
    with _listening(arguments, Path("serving.log")) as (port, pid, _):
        client = ScoringServerClient("127.0.0.1", port)
        yield mlflow.pyfunc._ServedPyFuncModel(mlflow.models.Model.load(folder), client, pid)
