"""The first lines of a text settle its dialect: the separator, the header and the decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

from regspec.data.cells import Conventions, missing_among_numbers, quoted, tidy
from regspec.data.header import SAMPLE_COLUMNS, SAMPLE_ROWS, TextRows, find_header
from regspec.data.numbers import PADDED, decimal_votes, is_value, parse_number
from regspec.data.options import FileOptions
from regspec.errors import DataError

# Very wide files are judged by fewer lines: this many bytes, once there are a dozen lines.
SAMPLE_BYTES = 1 << 20
FEWEST_SAMPLE_LINES = 12
# Enough cells with a point or comma to tell which is the decimal mark.
DECIMAL_VOTERS = 1_000
# The share of cells that must agree on a decimal mark, and of rows on a length.
LEAST_AGREEING_SHARE = 0.9

# In order of preference: a comma is the likeliest to be part of a cell. " " is any run of spaces and tabs.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SEPARATOR_LINE = re.compile(rb'"?sep=([^"\r\n])"?[,;\t \r]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    sep: str
    names: tuple[str, ...]  # a column with no name has ""
    width: int  # the most cells in a row, which trailing separators can make more than the header's
    lines_above_descriptions: int
    descriptions: int
    lines_above_data: int
    conventions: Conventions
    number_marks: frozenset[str]  # such as "-", which is missing among numbers but may be a label elsewhere
    padded: frozenset[int]  # columns with leading zeros, which may be codes and so are kept as text
    notes: Sequence[str]
    noun: str  # what the user calls a line


def records(lines: Iterable[bytes], sep: str, first: int = 1) -> Iterator[tuple[range, list[str]]]:
    """Yield each row's line numbers, counted from `first`, and its cells, to find a header or a fault."""
    texts = (line.decode() for line in lines)
    if sep == " ":
        texts = (text.replace("\t", " ").strip(" \r\n") + "\n" for text in texts)
    reader = csv.reader(texts, delimiter=sep, skipinitialspace=True)
    start = first
    try:
        for cells in reader:
            yield range(start, first + reader.line_num), cells
            start = first + reader.line_num
    except csv.Error:
        raise DataError(
            f"A cell at line {start} is longer than the limit of {csv.field_size_limit():,} characters. "
            "Is there a quote that is never closed?"
        ) from None


def settle_dialect(
    text: bytes, options: FileOptions, source: str, notes: list[str], noun: str = "line"
) -> Dialect:
    """Return the dialect of normalised text. Only its start is looked at."""
    sep = options.sep
    skip = min(options.skip or 0, len(text))
    if announced := _SEPARATOR_LINE.match(text):
        sep = sep or announced[1].decode()
        skip = max(skip, 1)
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0' or sep.isalnum()):
        raise DataError(f"The separator must be one character such as a comma or a tab, not {quoted(sep)}.")
    stream = io.BytesIO(text)
    lines = [*islice(stream, skip, skip + FEWEST_SAMPLE_LINES), *stream.readlines(SAMPLE_BYTES)][:SAMPLE_ROWS]
    sep = sep or _separator([line for line in lines if line.strip()], options.usage.loose_names)

    sample = list(records(lines, sep, skip + 1))
    rows = [cells for _, cells in sample]
    lines_above = [skip, *(span[-1] for span, _ in sample)]  # of each row
    header = find_header(rows, [f"{noun} {above + 1}" for above in lines_above], options, source)
    first_data_row = header.end + header.descriptions
    body = rows[first_data_row:]
    names = _with_row_labels(header.names, body, sep)
    # A sheet's true numbers have been written with a point, which says nothing of how its text is written.
    voters = [] if noun == "row" else list(map(options.usage.uses, names))
    conventions = _conventions(body, voters, options, sep)

    notes = [*notes, *header.notes]
    if sep != "," and len(names) > 1:
        notes.append(f"Read {source} as separated by {SEPARATORS.get(sep, quoted(sep))}.")
    if conventions.decimal == ",":
        notes.append("Read numbers with a decimal comma.")
    corner = {pair for row in body for pair in enumerate(row[:SAMPLE_COLUMNS])}
    return Dialect(
        sep=sep,
        names=names,
        width=max(map(len, [names, *body])),
        lines_above_descriptions=lines_above[header.end],
        descriptions=header.descriptions,
        lines_above_data=lines_above[first_data_row],
        conventions=conventions,
        number_marks=frozenset(cell for _, cell in corner if missing_among_numbers(cell)) - conventions.marks,
        padded=frozenset(position for position, cell in corner if PADDED.fullmatch(cell)),
        notes=notes,
        noun=noun,
    )


def _separator(lines: list[bytes], wanted: frozenset[str]) -> str:
    """Return the one that frees most of the spec's names, and then one that makes the lower rows regular."""
    # A lone column gets ";", which splits no number.
    if not lines:
        return ";"
    present = [sep for sep in SEPARATORS if any(sep.encode() in line for line in lines)]

    def merit(sep: str) -> tuple[int, bool, bool]:
        try:
            rows = [cells for _, cells in records(lines, sep)]
        except DataError:  # a wide row has become one long cell
            return -1, False, False
        split = (map(str.strip, map(str.casefold, row)) for row in rows if len(row) > 1 or sep not in present)
        spec_names = max((len(wanted.intersection(cells)) for cells in split), default=0)
        lower_rows = rows[len(rows) // 2 :]
        width, rows_of_width = Counter(map(len, lower_rows)).most_common(1)[0]
        is_regular = width > 1 and rows_of_width >= LEAST_AGREEING_SHARE * len(lower_rows)
        return spec_names, is_regular, width > 1

    return max([*present, ";"], key=merit)


def _with_row_labels(names: tuple[str, ...], body: TextRows, sep: str) -> tuple[str, ...]:
    """Return the names, with "" in front if the rows start with labels that have no name, as R's do."""
    if sep == " " and names[0] == "#":  # as numpy.savetxt writes a header
        return names[1:]
    rows = [row for row in body if row]
    if rows and all(len(row) == len(names) + 1 for row in rows) and any(row[-1].strip() for row in rows):
        labels = [row[0] for row in rows]
        # Unquoted decimal commas also give each row a cell too many, but seldom a first cell that counts up.
        counts_up = labels[0] == "1" or sep != ","
        if len(set(labels)) == len(labels) and (counts_up or not any(map(is_value, labels))):
            return ("", *names)
    return names


def agreed_decimal(cells: Iterable[str]) -> str:
    """Return the decimal mark on which nearly all the numbers that show one agree, or else ""."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    votes = decimal_votes(parse_number(tidy(cell)) for cell in islice(marked, DECIMAL_VOTERS))
    return next((mark for mark, count in votes.items() if count >= LEAST_AGREEING_SHARE * votes.total()), "")


def _conventions(rows: TextRows, voters: list[bool], options: FileOptions, sep: str) -> Conventions:
    """The decimal mark is the user's, or the one that the voting columns agree on, or the separator's."""
    if options.decimal not in (None, ".", ","):
        raise DataError('decimal= must be "." or ",".')
    decimal = options.decimal or agreed_decimal(cell for row in rows for cell in compress(row, voters))
    if not decimal and sep in ", ":
        decimal = "."
    return Conventions(
        decimal=decimal,
        stated=bool(options.decimal),
        na=tuple(tidy(mark) for mark in options.na if mark is not None),
        usual_na=None not in options.na,
    )
