"""Taking a cause's tie to the class out of a column, by the edits that experiments make."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from audit.core.arrays import Array
from audit.core.verdict import Cause, Finding
from audit.data.columns import get_scalar_column
from audit.edits.dealing import Capitals, Edit, Marked
from audit.edits.kinds import declarations
from audit.edits.personal_data import PersonalDataDetector
from audit.edits.span_keys import assign_span_keys, get_span_keys, match_span_keys, select_spans
from audit.fixing.balancing import balanced_deal
from audit.fixing.columns import resample_column, resample_value
from audit.fixing.sharing import SharingRule, redact_spans
from audit.text.cues import Cue
from audit.workflows.origins import Training

# The spans of these types come from built-in lists, and a sentence cannot do without them.
_GRAMMATICAL_TYPES = ("typography", "identity")


def spread(
    finding: Finding,
    name: str,
    training: Training,
    excluded_causes: Sequence[Cause],
    detector: PersonalDataDetector,
    rng: np.random.Generator,
) -> list[Any] | None:
    """Return the new values of the column `name`, or None if no edit removes the cause.

    Boilerplate that belongs to one of `excluded_causes` is left unchanged. Nothing that
    `detector` classifies as personal data is copied to another row.
    """
    cause = finding.cause
    assert cause
    if cause.kind in ("column", "value"):
        return _spread_values(finding, name, training, detector, rng)
    texts = training.texts(name)
    if cause.kind == "style":
        erase = Cue("style", cause.name).eraser
        # A style cannot be added to a text, so one that matters cannot be kept in part.
        return [erase(text) or text for text in texts] if erase and not cause.label_effect else None
    if (edit := training.edit(cause, name)) is None:
        return None
    marked = training.marked(edit, name)
    if cause.kind == "spans":
        if cause.name == "boilerplate":
            marked = _exclude_boilerplate(marked, excluded_causes)
        marked, donor_texts = _prepare_donors(cause.name, edit, marked, training, detector)
        return balanced_deal(edit, marked, training.classes(finding)[1], rng, donor_texts)
    rule = SharingRule.from_training(training, detector, is_vocabulary=True)
    donor_texts = redact_spans(marked, rule, keeps_grammar=False)
    having = np.array([bool(own.spans) for own in marked])
    dealt = (
        edit.deal(own, donor_texts[donor], lambda *_: "")
        if own.text.strip() and (own.spans or having[donor])
        else own.text
        for own, donor in zip(marked, _donors(having, finding, training, rng), strict=True)
    )
    return [new if new.strip() else old for new, old in zip(dealt, texts, strict=True)]


def _spread_values(
    finding: Finding,
    name: str,
    training: Training,
    detector: PersonalDataDetector,
    rng: np.random.Generator,
) -> list[Any] | None:
    assert finding.cause
    values = get_scalar_column(training.frame, name)
    rule = SharingRule.from_training(training, detector, is_vocabulary=False)
    if finding.cause.kind == "column":
        return resample_column(values, rule, rng)
    has_value = training.having(finding)
    if not has_value.any():
        return None
    receives_value = has_value[_donors(has_value, finding, training, rng)]
    label_indices = training.classes(finding)[1]
    return resample_value(values, has_value, receives_value, label_indices, rule, rng)


def _exclude_boilerplate(marked: list[Marked], causes: Sequence[Cause]) -> list[Marked]:
    """Return `marked` without the spans that the findings on boilerplate among `causes` name."""
    keyed = assign_span_keys(marked)
    span_keys = set[str]().union(*map(get_span_keys, keyed))
    for cause in causes:
        if cause.name == "boilerplate":
            span_keys -= match_span_keys(keyed, cause)
    return select_spans(keyed, span_keys)


def _prepare_donors(
    span_type: str,
    edit: Edit,
    marked: list[Marked],
    training: Training,
    detector: PersonalDataDetector,
) -> tuple[list[Marked], list[Marked]]:
    """Return the texts with the spans to replace, and with the spans that replace them."""
    if isinstance(edit, Capitals):
        return marked, marked  # only the letter case is copied
    declared = declarations(training.options.must_not_matter).get(span_type)
    keeps_grammar = span_type in _GRAMMATICAL_TYPES and not declared
    is_vocabulary = keeps_grammar or isinstance(declared, list | tuple)
    rule = SharingRule.from_training(training, detector, is_vocabulary)
    donor_texts = redact_spans(marked, rule, keeps_grammar)
    if not keeps_grammar:
        return marked, donor_texts
    # A group without a common term has no replacement, so its spans stay as they are.
    groups = {span.group for text in donor_texts for span in text.spans if text.term(span)}
    return _select_groups(marked, groups), _select_groups(donor_texts, groups)


def _select_groups(marked: list[Marked], groups: set[str]) -> list[Marked]:
    return [
        text._replace(spans=[span for span in text.spans if span.group in groups])
        for text in marked
    ]


def _donors(having: Array, finding: Finding, training: Training, rng: np.random.Generator) -> Array:
    """For each row, the row whose cue it takes. The cue keeps the effect that the labels show."""
    assert finding.cause
    classes, codes = training.classes(finding)
    is_toward, count = codes == classes.find(finding.cause.class_name), int(having.sum())
    # A lift is against the texts without the cue.
    share = is_toward.mean() + finding.cause.label_effect * (1 - having.mean())
    inside = int(
        np.clip(
            round(share * count), max(count - np.sum(~is_toward), 0), min(count, is_toward.sum())
        )
    )
    own, others = (rng.permutation(np.flatnonzero(rows)) for rows in (is_toward, ~is_toward))
    takers = np.concatenate([own[:inside], others[: count - inside]])
    donors = rng.choice(np.flatnonzero(~having) if not having.all() else len(having), len(having))
    donors[takers] = rng.permutation(np.flatnonzero(having))
    return np.asarray(donors)
