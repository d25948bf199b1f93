"""How a text file is laid out, settled from its first lines: separator, header and decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from regspec.data.cells import MISSING, Conventions, missing_among_numbers, quoted, tidy
from regspec.data.header import (
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    Header,
    Rows,
    conventions,
    find_header,
    is_value,
    layout_notes,
)
from regspec.data.options import FileOptions
from regspec.errors import DataError

# Very wide files are judged by fewer lines: this many bytes, once there are a dozen lines.
SAMPLE_BYTES = 1 << 20
FEWEST_SAMPLE_LINES = 12

# In order of preference: a comma is the likeliest to be part of a cell. " " is any run of spaces and tabs.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_PADDED = re.compile(r"0\d+")
_SEPARATOR_LINE = re.compile(rb'"?sep=([^"\r\n])"?[,;\t \r]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    sep: str
    # The header's cells. A column with no name has "".
    names: tuple[str, ...]
    # The most cells in a row, which trailing separators can make more than the header's.
    width: int
    lines_above_data: int
    conventions: Conventions
    # Marks such as "-" that are missing among numbers but may be labels elsewhere.
    number_marks: tuple[str, ...]
    # Columns with leading zeros, which may be codes and so are kept as text.
    padded: frozenset[int]
    notes: tuple[str, ...]


def records(lines: Iterable[bytes], sep: str, first: int = 1) -> Iterator[tuple[range, list[str]]]:
    """Each row's line numbers, counted from `first`, and its cells. Quoted cells may hold line breaks."""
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


def settle_layout(text: bytes, options: FileOptions, source: str) -> Layout:
    """The layout of normalised text. Only its start is looked at."""
    sep, skip = options.sep, options.skip or 0
    if announced := _SEPARATOR_LINE.match(text):
        sep, skip = sep or announced[1].decode(), max(skip, 1)
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0' or sep.isalnum()):
        raise DataError(f"The separator must be one character such as a comma or a tab, not {quoted(sep)}.")
    lines = _sample(text, skip)
    sep = sep or _separator(lines)
    found = list(records(lines, sep, skip + 1))
    starts, rows = [span.start for span, _ in found], [cells for _, cells in found]
    header = find_header(rows, options, source)
    body = rows[header.first_data_row :]
    names = _with_row_labels(header, body, sep)
    written_as = conventions(body, options, usual_decimal="." if sep in ", " else "")
    notes = layout_notes(header, rows, starts, "line")
    if sep != "," and len(names) > 1:
        notes.append(f"Read {source} as separated by {SEPARATORS.get(sep, quoted(sep))}.")
    if written_as.decimal == ",":
        notes.append("Read numbers with a decimal comma.")
    short = {cell for row in body for cell in row[:SAMPLE_COLUMNS] if len(cell) < 5}
    marks = sorted(filter(missing_among_numbers, short - MISSING))
    padded = frozenset(
        k for row in body for k, cell in enumerate(row[:SAMPLE_COLUMNS]) if _PADDED.fullmatch(cell)
    )
    width = max(len(names), max(map(len, body), default=0))
    above = found[header.first_data_row - 1][0][-1]
    return Layout(sep, names, width, above, written_as, tuple(marks), padded, tuple(notes))


def _sample(text: bytes, skip: int) -> list[bytes]:
    lines, size = [], 0
    for line in islice(io.BytesIO(text), min(skip, len(text)), min(skip, len(text)) + SAMPLE_ROWS):
        lines.append(line)
        size += len(line)
        if size > SAMPLE_BYTES and len(lines) >= FEWEST_SAMPLE_LINES:
            break
    return lines


def _separator(lines: list[bytes]) -> str:
    """The separator that makes the most regular table. A lone column gets ";", which splits no number."""
    lines = [line for line in lines if line.strip()]
    present = [sep for sep in SEPARATORS if any(sep.encode() in line for line in lines)]
    if lines and not any(sep.encode() in lines[0].strip() for sep in present if sep != " "):
        cells = [tidy(line.decode()).strip('"') for line in lines[1:]]
        spaced = b" " in lines[0].strip() and any(" " in cell for cell in cells)
        if not spaced and all(is_value(cell) or missing_among_numbers(cell) for cell in cells):
            return ";"
    fits = {sep: fit for sep in present if (fit := _fit(lines, sep))}
    in_first_line = (sep for sep in present if sep != " " and sep.encode() in lines[0])
    return max(fits, key=fits.__getitem__) if fits else next(in_first_line, ";")


def _fit(lines: list[bytes], sep: str) -> tuple[bool, bool, bool, float] | None:
    """How well a separator explains the lines, as a key to sort by; None if it does not."""
    try:
        rows = [cells for _, cells in records(lines, sep)]
    except DataError:
        return None
    # From the bottom up, so that data wins a tie with titles.
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    if not widths:
        return None
    width, regular = widths.most_common(1)[0]
    table = [row[:SAMPLE_COLUMNS] for row in rows if len(row) == width][regular // 2 :]
    has_numbers = 2 * sum(any(is_value(tidy(cell)) for cell in row) for row in table) >= len(table)
    has_header = any(
        len(row) >= max(2, width - 1) and len(below) > 1 and (row is rows[0] or _could_be_names(row))
        for row, below in pairwise(rows)
    )
    if sep == " ":
        # Cells that end in a comma, in every row, show that the spaces only follow the true separator.
        torn = all(any(cell.endswith((",", ";", "|")) for cell in row) for row in table)
        if torn or not (has_numbers or regular == len(rows)):
            return None
    elif not has_numbers and 2 * widths.total() < len(rows):
        return None
    # Spaces, and tabs in uneven runs, may be there only for the eye.
    deliberate = sep != " " and (sep != "\t" or 10 * regular >= 9 * widths.total())
    return has_numbers, has_header, deliberate, regular / len(rows)


def _could_be_names(row: list[str]) -> bool:
    """Whether a row has no numbers, and was not merely cut at its decimal commas."""
    cut_numbers = all(left[-1:].isdigit() and right[:1].isdigit() for left, right in pairwise(row))
    return not cut_numbers and not any(map(is_value, row[:SAMPLE_COLUMNS]))


def _with_row_labels(header: Header, body: Rows, sep: str) -> tuple[str, ...]:
    """The names, with "" in front if the rows start with labels that the header leaves out, as R's do."""
    names = header.names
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
