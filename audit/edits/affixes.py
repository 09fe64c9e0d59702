"""Prefixes and signatures: runs of tokens that many texts start or end with, and can do without."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import regex

from audit.edits.dealing import Span
from audit.edits.patterns import atoms
from audit.text.entities import SPACED_CHARACTER, UNSPACED_CHARACTER

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
# A run of Thai or Hangul is a token of its own, so that it is not merged with an adjoining link.
_TOKEN = regex.compile(
    rf"&#?\w+;|[{_UNSPACED}]|[{UNSPACED_CHARACTER}--{_UNSPACED}]+"
    rf"|{SPACED_CHARACTER}+(?:[-'’.]{SPACED_CHARACTER}+)*|[^\w ]",
    regex.V1,
)
_TOKEN_BACKWARDS, _DIGIT = (
    regex.compile(_TOKEN.pattern, regex.V1 | regex.REVERSE),
    regex.compile(r"\d"),
)
_CLOSING, _OPENING = set(":|])>}.!?,;-–—~*/=】》）。！？：，\n"), set("[(<{|-–—~*/=【《（\n")
_ENDS_SENTENCE = set(".!?。！？\n")
_REACH, _SLOT = 400, "…"
_NEARLY_ALL, _MOSTLY = 0.9, 0.75
_LIKE_A_START = 0.4
"""What a prefix leaves begins as other texts do, to within this total variation distance."""
_COMMON, _DOMINANT, _LONG = 0.1, 0.25, 4


@dataclass
class _Edge:
    """A text's tokens from one end inward, read only as far as they are asked for."""

    text: str
    unread: Iterator[tuple[int, int, str]]
    tokens: list[tuple[int, int, str]] = field(default_factory=list)

    def key(self, depth: int) -> str:
        """The token at this depth, or "" past the last."""
        if depth >= len(self.tokens):
            self.tokens += islice(self.unread, depth + 1 - len(self.tokens))
        return self.tokens[depth][2] if depth < len(self.tokens) else ""


def _tokens(text: str, backwards: bool) -> Iterator[tuple[int, int, str]]:
    """Numbers, handles and links all look alike."""
    start, end = (max(len(text) - _REACH, 0), len(text)) if backwards else (0, _REACH)
    whole, last = atoms(text), None
    for found in (_TOKEN_BACKWARDS if backwards else _TOKEN).finditer(text, start, end):
        begin, stop = found.span()
        atom = next((own for own in whole if own.start < stop and begin < own.end), None)
        if atom is None:
            yield begin, stop, "<number>" if _DIGIT.search(found[0]) else found[0]
        elif atom is not last:
            last = atom
            yield min(begin, atom.start), max(stop, atom.end), f"<{atom.group}>"


def _shape(token: str) -> str:
    return "Aa" if token[:1].isupper() else "a" if token[:1].isalpha() else token[:1]


def _distance(first: Counter[str], second: Counter[str]) -> float:
    """Total variation, with the tokens that are common in neither told apart only by shape."""
    common = {
        token
        for counts in (first, second)
        for token in counts
        if counts[token] > _COMMON * counts.total()
    }
    gaps = defaultdict[str, float](float)
    for counts, sign in ((first, 1), (second, -1)):
        for token, count in counts.items():
            gaps[f"={token}" if token in common else _shape(token)] += sign * count / counts.total()
    return sum(map(abs, gaps.values())) / 2 if second else 1.0


Member = tuple[int, int]
"""A text's number, and how many of its tokens the path has used."""


class Affixes:
    """Grows every frequent path from one end of the texts."""

    def __init__(self, texts: Sequence[str], least: int, backwards: bool) -> None:
        self._least, self._backwards = least, backwards
        self._edges = [_Edge(text, _tokens(text.rstrip(), backwards)) for text in texts]
        self._folded = [text.lower() for text in texts]
        self._outermost = Counter(edge.key(0) for edge in self._edges)
        self.spans: dict[str, Span] = {}
        self._grow([(number, 0) for number in range(len(texts))], (), is_past_affix=False)

    def _grow(self, members: list[Member], path: tuple[str, ...], is_past_affix: bool) -> None:
        if self._is_affix(members, path):
            is_past_affix = True
            self._keep(members, path)
        for token, own in self._branches(members).items():
            # Past an affix the text's own words begin, and the usual ones of those recur too.
            usual = 2 * self._outermost[token] / len(self._edges)
            if not is_past_affix or len(own) > max(usual, _DOMINANT) * len(members):
                self._grow(own, (*path, token), is_past_affix)

    def _branches(self, members: list[Member]) -> dict[str, list[Member]]:
        """Rare capitalised words, such as a city or a signer's name, share one slot."""
        by_token = defaultdict[str, list[Member]](list)
        for number, depth in members:
            by_token[self._edges[number].key(depth)].append((number, depth + 1))
        for token, own in list(by_token.items()):
            if len(own) < self._least and token[:1].isupper():
                for number, depth in own:
                    while self._edges[number].key(depth)[:1].isupper():
                        depth += 1
                    by_token["<name>"].append((number, depth))
        return {token: own for token, own in by_token.items() if token and len(own) >= self._least}

    def _is_affix(self, members: list[Member], path: tuple[str, ...]) -> bool:
        words = [token for token in path if token[0].isalpha()]
        if not words or path[-1] == "<name>":
            return False
        edges = [(self._edges[number], depth) for number, depth in members]
        if sum(bool(edge.key(depth + 1)) for edge, depth in edges) < _NEARLY_ALL * len(edges):
            return False
        beyond = Counter(edge.key(depth) for edge, depth in edges)
        if self._backwards:
            ending = sum(beyond[mark] for mark in _ENDS_SENTENCE)
            is_cut_off = path[-1] in _OPENING or (
                ending > _MOSTLY * len(edges) and path[-1] not in _CLOSING
            )
        else:
            is_cut_off = path[-1] in _CLOSING or beyond["\n"] > _MOSTLY * len(edges)
        others = self._outermost - Counter(edge.key(0) for edge, _ in edges)
        if not is_cut_off and (path[-1] in _CLOSING or _distance(beyond, others) > _LIKE_A_START):
            return False
        return len(words) >= _LONG or self._keeps_to_the_ends(members[0], path)

    def _bounds(self, member: Member) -> tuple[int, int]:
        tokens = self._edges[member[0]].tokens[: member[1]]
        return min(token[0] for token in tokens), max(token[1] for token in tokens)

    def _keeps_to_the_ends(self, member: Member, path: tuple[str, ...]) -> bool:
        """A phrase that also occurs in mid-sentence is language, and not boilerplate."""
        written = self._label(member, path).lower()
        phrase = max(written.split(_SLOT), key=len).strip()
        pattern = regex.compile(rf"(?<![a-z](?=[a-z])){regex.escape(phrase)}(?!(?<=[a-z])[a-z])")
        room = len(phrase) + (_REACH // 10 if _SLOT in written else 1)
        found = [
            (text, hit) for text in self._folded if phrase in text and (hit := pattern.search(text))
        ]
        outer = sum(
            hit.end() <= room or hit.start() >= len(text.rstrip()) - room for text, hit in found
        )
        return outer >= _MOSTLY * len(found)

    def _label(self, member: Member, path: tuple[str, ...]) -> str:
        """One text's affix as it is written, with what varies left out."""
        edge, (start, end) = self._edges[member[0]], self._bounds(member)
        label = edge.text[start:end]
        for begin, stop, token in sorted(edge.tokens[: member[1]], reverse=True):
            if token not in path or (token[0] == "<" and len(token) > 1):
                label = label[: begin - start] + _SLOT + label[stop - start :]
        return regex.sub(rf"{_SLOT}(\s*{_SLOT})+", _SLOT, label).strip()

    def _keep(self, members: list[Member], path: tuple[str, ...]) -> None:
        label = self._label(members[0], path)
        for member in members:
            text, (start, end) = self._edges[member[0]].text, self._bounds(member)
            start += len(text[start:end]) - len(text[start:end].lstrip())
            self.spans[text] = Span(start, start + len(text[start:end].rstrip()), label=label)
