"""Surface cues that a model could lean on: words, common phrases and style."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import regex
from scipy import sparse

from audit.core.arrays import Array
from audit.core.privacy import mask
from audit.data.columns import MAX_CATEGORIES, column
from audit.text.attributes import Texts
from audit.text.entities import LINK
from audit.text.tokens import Tokens, as_arrow, count_matrix, erase, split

_MOST_WORDS, _MOST_PHRASES = 3000, 1000
_TAILS, _LONGEST_VALUE = (0.15, 0.85), 60
_NEGATIONS = "not no never nor cannot dont nunca tampoco jamás ni não nicht kein pas non".split()


@dataclass(frozen=True)
class _Style:
    pattern: str
    """Read by both RE2 and `regex`, so only their common syntax is allowed."""
    undo: str | Callable[[regex.Match[str]], str] = ""
    tokens: Sequence[str] = ()
    """Tokens that come with the style, and whose own effects are therefore part of its."""
    erase_pattern: str | None = None
    """The `regex` pattern that `undo` replaces, if RE2's syntax cannot express where it ends."""


_STYLES = {
    "links": _Style(
        r"(?i)(https?://|www\.)\S", "", ("http", "https", "www"), rf"(?V1x) \s? {LINK}"
    ),
    "words in capitals": _Style(r"\p{Lu}{3,}", lambda match: match[0].lower()),
    "all capitals": _Style(r"^[^\p{Ll}]*\p{Lu}{3}[^\p{Ll}]*$", lambda match: match[0].lower()),
    "no capitals": _Style(r"^[^\p{Lu}]*\p{Ll}[^\p{Lu}]*$", lambda match: match[0].capitalize()),
    "repeated exclamation marks (!!)": _Style(r"\s?!{2,}", "", ("!",)),
    "repeated question marks (??)": _Style(r"\s?\?{2,}", "", ("?",)),
    "ellipses (...)": _Style(r"\.{3,}|…", " "),
    "digits": _Style(r"[0-9]+"),
    "emoji": _Style("[\U0001f300-\U0001faff\u2600-\u27bf]"),
    "line breaks": _Style(r"[\r\n]+", " "),
    "negation": _Style(rf"(?i)\b({'|'.join(_NEGATIONS)})\b ?|n['’]t\b", "", _NEGATIONS),
}


@dataclass(frozen=True)
class Cue:
    kind: Literal["word", "phrase", "style", "length", "value"]
    name: str
    bounds: tuple[float, float] | None = None
    """The fewest and most tokens of a length, or the ends of a range of values."""
    is_private: bool = False
    column: str | None = None
    """Where it stands, if a model reads several."""

    @property
    def label(self) -> str:
        """The name, as a result may show it."""
        return "[personal data]" if self.is_private else self.name

    @property
    def preference(self) -> float:
        """Among cues that tell the same story, a single word is the easiest to act on."""
        return 1.0 if self.kind == "word" else 0.85

    @property
    def description(self) -> str:
        return f"{self._what} in the column `{self.column}`" if self.column else self._what

    @property
    def _what(self) -> str:
        if self.kind in ("style", "length") or self.bounds:
            return self.name
        if self.is_private:
            return "one e-mail address, key or long number"
        kind = self.kind if self.name[0].isalnum() or self.kind == "value" else "mark"
        return f'the {kind} "{self.name}"'

    @property
    def parts(self) -> Sequence[str]:
        """The tokens that it is made of."""
        if self.kind in ("length", "value"):
            return ()
        return _STYLES[self.name].tokens if self.kind == "style" else split(self.name)

    @property
    def eraser(self) -> Callable[[str], str] | None:
        """Takes the cue out of a text. Length cannot be taken out and leave the meaning."""
        if self.kind == "style":
            style = _STYLES[self.name]
            return lambda text: regex.sub(style.erase_pattern or style.pattern, style.undo, text)
        return None if self.kind in ("length", "value") else erase([self.name])


def find_cues(texts: Texts, least_rows: int, by_column: bool = True) -> list[Cue]:
    """Words first, then the other cues, each in enough texts to be measured."""
    columns = texts.columns if by_column and len(texts.columns) > 1 else [None]
    cues = [
        replace(cue, column=name) if name else cue
        for name in columns
        for cue in _in_texts(texts.of_column(name), least_rows)
    ]
    for name in texts.inputs if by_column else ():
        cues += _values(column(texts.frame, name), name, least_rows)
    return sorted(cues, key=lambda cue: cue.kind != "word")


def _values(values: pd.Series, name: str, least_rows: int) -> list[Cue]:
    """The common ones, and of numbers the two tails."""
    counts = _spelt(values).value_counts().sort_index().nlargest(MAX_CATEGORIES)
    cues = [
        Cue("value", value, is_private=mask(value) != value, column=name)
        for value in counts.index[counts.between(least_rows, len(values) - least_rows)]
    ]
    if values.dtype.kind in "fiu" and len(counts) > 2:
        low, high = values.quantile(_TAILS, interpolation="nearest").astype(float)
        tails = {f"a value up to {low:g}": (-np.inf, low), f"a value from {high:g}": (high, np.inf)}
        cues += [
            Cue("value", mask(text), ends, column=name)
            for text, ends in tails.items()
            if not values.between(*ends).all()
        ]
    return cues


def _spelt(values: pd.Series) -> pd.Series:
    spelt = values.astype(str).str.strip().str.removesuffix(".0").str.slice(0, _LONGEST_VALUE)
    return spelt.mask(values.isna() | (spelt == ""), "(empty)")


def _in_texts(texts: Texts, least_rows: int) -> list[Cue]:
    tokens = texts.tokens
    names = tokens.vocabulary.tokens
    words = _commonest(tokens.text_frequency, least_rows, _MOST_WORDS)
    rows, keys = _adjacent_words(tokens)
    distinct, pair = np.unique(keys, return_inverse=True)
    frequency = count_matrix(rows, pair, (len(tokens), len(distinct))).getnnz(axis=0)
    pairs = np.divmod(distinct[_commonest(frequency, least_rows, _MOST_PHRASES)], len(names))
    short, long = (int(length) for length in np.quantile(tokens.lengths, _TAILS))

    def spelt(*ids: int) -> Cue:
        parts = [names[token] for token in ids]
        is_private = not tokens.vocabulary.private.isdisjoint(parts)
        return Cue("phrase" if parts[1:] else "word", " ".join(parts), is_private=is_private)

    return [
        *map(spelt, words),
        *map(spelt, *pairs),
        *(Cue("style", name) for name in _STYLES),
        Cue("length", f"short length (up to {short} tokens)", (0, short)),
        Cue("length", f"long length (over {long} tokens)", (long + 1, 2**31)),
    ]


def presence(texts: Texts, cues: Sequence[Cue]) -> sparse.csc_matrix:
    """Texts by cues: 1 where the text has the cue."""
    by_column: dict[str | None, list[int]] = {}
    for number, cue in enumerate(cues):
        by_column.setdefault(cue.column, []).append(number)
    if by_column.keys() <= {None}:
        return _in_column(texts, cues)
    blocks = [
        _among_values(column(texts.frame, name), own)
        if own[0].kind == "value"
        else _in_column(texts.of_column(name), own)
        for name, numbers in by_column.items()
        for own in [[cues[n] for n in numbers]]
    ]
    return sparse.hstack(blocks, format="csc")[:, np.argsort(np.concatenate([*by_column.values()]))]


def _among_values(values: pd.Series, cues: Sequence[Cue]) -> sparse.csc_matrix:
    spelt = _spelt(values)
    flags = [values.between(*cue.bounds) if cue.bounds else spelt == cue.name for cue in cues]
    columns = [flag.to_numpy(dtype=bool, na_value=False) for flag in flags]
    return sparse.csc_matrix(np.column_stack(columns), dtype=np.float32)


def _in_column(texts: Texts, cues: Sequence[Cue]) -> sparse.csc_matrix:
    tokens = texts.tokens
    by_kind: dict[str, list[int]] = {"word": [], "phrase": [], "style": [], "length": []}
    for number, cue in enumerate(cues):
        by_kind[cue.kind].append(number)
    words, phrases, styles, lengths = ([cues[n] for n in kind] for kind in by_kind.values())
    strings = as_arrow(texts.strings if styles else [])
    flags = [pc.match_substring_regex(strings, _STYLES[cue.name].pattern) for cue in styles]
    bounds = [cue.bounds for cue in lengths if cue.bounds]
    flags += [(tokens.lengths >= low) & (tokens.lengths <= high) for low, high in bounds]
    blocks = [
        tokens.counts_of([cue.name for cue in words]),
        _phrase_counts(tokens, phrases),
        sparse.csr_matrix(np.reshape([np.asarray(flag) for flag in flags], (-1, len(tokens))).T),
    ]
    order = np.argsort([number for kind in by_kind.values() for number in kind])
    return sparse.hstack(blocks, format="csc", dtype=np.float32)[:, order].sign()


def _commonest(frequency: Array, least: int, most: int) -> Array:
    ids = np.flatnonzero(frequency >= least)
    return np.asarray(ids[np.argsort(-frequency[ids], kind="stable")[:most]])


def _adjacent_words(tokens: Tokens) -> tuple[Array, Array]:
    """The row and a numeric key of each pair of neighbouring words."""
    is_word = tokens.vocabulary.is_word[tokens.ids]
    at = np.flatnonzero(is_word[:-1] & is_word[1:] & (tokens.rows[:-1] == tokens.rows[1:]))
    keys = tokens.ids[at].astype(np.int64) * len(tokens.vocabulary) + tokens.ids[at + 1]
    return tokens.rows[at], keys


def _phrase_counts(tokens: Tokens, phrases: Sequence[Cue]) -> sparse.csr_matrix:
    if not phrases:
        return sparse.csr_matrix((len(tokens), 0))
    index, size = tokens.vocabulary.index, len(tokens.vocabulary)
    wanted = [
        index[one] * size + index[two] if one in index and two in index else -1 - number
        for number, (one, two) in enumerate(cue.name.split(" ") for cue in phrases)
    ]
    rows, keys = _adjacent_words(tokens)
    columns = pd.Index(wanted).get_indexer(keys)
    return count_matrix(rows[columns >= 0], columns[columns >= 0], (len(tokens), len(phrases)))
