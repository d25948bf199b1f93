"""Best subset with a ridge penalty, by best-first branch and bound (Hazimeh, Mazumder and Saab, 2022).

It minimises deviance + a Σβ² + price × size, on standardised columns. The loss is convex, so it lies above
its tangent at any β. With c = X′r there, and the unpenalised columns' scores at 0, every model is therefore
worth at least deviance + 2c′β − Σ (c²/a − price) over its columns. The perspective relaxation gives the best
β for this.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.parameters import information
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.kernels.perspective import relax
from regspec.solvers.path import TIE
from regspec.solvers.search.hierarchy import needs_of

# This many nodes share a pass over X.
BATCH = 32
# At least this many terms may join a working set at once.
JOINING = 20
# A Newton step moves no η by more than the first of these, and a fit ends with one below the second.
LONG_STEP, LAST_STEP = 3.0, 1e-4
MOST_STEPS = 100
# Any β gives a bound, so after this many steps the relaxed coefficients are held and the others converge.
RELAXING_STEPS = 3
# Coordinate descent ends when no change is worth this share of the best objective.
RELAXED = 1e-9


@dataclass(frozen=True, eq=False)
class Node:
    """The models that have all the free terms `inside` and none of those `outside`.

    `beta` is over the unpenalised columns and then `columns`: a start or, once it is solved, the optimum of
    the relaxation over the `working` terms.
    """

    inside: Ints
    outside: Ints
    working: Ints
    columns: Ints
    beta: Floats
    price: float  # in the relaxation
    deviance: float = np.inf
    settled: bool = False  # a pass over X has found little to add to the working set, here or above


class RidgeSearch:
    """`best` has, by size, the objective and fit of the best model so far."""

    def __init__(self, design: Rows, kept: Coefficients, ridge: float, price: float, largest: int) -> None:
        """`kept` is the fit with no free term."""
        self.design, self.layout, self.kept, self.ridge, self.price = (
            design,
            design.layout,
            kept,
            ridge,
            price,
        )
        self.room = largest - len(kept.columns)
        spread = design.spread[:-1]
        self.scale = np.divide(1, spread, np.zeros(design.p), where=(spread > 0) & ~self.layout.kept_columns)
        self.unpenalised = np.vstack(
            [np.ones((design.intercepts, len(design.y))), design.dense(kept.columns).T]
        )
        self.needs, self.lone = needs_of(self.layout), len(self.layout.terms) == design.p
        self.best: dict[int, tuple[float, Node]] = {}
        self.least, self.tried = np.inf, set[bytes]()
        none, start = np.arange(0), np.append(kept.intercepts[: design.intercepts], kept.slopes[0])
        self.root = Node(none, np.flatnonzero(self.layout.kept), none, none, start, price)
        self.open: list[tuple[float, int, Node]] = []
        self._order = count()

    def laps(self) -> Iterator[None]:
        """The whole search, which pauses after each pass over X."""
        self._push(0.0, self._greedy())
        while self.open and self.open[0][0] < self.bar:
            yield
            solved: list[tuple[float, Node, Floats]] = []
            while len(solved) < BATCH and self.open and self.open[0][0] < self.bar:
                bound, _, node = heapq.heappop(self.open)
                node, residual = self._solved(node)
                # A pass costs little more for many nodes than for one, so a thin tree first grows without.
                thin = node.settled and len(solved) + len(self.open) < BATCH
                if not (thin and self._branches_unseen(node, residual, bound)):
                    solved.append((bound, node, residual))
            scores = self._scores(
                np.reshape([residual for _, _, residual in solved], (-1, len(self.design.y)))
            )
            for (bound, node, _), own in zip(solved, scores, strict=True):
                self._visit(node, own, bound)

    @property
    def bar(self) -> float:
        return self.least - 10 * TIE * abs(self.least)

    def gap(self) -> float:
        return float(np.clip(1 - self.open[0][0] / self.least, 0, 1)) if self.open else 0.0

    def coefficients(self, node: Node) -> Coefficients:
        ones, columns = self.design.intercepts, np.append(self.kept.columns, node.columns)
        slopes = node.beta[ones:] * np.append(np.ones(len(self.kept.columns)), self.scale[node.columns])
        return self.design.model.coefficients(node.beta[None, :ones], columns, slopes[None])

    def _greedy(self) -> Node:
        """Orthogonal matching pursuit, for a first model of each size. Returns a root that starts from it."""
        node, residual = self._offer(self.root)
        while (free := self._free(node)).any():
            gains = self._gains(self._scores(residual[None])[0]) / self.layout.widths * free
            before, term = self.least, int(gains.argmax())
            if not gains[term] or self._size(inside := self._with_margins(node.inside, term)) > self.room:
                break
            node, residual = self._offer(replace(node, inside=inside))
            if self.least == before:
                break
        # The last term's gain is a guess at the price that keeps the relaxation within the room.
        price = max(
            self.price, self.ridge * (node.beta[len(self.unpenalised) :] ** 2).min(initial=self.least)
        )
        return replace(node, inside=self.root.inside, working=node.inside, price=self.price or price or 1.0)

    def _bound(self, node: Node, scores: Floats) -> float:
        """On the node's objectives. It holds for the working set alone if the other scores are left at 0."""
        widths = self.layout.widths
        excess = self._gains(scores) - self.price * widths
        tangent = node.deviance + 2 * scores[node.columns] @ node.beta[len(self.unpenalised) :]
        gainers, room = self._free(node) & (excess > 0), self.room - self._size(node.inside)
        return float(tangent - excess[node.inside].sum() - _knapsack(excess[gainers], widths[gainers], room))

    def _own_scores(self, node: Node, values: Floats) -> Floats:
        scores = np.zeros(self.design.p)
        scores[node.columns] = values
        return scores

    def _rounded(self, node: Node) -> Floats:
        """Offer the model that is nearest to the relaxation. Returns how far each working term is in."""
        shrunken, widths = node.beta[len(self.unpenalised) :], self.layout.widths
        squares = np.bincount(self.layout.term_of[node.columns], shrunken**2, len(widths))[node.working]
        z = np.sqrt(self.ridge * squares / (max(node.price, 1e-300) * widths[node.working]))
        inside = node.inside
        for term in node.working[np.argsort(-z)[: np.count_nonzero(z > 0.5)]].tolist():
            inside = more if self._size(more := self._with_margins(inside, term)) <= self.room else inside
        if inside.tobytes() not in self.tried:
            self._offer(replace(node, inside=inside))
        return z

    def _branches_unseen(self, node: Node, residual: Floats, inherited: float) -> bool:
        """Branch if the working set alone shows that the node cannot be closed."""
        scores = residual @ self.design.dense(node.columns) * self.scale[node.columns]
        if (
            self._bound(node, self._own_scores(node, scores)) >= self.bar
            or not (z := self._rounded(node)).any()
        ):
            return False
        self._branch(node, _nearest_in(node.working, z), inherited)
        return True

    def _visit(self, node: Node, scores: Floats, inherited: float) -> None:
        if (bound := max(inherited, self._bound(node, scores))) >= self.bar:
            return
        z, free = self._rounded(node), self._free(node)
        worth = self._gains(scores) / self.layout.widths * free  # for each column
        free[node.working] = False
        violators = np.flatnonzero(free & (worth > node.price))
        joining = violators[np.argsort(-worth[violators])[: max(JOINING, np.count_nonzero(z))]]
        # While the terms that are left out make up much of what the bound lacks, they come before a branch.
        if (
            len(joining)
            and self._bound(node, self._own_scores(node, scores[node.columns])) > (bound + self.bar) / 2
        ):
            self._push(bound, replace(node, working=np.union1d(node.working, joining), settled=False))
        elif z.any() or worth.max(initial=0) > self.price:
            term = _nearest_in(node.working, z) if z.any() else int(worth.argmax())
            # Terms that are nearly worth their price stay too, since the children are likely to want them.
            near = node.working[(z > 0) | (worth[node.working] > node.price / 2)]
            self._branch(replace(node, working=np.union1d(near, joining), settled=True), term, bound)

    def _branch(self, node: Node, term: int, bound: float) -> None:
        inside = self._with_margins(node.inside, term)
        outside = np.concatenate([node.outside, [term], self.needs[self.needs[:, 1] == term, 0]])
        for child in replace(node, inside=inside), replace(node, outside=outside):
            if self._size(child.inside) <= self.room:
                self._push(bound, replace(child, working=node.working[self._free(child)[node.working]]))

    def _push(self, bound: float, node: Node) -> None:
        heapq.heappush(self.open, (bound, next(self._order), node))

    def _offer(self, node: Node) -> tuple[Node, Floats]:
        """Fit the terms that are inside, and record them if they are the best of their size."""
        self.tried.add(node.inside.tobytes())
        node, residual = self._solved(replace(node, working=node.working[:0]))
        size, shrunken = self._size(node.inside), node.beta[len(self.unpenalised) :]
        objective = node.deviance + self.ridge * float(shrunken @ shrunken) + self.price * size
        if size not in self.best or objective < self.best[size][0]:
            self.best[size], self.least = (objective, node), min(self.least, objective)
        return node, residual

    def _solved(self, node: Node) -> tuple[Node, Floats]:
        """By proximal Newton steps. Returns the residual too."""
        design, ones, price = self.design, len(self.unpenalised), node.price
        columns, fixed = self._columns(np.append(node.inside, node.working)), ones + self._size(node.inside)
        x = np.vstack([self.unpenalised, design.dense(columns).T])
        x[ones:] *= self.scale[columns, None]
        start = np.zeros(design.p)
        start[node.columns] = node.beta[ones:]
        beta, starts = (
            np.append(node.beta[:ones], start[columns]),
            np.append(0, self.layout.widths[node.working].cumsum()),
        )
        eta, room, ridged = design.offset + beta @ x, self.room + ones - fixed, np.arange(ones, fixed)
        for turn in range(MOST_STEPS):
            at = design.loss.derivatives(eta)
            hessian = information(design.loss, at, x, 0, 1)
            # The last column is the quadratic model's linear term. The fixed columns are then solved out.
            model = np.column_stack([hessian, x @ at.residual + hessian @ beta])
            model[ridged, ridged] += self.ridge
            explained = lapack.dposv(model[:fixed, :fixed], model[:fixed, fixed:])[1] if fixed else model[:0]
            loose = beta[fixed:].copy()
            if len(loose) and turn < RELAXING_STEPS:
                rest = model[fixed:, fixed:] - model[fixed:, :fixed] @ explained
                hessian, tolerance = np.ascontiguousarray(rest[:, :-1]), RELAXED * abs(self.least)
                residual = rest[:, -1] - hessian @ loose
                price = relax(
                    hessian, residual, starts, self.ridge, self.price, price, room, tolerance, loose
                )
            step = np.append(explained[:, -1] - explained[:, :-1] @ loose, loose) - beta
            change = step @ x
            longest = 0.0 if design.family.quadratic else float(np.abs(change).max())
            share = LONG_STEP / max(longest, LONG_STEP)
            beta, eta = beta + share * step, eta + share * change
            if longest < LAST_STEP:
                at = design.loss.derivatives(eta)
                return replace(
                    node, columns=columns, beta=beta, price=price, deviance=at.deviance
                ), at.residual
        raise ConvergenceError("A fit within the subset search did not converge. Raise ridge=.")

    def _scores(self, residuals: Floats) -> Floats:
        return residuals @ self.design.x * self.scale

    def _gains(self, scores: Floats) -> Floats:
        squares = scores * scores / self.ridge
        return squares if self.lone else np.add.reduceat(squares, self.layout.starts[:-1])

    def _free(self, node: Node) -> Bools:
        free = self.layout.widths <= self.room - self._size(node.inside)
        free[node.inside] = free[node.outside] = False
        return free

    def _size(self, terms: Ints) -> int:
        return len(terms) if self.lone else int(self.layout.widths[terms].sum())

    def _columns(self, terms: Ints) -> Ints:
        if self.lone:
            return terms
        widths = self.layout.widths[terms]
        return np.repeat(self.layout.starts[terms] - widths.cumsum() + widths, widths) + np.arange(
            widths.sum()
        )

    def _with_margins(self, terms: Ints, term: int) -> Ints:
        margins = (margin for margin in self.layout.margins.get(term, ()) if not self.layout.kept[margin])
        return np.array(sorted({*terms.tolist(), term, *margins}), int)


def _nearest_in(terms: Ints, z: Floats) -> int:
    """Of those that are partly in or, if there is none, of those that are wholly in."""
    return int(terms[np.where(z < 1, z, 1e-300).argmax()])


def _knapsack(values: Floats, widths: Ints, room: int) -> float:
    """The most that fits, if the last item may be cut."""
    if widths.sum() <= room:
        return float(values.sum())
    order = np.argsort(-values / widths)[:room]
    values, widths = values[order], widths[order]
    return float(values @ np.clip((room - widths.cumsum()) / widths + 1, 0, 1))
