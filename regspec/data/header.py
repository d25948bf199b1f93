"""The header of a text file or a sheet is found here, among titles, export details and rows of units."""

import re
from collections.abc import Sequence
from itertools import compress, takewhile, zip_longest
from statistics import median_high
from typing import NamedTuple, TypeAlias

from regspec.data.cells import loosely, missing_among_numbers, tidy
from regspec.data.numbers import is_value
from regspec.data.options import FileOptions, NoRows

# The top left corner of a file is enough to see its shape.
SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 30
# The last rows of the sample are the furthest from any titles.
TYPICAL_ROWS = 20
MOST_DESCRIPTION_ROWS = 3

TextRows: TypeAlias = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: tuple[str, ...]
    end: int  # the first row under the names, counted from 0
    descriptions: int  # how many rows from there hold units or descriptions
    notes: list[str]


class _HeaderMerit(NamedTuple):
    """Candidates for the header are ranked by these, in this order."""

    spec_names: int
    words_above_numbers: int
    distinct_cells: int
    nearness_to_data: int  # minus the number of empty rows between them


def find_header(rows: TextRows, places: Sequence[str], options: FileOptions, source: str) -> Header:
    """Return the row that has most of the spec's names. With `skip=`, `rows` start after those skipped."""
    corner = _Corner(rows, options.na)
    if not corner.rows:
        below = " below the lines that skip= leaves out" if options.skip else ""
        raise NoRows(f"{source} is empty{below}.")
    merits, first_data_row = _candidates(rows, corner, options)
    notes = []
    if merits:
        top = max(merits, key=merits.__getitem__)
        end = top + 1
        names = tuple(" ".join(tidy(cell).split()) for cell in rows[top])
    else:
        top = end = first_data_row or 0
        names = tuple(f"V{number}" for number in range(1, corner.width + 1))
        notes.append(f"Found no header, and named the columns V1 to {names[-1]}.")
    if top > min(corner.rows):
        role = "header" if merits else "start"
        notes.append(f"Took {places[top]} as the {role}, and skipped what is above it.")
    under_header = [at for at in corner.rows if at >= end][:MOST_DESCRIPTION_ROWS]
    descriptions = list(takewhile(corner.is_description, under_header))
    notes += [f"Skipped {places[at]}, which holds units or descriptions, not data." for at in descriptions]
    return Header(names, end, descriptions[-1] + 1 - end if descriptions else 0, notes)


def _candidates(
    rows: TextRows, corner: "_Corner", options: FileOptions
) -> tuple[dict[int, _HeaderMerit], int | None]:
    """Return the rows that could be the header, and the first of the others that could be data."""
    wanted = options.usage.loose_names
    spec_expects_no_header = bool(wanted) and all(re.fullmatch(r"v\d+", name) for name in wanted)
    examined = list(corner.rows.items())
    if options.skip is not None:
        examined = examined[:1]
    merits = {}
    first_data_row = None
    data_has_begun = False
    for at, row in examined:
        has_values = any(map(is_value, compress(row, corner.numeric)))
        if data_has_begun and has_values:
            continue
        words = len(corner.words(at))
        # The first cell counts even if it is empty, since row labels need no name.
        distinct_cells = len({row[0], *filter(None, row[: corner.width])})
        is_wide = 2 * distinct_cells > corner.usual_cells or options.skip is not None
        # A name that is also a label in the data is no sign of a header.
        spec_names = wanted.intersection(map(loosely, rows[at])) - corner.labels
        reads_as_names = words > 0 if any(corner.numeric) else not spec_expects_no_header
        if spec_names or (is_wide and reads_as_names and not data_has_begun):
            empty_rows = sum(other not in corner.rows for other in range(at, corner.typical[0]))
            merits[at] = _HeaderMerit(len(spec_names), words, distinct_cells if words else 0, -empty_rows)
        elif first_data_row is None and (has_values or is_wide):
            first_data_row = at
        if has_values and not words and _filled_cells(row) >= corner.usual_cells:
            data_has_begun = True
    return merits, first_data_row


def _filled_cells(row: Sequence[str]) -> int:
    return len([cell for cell in row if cell])


class _Corner:
    """The top left corner of a file shows what a typical row of data looks like."""

    def __init__(self, rows: TextRows, na: Sequence[str | None]) -> None:
        self.na = na
        tidied = ([tidy(cell) for cell in row[:SAMPLE_COLUMNS]] for row in rows)
        # The rows that are not empty, by position.
        self.rows = {at: row for at, row in enumerate(tidied) if any(row) or any(map(tidy, rows[at]))}
        data = [at for at, row in self.rows.items() if any(map(is_value, row))] or list(self.rows)
        self.typical = data[len(data) // 2 :][-TYPICAL_ROWS:]
        typical_rows = [self.rows[at] for at in self.typical]
        self.labels = {cell.casefold() for row in typical_rows for cell in row if not is_value(cell)}
        self.usual_cells = median_high([_filled_cells(row) for row in typical_rows] or [0])
        self.width = median_high([len(rows[at]) for at in self.typical] or [0])
        self.numeric = [self._is_numeric(column) for column in zip_longest(*typical_rows, fillvalue="")]

    def _is_present(self, cell: str) -> bool:
        return not missing_among_numbers(cell) and cell not in self.na

    def _is_numeric(self, column: Sequence[str]) -> bool:
        present = list(filter(self._is_present, column))
        return bool(present) and 2 * sum(map(is_value, present)) >= len(present)

    def words(self, at: int) -> list[str]:
        """Return the words that a row has where the data has numbers."""
        cells = compress(self.rows[at], self.numeric)
        return [cell for cell in cells if self._is_present(cell) and not is_value(cell)]

    def is_description(self, at: int) -> bool:
        """A row of units or descriptions has words for numbers, and no cell that a later row repeats."""
        words = self.words(at)
        if not words or any(map(is_value, self.rows[at])):
            return False
        cells = {(position, cell) for position, cell in enumerate(self.rows[at]) if self._is_present(cell)}
        if any(not cells.isdisjoint(enumerate(row)) for other, row in self.rows.items() if other > at):
            return False
        # <5, #DIV/0!, or one plain word beside a label, is an observation with a fault.
        if len(words) == 1 and len(cells) > 1 and words[0].isalnum():
            return False
        return all(word[0] not in "<>≤≥#" for word in words)
