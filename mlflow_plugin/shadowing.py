"""Detect a user's `audit` module that hides this distribution's package of the same name."""

import importlib.util
import sys
from pathlib import Path

_PACKAGE_INIT_PATH = Path(__file__).parents[1] / "audit" / "__init__.py"


def check_audit_not_shadowed() -> None:
    """Raise `ImportError` if `import audit` would give another module. No module is executed."""
    if "audit" in sys.modules:
        origin = getattr(sys.modules["audit"], "__file__", None)
    else:
        origin = getattr(importlib.util.find_spec("audit"), "origin", None)
    if origin is None or Path(origin).resolve() == _PACKAGE_INIT_PATH.resolve():
        return
    raise ImportError(
        f"{origin} hides the package `audit` of mlflow-causal-audit, which is installed in "
        f"{_PACKAGE_INIT_PATH.parent}. Rename your module, or run from another directory.",
        name="audit",
        path=origin,
    )
