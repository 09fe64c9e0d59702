"""A generation's output file, which is replaced only while it is as a run left it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from audit.core.errors import InputError
from audit.data.classes import class_key
from audit.data.files import read_table
from audit.data.writing import Formulas, check_writable, write_table
from audit.models.defects import OUTCOME_COLUMN
from audit.synthetic.jobs import Job
from audit.synthetic.judges import unguarded
from audit.synthetic.progress import Progress, Stored


@dataclass(frozen=True)
class Output:
    path: Path
    text: str
    label: str
    formulas: Formulas
    jobs: Mapping[str, Job]

    @property
    def progress_path(self) -> Path:
        return Path(f"{self.path}.progress")

    def check_sources(self) -> None:
        """Rewrites are like their sources: a format that cannot hold these is refused unpaid."""
        sources = pd.DataFrame(
            [job[:3] for job in self.jobs.values()], columns=["source_id", self.text, self.label]
        )
        check_writable(self.path, sources, formulas=self.formulas)

    def check(self, progress: Progress) -> pd.DataFrame:
        """The stored rows, if they can be written with nothing lost."""
        replies = progress.replies()
        if self.path.exists() and not self._is_untouched(progress, replies):
            raise InputError(
                f"{str(self.path)!r} was changed after it was generated, and is left as it is. "
                "Rename it to keep your edits; the same command then writes the generated rows "
                "again, and pays for none twice."
            )
        rows = self._table({key: reply for key, reply in replies.items() if reply.is_row})
        try:
            check_writable(self.path, rows, formulas=self.formulas)
        except InputError as error:
            raise InputError(
                f"{error} The {len(rows):,} rows so far are safe in {str(self.progress_path)!r}. "
                "For another output, rename that file to match, and none is paid for twice."
            ) from None
        return rows

    def write(self, progress: Progress) -> None:
        if len(rows := self.check(progress)):
            write_table(rows, self.path, formulas=self.formulas)
            progress.add_output_digest(self._digest())

    def _table(self, replies: Mapping[str, Stored]) -> pd.DataFrame:
        names = ["source_id", self.text, self.label, "model", "prompt_version", OUTCOME_COLUMN]
        rows = [
            (job.source_id, reply.text, job.label, reply.model, reply.prompt_version, reply.outcome)
            for key, job in self.jobs.items()
            if (reply := replies.get(key))
        ]
        return pd.DataFrame(rows, columns=names)

    def _digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _is_untouched(self, progress: Progress, replies: Mapping[str, Stored]) -> bool:
        if digests := progress.output_digests():
            return self._digest() in digests
        # Format 1 kept no digest. Its output holds the replies up to the last run that ended.
        try:
            found = read_table(self.path, self.text)
        except InputError:
            return False
        expected = self._table(dict(islice(replies.items(), len(found))))
        return self._cells(found) == self._cells(expected)

    def _cells(self, table: pd.DataFrame) -> list[list[str]]:
        """What survives every format. The version is left out, as it may read as a number."""
        table = table.drop(columns="prompt_version", errors="ignore").astype(object).fillna("")
        columns = {name: [unguarded(str(cell)) for cell in cells] for name, cells in table.items()}
        return [
            [str(name), *(cells if name == self.text else map(class_key, cells))]
            for name, cells in columns.items()
        ]
