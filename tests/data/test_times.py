"""Dates and durations are known by the kind of their format, and are never mistaken for plain numbers."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from regspec import DataError, fit
from regspec.data.options import FileOptions
from regspec.data.sources import read

# 1 July 2021, as each program counts it.
DAY = (datetime.date(2021, 7, 1) - datetime.date(1970, 1, 1)).days
SINCE_1960 = (datetime.date(2021, 7, 1) - datetime.date(1960, 1, 1)).days
SPSS_SECONDS = (datetime.date(2021, 7, 1) - datetime.date(1582, 10, 14)).days * 86_400
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


def cases(suffix, formats, stored, kind, days):
    return [(suffix, format, stored, kind, days) for format in formats.split()]


@pytest.mark.parametrize(
    ("suffix", "format", "stored", "kind", "days"),
    [
        *cases("dta", "%td %tdDD/NN/CCYY %-tdMon_dd,_CCYY %d %dD_m_Y", SINCE_1960, "date", DAY),
        *cases("dta", "%tc %tcCCYY-NN-DD_HH:MM %tcHH:MM", (SINCE_1960 + 0.5) * 864e5, "date", DAY + 0.5),
        *cases("dta", "%tC", SINCE_1960 * 864e5 + 27_000, "date", DAY),
        *cases("dta", "%tm %tmMon_CCYY", 61 * 12 + 6, "date", DAY),
        *cases("dta", "%tq", 61 * 4 + 2, "date", DAY),
        *cases("dta", "%th", 61 * 2 + 1, "date", DAY),
        *cases("dta", "%tw", 61 * 52 + 26, "date", DAY + 1),
        *cases("dta", "%tm", -1, "date", -3_653 - 31),
        *cases("dta", "%tcHH:MM:SS %tchh:MM_am", 36 * 36e5, "number", 1.5),
        *cases("dta", "%ty %tg %9.0g", 2021, "number", 2021),
        *cases("sav", "DATE9 ADATE10 EDATE8 JDATE7 SDATE10 MOYR8 QYR6 WKYR10", SPSS_SECONDS, "date", DAY),
        *cases("sav", "DATETIME22.1 YMDHMS19", SPSS_SECONDS + 43_200, "date", DAY + 0.5),
        *cases("sav", "TIME8 TIME12.3 DTIME11 MTIME8", 36 * 3_600, "number", 1.5),
        *cases("sav", "WKDAY3 MONTH3 F8.2", 3, "number", 3),
        *cases("xpt", "MONYY7. DATE11. YYMMDDN8. YYQ6. WORDDATE18. E8601DA10.", SINCE_1960, "date", DAY),
        *cases("xpt", "DATETIME21.2 DTDATE9. E8601DT19. TOD8.", SINCE_1960 * 86_400, "date", DAY),
        *cases("xpt", "TIME10. HHMM5. MMSS8. TOD8.", 36 * 3_600, "number", 1.5),
        *cases("xpt", "BEST12. DOLLAR8.2 DAYSFMT4.", 3, "number", 3),
    ],
)
def test_the_kind_of_a_format_decides(suffix, format, stored, kind, days, tmp_path, listed):
    WRITERS[suffix](pd.DataFrame({"t": [stored, np.nan]}), tmp_path / "a", variable_format={"t": format})
    table = read(tmp_path / "a")
    assert (table.type_of("t").kind, listed(table.column("t"))) == (kind, [days, None])


def test_a_date_out_of_range_blocks_only_a_spec_that_uses_it(tmp_path):
    frame = pd.DataFrame({"y": [1.0, 2, 4], "t": [0, 1e30, 1]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format={"t": "%td"})
    assert fit("y ~ 1", tmp_path / "a.dta").n == 3
    with pytest.raises(DataError, match="out of range at row 2"):
        fit("y ~ t", tmp_path / "a.dta")


@pytest.mark.parametrize(
    "text", ["2021-07", "2021/07", "7/2021", "2021m7", "Jul 2021", "JUL2021", "2021 July"]
)
def test_a_month_is_its_first_day(text, saved, listed):
    assert listed(saved(f"y,t\n1,{text}\n2,1970-02\n").column("t")) == [DAY, 31]
    assert (
        fit(f'y ~ 1 | rows=(t >= "{text}")', {"y": [1, 2, 4, 8], "t": ["2021-06", *["2021-07"] * 3]}).n == 3
    )


@pytest.mark.parametrize("texts", [["2010-11", "2011-12"], ["2011/12", "2012/13"], ["Nov-22", "Dec-22"]])
def test_a_season_is_a_label(texts):
    assert read({"t": texts}).type_of("t").kind == "label"


def test_months_put_rows_in_order():
    months = pd.period_range("2022-07", periods=12, freq="M")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["y", "x"])
    shuffled = frame.assign(month=months.strftime("%b %Y"), number=range(12)).sample(frac=1, random_state=1)
    by_month, by_number = (
        fit(f"y ~ x | order={name} | validate=holdout(0.25)", shuffled) for name in ("month", "number")
    )
    pd.testing.assert_frame_equal(by_month.validation.metrics, by_number.validation.metrics)


@pytest.mark.parametrize(
    "cells",
    [
        ["6:00:00", "36:00:00"],
        ["0 days 06:00:00", "1 days 12:00:00"],
        [datetime.time(6), "1 day, 12:00:00"],
        pd.to_timedelta([6, 36], unit="h"),
    ],
)
def test_a_duration_is_a_number_of_days(cells, listed):
    table = read({"stay": cells})
    assert listed(table.column("stay")) == [0.25, 1.5]
    assert listed(table.column_like("stay", table.type_of("stay"))) == [0.25, 1.5]
    assert table.notes == ["Column stay holds durations, read as days."]


DATED = {
    "y": [2.0, 1, 5, 4, 9],
    "packed": [20200301, 20200901, 20210201, 20210501, 20220101],
    "seen": ["2020-03-01", "2020-09-01", "2021-02-01", "2021-05-01", "2022-01-01"],
    "born": ["2020-02-01"] * 5,
}


@pytest.mark.parametrize(
    "condition",
    [
        'packed >= "2021-01-01"',
        'as.Date("2021-01-01") < packed',
        'packed + 1 >= "Jan 2021"',
        'packed %in% c("2021-02-01")',
        "seen > packed",
        'seen >= "2021"',
        "seen + 7 >= 2021",
        'seen - born > "2021-01-01"',
    ],
)
def test_a_date_is_not_compared_with_a_plain_number(condition):
    with pytest.raises(DataError, match=r"plain numbers|is a number"):
        fit(f"y ~ 1 | rows=({condition})", DATED)


@pytest.mark.parametrize(
    "condition",
    ["seen - born > 300", "seen > born + 300", "as.numeric(seen) > 18600", "seen >= median(seen)"],
)
def test_dates_may_be_calculated_with(condition):
    assert fit(f"y ~ 1 | rows=({condition})", DATED).n == 3


@pytest.mark.parametrize("source", ["a.parquet", ""], ids=["whole", "in parts"])
def test_a_distant_int96_time_does_not_overflow(source, tmp_path):
    ends = pa.array(
        [datetime.datetime(year, 12, 31) for year in (1500, 2022, 2023, 9999)], pa.timestamp("ms")
    )
    table = pa.table({"y": [1.0, 2, 4, 9], "end": ends})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert fit('y ~ 1 | rows=(end > "2021-01-01")', tmp_path / source).coef.iloc[0] == pytest.approx(5)


@pytest.mark.parametrize("mark", ["-9", "Refused"])
@pytest.mark.parametrize(("suffix", "format"), [("dta", "%td"), ("dta", "%tm"), ("sav", "DATE9")])
def test_na_names_a_labelled_code_among_dates(suffix, format, mark, tmp_path):
    WRITERS[suffix](
        pd.DataFrame({"y": [1.0, 2, 4], "seen": [700.0, -9, 701], "born": [5.0, -9, 6]}),
        tmp_path / "a",
        variable_format={"seen": format, "born": format},
        variable_value_labels={"seen": {-9: "Refused"}},
    )
    table = read(tmp_path / "a", FileOptions(na=(mark,)))
    assert np.isnan(table.column("seen")).tolist() == [False, True, False]
    assert not np.isnan(table.column("born")).any()
    assert any("Refused" in note for note in fit("y ~ seen", tmp_path / "a").notes)


def test_parts_may_not_mix_dates_with_plain_numbers(tmp_path):
    frame = pd.DataFrame({"y": [1.0, 2, 4], "seen": [22_000.0, 22_001, 22_002]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format={"seen": "%td"})
    pyreadstat.write_dta(frame, tmp_path / "b.dta")
    with pytest.raises(DataError, match="dates in some parts"):
        fit("y ~ seen", tmp_path)
