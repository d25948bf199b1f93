"""This builds the method of a select= clause."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from regspec.estimators.estimator import Estimator
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.methods.method import Method
from regspec.problem.design import Design
from regspec.tuning.choosing import AtMost, Criterion
from regspec.tuning.fit_term import dispersed_term
from regspec.tuning.information import Information, is_saturated

# Up to this many columns, best subset searches the sizes above size(k) too, for the path's sake.
CHEAP_LEAST_SQUARES = 30
CHEAP_SEARCH = 15


def build(spec: Spec, method: Choice, design: Design, criterion: Criterion, estimator: Estimator) -> Method:
    from regspec.methods.stepwise import Backward, Forward, Hybrid, Stepwise

    most = method["max"]
    if most is None and is_saturated(design, None) and not method.has("ridge"):
        most = max(_largest_for_wide_data(design), design.layout.kept_size)
    options: dict[str, Any] = {
        "ranker": _step_criterion(design, criterion, estimator).ranking,
        "estimator": estimator,
    }
    if method.has("ridge") and estimator.has_smooth_version:
        from regspec.methods.standardised import Standardised

        if isinstance(criterion, Information):
            # The search sees the standardised response, and the price is in the response's own units.
            unit = estimator.standardising(design).deviance_unit
            criterion = replace(criterion, price=criterion.price / unit)
        return Standardised(_subset(method, design, criterion, most, options), estimator)
    if method.name == "subset":
        return _subset(method, design, criterion, most, options)
    options["max_size"] = most
    if (tests := method["criterion"]).name == "pvalue":
        options["pvalues"] = (tests["enter"], tests["remove"])
    if method.name == "stepwise":
        return Stepwise(**options, start_full=method["start"].name == "full")
    if method.name == "forward":
        options["stop_when_beaten"] = isinstance(criterion, Information)
    walks: dict[str, Callable[..., Method]] = {"forward": Forward, "backward": Backward, "hybrid": Hybrid}
    return walks[method.name](**options, stop_first=method["stop"].name == "first")


def _largest_for_wide_data(design: Design) -> int:
    """Return the default of max= where the full model would fit perfectly."""
    rows = design.n - design.absorbed
    if design.family.has_likelihood and not (design.blocks or design.layout.curves):
        return int(rows // 2)
    # Beyond n / log p chosen columns a fit follows the noise, and a search by refits is slow to get there.
    return int(rows // max(math.log(design.p + 1), 2))


def _step_criterion(design: Design, criterion: Criterion, estimator: Estimator) -> Information:
    """Return the criterion that judges each step, which cross-validation cannot do itself."""
    if isinstance(criterion, Information):
        return criterion
    # Among terms of one column AIC takes the lowest deviance, which needs no estimate of the dispersion.
    lone_columns = criterion is not None and len(design.layout.terms) == design.p
    name = "L0" if lone_columns and not design.family.quadratic else "AIC"
    # The criterion itself allows for the weights, so each training set is spared their design effect.
    return Information(name, estimator=estimator, fit_term=dispersed_term)


def _subset(
    method: Choice, design: Design, criterion: Criterion, most: int | None, options: dict[str, Any]
) -> Method:
    cheap = design.p <= (CHEAP_LEAST_SQUARES if design.family.quadratic else CHEAP_SEARCH)
    if isinstance(criterion, AtMost) and (method.has("ridge") or not cheap):
        most = min(criterion.size, design.p if most is None else most)
    options |= {
        "max_size": most,
        "time_limit": method["time_limit"],
        "accept_unproven": method.has("time_limit"),
    }
    if method.has("ridge"):
        from regspec.methods.ridge_subset import RidgeSubset

        price = criterion.price if isinstance(criterion, Information) else 0.0
        return RidgeSubset(**options, ridge=method["ridge"], price=price)
    from regspec.methods.subset import Subset

    listing = {name: method[name] for name in ("top", "within", "average")}
    return Subset(**options, **listing, every_size=not isinstance(criterion, Information))
