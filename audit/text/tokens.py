"""Tokenising, done once for a corpus."""

import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy import sparse

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.core.memo import Memo
from audit.core.privacy import IDENTIFIER_PREFILTER, LEAST_DIGITS, PERSONAL
from audit.text import segmenting
from audit.text.entities import find_identifiers
from audit.text.segmenting import segmented, word_breaks

_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}"
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}_--{_BY_CHARACTER}]"
TOKEN = regex.compile(
    rf"[{_BY_CHARACTER}]|(?!\p{{M}}){_LETTER}+(?:['\u2019]{_LETTER}+)*|[\p{{P}}\p{{S}}]", regex.V1
)
_TOKEN_OR_LINE_END = regex.compile(rf"\n|{TOKEN.pattern}", regex.V1)
_FEW_WORDS = 8
"""Comparing with each of so many is quicker than looking every token up."""


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")


def split(text: str) -> list[str]:
    """Lower-case words, marks and emoji. Chinese and Japanese go by character."""
    folded = fold(text)
    return [folded] if folded.isascii() and folded.isalnum() else TOKEN.findall(segmented(folded))


def as_arrow(texts: Sequence[str]) -> pa.Array:
    return pa.array(texts, type=pa.large_string())


def matches(phrase: str) -> list[tuple[str, bool]]:
    """A phrase's tokens, each with whether it is a prefix, as in `apolog*`."""
    parts = split(phrase)
    if len(parts) > 1 and parts[-1] == "*" and parts[-2][0].isalnum():
        return [(part, False) for part in parts[:-2]] + [(parts[-2], True)]
    return [(part, False) for part in parts]


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    private: frozenset[str] = frozenset()
    """Tokens that may identify a person. No result may name or keep them."""
    ignored: frozenset[str] = frozenset()
    """Tokens that are no part of what the texts say."""

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def index(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}

    @cached_property
    def is_word(self) -> Array:
        return np.array([token[0].isalnum() for token in self.tokens], dtype=bool)

    @cached_property
    def sizes(self) -> Array:
        return np.array([len(token) for token in self.tokens])

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.tokens)

    def positions(self, words: Sequence[str]) -> list[int]:
        """-1 for a word that is not here."""
        return list(map(self.index.get, words, repeat(-1)))

    def ids(self, token: str, prefix: bool = False) -> list[int]:
        if not prefix:
            return [self.index[token]] if token in self.index else []
        start, stop = (bisect_left(self._sorted, key) for key in (token, token + "\U0010ffff"))
        return [self.index[word] for word in self._sorted[start:stop]]


@dataclass(frozen=True)
class Tokens:
    """A corpus as one run of token ids; `rows` says which text each token is from."""

    size: int
    vocabulary: Vocabulary
    ids: Array
    rows: Array
    spaced: Array
    """Each text's number of words when it is split on spaces alone."""
    cut_from: "tuple[Tokens, Tokens] | None" = None
    """The tokens that these were cut from, and those cut out, which are quicker to count."""

    def __len__(self) -> int:
        return self.size

    @cached_property
    def lengths(self) -> Array:
        return np.diff(np.searchsorted(self.rows, np.arange(self.size + 1, dtype=self.rows.dtype)))

    @cached_property
    def counts(self) -> sparse.csc_matrix:
        """Texts by vocabulary, and then one empty column."""
        if self.cut_from:
            return self.cut_from[0].counts - self.cut_from[1].counts
        return count_matrix(self.rows, self.ids, (self.size, len(self.vocabulary) + 1))

    @cached_property
    def letters_and_words(self) -> Array:
        """Of each text."""
        if self.cut_from:
            return self.cut_from[0].letters_and_words - self.cut_from[1].letters_and_words
        vocabulary = self.vocabulary
        sizes = np.column_stack([vocabulary.sizes, vocabulary.is_word]).astype(np.float32)
        return np.asarray(self.counts @ np.pad(sizes, [(0, 1), (0, 0)]))

    @cached_property
    def once(self) -> Memo:
        """For what the cuts from these tokens share."""
        return Memo()

    @cached_property
    def text_frequency(self) -> Array:
        return np.asarray(self.counts.getnnz(axis=0)[:-1], dtype=int)

    @cached_property
    def public_frequency(self) -> Array:
        """The same, but 0 for private and ignored tokens. Word lists are chosen by it."""
        frequency = self.text_frequency.copy()
        frequency[
            self.vocabulary.positions([*self.vocabulary.private, *self.vocabulary.ignored])
        ] = 0
        return frequency

    def with_private(self, words: Iterable[str]) -> "Tokens":
        private = self.vocabulary.private.union(words)
        return replace(self, vocabulary=replace(self.vocabulary, private=private))

    def ignoring(self, words: Iterable[str]) -> "Tokens":
        ignored = frozenset(word for word in words if word in self.vocabulary.index)
        return (
            replace(self, vocabulary=replace(self.vocabulary, ignored=ignored)) if ignored else self
        )

    def counts_of(self, words: Sequence[str]) -> sparse.csr_matrix:
        """Texts by `words`, which may come from another corpus."""
        if self.cut_from:
            whole, cut = self.cut_from
            return whole.once(tuple(words), lambda: whole.counts_of(words)) - cut.counts_of(words)
        return self.counts[:, self.vocabulary.positions(words)].tocsr()

    def find(self, phrases: Iterable[str]) -> Array:
        """A mask of the tokens that belong to any of the phrases."""
        singles = np.zeros(len(self.vocabulary), dtype=bool)
        found = np.zeros(len(self.ids), dtype=bool)
        for phrase in phrases:
            if phrase in self.vocabulary.index:
                singles[self.vocabulary.index[phrase]] = True
                continue
            choices = [self.vocabulary.ids(*part) for part in matches(phrase)]
            if len(choices) == 1:
                singles[choices[0]] = True
            elif choices and all(choices):
                starts = np.flatnonzero(np.isin(self.ids[: 1 - len(choices)], choices[0]))
                for step, ids in enumerate(choices[1:], start=1):
                    same_text = self.rows[starts + step] == self.rows[starts]
                    starts = starts[same_text & np.isin(self.ids[starts + step], ids)]
                found[starts[:, None] + np.arange(len(choices))] = True
        if singles.sum() > _FEW_WORDS:
            return np.asarray(found | singles[self.ids])
        few = np.flatnonzero(singles).astype(self.ids.dtype)
        return found | np.isin(self.ids, few, kind="sort")

    def per_text(self, mask: Array) -> Array:
        """How many of the masked tokens each text has."""
        return np.bincount(self.rows[mask], minlength=self.size)

    def of_texts(self, mask: Array) -> "Tokens":
        kept, numbers = mask[self.rows], np.cumsum(mask, dtype=self.rows.dtype) - 1
        rows = numbers[self.rows[kept]]
        return Tokens(int(mask.sum()), self.vocabulary, self.ids[kept], rows, self.spaced[mask])

    def without(self, mask: Array) -> "Tokens":
        cut, kept = np.flatnonzero(mask), ~mask
        words = self.per_text(cut[self.vocabulary.is_word[self.ids[cut]]])
        out = Tokens(self.size, self.vocabulary, self.ids[cut], self.rows[cut], words)
        ids, rows, spaced = self.ids[kept], self.rows[kept], (self.spaced - words).clip(0)
        return Tokens(self.size, self.vocabulary, ids, rows, spaced, (self, out))


def count_matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csc_matrix:
    # Tokens come in row order, so storing them by column sorts them in linear time.
    ones = np.ones(len(rows), dtype=np.float32)
    return sparse.csc_matrix((ones, (rows, columns)), shape)


def erase(phrases: Iterable[str]) -> Callable[[str], str]:
    """A function that deletes the phrases from a text and leaves the rest as it was typed."""
    by_start: dict[str, list[list[tuple[str, bool]]]] = {}
    for parts in filter(None, map(matches, phrases)):
        first, prefix = parts[0]
        by_start.setdefault("" if prefix else first, []).append(parts)

    def erased(text: str) -> str:
        edges = pairwise([0, *word_breaks(text), len(text)])
        found = [match for start, end in edges for match in TOKEN.finditer(text, start, end)]
        words = [fold(match[0]) for match in found]
        doomed: set[int] = set()
        for start, word in enumerate(words):
            for parts in (*by_start.get(word, ()), *by_start.get("", ())):
                run = words[start : start + len(parts)]
                if len(run) == len(parts) and all(
                    token.startswith(part) if prefix else token == part
                    for token, (part, prefix) in zip(run, parts, strict=True)
                ):
                    doomed.update(range(start, start + len(parts)))
        for number in sorted(doomed, reverse=True):
            left, right = text[: found[number].start()], text[found[number].end() :]
            # A deleted mark must not weld its neighbours into a new word.
            gap = " " if left[-1:].isalnum() and right[:1].isalnum() and left[-1].isascii() else ""
            text = left + gap + (right.removeprefix(" ") if left[-1:] in ("", " ") else right)
        return text

    return erased


def _maybe_personal(pieces: pa.DictionaryArray, text_of: Array) -> str:
    """The stretches of the texts that could hold personal data. Its pattern is slow on the rest."""
    distinct, codes = pieces.dictionary, pieces.indices.to_numpy()
    is_address = np.asarray(pc.match_substring_regex(distinct, IDENTIFIER_PREFILTER))
    digits = np.asarray(pc.count_substring_regex(distinct, r"\p{Nd}")) + LEAST_DIGITS * is_address
    # A number goes on across spaces and marks.
    goes_on = (digits > 0) | ~np.asarray(pc.match_substring_regex(distinct, r"\pL"))
    places = np.flatnonzero(goes_on[codes])
    runs = np.cumsum(np.diff(places + text_of[places], prepend=-2) > 1)
    kept = np.bincount(runs, digits[codes[places]])[runs] >= LEAST_DIGITS
    starts = np.diff(runs[kept], prepend=0) > 0
    found = distinct.take(codes[places[kept]]).to_pylist()
    return " ".join(
        f"; {piece}" if new else piece for piece, new in zip(found, starts, strict=True)
    )


def _personal_words(suspect: str, tokens: Tokens) -> list[str]:
    """The words that stand mostly inside e-mail addresses and long numbers."""
    inside = Counter(split(" ".join(match[0] for match in find_identifiers(suspect))))
    uses, index = np.bincount(tokens.ids), tokens.vocabulary.index
    return [
        word
        for word, count in inside.items()
        if word[0].isalnum() and word in index and 2 * count >= uses[index[word]]
    ] + [word for word in set(split(suspect)) if word in index and PERSONAL.search(word)]


def tokenise(texts: Sequence[str]) -> Tokens:
    # Arrow splits on spaces, so the slower pattern only sees each distinct piece once.
    pieces = pc.utf8_split_whitespace(as_arrow(texts))
    encoded = pc.dictionary_encode(pieces.flatten())
    lines = segmented(fold("\n".join([*encoded.dictionary.to_pylist(), ""])))
    found = as_arrow(_TOKEN_OR_LINE_END.findall(lines))
    is_end = pc.equal(found, "\n")
    vocabulary = pc.dictionary_encode(found.filter(pc.invert(is_end)))
    ends = np.flatnonzero(is_end.to_numpy(zero_copy_only=False))
    offsets = np.append(0, ends - np.arange(len(ends)))
    ids = pa.LargeListArray.from_arrays(offsets, vocabulary.indices).take(encoded.indices)
    text_of = pc.list_parent_indices(pieces).to_numpy().astype(np.int32)
    rows = text_of[pc.list_parent_indices(ids).to_numpy()]
    words = Vocabulary(vocabulary.dictionary.to_pylist())
    spaced = pc.list_value_length(pieces).to_numpy()
    tokens = Tokens(len(texts), words, ids.flatten().to_numpy(), rows, spaced)
    tokens = tokens.with_private(_personal_words(_maybe_personal(encoded, text_of), tokens))
    for script in () if segmenting.HAS_SEGMENTER else segmenting.UNSPACED_SCRIPTS:
        written = pc.match_substring_regex(vocabulary.dictionary, rf"\p{{{script}}}")
        in_script = written.to_numpy(zero_copy_only=False)
        # A segmented text repeats its words; an unsegmented one is all one-off runs.
        if in_script.any():
            unique = in_script & (tokens.text_frequency == 1)
            if tokens.text_frequency[unique].sum() > 0.3 * tokens.text_frequency.sum():
                raise InputError(
                    f"The texts are in {script} script, which has no spaces between words. "
                    'In a clone of mlflow-causal-audit, run: pip install ".[segmenter]"'
                )
    return tokens
