"""This builds the method of a reduce= clause."""

from regspec.estimators.estimator import Estimator
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.language.spec import Spec
from regspec.language.values import Choice, is_auto, listed
from regspec.methods.method import Method
from regspec.problem.design import Design
from regspec.tuning.choosing import Criterion
from regspec.tuning.resampling import Resampled


def build(spec: Spec, method: Choice, design: Design, criterion: Criterion, estimator: Estimator) -> Method:
    from regspec.methods.components import ComponentRegression

    components = None if is_auto(method["components"]) else tuple(sorted(listed(method["components"])))
    if not estimator.has_smooth_version:
        own = MaximumLikelihood() if estimator.minimises_family_loss else estimator
        by_held_out_loss = isinstance(criterion, Resampled) and not criterion.maximised
        may_defer = by_held_out_loss and estimator.minimises_family_loss
        return ComponentRegression(method.name, components, method["standardize"], own, may_defer)
    from regspec.methods.standardised import Standardised

    regression = ComponentRegression(method.name, components, method["standardize"], estimator)
    return Standardised(regression, estimator)
