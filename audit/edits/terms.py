"""The spans of a kind that are most tied to a class, and how a report may quote them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from audit.core.arrays import Array
from audit.core.privacy import mask, mask_links_and_handles
from audit.edits.dealing import Marked
from audit.edits.personal_data import PersonalDataDetector
from audit.stats.tolerance import enrichment

_QUOTED, _LEAST_TEXTS, _LONGEST = 3, 5, 80


class Term(NamedTuple):
    group: str
    spelling: str
    """The commonest."""
    label: str
    """With the parts that vary, such as a signer's name, left out."""
    texts: int
    key: str
    """What its uses have in common."""


def _uses(
    marked: Sequence[Marked], classes: Array
) -> dict[tuple[str, str], list[tuple[int, str, str]]]:
    """By group and term: each text's class, and how it spells the term."""
    found = defaultdict(list)
    for own, code in zip(marked, classes.tolist(), strict=True):
        spans = {(span.group, (span.label or own.term(span)).lower()): span for span in own.spans}
        for key, span in spans.items():
            found[key].append((code, own.term(span), span.label))
    return found


def goes_with(marked: Sequence[Marked], flags: Array, alpha: float) -> bool:
    """Whether some term is clearly commoner in the flagged texts."""
    uses = [own for own in _uses(marked, flags).values() if len(own) >= _LEAST_TEXTS]
    hits = np.array([sum(use[0] for use in own) for own in uses])
    chances = enrichment(hits, np.array(list(map(len, uses))), flags.sum(), len(flags))
    return bool((chances * len(uses) < alpha).any())


def tied_terms(marked: Sequence[Marked], classes: Array) -> list[Term]:
    """By how many of a term's texts are in other classes than chance would put them."""
    classes = np.unique(classes, return_inverse=True)[1]
    usual, scored = np.bincount(classes) / len(classes), []
    for (group, key), uses in _uses(marked, classes).items():
        codes, spellings, labels = zip(*uses, strict=True)
        spelling, count = Counter(spellings).most_common(1)[0]
        label = spelling if count >= max(len(uses) / 2, _LEAST_TEXTS) else labels[0] or spelling
        excess = np.abs(np.bincount(codes, minlength=len(usual)) - len(uses) * usual).sum()
        scored.append((-excess - len(uses) / 100, Term(group, spelling, label, len(uses), key)))
    return [term for _, term in sorted(scored)]


def shown(span: str, examples: bool) -> str:
    """Without `examples`, a report holds no link or handle, and at most two words in a row."""
    words = mask(span if examples else mask_links_and_handles(span)).split()
    text = " ".join(words if examples else words[:2])
    return text if text == " ".join(words) and len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def common_spans(
    marked: Sequence[Marked], classes: Array, examples: bool, detector: PersonalDataDetector
) -> list[str]:
    """A few to quote. A rare one may be someone's name, and ways of typing go by what they type."""
    terms = (term for term in tied_terms(marked, classes) if term.texts >= _LEAST_TEXTS)
    spans = (
        term.group.replace("_", " ")
        if not any(map(str.isalnum, term.label)) and term.group
        else shown(detector.redact(term.label), examples)
        for term in terms
    )
    return list(dict.fromkeys(spans))[:_QUOTED]
