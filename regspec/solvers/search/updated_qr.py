"""This keeps the QR decomposition of a least-squares model up to date as terms enter and leave.

It works on a matrix A that has the same cross-products as [intercept, X, response]: their triangular factor
or, for wide data, the weighted rows themselves. A is kept rotated so that its first `rank` rows span the
model (Golub and Van Loan, Matrix Computations, §6.5). The rows below them are then each column's residual
from the model. So nothing is ever squared, and errors do not build up from one step to the next.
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

# A sum of squares that subtractions have cut to this share has lost digits, and is computed afresh.
FEW_DIGITS = 1e-3


class UpdatedQR:
    """It tells what adding or removing a term would do to the residual sum of squares, and makes the change.

    Columns are numbered as in A, so the intercept, if there is one, is column 0. The `active` columns are
    those of the model that are linearly independent. The model's other columns are constant, or `aliased`.
    """

    def __init__(self, design: Design, terms: Bools) -> None:
        self.layout = design.layout
        self.terms = np.zeros_like(terms)
        self.aliased: list[int] = []  # they become active when the columns that alias them leave
        self._intercepts = int(design.layout.intercept)
        self._starts = self.layout.starts + self._intercepts

        every_column = np.arange(design.p)
        if isinstance(design, Rows) and design.p > len(design.y):
            a = _centred_rows(design)
        else:
            a = least_squares_factor(design, every_column)
        self._a = np.ascontiguousarray(a)
        # A column is aliased if its residual is no longer than its limit.
        self._limits = alias_limits(design, every_column, self._a)
        self._constant = _column_squares(self._a[self._intercepts :, :-1]) <= self._limits**2

        # A triangular factor of full rank is the decomposition of the full model as it stands.
        width = len(self._limits)
        is_full_model = terms.all() and len(a) > width and (abs(a.diagonal()[:-1]) > self._limits).all()
        self.rank = width if is_full_model else self._intercepts
        most_rank = min(len(a), width)
        self._active = np.arange(most_rank)
        # This is the inverse of A[:rank, active], padded with zeros.
        self._inverse = np.zeros((most_rank, most_rank))
        self._inverse[: self.rank, : self.rank] = inverse(self._a[: self.rank, : self.rank])
        self._beta = self._inverse[:, : self.rank] @ self._a[: self.rank, -1]
        self._recompute_residual_sums()
        if is_full_model:
            self.terms[:] = True
        for term in np.flatnonzero(terms & ~self.terms).tolist():
            self.add(term)

    @property
    def active(self) -> Ints:
        """These are the model's independent columns, in the order of `beta`."""
        return self._active[: self.rank]

    @property
    def size(self) -> int:
        """The size is the number of active columns, the intercept aside."""
        return self.rank - self._intercepts

    @property
    def deviance(self) -> float:
        """The deviance is the residual sum of squares."""
        return float(self._residual_squares[-1])

    def beta(self) -> Floats:
        """Return the coefficients of the active columns."""
        return self._beta[: self.rank].copy()

    def in_design(self, columns: Ints) -> Ints:
        """Return the design's numbers for columns of A. The intercept becomes −1."""
        return columns - self._intercepts

    def positions(self, term: int) -> Ints:
        """Return where the term's columns are in `active`."""
        active = self.active
        return ((active >= self._starts[term]) & (active < self._starts[term + 1])).nonzero()[0]

    def additions(self, terms: Ints) -> tuple[Floats, Ints]:
        """Return the deviance and the size with each of these terms added."""
        # A single column lowers the deviance by (x′y)² / x′x, in residuals from the model.
        first = self._starts[terms]
        squares = self._residual_squares[first]
        adds_rank = squares > self._limits[first] ** 2
        deviance = self.deviance - self._residual_products[first] ** 2 / np.where(adds_rank, squares, np.inf)
        size = np.where(adds_rank, self.size + 1, self.size)

        # Near a perfect fit, that subtraction leaves too few digits to tell the moves apart.
        needs_qr = (self.layout.widths[terms] > 1) | (deviance < FEW_DIGITS * self.deviance)
        for at in needs_qr.nonzero()[0]:
            columns, deviance[at] = self.entering(terms[at])
            size[at] = self.size + len(columns)
        return deviance, size

    def entering(self, term: int) -> tuple[Ints, float]:
        """Return the columns that adding a term would make active, and the deviance then."""
        columns = np.arange(self._starts[term], self._starts[term + 1])
        r = upper(self._a[self.rank :, np.append(columns, -1)])
        independent, rotated = without_aliased(r, self._limits[columns])
        residual = rotated[np.count_nonzero(independent) :, -1]
        return columns[independent], float(residual @ residual)

    def removals(self, terms: Ints) -> tuple[Floats, Ints]:
        """Return the deviance and the size with each of these terms removed."""
        # A single column raises the deviance by β² over its diagonal entry of (X′X)⁻¹.
        rises = np.zeros(len(self._limits))
        rises[self.active] = self.beta() ** 2 / _column_squares(self._inverse[: self.rank, : self.rank].T)
        first = self._starts[terms]
        deviance = self.deviance + rises[first]
        size = np.where(self._constant[first], self.size, self.size - 1)

        # Where some column is aliased, any term may be the one whose place it takes.
        needs_qr = np.arange(len(terms)) if self.aliased else (self.layout.widths[terms] > 1).nonzero()[0]
        for at in needs_qr:
            returning, deviance[at] = self.leaving(terms[at])
            size[at] = self.size - len(self.positions(terms[at])) + len(returning)
        return deviance, size

    def leaving(self, term: int) -> tuple[Ints, float]:
        """Return the aliased columns that removing a term would make active, and the deviance then."""
        positions = self.positions(term)
        if not len(positions):
            return positions, self.deviance
        waiting = np.array(self._aliased_outside(term), int)
        # These rows of the inverse span what only this term contributes to the model.
        own = self._inverse[positions, : self.rank]
        r = upper(np.vstack([own, self._a[: self.rank, np.append(waiting, -1)].T]).T)
        # Within that span, the waiting columns win back what they can of the response.
        within_span = upper(r[: len(own), len(own) :])
        independent, rotated = without_aliased(within_span, self._limits[waiting])
        lost = rotated[np.count_nonzero(independent) :, -1]
        return waiting[independent], self.deviance + float(lost @ lost)

    def add(self, term: int) -> None:
        """Put a term in the model. Its columns become active in turn, unless they are constant or aliased."""
        self.terms[term] = True
        for column in range(self._starts[term], self._starts[term + 1]):
            self._enter(column)

    def remove(self, term: int) -> None:
        """Take a term out of the model. Columns that it had made aliased become active."""
        self.terms[term] = False
        for position in self.positions(term)[::-1]:
            self._leave(position)
        waiting = self._aliased_outside(term)
        self.aliased = []
        for column in waiting:
            self._enter(column)

    def _aliased_outside(self, term: int) -> list[int]:
        """Return the aliased columns of the model's other terms."""
        own = range(self._starts[term], self._starts[term + 1])
        return [column for column in self.aliased if column not in own]

    def _enter(self, column: int) -> None:
        """Make a column active, unless it is constant or aliased."""
        if self._residual_squares[column] <= self._limits[column] ** 2:
            if not self._constant[column]:
                self.aliased.append(column)
            return

        # Reflect the column's residual onto the first row below the model, which then joins the model.
        k = self.rank
        below = self._a[k:]
        _reflect(below, reflector(below[:, column], 0))
        below[1:, column] = 0
        row = below[0]
        self._active[k] = column
        self.rank = k + 1

        inverted = self._inverse
        inverted[k, k] = 1 / row[column]
        inverted[:k, k] = inverted[:k, :k] @ self._a[:k, column] * -inverted[k, k]
        self._beta[: k + 1] += inverted[: k + 1, k] * row[-1]

        self._residual_squares -= row * row
        self._residual_products -= row * row[-1]
        self._residual_squares[column] = 0
        self._least_accurate[column] = 0
        if (self._residual_squares < self._least_accurate).any():
            self._recompute_residual_sums()

    def _leave(self, position: int) -> None:
        """Take out the active column at this position. The last active column takes its place."""
        # Reflect what this column alone contributes onto the model's last row, which then leaves the model.
        k = self.rank
        inverted = self._inverse
        v = reflector(inverted[position], k - 1)
        _reflect(self._a[:k], v[:k])
        blas.dger(-1.0, v, inverted[:k, :k] @ v[:k], a=inverted[:k].T, overwrite_a=True)
        row = self._a[k - 1]
        self.rank = k - 1

        self._beta[:k] -= inverted[:k, k - 1] * row[-1]
        for by_position in inverted, self._beta, self._active:
            by_position[position] = by_position[k - 1]
        inverted[k - 1] = 0
        inverted[:, k - 1] = 0
        self._beta[k - 1] = 0

        row[self.active] = 0
        self._residual_squares += row * row
        self._residual_products += row * row[-1]
        np.maximum(self._least_accurate, FEW_DIGITS * self._residual_squares, out=self._least_accurate)

    def _recompute_residual_sums(self) -> None:
        """Work out each column's residual sum of squares, and its residual's product with the response's."""
        below = self._a[self.rank :]
        self._residual_squares = _column_squares(below)
        self._residual_products = below[:, -1] @ below
        # Updates may take each sum this low before it is recomputed. An aliased column's no longer matters.
        self._least_accurate = FEW_DIGITS * self._residual_squares
        self._least_accurate[:-1][self._residual_squares[:-1] <= self._limits**2] = -np.inf


def _column_squares(matrix: Floats) -> Floats:
    return np.einsum("ij,ij->j", matrix, matrix)


def _reflect(rows: Floats, v: Floats) -> None:
    """Multiply the rows by I − vv′, in place."""
    blas.dger(-1.0, v @ rows, v, a=rows.T, overwrite_a=True)


def _centred_rows(design: Rows) -> Floats:
    """Return A for wide data: a first row for the intercept, and then the weighted rows less their means."""
    intercepts = int(design.layout.intercept)
    rows = len(design.y)
    a = np.zeros((intercepts + rows, intercepts + design.p + 1))
    body = a[intercepts:, intercepts:]
    # Columns are copied a few at a time, so that no second copy of X is ever held.
    step = max(1, BLOCK_CELLS // 8 // rows)
    for start in range(0, design.p, step):
        columns = np.arange(start, min(start + step, design.p))
        body[:, start : start + len(columns)] = design.dense(columns)
    body[:, -1] = design.y - design.offset
    if intercepts:
        means = design.weights @ body / design.weight
        body -= means
        a[0] = np.sqrt(design.weight) * np.append(1, means)
    body *= np.sqrt(design.weights)[:, None]
    return a
