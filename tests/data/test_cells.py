"""How the cells of one column are understood, in training and again at prediction."""

import datetime
import json

import numpy as np
import pytest

from regspec.data.columns import ColumnType, Labels
from regspec.data.sources import read
from regspec.errors import DataError


@pytest.fixture
def column_of(saved):
    """A file with these cells as its column x."""
    return lambda *cells: saved("row;x\n" + "".join(f"{k};{cell}\n" for k, cell in enumerate(cells)))


def days(*date):
    return (datetime.date(*date) - datetime.date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,50", "2.100", "7"], [1234.5, 2100, 7]),
        (["1,234.50", "2,100"], [1234.5, 2100]),
        (["1.234.567", "2.100"], [1234567, 2100]),
        (["1 571,43", "2\u00a0000", "3\u202f000,5"], [1571.43, 2000, 3000.5]),
        (["1'234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["−1.5", "(2.5)", "3.5-", "+4", "１２"], [-1.5, -2.5, -3.5, 4, 12]),
        (["1,5E-03", "2e2"], [0.0015, 200]),
        (["$1,200.50", "-$3", "$-4", "($5)", "0"], [1200.5, -3, -4, -5, 0]),
        (["R$ 1.200,50", "R$ 3,00"], [1200.5, 3]),
        (["1,5 €", "2 €"], [1.5, 2]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["1.5 kg/m2", "2 kg/m2"], [1.5, 2]),
        (["1 month", "3 months"], [1, 3]),
        (["-3 °C", "4 °C"], [-3, 4]),
        (["1.5", "inf", "-Infinity", "-"], [1.5, np.inf, -np.inf, None]),
        (["1", "", "NA", "n/a", "nan", "Null", "#N/A", ".", "?", "-"], [1] + [None] * 9),
        (["2024-01-31", "1969-12-31", "-"], [days(2024, 1, 31), -1, None]),
        (["31/01/2024", "1/2/2024"], [days(2024, 1, 31), days(2024, 2, 1)]),
        (["1/31/24", "1/2/99"], [days(2024, 1, 31), days(1999, 1, 2)]),
        (["01.02.2024", "2024/02/01"], [days(2024, 2, 1)] * 2),
        (
            ["1 Feb 2024", "February 1, 2024", "01-fev-24", "01FEB2024", "Thu, 1st Feb 2024"],
            [days(2024, 2, 1)] * 5,
        ),
        (["1970-01-02 06:00", "1970-01-02T06:00:00-06:00", "2 Jan 1970 6:00 PM"], [1.25, 1.5, 1.75]),
    ],
)
def test_numbers_and_dates_in_any_spelling(cells, values, column_of, listed):
    assert listed(column_of(*cells).column("x")) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Basic", "-"],
        ["1st", "2nd", "4th"],
        ["1a", "1b", "2a", "2b"],
        ["10mg", "20mg", "placebo"],
        ["0.5 mg", "1.5 mg", "placebo"],
        ["18-25", "26-35", "65+"],
        ["01", "02", "A3"],
        ["1.2.3", "1.2.10"],
        ["a", "a."],
    ],
)
def test_labels_stay_as_they_are(cells, column_of, listed):
    assert listed(column_of(*cells).column("x")) == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "7 kg"], '"7 kg" at line 4'),
        (["1", "2", "3+"], r'"3\+" at line 4.*factor\('),
        (["1.5", "2.5", "3,5"], '"3,5" at line 4'),
        (["1.5", "#DIV/0!"], "#DIV/0!"),
        (["<LOD"] * 9 + ["1.5", "2.5"], "<LOD"),
        (["1 kg", "2 kg", "3 kg", "4 kg", "700 g"], 'numbers in kg, but has "700 g"'),
        ([f"{k} {'kg' if k % 2 else 'lb'}" for k in range(1, 31)], '"2 lb"'),
        ([f"{k}.5 ± 0.1" for k in range(30)], "±"),
        ([*range(30), "thirty"], '"thirty" at line 32'),
        (["01/02/2024", "03/04/2024"], '"01/02/2024" at line 2.*day or the month'),
        (["31/01/2024", "30/01/2024", "01/29/2024"], '"01/29/2024" at line 4'),
        (["2024-01-01", "2024-01-02", "2024-02-30"], '"2024-02-30" at line 4'),
        (["AA", "Aa", "aa"], r"only in case.*factor\(x\)"),
        (["AaBb", "aabb", "AABB"], "only in case"),
        (["1", "2", "\x1b[31m"], r"\\x1b"),
    ],
)
def test_a_faulty_column_is_an_error_and_never_an_identifier(cells, message, column_of):
    table = column_of(*cells)
    with pytest.raises(DataError, match=message):
        table.excluded("x") or table.column("x")


def test_spellings_of_one_label_are_merged_with_a_note(column_of, listed):
    table = column_of(
        "porto", "PORTO", "Porto.", "PORTO", "Rio de Janeiro", "rio de janeiro", "Rio de Janeiro"
    )
    assert listed(table.column("x")) == ["PORTO"] * 4 + ["Rio de Janeiro"] * 3
    assert '"porto" as "PORTO"' in table.notes[-1]
    assert len(table.labels("x").levels) == 5


def test_yes_and_no_merge_however_short(column_of, listed):
    assert listed(column_of("no", "No", "NO", "y", "Y").column("x")) == ["No", "No", "No", "Y", "Y"]


@pytest.mark.parametrize("cells", [("TRUE", "false"), ("T", "F"), ("VERDADEIRO", "FALSO")])
def test_booleans(cells, column_of):
    column = column_of(*cells, "NA").column("x")
    assert (column.levels, column.codes.tolist(), column.boolean) == (("False", "True"), [1, 0, -1], True)


def test_levels_sort_without_regard_to_case_or_accents(column_of):
    assert column_of("Zeta", "Évora", "braga", "Faro").column("x").levels == (
        "braga",
        "Évora",
        "Faro",
        "Zeta",
    )


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["10", "2", "1.0"], ("1", "2", "10")),
        (["3.9", "3.10", "3.1", "3.0"], ("3", "3.1", "3.10", "3.9")),
        (["250", "250.0", "250.00"], ("250", "250.0", "250.00")),
        (["1,5", "0,25"], ("0.25", "1.5")),
        (["10", "01", "1"], ("01", "1", "10")),
        (["9007199254740993", "9007199254740992"], ("9007199254740992", "9007199254740993")),
        (["Aa", "aa", "AA"], ("aa", "Aa", "AA")),
    ],
)
def test_cells_as_labels(cells, levels, column_of):
    assert column_of(*cells).labels("x").levels == levels


def test_numbers_as_labels_print_as_in_r():
    labels = Labels.of(np.array([10, 0.1 + 0.2, np.nan, 0.3, -0.0]))
    assert (labels.levels, labels.codes.tolist()) == (("0", "0.3", "10"), [2, 1, -1, 1, 0])


def test_leading_zeros_are_noted_in_a_file_and_kept_in_a_frame(column_of, listed):
    table = column_of("01", "02")
    assert listed(table.column("x")) == [1, 2]
    assert "factor()" in table.notes[-1]
    assert listed(read({"x": ["01", "02"]}).column("x")) == ["01", "02"]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([f"P{k}" for k in range(21)], "an identifier"),
        ([f"{k}{'AB'[k % 2]}" for k in range(1, 31)], "an identifier"),
        ([f"id{k}{end}" for k in range(30) for end in ("aB", "Ab")][:50], None),
        ([f"P{k}" for k in range(20)], None),
        ([f"P{k % 25}" for k in range(50)], None),
        ([f"{k},5 kg" for k in range(30)], None),
        ([f"2024-01-{k:02}" for k in range(1, 31)], None),
        (["", "NA", "-"], "empty"),
    ],
)
def test_what_the_dot_leaves_out(cells, reason, column_of):
    assert column_of(*cells).excluded("x") == reason


@pytest.fixture
def replayed(column_of):
    """New cells, read by way of the saved type of the training cells."""

    def replay(training, new):
        table = column_of(*training)
        levels = getattr(table.column("x"), "levels", ())
        type = ColumnType.from_json(json.loads(json.dumps(table.type_of("x").to_json())))
        return (read(new) if isinstance(new, dict) else column_of(*new)).column_like("x", type, levels)

    return replay


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["01", "02", "A3"], ["02", "01"], ["02", "01"]),
        (["1", "a", "b"], ["1.0"], ["1"]),
        (["1", "a", "b"], {"x": [1.0, np.nan]}, ["1", None]),
        (["Porto", "Braga"], ["PORTO", " Braga."], ["Porto", "Braga"]),
        (["Yes", "No"], ["no"], ["No"]),
        (["AA", "AB"], ["aa"], ["aa"]),
        (["a", "b"], ["NA", "NA"], [None, None]),
        (["a", "b"], {"x": [np.nan]}, [None]),
        (["1.5", "2"], {"x": [None]}, [None]),
        (["2024-01-01"], {"x": [np.nan]}, [None]),
        (["TRUE", "FALSE"], ["1", "false", "T"], ["True", "False", "True"]),
        (["TRUE", "FALSE"], {"x": [True]}, ["True"]),
        (["1,5", "2"], ["1,234"], [1.234]),
        (["1.234,5", "2"], ["1.234"], [1234]),
        (["1,5", "2"], ["2.5"], [2.5]),
        (["1.5 kg"], ["2 kg", "3"], [2, 3]),
        (["31/01/2024"], ["01/02/2024"], [days(2024, 2, 1)]),
        (["01/31/2024"], ["01/02/2024"], [days(2024, 1, 2)]),
        (["31/01/2024"], {"x": np.array(["2024-02-01"], "datetime64[D]")}, [days(2024, 2, 1)]),
    ],
)
def test_new_data_is_read_with_the_type_of_training(training, new, expected, replayed, listed):
    assert listed(replayed(training, new)) == expected


def test_unseen_labels_come_after_the_known_ones(replayed):
    column = replayed(["b", "c"], {"x": [707, "c"]})
    assert (column.levels, column.codes.tolist()) == (("b", "c", "707"), [2, 1])


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["1.5"], ["2", "high"], 'x held numbers when the model was fitted, but has "high" at line 3'),
        (["1.5"], {"x": [True]}, '"True" at row 1'),
        (["1.5"], ["2024-01-01"], "2024-01-01"),
        (["1.5"], ["1,234"], "decimal="),
        (["1.5 kg"], ["3 lb"], "3 lb"),
        (["2024-01-01"], ["45000"], "held dates"),
        (["2024-01-01"], ["01/02/2024"], "day or the month"),
    ],
)
def test_a_changed_type_is_an_error(training, new, message, replayed):
    with pytest.raises(DataError, match=message):
        replayed(training, new)


@pytest.mark.parametrize(
    "saved_type",
    [None, {}, {"kind": "text"}, {"kind": []}, {"kind": "date", "day_first": 1}, {"kind": "label", "x": 1}],
)
def test_a_damaged_type_is_refused(saved_type):
    with pytest.raises(ValueError, match="type"):
        ColumnType.from_json(saved_type)
