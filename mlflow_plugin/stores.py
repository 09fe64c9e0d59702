"""Lets `audit` save to and load from MLflow artifact URIs."""

from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from audit.core.errors import InputError


class ArtifactStore:
    @staticmethod
    def upload(file: Path, uri: str) -> None:
        get_artifact_repository(uri).log_artifact(str(file))

    @staticmethod
    def download(uri: str, folder: str) -> str:
        try:
            path = download_artifacts(artifact_uri=uri, dst_path=folder)
        except (MlflowException, OSError) as error:
            raise InputError(f"Cannot fetch {uri!r}: {error}") from error
        if path is None:  # MLflow 3.1.0 does not raise
            raise InputError(f"Cannot fetch {uri!r}: the run has no such artifact.")
        return str(path)
