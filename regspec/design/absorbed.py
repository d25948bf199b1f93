"""The factors of absorb=, as a design holds them."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Labels
from regspec.design.expressions import Scope
from regspec.design.predictors import Predictors
from regspec.language.spec import Spec
from regspec.language.words.absorb import absorbed_factors
from regspec.problem.blocks import Block
from regspec.problem.rows import Rows


def absorbed_labels(spec: Spec, scope: Scope) -> dict[str, Labels]:
    """Return each absorbed factor's labels in these rows, by its name."""
    found = {}
    for name, variable in absorbed_factors(spec).items():
        labels = scope.finite(variable)
        assert isinstance(labels, Labels)
        found[name] = labels
    return found


def with_absorbed(rows: Rows, labels: dict[str, Labels]) -> Rows:
    """Return the rows with these factors absorbed."""
    from regspec.solvers.absorbed.rows import absorbing

    ones = np.broadcast_to(1.0, (1, len(rows.y)))
    blocks = (Block(name, own.codes, len(own.levels), ones, (1,)) for name, own in labels.items())
    return absorbing(rows, tuple(blocks))


def level_means(rows: Rows, predictors: Predictors, outcome: Floats) -> Iterator[Floats]:
    """Yield columns that tell an imputation what each row's levels are like.

    Each is the mean of the outcome or of a predictor over the other rows of a level that have a value.
    Without them, imputed values would vary within a level as widely as between levels.
    """
    from regspec.solvers.absorbed.rows import AbsorbedRows

    assert isinstance(rows, AbsorbedRows)
    columns = [*outcome.T, *predictors.numbers.T]
    for labels in predictors.labels.values():
        if (labels.codes < 0).any():
            columns += [labels.spread(indicator) for indicator in np.eye(len(labels.levels))[1:]]
    # A mean of the outcome over the very rows that have a predictor shows how unusual those rows are.
    gaps = (np.isnan(column) for column in predictors.numbers.T)
    columns += [np.where(gap, np.nan, own) for gap in gaps if gap.any() for own in outcome.T]
    for block, column in product(rows.factors, columns):
        observed = ~np.isnan(column)
        values = np.where(observed, column, 0)
        sums = block.sums(rows.counts * values)[block.codes] - values
        counts = block.sums(rows.counts * observed)[block.codes] - observed
        overall = np.average(values, weights=rows.counts * observed)
        yield np.divide(sums, counts, out=np.full(len(sums), overall), where=counts > 0)
