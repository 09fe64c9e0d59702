import numpy as np
import pandas as pd
import pytest

import audit
from audit.data.dates import DateFormat, day_name


def names(values, day_first=None):
    written = pd.Series(values)
    days = DateFormat.of(written, day_first)(written)
    return [None if np.isnan(day) else day_name(day) for day in days]


@pytest.mark.parametrize(
    "values",
    [
        ["2014-02-28", "2014-03-01T10:00:00.123+01:00"],
        ["28-Feb-14", "1-Mar-14"],
        ["02 28, 2014", "03 1, 2014"],
        ["Fri Feb 28 20:19:24 +0000 2014", "Sat Mar 01 01:00:00 +0000 2014"],
        ["28/02/2014", "01/03/2014"],
        ["28.02.14 10:30", " 1.3.14 09:00 "],
        ["2/28/2014 1:00 PM", "3/1/2014"],
        ["February 28, 2014", "2014/03/01"],
        ["Fri 28/02/2014", "Sat 01/03/2014"],
        ["09:15 28/02/2014", "9:15 PM 01/03/2014"],
        ["Fri Feb 28 20:19:24 EST 2014", "Sat Mar 01 01:00:00 CEST 2014"],
        ["Fri Feb 28 2014 23:30:00 GMT+0100 (CET)", "Sat, 01 Mar 2014 01:00:00 GMT"],
        ["viernes, 28 de febrero de 2014", "1 de marzo de 2014, 10:30"],
        ["28 février 2014", "1er mars 2014"],
        ["28. Februar 2014", "1. März 2014"],
        ["28 февраля 2014 г.", "1 марта 2014 г."],
        ["2014年2月28日", "2014年3月1日 10:30"],
        [20140228101500, 20140301101500],
        [41698, 41699.5],
        [20140228, 20140301],
        ["1393590000", "1393670000"],
        [1393590000000, 1393670000000],
        list(pd.to_datetime(["2014-02-28", "2014-03-01"])),
    ],
    ids=str,
)
def test_dates_as_people_write_them(values):
    written = pd.Series([*values, None])
    *days, blank = DateFormat.of(written)(written)
    assert list(map(day_name, days)) == ["2014-02-28", "2014-03-01"]
    assert np.isnan(blank)


def test_bare_years_and_ambiguous_dates():
    years, vague = pd.Series([1996, 2014]), pd.Series(["01/02/2024", "03/04/2024"])
    assert [day_name(each)[:4] for each in DateFormat.of(years)(years)] == ["1996", "2014"]
    assert day_name(DateFormat.of(vague, day_first=True)(vague)[0]) == "2024-02-01"
    for values, message in (
        (vague, "day_first"),
        (["13/01/2024", "01/13/2024"], "one order"),
        (["2024-01-01", "soon"], "'soon'"),
        (["10:30", "now"], "not dates"),
    ):
        with pytest.raises(audit.InputError, match=message):
            DateFormat.of(pd.Series(values))(pd.Series(values))


@pytest.mark.parametrize(
    "values",
    [
        [201402, 201411],
        ["Feb-14", "Nov-14"],
        ["02/2014", "11/2014"],
        ["02.2014", "11.2014"],
        ["February 2014", "2014-11"],
    ],
    ids=str,
)
def test_months(values):
    assert names(values) == ["2014-02-01", "2014-11-01"]


@pytest.mark.parametrize(
    "values",
    [
        [20140228, 0],
        [20140228, 99991231],
        [1393590000, 0],
        [41698, 0],
        ["20140228", "00000000"],
        ["2014-02-28", "9999-12-31"],
        ["2014-02-28", "0001-01-01T00:00:00"],
        ["2014-02-28", "0000-00-00 00:00:00"],
        ["2014-02-28", "1900-01-01"],
        ["2014-02-28", "1970-01-01"],
        ["2014-02-28", "-"],
        ["02/28/2014", "31/12/9999"],
        np.array(["2014-02-28", "9999-12-31"], dtype="datetime64[s]"),
    ],
    ids=str,
)
def test_placeholders_are_undated(values):
    assert names(values) == ["2014-02-28", None]


def test_a_default_date_among_others_of_its_time_is_real():
    assert names(["1969-06-01", "1970-01-01"]) == ["1969-06-01", "1970-01-01"]
    assert None not in names([0, 1, 2])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["14-02-28", "14-03-01"], "start or end with the year"),
        (["14/02/28", "14/03/01"], "start or end with the year"),
        ([28022014, 1032014], "order of day, month and year"),
        ([140228, 140301], "order of day, month and year"),
        ([20140228, 20140231], "not dates"),
        (["Feb 28 10:30", "Mar 1 11:00"], "not dates"),
        (["Mon 01/02/2014", "Tue 03/04/2014"], "day_first"),
    ],
    ids=str,
)
def test_dates_that_could_be_misread_are_refused(values, message):
    with pytest.raises(audit.InputError, match=message):
        names(values)


def test_day_first_settles_a_short_year():
    assert names(["14-02-28", "14-03-01"], day_first=True) == ["2028-02-14", "2001-03-14"]


@pytest.mark.parametrize("scale", [0.5, 1, 86_400])
@pytest.mark.parametrize("shift", [-20_000, -100, 0, 200, 900, 9_900, 20_000])
def test_any_count_of_time_keeps_its_order(shift, scale):
    counts = pd.Series((np.arange(1, 366) + shift) * scale)
    assert (np.diff(DateFormat.of(counts)(counts)) > 0).all()
