"""A plan is a spec with all that the data decides filled in, and the method and criterion that it names."""

from collections.abc import Callable
from dataclasses import dataclass

from regspec.errors import DataError, counted
from regspec.estimators.catalogue import estimator_for, for_default_criterion
from regspec.estimators.estimator import Estimator
from regspec.fitting.builders import components, penalties, selection
from regspec.fitting.clustered_selection import (
    criterion_for_clusters,
    default_note,
    reason_for_tests,
    with_folds_for_groups,
)
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.values import Choice, fault, is_auto, listed
from regspec.language.words.criteria import CRITERIA, METRICS, has_one_candidate
from regspec.methods.method import Method
from regspec.methods.plain import Plain
from regspec.problem.design import Design
from regspec.runtime.caching import cached_property
from regspec.tuning.choosing import AtMost, Criterion
from regspec.tuning.information import Information, is_saturated
from regspec.tuning.resampling import Resampled
from regspec.tuning.stability import Stability


@dataclass(frozen=True)
class Plan:
    """This says how one model is to be fitted to one sample."""

    brief: Spec  # the spec as written, with the criterion that was settled on
    estimator: Estimator
    method: Method
    criterion: Criterion
    notes: tuple[str, ...] = ()

    @cached_property
    def spec(self) -> Spec:
        """Return the spec with every default written out, which a resample has no need of."""
        return _filled(self.brief)

    @property
    def scheme(self) -> Choice | None:
        """This says how the criterion splits the rows, if it does."""
        written = self.brief.criterion
        if isinstance(self.criterion, Stability) and written:
            return CRITERIA["cv"](folds=2, repeats=written["pairs"])
        return written if isinstance(self.criterion, Resampled) else None


def make_plan(spec: Spec, design: Design) -> Plan:
    """Return the plan of a spec that has its family, and whose clauses have been checked against that.

    Planning a plan's own spec again gives the same plan.
    """
    if spec["select"] and (spec.criterion is None or is_auto(spec.criterion)):
        spec = for_default_criterion(spec)
    estimator = estimator_for(spec)
    if not spec.method:
        return Plan(spec, estimator, Plain(estimator), None)
    if spec["reduce"] and (design.layout.curves or not estimator.fits_components):
        raise fault(spec.method, "This model cannot take reduce=. Use another method.")
    has_smooth_loss = estimator.minimises_family_loss or estimator.has_smooth_version
    if spec["select"] and spec["select"].has("ridge") and not has_smooth_loss:
        raise fault(spec.method, "This model cannot take subset(ridge=). Leave out ridge=.")
    written, notes = _criterion_for(spec, spec.method, design, estimator)
    if written is not spec.criterion:
        spec = spec.updated(**{str(spec.method_clause): spec.method.updated(criterion=written)})
    criterion = _criterion(written, estimator) if written else None
    assert spec.method is not None
    method = _BUILDERS[str(spec.method_clause)](spec, spec.method, design, criterion, estimator)
    if design.absorbed and estimator.minimises_family_loss:
        from regspec.methods.demeaned import Demeaned

        method = Demeaned(method)
    for need in method.needs:
        if not need.met_by(design.family):
            raise fault(spec.method, f"{need.statement}, and {design.family.name} does not have that.")
    return Plan(spec, estimator, method, criterion, notes)


def _criterion_for(
    spec: Spec, method: Choice, design: Design, estimator: Estimator
) -> tuple[Choice | None, tuple[str, ...]]:
    """Return the criterion to use, which depends on the data, and any notes on that choice."""
    criterion = spec.criterion
    if criterion is None and has_one_candidate(method):
        return None, ()
    if criterion is None or is_auto(criterion):
        if spec["select"] and (default := criterion_for_clusters(method, design.sampling)):
            return _with_metric(default, design), (default_note(default, design.sampling),)
        if spec.method_clause == "select" and design.wide:
            return CRITERIA["EBIC"](), (f"With {_shape(design)} the data is wide, so the criterion is EBIC.",)
        if reason := reason_for_tests(spec, design, estimator):
            return CRITERIA["pvalue"](), (f"{reason}, so the criterion is pvalue, which allows for that.",)
        criterion = CRITERIA["BIC" if spec.method_clause == "select" else "cv"]()
    if criterion.name in RESAMPLING:
        return _with_metric(with_folds_for_groups(criterion, spec, design), design), ()
    if criterion.name not in ("AIC", "BIC", "AICc", "adjR2", "Cp"):
        return criterion, ()
    most = method["max"]
    if spec.method_clause == "reduce" and not is_auto(method["components"]):
        most = max(listed(method["components"]))
    if is_saturated(design, None if _uses_full_sigma(criterion) else most):
        if criterion.name == "BIC" and not _uses_full_sigma(criterion):
            return CRITERIA["EBIC"](), (
                f"With {_shape(design)} BIC has no minimum, so the criterion is EBIC.",
            )
        message = f"With {_shape(design)} the full model fits perfectly, so {criterion} cannot choose."
        raise DataError(criterion.place.explain(f"{message} Use EBIC or cv."))
    if design.wide:
        return criterion, (
            f"With {_shape(design)} the data is wide, and {criterion.name} tends to pick noise. See EBIC.",
        )
    return criterion, ()


def _with_metric(criterion: Choice, design: Design) -> Choice:
    if criterion.name not in RESAMPLING or criterion.has("metric"):
        return criterion
    return criterion.updated(metric=METRICS[design.response.tuning_metric]())


def _shape(design: Design) -> str:
    unit = "row" if design.sample_size == design.n else "event"
    return f"{counted(design.layout.size, 'column')} and {counted(design.sample_size, unit)}"


def _uses_full_sigma(criterion: Choice) -> bool:
    return criterion.name == "Cp" or (criterion["sigma"] is not None and criterion["sigma"].name == "full")


def _criterion(written: Choice, estimator: Estimator) -> Criterion:
    if written.name in RESAMPLING:
        return Resampled(written["metric"].name, one_se=written["rule"].name == "1se")
    if written.name == "size":
        return AtMost(written["k"])
    if written.name == "stability":
        return Stability(written["cutoff"], written["false"], estimator)
    if written.name == "pvalue":
        return None
    return Information(
        written.name, _uses_full_sigma(written), written["gamma"] or 0.0, written["k"] or 0.0, estimator
    )


_BUILDERS: dict[str, Callable[[Spec, Choice, Design, Criterion, Estimator], Method]] = {
    "select": selection.build,
    "penalty": penalties.build,
    "reduce": components.build,
}


def _filled(spec: Spec) -> Spec:
    """Write out every default, except those that would be errors or change the meaning if typed."""
    filled = Spec(spec.response, spec.predictors, spec.clauses.filled())
    if spec["se"].name == "auto" and spec["infer"] and spec["infer"].name in ("split", "double"):
        # A model that selection has made may be wrong, and classical errors take it to be right.
        filled = filled.updated(se=spec.clauses.choice("se", "robust"))
    elif spec["se"].name == "auto" and spec.method and not spec["infer"]:
        filled = filled.updated(se=None)
    if not (written := spec.method):
        return filled
    method = written.filled().updated(criterion=spec.criterion and spec.criterion.filled())
    unused = []
    if not written.has("time_limit"):
        unused.append("time_limit")
    if not (written.has("top") or written.has("within")):
        unused.append("average")
    if written.has("bound"):
        unused.append("lambda")
    if written.has("lasso"):
        unused += ["alpha", "lambda"]
    if spec.criterion and spec.criterion.name == "pvalue":
        unused.append("stop")
        idle = {"forward": {"remove": None}, "backward": {"enter": None}}.get(written.name, {})
        method = method.updated(criterion=method["criterion"].updated(**idle))
    if spec.method_clause == "penalty":
        method = method.updated(objective=method.choice("objective", penalties.objective_of(spec, written)))
    return filled.updated(**{str(spec.method_clause): method.updated(**dict.fromkeys(unused))})
