"""Dealing: a text gives up its spans of one kind, and takes those of another text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import regex

from audit.text.tokens import TOKEN

Place = Literal["start", "end", "inside", "fixed"]
Pick = Callable[[str, int], str]
"""Given a group and a number that tells terms apart, a term of that group from some other text."""
_WORDS = regex.compile(r"\w")
_GAPS = {True: regex.compile(r"\n"), False: regex.compile(r" ")}


class Span(NamedTuple):
    start: int
    end: int
    group: str = ""
    """Spans of one group can stand in for each other."""
    place: Place = "fixed"
    """A fixed span is part of its sentence, so it is swapped but never deleted or added."""
    label: str = ""
    """What it has in common with its like, if that is not its text."""
    key: str = ""
    """Identifies a span of boilerplate across corpora. `assign_span_keys` sets it."""


class Marked(NamedTuple):
    text: str
    spans: Sequence[Span]

    def term(self, span: Span) -> str:
        return self.text[span.start : span.end]

    @property
    def bare(self) -> str:
        """The text without its spans."""
        return splice(self.text, [(*span[:2], "") for span in self.spans])


def placed(text: str, spans: Iterable[Span], inside: Place) -> list[Span]:
    """The spans that do not overlap an earlier one. Those beyond the other words are at an end."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    edges = [0, *(edge for span in kept for edge in span[:2]), len(text)]
    worded = [
        n for n in range(len(kept) + 1) if _WORDS.search(text, edges[2 * n], edges[2 * n + 1])
    ]
    first, last = (worded[0], worded[-1]) if worded else (0, len(kept))
    return [
        span._replace(place="start" if n < first else "end" if n >= last else inside)
        for n, span in enumerate(kept)
    ]


def splice(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """Replace stretches of the text. One that is deleted takes a space or line break with it."""
    parts, done = [], 0
    for start, end, new in sorted(changes, key=lambda change: change[:2]):
        start = max(start, done)
        if not new and end > start:
            if text[end : end + 1].isspace() and not text[start - 1 : start].strip():
                end += 1
            elif start > done and text[start - 1].isspace() and not text[end : end + 1].isalnum():
                start -= 1
        parts += [text[done:start], new]
        done = max(end, done)
    return "".join([*parts, text[done:]])


@dataclass(frozen=True)
class Edit:
    """One kind of span."""

    find: Callable[[str], Sequence[Span]]

    def mark(self, text: str) -> Marked:
        return Marked(text, self.find(text))

    def deal(self, own: Marked, donor: Marked, pick: Pick) -> str:
        """Movable spans go where the donor had them. Fixed ones are swapped within their group."""
        changes, numbers = [], dict[tuple[str, str], int]()
        inside = [span for span in donor.spans if span.place == "inside"]
        for span in own.spans:
            if span.place == "fixed":
                number = numbers.setdefault((span.group, own.term(span).lower()), len(numbers))
                new = self.inflect(pick(span.group, number), own.term(span))
            else:
                new = donor.term(inside.pop(0)) if span.place == "inside" and inside else ""
            changes.append((span.start, span.end, new))
        changes += [insertion(own, donor, span) for span in inside]
        text = splice(own.text, changes)
        for span in reversed(donor.spans):
            if span.place == "start":
                gap = donor.text[span.end :].removesuffix(donor.text[span.end :].lstrip())
                text = _joined(donor.term(span) + gap, text.lstrip())
        for span in donor.spans:
            if span.place == "end":
                text = _joined(
                    text.rstrip(), donor.text[len(donor.text[: span.start].rstrip()) : span.end]
                )
        return text

    def swap(self, own: Marked, group: str, term: str) -> str:
        """With `term` for every span of the group. An empty one deletes them."""
        spans = (span for span in own.spans if span.group == group)
        return splice(own.text, [(*span[:2], self.inflect(term, own.term(span))) for span in spans])

    def inflect(self, new: str, old: str) -> str:
        return new


def _joined(left: str, right: str) -> str:
    """A span that was glued to a mark must not be welded to a word."""
    return f"{left} {right}" if TOKEN.fullmatch(left[-1:] + right[:1]) else left + right


def insertion(own: Marked, donor: Marked, span: Span) -> tuple[int, int, str]:
    """At the break between lines, or words, that is as far along as the donor's span was."""
    is_line = donor.text[span.start - 1 : span.start] == "\n" and "\n" in own.text
    position = len(own.text) * span.start // len(donor.text)
    for gap in _GAPS[is_line].finditer(own.text, position):
        if not any(other.start <= gap.start() <= other.end for other in own.spans):
            return gap.start(), gap.start(), gap[0] + donor.term(span)
    return len(own.text), len(own.text), f" {donor.term(span)}"


class Capitals(Edit):
    """A text is lowered, and then shouts where the donor did."""

    def deal(self, own: Marked, donor: Marked, pick: Pick) -> str:
        text = splice(own.text, [(*span[:2], own.term(span).lower()) for span in own.spans])
        if not donor.spans:
            return text
        scale = len(text) / len(donor.text)

        def shout(word: regex.Match[str]) -> str:
            middle = sum(word.span()) / 2 / scale
            return (
                word[0].upper()
                if any(span.start <= middle <= span.end for span in donor.spans)
                else word[0]
            )

        return regex.sub(r"(?<!\S)\p{L}+\b(?![:@.]\S)", shout, text)
