"""This words what the methods paragraph says of smooths."""

from collections.abc import Iterator

from regspec.results.result import Result


def sentences(fit: Result) -> Iterator[str]:
    """Yield nothing for a formula with no s()."""
    record = fit._record
    spec = fit.spec
    if not record.blueprint.smooths:
        return
    by_reml = not spec["penalty"] and (record.family.quadratic or not spec.has_random_effects)
    likelihood = "restricted maximum likelihood" if by_reml else "maximum marginal likelihood"
    yield f"Each s() was a penalised cubic regression spline, with its smoothness estimated by {likelihood}."
    if spec["select"]:
        yield (
            "In selection each was absent, a straight line or a curve. Candidates were fitted by maximum "
            "marginal likelihood, with one parameter counted for each curve."
        )
    if spec["penalty"]:
        yield "The penalty on the other terms applied to its straight line, and not to its curve."
    if record.errors:
        yield "Limits for smooths are Bayesian, and their tests follow Wood (2013)."
