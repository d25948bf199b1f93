"""A least-squares model that terms enter and leave, by Householder reflections.

It works on a matrix A with the cross-products of [intercept, X, z]: their triangular factor or, for wide
data, the weighted rows themselves. The rows are kept rotated so that the first `rank` of them span the
model. What lies below is each column's residual, so nothing is squared and errors do not build up.
"""

import numpy as np
from scipy.linalg import blas

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.design import Design
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.solvers.linalg.r_factor import (
    alias_limits,
    inverse,
    least_squares_factor,
    reflector,
    upper,
    without_aliased,
)

# A sum of squares that subtractions have cut to this share is computed afresh.
STALE = 1e-3


class UpdatedQR:
    """Columns are numbered as in A. `active` ones are in the model and independent, the intercept first."""

    def __init__(self, design: Design, terms: Bools) -> None:
        self.layout, self.ones = design.layout, int(design.layout.intercept)
        self.starts = self.layout.starts + self.ones
        wide = isinstance(design, Rows) and design.p > len(design.y)
        every = np.arange(design.p)
        a = _centred(design) if wide and isinstance(design, Rows) else least_squares_factor(design, every)
        self.a = np.ascontiguousarray(a)
        self.limits = alias_limits(design, every, self.a)
        self.constant = _squares(self.a[self.ones :, :-1]) <= self.limits**2
        self.terms = np.zeros_like(terms)
        # The model's columns that others of its columns alias. They return when those leave.
        self.dormant: list[int] = []
        whole = terms.all() and len(a) > len(self.limits) and (abs(a.diagonal()[:-1]) > self.limits).all()
        self.rank = len(self.limits) if whole and not wide else self.ones
        most = min(len(a), len(self.limits))
        self._active = np.arange(most)
        # The inverse of A[:rank, active], padded with zeros.
        self._root = np.zeros((most, most))
        self._root[: self.rank, : self.rank] = inverse(self.a[: self.rank, : self.rank])
        self._beta = self._root[:, : self.rank] @ self.a[: self.rank, -1]
        self._refresh()
        if self.rank > self.ones:
            self.terms[:] = True
        for term in np.flatnonzero(terms & ~self.terms).tolist():
            self.add(term)

    @property
    def active(self) -> Ints:
        return self._active[: self.rank]

    @property
    def size(self) -> int:
        return self.rank - self.ones

    @property
    def deviance(self) -> float:
        return float(self._left[-1])

    def beta(self) -> Floats:
        """The coefficients of the active columns."""
        return self._beta[: self.rank].copy()

    def positions(self, term: int) -> Ints:
        """Where the term's columns are in `active`."""
        active = self.active
        return ((active >= self.starts[term]) & (active < self.starts[term + 1])).nonzero()[0]

    def additions(self, terms: Ints) -> tuple[Floats, Ints]:
        """The deviance and size with each of these terms added."""
        first = self.starts[terms]
        left = self._left[first]
        adds = left > self.limits[first] ** 2
        deviance = self.deviance - self._with_response[first] ** 2 / np.where(adds, left, np.inf)
        size = self.size + adds
        # Near a perfect fit, that subtraction leaves too few digits to tell the moves apart.
        for at in ((self.layout.widths[terms] > 1) | (deviance < STALE * self.deviance)).nonzero()[0]:
            columns, deviance[at] = self.entering(terms[at])
            size[at] = self.size + len(columns)
        return deviance, size

    def entering(self, term: int) -> tuple[Ints, float]:
        """The columns that adding a term makes active, and the deviance then."""
        columns = np.arange(self.starts[term], self.starts[term + 1])
        r = upper(self.a[self.rank :, np.append(columns, -1)])
        independent, rotated = without_aliased(r, self.limits[columns])
        left = rotated[np.count_nonzero(independent) :, -1]
        return columns[independent], float(left @ left)

    def removals(self, terms: Ints) -> tuple[Floats, Ints]:
        """The deviance and size with each of these terms removed."""
        root = self._root[: self.rank, : self.rank]
        rises = np.zeros(len(self.limits))
        rises[self.active] = self.beta() ** 2 / _squares(root.T)
        first = self.starts[terms]
        deviance, size = self.deviance + rises[first], self.size - 1 + self.constant[first]
        for at in ((self.layout.widths[terms] > 1) | bool(self.dormant)).nonzero()[0]:
            returning, deviance[at] = self.leaving(terms[at])
            size[at] = self.size - len(self.positions(terms[at])) + len(returning)
        return deviance, size

    def leaving(self, term: int) -> tuple[Ints, float]:
        """The dormant columns that removing a term makes active, and the deviance then."""
        positions, waiting = self.positions(term), np.array(self._dormant_outside(term), int)
        if not len(positions):
            return positions, self.deviance
        # These rows of the inverse span what only this term contributes to the model.
        own = self._root[positions, : self.rank]
        r = upper(np.vstack([own, self.a[: self.rank, np.append(waiting, -1)].T]).T)
        independent, rotated = without_aliased(upper(r[: len(own), len(own) :]), self.limits[waiting])
        lost = rotated[np.count_nonzero(independent) :, -1]
        return waiting[independent], self.deviance + float(lost @ lost)

    def add(self, term: int) -> None:
        self.terms[term] = True
        for column in range(self.starts[term], self.starts[term + 1]):
            self._enter(column)

    def remove(self, term: int) -> None:
        self.terms[term] = False
        for position in self.positions(term)[::-1]:
            self._leave(position)
        waiting, self.dormant = self._dormant_outside(term), []
        for column in waiting:
            self._enter(column)

    def _dormant_outside(self, term: int) -> list[int]:
        return [column for column in self.dormant if not self.starts[term] <= column < self.starts[term + 1]]

    def _enter(self, column: int) -> None:
        k, root = self.rank, self._root
        if self._left[column] <= self.limits[column] ** 2:
            if not self.constant[column]:
                self.dormant.append(column)
            return
        below = self.a[k:]
        _reflect(below, reflector(below[:, column], 0))
        below[1:, column] = 0
        row = below[0]
        root[k, k] = 1 / row[column]
        root[:k, k] = root[:k, :k] @ self.a[:k, column] * -root[k, k]
        self._beta[: k + 1] += root[: k + 1, k] * row[-1]
        self._active[k], self.rank = column, k + 1
        self._left -= row * row
        self._with_response -= row * row[-1]
        self._left[column] = self._fresh[column] = 0
        if (self._left < self._fresh).any():
            self._refresh()

    def _leave(self, position: int) -> None:
        k, root = self.rank, self._root
        v = reflector(root[position], k - 1)
        _reflect(self.a[:k], v[:k])
        blas.dger(-1.0, v, root[:k, :k] @ v[:k], a=root[:k].T, overwrite_a=True)
        # The last of the model's rows now holds what this column alone contributed.
        row, self.rank = self.a[k - 1], k - 1
        self._beta[:k] -= root[:k, k - 1] * row[-1]
        for values in root, self._beta, self._active:
            values[position] = values[k - 1]
        root[k - 1] = root[:, k - 1] = self._beta[k - 1] = 0
        row[self.active] = 0
        self._left += row * row
        self._with_response += row * row[-1]
        np.maximum(self._fresh, STALE * self._left, out=self._fresh)

    def _refresh(self) -> None:
        """Each column's residual sum of squares, and its residuals' product with the response's."""
        below = self.a[self.rank :]
        self._left, self._with_response = _squares(below), below[:, -1] @ below
        self._fresh = STALE * self._left
        self._fresh[:-1][self._left[:-1] <= self.limits**2] = -np.inf


def _squares(matrix: Floats) -> Floats:
    return np.einsum("ij,ij->j", matrix, matrix)


def _reflect(rows: Floats, v: Floats) -> None:
    blas.dger(-1.0, v @ rows, v, a=rows.T, overwrite_a=True)


def _centred(design: Rows) -> Floats:
    """A for wide data: below a first row for the intercept, the weighted rows less their means."""
    ones, roots = int(design.layout.intercept), np.sqrt(design.weights)
    a = np.zeros((ones + len(roots), ones + design.p + 1))
    body, step = a[ones:, ones:], max(1, BLOCK_CELLS // 8 // len(roots))
    for start in range(0, design.p, step):
        columns = np.arange(start, min(start + step, design.p))
        body[:, start : start + len(columns)] = design.dense(columns)
    body[:, -1] = design.y - design.offset
    if ones:
        means = design.weights @ body / design.weight
        body -= means
        a[0] = np.sqrt(design.weight) * np.append(1, means)
    body *= roots[:, None]
    return a
