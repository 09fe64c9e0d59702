import re

import pandas as pd
import pytest

import audit
from audit.effects.representations import fit_representation
from audit.text.attributes import Texts, parse_attribute
from audit.text.tokens import tokenise


def attribute_and_texts(spec, strings):
    frame = pd.DataFrame({"text": strings})
    return parse_attribute(spec, frame, codebook=None), Texts(frame, strings, tokenise(strings))


def test_a_repeat_inside_a_repeat_gives_its_answer():
    strings = ["only words here", "the parcel came a week late and nobody told us why it did so!"]
    attribute, texts = attribute_and_texts({"regex": r"^(\w+\s?)+$"}, strings)
    assert list(attribute.present(texts)) == [True, False]


@pytest.mark.parametrize("step", ["present", "rest"])
def test_an_endless_expression_is_stopped(step, monkeypatch):
    monkeypatch.setattr("audit.text.expressions.SPARE_SECONDS", 0.05)
    attribute, texts = attribute_and_texts(re.compile("(a|aa)+$"), ["a" * 80 + "!"])
    with pytest.raises(audit.InputError, match="time limit"):
        getattr(attribute, step)(texts)


@pytest.mark.parametrize("flags", [0, re.I, re.A, re.M, re.S, re.X, re.I | re.M | re.A])
def test_compiled_patterns_keep_their_flags(flags):
    pattern = re.compile(r"^so \w+.now", flags)
    strings = [
        "so late now",
        "SO late now",
        "so café now",
        "a\nso late now",
        "so late\nnow",
        "sox now",
    ]
    attribute, texts = attribute_and_texts(pattern, strings)
    assert list(attribute.present(texts)) == [bool(pattern.search(text)) for text in strings]
    assert attribute.rest(texts).strings == [pattern.sub(" ", text) for text in strings]


def test_the_rest_of_the_text_is_represented_as_if_it_had_been_written_so(test_rows):
    def texts(written):
        return Texts(test_rows.head(600), written, tokenise(written))

    whole = texts(test_rows.text.head(600).tolist())
    represent = fit_representation("words", 10, whole)
    for words in (["iphone"], ["furious", "refund"], whole.tokens.vocabulary.tokens[:40]):
        rest = whole.without(words)
        (dense, sparse), (anew, its) = represent(rest), represent(texts(rest.strings))
        assert dense == pytest.approx(anew, abs=1e-5) and abs(sparse - its).max() < 1e-6
