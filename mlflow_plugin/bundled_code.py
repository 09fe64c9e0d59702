"""Find the Python modules that a logged model bundles.

Python imports a module once for each name. In one process, a second model that bundles a module of
the same name would silently run the first model's code.
"""

import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cloudpickle
import mlflow
from mlflow.models import Model

_METADATA_FILE = "MLmodel"


@dataclass(frozen=True)
class IsolatedModel:
    """A logged model that must be loaded in a process of its own.

    Attributes
    ----------
    directory
        The local copy of its files.
    uri
        Where a process on another machine, such as a Spark executor, gets them.
    """

    directory: Path
    uri: str
    metadata: Model
    model_config: dict[str, Any] | None = None


def _has_bundled_code(directory: Path, metadata: Model) -> bool:
    """Return whether the model has `code_paths`, or Python files among its artifacts."""
    if any(flavor.get("code") for flavor in metadata.flavors.values()):
        return True
    # MLflow imports the script of a model from code under a unique name.
    return any(path.parent != directory for path in directory.rglob("*.py"))


def load_unless_conflicting(directory: Path, metadata: Model) -> Any:
    """Load a model in this process, or return None if it could affect another model here.

    That is the case if it bundles code, or if its own loading code changes `sys.path` or the
    environment, as loading another model with `code_paths` does. Such changes are undone.
    """
    if _has_bundled_code(directory, metadata):
        return None
    if not _runs_user_code(metadata):
        return mlflow.pyfunc.load_model(str(directory))
    search_paths = list(sys.path)
    environment = dict(os.environ)
    try:
        with _separate_pickled_classes():
            model = mlflow.pyfunc.load_model(str(directory))
    except Exception:
        # A module that was imported from another model can be the cause.
        if sys.path == search_paths:
            raise
    if sys.path == search_paths and os.environ == environment:
        return model
    _restore_search_paths(search_paths)
    _restore_environment(environment)
    return None


def _runs_user_code(metadata: Model) -> bool:
    flavor = metadata.flavors.get("python_function", {})
    has_custom_loader = not flavor.get("loader_module", "").startswith("mlflow.")
    return has_custom_loader or "python_model" in flavor or "model_code_path" in flavor


def _restore_search_paths(search_paths: list[str]) -> None:
    """Restore `sys.path`, and forget the modules that were imported from a model's files."""
    added_paths = [path for path in sys.path if path not in search_paths]
    prefixes = tuple(path + os.sep for path in added_paths if find_model_directory(path))
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(prefixes):
            del sys.modules[name]
    sys.path = search_paths


def _restore_environment(environment: dict[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


@contextmanager
def _separate_pickled_classes() -> Iterator[None]:
    """Give the model that is loaded in this block its own copy of each class pickled by value.

    cloudpickle reuses a class that it has seen, and replaces its methods. Two versions that were
    logged from one notebook would then both run the code of the one that was loaded last.
    """
    classes_by_id = getattr(cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", {})
    earlier_classes = dict(classes_by_id)
    classes_by_id.clear()
    try:
        yield
    finally:
        classes_by_id.clear()
        classes_by_id.update(earlier_classes)


def find_model_directory(path: str) -> Path | None:
    """Return the directory of the logged model that contains `path`, if there is one."""
    directories = (Path(path), *Path(path).parents)
    return next((parent for parent in directories if (parent / _METADATA_FILE).is_file()), None)


def isolate_if_shadowed(model: Any) -> Any:
    """Return a loaded pyfunc, or an `IsolatedModel` if its imports may resolve to other files."""
    metadata = model.metadata
    directories = {path: find_model_directory(path) for path in sys.path if path}
    shadowed_directories = [
        directory for path, directory in directories.items() if directory and _is_shadowed(path)
    ]
    for directory in shadowed_directories:
        if Model.load(directory).model_uuid == metadata.model_uuid:
            return IsolatedModel(directory, str(directory), metadata, model.model_config)
    # The shadowed code can belong to a model that this one has loaded.
    if shadowed_directories and _runs_user_code(metadata) and metadata.model_id:
        uri = f"models:/{metadata.model_id}"
        directory = Path(mlflow.artifacts.download_artifacts(uri))
        return IsolatedModel(directory, uri, metadata, model.model_config)
    return model


def _is_shadowed(search_path: str) -> bool:
    """Return whether a module in this directory or archive would be imported from elsewhere."""
    names = {module.name for module in pkgutil.iter_modules([search_path])}
    # `pkgutil` does not list namespace packages.
    names |= {path.parent.name for path in Path(search_path).glob("*/*.py")}
    for name in filter(str.isidentifier, names - {"__main__", "__init__"}):
        spec = find_spec(name)
        if not (spec and spec.origin and Path(spec.origin).is_relative_to(search_path)):
            return True
    return False
