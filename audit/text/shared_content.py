"""Find the content that synthetic rows share with protected rows.

The protected sets are the original rows and any evaluation sets. Each search is repeated with the
original rows as queries, each held out in turn, which gives the overlap that real rows have.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from audit.core.arrays import Array
from audit.text.identifiers import (
    MAX_RARE_NAME_TEXT_COUNT,
    extract_addresses,
    extract_identifiers,
    extract_names,
)
from audit.text.overlap import find_duplicates, find_internal_duplicates
from audit.text.tokens import split, tokenise

ORIGINAL = "original"
"""The name of the protected set that holds the original rows."""
EXACT_COPIES, COPIES = "exact copies", "copies"

# A run of this many words is a passage. Decontamination of LLM corpora commonly uses 8 to 13.
PASSAGE_WORDS = 12
# A passage needs this many words outside boilerplate. A whole text of as many is a passage too.
_MIN_PASSAGE_WORDS = 6
# An odd 64-bit multiplier for the rolling hash of consecutive words.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class ContentType:
    """A type of content that can identify a row.

    Attributes
    ----------
    description
        A noun phrase for one value.
    max_text_count, max_text_share
        A value in more distinct texts of a protected set than both limits allow is boilerplate
        or common knowledge, such as a support address or a politician's name, and is ignored.
        With a share of 1, no value is ignored.
    """

    description: str
    max_text_count: int = 10
    max_text_share: float = 0.01


# One customer may have written many rows, so contact details are boilerplate only above this share.
_MAX_CONTACT_SHARE = 0.25
CONTENT_TYPES = {
    "emails": ContentType("an e-mail address", max_text_share=_MAX_CONTACT_SHARE),
    "numbers": ContentType(
        "a birth date or a phone, account or IP number", max_text_share=_MAX_CONTACT_SHARE
    ),
    "keys": ContentType("a key or token", max_text_share=1),
    "addresses": ContentType("a street address", max_text_share=_MAX_CONTACT_SHARE),
    "passages": ContentType("a long passage"),
    "links": ContentType("a link"),
    "handles": ContentType("a handle"),
    "names": ContentType("a rare name", max_text_count=MAX_RARE_NAME_TEXT_COUNT, max_text_share=0),
}


@dataclass(frozen=True)
class Overlap:
    """One type of content that synthetic rows share with one protected set.

    Attributes
    ----------
    set_name, content_type
        `content_type` is `EXACT_COPIES`, `COPIES` (exact or near) or a key of `CONTENT_TYPES`.
    matches
        Boolean matrix of synthetic rows by protected rows. Each shared value marks one row.
    baseline_is_shared
        Whether each original row shares such content with another row of the protected set.
    has_content, baseline_has_content
        Whether each synthetic row, and each original row, has content of this type at all.
    """

    set_name: str
    content_type: str
    matches: sparse.csr_matrix
    baseline_is_shared: Array
    has_content: Array
    baseline_has_content: Array

    @property
    def is_shared(self) -> Array:
        """Whether each synthetic row shares the content."""
        return np.asarray(self.matches.getnnz(axis=1) > 0)

    @property
    def is_exposed(self) -> Array:
        """Whether each protected row's content is in a synthetic row."""
        return np.asarray(self.matches.getnnz(axis=0) > 0)

    @property
    def is_copy(self) -> bool:
        return self.content_type in (EXACT_COPIES, COPIES)

    @property
    def row_description(self) -> str:
        """A noun phrase for one protected row."""
        return "an original row" if self.set_name == ORIGINAL else f"a row of {self.set_name}"

    @property
    def drop_reason(self) -> str:
        """Why a row with this overlap is dropped. It does not quote the content."""
        if self.is_copy:
            return f"copy of {self.row_description}"
        return f"shares {CONTENT_TYPES[self.content_type].description} with {self.row_description}"

    def select_rows(self, synthetic_rows: Array, original_rows: Array) -> "Overlap":
        """Restrict the queries and the baseline to these row indices."""
        return replace(
            self,
            matches=self.matches[synthetic_rows],
            has_content=self.has_content[synthetic_rows],
            baseline_is_shared=self.baseline_is_shared[original_rows],
            baseline_has_content=self.baseline_has_content[original_rows],
        )


class _Values(NamedTuple):
    """Hashed values, each with the index of the text that contains it."""

    rows: Array
    hashes: Array


class _Content(NamedTuple):
    """The values that texts are recognised to have, and all the values that may equal one."""

    extracted: _Values
    searched: Iterable[_Values]


class _Corpus:
    """The synthetic texts followed by each protected set's, with the row indices of each set."""

    def __init__(
        self, synthetic_texts: Sequence[str], protected_sets: Mapping[str, Sequence[str]]
    ) -> None:
        self.texts = list(synthetic_texts)
        self.synthetic_count = len(synthetic_texts)
        self.set_rows: dict[str, Array] = {}
        self.distinct_rows: list[Array] = []
        for name, set_texts in protected_sets.items():
            rows = len(self.texts) + np.arange(len(set_texts))
            self.set_rows[name] = rows
            self.distinct_rows.append(rows[~pd.Index(set_texts).duplicated()])
            self.texts += set_texts


def find_overlaps(
    synthetic_texts: Sequence[str],
    protected_sets: Mapping[str, Sequence[str]],
    allowed_types: Collection[str] = (),
) -> list[Overlap]:
    """Search every synthetic text for the content of every protected text.

    Parameters
    ----------
    synthetic_texts
        The queries.
    protected_sets
        The texts of each set by its name, which include `ORIGINAL`.
    allowed_types
        Keys of `CONTENT_TYPES` that are not searched for.

    Returns
    -------
    list of Overlap
        One for each set and type, with the copies first.
    """
    copies = _find_copies(synthetic_texts, protected_sets)
    return [*copies, *find_content_overlaps(synthetic_texts, protected_sets, allowed_types)]


def find_content_overlaps(
    synthetic_texts: Sequence[str],
    protected_sets: Mapping[str, Sequence[str]],
    allowed_types: Collection[str] = (),
) -> list[Overlap]:
    """Return the overlaps of `find_overlaps` without the copies."""
    corpus = _Corpus(synthetic_texts, protected_sets)
    contents = _extract_contents(corpus)
    overlaps: list[Overlap] = []
    for content_type in CONTENT_TYPES:
        if content_type not in allowed_types:
            overlaps += _match_content(content_type, contents[content_type], corpus)
    return overlaps


def find_embedded_texts(
    queries: Sequence[str], protected_texts: Sequence[str], min_word_count: int
) -> Array:
    """Return whether each query contains a protected text of `min_word_count` words or more.

    Texts of more than `PASSAGE_WORDS` words are left to the search for passages.
    """
    lengths = range(min_word_count, PASSAGE_WORDS + 1)
    text_hashes = _WordSequences(protected_texts).hash_whole_texts(lengths)
    return _WordSequences(queries).find_ngrams(text_hashes, lengths)


def get_drop_reasons(overlaps: Sequence[Overlap]) -> Array:
    """Return the first overlap's reason for each synthetic row, or an empty string."""
    reasons = np.full(overlaps[0].matches.shape[0], "", dtype=object)
    for overlap in reversed(overlaps):
        reasons[overlap.is_shared] = overlap.drop_reason
    return reasons


def _build_matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape)


def _find_copies(
    synthetic_texts: Sequence[str], protected_sets: Mapping[str, Sequence[str]]
) -> Iterator[Overlap]:
    original_texts = protected_sets[ORIGINAL]
    for name, set_texts in protected_sets.items():
        copies = find_duplicates(synthetic_texts, set_texts)
        if name == ORIGINAL:
            baseline = find_internal_duplicates(original_texts)
        else:
            baseline = find_duplicates(original_texts, set_texts)
        for content_type, is_copy, baseline_is_copy in (
            (COPIES, copies.is_duplicate, baseline.is_duplicate),
            (EXACT_COPIES, copies.is_exact, baseline.is_exact),
        ):
            rows = np.flatnonzero(is_copy)
            shape = len(synthetic_texts), len(set_texts)
            yield Overlap(
                name,
                content_type,
                matches=_build_matrix(rows, copies.pool_indices[rows], shape),
                baseline_is_shared=baseline_is_copy,
                has_content=np.ones_like(is_copy),
                baseline_has_content=np.ones_like(baseline_is_copy),
            )


def _hash_strings(strings: Sequence[str]) -> Array:
    return np.asarray(pd.util.hash_array(np.array(strings, dtype=object)))


def _hash_words(words: Sequence[str]) -> Array:
    return _hash_strings([word.removesuffix("'s") for word in words])


class _WordSequences:
    """Hashes of consecutive words, whatever the letter case and punctuation between them."""

    def __init__(self, texts: Sequence[str]) -> None:
        tokens = tokenise(texts)
        is_word = tokens.vocabulary.is_word[tokens.ids]
        self._rows = tokens.rows[is_word]
        self._hashes = _hash_words(tokens.vocabulary.tokens)[tokens.ids[is_word]]
        self._word_counts = np.bincount(self._rows, minlength=len(texts))

    def _iterate_ngrams(self, lengths: Collection[int]) -> Iterator[tuple[int, Array, _Values]]:
        """Yield each of `lengths`, the word index at which each such n-gram starts, and those."""
        hashes = np.zeros(len(self._hashes) + 1, dtype=np.uint64)
        for length in range(1, max(lengths, default=0) + 1):
            hashes = hashes[:-1] * _HASH_MULTIPLIER + self._hashes[length - 1 :]
            if length in lengths:
                starts = np.flatnonzero(self._rows[: len(hashes)] == self._rows[length - 1 :])
                yield length, starts, _Values(self._rows[starts], hashes[starts])

    def _find_boilerplate(self, counted_sets: Sequence[Array]) -> Array:
        """Return a mask of the words in phrases that are common in any of `counted_sets`."""
        _, starts, ngrams = next(self._iterate_ngrams([_MIN_PASSAGE_WORDS]))
        codes, distinct_hashes = pd.factorize(ngrams.hashes)
        shape = len(self._word_counts), len(distinct_hashes)
        occurrences = _build_matrix(ngrams.rows, codes, shape)
        is_common = _count_excess_texts(occurrences, "passages", counted_sets) > 0
        is_boilerplate = np.zeros(len(self._hashes), dtype=bool)
        for offset in range(_MIN_PASSAGE_WORDS):
            is_boilerplate[starts[is_common[codes]] + offset] = True
        return is_boilerplate

    def hash_passages(self, counted_sets: Sequence[Array]) -> _Content:
        """Hash each run of `PASSAGE_WORDS` words and each shorter text, except boilerplate."""
        lengths = range(_MIN_PASSAGE_WORDS, PASSAGE_WORDS + 1)
        passage_lengths = np.minimum(self._word_counts, PASSAGE_WORDS)
        # Without this, a footer and the one word before it would be a rare passage.
        particular_totals = np.append(0, np.cumsum(~self._find_boilerplate(counted_sets)))
        rows, hashes = [], []
        for length, starts, ngrams in self._iterate_ngrams(lengths):
            particular_counts = particular_totals[starts + length] - particular_totals[starts]
            is_passage = passage_lengths[ngrams.rows] == length
            is_passage &= particular_counts >= _MIN_PASSAGE_WORDS
            rows.append(ngrams.rows[is_passage])
            hashes.append(ngrams.hashes[is_passage])
        searched = (ngrams for _, _, ngrams in self._iterate_ngrams(lengths))
        return _Content(_Values(np.concatenate(rows), np.concatenate(hashes)), searched)

    def hash_whole_texts(self, lengths: Collection[int]) -> Array:
        """Hash each text whose word count is in `lengths`."""
        hashes = [
            ngrams.hashes[self._word_counts[ngrams.rows] == length]
            for length, _, ngrams in self._iterate_ngrams(lengths)
        ]
        return np.concatenate(hashes)

    def find_ngrams(self, hashes: Array, lengths: Collection[int]) -> Array:
        """Return whether each text has an n-gram of one of `lengths` whose hash is in `hashes`."""
        has_match = np.zeros(len(self._word_counts), dtype=bool)
        for _, _, ngrams in self._iterate_ngrams(lengths):
            is_match = pd.Index(ngrams.hashes).isin(hashes)
            has_match[ngrams.rows[is_match]] = True
        return has_match

    def hash_phrases(self, phrases_by_text: Iterable[Sequence[str]]) -> _Content:
        """Hash each text's phrases, and search for them in every text."""
        rows, phrase_words = [], []
        for row, phrases in enumerate(phrases_by_text):
            for phrase in phrases:
                rows.append(row)
                phrase_words.append([token for token in split(phrase) if token[0].isalnum()])
        lengths = np.array([len(words) for words in phrase_words], dtype=int)
        word_hashes = _hash_words(list(chain(*phrase_words)))
        starts = np.cumsum(lengths) - lengths
        hashes = np.zeros(len(rows), dtype=np.uint64)
        for offset in range(lengths.max(initial=0)):
            is_longer = lengths > offset
            next_words = word_hashes[starts[is_longer] + offset]
            hashes[is_longer] = hashes[is_longer] * _HASH_MULTIPLIER + next_words
        extracted = _Values(np.array(rows, dtype=int), hashes)
        ngrams = (values for _, _, values in self._iterate_ngrams(set(lengths)))
        return _Content(extracted, chain([extracted], ngrams))


def _count_excess_texts(
    occurrences: sparse.csr_matrix, content_type: str, counted_sets: Sequence[Array]
) -> Array:
    """Count by how many texts each value exceeds the limits of `content_type`, in any set."""
    limits, excess_counts = CONTENT_TYPES[content_type], []
    for rows in counted_sets:
        max_count = max(limits.max_text_count, int(limits.max_text_share * len(rows)))
        excess_counts.append(occurrences[rows].getnnz(axis=0) - max_count)
    return np.asarray(np.max(excess_counts, axis=0))


def _extract_contents(corpus: _Corpus) -> dict[str, _Content]:
    """Extract the content of each of `CONTENT_TYPES`."""
    texts, synthetic_count = corpus.texts, corpus.synthetic_count
    rows_by_type, values_by_type = defaultdict(list), defaultdict(list)
    for row, text in enumerate(texts):
        for content_type, value in extract_identifiers(text):
            rows_by_type[content_type].append(row)
            values_by_type[content_type].append(value)
    contents = {}
    for content_type in ("emails", "numbers", "keys", "links", "handles"):
        rows = np.array(rows_by_type[content_type], dtype=int)
        values = _Values(rows, _hash_strings(values_by_type[content_type]))
        contents[content_type] = _Content(values, [values])

    sequences = _WordSequences(texts)
    # A generator may write in lower case, which must not count as evidence against a name.
    names = extract_names(texts[:synthetic_count]) + extract_names(texts[synthetic_count:])
    contents["names"] = sequences.hash_phrases(names)
    contents["addresses"] = sequences.hash_phrases(map(extract_addresses, texts))
    contents["passages"] = sequences.hash_passages(corpus.distinct_rows)
    return contents


def _match_content(content_type: str, content: _Content, corpus: _Corpus) -> Iterator[Overlap]:
    """Yield the overlap of one type of content with each protected set."""
    extracted = content.extracted
    text_count, synthetic_count = len(corpus.texts), corpus.synthetic_count
    is_protected = extracted.rows >= synthetic_count
    value_indices, value_hashes = pd.factorize(extracted.hashes[is_protected])
    shape = text_count, len(value_hashes)
    sources = _build_matrix(extracted.rows[is_protected], value_indices, shape)

    occurrences, value_index = sparse.csr_matrix(shape, dtype=bool), pd.Index(value_hashes)
    for values in content.searched:
        indices = value_index.get_indexer(values.hashes)
        occurrences += _build_matrix(values.rows[indices >= 0], indices[indices >= 0], shape)

    excess_count = _count_excess_texts(occurrences, content_type, corpus.distinct_rows)
    has_content = np.bincount(extracted.rows, minlength=text_count) > 0
    original_rows = corpus.set_rows[ORIGINAL]
    for name, rows in corpus.set_rows.items():
        set_sources = sources[rows].tocsc()
        source_counts = set_sources.getnnz(axis=0)
        private_values = np.flatnonzero((source_counts > 0) & (excess_count <= 0))
        first_sources = set_sources.indices[set_sources.indptr[private_values]]
        value_sources = _build_matrix(private_values, first_sources, (shape[1], len(rows)))

        # An original row that is held out no longer counts as a source, or toward the limit.
        held_out_count = int(name == ORIGINAL)
        is_private = (source_counts > 0) & (excess_count <= held_out_count)
        source_totals = occurrences[original_rows] @ (source_counts * is_private)
        own_totals = sources[original_rows] @ (held_out_count * is_private)
        yield Overlap(
            name,
            content_type,
            matches=occurrences[:synthetic_count] @ value_sources,
            baseline_is_shared=source_totals > own_totals,
            has_content=has_content[:synthetic_count],
            baseline_has_content=has_content[original_rows],
        )
