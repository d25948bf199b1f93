"""The catalogue says which estimator a spec asks for. A new estimator gets its entry here."""

from collections.abc import Callable

from regspec.estimators.estimator import Estimator
from regspec.estimators.firth import Firth
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.families.catalogue import family_named
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.words.absorb import absorbed_factors
from regspec.language.words.families import QUANTILE_SCALES

# Each entry returns its estimator if the spec calls for it, and otherwise None. The first to answer is used.
ENTRIES: list[Callable[[Spec], Estimator | None]] = [
    lambda spec: Firth() if spec.firth else None,
    lambda spec: _mixed() if spec.has_random_effects or spec.has_smooths else None,
    lambda spec: _huber(spec["family"]) if spec["family"].name == "huber" else None,
    lambda spec: _quantile(spec["family"]) if spec["family"].name == "quantile" else None,
    lambda spec: _absorbing(spec) if absorbed_factors(spec) else None,
]


def estimator_for(spec: Spec) -> Estimator:
    """Return the estimator of a spec that has its family."""
    for entry in ENTRIES:
        if (estimator := entry(spec)) is not None:
            return estimator
    return MaximumLikelihood()


def for_default_criterion(spec: Spec) -> Spec:
    """Return a spec that names no criterion, with its estimator's options set for the default one.

    A quantile's written AIC or BIC is the usual one, which admits many useless terms in a tail.
    """
    family = spec["family"]
    if family.name != "quantile" or family["scale"].name != "auto":
        return spec
    return spec.updated(family=family.updated(scale=QUANTILE_SCALES["density"]()))


def _mixed() -> Estimator:
    from regspec.estimators.mixed import Mixed

    return Mixed()


def _huber(family: Choice) -> Estimator:
    from regspec.estimators.huber import HuberEstimator

    return HuberEstimator(family["k"])


def _quantile(family: Choice) -> Estimator:
    from regspec.estimators.quantile import QuantileEstimator

    return QuantileEstimator(family["tau"], family["scale"].name)


def _absorbing(spec: Spec) -> Estimator:
    from regspec.estimators.absorbed import WithinLeastSquares, WithinPoisson

    return WithinLeastSquares() if family_named(spec["family"].name).quadratic else WithinPoisson()
