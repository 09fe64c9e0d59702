"""Results as plain JSON, written so that a failed write leaves the old file whole."""

import dataclasses
import math
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np

from audit.core.errors import InputError


def plain(value: Any) -> Any:
    """Convert to what strict JSON holds: NaN becomes null, and infinity the string "inf"."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if dataclasses.is_dataclass(value):
        fields = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: plain(getattr(value, name)) for name in fields}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def check_output(path: str | Path) -> None:
    """Raise unless `replacing` could write there. Nothing is left on disk."""
    target = Path(os.path.realpath(path))
    try:
        with suppress(FileNotFoundError):
            mode = os.stat(path).st_mode
            if not stat.S_ISREG(mode):
                kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
                raise InputError(f"Cannot write {str(path)!r}: it is {kind}. Name a file.")
            if not os.access(path, os.W_OK):
                raise InputError(f"Cannot write {str(path)!r}: it is read-only.")
        tempfile.TemporaryFile(dir=next(filter(Path.exists, target.parents))).close()
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has finished.

    A symbolic link is written through, and an existing file keeps its mode and owner.
    """
    check_output(path)
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    old = target.stat() if target.exists() else None
    try:
        if old:
            scratch.touch(0o600)  # private while it is being written
        yield scratch
        if old:
            if hasattr(os, "chown"):
                with suppress(OSError):  # only root may give a file away
                    os.chown(scratch, -1, old.st_gid)
                    os.chown(scratch, old.st_uid, -1)
            scratch.chmod(stat.S_IMODE(old.st_mode))
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replace_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`. Either all of them are replaced, or none is."""
    with ExitStack() as stack:
        # The stack unwinds in reverse, so the first path is replaced last and needs no backup.
        for path in paths[1:]:
            stack.enter_context(_restore_on_error(path))
        yield [stack.enter_context(replacing(path)) for path in paths]


@contextmanager
def _restore_on_error(path: Path) -> Iterator[None]:
    """If the block raises, restore the content of `path`, or delete it if it did not exist."""
    check_output(path)
    target = Path(os.path.realpath(path))
    backup = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    old_inode = target.stat().st_ino if target.exists() else None
    try:
        if old_inode is not None:
            backup.touch(0o600)
            shutil.copy2(target, backup)
        yield
    except BaseException:
        if old_inode is None:
            target.unlink(missing_ok=True)
        elif target.stat().st_ino != old_inode:
            os.replace(backup, target)
        raise
    finally:
        backup.unlink(missing_ok=True)


def store_of(location: str | Path) -> Any:
    """The handler of a URI. It is found by entry point, since this package never imports MLflow."""
    scheme, colon, _ = str(location).partition(":/")
    if isinstance(location, Path) or not colon or len(scheme) < 2 or "/" in scheme:
        return None
    return entry_points(group="mlflow_causal_audit.stores")["mlflow"].load()
