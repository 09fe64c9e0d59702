"""Boilerplate, found from the corpus itself: affixes, header fields, recurring lines, and tags."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import regex

from audit.edits.affixes import Affixes
from audit.edits.dealing import Edit, Marked, Span, placed
from audit.edits.patterns import outside_atoms
from audit.text.entities import UNSPACED_CHARACTER

LEAST_SHARE = 0.01
"""Of the texts, and at least five: a span in fewer cannot carry much of a model's skill."""
_LEAST_TEXTS = 5
_TAG = regex.compile(
    r"\[[^\[\]\n]{1,30}\]|</?\w[^<>@\n]{0,40}>|\{[^{}\n]{1,30}\}|【[^】\n]{1,30}】|\(\p{L}[^()\n]{1,20}\)"
)
_LINE = regex.compile(r"\S(?:[^\n]*\S)?")
_SENTENCE = regex.compile(r"\S.*?(?:(?<=[^\s.]{3})[.!?]+(?=\s|\Z)|[。！？]+|$)", regex.MULTILINE)
_FIELD = regex.compile(r"^(\p{L}[\w-]*(?: [\w-]+)?):[ \t]+(\S[^\n]*)", regex.MULTILINE)
# In a script without spaces, a run of non-space characters would be the whole sentence.
_TOKEN_CHARACTER = rf"[\S--{UNSPACED_CHARACTER}]"
_VARYING = regex.compile(rf"{_TOKEN_CHARACTER}*[\d@]{_TOKEN_CHARACTER}*", regex.V1)
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\p{L}+")
_SENTENCE_WORDS, _TEMPLATED, _BULK = 3, 0.25, 1 / 3


def _candidates(text: str) -> Iterator[Span]:
    """Tags, whole lines and sentences, labelled so that numbers and addresses may vary."""
    for pattern in (_TAG, _LINE, _SENTENCE):
        for found in pattern.finditer(text):
            is_part = len(found[0]) < len(text.strip())
            if is_part and (
                pattern is not _SENTENCE
                or found[0].count(" ") + 1 >= _SENTENCE_WORDS
                or not found[0].isascii()
            ):
                label = (
                    _VARYING.sub("…", found[0])
                    if any(map(str.isdigit, found[0])) or "@" in found[0]
                    else found[0]
                )
                # A line of several figures is a table's row, which is content.
                if label.strip("… ") and label.count("…") < 2:
                    yield Span(found.start(), found.end(), label=label)


def _metadata_fields(texts: Sequence[str], least: int) -> set[str]:
    """Keys of `Key: value` lines whose values are no prose. A subject or a body is content."""
    values = defaultdict[str, list[str]](list)
    for text in texts:
        for key, value in dict(_FIELD.findall(text) if "\n" in text.strip() else ()).items():
            values[key].append(value)
    frequent = {key: own for key, own in values.items() if len(own) >= least}
    everywhere = Counter(_WORD.findall(" ".join(texts).lower()) if frequent else ())

    def is_metadata(own: list[str]) -> bool:
        joined = " ".join(own).lower()
        words = Counter(_WORD.findall(_VARYING.sub("", joined)))
        prose = sum(count for word, count in words.items() if count < _BULK * everywhere[word])
        is_bulk = words.total() > _BULK * everywhere.total()
        return not is_bulk and 2 * prose < words.total() + len(_VARYING.findall(joined))

    return {key for key, own in frequent.items() if is_metadata(own)}


def boilerplate_edit(texts: Sequence[str]) -> Edit:
    """It finds nothing in any but these texts."""
    least = max(_LEAST_TEXTS, round(LEAST_SHARE * len(texts)))
    candidates = {text: list(_candidates(text)) for text in texts}
    counts = Counter(
        label for spans in candidates.values() for label in {span.label for span in spans}
    )
    fields = _metadata_fields(texts, least)
    affixes = [Affixes(texts, least, backwards).spans for backwards in (False, True)]
    found = {}
    for text, spans in candidates.items():
        lines = _FIELD.finditer(text) if fields and "\n" in text.strip() else ()
        headers = [
            Span(line.start(), line.end(), label=f"{line[1]}: …")
            for line in lines
            if line[1] in fields
        ]
        own = [*headers, *(ends[text] for ends in affixes if text in ends)]
        # A header's line stands whole, even where an affix or a tag takes in a part of it.
        own = [
            span
            for span in own + [span for span in spans if counts[span.label] >= least]
            if span in headers
            or not any(line.start < span.end and span.start < line.end for line in headers)
        ]
        found[text] = placed(text, outside_atoms(text, own), "inside")
    emptied = sum(
        not _WORD.search(Marked(text, spans).bare) for text, spans in found.items() if spans
    )
    if emptied > _TEMPLATED * len(texts):
        # Where texts are put together from a few stock phrases, those are their content.
        found = {
            text: [span for span in spans if _TAG.fullmatch(span.label)]
            for text, spans in found.items()
        }
    return Edit(lambda text: found.get(text, ()))
