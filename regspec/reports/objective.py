"""This writes out the formula that a penalised fit minimised, with b for the coefficients."""

from regspec.errors import listing
from regspec.families.family import Family
from regspec.language.spec import Spec
from regspec.language.values import Choice


def is_on(option: object) -> bool:
    return bool(option) and str(option) != "false"


def objective(spec: Spec, family: Family, alpha: float, strength: str = "lambda") -> str:
    penalty = spec["penalty"]
    form = penalty["objective"].name
    if form == "auto":
        form = "glmnet" if 0 < alpha < 1 else "mean"
    loss = _loss(family, form)
    if spec.has_random_effects:
        loss = f"marginal {loss}"
    size = _penalty(penalty, family, form, alpha)
    symbols = listing(_symbols(penalty))
    if not family.has_likelihood:
        symbols += ", for the response divided by its scale"
    if penalty.has("bound"):
        return f"{loss} subject to {size} <= {penalty['bound']:g}, with {symbols}"
    if form == "glmnet" and spec["keep"] and not _has_factors(penalty):
        strength += " p/(penalised columns)"
    return f"{loss} + {strength} {size}, with {symbols}"


def _loss(family: Family, form: str) -> str:
    if not family.has_likelihood:
        return f"{'sum' if form == 'sum' else 'mean'}({family.loss_name})"
    if not family.quadratic and family.dispersion not in ("pearson", "profiled"):
        loss = f"-log {family.likelihood_symbol}"
        return loss if form == "sum" else f"{loss}/n"
    if form != "sum":
        return f"{family.deviance_name}/2n"
    return family.deviance_name if family.quadratic else f"{family.deviance_name}/2"


def _penalty(penalty: Choice, family: Family, form: str, alpha: float) -> str:
    factor = "w " if _has_factors(penalty) else ""
    lasso = "sqrt(rank) s" if penalty["grouped"] else "|b|"
    if penalty["gamma"]:
        lasso = f"rho({lasso})"
    lasso = f"sum({factor}{lasso})"
    ridge = f"sum({factor}s^2)" if penalty["grouped"] else f"sum({factor}b^2)"
    if form != "sum":
        ridge += "/2"
    if form == "glmnet" and family.quadratic:
        ridge += "/sd(y)"
    if alpha == 0:
        return ridge
    if alpha == 1:
        return lasso
    return f"({alpha:g} {lasso} + {1 - alpha:g} {ridge})"


def _symbols(penalty: Choice) -> list[str]:
    scale = "standardised" if penalty["standardize"] else "unscaled"
    symbols = ["s the SD of a term's contribution" if penalty["grouped"] else f"b the {scale} coefficients"]
    if _has_factors(penalty):
        symbols.append("w the penalty factors")
    if gamma := penalty["gamma"]:
        symbols.append(f"rho the {penalty.name.upper()} function of slope 1 at 0 (gamma = {gamma:g})")
    return symbols


def _has_factors(penalty: Choice) -> bool:
    return is_on(penalty["adaptive"]) or bool(penalty["factors"])
