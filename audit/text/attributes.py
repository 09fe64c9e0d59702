"""The focal attribute of a text, and the rest of the text once its words are taken out."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Protocol

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing, require_known
from audit.core.memo import Memo
from audit.data.classes import Classes
from audit.data.columns import column_name, get_scalar_column
from audit.data.corpus import read_texts
from audit.text.codebook import Codebook
from audit.text.expressions import run_limited
from audit.text.lexicon import load_lexicon
from audit.text.tokens import Tokens, erase, split, tokenise

AttributeSpec = str | Sequence[str] | re.Pattern[str] | Mapping[str, Any] | Callable[[str], object]


@dataclass(frozen=True)
class Texts:
    """Texts with their tokens and their rows' other columns."""

    frame: pd.DataFrame
    written: Sequence[str]
    tokens: Tokens
    erased: Sequence[str] = ()
    """Phrases that are in the texts as written, but not in `tokens` or `strings`."""
    columns: Sequence[str] = ()
    """Those of the frame that the texts were joined from."""
    inputs: Sequence[str] = ()
    """Others that a model reads."""
    once: Memo = field(default_factory=Memo)

    def of_column(self, name: str | None) -> "Texts":
        if name is None or len(self.columns) < 2:
            return self

        def read() -> Texts:
            written = read_texts(self.frame, name).tolist()
            return Texts(self.frame, written, tokenise(written), columns=[name])

        return self.once(("column", name), read)

    def subset(self, mask: Array) -> "Texts":
        frame, written = self.frame[mask].reset_index(drop=True), [*compress(self.written, mask)]
        return replace(
            self, frame=frame, written=written, tokens=self.tokens.of_texts(mask), once=Memo()
        )

    def shares(self, codebook: Codebook) -> Array:
        return self.once(("shares", id(codebook)), lambda: codebook.shares(self.tokens))

    def about(self, codebook: Codebook) -> Array:
        """Texts by topics: whether the text is about the topic."""
        return self.shares(codebook) > codebook.thresholds

    @cached_property
    def strings(self) -> list[str]:
        return list(map(erase(self.erased), self.written) if self.erased else self.written)

    def without(self, phrases: Sequence[str]) -> "Texts":
        if not phrases:
            return self
        tokens = self.tokens.without(self.tokens.find(phrases))
        return Texts(self.frame, self.written, tokens, (*self.erased, *phrases))


class Attribute(Protocol):
    @property
    def definition(self) -> str: ...

    def present(self, texts: Texts) -> Array: ...

    def rest(self, texts: Texts) -> Texts:
        """The texts without what defines the attribute, which would leave no overlap."""


@dataclass(frozen=True)
class Words:
    phrases: list[str]

    @property
    def definition(self) -> str:
        return "words: " + ", ".join(sorted(self.phrases))

    def present(self, texts: Texts) -> Array:
        return np.asarray(texts.tokens.per_text(texts.tokens.find(self.phrases)) > 0)

    def rest(self, texts: Texts) -> Texts:
        return texts.without(self.phrases)


@dataclass(frozen=True)
class Topic:
    codebook: Codebook
    number: int

    @property
    def definition(self) -> str:
        return "topic: " + ", ".join(self.codebook.keywords[self.number])

    def present(self, texts: Texts) -> Array:
        return texts.about(self.codebook)[:, self.number]

    def rest(self, texts: Texts) -> Texts:
        # Shares sum to one, so every topic's words take part in defining this one.
        words = self.codebook.topical_words
        return texts.once(("rest", id(self.codebook)), lambda: texts.without(words))


@dataclass(frozen=True)
class Expression:
    pattern: re.Pattern[str]

    @property
    def definition(self) -> str:
        return f"regex: {self.pattern.pattern}"

    def present(self, texts: Texts) -> Array:
        return np.fromiter(map(bool, run_limited(self.pattern, texts.strings, gap=None)), bool)

    def rest(self, texts: Texts) -> Texts:
        remains = list(run_limited(self.pattern, texts.strings, gap=" "))
        return Texts(texts.frame, remains, tokenise(remains))


@dataclass(frozen=True)
class Column:
    name: str
    words: Sequence[str] = ()
    """Those that express it."""

    @property
    def definition(self) -> str:
        return f"column: {self.name}"

    def values(self, frame: pd.DataFrame) -> Array:
        """0, 1, or -1 where blank."""
        values = get_scalar_column(frame, self.name)
        try:
            return Classes(("0", "1")).encode(values, "values")
        except InputError:
            found = listing(values.dropna().unique())
            raise InputError(
                f"Column {self.name!r} must hold 0 and 1, or true and false. It holds {found}."
            ) from None

    def present(self, texts: Texts) -> Array:
        values = self.values(texts.frame)
        if (values < 0).any():
            raise InputError(f"Column {self.name!r} is blank in {np.sum(values < 0):,} rows.")
        return np.asarray(values == 1)

    def rest(self, texts: Texts) -> Texts:
        return texts.without(self.words)


@dataclass(frozen=True)
class Function:
    test: Callable[[str], object]

    @property
    def definition(self) -> str:
        return f"function: {getattr(self.test, '__name__', type(self.test).__name__)}"

    def present(self, texts: Texts) -> Array:
        return np.array([bool(self.test(text)) for text in texts.strings])

    def rest(self, texts: Texts) -> Texts:
        # A word defines the attribute when it passes the test alone and an empty text does not.
        if self.test(""):
            return texts
        return texts.without([word for word in texts.tokens.vocabulary.tokens if self.test(word)])


def topic_attributes(codebook: Codebook) -> dict[str, Attribute]:
    return {name: Topic(codebook, number) for number, name in enumerate(codebook.names)}


def parse_attribute(
    spec: AttributeSpec, frame: pd.DataFrame, codebook: Callable[[], Codebook]
) -> Attribute:
    """A string names a column, a list holds words, and a one-key mapping says which it is."""
    if isinstance(spec, re.Pattern):
        return Expression(spec)
    if isinstance(spec, str):
        return Column(str(column_name(frame, spec)))
    if callable(spec):
        return Function(spec)
    if not isinstance(spec, Mapping):
        if not isinstance(spec, Iterable) or not all(isinstance(word, str) for word in spec):
            raise InputError("An attribute's words must be a list of strings.")
        if not any(map(split, spec)):
            raise InputError("An attribute's list of words is empty.")
        return Words(list(spec))
    kinds = ("words", "regex", "column", "category", "topic")
    require_known("attribute key", spec, (*kinds, "lexicon"))
    given = [kind for kind in kinds if kind in spec]
    if len(given) != 1:
        raise InputError(f"An attribute needs exactly one of {listing(kinds)}.")
    value = spec[given[0]]
    match given[0]:
        case "regex":
            try:
                return Expression(re.compile(value))
            except (re.error, TypeError) as error:
                raise InputError(f"{value!r} is not a regular expression: {error}.") from None
        case "category":
            lexicon = load_lexicon(spec.get("lexicon", "empath"))
            require_known("lexicon category", [value], lexicon)
            return Words(lexicon[value])
        case "topic":
            topics = dict(enumerate(topic_attributes(codebook()).values(), start=1))
            require_known("topic", [value], topics)
            return topics[value]
        case "words" if isinstance(value, str):
            value = [value]
    return parse_attribute(value, frame, codebook)
