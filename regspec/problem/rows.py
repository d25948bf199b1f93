"""A design that is held in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from math import prod

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Loss, Observed
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Model, Split, Summand, added
from regspec.problem.learnt import Learnt
from regspec.problem.moments import Moments, is_constant
from regspec.problem.sampling import Sampling
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import parallel_map

# Rows are worked on in blocks of about this many numbers, which stay in the processor's cache.
BLOCK_CELLS = 2**19
# A subtraction that leaves less than this share of a sum of squares has lost too many digits.
LEAST_REMAINDER = 1e-4

# A quicker way to the moments of some rows.
Shortcut = Callable[["Rows"], Moments]
# Given a training set, this returns what it learns for itself, such as how to fill gaps.
Relearn = Callable[["Rows"], Learnt]


@dataclass(frozen=True, eq=False)
class Rows(Design):
    """`source` is shared between a sample and its subsets; the vectors are for these rows only."""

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

    @cached_property
    def n(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def unit(self) -> float:
        return self.weight_unit or float(self.counts @ self.relative) / self.n

    @cached_property
    def weights(self) -> Floats:
        """Positive, and contiguous."""
        return self.counts * self.relative * self.trials / self.unit

    @cached_property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def observed(self) -> Observed:
        return Observed(self.y, self.weights, self.counts, self.follow_up)

    @cached_property
    def loss(self) -> Loss:
        return self.family.loss(self.observed)

    def loss_without(self, held: Ints) -> Loss:
        """That of the other rows as a sample of their own, but over all the rows, with weights of 0."""
        counts = self.counts.copy()
        counts[held] = 0
        weights = counts * self.relative * self.trials * (counts.sum() / (counts @ self.relative))
        return self.family.loss(self.observed._replace(weights=weights))

    @property
    def shares_x(self) -> bool:
        return self.relearn is None and not self.sampling.ordered

    @property
    def sparse(self) -> bool:
        """Whether `x` is a csc_array. Its columns are then not centred."""
        return not isinstance(self.source, np.ndarray)

    @property
    def tall(self) -> bool:
        return self.p**2 <= self.source.nnz if self.sparse else self.p <= len(self.y)

    @cached_property
    def x(self) -> Matrix:
        """Column-major, and read only. For a subset it is a copy, made on first use."""
        if self.index is None:
            return self.source
        return self.source[self.index].tocsc() if self.sparse else self.source.T.take(self.index, axis=1).T

    def dense(self, columns: Ints) -> Floats:
        """A fresh column-major copy of some columns."""
        block = self.source[:, columns] if self.sparse else self.source.T[columns].T
        if self.sparse:
            return (block if self.index is None else block[self.index]).toarray(order="F")
        return block if self.index is None else block.T.take(self.index, axis=1).T

    def take(self, rows: Ints, weight_unit: float | None = None, shortcut: Shortcut | None = None) -> "Rows":
        """These rows as a sample of their own; with this sample's `unit`, as a part of it."""
        index = rows if self.index is None else self.index[rows]
        vectors = self.y[rows], self.offset[rows], self.counts[rows], self.relative[rows], self.trials[rows]
        follow_up = None if self.follow_up is None else self.follow_up[rows]
        sampling = self.sampling.take(rows)
        return Rows(
            self.model, self.source, *vectors, follow_up, sampling, self.relearn, index, weight_unit, shortcut
        )

    def training_rows(self, held: Ints) -> Ints:
        """Those that may train a model which is to predict these."""
        time = self.sampling.time
        if time is not None:
            return np.flatnonzero(time < time[held].min())
        inside = np.ones(len(self.y), bool)
        inside[held] = False
        return inside.nonzero()[0]

    @property
    def positions(self) -> Ints:
        """These rows' places in `source`."""
        return np.arange(len(self.y)) if self.index is None else self.index

    def learnt(self) -> Learnt:
        """Return what these rows learn as a training set, which applies to any rows of the same source."""
        return Learnt() if self.relearn is None else self.relearn(self)

    def total(self, summand: Callable[["Rows"], Summand]) -> Summand:
        return summand(self)

    def link(self, coefficients: Coefficients) -> Floats:
        """The linear predictor with its offset, as models by rows, or by equations by rows."""
        if self.sparse or 2 * len(coefficients.columns) > self.p:
            slopes, x = coefficients.dense(self.p), self.x
        else:
            slopes, x = coefficients.slopes, self.dense(coefficients.columns)
        shape = slopes.shape[:-1]
        eta = (slopes.reshape(prod(shape), slopes.shape[-1]) @ x.T).reshape(*shape, len(self.y))
        in_place = eta if shape == coefficients.intercepts.shape else None
        eta = np.add(eta, coefficients.intercepts[..., None], out=in_place)
        if self.offset.any():
            eta += self.offset
        return eta

    def links(self, coefficients: Coefficients) -> Iterator[Floats]:
        return map(self.link, self.batches(coefficients))

    def batches(self, coefficients: Coefficients) -> Iterator[Coefficients]:
        """A few models at a time, so that their predictions stay well within the design's size."""
        width = self.source.nnz // self.source.shape[0] if self.sparse else self.p
        count, step = (
            len(coefficients),
            max(1, max(width // 4, BLOCK_CELLS // len(self.y)) // self.family.equations),
        )
        for at in range(0, count, step):
            yield coefficients if count <= step else coefficients.take(range(at, min(at + step, count)))

    def deviances(self, coefficients: Coefficients) -> Floats:
        return np.concatenate([self.loss.deviances(eta) for eta in self.links(coefficients)])

    def marginals(self) -> tuple[Floats, Floats]:
        if self.tall and (self.family.quadratic or "moments" in vars(self)):
            return super().marginals()
        share = self.weights / self.weight
        response = _dense_marginals((self.y - self.offset)[:, None], share)
        if self.sparse:
            parts = [_sparse_marginals(self.x, share)]
        else:
            step = max(1, BLOCK_CELLS // len(self.source) // 4)
            blocks = (np.arange(at, min(at + step, self.p)) for at in range(0, self.p, step))
            parts = parallel_map(lambda columns: _dense_marginals(self.dense(columns), share), blocks)
        means, variances = zip(*parts, response, strict=True)
        return np.concatenate(means), np.concatenate(variances)

    @cached_property
    def moments(self) -> Moments:
        return self.shortcut(self) if self.shortcut else self.group_moments(None, 1)[0]

    def group_moments(self, groups: Ints | None, count: int) -> list[Moments]:
        """The moments of each of `count` groups of rows, in one sweep through memory."""
        size = len(self.y)
        # Each group's piece of a block is several times p rows, so that adding them up costs little.
        step = size if self.sparse else max(BLOCK_CELLS // (self.p + 1), 4 * count * self.p)
        if size > step:  # an even number of equal blocks keeps the threads equally busy
            step = -(-size // (2 * -(-size // (2 * step))))

        def of_block(start: int) -> tuple[Moments, ...]:
            rows = np.arange(start, min(start + step, size))
            if groups is None:
                return (self._moments_of(rows),)
            return tuple(self._moments_of(rows[groups[rows] == group]) for group in range(count))

        return list(added(parallel_map(of_block, range(0, size, step))))

    def _moments_of(self, rows: Ints) -> Moments:
        index = rows if self.index is None else self.index[rows]
        response = self.y[rows] - self.offset[rows]
        if self.sparse and len(rows):
            return _sparse_moments(self.source[index].tocsc(), response, self.weights[rows])
        block = np.empty((self.p + 1, len(rows)))
        if len(rows):
            self.source.T.take(index, axis=1, out=block[:-1], mode="clip")
        block[-1] = response
        return Moments.of(block.T, self.weights[rows])

    def splits(self, held_out: Sequence[Ints]) -> list[Split]:
        """A split for each of some disjoint sets of rows. Training moments are the total less a block."""
        if not self.shares_x:
            return [self._split_apart(rows) for rows in held_out]
        count = len(held_out)
        blocks: list[Moments] | None = None
        if self.family.quadratic and self.tall and count * self.p <= len(self.y) and count <= 50:
            groups = np.full(len(self.y), count)
            for group, rows in enumerate(held_out):
                groups[rows] = group
            blocks = self.group_moments(groups, count + int((groups == count).any()))
            vars(self).setdefault("moments", added(blocks))

        def block(group: int) -> Moments:
            return blocks[group] if blocks else self._moments_of(held_out[group])

        def held(group: int) -> Rows:
            return self.take(held_out[group], self.unit, lambda _: block(group))

        def training(group: int) -> Rows:
            rows = self.training_rows(held_out[group])
            return self.take(rows, shortcut=lambda rest: self._remainder(block(group), rest))

        return [Split(partial(training, k), partial(held, k), rows) for k, rows in enumerate(held_out)]

    def _split_apart(self, held: Ints) -> Split:
        training = self.training_rows(held)
        learnt = cache(lambda: self.take(training).learnt())
        return Split(
            lambda: learnt().for_fitting(self.take(training)),
            lambda: learnt().for_prediction(self.take(held, self.unit)),
            None,
        )

    def _remainder(self, block: Moments, rest: "Rows") -> Moments:
        remainder = self.moments - block
        if (remainder.cross.diagonal() < LEAST_REMAINDER * self.moments.cross.diagonal()).any():
            return rest.group_moments(None, 1)[0]
        return remainder * (self.unit / rest.unit)


def _dense_marginals(block: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Overwrites the block."""
    first = block[0].copy()
    block -= first
    shift = share @ block
    block -= shift
    return first + shift, share @ np.square(block, out=block)


def _sparse_marginals(x: Matrix, share: Floats) -> tuple[Floats, Floats]:
    mean = share @ x
    stored = np.diff(x.indptr)
    column, weight = np.repeat(np.arange(x.shape[1]), stored), share[x.indices]
    squares = np.bincount(column, weight * (x.data - mean[column]) ** 2, x.shape[1])
    at_zero = np.where(stored == x.shape[0], 0.0, 1 - np.bincount(column, weight, x.shape[1]))
    return mean, squares + at_zero * mean**2


def _sparse_moments(x: Matrix, response: Floats, weights: Floats) -> Moments:
    """Centring would fill in the zeros, so the means are taken out of the products afterwards."""
    from scipy.sparse import csc_array, hstack

    weight = float(weights.sum())
    level = weights @ response / weight
    columns = hstack([x, csc_array((response - level)[:, None])], format="csc")
    mean, variance = _sparse_marginals(columns, weights / weight)
    cross = (columns.T @ columns.multiply(weights[:, None])).toarray(order="C") - weight * np.outer(
        mean, mean
    )
    np.fill_diagonal(cross, weight * variance)
    constant = is_constant(mean, variance)
    cross[constant] = cross[:, constant] = 0
    mean[-1] += level
    return Moments(weight, mean, cross)
