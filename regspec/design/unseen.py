"""Under `unseen=average`, a level that training lacked gets the factor's mean effect over its rows.

Such a row is taken as a mixture of the known levels, each with its share of the training rows' weight.
So its linear predictor is the weighted mean of those that it would have at each level, whichever level is
the baseline, and whatever the contrasts and interactions.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from regspec.arrays import Bools, Floats, Matrix
from regspec.data.columns import Column, Labels
from regspec.design.coding import Coding, Shape, Side
from regspec.design.terms import Variable

# A factor's text, and the position of one of its levels.
Level = tuple[str, int]


def level_weights(values: Mapping[Variable, Column], weights: Floats) -> Counter[Level]:
    """This sums the rows' weights at each level of each factor. The sums of several parts can be added."""
    sums: Counter[Level] = Counter()
    for variable, value in values.items():
        if isinstance(value, Labels):
            by_level = np.bincount(value.codes, weights).tolist()
            sums.update({(_key(variable), at): weight for at, weight in enumerate(by_level)})
    return sums


def level_shares(weights: Counter[Level], shapes: Mapping[Variable, Shape]) -> dict[str, Floats]:
    """This gives each factor's shares of the weight, in the order of its levels."""
    shares = {}
    for variable, levels in shapes.items():
        if isinstance(levels, tuple):
            by_level = np.array([weights[_key(variable), at] for at in range(len(levels))], float)
            shares[_key(variable)] = by_level / by_level.sum()
    return shares


def check_shares(shares: Mapping[str, Floats], shapes: Mapping[Variable, Shape]) -> None:
    """Check the parts, since those of a saved model may have been forged."""
    for variable, levels in shapes.items():
        if isinstance(levels, tuple) and shares[_key(variable)].shape != (len(levels),):
            raise ValueError("the shares of its levels do not match its factors")


def averaged_columns(
    coding: Coding, term: int, values: Mapping[Variable, Column], size: int, shares: Mapping[str, Floats]
) -> Iterator[Matrix]:
    """This is `Coding.columns` for values in which the code −1 marks an unseen level."""
    own = {variable: values[variable] for variable in coding.terms[term]}
    unseen = np.zeros(size, bool)
    at_baseline = dict(own)
    for variable, value in own.items():
        if isinstance(value, Labels):
            unseen |= value.codes < 0
            at_baseline[variable] = replace(value, codes=np.maximum(value.codes, 0))
    for sides, columns in zip(coding.products[term], coding.columns(term, at_baseline, size), strict=True):
        if not unseen.any():
            yield columns
            continue
        cells = np.ones((unseen.sum(), 1))
        for side in sides:
            factor = _side_columns(coding, side, own[side.variable], unseen, shares)
            cells = (factor[:, :, None] * cells[:, None]).reshape(len(cells), -1)
        yield _with_rows(columns, unseen, cells)


def _key(variable: Variable) -> str:
    """A header such as factor(x) must not be taken for the expression."""
    return f"`{variable}`" if isinstance(variable, str) else str(variable)


def _side_columns(
    coding: Coding, side: Side, value: Column, rows: Bools, shares: Mapping[str, Floats]
) -> Floats:
    if not isinstance(value, Labels):
        return value[rows].reshape(rows.sum(), -1)
    codes = value.codes[rows, None]
    mixture = np.where(codes < 0, shares[_key(side.variable)], codes == np.arange(len(value.levels)))
    if coding.is_indicator(side):
        return mixture[:, side.indices.start :]
    return mixture[:, :-1] - mixture[:, -1:]  # contrasts that sum to zero


def _with_rows(columns: Matrix, rows: Bools, cells: Floats) -> Matrix:
    if isinstance(columns, np.ndarray):
        columns[rows] = cells
        return columns
    from scipy.sparse import coo_array, csr_array

    count = len(cells)
    placing = coo_array((np.ones(count), (np.flatnonzero(rows), np.arange(count))), (len(rows), count))
    return columns.multiply(~rows[:, None]) + placing @ csr_array(cells)
