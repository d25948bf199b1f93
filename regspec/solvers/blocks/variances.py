"""This lays out the variance parameters of random effects and curves, and takes Newton's steps in them.

θ holds the free cells of the Cholesky factor of each block's covariance, and then the standard deviation of
each curve's coefficients. It has no bounds: a variance of 0 is an ordinary minimum at θ = 0, since the
deviance is even in θ there. Derivatives are worked out in the covariances' own cells, which have the same
order as θ, and the chain rule takes them to θ.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.newton import Objective, Point, Step
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.system import Direction

# A standard deviation below this, relative to that of a row, is 0.
NO_DEVIATION = 1e-5
# θ = 0 is stationary whether or not it is a minimum, so no search starts nearer to it than this.
LEAST_START = 0.05
# The Hessian's eigenvalues are kept above this share of the largest.
LEAST_EIGENVALUE_SHARE = 1e-10
# An eigenvalue of the information below this marks a saddle, and is no rounding error.
SADDLE_CURVATURE = -1e-2


@dataclass(frozen=True, eq=False)
class Curve:
    """The coefficients of these columns are independent, with standard deviations of θ × `scales`."""

    number: int  # among the layout's curves
    columns: Ints
    scales: Floats


def curve_scales(design: Rows, columns: Ints) -> Floats:
    """Return scales that are equal in original units, and at θ = 1 give a curve a mean square near 1."""
    unit = design.model.unit[columns]
    return unit / np.linalg.norm(unit)


@dataclass(frozen=True, eq=False)
class Variances:
    """This is the layout of θ for a design's blocks and some of its curves."""

    parts: tuple[tuple[int, ...], ...]  # those of each block
    curves: tuple[Curve, ...] = ()

    @staticmethod
    def of(design: Rows, columns: Ints) -> "Variances":
        """Return the layout for a model of these columns, which has each curve that it has a column of."""
        blocks_alone = design.once(_of_blocks)
        curves = []
        for number, own in enumerate(design.layout.curves):
            used = np.isin(own, columns)
            if used.any():
                curves.append(Curve(number, own[used], curve_scales(design, own)[used]))
        return Variances(blocks_alone.parts, tuple(curves)) if curves else blocks_alone

    @cached_property
    def cells(self) -> list[tuple[int, int, int]]:
        """These are the block, row and column of each of the blocks' parameters."""
        found = []
        for block, sizes in enumerate(self.parts):
            corner = 0
            for size in sizes:
                effects = range(corner, corner + size)
                found += [(block, row, column) for row in effects for column in range(corner, row + 1)]
                corner += size
        return found

    @property
    def size(self) -> int:
        return len(self.cells) + len(self.curves)

    @cached_property
    def curve_of(self) -> Ints:
        """This numbers each of the curves' columns, taken in turn, by its curve's place in `curves`."""
        widths = [len(curve.columns) for curve in self.curves]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def is_deviation(self) -> Bools:
        """This says whether each parameter is on the diagonal of its Cholesky factor."""
        return np.array([row == column for _, row, column in self.cells] + [True] * len(self.curves), bool)

    @cached_property
    def directions(self) -> list[Direction]:
        """These are what a unit rise in each of the `cells` does to its block's covariance."""
        found = []
        for block, row, column in self.cells:
            change = np.zeros((sum(self.parts[block]),) * 2)
            change[row, column] = change[column, row] = 1
            found.append(Direction(block, change))
        return found

    def roots(self, theta: Floats) -> list[Floats]:
        """Return each block's lower triangular Cholesky factor."""
        found: list[Floats] = [np.zeros((sum(sizes),) * 2) for sizes in self.parts]
        for (block, row, column), value in zip(self.cells, theta.tolist(), strict=False):
            found[block][row, column] = value
        return found

    def covariances(self, theta: Floats) -> list[Floats]:
        """Return each block's covariance."""
        return [root @ root.T for root in self.roots(theta)]

    def along_directions(self, derivatives: list[Floats]) -> Floats:
        """Return the derivatives along the `directions`, from a q × q matrix of them for each block."""
        return np.array([np.vdot(derivatives[block], change) for block, change in self.directions])

    def in_theta(self, theta: Floats, gradient: Floats, hessian: Floats) -> tuple[Floats, Floats]:
        """Return a gradient and Hessian in θ, from those along the directions and the curves' variances."""
        jacobian = self.jacobian(theta)
        cell, first, second = self._products
        own = np.bincount(first * self.size + second, gradient[cell], self.size**2).reshape(jacobian.shape)
        return gradient @ jacobian, jacobian.T @ hessian @ jacobian + own

    def jacobian(self, theta: Floats) -> Floats:
        """Return the derivative of each cell, and of each curve's variance, in each parameter."""
        cell, first, second = self._products
        jacobian = np.zeros((self.size, self.size))
        np.add.at(jacobian, (cell, first), theta[second])
        return jacobian

    @cached_property
    def _products(self) -> Ints:
        """Its rows are a cell and two parameters. Each cell is half the sum of the products of its pairs."""
        place = {cell: at for at, cell in enumerate(self.cells)}
        found = [(at, at, at) for at in range(len(place), self.size)]
        for (block, row, column), at in place.items():
            for inner in range(column + 1):
                if (block, row, inner) in place:
                    found.append((at, place[block, row, inner], place[block, column, inner]))
        cell, first, second = np.array(found, int).reshape(-1, 3).T
        return np.hstack([[cell, first, second], [cell, second, first]])

    def start(self, near: Floats | None = None) -> Floats:
        """Return a θ to start from. `near` is the `padded` θ of a model close by, if there is one."""
        theta = self.is_deviation.astype(float)
        if near is None:
            return theta
        own = self.own(near)
        theta = np.where(np.isnan(own), theta, own)
        return np.where(self.is_deviation & (np.abs(theta) < NO_DEVIATION), LEAST_START, theta)

    def near(self, covariances: list[Floats]) -> Floats:
        """Return the blocks' θ for rough covariances, which are first made safely positive definite."""
        roots = []
        for sizes, covariance in zip(self.parts, covariances, strict=True):
            part = np.repeat(range(len(sizes)), sizes)
            values, axes = np.linalg.eigh(np.where(part == part[:, None], covariance, 0.0))
            roots.append(np.linalg.cholesky(axes * np.maximum(values, LEAST_START**2) @ axes.T))
        return np.array([roots[block][row, column] for block, row, column in self.cells])

    def padded(self, theta: Floats, curves: int) -> Floats:
        """Return θ with a place for each of so many curves of the layout, which is NaN if it is absent."""
        whole = np.full(len(self.cells) + curves, np.nan)
        whole[self._places] = theta
        return whole

    def own(self, padded: Floats) -> Floats:
        """Do the reverse of `padded`."""
        return padded[self._places]

    @cached_property
    def _places(self) -> Ints:
        count = len(self.cells)
        return np.array([*range(count), *(count + curve.number for curve in self.curves)], int)


def _of_blocks(design: Rows) -> Variances:
    return Variances(tuple(block.parts for block in design.blocks))


def settled(theta: Floats) -> Floats:
    """Return θ with 0 for what the search has left next to it."""
    return np.where(np.abs(theta) < NO_DEVIATION, 0.0, theta)


@dataclass(frozen=True, eq=False)
class VarianceObjective(Objective):
    """This deviance's information may be indefinite, as it is between θ = 0 and the minimum."""

    function: Callable[[Floats], Point]

    def at(self, theta: Floats) -> Point:
        return self.function(theta)

    def step(self, here: Point, damping: float) -> Step:
        """Return Newton's step with each eigenvalue made positive, so that it leads away from a saddle."""
        scale = 1 + np.abs(here.theta)
        values, axes = np.linalg.eigh(here.information * scale * scale[:, None])
        values = np.abs(values)
        values = np.maximum(values, LEAST_EIGENVALUE_SHARE * values.max(initial=1.0))
        # No parameter moves by much more than its own size, since the deviance is far from quadratic.
        along = np.clip((here.score * scale) @ axes / values, -1, 1)
        return Step(scale * (axes @ along) / (1 + damping))

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        """Say whether to stop. Steps are short beside a saddle too, so there they have to be far shorter."""
        if not super().is_converged(here, change, decrement, last_decrement):
            return False
        if decrement <= self.tolerance**2:
            return True
        return bool(np.linalg.eigvalsh(here.information).min(initial=0) > SADDLE_CURVATURE)
