"""A file is read whole or not at all, and a format that is not read is named."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import regspec
from regspec import DataError

FRAME = pd.DataFrame({"Y": np.arange(40) / 7, "S": np.arange(40.0) % 3, "TOWN": ["Faro", "Porto"] * 20})
LABELS = {"variable_value_labels": {"S": {0: "Low", 1: "Mid", 2: "High"}}}
WRITERS = {
    "Stata 15": partial(pyreadstat.write_dta, **LABELS),
    "Stata 12": partial(pyreadstat.write_dta, version=12, **LABELS),
    "Stata 8": partial(pyreadstat.write_dta, version=8, **LABELS),
    "SPSS": partial(pyreadstat.write_sav, **LABELS),
    "SPSS with short rows": partial(pyreadstat.write_sav, row_compress=True),
    "compressed SPSS": partial(pyreadstat.write_sav, compress=True),
    "portable SPSS": pyreadstat.write_por,
    "transport 5": partial(pyreadstat.write_xport, file_format_version=5),
    "transport 8": pyreadstat.write_xport,
    "Parquet": pd.DataFrame.to_parquet,
}


@pytest.fixture
def written(tmp_path):
    def write(kind, frame=FRAME, **options):
        WRITERS[kind](frame, tmp_path / "written", **options)
        return (tmp_path / "written").read_bytes()

    return write


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_was_cut_short_is_an_error_or_has_lost_nothing(kind, written, saved, contents):
    content = written(kind)
    whole = contents(saved(content))
    assert len(whole["Y"]) == 40
    for length in range(len(content) - 1, 100, -13):
        # Version 5 does not count its rows, so it cannot show a cut between both two rows and two records.
        if kind == "transport 5" and length % 80 == 0:
            continue
        try:
            table = saved(content[:length])
        except DataError:
            continue
        assert contents(table) == whole, length


def test_a_transport_file_that_ends_inside_a_row_is_an_error(written, saved):
    with pytest.raises(DataError, match="cut short"):
        saved(written("transport 5")[:-160])


@pytest.mark.parametrize("kind", ["transport 5", "transport 8"])
def test_sheet_chooses_a_member_of_a_transport_file(kind, written, saved, listed):
    first = written(kind, table_name="VISITS")
    second = written(kind, pd.DataFrame({"Z": [1.0, 2, 3]}), table_name="DOSES")
    for library in (first + second[240:], first + second):
        with pytest.raises(DataError, match=r"VISITS and DOSES.*sheet="):
            saved(library)
        assert saved(library, sheet="visits").n_rows == 40
        assert listed(saved(library, sheet=2).column("Z")) == [1, 2, 3]
    with pytest.raises(DataError, match="only the member VISITS"):
        saved(first, sheet="DOSES")


@pytest.mark.parametrize("kind", WRITERS)
def test_na_works_in_every_kind_of_file(kind, written, saved, listed):
    table = saved(written(kind), na=("1", "Faro"))
    assert listed(table.column("Y"))[6:9] == pytest.approx([6 / 7, None, 8 / 7])
    assert listed(table.column("TOWN"))[:2] == [None, "Porto"]
    assert listed(table.column("S"))[1] is None


def test_na_works_in_a_folder_of_parquet(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    assert (
        regspec.run(f'data = table("{tmp_path.as_posix()}", na="Faro")\nm: Y ~ 1 | rows=(!is.na(TOWN))')[
            "m"
        ].n
        == 20
    )


@pytest.mark.parametrize("kind", ["Stata 15", "SPSS"])
def test_text_that_cannot_be_decoded_blocks_only_its_own_column(kind, written, saved, listed):
    table = saved(written(kind).replace(b"Faro", b"F\xe1ro"))
    assert listed(table.column("S"))[:3] == ["Low", "Mid", "High"]
    with pytest.raises(DataError, match=r"TOWN.*encoding="):
        table.column("TOWN")


def test_a_transport_file_may_be_in_windows_1252(written, saved):
    assert saved(written("transport 5").replace(b"Faro", b"F\xe1ro")).column("TOWN").levels == (
        "Fáro",
        "Porto",
    )


def test_a_parquet_column_that_pandas_cannot_hold_blocks_only_itself(tmp_path):
    odd = pa.array([1, 2, 3], pa.timestamp("s", "Nowhere/Town"))
    pq.write_table(
        pa.table({"y": [1.0, 2, 4], "odd": odd, "lists": [[1], [], [2, 3]]}), tmp_path / "a.parquet"
    )
    assert regspec.fit("y ~ 1", tmp_path / "a.parquet").n == 3
    with pytest.raises(DataError, match="Column odd cannot be read"):
        regspec.fit("y ~ odd", tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("@relation plots\n@attribute x numeric\n@attribute y numeric\n@data\n1,3\n2,5\n", "ARFF"),
        ("% Plots\r\n%\r\n\r\n@RELATION plots\r\n@DATA\r\n1,3\r\n", "ARFF"),
        ('[\n {"x": 1, "y": 3},\n {"x": 2, "y": 5}\n]', "JSON"),
        ('{"x": 1, "y": 3}\n{"x": 2, "y": 5}\n', "JSON"),
        ("<html><table><tr><td>1</td></tr></table></html>", "HTML"),
        ('<?xml version="1.0"?>\n<Workbook/>', "XML"),
        (b"SQLite format 3\0" + bytes(99), "SQLite"),
        (pickle.dumps([1]), "pickle"),
    ],
)
def test_a_format_that_is_not_read_is_named(content, name, saved):
    with pytest.raises(DataError, match=f"{name}.*cannot read"):
        saved(content)
