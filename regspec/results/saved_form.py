"""What a saved model must look like, so that a forged one fails when it is opened and not when it is used."""

from types import NoneType, UnionType
from typing import Any

import numpy as np

from regspec.design.bases import TRANSFORMS, stateful_calls
from regspec.language.formulas import arguments
from regspec.language.syntax import Expr
from regspec.results.record import Record

# A type; [form] for a list; {key: form} for an object, where `str` is any key; or a tuple of alternatives.
_NUMBER = int | float
_FIGURE = int | float | str | None
_TABLE = {str: {str: _FIGURE}}
_VARIABLES = (
    {"column": str, "levels": [str]},
    {"expression": str, "levels": [str]},
    {"expression": str, "width": int},
    {"column": str},
    {"expression": str},
)
FORM = {
    **dict.fromkeys(("format", "name", "version", "source", "spec", "data_sha256", "seal"), str),
    **dict.fromkeys(("format_version", "rows_read", "rows_used", "n", "chosen"), int),
    "outcome_counts": (NoneType, [_NUMBER]),
    "design": {
        "response": str,
        "outcomes": (NoneType, [str], [_NUMBER]),
        "intercept": bool,
        "offsets": [str],
        "variables": [_VARIABLES],
        "terms": [[int]],
        "columns": [{"name": str, "as_written": bool, "type": dict, "levels": [str], "ordered": bool}],
        "other_columns": dict,
        "states": {str: {str: [_NUMBER]}},
    },
    "intercept": _NUMBER,
    "coef": {str: _NUMBER},
    "spreads": [_NUMBER],
    "terms": [int],
    "path": {str: ([_FIGURE], [[int]])},
    "errors": (NoneType, {"kind": str, "columns": [int], "table": {str: [_FIGURE]}}),
    "validation": (
        NoneType,
        {
            "kind": str,
            "resamples": int,
            "notes": [str],
            "metrics": _TABLE,
            "stability": _TABLE,
            "coefficients": _TABLE,
        },
    ),
    "notes": [str],
}


def conforms(value: Any, form: Any) -> bool:
    if isinstance(form, type | UnionType):
        return isinstance(value, form)
    if isinstance(form, tuple):
        return any(conforms(value, choice) for choice in form)
    if isinstance(form, list):
        return isinstance(value, list) and all(conforms(item, form[0]) for item in value)
    if not isinstance(value, dict) or not (str in form or value.keys() == form.keys()):
        return False
    return all(conforms(item, form.get(str) or form[key]) for key, item in value.items())


def rehearse_transforms(record: Record) -> None:
    """Raises if a transform's state is missing or unusable."""
    blueprint = record.blueprint
    used = [
        blueprint.response.expr,
        *blueprint.offsets,
        *(variable for term in blueprint.terms for variable in term),
    ]
    for expr in {variable for variable in used if isinstance(variable, Expr)}:
        for call in stateful_calls(expr):
            with np.errstate(all="ignore"):
                TRANSFORMS[call.function].apply(np.zeros(1), blueprint.states[str(call)], arguments(call))
