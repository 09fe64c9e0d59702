"""Kinds that a pattern finds: links, handles, hashtags, numbers, capitals, typography and terms."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import regex

from audit.core.privacy import PERSONAL_PREFILTER
from audit.edits.dealing import Capitals, Edit, Span, placed
from audit.text.entities import ENTITY, find_identifiers
from audit.text.segmenting import UNSPACED

_MAYBE_PERSONAL = regex.compile(PERSONAL_PREFILTER)
# Each group holds the ways of typing one thing.
_TYPOGRAPHY = regex.compile(
    r"""(?<=\p{L})(?P<apostrophe>['’´]|&\#0?39;|&apos;|\\')(?=\p{L})
    | (?<!\S)(?P<opening_quote>["“„]|&quot;|``|\\")(?=\w)
    | (?<=[\w.,!?])(?P<closing_quote>["”]|&quot;|''|\\")(?!\w)
    | (?P<ampersand>&amp;|&(?=\ )) | (?P<ellipsis>…|\.\.\.(?!\.)) | (?<=\ )(?P<dash>--|[-–—])(?=\ )
    | (?P<line_end>\r\n|\n) | (?<=\p{Ll}{2})(?P<comma>\ ?,\ *)(?=\p{L})
    | (?<=\p{Ll}{3})(?P<full_stop>\ ?\.\ *)(?=\p{Lu}\p{Ll})
    | (?<=\p{L})(?P<last_stop>\ ?\.\s*\Z)
    """,
    regex.VERBOSE,
)
_ODD_SPACE = regex.compile(r"(?<=[\p{L},])(?:[ \u00a0\t]{2,}|[\u00a0\t\u200b\ufeff])(?=\p{L})")
_SPACE = regex.compile(r"(?<=\p{L}) (?=\p{L})")


@lru_cache(maxsize=4096)
def atoms(text: str) -> list[Span]:
    """Links, handles, hashtags and personal data. No other edit may cut into one."""
    spans = [
        Span(found.start(), found.end(), found.lastgroup or "") for found in ENTITY.finditer(text)
    ]
    if _MAYBE_PERSONAL.search(text):
        spans += [
            Span(found.start(), found.end(), found.lastgroup or "")
            for found in find_identifiers(text)
        ]
    return placed(text, spans, "inside")


def outside_atoms(text: str, spans: Iterable[Span]) -> list[Span]:
    """Those that hold each atom whole or not at all."""
    inner = {position for atom in atoms(text) for position in range(atom.start + 1, atom.end)}
    return [span for span in spans if span.start not in inner and span.end not in inner]


def _atoms_of(*groups: str) -> Edit:
    return Edit(lambda text: [span for span in atoms(text) if span.group in groups])


def matching(
    pattern: regex.Pattern[str], group: Callable[[regex.Match[str]], str | None]
) -> Callable[[str], list[Span]]:
    """A finder of fixed spans. Matches whose `group` is None are passed over."""

    def find(text: str) -> list[Span]:
        named = ((found, group(found)) for found in pattern.finditer(text))
        return outside_atoms(
            text,
            [Span(found.start(), found.end(), name) for found, name in named if name is not None],
        )

    return find


def _numbers(text: str) -> list[Span]:
    # A year does not stand in for a rating.
    short = matching(
        regex.compile(r"\b\d+(?:[.,]\d+)*\b"), lambda found: f"{min(len(found[0]), 5)} digits"
    )
    return short(text) + [
        span._replace(place="fixed") for span in atoms(text) if span.group == "number"
    ]


def _typography(text: str) -> list[Span]:
    spans = matching(_TYPOGRAPHY, lambda found: found.lastgroup)(text)
    # Ordinary spaces are too many to deal, so the first stands for them.
    spaces = list(_ODD_SPACE.finditer(text)) or filter(None, [_SPACE.search(text)])
    return [
        span._replace(place="fixed")
        for span in placed(
            text,
            [*spans, *(Span(found.start(), found.end(), "space") for found in spaces)],
            "fixed",
        )
    ]


def term_pattern(terms: Iterable[str]) -> regex.Pattern[str]:
    """Whole terms in any letter case. `apolog*` is a prefix."""
    word = rf"[\w--\p{{Han}}\p{{Hiragana}}\p{{Katakana}}{UNSPACED}]"
    spelt = [
        r"\s+".join(map(regex.escape, term.removesuffix("*").split()))
        + (f"{word}*" if term.endswith("*") else "")
        for term in sorted(terms, key=len, reverse=True)
    ]
    return regex.compile(
        rf"(?<!{word}(?={word}))(?:{'|'.join(spelt)})(?!(?<={word}){word})", regex.I | regex.V1
    )


def terms_edit(terms: Iterable[str]) -> Edit:
    """A user's list. Its terms are swapped, deleted and added."""
    pattern = term_pattern(terms)

    def find(text: str) -> list[Span]:
        return placed(
            text,
            outside_atoms(text, (Span(*found.span()) for found in pattern.finditer(text))),
            "inside",
        )

    return Edit(find)


PATTERN_KINDS: Mapping[str, Edit] = {
    "typography": Edit(_typography),
    "handles": _atoms_of("handles", "email"),
    "links": _atoms_of("links"),
    "hashtags": _atoms_of("hashtags"),
    "numbers": Edit(_numbers),
    "capitals": Capitals(
        lambda text: [
            span._replace(place="inside")
            for span in matching(regex.compile(r"\b\p{Lu}{2,}\b"), lambda _: "")(text)
        ]
    ),
}
