"""The method of a select= clause."""

from collections.abc import Callable
from typing import Any

from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.methods.method import Method
from regspec.problem.design import Design
from regspec.tuning.choosing import AtMost, Criterion
from regspec.tuning.information import Information, is_saturated

# Up to this many columns, best subset searches the sizes above size(k) too, for the path's sake.
CHEAP_SEARCH = {"gaussian": 30, "binomial": 15, "poisson": 15}


def build(spec: Spec, method: Choice, design: Design, criterion: Criterion) -> Method:
    from regspec.methods.stepwise import Backward, Forward, Hybrid, Stepwise

    most = method["max"]
    if most is None and is_saturated(design, None):
        most = max(int(design.n // 2), int(design.layout.kept_columns.sum()))
    ranker = (criterion if isinstance(criterion, Information) else Information("AIC")).ranking
    options: dict[str, Any] = {"ranker": ranker, "max_size": most, "firth": spec.firth}
    if method.name == "subset":
        from regspec.methods.subset import Subset

        if isinstance(criterion, AtMost) and design.p > CHEAP_SEARCH[design.family.name]:
            options["max_size"] = min(criterion.size, design.p if most is None else most)
        limit = {"time_limit": method["time_limit"], "accept_unproven": method.has("time_limit")}
        return Subset(**options, **limit, every_size=not isinstance(criterion, Information))
    if (tests := method["criterion"]).name == "pvalue":
        options["pvalues"] = (tests["enter"], tests["remove"])
    if method.name == "stepwise":
        return Stepwise(**options, start_full=method["start"].name == "full")
    walks: dict[str, Callable[..., Method]] = {"forward": Forward, "backward": Backward, "hybrid": Hybrid}
    return walks[method.name](**options, stop_first=method["stop"].name == "first")
