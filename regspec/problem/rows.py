"""Rows are a design that is held in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import ceil, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Loss, Observed
from regspec.problem.blocks import Block, in_rows
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Model, Split, Summand, added
from regspec.problem.moments import Moments
from regspec.problem.preprocessing import Preprocessing
from regspec.problem.row_moments import dense_marginals, sparse_marginals, sparse_moments
from regspec.problem.sampling import Sampling
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import parallel_map

if TYPE_CHECKING:
    from regspec.problem.imputations import Imputations

# Rows are worked on in blocks of about this many numbers, which stay in the processor's cache.
BLOCK_CELLS = 2**19
# A block that is passed over several times has about this many, which stay in one core's own cache.
CACHED_CELLS = 2**17
# The cross-products of fewer columns wait on memory and on Python, so threads only slow them down.
THREADED_WIDTH = 16
# Less than this share of the rows is picked out of some columns sooner than those could be copied whole.
SMALL_SHARE_OF_ROWS = 0.05
# A subtraction that leaves less than this share of a sum of squares has lost too many digits.
LEAST_REMAINDER = 1e-4
# The cross-products of up to this many folds are held at once.
MOST_HELD_FOLDS = 50

# A quicker way to the moments of some rows.
Shortcut = Callable[["Rows"], Moments]
# Given a training set, this returns what it learns for itself, such as how to fill gaps.
Relearn = Callable[["Rows"], Preprocessing]


@dataclass(frozen=True, eq=False)
class Rows(Design):
    """These are rows in memory. A subset shares its sample's matrix, `source`, and has vectors of its own."""

    model: Model
    source: Matrix
    y: Floats
    offset: Floats
    counts: Floats  # how many observations each row stands for
    relative: Floats  # each observation's weight, in any unit
    trials: Floats  # 1 unless the response is cbind(), or a count divided by its weight
    follow_up: FollowUp | None = None  # only for times to an event
    sampling: Sampling = field(default_factory=Sampling)
    relearn: Relearn | None = field(default=None, repr=False)
    index: Ints | None = None  # these rows' positions in `source`; None for all of it
    weight_unit: float | None = None  # by default, what makes the relative weights average 1
    shortcut: Shortcut | None = field(default=None, repr=False)
    folds: Sequence[Ints] | None = field(default=None, repr=False)  # see `summed_by_fold`
    # Under multiple imputation: the same rows as each imputation completes them. A subset has none.
    imputations: "Imputations | None" = field(default=None, repr=False)
    blocks: tuple[Block, ...] = field(default=(), kw_only=True)  # the random effects

    @cached_property
    def n(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def unit(self) -> float:
        """Return the relative weight that counts as 1."""
        return self.weight_unit or float(self.counts @ self.relative) / self.n

    @cached_property
    def weights(self) -> Floats:
        """Return each row's weight in the loss, which is positive."""
        weights = self.counts * self.relative * self.trials / self.unit
        # Several designs may be made of the same rows, and need no vector of ones each.
        return self.counts if (weights == self.counts).all() else weights

    @cached_property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def observed(self) -> Observed:
        counts = self.counts
        if (copies := self.sampling.copies_of_sets) > 1:
            counts = np.round(counts * copies)  # each copy of a set is whole, and has a share of its weight
        return Observed(self.y, self.weights, counts, self.follow_up)

    @cached_property
    def loss(self) -> Loss:
        return self.family.loss(self.observed)

    def loss_without(self, held: Ints) -> Loss:
        """Return the loss of the other rows as a sample of their own. Those held out stay, with weight 0."""
        counts = self.counts.copy()
        counts[held] = 0
        weights = counts * self.relative * self.trials * (counts.sum() / (counts @ self.relative))
        return self.family.loss(self.observed._replace(weights=weights))

    @property
    def shares_x(self) -> bool:
        return self.relearn is None and not self.sampling.ordered

    @property
    def sparse(self) -> bool:
        """Say whether `x` is a csc_array. Its columns are then not centred."""
        return not isinstance(self.source, np.ndarray)

    @property
    def tall(self) -> bool:
        return self.p**2 <= self.source.nnz if self.sparse else self.p <= len(self.y)

    @cached_property
    def x(self) -> Matrix:
        """Return the matrix of these rows, column-major and read only. For a subset it is a copy."""
        if self.index is None:
            return self.source
        return self.source[self.index].tocsc() if self.sparse else self.source.T.take(self.index, axis=1).T

    def dense(self, columns: Ints) -> Floats:
        """Return a fresh column-major copy of some columns."""
        if self.sparse:
            block = self.source[:, columns]
            return (block if self.index is None else block[self.index]).toarray(order="F")
        if self.index is not None and len(self.index) < SMALL_SHARE_OF_ROWS * len(self.source):
            return self.source.T[np.ix_(columns, self.index)].T
        block = self.source.T[columns].T
        return block if self.index is None else block.T.take(self.index, axis=1).T

    def take(
        self, chosen: Ints | slice, weight_unit: float | None = None, shortcut: Shortcut | None = None
    ) -> "Rows":
        """Return some rows as a sample of their own or, given this sample's `unit`, as a part of it.

        A slice copies none of their values.
        """
        rows: Any = chosen
        if self.index is not None:
            index = self.index[rows]
        else:
            index = np.arange(*rows.indices(len(self.y))) if isinstance(rows, slice) else rows
        vectors = self.y[rows], self.offset[rows], self.counts[rows], self.relative[rows], self.trials[rows]
        follow_up = None if self.follow_up is None else self.follow_up[rows]
        sampling = self.sampling.take(rows)
        return Rows(
            self.model,
            self.source,
            *vectors,
            follow_up,
            sampling,
            self.relearn,
            index,
            weight_unit,
            shortcut,
            blocks=tuple(block.take(rows) for block in self.blocks),
        )

    @property
    def group_codes(self) -> list[Ints]:
        """Return each row's level of every factor that has effects of its own, and no columns."""
        return [block.codes for block in self.blocks]

    def alike(self, rows: "Rows") -> "Rows":
        """Return another regression of these same rows, with whatever factors these have absorbed."""
        return rows

    @property
    def absorbed_leverages(self) -> Floats | float:
        """Return what absorbed factors add to the leverage of one observation of each row."""
        return 0.0

    def for_leaving_out(self, units: Ints, columns: Matrix, residuals: Floats) -> tuple[Matrix, Floats]:
        """Return weighted columns and residuals as a jackknife needs them, if factors have been absorbed."""
        return columns, residuals

    def training_rows(self, held: Ints) -> Ints:
        """Return the rows that may train a model which is to predict those held out."""
        time = self.sampling.time
        if time is not None:
            return np.flatnonzero(time < time[held].min())
        inside = np.ones(len(self.y), bool)
        inside[held] = False
        return inside.nonzero()[0]

    @property
    def positions(self) -> Ints:
        """Return these rows' places in `source`."""
        return np.arange(len(self.y)) if self.index is None else self.index

    def preprocessing(self) -> Preprocessing:
        """Return what these rows learn as a training set, which applies to any rows of the same source."""
        return Preprocessing() if self.relearn is None else self.relearn(self)

    def total(self, summand: Callable[["Rows"], Summand]) -> Summand:
        return summand(self)

    def link(self, coefficients: Coefficients) -> Floats:
        """Return the linear predictor with its offset: models by rows, or models by equations by rows.

        A known group has its own effects, and a new one the η of the mean over groups.
        """
        if self.sparse and coefficients.slopes.size > self.x.nnz:
            slopes = coefficients.slopes
            x = self.x[:, coefficients.columns]
        elif self.sparse or 2 * len(coefficients.columns) > self.p:
            slopes = coefficients.dense(self.p)
            x = self.x
        else:
            slopes = coefficients.slopes
            x = self.dense(coefficients.columns)
        shape = slopes.shape[:-1]
        eta = (slopes.reshape(prod(shape), slopes.shape[-1]) @ x.T).reshape(*shape, len(self.y))
        # Equations that share their slopes get rows of their own only as the intercepts are added.
        in_place = eta if shape == coefficients.intercepts.shape else None
        eta = np.add(eta, coefficients.intercepts[..., None], out=in_place)
        if self.offset.any():
            eta += self.offset
        if coefficients.groups and self.blocks:
            for model, groups in enumerate(coefficients.groups):
                shift, variance = in_rows(groups, self.blocks)
                eta[model] += shift
                if variance.any():
                    eta[model] = self.family.averaged(eta[model], variance)
        return eta

    def links(self, coefficients: Coefficients) -> Iterator[Floats]:
        """Yield `link` for each of the `batches`."""
        return map(self.link, self.batches(coefficients))

    def batches(self, coefficients: Coefficients) -> Iterator[Coefficients]:
        """Yield a few models at a time, so that their predictions stay well within the design's size."""
        width = self.source.nnz // self.source.shape[0] if self.sparse else self.p
        count = len(coefficients)
        step = max(1, max(width // 4, BLOCK_CELLS // len(self.y)) // self.family.equations)
        for at in range(0, count, step):
            yield coefficients if count <= step else coefficients.take(range(at, min(at + step, count)))

    def deviances(self, coefficients: Coefficients) -> Floats:
        return np.concatenate([self.loss.deviances(eta) for eta in self.links(coefficients)])

    def marginals(self) -> tuple[Floats, Floats]:
        if self.tall and self.family.quadratic:
            return super().marginals()  # least squares needs the cross-products anyway
        share = self.weights / self.weight
        response = dense_marginals((self.y - self.offset)[:, None], share)
        if self.sparse:
            parts = [sparse_marginals(self.x, share)]
        else:
            step = max(1, BLOCK_CELLS // len(self.source) // 4)
            blocks = (np.arange(at, min(at + step, self.p)) for at in range(0, self.p, step))
            parts = parallel_map(lambda columns: dense_marginals(self.dense(columns), share), blocks)
        means, variances = zip(*parts, response, strict=True)
        return np.concatenate(means), np.concatenate(variances)

    @cached_property
    def moments(self) -> Moments:
        if self.shortcut:
            return self.shortcut(self)
        if self.folds is not None:
            total: Moments = added(self._own_fold_moments)
            return total
        return self.group_moments(None, 1)[0]

    def group_moments(self, groups: Ints | None, count: int) -> list[Moments]:
        """Return the moments of each of `count` groups of rows, in one sweep through memory."""
        size = len(self.y)
        # Each group's piece of a block is several times p rows, so that adding them up costs little.
        step = (
            size
            if self.sparse
            else max(min(count * CACHED_CELLS, BLOCK_CELLS) // (self.p + 1), 4 * count * self.p)
        )
        if size > step:  # an even number of equal blocks keeps the threads equally busy
            step = ceil(size / (2 * ceil(size / (2 * step))))

        def of_block(start: int) -> tuple[Moments, ...]:
            if groups is None:
                return (self._moments_of(slice(start, start + step)),)
            rows = np.arange(start, min(start + step, size))
            return tuple(self._moments_of(rows[groups[rows] == group]) for group in range(count))

        return list(
            added(parallel_map(of_block, range(0, size, step), threaded=self.p * count >= THREADED_WIDTH))
        )

    def _moments_of(self, rows: Ints | slice) -> Moments:
        index = rows if self.index is None else self.index[rows]
        response = self.y[rows] - self.offset[rows]
        if self.sparse and len(response):
            return sparse_moments(self.source[index].tocsc(), response, self.weights[rows])
        block = np.empty((self.p + 1, len(response)))
        if isinstance(index, slice):
            block[:-1] = self.source.T[:, index]
        elif len(response):
            self.source.T.take(index, axis=1, out=block[:-1], mode="clip")
        block[-1] = response
        return Moments.of(block.T, self.weights[rows])

    def summed_by_fold(self, folds: Sequence[Ints]) -> "Rows":
        """Return the same rows, set up to share one sweep between their own moments and these folds'."""
        return replace(self, folds=folds) if self._holds_moments_of(folds) else self

    def _holds_moments_of(self, folds: Sequence[Ints]) -> bool:
        """Say whether the folds' cross-products are needed, and take no more room than the rows do."""
        needed = self.shares_x and self.family.quadratic and self.tall
        return needed and len(folds) <= MOST_HELD_FOLDS and len(folds) * self.p <= len(self.y)

    def _fold_moments(self, folds: Sequence[Ints]) -> list[Moments]:
        """Return the moments of each fold and then, if there are any, of the rows that are in none."""
        groups = np.full(len(self.y), len(folds))
        for fold, rows in enumerate(folds):
            groups[rows] = fold
        return self.group_moments(groups, max(len(folds), int(groups.max()) + 1))

    @cached_property
    def _own_fold_moments(self) -> list[Moments]:
        assert self.folds is not None
        return self._fold_moments(self.folds)

    def splits(self, held_out: Sequence[Ints]) -> list[Split]:
        """Return a split for each of some disjoint sets of rows.

        A training set's moments are those of all the rows, less those of the rows held out.
        """
        if not self.shares_x:
            return [self._split_apart(rows) for rows in held_out]
        blocks: list[Moments] | None = None
        if held_out is self.folds:
            blocks = self._own_fold_moments
        elif self._holds_moments_of(held_out):
            blocks = self._fold_moments(held_out)

        def block(group: int) -> Moments:
            return blocks[group] if blocks else self._moments_of(held_out[group])

        def held(group: int) -> Rows:
            return self.take(held_out[group], self.unit, lambda _: block(group))

        def training(group: int) -> Rows:
            rows = self.training_rows(held_out[group])
            return self.take(rows, shortcut=lambda rest: self._remainder(block(group), rest))

        return [Split(partial(training, k), partial(held, k), rows) for k, rows in enumerate(held_out)]

    def _split_apart(self, held: Ints) -> Split:
        """Return a split whose training set learns for itself, and so has a matrix of its own."""
        training = self.training_rows(held)
        preprocessing = cache(lambda: self.take(training).preprocessing())
        return Split(
            lambda: preprocessing().for_fitting(self.take(training)),
            lambda: preprocessing().for_prediction(self.take(held, self.unit)),
            None,
        )

    def _remainder(self, block: Moments, rest: "Rows") -> Moments:
        """Return the moments of the `rest`, by subtraction where that keeps enough digits."""
        remainder = self.moments - block
        if (remainder.cross.diagonal() < LEAST_REMAINDER * self.moments.cross.diagonal()).any():
            return rest.group_moments(None, 1)[0]
        return remainder * (self.unit / rest.unit)
