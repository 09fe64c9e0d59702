"""A result as headings, paragraphs and tables, which each format then renders in its own way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from audit.core.section import Section
from audit.core.verdict import Example, Finding, Verdict

SHORT_LIST = 7
"""Further findings that a summary shows."""


@dataclass(frozen=True)
class Outline:
    title: str
    verdict: Verdict | None
    reason: str
    advice: str = ""
    examples: list[Example] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """Those after the one that is the reason."""
    sections: list[Section] = field(default_factory=list)
    about: str = ""
    """What was audited."""
    answer: str = ""
    """What the verdict means for the reader."""

    @property
    def findings_title(self) -> str:
        count = len(self.findings)
        return f"{count:,} more finding{'s' if count > 1 else ''}"

    @property
    def cut_note(self) -> list[str]:
        hidden = len(self.findings) - SHORT_LIST
        where = "The HTML and JSON reports have them all, and so has --details."
        return [f"{hidden:,} of them are not shown. {where}"] if hidden > 0 else []


Marked = list[tuple[str, bool]]
"""A text in parts, each with whether the edit touched it."""


def example_lines(example: Example) -> Iterator[tuple[str, str, Marked]]:
    """For the text as written and as edited: which it is, what the model says, and the text."""
    sides = [re.findall(r"\w+|\W", own) for own in (example.before, example.after)]
    changes = SequenceMatcher(None, sides[0], sides[1], autojunk=False).get_opcodes()
    of_class = f" `{example.class_name}`" if example.class_name else ""
    for side, (name, chance) in enumerate(
        [("As written", example.chance_before), ("Edited", example.chance_after)]
    ):
        parts = [
            (part, kind != "equal" and not part.isspace())
            for kind, *ends in changes
            for part in re.split(r"(^\s+|\s+$)", "".join(sides[side][slice(*ends[2 * side :][:2])]))
            if part
        ]
        yield name, f"{chance:.0%}{of_class}", parts
