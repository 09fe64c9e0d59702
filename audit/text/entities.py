"""Patterns for links, handles and hashtags, including in scripts that have no spaces."""

from collections.abc import Iterator

import regex

from audit.core.privacy import PERSONAL
from audit.text.segmenting import UNSPACED

# Hangul is included because Korean particles follow a link or a handle without a space.
_SCRIPTS = rf"\p{{Han}}\p{{Hiragana}}\p{{Katakana}}ーｰ\p{{Hangul}}{UNSPACED}"
UNSPACED_CHARACTER = rf"[\w&&[{_SCRIPTS}]]"
"""A word character of a script without spaces. Patterns that use it need `regex.V1`."""
SPACED_CHARACTER = rf"[\w--[{_SCRIPTS}]]"
"""Any other word character. Patterns that use it need `regex.V1`."""
_UNSPACED_PATTERN = regex.compile(UNSPACED_CHARACTER, regex.V1)

# Limits on a name in an unspaced script, in letters. They are judgements, and were not tuned.
# A name that whitespace, a colon or a closing `#` delimits:
_MAX_DELIMITED_LENGTH = 30
# A name that runs up to punctuation or to the end of the text. A longer run is a clause.
_MAX_UNDELIMITED_LENGTH = 8
# The unspaced suffix of a name that starts in a spaced script, as in `#AI绘画`:
_MAX_SUFFIX_LENGTH = 4

# Printable ASCII and spaced scripts, without full-width forms. A `#` or `//@` that precedes an
# unspaced script starts a hashtag or a Weibo repost.
_LINK_CHARACTER = rf"""(?:
    (?! (?: \# | /*@ ) {UNSPACED_CHARACTER} ) [[!-~{SPACED_CHARACTER}]--["<>\uff00-\uffef]]
)"""
# A path segment or query value in an unspaced script, as in `/wiki/北京`. Without a delimiter
# after it, it is indistinguishable from the text that follows the link.
_UNSPACED_SEGMENT = rf"""
    (?<=[/=]) {UNSPACED_CHARACTER}{{1,{_MAX_DELIMITED_LENGTH}}}+ (?= \s | [/&_] | [.?][a-z] )
"""
LINK = rf"""
    (?i: https?:// | www\. ) (?: {_LINK_CHARACTER} | {_UNSPACED_SEGMENT} )+ (?<![.,;:!?()\[\]'])
"""
"""Needs `regex.V1` and `regex.VERBOSE`."""

_LETTER = r"(?: [\w--\p{M}] \p{M}*+ )"
_SPACED_NAME = rf"""
    {SPACED_CHARACTER}++ (?: {UNSPACED_CHARACTER}{{1,{_MAX_SUFFIX_LENGTH}}}+ \d*+ (?=\s) )?
"""
_UNSPACED_NAME = rf"""
    (?= \d*+ {UNSPACED_CHARACTER} )
    (?: {_LETTER}{{1,{_MAX_DELIMITED_LENGTH}}}+ (?=[\s:：])
      | (?<=\s.) {_LETTER}{{1,{_MAX_DELIMITED_LENGTH}}}+ \Z
      | {_LETTER}{{1,{_MAX_UNDELIMITED_LENGTH}}}+ (?!\w) )
"""
_NAME = rf"(?: {_UNSPACED_NAME} | {_SPACED_NAME} )"
_HANDLE = rf"(?<! {SPACED_CHARACTER} | & ) [@＠] {_NAME}"

# Weibo encloses a topic in two `#`. In `#one#two` and `#one很好#two`, the second starts a hashtag.
_TOPIC_CHARACTER = r"(?: [\w·，、：《》“”\-] | (?<=[A-Za-z0-9]) [ ] (?=[A-Za-z0-9]) )"
_TOPIC = rf"{_TOPIC_CHARACTER}{{1,{_MAX_DELIMITED_LENGTH}}}+"
_ENCLOSED_TOPIC = rf"""
    (?= \d*+ {UNSPACED_CHARACTER} ) {_TOPIC} [\#＃]
    | {_TOPIC} [\#＃] (?= {UNSPACED_CHARACTER} )
    | (?= \w*? {UNSPACED_CHARACTER} ) {_TOPIC} [\#＃] (?!\w)
    | \w++ [\#＃] (?!\w)
"""
# Hashtags are often typed with no space before them, unlike the sharp of `F#m` and `C#很好`.
_HASHTAG = rf"""
    (?<!&)
    (?: (?<! {SPACED_CHARACTER} )
      | (?= . [\p{{L}}&&{SPACED_CHARACTER}]{{3}} )
      | (?<= {SPACED_CHARACTER}{{2}} ) (?= . {UNSPACED_CHARACTER} ) )
    [\#＃] (?= [\d_]*+ \p{{L}} ) (?: {_ENCLOSED_TOPIC} | {_NAME} ) (?<! [\#＃] [\d_]+ )
"""

ENTITY = regex.compile(
    rf"""(?= [hHwW@＠\#＃] )
    (?: (?P<links> {LINK} ) | (?P<handles> {_HANDLE} ) | (?P<hashtags> {_HASHTAG} ) )
    """,
    regex.V1 | regex.VERBOSE,
)
"""Matches one entity. `lastgroup` is "links", "handles" or "hashtags"."""


def find_identifiers(text: str) -> Iterator[regex.Match[str]]:
    """Find the matches of `PERSONAL`, without the unspaced text that adjoins an e-mail address."""
    # The replacement keeps all offsets, and no identifier contains it.
    return PERSONAL.finditer(text if text.isascii() else _UNSPACED_PATTERN.sub(";", text))
