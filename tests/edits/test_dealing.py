"""What each kind finds, and that dealing keeps a text whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.edits.dealers import SpanDealer
from audit.edits.identity import IDENTITY
from audit.edits.names import names_edit
from audit.edits.patterns import PATTERN_KINDS, terms_edit

KINDS = {**PATTERN_KINDS, "identity": IDENTITY, "terms": terms_edit(["apolog*", "ค่ะ"])}
PIECES = ["@ann", "#fix", "www.a.org/x", "42", "NOW", "Women", "it’s", "apologies", "ok", "ดีค่ะ"]


@pytest.mark.parametrize(
    ("kind", "spans"),
    [
        ("handles", ["@ann", "bo@example.org"]),
        ("links", ["https://a.org/1#top"]),
        ("hashtags", ["#fix"]),
        ("numbers", ["42"]),
        ("capitals", ["NOW"]),
        ("identity", ["Women"]),
        ("terms", ["apologies", "ค่ะ"]),
    ],
)
def test_each_kind_finds_its_own(kind, spans):
    text = (
        "@ann apologies, Women waited 42 days. NOW see https://a.org/1#top bo@example.org ดีค่ะ #fix"
    )
    marked = KINDS[kind].mark(text)
    assert list(map(marked.term, marked.spans)) == spans


def test_a_hashtag_needs_no_space_before_it():
    marked = KINDS["hashtags"].mark("Do it#BuildIt#Now in C# or F#m, it&#x27;s #1")
    assert list(map(marked.term, marked.spans)) == ["#BuildIt", "#Now"]


def test_names_are_told_from_title_case_and_german_nouns():
    for texts, name in (
        (["We met Ada Lovelace at the station", "The Station Is Closed Today"], "Ada Lovelace"),
        (["Heute sah Anna den Hund und die Katze"] * 3, "Anna"),
    ):
        edit = names_edit(texts)
        assert {own.term(span) for own in map(edit.mark, texts) for span in own.spans} == {name}


def test_a_group_that_is_taken_out_leaves_a_neutral_word():
    own, donor = map(IDENTITY.mark, ["Women love the jewish deli", "Nothing here"])
    assert IDENTITY.deal(own, donor, None) == "People love the ordinary deli"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5), min_size=2, max_size=6))
def test_dealing_keeps_the_other_words_in_order(pieces):
    texts = [" ".join(["alpha", *own[:2], "beta", *own[2:]]) for own in pieces]
    classes, rng = np.arange(len(texts)) % 2, np.random.default_rng(0)
    for edit in KINDS.values():
        dealer = SpanDealer(edit, list(map(edit.mark, texts)), classes)
        for row in range(len(texts)):
            dealt = dealer.draw(row, None, rng.random(2)).lower()
            assert 0 <= dealt.find("alpha") < dealt.find("beta")


def test_spans_that_say_nothing_of_the_class_are_dealt_as_their_controls_are():
    edit, rng = KINDS["hashtags"], np.random.default_rng(0)
    marked = [edit.mark(f"some text {tag}") for tag in ("#a", "#a", "#b", "#b", "", "")]

    def differing(classes):
        dealer = SpanDealer(edit, marked, np.array(classes))
        return np.mean(
            [dealer.draw(0, None, luck) != dealer.draw(0, 0, luck) for luck in rng.random((300, 2))]
        )

    assert differing([0, 1, 0, 1, 0, 1]) == 0
    assert differing([0, 0, 1, 1, 1, 1]) == pytest.approx(2 / 3, abs=0.08)
