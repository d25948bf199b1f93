"""The words of penalty=."""

from collections.abc import Iterator

from regspec import limits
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
    listed,
)
from regspec.language.words.criteria import AUTO, BY_SIZE, CRITERION, INFORMATION, MAX
from regspec.language.words.options import STANDARDIZE, Fault, one_of

_STRENGTH = Real(0, infinite=True)
_LAMBDAS = Either(OneOf(AUTO), Several(_STRENGTH), Grid(_STRENGTH, "log"))
_RIDGE_OPTIONS = (
    Option("lambda", _LAMBDAS, AUTO(), "the strength of the penalty"),
    CRITERION,
    Option("bound", Real(0), help="the constraint form, in place of lambda"),
    STANDARDIZE,
    one_of("objective", "auto", "mean", "sum", "glmnet", help="the scale of the loss and the penalty"),
)
_LASSO_OPTIONS = (
    *_RIDGE_OPTIONS,
    Option("grouped", Flag(), False, "a term's columns enter and leave together"),
    Option("relax", Flag(), False, "refit each active set without the penalty"),
    MAX,
)
_ENET_OPTIONS = (
    Option("alpha", Either(Several(Real(0, 1)), Grid(Real(0, 1), "linear")), 0.5, "0 is ridge, 1 the lasso"),
    *_LASSO_OPTIONS,
    Option("lasso", Real(0), help="the weight of Σ|β|, in place of alpha and lambda"),
    Option("ridge", Real(0), help="the weight of Σβ², in place of alpha and lambda"),
)
PENALTIES = OneOf(
    Word("ridge", _RIDGE_OPTIONS, "a penalty on Σβ²"),
    Word("lasso", _LASSO_OPTIONS, "a penalty on Σ|β|"),
    Word("enet", _ENET_OPTIONS, "the elastic net: a mixture of both"),
)


CRITERIA_OF = {
    "ridge": (*INFORMATION, *RESAMPLING),
    "lasso": (*INFORMATION, *BY_SIZE),
    "enet": (*INFORMATION, *BY_SIZE),
}


def faults(spec: Spec) -> Iterator[Fault]:
    penalty = spec["penalty"]
    if not penalty:
        return
    two_weights = penalty.has("lasso") or penalty.has("ridge")
    if two_weights and not (penalty.has("lasso") and penalty.has("ridge")):
        yield penalty, "enet needs both lasso= and ridge=, or neither."
    if two_weights and any(map(penalty.has, ("alpha", "lambda", "bound"))):
        yield penalty, "lasso= and ridge= take the place of alpha=, lambda= and bound=. Give one form."
    if penalty.has("bound") and penalty.has("lambda"):
        yield penalty, "bound= takes the place of lambda=. Give one of them."
    if (two_weights or penalty.has("bound")) and penalty["objective"].name not in ("auto", "sum"):
        yield penalty["objective"], "bound=, lasso= and ridge= are defined on objective=sum."
    if penalty["grouped"] and not penalty["standardize"]:
        yield penalty, "grouped=true puts each term on its own scale, so leave out standardize=false."
    if penalty["grouped"] and 0 in listed(penalty["alpha"]):
        yield penalty, "grouped=true selects whole terms, so it needs an alpha above 0."
    lambdas = penalty["lambda"]
    count = 100 if isinstance(lambdas, Choice) and lambdas.name == "auto" else len(listed(lambdas))
    if count * len(listed(penalty["alpha"])) > limits.CANDIDATES:
        yield penalty, f"alpha and lambda make more than the limit of {limits.CANDIDATES:,} candidates."
