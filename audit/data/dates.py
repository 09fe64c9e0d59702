"""Dates as people write them, to days since 1970."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.columns import to_numbers
from audit.data.date_strings import (
    day_comes_first,
    parse_dates,
    refuse_short_year_first,
    written_dates,
)

# For each way of counting time: the count at the start of 1970, and a unit's length in days.
_UNITS = {
    "years": (1970 - 1 / 365.2425, 365.2425),
    "excel": (25_569, 1),
    **{unit: (0, 1000.0**-power / 86_400) for power, unit in enumerate(("s", "ms", "us", "ns"))},
}
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_OTHER_ORDERS = {6: ("%y%m%d", "%d%m%y", "%m%d%y"), 8: ("%d%m%Y", "%m%d%Y")}
_NO_NUMBER = (0, -1, 9999, 999_999, 99_999_999, 999_912, 99_991_231, 10_101)
# What databases and spreadsheets put for "no date". Beside other dates of their time they are real.
_DEFAULT_DAYS = np.array(
    ["1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "2099-12-31"],
    dtype="datetime64[D]",
).astype(float)
_NEAR_DAYS = 11 * 365
_EARLIEST, _LATEST = np.array(["1000", "2201"], dtype="datetime64[D]").astype(float)


@dataclass(frozen=True)
class DateFormat:
    """How a column writes dates. It is settled once, so that every batch is read alike."""

    day_first: bool | None = None
    unit: str | None = None
    """For numbers: a key of `_UNITS`, or a value of `_COMPACT`."""
    blank_numbers: tuple[int, ...] = ()
    blank_days: tuple[float, ...] = ()

    @classmethod
    def of(cls, values: pd.Series, day_first: bool | None = None) -> "DateFormat":
        distinct = values.drop_duplicates()
        if _is_timed(values):
            form = cls()
        elif (numbers := _numbers(distinct)) is not None:
            numbers = numbers[np.isfinite(numbers)]
            real = numbers[~np.isin(numbers, _NO_NUMBER)]
            # Zero is a date like any other in a count of days or weeks.
            if len(real) and real.min() < 1000 and np.abs(real).max() < 1e5:
                return cls(day_first, "excel")
            low, high = real.min(initial=np.inf), real.max(initial=-np.inf)
            blanks = tuple(number for number in _NO_NUMBER if not low < number < high)
            form = cls(day_first, _unit(real, values.name), blanks)
        else:
            strings = written_dates(distinct)
            if day_first is None:
                refuse_short_year_first(strings)
            form = cls(day_comes_first(strings, day_first))
        hashes = pd.util.hash_pandas_object(distinct, index=False).to_numpy()
        some = distinct.iloc[np.argsort(hashes)]
        days = form(some.iloc[:: len(some) // 1000 + 1])
        others = days[~np.isin(days, _DEFAULT_DAYS)]
        alone = [day for day in _DEFAULT_DAYS if not (np.abs(others - day) < _NEAR_DAYS).any()]
        return replace(form, blank_days=tuple(alone))

    def __call__(self, values: pd.Series) -> Array:
        """Days since 1970, with NaN where the date is blank or a placeholder."""
        if _is_timed(values):
            stamps = values.dt.start_time if isinstance(values.dtype, pd.PeriodDtype) else values
            days = _days(pd.to_datetime(stamps, utc=True))
        else:
            codes, distinct = pd.factorize(values)
            days = np.append(self._read(pd.Series(distinct, name=values.name)), np.nan)[codes]
        is_date = (days >= _EARLIEST) & (days < _LATEST) & ~np.isin(days, self.blank_days)
        return np.where(is_date, days, np.nan)

    def _read(self, values: pd.Series) -> Array:
        strings = written_dates(values)
        if self.unit is None or (numbers := _numbers(values)) is None:
            days, present = np.full(len(values), np.nan), strings.notna().to_numpy()
            for stamps in parse_dates(strings, self.day_first):
                days[stamps.index] = _days(stamps)
        else:
            present = np.isfinite(numbers) & ~np.isin(numbers, self.blank_numbers)
            days = _from_numbers(np.where(present, numbers, np.nan), self.unit)
        if len(unread := strings[present & np.isnan(days)]):
            raise InputError(
                f"Column {values.name!r} has values that are not dates: {listing(unread)}."
            )
        return days


def _is_timed(values: pd.Series) -> bool:
    return pd.api.types.is_datetime64_any_dtype(values) or isinstance(values.dtype, pd.PeriodDtype)


def day_name(days: float) -> str:
    return str(np.datetime64(round(days * 86_400), "s").astype("datetime64[D]"))


def _days(stamps: pd.Series) -> Array:
    # pandas would subtract in nanoseconds, which end in 2262.
    moments = stamps.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def _numbers(values: pd.Series) -> Array | None:
    if pd.api.types.is_numeric_dtype(values):
        return to_numbers(values)
    strings = written_dates(values)
    # 03.2024 is a month and a year.
    return None if strings.str.fullmatch(r"\d\d?\.(?:19|20)\d\d").all() else to_numbers(strings)


def _from_numbers(numbers: Array, unit: str) -> Array:
    if unit in _UNITS:
        start, length = _UNITS[unit]
        return (numbers - start) * length
    digits = pd.Series(numbers).map("{:.0f}".format)
    return _days(pd.to_datetime(digits, format=unit, utc=True, errors="coerce"))


def _unit(numbers: Array, name: object) -> str:
    if not numbers.size:
        return "s"
    low, high = numbers.min(), np.abs(numbers).max()
    if low >= 1000 and high <= 2200:
        return "years"
    if high < 1e5:
        return "excel"
    width = len(f"{high:.0f}")
    if width in _COMPACT:
        years = _from_numbers(numbers, _COMPACT[width]) / 365.2425 + 1970
        valid = (years > (1700 if width <= 8 else 1900)) & (years < 2201)
        # Ten digits and more may also be Unix time, of which many look like such dates.
        if valid.all() or (width <= 8 and valid.mean() >= 0.5):
            return _COMPACT[width]
    digits = pd.Series(numbers).map(f"{{:0{width + width % 2}.0f}}".format)
    for order in _OTHER_ORDERS.get(width + width % 2, ()):
        if pd.to_datetime(digits, format=order, errors="coerce").dt.year.between(1900, 2200).all():
            raise InputError(
                f"Column {name!r} holds numbers, such as {high:.0f}, that do not show the order "
                "of day, month and year. Write them as 2024-01-31 or 20240131."
            )
    # Periods depend on the dates' order alone, so the unit only affects how they are named.
    return ("s", "ms", "us", "ns")[int(np.clip((np.log10(high) - 8) // 3, 0, 3))]
