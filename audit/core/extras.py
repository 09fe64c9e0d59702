"""Importing what only an optional extra installs."""

import importlib
from typing import Any

from audit.core.errors import InputError


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name!r}, which is not installed. In a clone of "
            f'mlflow-causal-audit, run: pip install ".[{extra}]"'
        ) from error
