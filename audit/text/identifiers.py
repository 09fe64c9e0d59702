"""Extract the identifiers in texts, in a normal form that survives reformatting."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import regex

from audit.core.privacy import LEAST_DIGITS, PERSONAL_PREFILTER
from audit.text.entities import ENTITY, find_identifiers

# The last nine digits of a phone number are the same with and without a country code.
_COMPARED_DIGITS = 9
# A short or round number with fewer distinct digits, such as 1500000, is an amount.
_MIN_DISTINCT_DIGITS = 4
_ROUND_AMOUNT = regex.compile(r"[\d.\s]+000")
# A phone number with its area code has this many digits. Further digits may be another number.
_FULL_PHONE_DIGITS = 10
_TYPE_BY_GROUP = {"email": "emails", "key": "keys", "number": "numbers", "ipv6": "numbers"}
# Every identifier has a digit, an at sign, a link's prefix or a long run without spaces. Testing
# for these first is far quicker than the full patterns.
_MAYBE_IDENTIFIER = regex.compile(r"[\d@＠]|www\.|://|(?<!\S)\S{12}")
# A narrower test, for RE2: a key, an e-mail address, a long number or a birth date.
_MAYBE_PERSONAL = rf"{PERSONAL_PREFILTER}|(?i:born|birth|d\.?o\.?b)"
_LINK_PREFIX = regex.compile(r"^(?:https?://)?(?:www\.)?")

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_BIRTH_DATE = regex.compile(
    r"""
    \b(?: born | d\.?o\.?b | birth(?:day|date)? ) (?: \W{1,3} (?:on|the|is|was|date) ){0,2} \W{1,4}
    (?: (?P<year>\d{4}) [-./] (?P<part>\d\d?) [-./] (?P<part>\d\d?)
      | (?: (?: (?P<part>\d\d?) (?:st|nd|rd|th)? (?:[ ]of)? | (?P<part>\L<months>) [a-z]* )
            [-./, ]{1,2} ){2}
        (?P<year> \d{4} | \d\d )
    )\b
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.ASCII,
    months=_MONTHS,
)

# The group `address` leaves out an English street type, which a rewrite may abbreviate.
_STREET_ADDRESS = regex.compile(
    r"""
    \b(?P<address> \d{1,5}[A-Za-z]? (?: ,?\ (?:\p{Lu}[\p{L}'.-]* | \d+(?:st|nd|rd|th)) ){1,3}? ) [ ]
        (?i: st|rd|ave|blvd|ln|lane|dr|drive|way|ct|court|pl|place|close|row|sq|square|terrace
           | crescent|gardens|grove|circle|trail|hwy|highway|pkwy|parkway )\b
    | \b(?P<address> \d{1,5}[A-Za-z]? (?: ,?\ [\p{L}\d'.-]+ ){1,2}? ) [ ]
        (?i: street|road|avenue|boulevard )\b
    | \b(?P<address> \d{1,5}[a-z]? (?: ,?\ (?P<lower_case_word>\p{Ll}[\p{L}'-]+) ){1,2}?
                   | \d{1,5}[a-z]? (?:\ [nesw]\.?)? \ \d+(?:st|nd|rd|th) ) [ ]
        (?: st|rd|ave|blvd|ln|dr|ct|pl|hwy|pkwy )\b
    | \b(?i: p\.?\ ?o\.?\ ? | post\ office\ ) (?P<address> (?i:box) \ \#?\d{1,6} )\b
    | \b(?P<address> (?i: calle|avenida|plaza|paseo|rua|viale|piazza )
        (?:\ \p{L}+){1,4},?\ \d{1,4} )\b
    | \b(?P<address> \d{1,4},?\ (?i: rue|avenue|chemin|impasse ) (?:\ \p{Ll}{2,3})*\ \p{L}+ )
    | \b(?P<address> \p{Lu}\p{L}+?\ ?(?i: straße|strasse|str\.|gasse|weg|straat|gatan|gade|vej )
        \ \d{1,4} )\b
    """,
    regex.VERBOSE,
)
_DIGIT = regex.compile(r"\d")

_NAME_WORD = r"(?:\p{Lu}['’])?\p{Lu}\p{Ll}+(?:\p{Lu}\p{Ll}+)?"
_CAPITALISED_RUN = regex.compile(
    rf"(?P<sentence_start>(?:\A|[.!?\n])[\s\"“(]{{0,3}})?"
    rf"(?<![\w#@])(?P<word>{_NAME_WORD})(?:[ -](?P<word>{_NAME_WORD}))*\b"
)
_UPPER_CASE_WORD = r"(?:\p{Lu}['’])?\p{Lu}{2,}"
_UPPER_CASE_RUN = regex.compile(
    rf"(?<![\w#@'’])(?P<word>{_UPPER_CASE_WORD})(?:[ -](?P<word>{_UPPER_CASE_WORD}))+\b"
)
# Without the introducing word, pairs of rare words are mostly phrases that paraphrases keep.
_INTRODUCED_PAIR = regex.compile(
    r"""
    \b(?: from | by | name[ ]is | i[ ]am | i['’]m | this[ ]is | signed | regards,? | thanks,
        | (?:mrs?|ms|dr)\.? )
    (?= [ ](\p{L}{3,}) [ ](\p{L}{3,}) \b )
    """,
    regex.VERBOSE,
)
_WORD = regex.compile(r"\p{L}+")
_PUNCTUATION = "\"'.,;:!?()“”‘’"
# The words of a name are capitalised in at least this share of their uses.
_MIN_CAPITALISED_SHARE = 0.85
# A longer run of capitalised words is a headline, in which both words must be proper nouns.
_MAX_NAME_WORDS = 3
# A name in more texts is that of a public figure, a place or a product.
MAX_RARE_NAME_TEXT_COUNT = 3
# A single capitalised word is usually a place or a brand. In samples of public tweets, news and
# reviews, 3% or more of the rare ones recur. Where fewer do, they are particular to their rows.
_MAX_PRIVATE_RECURRENCE = 0.01


@cache
def _load_stop_words() -> frozenset[str]:
    """Return English stop words, except those that are also common given names."""
    # The list of `stopwordsiso` has many names, such as Li, Wells and Young.
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS - {"bill", "may", "will"})


def extract_identifiers(text: str) -> Iterator[tuple[str, str]]:
    """Yield the type and the value of each e-mail address, key, number, link and handle.

    A birth date has the type "numbers".
    """
    if not _MAYBE_IDENTIFIER.search(text):
        return
    for match in find_identifiers(text):
        if match.lastgroup != "number":
            yield _TYPE_BY_GROUP[str(match.lastgroup)], match[0].lower().strip("'")
            continue
        for number in _list_number_candidates(match[0]):
            if _is_identifying_number(number):
                yield "numbers", _extract_digits(number)[-_COMPARED_DIGITS:]
    for match in _BIRTH_DATE.finditer(text):
        yield "numbers", _normalise_birth_date(match)
    for match in ENTITY.finditer(text):
        if match.lastgroup in ("links", "handles"):
            yield match.lastgroup, _LINK_PREFIX.sub("", match[0].lower()).rstrip("/")


def select_possibly_personal(texts: Sequence[str]) -> list[str]:
    """Return the texts that may hold an address, or an identifier other than a link or a handle."""
    without_links = pc.replace_substring_regex(
        pa.array(texts, pa.large_string()), r"https?://[!-~]+", ""
    )
    is_candidate = pc.match_substring_regex(without_links, _MAYBE_PERSONAL).to_pylist()
    return [
        text
        for text, has_match in zip(texts, is_candidate, strict=True)
        if has_match or extract_addresses(text)
    ]


def _extract_digits(number: str) -> str:
    return "".join(_DIGIT.findall(number))


def _list_number_candidates(number: str) -> list[str]:
    """List `number` and each complete number that it starts with, as in `212-555-0177 24`."""
    groups = number.split()
    candidates = []
    for group_count in range(1, len(groups)):
        prefix = " ".join(groups[:group_count])
        digits = _extract_digits(prefix).removeprefix("00")
        min_digit_count = LEAST_DIGITS if group_count == 1 else _FULL_PHONE_DIGITS
        if len(digits) >= min_digit_count:
            candidates.append(prefix)
    return [*candidates, number]


def _is_identifying_number(number: str) -> bool:
    """Return whether `number` is neither an amount nor a placeholder such as 000-000-0000."""
    digits = _extract_digits(number)
    distinct_count = len(set(digits))
    if distinct_count >= _MIN_DISTINCT_DIGITS:
        return True
    is_amount = len(digits) < _FULL_PHONE_DIGITS or _ROUND_AMOUNT.fullmatch(number)
    return distinct_count > 1 and not is_amount


def _normalise_birth_date(match: regex.Match[str]) -> str:
    """Return the two-digit year, then the day and month sorted, as their order varies by locale."""
    parts = [
        int(part) if part.isdigit() else _MONTHS.index(part.lower()) + 1
        for part in match.captures("part")
    ]
    return f"{match['year'][-2:]}-{min(parts):02}-{max(parts):02}"


def extract_addresses(text: str) -> list[str]:
    """Return the house number and street name of each street address, and each PO box."""
    if not _DIGIT.search(text):
        return []
    return [
        match["address"]
        for match in _STREET_ADDRESS.finditer(text)
        if _load_stop_words().isdisjoint(match.captures("lower_case_word"))
    ]


def extract_names(texts: Sequence[str]) -> list[list[str]]:
    """Return the names in each text, judging by how `texts` use letter case.

    A name is a pair of adjacent capitalised words, of which one is rarely in lower case. Single
    words count too if they seldom recur between texts. In upper case, both words of a pair must
    be rare in lower case. In any letter case, two words after an introduction such as "from" are
    a name if neither occurs elsewhere. No name contains a stop word.
    """
    stop_words = _load_stop_words()
    runs_by_text = [list(_CAPITALISED_RUN.finditer(text)) for text in texts]
    capitalised_counts = Counter(
        word for runs in runs_by_text for run in runs for word in run.captures("word")
    )
    upper_case_runs_by_text = list(map(_list_upper_case_runs, texts))
    capitalised_counts.update(word for runs in upper_case_runs_by_text for word in chain(*runs))
    word_counts = Counter[str]()
    for word, count in Counter(chain.from_iterable(map(str.split, texts))).items():
        word_counts[word.strip(_PUNCTUATION)] += count
    proper_nouns = {
        word
        for word, count in capitalised_counts.items()
        if count >= _MIN_CAPITALISED_SHARE * (count + word_counts[word.lower()])
        and word.lower() not in stop_words
    }
    pairs_by_text, words_by_text = [], []
    for runs, upper_case_runs, introduced_pairs in zip(
        runs_by_text, upper_case_runs_by_text, _list_introduced_pairs(texts), strict=True
    ):
        upper_case_pairs = chain.from_iterable(map(pairwise, upper_case_runs))
        text_pairs = [pair for pair in upper_case_pairs if proper_nouns.issuperset(pair)]
        text_pairs += introduced_pairs
        text_words = set()
        for run in runs:
            words = run.captures("word")
            # The capital that starts a sentence is no evidence of a name.
            start = int(run["sentence_start"] is not None)
            text_words.update(proper_nouns.intersection(words[start:]))
            pairs = pairwise(words if words[0] in proper_nouns else words[start:])
            is_name = any if len(words) <= _MAX_NAME_WORDS else all
            text_pairs += [pair for pair in pairs if is_name(word in proper_nouns for word in pair)]
        pairs_by_text.append(
            [" ".join(pair) for pair in text_pairs if stop_words.isdisjoint(map(str.lower, pair))]
        )
        words_by_text.append(text_words)
    if not _are_particular_to_texts(words_by_text):
        return pairs_by_text
    return [[*pairs, *words] for pairs, words in zip(pairs_by_text, words_by_text, strict=True)]


def _list_introduced_pairs(texts: Sequence[str]) -> list[list[tuple[str, str]]]:
    """List each text's word pairs that follow an introduction and whose words occur only there."""
    lower_case_texts = [text.lower() for text in texts]
    pairs_by_text = [_INTRODUCED_PAIR.findall(text) for text in lower_case_texts]
    pair_counts = Counter(chain.from_iterable(pairs_by_text))
    word_counts = Counter(chain.from_iterable(map(_WORD.findall, lower_case_texts)))
    return [
        [pair for pair in pairs if all(word_counts[word] == pair_counts[pair] for word in pair)]
        for pairs in pairs_by_text
    ]


def _list_upper_case_runs(text: str) -> list[list[str]]:
    """List the words of each upper-case run that is short enough to be a name."""
    runs = (match.captures("word") for match in _UPPER_CASE_RUN.finditer(text))
    return [words for words in runs if len(words) <= _MAX_NAME_WORDS]


def _are_particular_to_texts(words_by_text: Sequence[set[str]]) -> bool:
    """Return whether nearly every rare word of `words_by_text` is in one text only."""
    text_counts = Counter(chain(*words_by_text)).values()
    rare_counts = [count for count in text_counts if count <= MAX_RARE_NAME_TEXT_COUNT]
    recurring_count = sum(count > 1 for count in rare_counts)
    return recurring_count <= _MAX_PRIVATE_RECURRENCE * len(rare_counts)
