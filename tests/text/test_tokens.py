from hypothesis import given, settings
from hypothesis import strategies as st

from audit.text.tokens import erase, split, tokenise


def test_tokens_keep_words_whole_in_any_script():
    assert split("Don’t — CAFÉ cafe\u0301 हिन्दी 地震😀") == [
        "don't",
        "—",
        "café",
        "café",
        "हिन्दी",
        "地",
        "震",
        "😀",
    ]
    assert erase(["not good", "bad*", "-"])("Not good, badly: well-made") == ", : well made"


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.text("ab É!'地\n", max_size=12), min_size=1, max_size=6),
    st.sampled_from(["a", "a b", "!", "é", "a*"]),
)
def test_tokenising_in_bulk_and_erasing_agree_with_one_text_at_a_time(texts, phrase):
    tokens = tokenise(texts)

    def words(each):
        return [
            [each.vocabulary.tokens[n] for n in each.ids[each.rows == row]]
            for row in range(len(texts))
        ]

    assert words(tokens) == list(map(split, texts))
    assert list(tokens.per_text(tokens.find([phrase])) > 0) == [
        erase([phrase])(text) != text for text in texts
    ]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.text("ab c!", max_size=12), min_size=1, max_size=6))
def test_counts_after_a_cut_are_those_of_the_shortened_texts(texts):
    whole, words = tokenise(texts), ["b", "a", "!", "c", "unseen"]
    once = whole.without(whole.find(["a"]))
    twice = once.without(once.find(["b c"]))
    anew = tokenise([erase(["b c"])(erase(["a"])(text)) for text in texts])
    assert (twice.counts_of(words) != anew.counts_of(words)).nnz == 0
    assert (twice.letters_and_words == anew.letters_and_words).all()


def test_the_words_of_addresses_and_spaced_numbers_are_private():
    texts = ["ring (020) 794 - 6095 now", "to:ann@bee.org", "id x12345678y", "in 1914", "1918 too"]
    private = tokenise(texts).vocabulary.private
    assert private == {"020", "794", "6095", "ann", "bee", "org", "x12345678y"}
