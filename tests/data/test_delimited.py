"""Text files as people save them read as the clean file does."""

import numpy as np
import pandas as pd
import pytest

from regspec import limits
from regspec.data import body
from regspec.errors import DataError
from regspec.runtime import jobs

CLEAN = "y,x,city\n12.5,1.5,Braga\n15,-2,São Paulo\n19.5,3.5,Braga\n21,4,Porto\n26.5,5.5,Porto\n28,6,Braga\n"
EXPECTED = {
    "y": [12.5, 15, 19.5, 21, 26.5, 28],
    "x": [1.5, -2, 3.5, 4, 5.5, 6],
    "city": ["Braga", "São Paulo", "Braga", "Porto", "Porto", "Braga"],
}
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace("São Paulo", '"São Paulo"').replace(",", " ")


def each_line(change, text=CLEAN):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def all_quoted(line, sep=","):
    return ",".join(f'"{cell}"' for cell in line.split(sep))


SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": SPACED,
    "spaces and decimal commas": SPACED.replace(".", ","),
    "spaces under a title": "Results of the field trial\n\n" + SPACED,
    "aligned columns": each_line(lambda k, line: "  " + line.replace(" ", " " * (1 + k), 1) + " ", SPACED),
    "aligned with tabs": each_line(lambda k, line: line.replace(" ", "\t" * (1 + k % 3), 2), SPACED),
    "numpy's header": "# " + SPACED,
    "quoted decimal commas": each_line(lambda k, line: all_quoted(line, ";"), EUROPEAN),
    "all quoted": each_line(lambda k, line: all_quoted(line)),
    "spaces round separators": CLEAN.replace(",", " , "),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "big-endian UTF-16": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ã", "a\u0303"),
    "NUL padding": CLEAN.replace("Porto", "Porto\0"),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Field trial 2024\n" + CLEAN,
    "title and empty row": "Field trial,,\n,,\n" + CLEAN,
    "titles with commas": "Trial, north, 2024\nPlots a, b, c\n" + EUROPEAN,
    "comments": "# Exported: 2023-06-22\n# By: lab 4, bench 2, day shift\n" + CLEAN,
    "export details": "Exported,2023-06-22\nRows,6\nSource,Lab\n\n" + CLEAN,
    "many details": "".join(f"# setting {k}: on\n" for k in range(120)) + CLEAN,
    "group names": "Measures,,Place\n" + CLEAN,
    "repeated group names": "Measures,Measures,Place\n" + CLEAN,
    "units": f"{HEADER}\nkg,cm,\n{BODY}",
    "units in brackets": f"{HEADER}\n(t/ha),(mm),(name)\n{BODY}",
    "descriptions": f"{HEADER}\nYield at harvest,Rain in March,Nearest city\n{BODY}",
    "empty rows": "\n" + CLEAN.replace("\n21", "\n,,\n\n   \n21") + ",,\n\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separators on one row": CLEAN.replace("4,Porto", "4,Porto,,,"),
    "empty first column": each_line(lambda k, line: "," + line),
    "remarks with no header": each_line(lambda k, line: line + (",checked" if k == 2 else ",")),
    "write.csv": each_line(lambda k, line: f'"{k or ""}",{line}'),
    "write.table": each_line(lambda k, line: f'"{k}" {line}' if k else line, SPACED),
    "write.table with commas": each_line(lambda k, line: f'"{k}",{line}' if k else line),
    "pandas' index": each_line(lambda k, line: f"{k - 1 if k else ''},{line}"),
    "pandas' index read back": each_line(lambda k, line: f"{k - 1 if k else 'Unnamed: 0'},{line}"),
    "Markdown": each_line(lambda k, line: f"| {line.replace(',', ' | ')} |", f"{HEADER}\n--,--,--\n{BODY}"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN + "122.5,18.5,Total\n",
    "totals in a number column": CLEAN + "\nTotal,18.5,\n",
    "means": CLEAN + "20.42,3.08,Mean\n",
    "footnotes": CLEAN + "\nSource: survey, 2024 wave, north, south\n* provisional\n",
    "plain footnote": CLEAN + "Measured at noon,,\n",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_as_its_clean_twin(way, saved, contents):
    assert contents(saved(SAVED_AS[way])) == EXPECTED


def test_a_clean_file_needs_no_notes(saved, contents):
    table = saved(CLEAN)
    assert contents(table) == EXPECTED
    assert (table.notes, table.plain, table.source) == ([], {"y", "x"}, "data.csv")


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("decimal commas", "decimal comma"),
        ("semicolons", "semicolons"),
        ("Windows-1252", "Windows-1252"),
        ("UTF-16", "UTF-16"),
        ("title and empty row", "line 3 as the header"),
        ("units", "Skipped line 2"),
        ("empty rows", "3 empty rows"),
        ("totals", "line 8 (a summary"),
        ("footnotes", "line 9 (a footnote"),
    ],
)
def test_the_notes_say_how_a_file_was_read(way, words, saved):
    assert words in " ".join(saved(SAVED_AS[way]).notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("body mass\n1.5\n2\n", {"body mass": [1.5, 2]}),
        ('x\n1\n""\n2\n', {"x": [1, None, 2]}),
        ("city\nSão Paulo\nRio Claro\n", {"city": ["São Paulo", "Rio Claro"]}),
        ("y,x\n1,2\n", {"y": [1], "x": [2]}),
        ("Trial\ny,x\n1,2\n3,4\n", {"y": [1, 3], "x": [2, 4]}),
        ("Trial,north\ny,x\n1,2\n3,4\n", {"y": [1, 3], "x": [2, 4]}),
        ("y,x\nkg,cm\n1,2\n3,4\n", {"y": [1, 3], "x": [2, 4]}),
        ("source,y\nweb,1\nshop,2\n", {"source": ["web", "shop"], "y": [1, 2]}),
        ("source,y,x\nkind,kg,cm\nweb,1,2\n", {"source": ["web"], "y": [1], "x": [2]}),
        ("a,b\nu,v\nw,\n", {"a": ["u", "w"], "b": ["v", None]}),
        ("y,tags\n1.5,a;b\n2.5,c;d\n", {"y": [1.5, 2.5], "tags": ["a;b", "c;d"]}),
        ("mass, kg;y\n1,5;2\n2,5;3\n", {"mass, kg": [1.5, 2.5], "y": [2, 3]}),
        ("Spectra\ny,900,902\n5,1,2\n6,3,1\n", {"y": [5, 6], "900": [1, 3], "902": [2, 1]}),
        ("land,2019,2020\nA,1,2\nB,3,1\n", {"land": ["A", "B"], "2019": [1, 3], "2020": [2, 1]}),
        ("0,1\n5,2\n3,1\n", {"0": [5, 3], "1": [2, 1]}),
        ('"Mass\n(kg)",y\n1,2\n', {"Mass (kg)": [1], "y": [2]}),
        ('y,size\n1,5" pipe\n2,"a, b"\n', {"y": [1, 2], "size": ['5" pipe', "a, b"]}),
        ("y,x\nNA,NA\n1,2\nNA,NA\n", {"y": [None, 1, None], "x": [None, 2, None]}),
        ("g,x\na,1\nb,2\nc,\n", {"g": ["a", "b", "c"], "x": [1, 2, None]}),
        ("g,x\nTotal,1\nPartial,2\nTotal,3\n", {"g": ["Total", "Partial", "Total"], "x": [1, 2, 3]}),
        ("g,x\nGood,9\nPoor,2\nAverage,4\n", {"g": ["Good", "Poor", "Average"], "x": [9, 2, 4]}),
        ("y,x\n1,1\n2,1\n3,2\n", {"y": [1, 2, 3], "x": [1, 1, 2]}),
        ("g,x\n-,1\na,-\na,n/a\n", {"g": ["-", "a", "a"], "x": [1, None, None]}),
    ],
)
def test_small_and_deceptive_files(text, expected, saved, contents):
    assert contents(saved(text, named=[*expected][-1:])) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("y,x\n", "no rows"),
        ("y,x\n,\n", "no rows"),
        (CLEAN + "30,7,5,Porto\n", 'too many cells at line 8: 4, where the header has 3, and "Porto"'),
        ("y,x\n12,5,1\n13,5,2\n", "too many cells at line 2"),
        ("y,x,\n1,2,\n3,4,5,\n", "too many cells at line 3"),
        ("y,x\n" + "1,2\n" * 300 + "3,4,5\n", "too many cells at line 302"),
        ("y x z\n1 2 3\n4 5\n6 7 8\n", "too few cells at line 3"),
        ('y,g\n1,a\n2,"b\n3,c\n', "quote at line 3 is never closed"),
        ('y,g\n1,"\n2,b\n3,"\n4,d\n', "quote at line 2 is not closed until line 4"),
        ("y,x\n1,oops\n2,3\n4,5\n5,6\n", '"oops" at line 2'),
        ("g,x\na,oops\nb,3\nc,5\nd,6\n", '"oops" at line 2'),
        ('Title\n\ny,g\n1,"two\nlines"\n\n2,a\nthree,b\n4,a\n', '"three" at line 8'),
        ("y,dose,dose\n1,2,3\n", "dose is repeated in data.csv, in columns 2 and 3"),
        ("y;x\n1.234;1\n2.500;2\n", "decimal="),
        ("y\tx\n1,234\t1\n2,500\t2\n", "decimal="),
        ("y;x\n" + "999;1\n" * 300 + "1.234;2\n", '"1.234" at line 302'),
        (CLEAN + CLEAN, '"y" at line 8'),
        (CLEAN.encode("utf-16-le"), "encoding="),
        (bytes(range(256)) * 9, "not a workbook, Parquet, or text"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_fault_is_named_with_its_place(text, message, saved, contents):
    with pytest.raises(DataError) as error:
        contents(saved(text))
    assert message in str(error.value)


@pytest.mark.parametrize("label", ["½", "É", "£ ½ º"])
def test_windows_text_need_not_look_like_prose(label, saved, listed):
    assert listed(saved(f"y;g\n1;{label}\n2;{label}\n".encode("cp1252")).column("g")) == [label] * 2


def test_faults_in_unused_columns_do_no_harm(saved, listed):
    table = saved("y,x,z,z\n1,2,0,0\n2,3,0,0\n3,oops,0,0\n")
    assert listed(table.column("y")) == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "options", "x"),
    [
        ("y;x\n1;1.234\n", {"decimal": ","}, [1234]),
        ("y;x\n1;1.234\n", {"decimal": "."}, [1.234]),
        ("y;x\n1,5;1.234\n", {}, [1234]),
        ("y;x\n1.5;1.234\n", {}, [1.234]),
        ('y,x\n1,"1,234"\n', {}, [1234]),
        ("y,x\n1,-99\n2,-99.0\n3,4\n4,NA\n", {"na": ("-99",)}, [None, None, 4, None]),
        ("y;x\n1;-99,0\n2;1.000,5\n3;lost\n", {"na": ("-99", "lost")}, [None, 1000.5, None]),
        ("y:x\n1:2\n", {"sep": ":"}, [2]),
        ("a,b\n1,2\ny,x\n3,4\n", {"skip": 2}, [4]),
        ("y,x\n1,Москва\n".encode("cp1251"), {"encoding": "cp1251"}, ["Москва"]),
    ],
)
def test_the_file_or_the_options_settle_what_is_ambiguous(text, options, x, saved, listed):
    assert listed(saved(text, **options).column("x")) == x


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep": "::"}, "one character"),
        ({"decimal": ";"}, "decimal="),
        ({"decimal": ","}, '"12.5" at line 2'),
        ({"encoding": "klingon"}, "klingon"),
        ({"encoding": "ascii"}, "ascii"),
        ({"skip": 10**30}, "skip="),
        ({"sheet": "A"}, "sheet= cannot be used"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(options, message, saved, contents):
    with pytest.raises(DataError, match=message):
        contents(saved(CLEAN, **options))


def test_short_rows_are_noted(saved, listed):
    table = saved("y,x,z\n1,2,3\n4,5\n6,7,\n")
    assert listed(table.column("z")) == [3, None, None]
    assert "in 1 row, first at line 3" in table.notes[0]


def test_prediction_keeps_empty_rows_within_the_data(saved, listed):
    table = saved("x,g\n1,a\n\n,\n2,b\n\n\n", keep_empty_rows=True)
    assert listed(table.column("x")) == [1, None, None, 2]
    assert listed(table.labels("g")) == ["a", None, None, "b"]
    assert table.place(3) == "line 5"


@pytest.mark.parametrize("label", ["plain", "two\nlines"])
def test_pieces_on_threads_join_up(label, saved, listed, monkeypatch):
    monkeypatch.setattr(body, "PIECE_BYTES", 100)
    monkeypatch.setattr(body, "PIECE_BYTES_PER_COLUMN", 0)
    rows = np.arange(400)
    frame = pd.DataFrame({"x": rows / 8, "g": label, "late": [None] * 399 + ["word"], "flag": rows % 3 == 0})
    with jobs.job(2):
        table = saved(frame.to_csv(index=False))
    for name in ("x", "g"):
        assert listed(table.column(name)) == frame[name].tolist()
    assert listed(table.column("late")) == [None] * 399 + ["word"]
    assert listed(table.column("flag")) == [str(flag) for flag in frame["flag"]]


def test_every_digit_of_a_number_counts(saved):
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-25, 25).repeat(10)
    text = "x,y\n" + "".join(f"{value!r},{value:.40f}\n" for value in values.tolist())
    table = saved(text)
    np.testing.assert_allclose(table.column("x"), values, rtol=1e-15)
    np.testing.assert_allclose(table.column("y"), values, rtol=1e-12)


def test_a_row_may_be_longer_than_a_cell_may(saved):
    assert saved("y,x,z\n1," + ",".join(["a" * 100_000] * 2) + "\n").names == ("y", "x", "z")


def test_empty_lines_under_a_wide_header_cannot_fill_the_memory(saved):
    text = ",".join(f"x{k}" for k in range(10_000)) + "\n" * (limits.BLANK_CELLS // 5_000)
    with pytest.raises(DataError, match="limit"):
        saved(text)
