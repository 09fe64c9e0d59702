"""Costly vectors, kept on disk by content and model."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from audit.core.arrays import Array

Keep = Callable[[str, Array], None]


def _connect() -> sqlite3.Connection:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("MLFLOW_AUDIT_CACHE") or home / "mlflow-causal-audit")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return sqlite3.connect(folder / "vectors-v1.sqlite", 60, isolation_level=None)


def cached_vectors(
    model: str, texts: Sequence[str], compute: Callable[[list[str], Keep], None]
) -> Array:
    """A row for each text. `compute` gets the texts not yet stored, and a function to store each.

    Only hashes of the texts are kept. What was stored before an interruption is not lost.
    """
    keys = {text: hashlib.sha256(f"{model}\0{text}".encode()).digest() for text in texts}
    vectors: dict[str, Array] = {}
    with closing(_connect()) as store:
        store.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
        )
        for text, key in keys.items():
            if row := store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                vectors[text] = np.frombuffer(row[0], dtype="<f4")

        def keep(text: str, vector: Array) -> None:
            vectors[text] = np.asarray(vector, dtype="<f4")
            if not np.isnan(vectors[text]).all():
                row = keys[text], vectors[text].tobytes()
                store.execute("REPLACE INTO vectors VALUES (?, ?)", row)

        if missing := [text for text in keys if text not in vectors]:
            compute(missing, keep)
    return np.array([vectors[text] for text in texts])
