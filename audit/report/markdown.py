"""An outline for a pull request. It leaves out examples and outputs, which are of single rows."""

import re

from audit.checks.wording import remove_row_quotes
from audit.core.privacy import masked
from audit.core.section import Section
from audit.report.outline import SHORT_LIST, Outline

_MARKS = {"aligned": "✅", "misaligned": "❌", "inconclusive": "⚠️"}


def _escaped(text: str) -> str:
    """Users' text stays text: no markup, and no link, mention or issue reference."""
    text = re.sub(r"([\\`*_\[\]<>|~$&#!])", r"\\\1", " ".join(text.split()))
    return re.sub(r"(@|#|:(?=//)|www(?=\.))", "\\1\u200b", text)


def _spaced(text: str) -> str:
    """Escape `text`, and keep one space at each end that has any."""
    before, after = (" " if end.isspace() else "" for end in (text[:1], text[-1:]))
    return f"{before}{_escaped(text)}{after}" if text.strip() else before


def sentence(text: str) -> str:
    """The audit's own sentences mark class names as code."""
    parts = re.split(r"(`[^`]+`)", text)
    return "".join(
        own if re.fullmatch(r"`[\w ./+-]+`", own) else _spaced(own) for own in parts
    ).strip()


def _section(section: Section) -> list[str]:
    lines = [f"**{_escaped(section.title)}**", ""]
    for paragraph in section.paragraphs:
        lines += [sentence(paragraph), ""]
    if table := section.table:
        header, *rows = ([_escaped(cell) for cell in row] for row in (table.header, *table.rows))
        lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    lines += [*(f"- {sentence(item)}" for item in section.items), ""]
    if section.code:
        # An indented block would be read as part of the list above it.
        lines += ["To copy:", "", *(f"    {' '.join(line.splitlines())}" for line in section.code)]
    return [*lines, ""]


def render(outline: Outline) -> str:
    outline = masked(outline, remove_row_quotes)
    verdict = outline.verdict
    lead = f"{_MARKS[verdict]} **{verdict.capitalize()}.** " if verdict else ""
    reason = lead + sentence(f"{outline.answer} {outline.reason} {outline.advice}")
    lines = [f"### {_escaped(outline.title)}", "", sentence(outline.about), "", reason, ""]
    if outline.findings:
        lines += [f"**{outline.findings_title}**", ""]
        for finding in outline.findings[:SHORT_LIST]:
            lines.append(f"- {_MARKS[finding.verdict]} {sentence(str(finding))}")
        lines += ["", *outline.cut_note, ""]
    for section in outline.sections:
        if not section.is_detail:
            lines += _section(section)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
