"""Detect personal data in a span or a word, including the name that accompanies an address."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from audit.core.arrays import Array
from audit.text.identifiers import extract_addresses, extract_identifiers, select_possibly_personal
from audit.text.rows import Rows
from audit.text.tokens import Tokens, split, tokenise

PLACEHOLDER = "[personal data]"
# The option `examples` determines whether a report quotes recurring identifiers of these types.
_QUOTABLE_TYPES = ("links", "handles")
# These three limits are judgements, and were not tuned. No report or repair uses a span that is in
# fewer than five texts, so a value in one or two texts needs no search for its words.
_MIN_TEXT_COUNT = 3
# A signature's words are in nearly every text that has its value, unlike the words of a subject.
_MIN_TEXT_SHARE = 0.8
# A name can occur three times in a text: in the signature, an e-mail address and the body.
_MAX_OCCURRENCES_PER_TEXT = 3


def extract_personal_values(text: str, excluded_types: Collection[str] = ()) -> list[str]:
    """Return the addresses in `text`, and the identifiers that are not of `excluded_types`."""
    identifiers = [
        value
        for identifier_type, value in extract_identifiers(text)
        if identifier_type not in excluded_types
    ]
    return [*identifiers, *extract_addresses(text)]


@dataclass(frozen=True)
class PersonalDataDetector:
    """The test for personal data in the spans and words of one corpus."""

    words: frozenset[str]
    """The words that are specific to the texts with one personal value, such as a surname."""
    excluded_types: Collection[str]

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> "PersonalDataDetector":
        """Return the detector for what a repair of `texts` must not copy."""
        distinct_texts = list(set(texts))
        text_counts = _count_accompanying_words(distinct_texts, ())
        weights = np.ones(len(distinct_texts))
        return cls(_select_specific_words(text_counts, tokenise(distinct_texts), weights), ())

    @classmethod
    def from_sample(cls, sample: Rows) -> "PersonalDataDetector":
        """Return the cached detector for what a report on `sample` must not quote."""
        texts = sample.texts

        def create_detector() -> "PersonalDataDetector":
            candidates = select_possibly_personal(list(set(texts.written)))
            text_counts = _count_accompanying_words(candidates, _QUOTABLE_TYPES)
            words = _select_specific_words(text_counts, texts.tokens, sample.weights)
            return cls(words, _QUOTABLE_TYPES)

        return texts.once("personal data", create_detector)

    def is_personal(self, text: str) -> bool:
        """Return whether `text` contains a personal value or one of `words`."""
        has_value = bool(extract_personal_values(text, self.excluded_types))
        return has_value or not self.words.isdisjoint(split(text))

    def is_personal_key(self, key: str) -> bool:
        """Return whether the name in a cause's key, such as `word/iphone`, is personal data."""
        return self.is_personal(key.partition("/")[2])

    def redact(self, text: str) -> str:
        """Return `PLACEHOLDER` if `text` is personal data, and otherwise `text`."""
        return PLACEHOLDER if self.is_personal(text) else text


def _count_accompanying_words(
    texts: Iterable[str], excluded_types: Collection[str]
) -> Counter[str]:
    """Return the text count of each word that nearly always accompanies one personal value."""
    texts_by_value = defaultdict[str, set[str]](set)
    for text in texts:
        for value in extract_personal_values(text, excluded_types):
            texts_by_value[value].add(text)
    text_counts = Counter[str]()
    for value_texts in texts_by_value.values():
        if len(value_texts) >= _MIN_TEXT_COUNT:
            text_counts |= _count_shared_words(value_texts)
    return text_counts


def _select_specific_words(
    text_counts: Counter[str], tokens: Tokens, weights: Array
) -> frozenset[str]:
    """Return the words of `text_counts` that seldom occur in any other text of the corpus."""
    words = list(text_counts)
    occurrence_counts = tokens.counts_of(words).T @ weights if words else []
    return frozenset(
        word
        for word, occurrence_count in zip(words, occurrence_counts, strict=True)
        if round(occurrence_count) <= _MAX_OCCURRENCES_PER_TEXT * text_counts[word]
    )


def _count_shared_words(texts: Collection[str]) -> Counter[str]:
    """Return the text count of each word that nearly all of `texts` contain."""
    text_counts = Counter(word for text in texts for word in set(split(text)) if word[0].isalnum())
    min_count = _MIN_TEXT_SHARE * len(texts)
    return Counter({word: count for word, count in text_counts.items() if count >= min_count})
