"""A sheet of an Excel or OpenDocument workbook to a table."""

import io
import re
import zipfile
from typing import Any

import numpy as np

from regspec import limits
from regspec.data.cells import Conventions, as_text, quoted, tidy
from regspec.data.grid import Grid, to_table
from regspec.data.header import SAMPLE_ROWS, conventions, find_header, is_value, layout_notes
from regspec.data.numbers import decimal_votes, stated_missing, written
from regspec.data.options import FileOptions
from regspec.data.store import Store
from regspec.data.table import File, Table
from regspec.errors import DataError, did_you_mean, listing, printable

_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(content: bytes, file: File, options: FileOptions, keep_empty_rows: bool) -> Table:
    options.only({"sheet", "decimal", "na", "skip"}, "a workbook")
    notes: list[str] = []
    skip = options.skip or 0
    rows = _sheet(content, file.name, options.sheet, notes)[skip:]
    sample = [[_text(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
    header = find_header(sample, options, file.name)
    notes += layout_notes(header, sample, range(skip + 1, skip + 1 + len(sample)), "row")
    body = rows[header.first_data_row :]
    # Only cells held as text say how the sheet's author spells numbers.
    written_as = conventions([[c for c in row if isinstance(c, str)] for row in body[:SAMPLE_ROWS]], options)
    cells = np.array(body, dtype=object).reshape(len(body), len(header.names))
    grid = Grid(
        Store.of_columns([_column(column, written_as) for column in cells.T]),
        len(body),
        row=lambda row: tuple(map(_text, body[row])),
        column=None,
        bare=lambda rows: np.array([not any(map(_text, body[row])) for row in rows]),
        place=lambda row: f"row {skip + header.first_data_row + row + 1}",
    )
    return to_table(grid, header.names, written_as, file, notes, keep_empty_rows)


def _column(cells: Any, written_as: Conventions) -> Any:
    """Floats if every cell is a number or empty, and otherwise text."""
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        numbers = np.where(cells == "", np.nan, cells).astype(float)
        numbers[np.isin(numbers, stated_missing(written_as.na, written_as.decimal))] = np.nan
        return numbers
    # True numbers are spelt as the column's text spells them.
    votes = decimal_votes(written(tidy(cell)) for cell in cells if isinstance(cell, str))
    decimal = votes.most_common(1)[0][0] if votes and not written_as.stated else written_as.decimal or "."
    return np.array(
        [_text(cell).replace(".", decimal) if type(cell) is float else _text(cell) for cell in cells], object
    )


def _text(cell: Any) -> str:
    # A cell such as #DIV/0! comes as an object with that value.
    return as_text(getattr(cell, "value", cell))


def _cells(book: Any, title: str) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, preserve_errors=True)


def _sheet(content: bytes, name: str, wanted: str | int | None, notes: list[str]) -> list[list[Any]]:
    """The cells of the sheet that is wanted or, by default, of the first that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if wanted is not None:
            return _cells(book, _named(book.sheet_names, wanted, name))
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        candidates = []
        for title in shown:
            rows = _cells(book, title)
            candidates.append((_likeness_to_data(rows), title, rows))
            if candidates[-1][0] == (True, True):
                break
    except BaseException as error:
        # calamine reports some damage as a Rust panic, which is not an Exception.
        if not isinstance(error, CalamineError | OSError) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"Cannot read {name} as a workbook: {printable(str(error))}.") from None
    if not candidates:
        raise DataError(f"{name} has no visible sheet. Name one with data = table(..., sheet=...).")
    _, title, rows = max(candidates, key=lambda candidate: candidate[0])
    if others := [quoted(other) for other in shown if other != title]:
        notes.append(
            f"Read the sheet {quoted(title)}; sheet= can choose {listing(others, last='or')} instead."
        )
    return rows


def _likeness_to_data(rows: list[list[Any]]) -> tuple[bool, bool]:
    """Whether a sheet has rows of numbers, as a cover sheet has not, and whether it has anything."""
    filled = [[_text(cell) for cell in row if cell != ""] for row in rows[:SAMPLE_ROWS]]
    return sum(len(row) > 1 and any(map(is_value, row)) for row in filled) > 2, any(filled)


def _named(titles: list[str], wanted: str | int, name: str) -> str:
    for number, title in enumerate(titles, 1):
        if wanted == number or (
            isinstance(wanted, str) and wanted.strip().casefold() == title.strip().casefold()
        ):
            return title
    hint = did_you_mean(str(wanted), titles) or f" Its sheets are {listing(titles)}."
    raise DataError(printable(f"{name} has no sheet {wanted}.{hint}"))


def refuse_huge_sheets(content: bytes, name: str) -> None:
    """calamine makes room for every cell up to the last, so one stray far cell can take all the memory."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                with archive.open(member) as sheet:
                    last = _LAST_CELL.search(sheet.read(4096))
                width = (
                    sum((letter - 64) * 26**power for power, letter in enumerate(last[1][::-1]))
                    if last
                    else 0
                )
                if last and width * int(last[2]) > limits.SHEET_CELLS:
                    raise DataError(
                        f"A sheet of {name} reaches cell {(last[1] + last[2]).decode()}, past the limit of "
                        f"{limits.SHEET_CELLS:,} cells. Delete its unused rows and columns."
                    )
