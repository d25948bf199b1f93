"""No row is dropped and no value changed on a guess. Each answer is a count, a mean or an exact line."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import regspec
from regspec.errors import DataError

CHILDREN = "name,x,y\nAna,4,9\nBo,7,3\nCy,1,8\nDi,9,4\nEd,5,5\nFlo,2,7\n"


@pytest.fixture
def file_of(tmp_path):
    def write(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(text.encode())
        return path

    return write


@pytest.mark.parametrize(
    ("last", "n_rows"),
    [
        ("Total,28,36", 6),
        ("Grand total:,28,36\n\nSource: school records", 6),
        ("Mean,4.67,6", 6),
        ("Mean,4.7,6.0\nSD,3.01,2.37\nMin,1,3\nMax,9,9", 6),
        ("Max,3,6\nTotal,31,42", 7),
        ("Max,3,6", 7),
        ("Max,9,9", 7),
        ("Total,3,6", 7),
        ("Average,5.5,6.1", 7),
        ("Gus,28,36", 7),
        (",28,36", 7),
        ("Star Wars: A New Hope,3,6", 7),
        ("\nGus,3,", 7),
    ],
)
def test_a_summary_needs_its_label_and_its_arithmetic(last, n_rows, saved):
    assert saved(f"{CHILDREN}{last}\n").n_rows == n_rows


@pytest.mark.parametrize("last", ["Total,3,6", ",28,36"])
def test_half_a_total_is_kept_with_a_word(last, saved):
    assert saved(f"{CHILDREN}{last}\n").notes[0].startswith("Kept line 8")


def test_a_replicate_is_no_total(saved):
    assert saved("A,B,y\n-1,-1,3\n1,-1,5\n-1,1,4\n1,1,9\n1,1,8\n1,1,8.5\n").n_rows == 6


def test_subtotals_that_add_up_go_with_the_total(saved, listed):
    table = saved("g;y\na;1.000,5\nb;2\nNorth total;1.002,5\nc;4\nd;5\nSouth total;9\nTotal;1.011,5\n")
    assert listed(table.column("y")) == [1000.5, 2, 4, 5]


def test_a_label_that_once_adds_up_by_chance_is_only_a_label(saved):
    assert saved("g,y\nAverage,2\nGood,9\nPoor,1\nAverage,4\n").n_rows == 4


@pytest.mark.parametrize("spec", ["y ~ h", "y ~ . - answers"])
def test_an_unused_column_has_no_say_in_the_decimal_mark(spec, file_of):
    rows = [("1.500", 10, "1,4"), ("1.625", 11, "2,3"), ("1.750", 12, "1,3")]
    commas = file_of("h,y,answers\n" + "".join(f'{h},{y},"{answers}"\n' for h, y, answers in rows))
    np.testing.assert_allclose(regspec.fit(spec, commas).coef, [-2, 8])
    tabs = file_of("h\ty\tanswers\n" + "".join(f"{h}\t{y}\t{answers}\n" for h, y, answers in rows))
    with pytest.raises(DataError, match="decimal="):
        regspec.fit(spec, tabs)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ('g,x,answers\na,2.125,"1,2"\n', [4.25]),
        ("g,x,kids,cars\nb,1,none,none\na,2,1,1\na,3,2,1\n", [12, 4, 6]),
        (
            "g,x,z\n,cm,kg\na,1,1\n\nb,2,1\na,3,1\nTotal,6,3\nSource: us\n\n",
            [None, 2, None, 14, 6, None, None],
        ),
        ("g,x\nNA,1\nNA,\n", [22, None]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*training range")
def test_every_row_gets_its_prediction(new, expected, file_of):
    fit = regspec.fit("y ~ g + x", {"g": ["a", "a", "b", "NA"], "x": [1, 2, 1, 1], "y": [2, 4, 12, 22]})
    np.testing.assert_allclose(fit.predict(file_of(new)), np.array(expected, float))


@pytest.mark.parametrize(
    "labels",
    [
        ["1. No", "2. Yes"],
        ["1. <=Good", "2. >=Very Good"],
        ["1Fam"] * 30 + ["2fmCon", "Duplex"],
        ["1Story"] * 30 + ["1.5Fin", "1.5Unf", "2.5Fin", "2Story", "SLvl"],
        ["1A", "2A", "3A"],
        ["1 A", "2 A"],
        ["1b", "2b"],
        ["1 ABC", "2 ABC"],
        ["(1)", "(2)"],
        ["1 low"] * 30 + ["2 high"],
        ["1980s", "1990s"],
    ],
)
def test_text_that_can_be_a_label_is_one(labels, saved, listed):
    assert listed(saved("y,g\n" + "".join(f"1,{label}\n" for label in labels)).column("g")) == labels


@pytest.mark.parametrize("odd", [("AABB", "aabb"), ("AAA", "Aaa"), ("BRCA1", "Brca1"), ("RRYY", "rryy")])
@pytest.mark.parametrize("others", ["", "3,control\n"])
def test_case_is_kept_where_it_can_have_a_meaning(odd, others, saved):
    table = saved(f"y,g\n1,{odd[0]}\n2,{odd[1]}\n{others}")
    assert set(odd) <= set(table.labels("g").levels)
    with pytest.raises(DataError, match=r"factor\(g\)"):
        table.column("g")


def test_factor_keeps_labels_as_written(file_of):
    fit = regspec.fit("y ~ factor(v)", file_of("v,y\n3.1,1\n3.10,9\n3.50,5\n3.1,3\n"))
    np.testing.assert_allclose(fit.predict(file_of("v\n3.10\n3.1\n3.5\n")), [9, 2, 5])


def test_na_among_two_letter_codes(file_of):
    frame = pd.DataFrame({"region": ["NA", "NA", "EU", "EU", "AP", "AP"], "y": [1, 2, 3, 4, 6, 7]})
    path = file_of(frame.to_csv(index=False))
    assert regspec.fit("y ~ region", frame).n == 6
    with pytest.raises(DataError, match=r'"NA" at line 2.*na=none'):
        regspec.fit("y ~ region", path)
    for na, n in (("none", 6), ('"NA"', 4), ("[none, 7]", 5)):
        (fit,) = regspec.run(f'data = table("{path.as_posix()}", na={na})\nm: y ~ region\n').values()
        assert fit.n == n


def test_na_among_longer_codes_too(saved):
    with pytest.raises(DataError, match="na=none"):
        saved("y,g\n1,EU\n2,NA\n3,APAC\n").column("g")


def test_na_is_missing_among_other_labels(saved, listed):
    assert listed(saved("y,g\n1,Gd\n2,TA\n3,NA\n4,Ex\n").column("g")) == ["Gd", "TA", None, "Ex"]


def test_percentages_and_bare_numbers_do_not_mix(file_of):
    fit = regspec.fit("y ~ p", file_of("p,y\n10%,10\n20%,20\n30%,30\n"))
    np.testing.assert_allclose(fit.predict({"p": ["15%", None]}), [15, np.nan])
    for new in ({"p": [0.2]}, file_of("p\n20\n")):
        with pytest.raises(DataError, match="p held numbers in %"):
            fit.predict(new)


@pytest.mark.parametrize("years", [(1955, 1963, 1979), (1998, 2005), (1930, 1955, 1980, 2000), (2023, 2024)])
def test_two_digit_years_take_the_shortest_span(years, saved, listed):
    days = [(datetime.date(year, 3, 15) - datetime.date(1970, 1, 1)).days for year in years]
    table = saved("y,born\n" + "".join(f"1,15/03/{year % 100:02}\n" for year in years))
    assert listed(table.column("born")) == days
    first = saved(f"born\n15/03/{years[0] % 100}\n", named=["born"])
    assert listed(first.column_like("born", table.type_of("born"))) == days[:1]


def test_two_digit_years_after_training_on_true_dates():
    born = pd.to_datetime(["1942-03-15", "1972-03-15"])
    fit = regspec.fit("y ~ born | family=gaussian", {"born": born, "y": [1.5, 4]})
    np.testing.assert_allclose(fit.predict({"born": ["15/03/42", "15/03/72"]}), [1.5, 4])


@pytest.mark.parametrize("name", ["Id", "ID", "row.names", "patient_id", "PassengerId", "Subject", "index"])
def test_the_dot_leaves_out_row_numbers(name):
    data = {name: [1, 2, 3, 5, 6], "x": [3, 1, 4, 1, 9], "y": [10, 12, 15, 19, 20]}
    fit = regspec.fit("y ~ .", data)
    assert fit.terms == ["x"]
    assert name in fit.notes[0]
    assert regspec.fit(f"y ~ `{name}`", data).terms == [name]


@pytest.mark.parametrize(
    ("name", "values"),
    [("week", [1, 2, 3, 4]), ("lipid", [1, 2, 3, 4]), ("site_id", [1, 2, 2, 3]), ("ID", [1.5, 2, 3, 4])],
)
def test_the_dot_keeps_other_numbers(name, values):
    assert regspec.fit("y ~ .", {name: values, "y": [1, 3, 2, 5]}).terms == [name]


@pytest.mark.parametrize(
    ("text", "n"),
    [
        ("2.5,6\n3.5,8\n1.5,4\n", 3),
        ("1 3\n2 5\n3 7\n", 3),
        ("Trial\n\n2,5;6\n3,5;8\n1,5;4\n\nSource: us\n", 3),
        ("2.5,6,a\n?,8,b\n1.5,4,a\n2,5,a\n", 3),
    ],
)
def test_a_file_with_no_header(text, n, file_of):
    fit = regspec.fit("V2 ~ V1", file_of(text))
    np.testing.assert_allclose(fit.coef, [1, 2])
    assert fit.n == n
    assert "no header" in " ".join(fit.notes)


@pytest.mark.parametrize(
    "top",
    [
        "putting trial\nfeet holed\nx y\n",
        "x,y\ndose applied,yield of grain\n",
        "dose applied,yield of grain\nx,y\n",
        "x,y\n\ndose,yield\n",
        "x,y\nDose,Yield\n(mg),(kg)\n",
        "Response,y\nRows,3\n\nx,y\n",
    ],
)
def test_descriptions_are_neither_header_nor_row(top, file_of):
    rows = "1,3\n2,5\n4,9\n"
    fit = regspec.fit("y ~ .", file_of(top + (rows if "," in top else rows.replace(",", " "))))
    assert (fit.terms, fit._record.rows_read) == (["x"], 3)


@pytest.mark.parametrize("first", ["a,oops", "a b,oops", "a b,<5", "a,#DIV/0!"])
def test_a_faulty_first_row_is_no_description(first, saved):
    assert saved(f"g,y\n{first}\nb,1\nc,2\n").n_rows == 3


def test_a_label_that_is_its_columns_name(saved, listed):
    assert listed(saved("y\ny\nn\ny\n").column("y")) == ["y", "n", "y"]


def test_a_label_does_not_make_its_row_the_header(file_of):
    with pytest.raises(DataError, match="no column male"):
        regspec.fit("male ~ .", file_of("sex,city\nmale,a\nfemale,b\nmale,b\nfemale,a\nmale,a\n"))


def test_a_cell_that_names_a_charset(saved, listed):
    table = saved("y,city\ntext/html; charset=windows-1252,Bonn\nplain,Köln\n")
    assert listed(table.column("city")) == ["Bonn", "Köln"]


def test_a_cell_of_several_lines_is_noted(saved):
    assert "line 2 is not closed until line 3" in saved('y,size\n1,"5 in\n2,6"\n3,7\n').notes[0]


def test_cells_as_they_were_written(saved):
    table = saved('y,code,g\n1.50,007,NA\n\n2,"1,5", a b\n', keep_empty_rows=True)
    written = [table.written(name) for name in table.names]
    assert written == [["1.50", "", "2"], ["007", "", "1,5"], ["NA", "", " a b"]]


@pytest.mark.parametrize("kind", [pd.DataFrame, dict])
@pytest.mark.parametrize(("rows", "weight"), [(4, 1.0), (4, 1), (50_000, 1.0)])
def test_a_fit_does_not_follow_changes_to_its_data(kind, rows, weight):
    def columns():
        return kind({"x": np.arange(rows) / 2, "y": np.sin(np.arange(rows)), "w": np.full(rows, weight)})

    data = columns()
    fit, twin = (regspec.fit("y ~ x | weights=w", source) for source in (data, columns()))
    if kind is dict:
        for values in data.values():
            values[0] = 9
    else:
        data.iloc[0] = 9
        data.index.name = "changed"
    pd.testing.assert_series_equal(fit.residuals, twin.residuals)
    assert (fit.checksum, fit.to_json()) == (twin.checksum, twin.to_json())


def test_a_fit_from_a_path_can_be_pickled(file_of):
    fit = regspec.fit("y ~ x + name", file_of(CHILDREN + "Ana,5,8\nBo,1,1\n"))
    copy = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_series_equal(copy.coef, fit.coef)
    assert copy.checksum == fit.checksum


@pytest.mark.parametrize("cells", [[[1], [2], None], [{"a": 1}, {"a": 2}, None]])
def test_a_nested_arrow_column(cells):
    frame = pa.table({"y": [1, 2, 4], "x": [1, 2, 3], "nested": cells}).to_pandas(types_mapper=pd.ArrowDtype)
    assert regspec.fit("y ~ x", frame).checksum
    with pytest.raises(DataError, match="nested must hold one number or label"):
        regspec.fit("y ~ .", frame)
