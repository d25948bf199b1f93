"""A model needs only some of a column's labels in order to read new rows.

A column may have labels that are no level of the model: those of rows that were left out, and all of them
if the formula only tests it, as in is.na(comment) or I(surgeon == "Lee"). A saved model leaves these out.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from regspec.data.cells import MISSING_MARKS
from regspec.data.columns import number_label
from regspec.design.blueprint import Blueprint
from regspec.design.sources import Source, Sources
from regspec.design.terms import Variable
from regspec.language.syntax import Call, Chain, Expr, Name, Number, Text, ungrouped
from regspec.results.json_values import fields_of, plain

_TESTS = {"==", "!=", "%in%"}
# These make a factor of a column's labels as they are, so the factor's levels are all that they need.
_FACTORS = ("factor", "C", "relevel")


def with_needed_labels(blueprint: Blueprint, absorbed_levels: list[tuple[str, ...]]) -> Sources:
    """This returns the blueprint's sources without the labels that no prediction depends on."""
    variables = [
        *blueprint.response.variables,
        *blueprint.offsets,
        *(variable for term in blueprint.terms for variable in term),
    ]
    calculations = [variable for variable in variables if isinstance(variable, Expr)]
    read_whole = {name for expr in calculations if not _is_factor(expr) for name in _read_whole(expr)}
    needed = {
        *MISSING_MARKS,  # a label such as NA would otherwise be read as a gap
        *_texts_in(list(blueprint.shapes.values())),
        *_texts_in(absorbed_levels),
        *_texts_in(plain(fields_of(blueprint.response, "word"))),
        *_texts_in(plain(blueprint.imputer and blueprint.imputer.labels)),
        *(label for expr in calculations for label in _labels_named_in(expr)),
    }

    def trimmed(name: str, source: Source) -> Source:
        # The place of a label in an order, or in a codebook, depends on the others.
        if name in read_whole or source.ordered or source.type.codebook or source.type.kind != "label":
            return source
        return replace(source, levels=tuple(level for level in source.levels if level in needed))

    named = {reading: trimmed(reading[0], source) for reading, source in blueprint.sources.named.items()}
    return replace(blueprint.sources, named=named)


def _is_factor(variable: Variable) -> bool:
    if isinstance(variable, Call) and variable.function in _FACTORS:
        return _is_factor(variable.operands[0])
    return isinstance(variable, Name)


def _read_whole(expr: Expr) -> Iterator[str]:
    """This yields the columns of which the calculation may use any label, as as.numeric(grade) does."""
    if isinstance(expr, Name):
        yield expr.name
    elif not _is_test_of_a_column(expr):
        for child in expr.children:
            yield from _read_whole(child)


def _is_test_of_a_column(expr: Expr) -> bool:
    is_gap_test = isinstance(expr, Call) and expr.function == "is.na"
    is_comparison = isinstance(expr, Chain) and set(expr.operators) <= _TESTS
    if not (is_gap_test or is_comparison):
        return False
    names = [node for node in expr.walk() if isinstance(node, Name)]
    return len(names) == 1 and names[0] in map(ungrouped, expr.children)


def _labels_named_in(expr: Expr) -> Iterator[str]:
    for node in expr.walk():
        if isinstance(node, Text):
            yield node.value
        elif isinstance(node, Number):
            yield number_label(node.value)
            yield number_label(-node.value)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_in(item)
