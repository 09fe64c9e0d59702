"""Search for exact and near-duplicate texts, in time about linear in the input.

A text is compared as its set of words, so letter case, punctuation and word order do not count.
Two texts are exact duplicates if the sets are equal, and near duplicates if the cosine of their
IDF-weighted sets is at least `MIN_COSINE`. Weighted MinHash with banding proposes the candidate
pairs (Broder 1997; Leskovec et al., Mining of Massive Datasets, 3.4), and each is then verified.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from audit.core.arrays import Array
from audit.text.tokens import tokenise

MIN_COSINE = 0.9
NO_MATCH = -1

# In a text of at least this many distinct words, one word that no other text has is ignored.
# It is usually a typo or a serial number, and its high IDF would hide the duplicate.
_MIN_WORDS_TO_IGNORE_ONE = 8
# A cosine of 0.9 implies a weighted Jaccard index of at least 0.81. Such a pair shares no band
# with a probability of (1 - 0.81 ** 5) ** 16 = 0.1%, and a more similar pair far less often.
_HASHES_PER_BAND = 5
_BAND_COUNT = 16
# Bounds the work for one query and one band, which keeps the search linear on templated texts.
_MAX_CANDIDATES_PER_BAND = 16
# An odd 64-bit multiplier that combines a band's hashes into one key.
_KEY_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Duplicates:
    """The result of a search, with one entry for each query text.

    Attributes
    ----------
    pool_indices
        The index of one pool text that the query duplicates, or `NO_MATCH`. An exact duplicate is
        preferred to a near one, and among exact duplicates the first.
    is_exact
        Whether that pool text has the same set of words.
    """

    pool_indices: Array
    is_exact: Array

    @property
    def is_duplicate(self) -> Array:
        """Whether each query has an exact or a near duplicate."""
        return np.asarray(self.pool_indices != NO_MATCH)


def find_duplicates(query_texts: Sequence[str], pool_texts: Sequence[str]) -> Duplicates:
    """Find the query texts that duplicate a pool text, exactly or nearly.

    Parameters
    ----------
    query_texts, pool_texts
        Every text of both is searched. A blank text duplicates nothing.

    Returns
    -------
    Duplicates
        Arrays of shape (len(query_texts),).

    Examples
    --------
    >>> find_duplicates(["My card is LOST!", "Hello"], ["Bye", "my card is lost"]).pool_indices
    array([ 1, -1])
    """
    texts = [*query_texts, *pool_texts]
    return _search(texts, query_count=len(query_texts), pool_start=len(query_texts))


def find_internal_duplicates(texts: Sequence[str]) -> Duplicates:
    """Find the texts that duplicate another of `texts`, which serve as queries and as the pool."""
    return _search(texts, query_count=len(texts), pool_start=0)


def find_repeats(texts: Sequence[str]) -> Array:
    """Return a mask of the texts that have the same set of words as an earlier text."""
    word_sets = _build_word_sets(texts)
    _, first_indices = np.unique(_hash_word_sets(word_sets), return_index=True)
    is_repeat = word_sets.getnnz(axis=1) > 0
    is_repeat[first_indices] = False
    return np.asarray(is_repeat)


def _search(texts: Sequence[str], query_count: int, pool_start: int) -> Duplicates:
    """Match each of `texts[:query_count]` with another text of `texts[pool_start:]`."""
    word_sets = _build_word_sets(texts)
    nonblank_rows = np.flatnonzero(word_sets.getnnz(axis=1))
    query_rows = nonblank_rows[nonblank_rows < query_count]
    pool_rows = nonblank_rows[nonblank_rows >= pool_start]
    matches = np.full(query_count, NO_MATCH)

    set_hashes = _hash_word_sets(word_sets)
    for queries, candidates in _iterate_candidates(set_hashes, query_rows, pool_rows, matches):
        matches[queries] = candidates
    is_exact = matches != NO_MATCH

    # The copies of one text must not use up a band's candidates.
    _, distinct_indices = np.unique(set_hashes[pool_rows], return_index=True)
    pool_rows = pool_rows[distinct_indices]
    if len(query_rows) and len(pool_rows):
        vectors, idf = _weight_words(word_sets)
        for band_keys in _iterate_band_keys(vectors, idf):
            pairs = _iterate_candidates(band_keys, query_rows, pool_rows, matches)
            for queries, candidates in pairs:
                cosines = np.ravel(vectors[queries].multiply(vectors[candidates]).sum(axis=1))
                is_near = cosines >= MIN_COSINE
                matches[queries[is_near]] = candidates[is_near]
    return Duplicates(np.where(matches == NO_MATCH, NO_MATCH, matches - pool_start), is_exact)


def _build_word_sets(texts: Sequence[str]) -> sparse.csr_matrix:
    """Build a 0/1 matrix of texts by tokens. Symbols count only in a text that has no word."""
    tokens = tokenise(texts)
    is_word = tokens.vocabulary.is_word[tokens.ids]
    has_words = tokens.per_text(is_word) > 0
    is_counted = is_word | ~has_words[tokens.rows]
    entries = np.ones(is_counted.sum(), dtype=bool)
    coordinates = tokens.rows[is_counted], tokens.ids[is_counted]
    return sparse.csr_matrix((entries, coordinates), shape=(len(texts), len(tokens.vocabulary)))


def _hash_word_sets(word_sets: sparse.csr_matrix) -> Array:
    """Hash each row to the sum of its words' random 64-bit values."""
    word_hashes = np.random.default_rng(0).integers(2**64, size=word_sets.shape[1], dtype=np.uint64)
    return np.asarray(word_sets @ word_hashes)


def _weight_words(word_sets: sparse.csr_matrix) -> tuple[sparse.csr_matrix, Array]:
    """Return the IDF-weighted rows at unit length, and each word's IDF."""
    document_counts = word_sets.getnnz(axis=0)
    idf = 1 + np.log((1 + word_sets.shape[0]) / (1 + document_counts))
    vectors = word_sets.astype(np.float32)
    vectors.data = idf.astype(np.float32)[vectors.indices]

    unique_entries = np.flatnonzero((document_counts == 1)[vectors.indices])
    entry_rows = np.searchsorted(vectors.indptr, unique_entries, side="right") - 1
    rows, first_indices = np.unique(entry_rows, return_index=True)
    is_long = vectors.getnnz(axis=1)[rows] >= _MIN_WORDS_TO_IGNORE_ONE
    vectors.data[unique_entries[first_indices[is_long]]] = 0
    vectors.eliminate_zeros()

    norms = np.sqrt(np.ravel(vectors.power(2).sum(axis=1)))
    vectors.data /= np.repeat(norms, vectors.getnnz(axis=1))
    return vectors, idf


def _iterate_band_keys(vectors: sparse.csr_matrix, idf: Array) -> Iterator[Array]:
    """Yield each row's key for each band. Similar rows probably share a key in some band."""
    rng = np.random.default_rng(0)
    is_nonblank = vectors.getnnz(axis=1) > 0
    row_starts = vectors.indptr[:-1][is_nonblank]
    word_indices = vectors.indices.astype(np.intp)
    for _ in range(_BAND_COUNT):
        keys = np.zeros(vectors.shape[0], dtype=np.uint64)
        for _ in range(_HASHES_PER_BAND):
            # A word has its row's lowest priority with a probability proportional to idf ** 2.
            # Positive floats sort as their bits do, and integers are faster to reduce.
            priorities = (rng.exponential(size=len(idf)) / idf**2).astype(np.float32)
            min_hashes = np.minimum.reduceat(priorities.view(np.uint32)[word_indices], row_starts)
            keys[is_nonblank] = keys[is_nonblank] * _KEY_MULTIPLIER + min_hashes
        yield keys


def _iterate_candidates(
    keys: Array, query_rows: Array, pool_rows: Array, matches: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield query rows, each with its next pool row of equal key, until `matches` holds a match."""
    sorted_pool_rows = pool_rows[np.argsort(keys[pool_rows], kind="stable")]
    sorted_keys = keys[sorted_pool_rows]
    bucket_starts = np.searchsorted(sorted_keys, keys[query_rows], side="left")
    bucket_sizes = np.searchsorted(sorted_keys, keys[query_rows], side="right") - bucket_starts
    for offset in range(min(bucket_sizes.max(initial=0), _MAX_CANDIDATES_PER_BAND)):
        is_pending = (offset < bucket_sizes) & (matches[query_rows] == NO_MATCH)
        queries = query_rows[is_pending]
        candidates = sorted_pool_rows[bucket_starts[is_pending] + offset]
        is_other_row = queries != candidates
        if is_other_row.any():
            yield queries[is_other_row], candidates[is_other_row]
