"""Numbers are read as people write them: with decimal commas, thousands marks, currencies and units."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.data.cells import TextColumn, missing_among_numbers
from regspec.data.columns import ColumnType, number_label
from regspec.data.dates import date_parts

# More distinct values than this are measurements or identifiers, and no longer a few groups.
MOST_GROUPS = 20
# "10mg", "20mg" and "placebo" are groups. From this share of the distinct cells on, the word is a stray.
SHARE_WITH_UNIT = 0.8
# A bare 0.2 may be 20% or 0.2%.
PROPORTIONS = ("%", "‰")

_CURRENCY = "USD|EUR|GBP|CHF|BRL|JPY|CNY|INR|CAD|AUD"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]?)\ ?
    (?P<currency>[A-Z]{{0,2}}\$|[£¥₠-₿]|(?:{_CURRENCY}|[Kk]r\.?|Rs\.?))?\ ?
    (?P<inner_sign>-?)
    (?P<digits>\d(?:[\d.,]|[ '’](?=\d{{3}}))*|[.,]\d+)
    (?P<exponent>[eE][-+]?\d+)?
    (?P<last_sign>-?)
    (?:(?<![.,])\ ?(?P<unit>[%‰$£¥₠-₿] | {_CURRENCY} | [gmlh]
      | (?<=\ )(?:[stKLVW]|Hz|[KMG]?(?:B|Pa|J|Wh?|Gy)|I?U)
      | (?!(?:st|nd|rd|th)$)  # 1st, 2A, 3b and 1Fam are labels
        (?:[°a-zµμа-я]|[A-Z](?=\w*/)|K(?=[gm]$)) (?:[^\W\d_]|[/·°%$.]|\ (?=[^\W\d_])){{1,19}}
        (?:(?<=m)[23])? | ° | m[23]  # kg, °C, mg/dL, kg/m2
    ))?
    """,
    re.VERBOSE,
)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_MINUS_SIGNS = str.maketrans("−–‐‑", "----")
# Groups of two before the last are India's.
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d*)?")
_WITHOUT_MARKS = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
# A measurement with something round it that cannot be read: <0.5, 1.5 ± 0.2.
NEARLY_A_NUMBER = re.compile(r"\W{0,3}\d+[.,]\d+(?![.,]?\d)")
# Leading zeros, as codes have.
PADDED = re.compile(r"0\d+")
_LONGEST_NUMBER = 400  # The largest float, written out in full, has 309 digits.


class NumberParts(NamedTuple):
    """A written number is taken apart before its decimal mark is known."""

    sign: str
    digits: str
    exponent: str
    unit: str
    # The decimal marks under which the digits make sense: one for 1,5 and both for 15 or 1,500.
    marks: str

    def value(self, decimal: str) -> float:
        return float(self.sign + self.digits.translate(_WITHOUT_MARKS[decimal]) + self.exponent)


def parse_number(text: str) -> NumberParts | None:
    """Return the parts of a number, or None if the text is no number."""
    if len(text) > _LONGEST_NUMBER:
        return None
    if not text.isascii():
        text = text.translate(_MINUS_SIGNS)
    if text.endswith(")") and "(" in text:
        text = text[:-1].replace("(", "-", 1)
    match = _NUMBER.fullmatch(text)
    if not match:
        return NumberParts("", text, "", "", ".,") if _INFINITY.fullmatch(text) else None
    sign, currency, inner_sign, digits, exponent, last_sign, unit = match.groups("")
    sign += inner_sign + last_sign
    marks = "." if _WITH_POINT.fullmatch(digits) else ""
    if _WITH_COMMA.fullmatch(digits):
        marks += ","
    if len(sign) > 1 or not marks:
        return None
    if len(unit) > 3:
        unit = unit.removesuffix("s")  # 1 month, 2 months
    return NumberParts(sign, digits, exponent, currency + unit, marks)


def is_value(text: str) -> bool:
    """Say whether a cell holds a number or a date."""
    return bool(parse_number(text) or date_parts(text))


def is_ambiguous(text: str) -> bool:
    """Say whether a cell, such as 1.234, is a number whose value depends on the decimal mark."""
    if "." not in text and "," not in text:
        return False
    number = parse_number(text)
    return number is not None and len(number.marks) == 2 and not {".", ","}.isdisjoint(number.digits)


def decimal_votes(numbers: Iterable[NumberParts | None]) -> Counter[str]:
    """Count the numbers that can only have a decimal point, and those that can only have a comma."""
    return Counter(number.marks for number in numbers if number and len(number.marks) == 1)


def plain_label(text: str, decimal: str) -> str | None:
    """Return one spelling for a bare number (1,50 is 1.5), or None for any other text. 01 stays 01."""
    number = parse_number(text)
    if not number or number.unit:
        return None
    if text.removeprefix("-").isdigit():
        return text
    return number_label(number.value(number.marks if len(number.marks) == 1 else decimal))


def stated_missing(na: Iterable[str], decimal: str) -> list[float]:
    """Return the numbers among the user's marks, so that -99 also stands for -99.0."""
    return [float(label) for mark in na if (label := plain_label(mark, decimal or "."))]


def read_numbers(column: TextColumn, like: ColumnType | None = None) -> tuple[Floats, ColumnType] | None:
    """Return the column as numbers, or None if it holds labels. If `like` training's, it must be numbers."""
    texts = column.cells.levels
    conventions = column.conventions
    numbers = [parse_number(text) for text in texts]
    present = np.array([not missing_among_numbers(text) for text in texts], dtype=bool)
    units = Counter(number.unit for number in numbers if number)
    unit = like.unit if like else max(units, key=units.__getitem__, default="")
    votes = Counter[str]() if conventions.stated else decimal_votes(numbers)
    usual = conventions.decimal or (like.decimal if like else ".")
    decimal = max(votes, key=votes.__getitem__, default=usual)
    # New data may leave the unit off, unless it is a percentage.
    unit_is_optional = like is not None and unit not in PROPORTIONS
    fitting = [_fits(number, decimal, unit, unit_is_optional) for number in numbers]
    stray = present & ~np.array(fitting, dtype=bool)
    if like is None and _are_labels(column, numbers, stray, present, unit):
        return None
    if stray.any():
        raise column.fault(_stray_complaint(column, int(stray.argmax()), unit, like))
    if not votes and not conventions.decimal:
        _refuse_ambiguous(column, numbers, like)
    values = np.array([number.value(decimal) if number else np.nan for number in numbers])
    values[np.isin(values, stated_missing(conventions.na, decimal))] = np.nan
    other = "," if decimal == "." else "."
    thousands = other if any(number and other in number.digits for number in numbers) else ""
    _note_first_conversion(column, numbers, values)
    return column.cells.spread(values), ColumnType("number", unit, decimal, thousands)


def _fits(number: NumberParts | None, decimal: str, unit: str, unit_is_optional: bool) -> bool:
    """Say whether a number has its column's decimal mark and unit. Zero needs no unit."""
    if number is None or decimal not in number.marks:
        return False
    if number.unit:
        return number.unit == unit
    return not unit or unit_is_optional or number.digits == "0"


def _note_first_conversion(column: TextColumn, numbers: list[NumberParts | None], values: Floats) -> None:
    """Note how the first number was read that is not written plainly, or that a frame holds as text."""
    plain = re.compile(rf"[-+]?\d*(\{column.conventions.decimal or '.'}\d*)?([eE][-+]?\d+)?")
    for level, number in enumerate(numbers):
        if number and (column.conventions.typed or not plain.fullmatch(column.cells.levels[level])):
            column.remark(f"was read as numbers: {column.cite(level)} is {number_label(values[level])}.")
            return


def _refuse_ambiguous(column: TextColumn, numbers: list[NumberParts | None], like: ColumnType | None) -> None:
    """A number that may be a thousand or one is an error, unless training had its mark."""
    typed = column.conventions.typed
    known = set()
    if like:
        known = {like.decimal, like.thousands}
    elif typed:
        known = {"."}
    for level, number in enumerate(numbers):
        if number and {".", ","}.intersection(number.digits) - known:
            remedy = 'Say which with data = table(..., decimal=",") or decimal=".".'
            raise column.fault(
                f"has {column.cite(level)}, and nothing settles whether its mark is a decimal mark or "
                f"separates thousands. {'Convert it to numbers first.' if typed else remedy}"
            )


def _are_labels(
    column: TextColumn, numbers: list[NumberParts | None], stray: Bools, present: Bools, unit: str
) -> bool:
    """Say whether a column is better taken as labels than as numbers, with or without faults."""
    padded = np.array([bool(number and PADDED.fullmatch(number.digits)) for number in numbers])
    if all(re.fullmatch(r"\(\d+\)|\d+-", text) for text in column.cells.levels):
        return True
    if not stray.any():
        if padded.any():
            outcome = "labels" if column.conventions.typed else "numbers; factor() keeps codes as labels"
            column.remark(f"has leading zeros ({column.cite(int(padded.argmax()))}), read as {outcome}.")
        return column.conventions.typed and bool(padded.any())
    # Many measurements that cannot all be read must not pass for an identifier.
    texts = column.cells.levels
    is_near = [
        bool(number or NEARLY_A_NUMBER.match(text)) for number, text in zip(numbers, texts, strict=True)
    ]
    near_numbers = np.count_nonzero(is_near & ~padded)
    if near_numbers > MOST_GROUPS and 2 * near_numbers >= present.sum():
        return False
    sound = present & ~stray & ~padded
    rows = column.cells.counts()
    share_of_rows = rows[sound].sum() / rows[present].sum()
    share_of_texts = sound.sum() / present.sum()
    share_of_fractions = sum(not number.digits.isdigit() for number in numbers if number) / present.sum()
    if unit:
        mostly_numbers = share_of_texts >= SHARE_WITH_UNIT
    else:
        mostly_numbers = max(share_of_rows, share_of_texts) > 0.5 or share_of_fractions >= 0.5
    if mostly_numbers:
        return False
    if sound.any():
        number = column.cite(int(sound.argmax()))
        other = column.cite(int(stray.argmax()))
        column.remark(f"has {number} but also {other}, and was read as labels.")
    return True


def _stray_complaint(column: TextColumn, level: int, unit: str, like: ColumnType | None) -> str:
    numbers = f"numbers in {unit}" if unit else "numbers"
    if like:
        return f"held {numbers} when the model was fitted, but has {column.cite(level)}."
    mark = "" if column.conventions.typed else " name it as missing with data = table(..., na=[...]),"
    return (
        f"holds {numbers}, but has {column.cite(level)}. Correct the cell,{mark} "
        "or use factor() if the column holds labels."
    )
