"""Generation progress: each request and each reply is on disk as soon as it is known."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from audit.core.errors import InputError
from audit.models.chat import DEFAULT_OUTPUT_TOKENS

FORMAT_VERSION = 2


class Stored(NamedTuple):
    key: str
    model: str
    prompt_version: str
    temperature: str | None
    """None in rows from format 1."""
    max_output_tokens: int
    outcome: str
    text: str

    @property
    def is_row(self) -> bool:
        """A reply that was cut off before its first word is none."""
        return self.outcome != "cut off" or bool(self.text)


class Charge(NamedTuple):
    key: str
    input_limit: int
    output_limit: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    """What the server billed, if it said."""


_SCHEMA = f"""
CREATE TABLE replies ({", ".join(Stored._fields)}, PRIMARY KEY (key));
CREATE TABLE charges ({", ".join(Charge._fields)});
CREATE TABLE output (digest);
"""
_FROM_FORMAT_1 = f"""
ALTER TABLE replies RENAME TO old;
{_SCHEMA}
INSERT INTO replies SELECT key, model, prompt_version, NULL, max(output_tokens, {{least}}),
    outcome, text FROM old ORDER BY rowid;
INSERT INTO charges SELECT key, input_tokens, output_tokens, input_tokens, output_tokens FROM old;
DROP TABLE old;
"""


class Progress:
    """An SQLite file, held exclusively so that two runs cannot request the same rows."""

    def __init__(self, path: Path | None, max_output_tokens: int) -> None:
        """Without a `path`, nothing is stored."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._store = sqlite3.connect(path or ":memory:", timeout=0, isolation_level=None)
        try:
            self._store.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            self._upgrade(max_output_tokens)
        except sqlite3.DatabaseError as error:
            self._store.close()
            cause = "another run is using it" if "locked" in str(error) else error
            raise InputError(f"Cannot use the progress file {str(path)!r}: {cause}.") from error

    def _upgrade(self, limit: int) -> None:
        version = self._store.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise sqlite3.DatabaseError("a newer release of mlflow-causal-audit wrote it")
        if version < FORMAT_VERSION:
            # Format 1 has no limits. A cut-off reply's bill shows its limit, or less if reasoning
            # was billed apart; so a run at the default limit is not taken to have raised it.
            least = limit if limit == DEFAULT_OUTPUT_TOKENS else 0
            is_empty = not self._store.execute("SELECT 1 FROM sqlite_master").fetchall()
            script = _SCHEMA if is_empty else _FROM_FORMAT_1.format(least=least)
            script += f"PRAGMA user_version={FORMAT_VERSION};"
            self._store.executescript(f"BEGIN; {script} COMMIT")

    def replies(self) -> dict[str, Stored]:
        """In the order of their arrival."""
        rows = self._store.execute("SELECT * FROM replies ORDER BY rowid")
        return {row[0]: Stored(*row) for row in rows}

    def add(self, reply: Stored) -> None:
        self._store.execute(f"REPLACE INTO replies VALUES ({', '.join('?' * len(reply))})", reply)

    def charges(self) -> list[Charge]:
        return [Charge(*row) for row in self._store.execute("SELECT * FROM charges")]

    def charge(self, charge: Charge, number: int | None = None) -> int | None:
        """Add a charge and return its number, or correct the one with this `number`."""
        sql = f"REPLACE INTO charges (rowid, {', '.join(Charge._fields)}) VALUES (?, ?, ?, ?, ?, ?)"
        return self._store.execute(sql, (number, *charge)).lastrowid

    def output_digests(self) -> set[str]:
        """Of each state in which a run left the output."""
        return {row[0] for row in self._store.execute("SELECT digest FROM output")}

    def add_output_digest(self, digest: str) -> None:
        self._store.execute("INSERT INTO output VALUES (?)", (digest,))

    def close(self) -> None:
        self._store.close()
