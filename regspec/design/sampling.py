"""The sampling that a spec's cluster=, order=, weights= and se= describe."""

from regspec.arrays import Floats, Ints
from regspec.data.columns import Labels
from regspec.design.expressions import Scope
from regspec.design.inputs import Inputs
from regspec.errors import DataError, listing
from regspec.language.spec import Spec
from regspec.problem.sampling import Sampling


def sampling_of(spec: Spec, inputs: Inputs, scope: Scope, relative: Floats) -> Sampling:
    """Return the sampling of these rows, whose relative weights are `relative`."""
    weighted = bool(spec["weights"]) and bool(relative.min() < relative.max())
    return Sampling(_cluster_codes(spec, inputs), _time(spec, scope), weighted, spec["se"].name)


def _cluster_codes(spec: Spec, inputs: Inputs) -> Ints | None:
    if not spec["cluster"]:
        return None
    labels = inputs.columns[spec["cluster"].name, True]
    assert isinstance(labels, Labels)
    return labels.codes


def _time(spec: Spec, scope: Scope) -> Floats | None:
    if not spec["order"]:
        return None
    time = scope.finite(spec["order"])
    if isinstance(time, Labels) and time.codebook and time.has_numbers:
        return time.numbers()
    if isinstance(time, Labels):
        raise DataError(
            f"order= takes numbers or dates. {spec['order']} has labels ({listing(time.levels, 3)})."
        )
    return time
