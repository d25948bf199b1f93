"""The method of a penalty= clause."""

from regspec.language.spec import Spec
from regspec.language.values import Choice, is_auto, listed
from regspec.problem.design import Design
from regspec.solvers.path import Method
from regspec.tuning.choosing import Criterion
from regspec.tuning.information import Information


def build(spec: Spec, method: Choice, design: Design, criterion: Criterion) -> Method:
    from regspec.methods.penalised import Penalised

    alphas = listed({"ridge": 0.0, "lasso": 1.0}.get(method.name, method["alpha"]))
    lambdas = None if is_auto(method["lambda"]) else listed(method["lambda"])
    if method.has("lasso"):
        total = method["lasso"] + method["ridge"]
        alphas, lambdas = (method["lasso"] / total if total else 1.0,), (total,)
    return Penalised(
        alphas,
        lambdas,
        bound=method["bound"],
        form=objective_of(spec, method),
        standardize=method["standardize"],
        grouped=bool(method["grouped"]),
        relax=bool(method["relax"]),
        max_size=method["max"],
        with_df=isinstance(criterion, Information),
    )


def objective_of(spec: Spec, method: Choice) -> str:
    """It stays `auto` only where the values of alpha call for different forms."""
    if method.has("bound") or method.has("lasso"):
        return "sum"
    if not is_auto(method["objective"]):
        return str(method["objective"].name)
    gaussian_enet = method.name == "enet" and spec["family"].name == "gaussian"
    forms = {"glmnet" if gaussian_enet and 0 < alpha < 1 else "mean" for alpha in listed(method["alpha"])}
    return forms.pop() if len(forms) == 1 else "auto"
