"""A sheet of an Excel or OpenDocument workbook, read as the delimited text that it would be saved as."""

import csv
import io
import re
import zipfile
from dataclasses import replace
from typing import Any

from regspec import limits
from regspec.data.cells import loosely, quoted, spelt
from regspec.data.dialect import Dialect, settle_dialect
from regspec.data.header import SAMPLE_ROWS
from regspec.data.numbers import decimal_votes, is_value, written
from regspec.data.options import FileOptions
from regspec.errors import DataError, did_you_mean, listing, printable

_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def opened(content: bytes, options: FileOptions, name: str) -> tuple[bytes, Dialect]:
    options.only({"sheet", "decimal", "na", "skip"}, "a workbook")
    rows, notes = _sheet(content, name, options.sheet)
    columns = (_column(column, options.decimal) for column in zip(*rows, strict=True))
    csv.writer(stream := io.StringIO(), lineterminator="\n").writerows(zip(*columns, strict=True))
    text = stream.getvalue().encode()
    return text, settle_dialect(text, replace(options, sep=","), name, notes, "row")


def _column(cells: tuple[Any, ...], decimal: str | None) -> list[str]:
    """True numbers get the decimal mark of the column's text, and a row stays on one line."""
    votes = decimal_votes(written(cell) for cell in cells if type(cell) is str)
    if (decimal or max(".,", key=votes.__getitem__)) == ",":
        cells = tuple(spelt(cell).replace(".", ",") if type(cell) is float else cell for cell in cells)
    # A cell such as #DIV/0! comes as an object with that value.
    return [" ".join(spelt(getattr(cell, "value", cell)).splitlines()) for cell in cells]


def _cells(book: Any, title: str) -> list[list[Any]]:
    from python_calamine import MergedCellsNotSupported

    try:
        merged = (sheet := book.get_sheet_by_name(title, load_merged_cells=True)).merged_cell_ranges
    except MergedCellsNotSupported:  # in OpenDocument
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _sheet(content: bytes, name: str, wanted: str | int | None) -> tuple[list[list[Any]], list[str]]:
    """The cells of the sheet that is wanted or, by default, of the first that holds a table; and a note."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if wanted is not None:
            for number, title in enumerate(titles := book.sheet_names, 1):
                if wanted == number or (isinstance(wanted, str) and loosely(wanted) == loosely(title)):
                    return _cells(book, title), []
            hint = did_you_mean(str(wanted), titles) or f" Its sheets are {listing(titles)}."
            raise DataError(printable(f"{name} has no sheet {wanted}.{hint}"))
        usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        shown = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == usual]
        title, rows = "", list[list[Any]]()
        for other in shown:
            cells = _cells(book, other)
            filled = [[spelt(cell) for cell in row if cell != ""] for row in cells[:SAMPLE_ROWS]]
            # A cover sheet has no more than a few rows with numbers.
            is_table = sum(len(row) > 1 and any(map(is_value, row)) for row in filled) > 2
            title, rows = (other, cells) if is_table or not rows else (title, rows)
            if is_table:
                break
    except BaseException as error:
        # calamine reports some damage as a Rust panic, which is not an Exception.
        if not isinstance(error, CalamineError | OSError) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"Cannot read {name} as a workbook: {printable(str(error))}.") from None
    others = listing((quoted(other) for other in shown if other != title), last="or")
    return rows, [f"Read the sheet {quoted(title)}; sheet= can choose {others} instead."] if others else []


def refuse_huge_sheets(archive: zipfile.ZipFile, name: str) -> None:
    """calamine makes room for every cell up to the last, so one stray far cell can take all the memory."""
    for member in archive.namelist():
        if member.startswith("xl/worksheets/") and (
            last := _LAST_CELL.search(archive.open(member).read(4096))
        ):
            width = sum((letter - 64) * 26**power for power, letter in enumerate(last[1][::-1]))
            if width * int(last[2]) > limits.SHEET_CELLS:
                raise DataError(
                    f"A sheet of {name} reaches cell {(last[1] + last[2]).decode()}, past the limit of "
                    f"{limits.SHEET_CELLS:,} cells. Delete its unused rows and columns."
                )
