"""These are the factors of absorb=, and what cannot go with them."""

from collections.abc import Iterator

from regspec.language.formulas import ARITHMETIC
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Chain, Expr, Name, Text, ungrouped
from regspec.language.values import Kind, fault
from regspec.language.words.options import Fault

_ABSORBING = ("gaussian", "poisson", "quasipoisson")
_BINARY = ("binomial", "quasibinomial")
_NOT_FACTORS = ("offset", "strata", "cols")


class AbsorbedFactors(Kind):
    """This kind is a sum of columns, or of their combinations, each of which is taken as a factor."""

    description = "factors, such as id + year, or id + region:year"

    def read(self, expr: Expr) -> Expr:
        for part in _split(expr, "+"):
            for variable in _split(part, ":"):
                is_calculated = isinstance(variable, Call) and variable.function not in _NOT_FACTORS
                if not (isinstance(variable, Name) or is_calculated):
                    raise fault(variable, f"absorb= takes {self.description}.")
                ARITHMETIC.read(variable)
        return expr


def absorbed_factors(spec: Spec) -> dict[str, Expr]:
    """Return each absorbed factor by its name, as the calculation that gives its labels."""
    return {} if factors_as_terms(spec) else _factors(spec)


def factors_as_terms(spec: Spec) -> list[Expr]:
    """Return the factors that become kept terms instead, as they do beside random effects or smooths."""
    if not spec["absorb"] or not (spec.has_random_effects or spec.has_smooths):
        return []
    return list(_factors(spec).values())


def _factors(spec: Spec) -> dict[str, Expr]:
    if not spec["absorb"]:
        return {}
    return {str(part): _as_factor(part) for part in _split(spec["absorb"], "+")}


def _split(expr: Expr, operator: str) -> list[Expr]:
    expr = ungrouped(expr)
    if isinstance(expr, Chain) and set(expr.operators) == {operator}:
        return [part for operand in expr.operands for part in _split(operand, operator)]
    return [expr]


def _as_factor(part: Expr) -> Expr:
    factors = [Call((each,), "factor", (None,), place=each.place) for each in _split(part, ":")]
    if len(factors) == 1:
        return factors[0]
    keywords = (*(None for _ in factors), Name("sep"))
    return Call((*factors, Text(":")), "interaction", keywords, place=part.place)


def faults(spec: Spec) -> Iterator[Fault]:
    """Yield each way in which absorb= does not suit the rest of the spec."""
    absorb = spec["absorb"]
    family = spec["family"]
    if not (absorb and family) or family.name in _ABSORBING:
        return
    first = next(iter(_factors(spec)))
    if family.name in _BINARY:
        cause = "With a binary response, an effect for each level biases the slopes, so there is no absorb=."
        advice = f"Add strata({first}) to compare rows within levels, or (1 | {first}) for random effects."
    elif family.name == "quantile":
        cause = (
            "In a short panel an effect for each level biases a quantile's slopes, so there is no absorb=."
        )
        advice = (
            f"Add ave(x, {first}) for each predictor x that varies within levels, and cluster={first}. "
            f"If each level has dozens of rows, factor({first}) will do."
        )
    else:
        cause = f"absorb= is for gaussian and Poisson models, and this one is {family.name}."
        advice = f"Add factor({first}) to the formula or, for times to an event, strata({first})."
    yield absorb, f"{cause} {advice}"
