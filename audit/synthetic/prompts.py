"""The prompt for one rewrite, with passages retrieved from the user's context files."""

import hashlib
import math
import re
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from audit.core.errors import InputError, require_known
from audit.data.files import read_text

DEFAULT_PROMPT = """Write one new text of the class "{label}", for training a text classifier.
Keep the subject, language, length and style of the example, but do not copy its wording.
Reply with the new text alone, and finish its last sentence.
{context}
Example:
{text}"""
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def estimate_tokens(text: str) -> int:
    """About four bytes a token, which holds for English and errs high for most other scripts."""
    return math.ceil(len(text.encode()) / 4)


class Prompts:
    def __init__(
        self, template: str, context_files: Sequence[str | Path], context_tokens: int
    ) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        used = set(_PLACEHOLDER.findall(template))
        require_known("placeholder in the prompt", used, ("text", "label", "context"))
        if "text" not in used or (context_files and "context" not in used):
            raise InputError("The prompt needs {text}, and {context} if there are context files.")
        self._template, self._budget = template, context_tokens
        self._passages: list[tuple[str, str]] = []
        for path in map(Path, context_files):
            lines = read_text(path).splitlines() if path.is_file() else []
            if not any(map(str.strip, lines)):
                raise InputError(f"The context file {str(path)!r} is missing or empty.")
            title = path.stem.replace("_", " ")
            self._passages += [(title, line.strip()) for line in lines if line.strip()]
        if self._passages:
            self._words = TfidfVectorizer(strip_accents="unicode", token_pattern=r"\w+|[^\w\s]")
            self._vectors = self._words.fit_transform(text for _, text in self._passages)

    @property
    def version(self) -> str:
        content = repr((self._template, self._passages, self._budget if self._passages else 0))
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    def _context(self, text: str, seed: Sequence[int]) -> str:
        if not self._passages:
            return ""
        # Ties fall at random, or every prompt would get the same discourse markers.
        relevance = (self._vectors @ self._words.transform([text]).T).toarray().ravel()
        relevance += 1e-3 * np.random.default_rng(seed).random(len(relevance))
        ranked: dict[str, list[tuple[str, str]]] = {title: [] for title, _ in self._passages}
        for index in np.argsort(-relevance):
            ranked[self._passages[index][0]].append(self._passages[index])
        lines = ["", "You may draw on these:"]
        room = self._budget - estimate_tokens("\n".join(lines)) - 1
        for title, passage in filter(None, chain(*zip_longest(*ranked.values()))):
            if (cost := estimate_tokens(f"- {title}: {passage}\n")) <= room:
                lines.append(f"- {title}: {passage}")
                room -= cost
        return "\n".join(lines) + "\n" if lines[2:] else ""

    def __call__(self, text: str, label: str, seed: Sequence[int]) -> str:
        # One pass, so that braces in a user's text are never taken for placeholders.
        values = {"text": text, "label": label, "context": self._context(text, seed)}
        return _PLACEHOLDER.sub(lambda found: values[found[1]], self._template)
