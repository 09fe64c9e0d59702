"""Names, from how a corpus uses letter case."""

from collections import Counter
from collections.abc import Sequence

import regex

from audit.edits.dealing import Edit, Span
from audit.edits.patterns import outside_atoms

_CAPITALISED = regex.compile(r"\p{Lu}(?<!\w.)\p{Ll}+(?:\p{Lu}\p{Ll}+)?\b(?!['’][^s])")
# German capitalises every noun, but a common noun comes after an article.
_ARTICLE = regex.compile(
    r"(?i)de[rmns]|die|das|[kmds]?ein(e[mnrs]?)?|diese[mnrs]?|unser\w*|ihre\w*|im|zu[mr]|vom|beim"
)
_NEARLY_ALWAYS, _GERMAN_SHARE, _GERMAN_USES = 0.85, 0.2, 3


def names_edit(texts: Sequence[str]) -> Edit:
    """Words that are nearly always capitalised, even in the middle of a sentence."""
    lower, upper, after_article = Counter[str](), Counter[str](), Counter[str]()
    for text in texts:
        words = text.split()
        own = [word.strip('.,;:!?"”)') for word in words if word.islower()]
        lower.update(own)
        # A headline in Title Case says nothing about its words.
        for n in range(1, len(words) if 2 * len(own) >= len(words) - 1 else 0):
            follows_word = words[n - 1].rstrip(",").isalpha()
            if words[n][0].isupper() and follows_word and (found := _CAPITALISED.match(words[n])):
                upper[found[0]] += 1
                before = words[max(n - 1 - words[n - 1].islower(), 0) : n]
                after_article[found[0]] += any(map(_ARTICLE.fullmatch, before))
    names = {
        word
        for word, uses in upper.items()
        if uses >= _NEARLY_ALWAYS * (uses + lower[word.lower()])
    }
    if after_article.total() > _GERMAN_SHARE * upper.total():
        names = {
            word
            for word in names
            if upper[word] >= _GERMAN_USES and after_article[word] < _GERMAN_SHARE * upper[word]
        }

    def find(text: str) -> list[Span]:
        spans: list[Span] = []
        for found in _CAPITALISED.finditer(text):
            if found[0] in names:
                continues = spans and text[spans[-1].end : found.start()] == " "
                spans.append(Span(spans.pop().start if continues else found.start(), found.end()))
        return outside_atoms(text, spans)

    return Edit(find)
