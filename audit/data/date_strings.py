"""Dates written out, in any order of day and month and with month names in many languages."""

import re
from functools import cache

import pandas as pd
from dateutil.parser import parserinfo

from audit.core.errors import InputError
from audit.data.columns import stripped

_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\b\.?)?"
_NUMERIC = r"(?:^|[^\d/.-])(\d{1,2})([-/. ])+(\d{1,2})[-/., ]+(\d{4}|\d\d)\b"
_YEAR_FIRST = r"\d{4}[-/. ]+\d{1,2}[-/. ]"
_WITH_YEAR = r"\d{4}|\d+\D+\d+\D+\d\d\b|\d\W*[A-Za-z]{3,}\W*\d\d\b|[A-Za-z]{3}\W*\d+[a-z]*\W+\d\d\b"
_NAMED_MONTH = re.compile(
    r"(?:\D*\s)?(\d{1,2})(?:er|º|\.)?(?: de)?[-/ ]+([^\W\d]{3,})\.?(?: del?)?[-/, ]+(\d{4}|\d\d)"
    rf"(?:\D+({_TIME}(?: ?[-+][\d:]+)?))?\D*"
)
_PLACEHOLDER = (
    r"(?i)(?:[-–—?.]+|0|none|unknown|undated|(?:000[01]|[29]999)[-/.].*"
    r"|\d\d?[-/.]\d\d?[-/.](?:000[01]|[29]999)\b.*|00?[-/.]00?[-/.].*)"
)
# No two of these give one name to different months, as Polish and Croatian do.
_LANGUAGES = "en es pt fr de it nl sv da nb pl tr ru uk id ro el".split()


def written_dates(values: pd.Series) -> pd.Series:
    """Trimmed strings, missing where a value is blank or stands for "no date"."""
    strings = stripped(values).reset_index(drop=True)
    return strings.mask(_where(strings.str.fullmatch(_PLACEHOLDER)))


def _where(matches: pd.Series) -> pd.Series:
    return matches.fillna(False).astype(bool)


def _without_time(strings: pd.Series) -> pd.Series:
    return strings.str.replace(rf"{_TIME}(?: ?[-+]\d\d:?\d\d\b)?", " ", regex=True)


def parse_dates(strings: pd.Series, day_first: bool | None) -> list[pd.Series]:
    """Timestamps in UTC, in parts that keep the index. What is no date is missing from all."""
    iso = pd.to_datetime(strings, format="ISO8601", utc=True, errors="coerce")
    # pandas reads "now" as a date, and gives "May" or "10:30" a year of its own choosing.
    parts = [iso[_where(strings.str.match(r"\d{4}"))].dropna()]
    rest = _plain(strings.dropna().drop(parts[0].index))
    rest = rest[_where(_without_time(rest).str.contains(_WITH_YEAR))]
    day_first = bool(day_comes_first(rest, day_first))
    # dayfirst would also swap month and day in 2014/02/03, so those are read apart.
    year_first = _where(_without_time(rest).str.contains(_YEAR_FIRST))
    for part, swap in ((rest[year_first], False), (rest[~year_first], day_first)):
        parts.append(pd.to_datetime(part, format="mixed", dayfirst=swap, utc=True, errors="coerce"))
    return parts


def _plain(strings: pd.Series) -> pd.Series:
    """Rewrite the spellings that pandas refuses or misreads."""
    for spelling, plain in (
        (r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3 "),
        (r"^([A-Za-z]{3,9})(?:-| ?')(\d\d)$", r"1 \1 \2"),
        (r"^(\d\d?)[-/.](\d{4})$", r"\2-\1-01"),
        # Zones share names (CST, IST), so the time is taken as written unless an offset follows.
        (r"(?:GMT|UTC)([-+]\d[\d:]*)(?: \(.*\))?", r"\1"),
        (rf"({_TIME}) (?:[A-Z]{{1,3}}T|MSK|MES?Z)\b", r"\1"),
    ):
        strings = strings.str.replace(spelling, plain, regex=True)
    return strings.map(_in_english).astype("string")


def _in_english(date: str) -> str:
    if (found := _NAMED_MONTH.fullmatch(date)) and (month := _english_month(found[2].lower())):
        return f"{found[1]} {month} {found[3]} {found[4] or ''}"
    return date


@cache
def _english_month(name: str) -> str | None:
    """For a month's name in another language."""
    if parserinfo().month(name):
        return None
    import dateparser  # takes a moment to load, and few files need it

    settings = {"PARSERS": ["absolute-time"], "STRICT_PARSING": True}
    date = dateparser.parse(f"15 {name} 2000", languages=_LANGUAGES, settings=settings)
    return parserinfo.MONTHS[date.month - 1][0] if date else None


def _numeric_parts(strings: pd.Series) -> pd.DataFrame:
    dates = _without_time(strings[~_where(strings.str.match(r"\d{4}"))])
    parts = dates.str.extract(_NUMERIC).dropna()
    return parts.set_axis(["first", "mark", "second", "last"], axis="columns")


def refuse_short_year_first(strings: pd.Series) -> None:
    """24-01-15 may be in 2024 or 2015. It is read as the latter only if the column bears it out."""
    parts = _numeric_parts(strings)
    if parts.empty or not (parts[["first", "second", "last"]].map(len) == 2).all(axis=None):
        return
    first, second, last = (parts[name].astype(int) for name in ("first", "second", "last"))
    if second.max() > 12 or not last.between(1, 31).all():
        return
    like_iso = (parts["mark"] == "-").all() and first.nunique() <= 10
    if like_iso or first.nunique() < last.nunique() or first.max() > 31:
        raise InputError(
            f"In column {strings.name!r}, {strings[parts.index[0]]!r} may start or end with the "
            "year. Write years with four digits. If the year is last, you can instead set "
            "day_first to true or false (--day-first or --no-day-first)."
        )


def day_comes_first(strings: pd.Series, stated: bool | None) -> bool | None:
    parts = _numeric_parts(strings)
    first, second = parts["first"].astype(int), parts["second"].astype(int)
    days_lead, months_lead = (first > 12).any(), (second > 12).any()
    if (days_lead and (months_lead or stated is False)) or (months_lead and stated):
        example = strings[parts.index[(second if stated else first) > 12][0]]
        raise InputError(
            f"Column {strings.name!r} does not keep one order of day and month: see {example!r}."
        )
    if days_lead or months_lead:
        return bool(days_lead)
    if stated is None and len(differ := parts.index[first != second]):
        raise InputError(
            f"In column {strings.name!r}, {strings[differ[0]]!r} may start with the day or the "
            "month. Set day_first to true or false (--day-first or --no-day-first)."
        )
    return stated
