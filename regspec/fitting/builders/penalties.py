"""This builds the method of a penalty= clause."""

from regspec.estimators.estimator import Estimator
from regspec.families.catalogue import family_named
from regspec.language.spec import Spec
from regspec.language.values import Choice, is_auto, listed
from regspec.methods.method import Method
from regspec.problem.design import Design
from regspec.problem.penalty import Concavity
from regspec.tuning.choosing import Criterion
from regspec.tuning.information import Information
from regspec.tuning.resampling import Resampled


def build(spec: Spec, method: Choice, design: Design, criterion: Criterion, estimator: Estimator) -> Method:
    from regspec.fitting.builders.pilots import pilot_for
    from regspec.methods.penalised import Penalised

    alphas = listed({"ridge": 0.0, "lasso": 1.0}.get(method.name, method["alpha"]))
    lambdas = None if is_auto(method["lambda"]) else listed(method["lambda"])
    if method.has("lasso"):
        total = method["lasso"] + method["ridge"]
        alphas = (method["lasso"] / total if total else 1.0,)
        lambdas = (total,)
    concavity = None
    if method["gamma"]:
        concavity = Concavity(method["gamma"], 1.0 if method.name == "scad" else 0.0)
    options = Penalised(
        alphas,
        lambdas,
        bound=method["bound"],
        form=objective_of(spec, method),
        standardize=method["standardize"],
        grouped=bool(method["grouped"]),
        relax=bool(method["relax"]),
        max_size=method["max"],
        with_df=isinstance(criterion, Information),
        concavity=concavity,
        pilot=pilot_for(method["adaptive"], design, spec["seed"], estimator) if method["adaptive"] else None,
        may_defer=isinstance(criterion, Resampled) and not criterion.maximised,
    )
    if estimator.minimises_family_loss:
        return options
    if estimator.has_smooth_version:
        from regspec.methods.standardised import Standardised

        return Standardised(options, estimator, relaxed=options.relax)
    from regspec.methods.estimator_path import EstimatorPath

    return EstimatorPath(options, estimator)


def objective_of(spec: Spec, method: Choice) -> str:
    """Return the form of the objective. It stays `auto` only if values of alpha call for different ones."""
    if method.has("bound") or method.has("lasso"):
        return "sum"
    if not is_auto(method["objective"]):
        return str(method["objective"].name)
    mixed = method["alpha"] is not None and family_named(spec["family"].name).quadratic
    forms = {"glmnet" if mixed and 0 < alpha < 1 else "mean" for alpha in listed(method["alpha"])}
    return forms.pop() if len(forms) == 1 else "auto"
