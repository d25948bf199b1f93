"""A sheet of an Excel or OpenDocument workbook is read as the delimited text that it would be saved as."""

import csv
import io
import re
import zipfile
from dataclasses import replace
from itertools import compress
from typing import Any

from regspec import limits
from regspec.data.cells import as_text, loosely, quoted, spelt
from regspec.data.dialect import Dialect, agreed_decimal, settle_dialect
from regspec.data.header import SAMPLE_ROWS
from regspec.data.numbers import decimal_votes, is_ambiguous, is_value, parse_number
from regspec.data.options import FileOptions
from regspec.errors import DataError, did_you_mean, listing, printable

_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def opened(content: bytes, options: FileOptions, name: str) -> tuple[bytes, Dialect]:
    """Return the sheet as comma-separated text, with its dialect."""
    options.only({"sheet", "decimal", "na", "skip"}, "a workbook")
    rows, notes = _sheet(content, name, options.sheet)
    text = _as_csv(rows, options.decimal)
    dialect = settle_dialect(text, replace(options, sep=","), name, notes, "row")
    used = list(map(options.usage.uses, dialect.names))
    data = rows[dialect.lines_above_data :]
    typed_text = [cell.strip() for row in data for cell in compress(row, used) if type(cell) is str]
    if options.decimal or not any(map(is_ambiguous, typed_text)):
        return text, dialect
    # The text 1.234 may mean a thousand, and only other text can settle that. The true number 1.234 may not.
    conventions = replace(dialect.conventions, decimal=agreed_decimal(typed_text))
    return _as_csv(rows, None, guarded=True), replace(dialect, conventions=conventions)


def _as_csv(rows: list[list[Any]], decimal: str | None, guarded: bool = False) -> bytes:
    columns = (_column(column, decimal, guarded) for column in zip(*rows, strict=True))
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(zip(*columns, strict=True))
    return stream.getvalue().encode()


def _column(cells: tuple[Any, ...], decimal: str | None, guarded: bool) -> list[str]:
    """Return the cells as text of one line. True numbers get the decimal mark of the column's text.

    If `guarded`, a true number is spelt so that it cannot be taken for thousands.
    """
    votes = decimal_votes(parse_number(cell) for cell in cells if type(cell) is str)
    mark = decimal or max(".,", key=votes.__getitem__)
    if guarded or mark == ",":
        spell = as_text if guarded else spelt
        cells = tuple(spell(cell).replace(".", mark) if type(cell) is float else cell for cell in cells)
    # A cell such as #DIV/0! comes as an object with that value.
    return [" ".join(spelt(getattr(cell, "value", cell)).splitlines()) for cell in cells]


def _cells(book: Any, title: str) -> list[list[Any]]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in OpenDocument
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        merged = []
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _sheet(content: bytes, name: str, wanted: str | int | None) -> tuple[list[list[Any]], list[str]]:
    """Return the cells of the sheet that is wanted or else of the first that holds a table, and any note."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if wanted is None:
            return _first_table(book)
        return _cells(book, _title(book.sheet_names, wanted, name)), []
    except BaseException as error:
        # calamine reports some damage as a Rust panic, which is not an Exception.
        if not isinstance(error, CalamineError | OSError) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"Cannot read {name} as a workbook: {printable(str(error))}.") from None


def _title(titles: list[str], wanted: str | int, name: str) -> str:
    for number, title in enumerate(titles, 1):
        if wanted == number or (isinstance(wanted, str) and loosely(wanted) == loosely(title)):
            return title
    hint = did_you_mean(str(wanted), titles) or f" Its sheets are {listing(titles)}."
    raise DataError(printable(f"{name} has no sheet {wanted}.{hint}"))


def _first_table(book: Any) -> tuple[list[list[Any]], list[str]]:
    """If no visible sheet holds a table, the first that is not empty stands in."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    chosen = ""
    rows: list[list[Any]] = []
    for title in visible:
        cells = _cells(book, title)
        filled = [[spelt(cell) for cell in row if cell != ""] for row in cells[:SAMPLE_ROWS]]
        # A cover sheet has no more than a few rows with numbers.
        is_table = sum(len(row) > 1 and any(map(is_value, row)) for row in filled) > 2
        if is_table or not rows:
            chosen = title
            rows = cells
        if is_table:
            break
    others = listing((quoted(title) for title in visible if title != chosen), last="or")
    return rows, [f"Read the sheet {quoted(chosen)}; sheet= can choose {others} instead."] if others else []


def refuse_huge_sheets(archive: zipfile.ZipFile, name: str) -> None:
    """calamine makes room for every cell up to the last, so one stray far cell can take all the memory."""
    for member in archive.namelist():
        if not member.startswith("xl/worksheets/"):
            continue
        last_cell = _LAST_CELL.search(archive.open(member).read(4096))
        if not last_cell:
            continue
        letters, row_number = last_cell.groups()
        width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
        if width * int(row_number) > limits.SHEET_CELLS:
            raise DataError(
                f"A sheet of {name} reaches cell {(letters + row_number).decode()}, past the limit of "
                f"{limits.SHEET_CELLS:,} cells. Delete its unused rows and columns."
            )
