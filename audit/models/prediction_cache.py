"""Model outputs on disk, by the model's identity and a hash of the input. It stores no input."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from audit.core.errors import InputError

_FILE_NAME = "predictions-v1.sqlite"
_LOCK_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class PredictionCache:
    """An SQLite file in `directory`. `settings` names the options that the outputs depend on."""

    directory: Path
    settings: str

    def read(self, identity: object) -> list[pd.DataFrame]:
        """Return the model's stored batches, oldest first, each indexed by its input hashes."""
        query = "SELECT keys, outputs FROM batches WHERE model = ? ORDER BY rowid"
        with self._connect() as connection:
            batches = connection.execute(query, [self._get_model_key(identity)]).fetchall()
        return [
            pd.DataFrame(json.loads(outputs), pd.Index(json.loads(keys), dtype=np.uint64))
            for keys, outputs in batches
        ]

    def write(self, identity: object, table: pd.DataFrame) -> None:
        """Store a batch of outputs that is indexed by its input hashes."""
        keys = json.dumps(table.index.tolist())
        outputs = json.dumps(table.to_dict("list"), default=lambda cell: np.asarray(cell).tolist())
        with self._connect() as connection:
            row = [self._get_model_key(identity), keys, outputs]
            connection.execute("INSERT INTO batches VALUES (?, ?, ?)", row)

    def clear(self, identity: object) -> None:
        """Delete the model's stored outputs."""
        with self._connect() as connection:
            key = self._get_model_key(identity)
            connection.execute("DELETE FROM batches WHERE model = ?", [key])

    def _get_model_key(self, identity: object) -> str:
        return f"{identity} {self.settings}"

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
            connection = sqlite3.connect(self.directory / _FILE_NAME, _LOCK_TIMEOUT_SECONDS)
            with closing(connection), connection:
                connection.execute("CREATE TABLE IF NOT EXISTS batches (model, keys, outputs)")
                yield connection
        except (OSError, sqlite3.Error) as error:
            message = f"Cannot use prediction_cache={str(self.directory)!r}: {error}"
            raise InputError(message) from error
