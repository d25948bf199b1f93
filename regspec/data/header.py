"""Which row of a text file or a sheet is the header, among titles, export details and rows of units."""

import re
from collections.abc import Sequence
from itertools import compress, filterfalse, takewhile
from statistics import median_high
from typing import NamedTuple

from regspec.data.cells import loosely, missing_among_numbers, quoted, tidy
from regspec.data.numbers import is_value
from regspec.data.options import FileOptions, NoRows

# The top left corner of a file is enough to see its shape.
SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 30
# The last rows of the sample are the furthest from any titles.
TYPICAL_ROWS = 20
MOST_DESCRIPTION_ROWS = 3

# A comment, a footnote, a code fence or a labelled detail such as "Source: ...".
REMARK = re.compile(r"[#*†]+ |\*+\w|```|[^\W\d][^:]{1,40}:( |$)")
_UNIT = re.compile(
    r"[(\[].*[)\]]|:?-+:?|[%$€£]|°.|\w{2,4}/\w{1,4}|[kmcµn]?[gmls][23²³]?|h|ha|lbs?|min|mmhg|years?|days?",
    re.IGNORECASE,
)

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: tuple[str, ...]
    end: int  # the first row under the names, counted from 0
    descriptions: int  # the rows from there that hold units or descriptions
    notes: list[str]


class _Sample:
    """The rows that are not empty, and which columns hold numbers lower down."""

    def __init__(self, rows: Rows, na: Sequence[str | None]) -> None:
        tidied = ([tidy(cell) for cell in row[:SAMPLE_COLUMNS]] for row in rows)
        self.rows = {at: row for at, row in enumerate(tidied) if any(row) or any(map(tidy, rows[at]))}
        self.na = na
        data = [at for at, row in self.rows.items() if any(map(is_value, row))] or list(self.rows)
        self.typical = data[len(data) // 2 :][-TYPICAL_ROWS:]
        typical = [self.rows[at] for at in self.typical]
        self.usual = median_high([sum(map(bool, row)) for row in typical] or [0])
        self.width = median_high([len(rows[at]) for at in self.typical] or [0])
        columns = (
            [row[k] for row in typical if k < len(row) and self.says(row[k])] for k in range(SAMPLE_COLUMNS)
        )
        self.numeric = [2 * sum(map(is_value, cells)) >= len(cells) > 0 for cells in columns]

    def says(self, cell: str) -> bool:
        return not missing_among_numbers(cell) and cell not in self.na

    def words(self, at: int) -> list[str]:
        """The words that a row has where the data has numbers."""
        return [c for c in compress(self.rows[at], self.numeric) if self.says(c) and not is_value(c)]

    def has_values(self, at: int) -> bool:
        return any(map(is_value, compress(self.rows[at], self.numeric)))

    def breadth(self, at: int) -> int:
        """How many columns the row would name. Row labels need no name."""
        return len({self.rows[at][0], *filter(None, self.rows[at][: self.width])})

    def is_wide(self, at: int) -> bool:
        return 2 * self.breadth(at) > self.usual

    def is_description(self, at: int) -> bool:
        """A row with words for numbers, and nothing that a row further down has too."""
        if at not in self.rows or any(map(is_value, self.rows[at])) or not (words := self.words(at)):
            return False
        cells = {(k, cell) for k, cell in enumerate(self.rows[at]) if self.says(cell)}
        if any(not cells.isdisjoint(enumerate(row)) for other, row in self.rows.items() if other > at):
            return False
        return len(words) > 1 or bool(_UNIT.fullmatch(words[0])) or all(" " in cell for _, cell in cells)


def find_header(rows: Rows, places: Sequence[str], options: FileOptions, source: str) -> Header:
    """The row that has most of the spec's names. With `skip=`, `rows` start after those skipped."""
    sample, wanted = _Sample(rows, options.na), options.usage.loose_names
    if not sample.rows:
        raise NoRows(f"{source} is empty{' below the lines that skip= leaves out' if options.skip else ''}.")
    considered = list(sample.rows)[: None if options.skip is None else 1]
    # A label in the data may happen to be a name in the spec.
    labels = {
        at: wanted.intersection(map(loosely, filterfalse(is_value, sample.rows[at]))) for at in sample.typical
    }
    numbered = bool(wanted) and all(re.fullmatch(r"v\d+", name) for name in wanted)
    merits, within_data = {}, False
    for at in considered:
        if within_data and sample.has_values(at):
            continue
        named = wanted.intersection(map(loosely, rows[at]))
        named = named.difference(*(found for other, found in labels.items() if other != at))
        words = len(sample.words(at))
        could_be_names = words if any(sample.numeric) else not numbered
        if named or (could_be_names and not within_data and (sample.is_wide(at) or len(considered) == 1)):
            plain = not REMARK.match(sample.rows[at][0])
            gaps = sum(below not in sample.rows for below in range(at, sample.typical[0]))
            merits[at] = len(named), plain, words, words and sample.breadth(at), -gaps
        within_data |= sample.has_values(at) and not words and sample.breadth(at) >= sample.usual
    if merits:
        top, notes = max(merits, key=merits.__getitem__), []
        names, end = tuple(" ".join(tidy(cell).split()) for cell in rows[top]), top + 1
    else:
        starts = (at for at in considered if sample.has_values(at) or sample.is_wide(at))
        top = end = next(starts, considered[0])
        names = tuple(f"V{k}" for k in range(1, sample.width + 1))
        notes = [f"Found no header, and named the columns V1 to {names[-1]}."]
    if top > min(sample.rows):
        notes.append(
            f"Took {places[top]} as the {'header' if merits else 'first row'}, and skipped what is above it."
        )
    described = list(takewhile(sample.is_description, range(end, end + MOST_DESCRIPTION_ROWS)))
    for at in described:
        start = quoted(next(filter(None, sample.rows[at])))
        notes.append(f"Skipped {places[at]} ({start}), which holds units or descriptions, not data.")
    return Header(names, end, len(described), notes)
