"""Keys that identify a span of boilerplate across audits, such as `word/priority/span:3fa9c1`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import regex

from audit.core.arrays import Array
from audit.core.metric_names import short_hash
from audit.core.privacy import mask
from audit.core.verdict import Cause
from audit.edits.dealing import Marked
from audit.edits.terms import tied_terms

WORD = regex.compile(r"\p{L}+")
_CAPITALISED_RUN = regex.compile(r"\b\p{Lu}\p{L}*(?: \p{Lu}\p{L}*)*")
_DIGEST_SEPARATOR = "/span:"
# With this many values at one position, such as a signer's name, the spans are one template.
# Two values may be two unrelated footers.
_MIN_VARIANT_COUNT = 3


def make_span_key(label: str) -> str:
    """Return the longest word of `label` and, if it has several, a digest of all of them.

    The digest distinguishes spans that share their longest word, without quoting them.
    """
    words = WORD.findall(mask(label).lower()) or [short_hash(label)]
    longest_word = min(words, key=lambda word: (-len(word), word))
    if len(words) == 1:
        return f"word/{longest_word}"
    return f"word/{longest_word}{_DIGEST_SEPARATOR}{short_hash(' '.join(words))}"


def get_word_key(span_key: str) -> str:
    """Return `span_key` without its digest."""
    return span_key.partition(_DIGEST_SEPARATOR)[0]


def _make_template_keys(labels: Iterable[str]) -> dict[str, str]:
    """Return the key of each label. Labels that differ only in one name share a key."""
    span_keys = {label: make_span_key(label) for label in labels}
    template_keys = defaultdict[str, set[str]](set)
    variants = defaultdict[str, set[str]](set)
    for label, span_key in span_keys.items():
        for name in _CAPITALISED_RUN.finditer(label):
            template_key = make_span_key(label[: name.start()] + label[name.end() :])
            if get_word_key(template_key) == get_word_key(span_key):
                template_keys[label].add(template_key)
                variants[template_key].add(span_key)
    for label, candidates in template_keys.items():
        template_key = max(sorted(candidates), key=lambda key: len(variants[key]))
        if len(variants[template_key]) >= _MIN_VARIANT_COUNT:
            span_keys[label] = template_key
    return span_keys


def assign_span_keys(marked: Sequence[Marked]) -> list[Marked]:
    """Return `marked` with the `key` of every span set from its label."""
    keys = _make_template_keys({span.label for text in marked for span in text.spans})
    return [
        text._replace(spans=[span._replace(key=keys[span.label]) for span in text.spans])
        for text in marked
    ]


def get_span_keys(text: Marked) -> set[str]:
    return {span.key for span in text.spans}


def select_spans(keyed: Sequence[Marked], span_keys: Collection[str]) -> list[Marked]:
    """Return `keyed` with only the spans whose key is among `span_keys`."""
    return [
        text._replace(spans=[span for span in text.spans if span.key in span_keys])
        for text in keyed
    ]


def match_span_keys(keyed: Sequence[Marked], cause: Cause) -> set[str]:
    """Return the keys in `keyed` that `cause` names: its `span_key`, or else its longest word."""
    span_keys = set[str]().union(*map(get_span_keys, keyed))
    if cause.span_key:
        return span_keys & {cause.span_key}
    return {span_key for span_key in span_keys if get_word_key(span_key) == cause.key}


def find_leading_key(keyed: Sequence[Marked], classes: Array) -> str:
    """Return the key of the spans that are most associated with a class, or "" if none exist."""
    relabelled = [
        text._replace(spans=[span._replace(label=span.key) for span in text.spans])
        for text in keyed
    ]
    return next((term.key for term in tied_terms(relabelled, classes)), "")
