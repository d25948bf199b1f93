import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from regspec.data import store
from regspec.data.options import FileOptions
from regspec.data.sources import read
from regspec.errors import DataError

COLUMNS = {
    "x": [1.5, None, 3.0],
    "n": [1, 2, None],
    "g": ["b", None, "a"],
    "flag": [True, False, None],
    "day": [datetime.date(1970, 1, 3), None, datetime.date(1969, 12, 31)],
    "moment": [datetime.datetime(1970, 1, 1, 12), None, datetime.datetime(1970, 1, 2)],
    "wait": [datetime.timedelta(hours=6), None, datetime.timedelta(days=2)],
    "price": [Decimal("1.25"), None, Decimal("2.50")],
    "nothing": [None, None, None],
}
EXPECTED = {
    "x": [1.5, None, 3],
    "n": [1, 2, None],
    "g": ["b", None, "a"],
    "flag": ["True", "False", None],
    "day": [2, None, -1],
    "moment": [0.5, None, 1],
    "wait": [0.25, None, 2],
    "price": [1.25, None, 2.5],
}
SOURCES = {
    "dict": lambda: COLUMNS,
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "Arrow-backed": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pyarrow": lambda: pa.table(COLUMNS),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "dict of polars series": lambda: pl.DataFrame(COLUMNS).to_dict(),
    "dict of Arrow arrays": lambda: {name: pa.array(values) for name, values in COLUMNS.items()},
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_frame_gives_the_same_columns(kind, contents, listed):
    table = read(SOURCES[kind]())
    assert contents(table) == EXPECTED
    assert listed(table.labels("n")) == ["1", "2", None]
    assert table.type_of("flag").kind == "boolean"
    assert table.checksum() == read(SOURCES[kind]()).checksum()
    for name, values in EXPECTED.items():
        assert listed(table.column_like(name, table.type_of(name))) == values


def test_the_input_is_never_modified(contents):
    frame = pd.DataFrame({" x ": [1.0, np.nan], "g": [" porto", "NA"], "n": ["1,5", "-"]})
    before = frame.copy(deep=True)
    contents(read(frame))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"g": pd.Categorical(["low", "NA", None, "LOW"], ["NA", "low", "LOW"], ordered=True)}),
        pl.DataFrame({"g": pl.Series(["low", "NA", None, "LOW"], dtype=pl.Enum(["NA", "low", "LOW"]))}),
        pa.table({"g": pa.DictionaryArray.from_arrays([1, 0, None, 2], ["NA", "low", "LOW"], ordered=True)}),
    ],
)
def test_declared_categories_are_taken_as_they_are(frame):
    column = read(frame).column("g")
    assert (column.levels, column.codes.tolist(), column.ordered) == (
        ("NA", "low", "LOW"),
        [1, 0, -1, 2],
        True,
    )


def test_categories_with_no_declared_order_are_sorted_and_keep_their_gaps(listed):
    column = read(pl.DataFrame({"g": pl.Series(["b", None, "a"], dtype=pl.Categorical)})).column("g")
    assert (column.levels, listed(column)) == (("a", "b"), ["b", None, "a"])


def test_categories_of_numbers_are_labels_and_never_identifiers():
    table = read(pd.DataFrame({"g": pd.Categorical(np.arange(30.0))}))
    assert table.column("g").levels[:2] == ("0", "1")
    assert table.excluded("g") is None


def test_text_gets_the_care_that_a_file_gets(contents):
    table = read({"x": [" 1.234", "NA", 2.345], "g": ["a ", " ", "a"]})
    assert contents(table) == {"x": [1.234, None, 2.345], "g": ["a", None, "a"]}
    assert "read as numbers" in table.notes[0]
    with pytest.raises(DataError, match=r'"oops" at row 3 \(index c\)'):
        read(pd.DataFrame({"x": [1, 2, "oops"]}, index=list("abc"))).column("x")


def test_dates_are_spelt_as_dates_at_any_resolution():
    table = read({"t": np.array(["1970-01-02", "1970-01-02T06:00"], "datetime64[ns]")})
    assert table.labels("t").levels == ("1970-01-02", "1970-01-02 06:00:00")


def test_a_time_zone_is_taken_to_utc(listed):
    assert listed(read({"t": pd.to_datetime(["1970-01-01 18:00-06:00"])}).column("t")) == [1]


def test_names_need_not_be_strings_nor_the_index_unique():
    table = read(pd.DataFrame([[1, 2, 3], [4, 5, 6]], columns=[0, "x", ("mass", "mean")], index=[7, 7]))
    assert table.names == ("0", "x", "mass_mean")
    assert table.index.tolist() == [7, 7]


def test_finding_a_column():
    table = read({"Dose ": [1], "age": [2], "AGE": [3], "regia\u0303o": [4]})
    assert [table.find(name) for name in ("dose", "AGE", "região")] == ["Dose ", "AGE", "regia\u0303o"]
    assert table.has("DOSE") and not table.has("dosage")
    with pytest.raises(DataError, match="could mean 'age' or 'AGE'"):
        table.find("Age")
    with pytest.raises(DataError, match=r"no column dosage.*Did you mean Dose"):
        table.find("dosage")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("batch", [4, 32])
def test_plain_numbers_are_copied_in_any_order(order, batch, monkeypatch):
    monkeypatch.setattr(store, "GATHERED_CELLS", 0)
    monkeypatch.setattr(store, "FEWEST_BATCH_COLUMNS", batch)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        np.asarray(rng.normal(size=(600, 6)), order=order), columns=list("abcdef"), copy=False
    )
    frame.insert(2, "count", rng.integers(9, size=600))
    frame.insert(4, "g", "label")
    frame["single"], frame["empty"], frame["flag"] = np.float32(0.5), np.nan, True
    frame["gap"] = np.r_[np.nan, np.ones(599)]
    table = read(frame)
    assert table.plain == {*"abcdef", "count", "single", "gap"}
    for names in ([name for name in frame if name in table.plain], ["f", "a", "b", "b", "count"], []):
        out = np.zeros((600, len(names) + 1), order="F")
        table.copy_numbers(names, out[:, 1:])
        np.testing.assert_array_equal(out[:, 1:], frame[names].to_numpy(float))


def test_sparse_columns_stay_sparse(listed):
    dense = np.array([[0, 2.5], [3, 0], [0, 0]])
    frame = pd.DataFrame(
        {name: pd.arrays.SparseArray(dense[:, k], fill_value=0) for k, name in enumerate("ab")}
    )
    frame["dummy"] = pd.get_dummies(pd.Series(["u", "v", "u"]), sparse=True)["u"]
    frame["gaps"] = pd.arrays.SparseArray([1, np.nan, 2])
    table = read(frame)
    assert table.sparse == {"a", "b"}
    matrix = table.sparse_numbers(["b", "a"])
    assert (matrix.format, matrix.nnz) == ("csc", 2)
    np.testing.assert_array_equal(matrix.toarray(), dense[:, ::-1])
    assert listed(table.column("gaps")) == [1, None, 2]
    assert listed(table.column("dummy")) == ["True", "False", "True"]


def test_the_checksum_follows_the_contents():
    sources = [{"x": [1.0, 2.0]}, {"x": [2.0, 1.0]}, {"y": [1.0, 2.0]}, {"x": ["a", "b"]}, {"x": ["a", "c"]}]
    assert len({read(source).checksum() for source in sources}) == len(sources)


def test_single_values_make_one_row(contents):
    assert contents(read({"x": 2, "g": "abc"})) == {"x": [2], "g": ["abc"]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "x has 2 values and y has 1"),
        ({"x": np.ones((2, 2))}, "one dimension"),
        ({"x": {1, 2}}, "one dimension"),
        ({"x": [[1], [2]]}, "one number or label"),
        (pl.DataFrame({"x": [[1], [2]]}), "one number or label"),
        ({"x": [1j, 2]}, "complex"),
        ({"x": ["1,234", "2,345"]}, "Convert it"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], index=[1, 0])}, "different indexes"),
        (np.ones((2, 2)), "not ndarray"),
        (None, "not NoneType"),
        (pl.LazyFrame({"x": [1]}), "Collect it"),
    ],
)
def test_what_is_no_table_is_refused(source, message, contents):
    with pytest.raises(DataError, match=message):
        contents(read(source))


def test_file_options_are_not_ignored():
    with pytest.raises(DataError, match="na= cannot be used with a data frame"):
        read({"x": [1]}, FileOptions(na=("1",)))
