"""The rows under the data that cannot be observations: footnotes, and totals that do add up."""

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
from regspec.data.numbers import is_value, plain_label, written
from regspec.data.store import holds_numbers

# A footer that goes on for longer is a second table, and the user's to remove.
MOST_FOOTER_ROWS = 50
# How far rounding may move a summary, in standard deviations of its column.
ROUNDING = 0.05

_TOTAL = r"(?:sub-?)?tota(?:l|ls|les?|is)|sum|s[ou]m+[ae]|(?:ins)?gesamt|(?:over)?all"
_TOTAL += r"|mean|average|avg|m[eé]dia|moyenne|mittelwert"
_LABEL = re.compile(rf"(?i)\b(?:{_TOTAL}|(median|sd|st\.? ?d(?:ev)?|min|max|count))\b")
_ONLY_TOTAL = re.compile(rf"(?i)(grand )?({_TOTAL})\W*")
# A comment, a footnote, a code fence or a labelled detail such as "Source: ...".
_REMARK = re.compile(r"[#*†]+ |\*+\w|```|[^\W\d][^:]{1,40}:( |$)")


def footer_rows(body: Body, rows: Ints) -> dict[int, str]:
    """What each of them is."""
    found = dict(_footnotes(body, rows))
    rows = rows[: len(rows) - len(found)]
    for values in body.columns:
        if not holds_numbers(values) and any(map(_LABEL.search, texts_of(values[rows[-MOST_FOOTER_ROWS:]]))):
            found |= _summaries(body, rows, values)
    return dict(sorted(found.items()))


def _footnotes(body: Body, rows: Ints) -> Iterator[tuple[int, str]]:
    """The last rows that have no number, start at the left, and show two of the three signs of a note."""
    left = next((position for position, name in enumerate(body.dialect.names) if name), 0)
    for at in range(len(rows) - 1, 0, -1)[:MOST_FOOTER_ROWS]:
        cells = texts_of(values[rows[at]] for values in body.columns[:SAMPLE_COLUMNS])
        filled = [k for k, cell in enumerate(cells) if not missing_among_numbers(cell)]
        if not filled or filled[0] > left or any(plain_label(cells[k], ".") for k in filled):
            return
        if any(texts_of(values[rows[at]] for values in body.columns[SAMPLE_COLUMNS:])):
            return
        start, above = cells[filled[0]], texts_of(body.columns[filled[0]][rows[: min(at, SAMPLE_ROWS)]])
        remark = bool(_REMARK.match(start)) and not _REMARK.match(above[0])
        alone = len(filled) == 1 < len(cells)
        apart = 2 * sum(map(is_value, above)) >= sum(map(bool, above)) or bool(rows[at - 1] < rows[at] - 1)
        if is_value(start) or start in above or remark + alone + apart < 2:
            return
        yield int(rows[at]), f"a footnote, {quoted(start)}"


def _summaries(body: Body, rows: Ints, labels: Any) -> dict[int, str]:
    """The rows whose label is a summary's, if each row with that label sums up those above, or its group."""

    @cache
    def numbers(position: int) -> Floats:
        if holds_numbers(values := body.columns[position][rows]):
            return values
        decimal = body.dialect.conventions.decimal or "."
        found = map(written, texts_of(values))
        return np.array([n.value(decimal if decimal in n.marks else n.marks) if n else np.nan for n in found])

    codes, distinct = pd.factorize(labels[rows])
    matches = {code: match for code, text in enumerate(texts_of(distinct)) if (match := _LABEL.search(text))}
    labelled, is_data, group = np.isin(codes, list(matches)), np.ones(len(rows), bool), 0
    for at in np.flatnonzero(labelled).tolist():
        if not (match := matches.pop(codes[at], None)):
            continue
        cells = texts_of(values[rows[at]] for values in body.columns[:SAMPLE_COLUMNS])
        given = [numbers(position) for position, cell in enumerate(cells) if written(cell)]
        spans = (start + np.flatnonzero(is_data[start:at]) for start in (group, 0))
        agreed = (2 * sum(_sums_up(v[at], v[span]) for v in given) > len(given) for span in spans)
        # Max is also a name, so it counts only among the last rows, under a total or mean.
        if (not is_data[at - 1] and labelled[at:].all()) if match[1] else any(agreed):
            matches[codes[at]], is_data[at], group = match, False, at + 1
    found = np.flatnonzero(np.isin(codes, list(matches)))
    return {int(rows[at]): f"a summary, {quoted(matches[codes[at]].string)}" for at in found}


@np.errstate(all="ignore")
def _sums_up(value: float, of: Floats) -> bool:
    """Whether it is their sum or their mean: a row of totals often has some of each."""
    if len(of := of[np.isfinite(of)]) < 2:
        return False
    slack, last_digit = ROUNDING * of.std(), 10.0 ** -len(f"{value:.12f}".rstrip("0").partition(".")[2])
    is_mean = len(of) > 2 and np.isclose(value, of.mean(), 1e-9, min(slack, last_digit))
    return bool(is_mean or np.isclose(value, of.sum(), 1e-9, slack))


@np.errstate(all="ignore")
def doubtful_total(body: Body, rows: Ints) -> str:
    """Says so if the last row has a total's label or its sums, though not both."""
    last, above, columns = rows[-1], rows[:-1], body.columns[:SAMPLE_COLUMNS]
    for values, label in zip(columns, texts_of(values[last] for values in columns), strict=True):
        if _ONLY_TOTAL.fullmatch(label) and label not in texts_of(pd.unique(values[above])):
            return f"is labelled {quoted(label)} but does not add up"
    given = [values for values in columns if holds_numbers(values) and np.isfinite(values[last])]
    sums = (np.isclose(values[last], np.nansum(values[above])) for values in given)
    return "adds up but has no label" if len(given) > 1 < len(above) - 1 and all(sums) else ""
