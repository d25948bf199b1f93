"""These are the words of penalty=."""

from collections.abc import Iterator

from regspec import limits
from regspec.language.formulas import Factors
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.values import (
    Choice,
    Either,
    Flag,
    Grid,
    OneOf,
    Option,
    Real,
    Several,
    Word,
    is_auto,
    listed,
)
from regspec.language.words.criteria import AUTO, BY_SIZE, CRITERION, INFORMATION, MAX
from regspec.language.words.options import STANDARDIZE, Fault, one_of

_AUTOMATIC_LAMBDAS = 100
_STRENGTH = Real(0, infinite=True)
_LAMBDAS = Either(OneOf(AUTO), Several(_STRENGTH), Grid(_STRENGTH, "log"))
_RIDGE_OPTIONS = (
    Option("lambda", _LAMBDAS, AUTO(), "the strength of the penalty"),
    CRITERION,
    Option("bound", Real(0), help="the constraint form, in place of lambda"),
    STANDARDIZE,
    one_of("objective", "auto", "mean", "sum", "glmnet", help="the scale of the loss and the penalty"),
    Option("factors", Factors(), help="what some terms' penalties are multiplied by"),
)
_LASSO_OPTIONS = (
    *_RIDGE_OPTIONS,
    Option("grouped", Flag(), False, "a term's columns enter and leave together"),
    Option("relax", Flag(), False, "refit each active set without the penalty"),
    MAX,
    Option("adaptive", Either(Flag(), OneOf("plain")), False, "divide each penalty by a pilot's coefficient"),
)
_ALPHAS = Either(Several(Real(0, 1)), Grid(Real(0, 1), "linear"))
_ENET_OPTIONS = (
    Option("alpha", _ALPHAS, 0.5, "0 is ridge, 1 the lasso"),
    *_LASSO_OPTIONS,
    Option("lasso", Real(0), help="the weight of Σ|β|, in place of alpha and lambda"),
    Option("ridge", Real(0), help="the weight of Σβ², in place of alpha and lambda"),
)


def _concave(gamma: float, above: int) -> tuple[Option, ...]:
    """Return the options of a concave penalty, given its usual gamma and the value that gamma must pass."""
    return (
        Option("gamma", Real(above, strict=True), gamma, "a coefficient above gamma × lambda is not shrunk"),
        Option("alpha", _ALPHAS, 1.0, "below 1, mixes in ridge"),
        *(option for option in _LASSO_OPTIONS if option.name != "bound"),
    )


PENALTIES = OneOf(
    Word("ridge", _RIDGE_OPTIONS, "a penalty on Σβ²"),
    Word("lasso", _LASSO_OPTIONS, "a penalty on Σ|β|"),
    Word("enet", _ENET_OPTIONS, "the elastic net: a mixture of both"),
    Word(
        "mcp", _concave(3.0, above=1), "the minimax concave penalty: a lasso that spares large coefficients"
    ),
    Word("scad", _concave(3.7, above=2), "smoothly clipped absolute deviation: the same, more gently"),
)

# Each method can be tuned by these criteria.
CRITERIA_OF = {
    "ridge": (*INFORMATION, *RESAMPLING),
    **dict.fromkeys(("lasso", "enet", "mcp", "scad"), (*INFORMATION, *BY_SIZE, "stability")),
}


def faults(spec: Spec) -> Iterator[Fault]:
    """Yield each pair of the penalty's options that cannot go together."""
    if penalty := spec["penalty"]:
        yield from _strength_faults(penalty)
        yield from _reweighting_faults(penalty)
        yield from _grid_faults(penalty)


def _strength_faults(penalty: Choice) -> Iterator[Fault]:
    """The strength is given in one of three forms: lambda=, bound=, or lasso= with ridge=."""
    two_weights = penalty.has("lasso") or penalty.has("ridge")
    if two_weights and not (penalty.has("lasso") and penalty.has("ridge")):
        yield penalty, "enet needs both lasso= and ridge=, or neither."
    if two_weights and any(map(penalty.has, ("alpha", "lambda", "bound"))):
        yield penalty, "lasso= and ridge= take the place of alpha=, lambda= and bound=. Give one form."
    if penalty.has("bound") and penalty.has("lambda"):
        yield penalty, "bound= takes the place of lambda=. Give one of them."
    if (two_weights or penalty.has("bound")) and penalty["objective"].name not in ("auto", "sum"):
        yield penalty["objective"], "bound=, lasso= and ridge= are defined on objective=sum."


def _reweighting_faults(penalty: Choice) -> Iterator[Fault]:
    """Grouped, concave and adaptive penalties all change the lasso's part, so there must be one."""
    is_concave = penalty["gamma"] is not None
    includes_pure_ridge = 0 in listed(penalty["alpha"])
    if penalty["grouped"] and not penalty["standardize"]:
        yield penalty, "grouped=true puts each term on its own scale, so leave out standardize=false."
    if penalty["grouped"] and includes_pure_ridge:
        yield penalty, "grouped=true selects whole terms, so it needs an alpha above 0."
    if is_concave and not penalty["standardize"]:
        yield penalty, f"{penalty.name} is defined on standardised columns, so leave out standardize=false."
    if (is_concave or penalty["adaptive"]) and includes_pure_ridge:
        name = penalty.name if is_concave else "adaptive="
        yield penalty, f"{name} reweights the lasso, so it needs an alpha above 0."


def _grid_faults(penalty: Choice) -> Iterator[Fault]:
    lambdas = penalty["lambda"]
    count = _AUTOMATIC_LAMBDAS if is_auto(lambdas) else len(listed(lambdas))
    if count * len(listed(penalty["alpha"])) > limits.CANDIDATES:
        yield penalty, f"alpha and lambda make more than the limit of {limits.CANDIDATES:,} candidates."
