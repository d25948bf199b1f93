"""The catalogue gives each family its kind of response, and a response its family if the spec names none."""

from importlib import import_module

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Labels
from regspec.errors import DataError, listing
from regspec.language.formulas import arguments
from regspec.language.syntax import Call, Expr, Number, ungrouped
from regspec.language.words.families import FAMILIES, has_matched_sets, implied_family
from regspec.responses.reading import TrainingData, are_whole, shown, some_outcomes
from regspec.responses.response import Response

# By family: the module of this package, and the class in it. Only the one that is asked for is imported.
RESPONSE_CLASSES = {
    "gaussian": "number.Numeric",
    "gamma": "number.Numeric",
    "huber": "robust.Centre",
    "quantile": "robust.Quantile",
    "tweedie": "amount.Amount",
    "poisson": "count.Count",
    "quasipoisson": "count.Count",
    "negbin": "count.Count",
    "binomial": "binary.Binary",
    "quasibinomial": "binary.Binary",
    "multinomial": "classes.Classes",
    "ordinal": "classes.OrderedClasses",
    "cox": "proportional_hazards.ProportionalHazards",
    "finegray": "competing_risks.CompetingRisks",
    "clogit": "matched.Matched",
}
# Whole numbers with no more values than this may be codes of classes.
FEW_VALUES = 10


def kind_of(family: str) -> type[Response]:
    module, name = RESPONSE_CLASSES[family].split(".")
    return getattr(import_module(f"regspec.responses.{module}"), name)


def learn_response(expr: Expr, data: TrainingData) -> tuple[Response, list[str]]:
    """Return the response as the training rows define it, with notes on what was assumed."""
    if has_matched_sets(data.spec):
        return kind_of("clogit").learn(expr, data.spec["family"] or FAMILIES["clogit"](), data)
    if word := data.spec["family"]:
        return kind_of(word.name).learn(expr, word, data)
    if data.spec.predictors == Number(1) and not implied_family(expr):
        value = data.used.finite(expr)
        if not isinstance(value, Labels) and value.ndim == 1 and np.ptp(value) == 0:
            # The mean of a constant exists, though nothing can explain it.
            note = f"{expr} is {shown(float(value[0]))} in every row used."
            return kind_of("gaussian")(expr, FAMILIES["gaussian"]()), [note]
    name, reason = _default_family(expr, data)
    response, notes = kind_of(name).learn(expr, FAMILIES[name](), data)
    return response, [reason, *notes] if reason else notes


def _default_family(expr: Expr, data: TrainingData) -> tuple[str, str]:
    """Return the family's name, and a note if the choice is worth one."""
    if implied := implied_family(expr):
        return implied, ""
    value = data.used.finite(expr)
    found = some_outcomes(expr, data.used)
    if not isinstance(value, Labels) and len(found) > 2:
        return "gaussian", _few_values_note(expr, value)
    if not isinstance(value, Labels) and found != [0, 1]:
        raise DataError(
            f"{expr} is only ever {listing(map(shown, found), last='or')}, so its family is unclear. "
            f"Write family=gaussian, or family=binomial(event={shown(found[1])})."
        )
    if not isinstance(value, Labels) or len(found) == 2:
        return "binomial", ""
    if value.ordered or _asks_for_order(expr):
        return "ordinal", ""
    return "multinomial", ""


def _asks_for_order(expr: Expr) -> bool:
    call = ungrouped(expr)
    return isinstance(call, Call) and (call.function == "ordered" or bool(arguments(call)["ordered"]))


def _few_values_note(expr: Expr, y: Floats) -> str:
    if len(set(y[:100].tolist())) > FEW_VALUES or not are_whole(y).all():
        return ""
    if (count := len(np.unique(y))) > FEW_VALUES:
        return ""
    return (
        f"{expr} has only {count} whole values, and is fitted as a number (family=gaussian). If they are "
        "codes, write family=ordinal or family=multinomial."
    )
