"""Workbooks, Parquet, compressed files, standard input, and files that cannot be read."""

import bz2
import datetime
import gzip
import hashlib
import io
import lzma
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from regspec import limits
from regspec.data.sources import read
from regspec.errors import DataError

TEXT = b"y,g\n1.5,a\n2.5,b\n4,a\n"
EXPECTED = {"y": [1.5, 2.5, 4], "g": ["a", "b", "a"]}
ROWS = [["y", "g"], [1.5, "a"], [2.5, "b"], [4, "a"]]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def open_document(rows):
    def cell(value):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        return f'<table:table-cell office:value-type="{kind}"><text:p>{value}</text:p></table:table-cell>'

    table = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<table:table table:name="Data">{table}</table:table>',
        }
    )


FORMS = {
    "OpenDocument": open_document(ROWS),
    "gzip": gzip.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "xz": lzma.compress(TEXT),
    "zip": zipped({"folder/data.csv": TEXT, "__MACOSX/folder/._data.csv": b"\0"}),
    "workbook": workbook(Data=ROWS),
    "zipped workbook": zipped({"data.xlsx": workbook(Data=ROWS)}),
    "Parquet": pd.DataFrame(EXPECTED, index=[5, 3, 9]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_known_by_its_content(form, saved, contents):
    table = saved(FORMS[form])
    assert contents(table) == EXPECTED
    assert table.notes == []
    assert table.checksum() == hashlib.sha256(FORMS[form]).hexdigest()


@pytest.mark.parametrize("form", FORMS)
def test_a_truncated_file_is_an_error(form, saved):
    with pytest.raises(DataError, match=r"data\.csv"):
        saved(FORMS[form][:-12])


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lambda text: zipped({"a.csv": text})])
def test_unpacking_stops_at_the_limit(pack, saved, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 1000)
    with pytest.raises(DataError, match="unpacks to more than"):
        saved(pack(b"0" * 2_000_000))


def test_standard_input(monkeypatch, contents):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert contents(read("-")) == EXPECTED


def test_a_sheet_as_people_lay_it_out(saved, contents):
    rows = [
        [None, "Field trial"],
        [],
        [None, "y", "x", "day", "ok", "code"],
        [None, "kg", "cm"],
        [None, 1.234, "1,5", datetime.datetime(1970, 1, 2), True, 7],
        [],
        [None, "2.5", "n/a", datetime.datetime(1970, 1, 3, 12), False, "B"],
        [None, 4, "2,5", None, True, "C", None, "checked"],
        [None, "Total", 4],
    ]
    table = saved(workbook(Data=rows))
    assert contents(table) == {
        "y": [1.234, 2.5, 4],
        "x": [1.5, None, 2.5],
        "day": [1, 2.5, None],
        "ok": ["True", "False", "True"],
        "code": ["7", "B", "C"],
    }
    assert table.place(1) == "row 7"


def test_merged_cells_hold_their_value_in_every_row(saved, contents):
    book = openpyxl.Workbook()
    for row in [["Trial"], ["g", "y"], ["a", 1], [None, 2], ["b", 3], [None, 4], [None, 5]]:
        book.active.append(row)
    for cells in ("A1:B1", "A3:A4", "A5:A6"):
        book.active.merge_cells(cells)
    book.save(buffer := io.BytesIO())
    assert contents(saved(buffer.getvalue())) == {"g": ["a", "a", "b", "b", None], "y": [1, 2, 3, 4, 5]}


def test_number_cells_mix_with_text_that_has_decimal_commas(saved, contents):
    assert contents(saved(workbook(Data=[["x"], [1.234], ["2,5"], [3.5]]))) == {"x": [1.234, 2.5, 3.5]}


def test_text_in_a_sheet_may_be_ambiguous(saved, listed):
    table = saved(workbook(Data=[["y", "x"], [1.234, "1,234"], [2.345, "2,345"], ["n/a", "3,456"]]))
    assert listed(table.column("y")) == [1.234, 2.345, None]
    with pytest.raises(DataError, match="decimal="):
        table.column("x")


def test_an_error_cell_is_a_stray_word(saved, listed):
    table = saved(workbook(Data=[["y", "x"], [1, "#N/A"], ["#DIV/0!", 2], [3, 4], [5, 6]]))
    assert listed(table.column("x")) == [None, 2, 4, 6]
    with pytest.raises(DataError, match='"#DIV/0!" at row 3'):
        table.column("y")


def test_the_first_sheet_with_a_table_is_read(saved, contents):
    book = workbook(
        Cover=[["Report"], ["Year", 2024]],
        Hidden=[["a", "b"], *[[1, 2]] * 3],
        Data=ROWS,
        Z=[["z"], [-99], [1]],
    )
    table = saved(book)
    assert contents(table) == EXPECTED
    assert 'Read the sheet "Data"' in table.notes[0]
    for sheet in ("z", 4):
        assert contents(saved(book, sheet=sheet, na=("-99",))) == {"z": [None, 1]}
    with pytest.raises(DataError, match="Did you mean Data"):
        saved(book, sheet="Dta")


def test_a_far_cell_cannot_fill_the_memory(saved):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(buffer := io.BytesIO())
    with pytest.raises(DataError, match="XFD1048576"):
        saved(buffer.getvalue())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": TEXT, "b.csv": TEXT}), "holds a.csv and b.csv"),
        (zipped({"[Content_Types].xml": b"", "word/document.xml": b""}), "as a workbook"),
        (workbook(Empty=[]), "is empty"),
        (workbook(Data=ROWS[:1]), "no rows"),
        (b"%PDF-1.7\n", "is a PDF document, which regspec cannot read"),
    ],
    ids=["two files", "a document", "an empty sheet", "only a header", "PDF"],
)
def test_a_file_with_no_table_is_an_error(content, message, saved):
    with pytest.raises(DataError, match=message):
        saved(content)


def test_text_in_a_sheet_that_may_be_thousands_is_settled_only_by_other_text(saved, contents):
    def sheet(first_price):
        return workbook(Data=[["y", "dose", "price"], [1.234, "4.316", first_price], [2.345, 447, 2]])

    assert contents(saved(sheet("1.613,5"))) == {
        "y": [1.234, 2.345],
        "dose": [4316, 447],
        "price": [1613.5, 2],
    }
    assert contents(saved(sheet("1613.5")))["dose"] == [4.316, 447]
    with pytest.raises(DataError, match="nothing settles"):
        saved(sheet(1613.5)).column("dose")


def test_a_path_must_be_a_local_file(tmp_path):
    (tmp_path / "trial.csv").write_bytes(TEXT)
    for path, message in [
        (tmp_path / "trail.csv", "Did you mean trial.csv"),
        (tmp_path, "Cannot read"),
        ("", "Cannot read"),
        ("a\0b", "Cannot read"),
        ("x" * 5000, "Cannot read"),
        (f"file://{tmp_path}/trial.csv", "only from local files"),
    ]:
        with pytest.raises(DataError, match=message):
            read(path)


def test_only_parquet_needs_pyarrow(tmp_path):
    for form in ("gzip", "workbook", "Parquet"):
        (tmp_path / form).write_bytes(FORMS[form])
    script = """
import sys
sys.modules["pyarrow"] = None
import polars
from regspec.data.sources import read
for source in ("gzip", "workbook", polars.DataFrame({"g": ["b", "a"]}), {"g": polars.Series(["b", "a"])}):
    print(*read(source).column("g").levels)
read("Parquet")
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "a b\n" * 4
    assert "regspec[parquet]" in run.stderr.splitlines()[-1]
