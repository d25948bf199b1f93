"""A ridge problem's Hessian, and the inverses that precondition steps and give the degrees of freedom."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.solvers.linalg.factorisations import Cholesky

# No penalty is taken as less than this share of its column's curvature, so that duplicates still factorise.
LEAST_PENALTY = 1e-14
# Raised by this factor, a few times at most, when rounding defeats that.
RAISE, MOST_RAISES = 10, 8
# Stands in for a total curvature that has rounded to 0.
LEAST_CURVATURE = 1e-30
# No combination of predictors is taken to have less than this share of their mean curvature.
LEAST_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class Hessian:
    """[[diag(diagonal), coupling], [coupling′, block]], over the parameters `lone` and then `rest`.

    The columns of one factor never overlap, so thousands of them cost no more than a diagonal.
    """

    lone: Ints
    diagonal: Floats
    coupling: Floats
    rest: Ints
    block: Floats

    @staticmethod
    def whole(matrix: Floats) -> "Hessian":
        size = len(matrix)
        return Hessian(np.zeros(0, int), np.zeros(0), np.zeros((0, size)), np.arange(size), matrix)

    def penalised(self, penalty: Floats, usable: Floats | float = 1.0) -> "Inverse":
        """The inverse with `penalty` added to the diagonal, over the parameters where `usable` is 1."""
        own, usable = np.empty(len(penalty)), np.broadcast_to(usable, len(penalty))
        own[self.lone], own[self.rest] = self.diagonal, self.block.diagonal()
        # Where rows are coupled, a curvature near 0 is a difference of terms near 1, and has their rounding.
        for size, attempt in product((own, np.maximum(own, 1)), range(MOST_RAISES)):
            added = np.maximum(penalty, LEAST_PENALTY * RAISE**attempt * size)
            added[added * usable <= 0] = 1
            schur, inside = self.block.copy(), usable[self.rest]
            pivots = self.diagonal * usable[self.lone] + added[self.lone]
            ratios = self.coupling * (usable[self.lone] / pivots)[:, None]
            if len(self.lone):
                schur -= self.coupling.T @ ratios
            schur[inside == 0] = schur[:, inside == 0] = 0
            schur.flat[:: len(schur) + 1] += added[self.rest]
            if factor := Cholesky.of(schur):
                return Inverse(self.lone, pivots, ratios * inside, self.rest, factor, added)
        raise ConvergenceError(
            "Ridge cannot be solved: look for extreme values in the data, or use a larger lambda."
        )


@dataclass(frozen=True, eq=False)
class Inverse:
    lone: Ints
    pivots: Floats
    ratios: Floats
    rest: Ints
    schur: Cholesky
    penalty: Floats

    def __call__(self, rows: Floats) -> Floats:
        if not len(self.lone):
            return self.schur.solve(rows)
        solutions, lone = np.empty_like(rows), rows[:, self.lone]
        solutions[:, self.rest] = rest = self.schur.solve(rows[:, self.rest] - lone @ self.ratios)
        solutions[:, self.lone] = lone / self.pivots - rest @ self.ratios.T
        return solutions

    def hat_trace(self) -> float:
        """tr (H + P)⁻¹ H, as the parameters less tr (H + P)⁻¹ P."""
        lost = self.penalty[self.rest] @ self.schur.inverse_diagonal()
        if len(self.lone):
            through_rest = np.square(self.schur.forward(self.ratios)).sum(axis=1)
            lost += self.penalty[self.lone] @ (1 / self.pivots + through_rest)
        return max(len(self.penalty) - float(lost), 0.0)


@dataclass(frozen=True, eq=False)
class Pencil:
    """(c H + λ D)⁻¹ for any c and λ, from a basis in which H and the ridge weights D are both diagonal."""

    basis: Floats  # as rows
    curvatures: Floats  # for each unit of total curvature
    penalties: Floats

    @staticmethod
    def of(hessian: Hessian, total: float, ridge: Floats, usable: Floats, lambda_: float) -> "Pencil":
        """Whitening by H + λD makes this blind to the columns' scales."""
        factor = hessian.penalised(lambda_ * ridge, usable).schur
        root = factor.forward(np.diag(np.sqrt(lambda_ * ridge * usable)))
        shares, vectors = np.linalg.eigh(root.T @ root)
        shares = np.clip(shares, 0, 1)
        return Pencil(
            factor.backward(vectors.T), (1 - shares) / max(total, LEAST_CURVATURE), shares / lambda_
        )

    def solve(self, rows: Floats, totals: Floats, lambdas: Floats) -> Floats:
        """Each row has its own λ, and H is scaled to its own total curvature."""
        values = np.maximum(totals, LEAST_CURVATURE)[:, None] * self.curvatures
        values += lambdas[:, None] * self.penalties
        return (rows @ self.basis.T / values) @ self.basis


@dataclass(frozen=True, eq=False)
class SeparablePencil:
    """The same for a Kronecker product near H: of a matrix over predictors, and one predictor's Hessian."""

    one: Pencil
    places: Ints  # a row of parameters for each predictor
    sizes: Floats  # the first matrix's eigenvalues
    turns: Floats  # and its eigenvectors, as columns

    @staticmethod
    def of(
        places: Ints, hessian: Hessian, total: float, ridge: Floats, usable: Floats, lambda_: float
    ) -> "SeparablePencil":
        own = np.mean([hessian.block[np.ix_(each, each)] for each in places], axis=0)
        one = Pencil.of(Hessian.whole(own), total, ridge[places[0]], usable[places[0]], lambda_)
        traces = hessian.block[places[:, None], places].sum(axis=2)
        sizes, turns = np.linalg.eigh(traces / max(own.trace(), LEAST_CURVATURE))
        return SeparablePencil(one, places, np.maximum(sizes, LEAST_SHARE), turns)

    def solve(self, rows: Floats, totals: Floats, lambdas: Floats) -> Floats:
        count, width = self.places.shape
        turned = (self.turns.T @ rows[:, self.places]).reshape(-1, width)
        solved = self.one.solve(turned, np.outer(totals, self.sizes).ravel(), lambdas.repeat(count))
        solutions = np.empty_like(rows)
        solutions[:, self.places] = self.turns @ solved.reshape(-1, count, width)
        return solutions
