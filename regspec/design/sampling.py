"""A spec's cluster=, order=, weights= and se= describe how its rows were sampled."""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.data.columns import Labels
from regspec.design.expressions import Scope
from regspec.design.inputs import Inputs
from regspec.errors import DataError, listing
from regspec.language.spec import Spec
from regspec.language.syntax import Name
from regspec.language.values import is_auto
from regspec.language.words.criteria import INFORMATION, has_one_candidate
from regspec.language.words.families import compares_rows
from regspec.problem.design import Design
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


def require_declared_weights(spec: Spec, design: Design) -> None:
    """Raise if the weights may be frequencies or not, and an error or a criterion depends on which."""
    column = spec["weights"]
    if not (isinstance(column, Name) and design.sampling.weighted and _depends_on_kind_of_weight(spec)):
        return
    if design.total(lambda rows: np.count_nonzero(rows.relative != np.round(rows.relative))):
        return
    raise DataError(
        f"The weights {column} are whole numbers, so they may be frequencies or not, and errors and criteria "
        f"depend on which. Write weights=counts({column}) if a row stands for that many observations, or "
        f"weights=relative({column}) for sampling weights or precisions."
    )


def _depends_on_kind_of_weight(spec: Spec) -> bool:
    # A cluster or a time is split off and summed over whole, however many observations it holds.
    grouped = bool(spec["cluster"] or spec["order"])
    if spec["validate"] and not spec["cluster"]:
        return True
    if spec.method and _criterion_counts_rows(spec, grouped):
        return True
    if spec.method and not spec["infer"]:
        return False
    # These count observations even within a cluster: tied events do so under Efron's rule.
    counting = spec.firth or compares_rows(spec) or spec["missing"].name == "multiple"
    return not grouped or counting or spec["se"].name in ("classical", "HC1")


def _criterion_counts_rows(spec: Spec, grouped: bool) -> bool:
    criterion = spec.criterion
    assert spec.method is not None
    if criterion is None or is_auto(criterion):
        if spec["select"]:
            return not spec["cluster"]
        return not (grouped or has_one_candidate(spec.method))
    if criterion.name in ("size", "L0"):
        return False
    if criterion.name in INFORMATION:
        return True
    supplied = any(isinstance(value, Name) for _, value in criterion.written)
    return not (grouped or supplied)
