"""The reference: a frozen codebook and the original data's pattern."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.core.section import Displayable
from audit.core.storage import plain, replacing, store_of
from audit.data.dataset import RowCounts
from audit.effects.pattern import Pattern
from audit.effects.result import Effect, Overlap
from audit.text.codebook import Codebook
from audit.text.label_model import LabelModel

FORMAT_VERSION = 1
FILE_NAME = "reference.json"
SKETCH = 1000


@dataclass(frozen=True)
class AttributeEffects:
    definition: str
    overlap: Overlap
    effects: list[Effect]
    """On each reported class."""


@dataclass(frozen=True)
class WordRates:
    """For each word of the label model: how often each class comes with it."""

    rows: Array
    lift: Array
    """Words by reported classes: the class's share with the word, less its share without."""


@dataclass(frozen=True)
class Reference(Displayable):
    """What the original data looks like. It holds words and statistics, but no text."""

    classes: list[str]
    census: RowCounts
    codebook: Codebook
    known_share: float
    """The share of the original's tokens that are in the codebook."""
    pattern: Pattern | None
    effects: dict[str, AttributeEffects]
    label_model: LabelModel
    word_rates: WordRates
    sketch: list[int]
    """The smallest hashes of the texts, which tell how much of other data was among them."""
    settings: dict[str, Any]
    leak: str | None = None
    """A sentence, if boilerplate all but gives the label away."""

    def shared_texts(self, digests: Array) -> float:
        """About what share of the texts with these hashes were in the original data."""
        sketch = np.array(self.sketch, dtype=np.uint64)
        comparable = digests if len(sketch) < SKETCH else digests[digests <= sketch.max()]
        return float(np.isin(comparable, sketch).mean()) if len(comparable) >= 10 else 0.0

    def save(self, location: str | Path) -> None:
        """Write to a folder or an MLflow artifact URI, replacing any reference there."""
        if store := store_of(location):
            with tempfile.TemporaryDirectory() as folder:
                self.save(folder)
                store.upload(Path(folder, FILE_NAME), str(location))
            return
        content = plain(self)
        document = {"version": FORMAT_VERSION, "sha256": _checksum(content), "reference": content}
        with replacing(Path(location, FILE_NAME)) as scratch:
            scratch.write_text(json.dumps(document, allow_nan=False), encoding="utf-8")

    @classmethod
    def load(cls, location: str | Path) -> "Reference":
        """Read from a folder or an MLflow artifact URI."""
        if store := store_of(location):
            with tempfile.TemporaryDirectory() as folder:
                return cls.load(store.download(f"{str(location).rstrip('/')}/{FILE_NAME}", folder))
        path = Path(location) if Path(location).is_file() else Path(location, FILE_NAME)
        if not path.is_file():
            raise InputError(f"There is no reference in {str(location)!r}: {FILE_NAME} is missing.")
        try:
            document = json.loads(path.read_bytes())
            version = document["version"]
            if version == FORMAT_VERSION:
                if _checksum(document["reference"]) != document["sha256"]:
                    raise ValueError("checksum")
                return TypeAdapter(Reference).validate_python(document["reference"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"The reference {str(path)!r} is damaged. Fit it again.") from error
        raise InputError(
            f"The reference {str(path)!r} has format version {version}, and this release reads "
            f"version {FORMAT_VERSION}. Upgrade mlflow-causal-audit."
        )


def load_reference(reference: Reference | str | Path | None) -> Reference | None:
    return Reference.load(reference) if isinstance(reference, str | Path) else reference


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
