"""An LLM's output is read as the class that it states, or is left unparsed."""

import itertools

import pytest

from audit.models.answer_grammar import AnswerGrammar
from audit.models.class_names import words_of

CLASS_NAMES = ["negative", "positive", "not spam", "spam", "ham", "card_arrival", "no", "c++"]


def parse(output, class_names=CLASS_NAMES):
    grammar = AnswerGrammar({words_of(name): index for index, name in enumerate(class_names)})
    class_index = grammar.parse(output)
    return None if class_index is None else class_names[class_index]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Negative.", "negative"),
        ("  **POSITIVE**\n", "positive"),
        ("`spam`", "spam"),
        ("Not spam!", "not spam"),
        ("C++", "c++"),
        ("Ham 👍", "ham"),
        ("Ｈａｍ！", "ham"),
        ("分类：ham。", "ham"),
        ("ham<|im_end|>", "ham"),
        ("__label__ham", "ham"),
        ("<label>spam</label>", "spam"),
        ("<think>Is it positive?</think>Negative", "negative"),
        ("analysisIt is spam. Or not.assistantfinalham", "ham"),
        ("### Answer\n\nCard arrival", "card_arrival"),
        ("Sentiment: 'negative'", "negative"),
        ("**Sentiment:**\n\nNegative", "negative"),
        ("Spam: yes", "spam"),
        ("It's ham.", "ham"),
        ("It’s ham", "ham"),
        ("The review expresses a negative sentiment.", "negative"),
        ('The sentiment of "Not bad, really." is positive.', "positive"),
        ("Based on the text, the sentiment is clearly negative.", "negative"),
        ("I would classify this as a positive review.", "positive"),
        ("The sender asks for money. Label: spam", "spam"),
        ("Negative. The customer is not positive about it.", "negative"),
        ("Ham. I can't see any sign of spam.", "ham"),
        ("Ham - I can't find anything suspicious", "ham"),
        ("ham\nReason: I can't see a link, and the tone is personal.", "ham"),
        ("Ham, because it does not ask for money", "ham"),
        ("Spam (the sender asks for money)", "spam"),
        ("Spam (confidence: 95%)", "spam"),
        ("No, it is not toxic.", "no"),
        ("Spam - contains a suspicious link", "spam"),
        ("Negative: the customer is unhappy.", "negative"),
        ("Negative sentiment", "negative"),
        ("Spam. It offers a 20% discount.", "spam"),
        ("Reasoning: It asks for money.\nLabel: spam\nConfidence: 0.9", "spam"),
        ("The message asks for money, so it is spam.", "spam"),
        ('```json\n{"reason": "spam", "label": "Not Spam"}\n```', "not spam"),
        ('{"sentiment": "positive", "confidence": 0.9}', "positive"),
        ('{"verdict": "ham", "reasoning": "It is spam only at first sight"}', "ham"),
        ('{"result": {"intent": ["card_arrival"]}}', "card_arrival"),
    ],
)
def test_a_stated_class_is_read(output, expected):
    assert parse(output) == expected


@pytest.mark.parametrize(
    "output",
    [
        "",
        "Spam?",
        "Spam ❌",
        "~~Spam~~",
        "Spam: false",
        "Spam: unlikely",
        "spam: 0.02",
        "Spam (2%)",
        "Spam\nProbability: 0.02",
        "Spam, probably not.",
        "Spam. Not really.",
        "Spam. No, wait, it's ham.",
        "Spam. On reflection I choose ham.",
        "Spam. Looking again, it is not spam at all.",
        "Spam - the probability is low",
        "Spam: das ist eher unwahrscheinlich",
        "Das ist kein Spam",
        "Not: ham",
        "Positive, negative",
        "This is not positive.",
        "This is far from spam.",
        "This is unlikely to be spam.",
        "Nothing here is spam.",
        "It is spam free",
        "It looks like spam, but it is genuine.",
        "The subject is spam. But the body is fine.",
        "It isn't clear whether it is spam.",
        "I cannot tell if this is spam.",
        "No, I can't help with that.",
        "No comment",
        "<|channel|>analysis<|message|>It is spam.",
        '{"spam": 0.02, "ham": 0.98}',
        '{"first": "spam", "second": "ham"}',
        '{"category": "spam", "flagged": false}',
        '{"label": "spam", "probability": 0.02}',
        'Format: {"label": "spam"}\nMy answer: ham',
        "There is a 2% chance this is spam.",
        "It is too personal to be spam.",
        "The answer has no errors.",
        "Ruled out: spam",
        "Spam\nLikelihood: low",
    ],
)
def test_an_ambiguous_output_is_left_unparsed(output):
    assert parse(output) is None


@pytest.mark.parametrize(
    ("output", "expected"),
    [("Spam: no", "ham"), ('{"is_spam": false}', "ham"), ('{"spam": true}', "spam")],
)
def test_a_boolean_names_one_of_two_classes(output, expected):
    assert parse(output, ["ham", "spam"]) == expected


def test_a_denied_class_is_never_read():
    claims = ["Spam", "Label: spam", "It is spam", "**SPAM**"]
    separators = [": ", ", ", " - ", "; ", ". ", "\n", " (", "? ", "：", " "]
    denials = ["no", "unlikely", "probably not", "0.02", "3%", "I don't think so", "false"]
    for parts in itertools.product(claims, separators, denials):
        assert parse("".join(parts), ["ham", "spam"]) != "spam", parts


def test_only_an_empty_or_declining_output_is_a_refusal():
    grammar = AnswerGrammar({" ham ": 0, " spam ": 1})
    assert grammar.is_refusal(" ") and grammar.is_refusal("I'm unable to classify this.")
    assert not grammar.is_refusal("Error: rate limit exceeded")
    assert not grammar.is_refusal("<think>I can't tell.</think>Maybe junk")
    assert not grammar.is_refusal("I can't see anything else, so ham")
