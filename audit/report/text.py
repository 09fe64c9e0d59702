"""An outline for a terminal."""

import re
import textwrap

from audit.core.section import Table
from audit.core.verdict import Example
from audit.report.outline import SHORT_LIST, Outline, example_lines

_WIDTH = 100


def _printable(text: str) -> str:
    """Users' text must not carry escape codes to a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+", " ", text)


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(_printable(text), _WIDTH, initial_indent=first, subsequent_indent=rest)


def _examples(examples: list[Example], indent: str) -> list[str]:
    lines = []
    for name, says, parts in example_lines(examples[0]) if examples else ():
        text = "".join(f"«{own}»" if is_edited else own for own, is_edited in parts)
        lines.append(_wrapped(f"{name} ({says}): {text}", indent, indent + "  "))
    return lines


def _table(table: Table) -> list[str]:
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *cells, last in rows:
        start = "  " + "".join(f"{cell:{widths[n]}}  " for n, cell in enumerate(cells))
        fits = len(start) > _WIDTH - 30 or not last
        lines.append((start + last).rstrip() if fits else _wrapped(last, start, " " * len(start)))
    return lines


def render(outline: Outline, details: bool) -> str:
    verdict = f"{outline.verdict.upper()}. " if outline.verdict else ""
    lead = " ".join(filter(None, [outline.answer, outline.reason, outline.advice]))
    lines = [_printable(outline.title), *textwrap.wrap(_printable(outline.about), _WIDTH), ""]
    lines += [_wrapped(verdict + lead), *_examples(outline.examples, "  ")]
    if outline.findings:
        lines += ["", outline.findings_title]
    for finding in outline.findings[: None if details else SHORT_LIST]:
        lines.append(_wrapped(f"[{finding.verdict}] {finding}", "  - ", "    "))
        lines += _examples(finding.examples, "    ")
    lines += [] if details else [_wrapped(own, "  ", "  ") for own in outline.cut_note]
    for section in outline.sections:
        if details or not section.is_detail:
            lines += ["", section.title]
            lines += [_wrapped(paragraph, "  ", "  ") for paragraph in section.paragraphs]
            lines += _table(section.table) if section.table else []
            lines += [_wrapped(item, "  - ", "    ") for item in section.items]
            lines += [f"    {_printable(line)}" for line in section.code]
    return "\n".join(lines)
