"""What counts as personal data, and its masking in all that we write about the data."""

from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import regex

T = TypeVar("T")

# Dates, decimals, ranges of years, run ids and hexadecimal digests only resemble long numbers.
# Two letters followed by 14 digits are a Belgian account number, and not a digest.
_NOT_PERSONAL = r"""
    \b (?: \d{4}[-./]\d\d?[-./]\d\d? | \d\d?[-./]\d\d?[-./]\d{4} | \d\d?\.\d+
         | (?:19|20)\d\d-(?:19|20)\d\d | [0-9a-f]{32}
         | (?=\d*+[a-f]) (?![a-f]{2}\d{14}\b) (?: [0-9a-f]{64} | [0-9a-f]{40} | [0-9a-f]{16} )
    ) \b (?![-./]?\d)
"""
_EMAIL = r"(?<![\w.%+'-]) [\w.%+'-]{1,64} @ [\w-]+ (?:\.[\w-]+)+"
_LONG_NUMBER = r"(?:\b[A-Z]{2}(?=\d))? \+? \(? \d (?: [ \u00a0()./\u2010-\u2015-]{0,3} \d ){6,}"

# Loopback and unspecified addresses identify nobody, and error messages have to name them.
_OCTET = r"(?: 25[0-5] | 2[0-4]\d | 1\d\d | [1-9]?\d )"
_IPV4 = rf"(?<!\d\.?) (?!127\.|0\.) {_OCTET} (?:\.{_OCTET}){{3}} (?!\.?\d)"
# A compressed address must start as the assigned ranges do, which excludes `std::abs` and `[::2]`.
_IPV6 = r"""(?i:
    (?: [0-9a-f]{1,4} (?::[0-9a-f]{1,4}){7}
      | (?: [23][0-9a-f] | f[c-f] ) [0-9a-f]{2} (?::[0-9a-f]{1,4}){0,6}
        :: (?: [0-9a-f]{1,4} (?::[0-9a-f]{1,4}){0,6} )?
    ) (?![a-z0-9])
)"""

# The prefixes that widely used services give to their credentials, and JSON Web Tokens. A prefix
# that also starts ordinary names, as in `hf_hub_download`, must precede 16 letters and digits.
_PREFIXED_KEY = r"""
    (?: sk-(?:proj|ant|svcacct|admin)- | [sr]k_(?:live|test)_ | gh[pousr]_ | github_pat_ | glpat-
      | xox[a-z]- | xapp- | whsec_ | AIza | ya29\. | SG\.[A-Za-z0-9_-]{22}\.
      | (?: (?: [sp]k | gsk | xai | pplx | nvapi | hf | npm | pypi ) [-_] | dapi )
        (?= [A-Za-z0-9_-]{0,16}? [A-Za-z0-9]{16} )
    ) [A-Za-z0-9_-]{8,}
    | A[KS]IA [A-Z0-9]{16}
    | (?<![_-]) eyJ [A-Za-z0-9_-]{8,}+ (?:\.[A-Za-z0-9_-]{4,}){1,4}
"""
# A single lower-case letter between capitals or digits is frequent in a random string, and rare in
# a camel-case name. Lower-case hexadecimal strings are ids and digests.
_ISOLATED_LETTER = r"(?: [A-Z][a-z](?=[A-Z0-9]) | [0-9][a-z](?=[A-Z]) )"
_RANDOM_KEY = rf"""
    (?<![_+/\#@-]) (?=[A-Za-z0-9_+/-]{{32}}) (?=[A-Za-z_+/-]*+\d)
        (?= (?> [A-Za-z0-9_+/-]*? {_ISOLATED_LETTER} ){{2}} ) [A-Za-z0-9_+/-]++ =*
    | (?<![\#@]) (?=[A-Za-z0-9]{{20}}) (?![0-9a-f]++(?![A-Za-z]))
        (?= (?=[A-Za-z]*+\d) [A-Za-z0-9]*? {_ISOLATED_LETTER} | \d*+ (?:[A-Za-z]++\d++){{3}} )
        [A-Za-z0-9]++
"""
# After one of these names, any value of eight characters or more with a digit is a credential.
_KEY_NAME = r"""(?i:
    bearer [ ]+
    | (?: (?:api|access|secret)[ _-]?(?:key|token) | secret | token | passw(?:or)?d )
      ["']? (?: [ ]*[:=] | [ ]is:? ) [ ]* ["']?
)"""
_KEY_VALUE = r"""(?= [^\s"'&,;\d]{0,64}+ \d ) [!\#$%*+\-./0-9=?-Z^_a-z~]{8,} (?<![.?])"""

PERSONAL = regex.compile(
    rf"""
    {_NOT_PERSONAL} (*SKIP)(*FAIL)
    | (?P<email> {_EMAIL} )
    | (?<![A-Za-z0-9]) (?=[A-Za-z0-9])
      (?: (?P<key> {_PREFIXED_KEY} | {_RANDOM_KEY} )
        | {_KEY_NAME} \K (?P<key> {_KEY_VALUE} )
        | (?P<ipv6> {_IPV6} ) )
    | (?P<number> {_LONG_NUMBER} | (?<![A-Za-z]) {_IPV4} )
    # No identifier starts inside a run of letters, so the search resumes after it.
    | [A-Za-z]++ (*SKIP)(*FAIL)
    """,
    regex.VERBOSE,
)
"""Matches one identifier. `lastgroup` is "email", "key", "ipv6" or "number" (IPv4 included)."""
IDENTIFIER_PREFILTER = r"\S@\S+\.|[A-Za-z0-9_+/-]{16}|\d\.\d+\.\d+\.\d|:[0-9A-Fa-f]*:"
"""A fast pattern, valid in RE2 too, for text that may hold an e-mail address, key or IP address."""
PERSONAL_PREFILTER = rf"{IDENTIFIER_PREFILTER}|\d(?:\W{{0,3}}\d){{4}}"
"""The same, for text that may also hold a long number."""
LEAST_DIGITS = 7
"""Minimum digit count of a phone, card or account number that `PERSONAL` matches."""

# A link needs no scheme if it has a path. A handle does not follow a word, as in `model@champion`.
LINK_OR_HANDLE = regex.compile(
    r"""
    (?P<link> (?i: https?:// | \bwww\. | (?<![\w./-]) (?:[a-z0-9-]++\.)++ [a-z]{2,}+ / )
        [^\s"`<>\\]* [^\s"`<>\\.,;:!?)\]'] )
    | (?<![A-Za-z0-9_]) (?P<handle> [@＠]\w+ )
    """,
    regex.VERBOSE,
)


def mask(text: str) -> str:
    """Replace e-mail addresses, API keys, tokens, IP addresses and long numbers by their type."""
    return PERSONAL.sub(lambda match: f"[{match.lastgroup}]", text)


def mask_links_and_handles(text: str, kept: Collection[str] = ()) -> str:
    """Replace each link and handle that is not in `kept` by its type."""
    return LINK_OR_HANDLE.sub(
        lambda match: match[0] if match[0] in kept else f"[{match.lastgroup}]", text
    )


def masked(value: T, mask_text: Callable[[str], str] = mask) -> T:
    """Return a copy of dataclasses and lists with `mask_text` applied to every string in them."""
    copy: Any = value
    if type(value) is str:
        copy = mask_text(copy)
    elif isinstance(value, list | tuple):
        copy = [masked(item, mask_text) for item in value]
    elif is_dataclass(value):
        names = (own.name for own in fields(value) if own.init)
        copy = replace(copy, **{name: masked(getattr(value, name), mask_text) for name in names})
    return copy
