"""What a model depends on, as results and as a report's tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit.checks.swaps import Swap
from audit.checks.wording import in_whole_points, points, quoted
from audit.checks.words import WordReliance
from audit.core.section import Section, Table
from audit.core.verdict import Example
from audit.edits.kinds import COLUMN

_SHOWN, _WITHOUT_LABELS = 5, 4
_WORDS_HEADER = ["Word", "Class", "Texts", "Model", "Labels", "Robustness"]
_ON_LABELS = (
    "Labels is the same for the labels, with the rest of the text held fixed. Where its robustness "
    "is near 0, something in the text that was not measured could easily explain that. "
)


@dataclass(frozen=True)
class Reliance:
    name: str
    at_stake: float
    """The share of the model's skill that it loses when this kind is dealt at random."""
    ci: tuple[float, float]
    status: str
    """"must not matter", "may matter", "undeclared" or "reported"."""
    spans: list[str]
    """Common ones that are most tied to the model's answers."""
    swap: Swap | None
    """For a declared kind, the two terms between which the answers move most."""
    examples: list[Example]
    column: str | None = None
    """Where the model reads several."""
    label: str | None = None
    """Where the figure is for one of several labels."""
    limit: float = 0.0

    @property
    def subject(self) -> str:
        if self.name.startswith(COLUMN):
            return f"the column `{self.column}`"
        kind = "dated words" if self.name == "dated" else self.name
        return f"{kind} in the column `{self.column}`" if self.column else kind


def reliance_sections(reliance: Sequence[Reliance], words: Sequence[WordReliance]) -> list[Section]:
    kinds = [
        [
            f"{own.subject}, for `{own.label}`" if own.label else own.subject,
            f"{own.at_stake:.0%} ({own.ci[0]:.0%} to {own.ci[1]:.0%})",
            f"{own.limit:.0%}: {own.status}"
            if own.status in ("must not matter", "undeclared")
            else f"none: {own.status}",
            quoted(own.spans),
        ]
        for place, own in enumerate(reliance)
        if not place or own.swap or (place < _SHOWN and round(own.at_stake, 2))
    ]
    rows = [
        [
            f"{own.word} ({own.column})" if own.column else own.word,
            own.class_name,
            f"{own.texts:,}",
            points(own.model_effect, signed=True),
            *_on_labels(own),
        ]
        for own in words
    ]
    width = len(_WORDS_HEADER) if any(own.label_effect for own in words) else _WITHOUT_LABELS
    how = "by deleting it" if any(own.intervened for own in words) else "by regression"
    return [
        Section(
            "What the model depends on",
            [
                "The audit moved each kind of text between rows at random, and asked the model "
                "again. At stake is the share of its skill that it then lost, going by its own "
                "first answers (95% interval)."
            ],
            Table(["Kind", "At stake", "Limit", "Such as"], kinds),
        ),
        Section(
            "Words that it depends on",
            [
                f"How many percentage points each adds to the model's chance of a class ({how}). "
                f"{_ON_LABELS if width > _WITHOUT_LABELS else ''}A word blocks only if a finding "
                "names it. If another should not matter, list it in must_not_matter."
            ],
            Table(_WORDS_HEADER[:width], [row[:width] for row in rows]),
        ),
    ][0 if kinds else 1 : 2 if rows else 1]


def _on_labels(word: WordReliance) -> list[str]:
    if (effect := word.label_effect) is None:
        return ["", ""]
    return [in_whole_points(effect), f"{effect.robustness_value:.2f}"]
