"""Stata writes value labels last, and ReadStat does not notice when a file ends among them."""

from typing import Literal

# The bytes that describe each variable, by the version of the file: its type, name, place in the sort order,
# display format, set of value labels and own label (`help dta_113` and `help dta_115` in Stata).
_VARIABLE_BYTES = {
    111: 1 + 33 + 2 + 12 + 33 + 81,
    113: 1 + 33 + 2 + 12 + 33 + 81,
    114: 1 + 33 + 2 + 49 + 33 + 81,
    115: 1 + 33 + 2 + 49 + 33 + 81,
}
_HEADER_BYTES = 109
# Any other type is a text of that many bytes.
_NUMBER_BYTES = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}
# A table of value labels opens with its length, its name and padding.
_LABEL_HEADER_BYTES = 4 + 33 + 3


def require_whole_file(content: bytes) -> None:
    """Raise EOFError if the file stops before its closing tag or, before Stata 13, inside a part."""
    if content.startswith(b"<stata_dta>"):
        if b"</stata_dta>" not in content:
            raise EOFError
    elif content[0] in _VARIABLE_BYTES and _declared_length(content) > len(content):
        raise EOFError


def _declared_length(content: bytes) -> int:
    order: Literal["big", "little"] = "big" if content[1] == 1 else "little"

    def number(start: int, length: int) -> int:
        return int.from_bytes(content[start : start + length], order)

    n_variables = number(4, 2)
    n_rows = number(6, 4)
    types = content[_HEADER_BYTES : _HEADER_BYTES + n_variables]
    # The sort order has one more entry than there are variables.
    position = _HEADER_BYTES + n_variables * _VARIABLE_BYTES[content[0]] + 2
    # Each expansion field has a type and a length, and five zeros end the list.
    while number(position, 1):
        position += 5 + number(position + 1, 4)
    position += 5 + n_rows * sum(_NUMBER_BYTES.get(type, type) for type in types)
    while position < len(content):
        position += _LABEL_HEADER_BYTES + number(position, 4)
    return position
