"""Some rows under the data cannot be observations: footnotes, and totals that do add up."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.body import Body
from regspec.data.cells import missing_among_numbers, quoted, texts_of
from regspec.data.header import SAMPLE_COLUMNS, SAMPLE_ROWS
from regspec.data.numbers import is_value, parse_number, plain_label
from regspec.data.store import holds_numbers

# A footer that goes on for longer is a second table, and the user's to remove.
MOST_FOOTER_ROWS = 50
# How far rounding may move a summary, in standard deviations of its column.
SUMMARY_TOLERANCE = 0.05

_TOTAL = r"(?:sub-?)?tota(?:l|ls|les?|is)|sum|s[ou]m+[ae]|(?:ins)?gesamt|(?:over)?all"
_TOTAL += r"|mean|average|avg|m[eé]dia|moyenne|mittelwert"
_LABEL = re.compile(rf"(?i)\b(?:{_TOTAL}|(?P<statistic>median|sd|st\.? ?d(?:ev)?|min|max|count))\b")
_ONLY_TOTAL = re.compile(rf"(?i)(grand )?({_TOTAL})\W*")
# A comment, a footnote, a code fence or a labelled detail such as "Source: ...".
_REMARK = re.compile(r"[#*†]+ |\*+\w|```|[^\W\d][^:]{1,40}:( |$)")


def footer_rows(body: Body, rows: Ints) -> dict[int, str]:
    """Return the footnotes and summaries among `rows`, each with a description for the note."""
    found = dict(_footnotes(body, rows))
    rows = rows[: len(rows) - len(found)]
    for values in body.columns:
        if not holds_numbers(values) and any(map(_LABEL.search, texts_of(values[rows[-MOST_FOOTER_ROWS:]]))):
            found |= _summaries(body, rows, values)
    return dict(sorted(found.items()))


def _footnotes(body: Body, rows: Ints) -> Iterator[tuple[int, str]]:
    """Yield the last rows that have no number, start at the left, and show two of three signs of a note."""
    first_named = next((position for position, name in enumerate(body.dialect.names) if name), 0)
    for at in range(len(rows) - 1, 0, -1)[:MOST_FOOTER_ROWS]:
        cells = texts_of(values[rows[at]] for values in body.columns[:SAMPLE_COLUMNS])
        filled = [position for position, cell in enumerate(cells) if not missing_among_numbers(cell)]
        if not filled or filled[0] > first_named:
            return
        if any(plain_label(cells[position], ".") for position in filled):
            return
        if any(texts_of(values[rows[at]] for values in body.columns[SAMPLE_COLUMNS:])):
            return
        first_cell = cells[filled[0]]
        above = texts_of(body.columns[filled[0]][rows[: min(at, SAMPLE_ROWS)]])
        if is_value(first_cell) or first_cell in above:
            return
        reads_as_remark = bool(_REMARK.match(first_cell)) and not _REMARK.match(above[0])
        is_alone = len(filled) == 1 and len(cells) > 1
        is_under_numbers = 2 * sum(map(is_value, above)) >= len(above) - above.count("")
        follows_empty_row = bool(rows[at - 1] < rows[at] - 1)
        signs = [reads_as_remark, is_alone, is_under_numbers or follows_empty_row]
        if signs.count(True) < 2:
            return
        yield int(rows[at]), f"a footnote, {quoted(first_cell)}"


def _summaries(body: Body, rows: Ints, labels: Any) -> dict[int, str]:
    """Return the rows with a summary's label, if each such row sums up all those above it, or its group."""

    @cache
    def numbers(position: int) -> Floats:
        return _numbers(body.columns[position][rows], body.dialect.conventions.decimal or ".")

    codes, distinct = pd.factorize(labels[rows])
    # A label stays among these only while each row that has it turns out to be a summary.
    summary_labels = {
        code: match for code, text in enumerate(texts_of(distinct)) if (match := _LABEL.search(text))
    }
    is_labelled = np.isin(codes, list(summary_labels))
    is_data = np.ones(len(rows), bool)
    group_start = 0
    for at in np.flatnonzero(is_labelled).tolist():
        if codes[at] not in summary_labels:
            continue
        if summary_labels[codes[at]]["statistic"]:
            # Max is also a name, so it counts only among the last rows, under a total or mean.
            is_summary = bool(not is_data[at - 1] and is_labelled[at:].all())
        else:
            cells = texts_of(values[rows[at]] for values in body.columns[:SAMPLE_COLUMNS])
            columns = [numbers(position) for position, cell in enumerate(cells) if parse_number(cell)]
            spans = (start + np.flatnonzero(is_data[start:at]) for start in (group_start, 0))
            is_summary = any(_most_sum_up(columns, at, span) for span in spans)
        if is_summary:
            is_data[at] = False
            group_start = at + 1
        else:
            del summary_labels[codes[at]]
    found = np.flatnonzero(np.isin(codes, list(summary_labels)))
    return {int(rows[at]): f"a summary, {quoted(summary_labels[codes[at]].string)}" for at in found}


def _numbers(values: Any, decimal: str) -> Floats:
    """Return a column's numbers, with NaN for each cell that is none."""
    if holds_numbers(values):
        return np.asarray(values)
    numbers = np.full(len(values), np.nan)
    for row, number in enumerate(map(parse_number, texts_of(values))):
        if number:
            numbers[row] = number.value(decimal if decimal in number.marks else number.marks)
    return numbers


def _most_sum_up(columns: list[Floats], row: int, span: Ints) -> bool:
    return 2 * sum(_sums_up(column[row], column[span]) for column in columns) > len(columns)


@np.errstate(all="ignore")
def _sums_up(value: float, above: Floats) -> bool:
    """Say whether the value is the sum or the mean of those above. A row of totals often has both."""
    above = above[np.isfinite(above)]
    if len(above) < 2:
        return False
    tolerance = SUMMARY_TOLERANCE * above.std()
    if np.isclose(value, above.sum(), 1e-9, tolerance):
        return True
    decimals = len(f"{value:.12f}".rstrip("0").partition(".")[2])
    return len(above) > 2 and bool(np.isclose(value, above.mean(), 1e-9, min(tolerance, 10.0**-decimals)))


@np.errstate(all="ignore")
def doubtful_total(body: Body, rows: Ints) -> str:
    """Return a remark if the last row has a total's label or its sums, though not both."""
    last = rows[-1]
    above = rows[:-1]
    columns = body.columns[:SAMPLE_COLUMNS]
    for values, label in zip(columns, texts_of(values[last] for values in columns), strict=True):
        if _ONLY_TOTAL.fullmatch(label) and label not in texts_of(pd.unique(values[above])):
            return f"is labelled {quoted(label)} but does not add up"
    numeric = [values for values in columns if holds_numbers(values) and np.isfinite(values[last])]
    # One column, or two rows, can add up by chance.
    if len(numeric) < 2 or len(above) < 3:
        return ""
    if all(np.isclose(values[last], np.nansum(values[above])) for values in numeric):
        return "adds up but has no label"
    return ""
