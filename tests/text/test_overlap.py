"""The search for exact and near-duplicate texts."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from audit.text.overlap import find_duplicates, find_internal_duplicates, find_repeats

SENTENCE = "the parcel from the northern depot arrived late and its seal was broken"
POOL = ["Where is my refund?", SENTENCE, "👍", "", "where is my refund", "地震の被害が広がる"]


@pytest.mark.parametrize(
    ("query", "pool_index", "is_exact"),
    [
        ("WHERE  is my refund!!", 0, True),
        (f"{SENTENCE} 48213", 1, False),
        (SENTENCE.replace("arrived", "arivved"), 1, False),
        ("👍", 2, True),
        ("地震の被害が広がる。", 5, True),
        ("👎", -1, False),
        ("", -1, False),
        ("where is my parcel", -1, False),
        ("the parcel from the northern depot is on its way to me", -1, False),
    ],
)
def test_a_query_is_matched_with_the_pool_text_that_it_duplicates(query, pool_index, is_exact):
    duplicates = find_duplicates([query], POOL)
    assert duplicates.pool_indices.tolist() == [pool_index]
    assert duplicates.is_exact.tolist() == [is_exact]


def test_empty_inputs_have_no_duplicates():
    assert find_duplicates([], POOL).pool_indices.tolist() == []
    assert find_duplicates(["text"], []).pool_indices.tolist() == [-1]
    assert find_duplicates([""], [" "]).pool_indices.tolist() == [-1]
    assert find_repeats([]).tolist() == []


def test_a_text_is_not_its_own_duplicate():
    assert find_internal_duplicates(POOL).pool_indices.tolist() == [4, -1, -1, -1, 0, -1]
    assert np.flatnonzero(find_repeats([*POOL, ""])).tolist() == [4]


def test_the_search_agrees_with_a_comparison_of_all_pairs():
    rng = np.random.default_rng(0)
    has_word = rng.random((1000, 300)) < 4 / np.arange(4, 304)
    has_word[500:] = has_word[:500] | (rng.random((500, 300)) < 0.008)
    texts = [" ".join(f"w{index}" for index in np.flatnonzero(row)) for row in has_word]
    vectors = TfidfVectorizer(binary=True).fit_transform(texts)
    expected = (vectors[:500] @ vectors[500:].T).toarray().max(axis=1) >= 0.9
    assert 0.1 < expected.mean() < 0.9
    assert find_duplicates(texts[:500], texts[500:]).is_duplicate.tolist() == expected.tolist()
