"""Decide which spans and values are common enough to be copied from one row to another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.data.columns import get_scalar_column, stripped
from audit.data.corpus import read_texts
from audit.edits.dealing import Marked, Span
from audit.edits.personal_data import PersonalDataDetector, extract_personal_values
from audit.edits.span_keys import WORD, get_word_key, make_span_key
from audit.workflows.origins import Training

# These limits are judgements, and were not tuned. Raising one deletes more spans and copies fewer,
# and either removes the reliance.
MIN_TEXT_COUNT = 20
"""A string in fewer distinct texts can belong to one customer who has several rows."""
MIN_TEXT_SHARE = 0.02
"""The further limit for spans and values that can be anyone's name, address or account."""
MIN_AUTHOR_COUNT = 5
"""Rows that share a `group` value, an address or an identifier have one author."""
_VARIABLE_PART = "…"


@dataclass(frozen=True)
class SharingRule:
    """The test for a common string, on one table of training rows."""

    text_ids: Array
    """For each row, an integer that rows with equal texts share."""
    group_ids: Array
    """For each row, an integer that rows with an equal `group` value share."""
    min_text_count: int
    detector: PersonalDataDetector

    @classmethod
    def from_training(
        cls, training: Training, detector: PersonalDataDetector, is_vocabulary: bool
    ) -> "SharingRule":
        """`is_vocabulary` is whether the strings come from a word list, and not from the data."""
        text_ids, texts = pd.factorize(read_texts(training.frame, training.options.text_columns))
        group_ids = np.arange(len(text_ids))
        if training.options.group:
            groups = stripped(get_scalar_column(training.frame, training.options.group))
            group_ids = _assign_ids(groups)
        min_share = 0 if is_vocabulary else MIN_TEXT_SHARE
        min_text_count = max(MIN_TEXT_COUNT, round(min_share * len(texts)))
        return cls(text_ids, group_ids, min_text_count, detector)

    def find_common(
        self, strings_by_row: Sequence[Iterable[str]], contacts: Sequence[str | None] = ()
    ) -> set[str]:
        """Return the strings that occur in enough texts, by enough authors, and identify nobody.

        Parameters
        ----------
        strings_by_row
            The strings of each row.
        contacts
            The addresses and identifiers of each row, joined, or None if it has none.
        """
        author_ids = [self.group_ids]
        if contacts:
            author_ids.append(_assign_ids(pd.Series(contacts, dtype=object)))
        limits = [(ids, min(MIN_AUTHOR_COUNT, len(np.unique(ids)))) for ids in author_ids]
        limits.append((self.text_ids, self.min_text_count))
        rows_by_string = defaultdict[str, list[int]](list)
        for row, strings in enumerate(strings_by_row):
            for string in strings:
                rows_by_string[string].append(row)
        return {
            string
            for string, rows in rows_by_string.items()
            if len(rows) >= self.min_text_count
            and all(len(np.unique(ids[rows])) >= limit for ids, limit in limits)
            and not self.detector.is_personal(string)
        }


def _assign_ids(values: pd.Series) -> Array:
    """Return an integer that equal values share. Each missing value gets a distinct one."""
    ids = pd.factorize(values)[0]
    return np.where(ids < 0, -1 - np.arange(len(ids)), ids)


def _make_templates(marked: Sequence[Marked]) -> dict[str, str]:
    """Return the constant part of each label of boilerplate, or "" if it has no words.

    A word is constant if most spans with the same longest word have it. That excludes a first
    name or a street that is frequent enough to be part of a label.
    """
    span_counts = Counter(span.label for text in marked for span in text.spans if span.label)
    word_keys = {label: get_word_key(make_span_key(label)) for label in span_counts}
    key_counts = Counter[str]()
    word_counts = Counter[tuple[str, str]]()
    for label, span_count in span_counts.items():
        key_counts[word_keys[label]] += span_count
        for word in set(WORD.findall(label)):
            word_counts[word_keys[label], word] += span_count

    def make_template(label: str) -> str:
        key = word_keys[label]
        constant_part = WORD.sub(
            lambda word: word[0] if word_counts[key, word[0]] > key_counts[key] / 2 else "", label
        )
        lines = constant_part.replace(_VARIABLE_PART, " ").split("\n")
        template = "\n".join(" ".join(line.split()) for line in lines).strip()
        return template if WORD.search(template) else ""

    return {label: make_template(label) for label in span_counts}


def _join_contacts(terms: Iterable[str]) -> str | None:
    return "\n".join(value for term in terms for value in extract_personal_values(term)) or None


def redact_spans(marked: Sequence[Marked], rule: SharingRule, keeps_grammar: bool) -> list[Marked]:
    """Return the texts with only what their spans may give to other rows.

    A common span is kept, and other boilerplate is reduced to its template if that is common.

    Parameters
    ----------
    marked
        The training texts, with the spans of one perturbation type.
    rule
        The test for a common span.
    keeps_grammar
        Whether any other span becomes the most common one of its group, which a sentence needs
        for a noun or a space. Otherwise it becomes empty, so that copying it deletes a span.
    """
    terms_by_row = [list(map(text.term, text.spans)) for text in marked]
    contacts = list(map(_join_contacts, terms_by_row))
    common_terms = rule.find_common(terms_by_row, contacts)
    templates = _make_templates(marked)
    templates_by_row = [[templates.get(span.label, "") for span in text.spans] for text in marked]
    common_templates = rule.find_common(templates_by_row, contacts) - {""}
    substitutes = _find_substitutes(marked, common_terms) if keeps_grammar else {}

    def redact_term(text: Marked, span: Span) -> str:
        if text.term(span) in common_terms:
            return text.term(span)
        if templates.get(span.label) in common_templates:
            return templates[span.label]
        return substitutes.get(span.group, "")

    return [
        _replace_terms(text, [redact_term(text, span) for span in text.spans]) for text in marked
    ]


def _find_substitutes(marked: Sequence[Marked], common_terms: set[str]) -> dict[str, str]:
    """Return the most frequent of `common_terms` in each group of spans that has one."""
    counts = Counter((span.group, text.term(span)) for text in marked for span in text.spans)
    return {group: term for (group, term), _ in counts.most_common()[::-1] if term in common_terms}


def _replace_terms(text: Marked, terms: Sequence[str]) -> Marked:
    """Return `text` with one of `terms` in each span. An empty span is kept only if it is fixed."""
    new_text = ""
    new_spans = []
    position = 0
    for span, term in zip(text.spans, terms, strict=True):
        new_text += text.text[position : span.start]
        if term or span.place == "fixed":
            new_spans.append(span._replace(start=len(new_text), end=len(new_text) + len(term)))
        new_text += term
        position = span.end
    return Marked(new_text + text.text[position:], new_spans)
