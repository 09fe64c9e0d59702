"""Lexicons: Empath's, or a file in LIWC's .dic format."""

import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.core.extras import require
from audit.data.files import read_text
from audit.text.tokens import Tokens, matches

Lexicon = dict[str, list[str]]
# "(02 134)125/464" and "<of>131/125" give a category after or before some words, then a fallback.
_RULE = re.compile(r"[(<]\w[\w' ]*[)>]\d+/?")
# "(to) like" is an entry only beside the bracketed word.
_CONTEXT = re.compile(r"\(\w[\w' ]*\*?\) +\w|\w\*? +\(\w[\w' ]*\*?\)")


def load_lexicon(source: str | Path) -> Lexicon:
    return _empath() if source == "empath" else _read_dic(Path(source))


@cache
def _empath() -> Lexicon:
    categories = require("empath", "lexicon").Empath().cats
    return {
        name: sorted(word.replace("_", " ") for word in categories[name] if word)
        for name in sorted(categories)
    }


def _read_dic(path: Path) -> Lexicon:
    if not path.is_file():
        raise InputError(f"There is no lexicon file {str(path)!r}.")
    content = "\n".join(read_text(path).splitlines())
    sections = re.split(r"^[ \t]*%[ \t]*$", content, flags=re.MULTILINE)
    if len(sections) < 3:
        raise InputError(f"{str(path)!r} must list its categories between two lines of '%'.")
    names = _category_names(sections[1], path)
    lexicon: Lexicon = {name: [] for name in names.values()}
    conditional = 0
    for line in filter(None, map(str.strip, sections[2].splitlines())):
        plain = _RULE.sub(" ", line).strip()
        in_context = _CONTEXT.search(plain)
        conditional += bool(in_context) or plain != line
        entry = re.fullmatch(r"(.+?) *\t([\d\s]+)", plain) or re.fullmatch(r"(.+?) ([\d ]+)", plain)
        if in_context or (entry is None and plain != line):
            continue
        if entry is None or not set(map(int, entry[2].split())) <= names.keys():
            raise InputError(f"In {str(path)!r}, {line!r} is not a word and its category numbers.")
        for number in dict.fromkeys(map(int, entry[2].split())):
            lexicon[names[number]].append(entry[1].strip())
    if conditional:
        warnings.warn(
            f"Lines of {path.name!r} with rules about neighbouring words: {conditional:,}. Those "
            "rules are skipped, and each word keeps the categories that it has without them.",
            stacklevel=1,
        )
    return lexicon


def _category_names(section: str, path: Path) -> dict[int, str]:
    """By number. LIWC follows a name with its description in brackets, or after a tab."""
    names: dict[int, str] = {}
    for number, label in re.findall(r"^\s*(\d+)[ \t]+(\S.*)", section, flags=re.MULTILINE):
        name = re.split(r"\t| +\(", label)[0].strip()
        if int(number) in names or name in names.values():
            raise InputError(f"{str(path)!r} lists category {number} or its name {name!r} twice.")
        names[int(number)] = name
    return names


def category_counts(tokens: Tokens, lexicon: Lexicon) -> Array:
    """Texts by categories: how many tokens belong to each."""
    counts = np.zeros((len(tokens), len(lexicon)))
    members: set[tuple[int, int]] = set()
    for category, entries in enumerate(lexicon.values()):
        phrases = []
        for entry in entries:
            if len(parts := matches(entry)) == 1:
                members.update((word, category) for word in tokens.vocabulary.ids(*parts[0]))
            else:
                phrases.append(entry)
        if phrases:
            counts[:, category] = tokens.per_text(tokens.find(phrases))
    cells = np.array(sorted(members), dtype=int).reshape(-1, 2).T
    shape = (len(tokens.vocabulary), len(lexicon))
    belongs = sparse.csr_matrix((np.ones(len(members)), tuple(cells)), shape)
    return np.asarray(counts + (tokens.counts[:, :-1] @ belongs).toarray())
