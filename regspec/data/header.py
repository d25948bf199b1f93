"""Which row of a text file or a sheet is the header, among titles, export details and rows of units."""

import re
from collections.abc import Callable, Sequence
from itertools import compress, takewhile, zip_longest
from statistics import median_high
from typing import NamedTuple

from regspec.data.cells import loosely, missing_among_numbers, tidy
from regspec.data.numbers import is_value
from regspec.data.options import FileOptions, NoRows

# The top left corner of a file is enough to see its shape.
SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 30
# The last rows of the sample are the furthest from any titles.
TYPICAL_ROWS = 20
MOST_DESCRIPTION_ROWS = 3

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: tuple[str, ...]
    end: int  # the first row under the names, counted from 0
    descriptions: int  # the rows from there that hold units or descriptions
    notes: list[str]


def find_header(rows: Rows, places: Sequence[str], options: FileOptions, source: str) -> Header:
    """The row that has most of the spec's names. With `skip=`, `rows` start after those skipped."""
    sample, wanted = _Sample(rows, options.na), options.usage.loose_names
    if not sample.rows:
        raise NoRows(f"{source} is empty{' below the lines that skip= leaves out' if options.skip else ''}.")
    numbered = bool(wanted) and all(re.fullmatch(r"v\d+", name) for name in wanted)
    merits, first_row, within_data = {}, None, False
    for at, row in list(sample.rows.items())[: None if options.skip is None else 1]:
        has_values = any(map(is_value, compress(row, sample.numeric)))
        if within_data and has_values:
            continue
        # Row labels need no name.
        words, breadth = len(sample.words(at)), len({row[0], *filter(None, row[: sample.width])})
        is_wide = 2 * breadth > sample.usual or options.skip is not None
        # A name that is also a label in the data is no sign of a header.
        named = wanted.intersection(map(loosely, rows[at])) - sample.labels
        if named or (is_wide and not within_data and (words if any(sample.numeric) else not numbered)):
            gaps = sum(other not in sample.rows for other in range(at, sample.typical[0]))
            merits[at] = len(named), words, words and breadth, -gaps
        elif first_row is None and (has_values or is_wide):
            first_row = at
        within_data |= has_values and not words and sum(map(bool, row)) >= sample.usual
    if merits:
        top, notes = max(merits, key=merits.__getitem__), []
        names, end = tuple(" ".join(tidy(cell).split()) for cell in rows[top]), top + 1
    else:
        top = end = first_row or 0
        names = tuple(f"V{k}" for k in range(1, sample.width + 1))
        notes = [f"Found no header, and named the columns V1 to {names[-1]}."]
    if top > min(sample.rows):
        notes.append(
            f"Took {places[top]} as the {'header' if merits else 'start'}, and skipped what is above it."
        )
    below = [at for at in sample.rows if at >= end][:MOST_DESCRIPTION_ROWS]
    described = list(takewhile(sample.is_description, below))
    notes += [f"Skipped {places[at]}, which holds units or descriptions, not data." for at in described]
    return Header(names, end, described[-1] + 1 - end if described else 0, notes)


class _Sample:
    """The rows that are not empty, and which columns hold numbers lower down."""

    def __init__(self, rows: Rows, na: Sequence[str | None]) -> None:
        tidied = ([tidy(cell) for cell in row[:SAMPLE_COLUMNS]] for row in rows)
        self.rows = {at: row for at, row in enumerate(tidied) if any(row) or any(map(tidy, rows[at]))}
        self.says: Callable[[str], bool] = lambda cell: not missing_among_numbers(cell) and cell not in na
        data = [at for at, row in self.rows.items() if any(map(is_value, row))] or list(self.rows)
        self.typical = data[len(data) // 2 :][-TYPICAL_ROWS:]
        typical = [self.rows[at] for at in self.typical]
        self.labels = {cell.casefold() for row in typical for cell in row if not is_value(cell)}
        self.usual = median_high([sum(map(bool, row)) for row in typical] or [0])
        self.width = median_high([len(rows[at]) for at in self.typical] or [0])
        columns = (list(filter(self.says, cells)) for cells in zip_longest(*typical, fillvalue=""))
        self.numeric = [2 * sum(map(is_value, cells)) >= len(cells) > 0 for cells in columns]

    def words(self, at: int) -> list[str]:
        """The words that a row has where the data has numbers."""
        return [c for c in compress(self.rows[at], self.numeric) if self.says(c) and not is_value(c)]

    def is_description(self, at: int) -> bool:
        """A row with words for numbers, and nothing that a row further down has too."""
        if any(map(is_value, self.rows[at])) or not (words := self.words(at)):
            return False
        cells = {(k, cell) for k, cell in enumerate(self.rows[at]) if self.says(cell)}
        if any(not cells.isdisjoint(enumerate(row)) for other, row in self.rows.items() if other > at):
            return False
        # <5, #DIV/0!, or one plain word beside a label, is an observation with a fault.
        is_stray = len(words) == 1 < len(cells) and words[0].isalnum()
        return not is_stray and all(word[0] not in "<>≤≥#" for word in words)
