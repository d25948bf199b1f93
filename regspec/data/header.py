"""Which row of a text file or a sheet is the header, among titles, export details and rows of units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import median_high

from regspec.data.cells import Conventions, missing_among_numbers, quoted, tidy
from regspec.data.dates import date_parts
from regspec.data.numbers import decimal_votes, written
from regspec.data.options import FileOptions
from regspec.errors import DataError

# The top left corner of a file is enough to see its shape.
SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 30
# The last rows of the sample are the furthest from any titles.
TYPICAL_ROWS = 20
# Enough cells with a point or comma to tell which is the decimal mark.
DECIMAL_VOTERS = 1_000
# The rest may be codes or versions, such as 1.2 in a file of decimal commas.
AGREEMENT = 0.9

# A comment, a footnote, a code fence or a labelled detail such as "Source: ...".
REMARK = re.compile(
    r"[#*†]+ |\*+\w|```|[^\W\d][^:]{1,40}:( |$)"
    r"|(source|fonte|fuente|quelle|exported|generated)( on| at| by|$)",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|:?-+:?|[%$€£]|°.|\w{1,4}/\w{1,4}|[kmcµn]?[gmls][23²³]?|h|ha|lbs?|min|mmhg|years?|days?",
    re.IGNORECASE,
)

Rows = Sequence[Sequence[str]]


def is_value(text: str) -> bool:
    """Whether a cell holds a number or a date."""
    return bool(written(text) or date_parts(text))


@dataclass(frozen=True)
class Header:
    """Positions count from 0 among the rows that were given."""

    names: tuple[str, ...]
    row: int
    # Later than the next row if there are rows of units in between.
    first_data_row: int


class _Sample:
    """The rows that are not empty, and which columns hold numbers lower down."""

    def __init__(self, rows: Rows, na: Sequence[str]) -> None:
        tidied = ([tidy(cell) for cell in row[:SAMPLE_COLUMNS]] for row in rows)
        self.rows = {at: row for at, row in enumerate(tidied) if any(row) or any(map(tidy, rows[at]))}
        self.na = na
        filled = {at: sum(map(bool, row)) for at, row in self.rows.items()}
        data = [at for at, row in self.rows.items() if self.has_values(at) and not REMARK.match(row[0])]
        typical = (data[len(data) // 2 :] or list(self.rows))[-TYPICAL_ROWS:]
        self.usual = median_high([filled[at] for at in typical] or [0])
        self.width = median_high([len(self.rows[at]) for at in typical] or [0])
        # Sparse data rows must not lose to a fuller one, so half the usual number of cells will do.
        self.wide = [at for at in self.rows if 2 * filled[at] >= self.usual]
        body = [self.rows[at] for at in self.wide[1:][-TYPICAL_ROWS:]]
        columns = ([row[k] for row in body if self.says(row[k : k + 1])] for k in range(self.width))
        self.numeric = [
            k for k, cells in enumerate(columns) if 2 * sum(map(is_value, cells)) >= len(cells) > 0
        ]

    def says(self, cells: Sequence[str]) -> list[str]:
        return [cell for cell in cells if not missing_among_numbers(cell) and cell not in self.na]

    def words(self, at: int) -> list[str]:
        """The words that a row has where the data has numbers."""
        row = self.rows[at]
        return [
            cell for cell in self.says([row[k] for k in self.numeric if k < len(row)]) if not is_value(cell)
        ]

    def has_values(self, at: int) -> bool:
        return any(map(is_value, self.rows[at]))

    def names(self, at: int) -> int:
        """How many columns the row would name. Row labels need no name, and surplus cells count against."""
        row = self.rows[at]
        return len({row[0], *filter(None, row[: self.width])}) - sum(map(bool, row[self.width :]))

    def is_units(self, at: int) -> bool:
        words = self.words(at)
        return 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words)

    def replaces(self, at: int, best: int) -> bool:
        """Whether a row is the header, and the best row above it only a title."""
        words = len(self.words(at))
        if not words or self.rows[at] == self.rows[best]:
            return False
        gain = self.names(at) - self.names(best)
        start = self.rows[best][0]
        remark = bool(REMARK.match(start)) and (self.names(best) <= 2 or start.startswith("#"))
        if self.has_values(at):
            # Names may be numbers (years, wavelengths), but so may the first row of data have a stray word.
            return gain > 0 and (remark or self.names(best) <= 2)
        set_apart = best + 1 not in self.rows
        if remark or set_apart or (self.has_values(best) and words > max(1, len(self.words(best)))):
            return gain >= 0
        # Names such as g and m look like units, which settles only a close contest.
        if self.is_units(at) and gain < 2 <= self.names(best):
            return False
        return gain > 0 or (gain == 0 and words == self.usual == 2)


def find_header(rows: Rows, options: FileOptions, source: str) -> Header:
    """The header among the first rows. With `skip=`, `rows` start after those skipped."""
    sample = _Sample(rows, options.na)
    if not sample.rows:
        raise DataError(
            f"{source} is empty{' below the lines that skip= leaves out' if options.skip else ''}."
        )
    best = min(sample.rows)
    if options.skip is None:
        best, data_rows = sample.wide[0], 0
        for at in sample.wide[1:]:
            if sample.replaces(at, best):
                best, data_rows = at, 0
            elif sample.has_values(at) and not sample.words(at):
                # Export details come in pairs such as "Rows, 6", so it takes several pairs to look like data.
                data_rows += 1
                if sample.names(at) > 2 or data_rows > 3:
                    break
    names = tuple(" ".join(tidy(cell).split()) for cell in rows[best])
    _refuse_headerless(names, source)
    first = best + 1
    while first in sample.rows and first <= best + 2 and not sample.has_values(first):
        if len(sample.words(first)) < 2 and not sample.is_units(first):
            break
        first += 1
    return Header(names, best, first)


def _refuse_headerless(names: Sequence[str], source: str) -> None:
    """Names that are all numbers are believed only if they rise, as years and wavelengths do."""
    numbers = [written(name) for name in names if name]
    values = [number.value(number.marks[0]) for number in numbers if number and not number.unit]
    if len(values) == len(numbers) and not all(a < b for a, b in pairwise(values)):
        raise DataError(f"{source} has no header: its first row is all numbers. Add a row of column names.")


def conventions(rows: Rows, options: FileOptions, usual_decimal: str = "") -> Conventions:
    """How the cells under the header are written. The decimal mark is settled if they agree on it."""
    na = tuple(map(tidy, options.na))
    if options.decimal is not None:
        if options.decimal not in (".", ","):
            raise DataError('decimal= must be "." or ",".')
        return Conventions(options.decimal, stated=True, na=na)
    marked = (cell for row in rows for cell in row if "." in cell or "," in cell)
    votes = decimal_votes(written(tidy(cell)) for cell in islice(marked, DECIMAL_VOTERS))
    agreed = (mark for mark, count in votes.items() if count >= AGREEMENT * votes.total())
    return Conventions(next(agreed, usual_decimal), na=na)


def layout_notes(header: Header, rows: Rows, numbers: Sequence[int], noun: str) -> list[str]:
    """What was skipped round the header. The user knows row k as `noun` number `numbers[k]`."""
    notes = []
    if any(tidy(cell) for row in rows[: header.row] for cell in row):
        notes.append(f"Took {noun} {numbers[header.row]} as the header, and skipped what is above it.")
    for at in range(header.row + 1, header.first_data_row):
        start = quoted(next(filter(None, map(tidy, rows[at]))))
        notes.append(f"Skipped {noun} {numbers[at]} ({start}), which holds units or descriptions, not data.")
    return notes
