"""This finds the best subset under a ridge penalty, by branch and bound (Hazimeh, Mazumder and Saab, 2022).

It minimises the objective deviance + a Σβ² + price × size, over models of at most a given size. The penalty a
is `ridge`, and applies to the standardised coefficients of the free terms. The loss must be convex.

The bound, and its proof. Take any β at which the unpenalised columns' scores are 0, and let c = X′r be the
scores of the others. A convex deviance lies above its tangent at β, so at any other coefficients γ it is at
least deviance(β) + 2c′β − 2c′γ. Each column's −2cγ + aγ² is at least −c²/a. So every model has an objective
of at least

deviance(β) + 2c′β − Σ (c²/a − price), summed over the model's columns.

Call c²/a a column's gain. A node's bound takes its inside terms, and the free terms that gain most. The
solution of the node's relaxation (`ridge_relaxation.py`) is the β that makes this tightest. Scores need a
pass over all of X, which is the main cost, so the relaxation covers only a working set of terms, and nodes
share their passes.
"""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.path import TIE
from regspec.solvers.search.hierarchy import hierarchy_rules
from regspec.solvers.search.ridge_relaxation import Node, Relaxation

# This many nodes share a pass over X.
NODES_PER_PASS = 32
# At least this many terms may join a working set at once.
LEAST_JOINING = 20


class FittedModel(NamedTuple):
    """This is the model of exactly the inside terms of a solved node."""

    objective: float
    node: Node


class _OpenNode(NamedTuple):
    """This is an entry of the heap. The lowest bound comes first and, among equal bounds, the oldest."""

    bound: float
    age: int
    node: Node


class RidgeSearch:
    """Once `laps` has ended, the lowest objective in `best_by_size` is proven to be the least."""

    def __init__(self, design: Rows, kept: Coefficients, ridge: float, price: float, largest: int) -> None:
        """`kept` is the fit with no free term, and `largest` the most columns that a model may have."""
        self.design = design
        self.layout = design.layout
        self.kept = kept
        self.ridge = ridge
        self.price = price
        self.room = largest - len(kept.columns)  # for the columns of free terms
        self.relaxation = Relaxation(design, kept.columns, ridge, price, self.room)
        self.best_by_size: dict[int, FittedModel] = {}  # a size here leaves the kept columns out
        self.best_objective = np.inf
        self._rules = hierarchy_rules(self.layout)
        self._fitted: set[bytes] = set()  # the inside terms of every model that has been fitted
        self._open: list[_OpenNode] = []
        self._ages = count()

    def laps(self) -> Iterator[None]:
        """Run the whole search, with a pause before each pass over X."""
        self._push(0.0, self._root())
        while self._has_open_node():
            yield
            batch: list[tuple[float, Node]] = []
            residuals = []
            while len(batch) < NODES_PER_PASS and self._has_open_node():
                bound, _, node = heapq.heappop(self._open)
                node, residual = self.relaxation.solve(node, self.best_objective)
                # A pass costs little more for many nodes than for one, so a thin tree first grows with none.
                tree_is_thin = len(batch) + len(self._open) < NODES_PER_PASS
                if node.settled and tree_is_thin and self._branch_without_pass(node, residual, bound):
                    continue
                batch.append((bound, node))
                residuals.append(residual)
            scores = self._scores(np.reshape(residuals, (-1, len(self.design.y))))
            for (bound, node), own_scores in zip(batch, scores, strict=True):
                self._visit(node, own_scores, bound)

    def gap(self) -> float:
        """Return how far a model not yet seen may lie below the best objective, as a share of it."""
        if not self._open:
            return 0.0
        return float(np.clip(1 - self._open[0].bound / self.best_objective, 0, 1))

    def coefficients(self, node: Node) -> Coefficients:
        """Return those of a fitted model, for the design's own columns."""
        intercepts = self.design.intercepts
        scale = np.append(np.ones(len(self.kept.columns)), self.relaxation.scale[node.columns])
        slopes = node.beta[intercepts:] * scale
        columns = np.append(self.kept.columns, node.columns)
        return self.design.model.coefficients(node.beta[None, :intercepts], columns, slopes[None])

    @property
    def _cutoff(self) -> float:
        """A node whose bound reaches this has no model that does more than tie with the best."""
        return self.best_objective - 10 * TIE * abs(self.best_objective)

    def _has_open_node(self) -> bool:
        return bool(self._open) and self._open[0].bound < self._cutoff

    def _push(self, bound: float, node: Node) -> None:
        heapq.heappush(self._open, _OpenNode(bound, next(self._ages), node))

    def _root(self) -> Node:
        """Find first models by orthogonal matching pursuit, and return a root that starts from the last."""
        nothing = np.arange(0)
        start = np.append(self.kept.intercepts[: self.design.intercepts], self.kept.slopes[0])
        empty = Node(nothing, np.flatnonzero(self.layout.kept), nothing, nothing, start, self.price)
        node, residual = self._fit_inside(empty)
        while (free := self._free(node)).any():
            gains = self._gains_per_column(self._scores(residual[None])[0], free)
            term = int(gains.argmax())
            inside = self._with_margins(node.inside, term)
            if gains[term] == 0 or self._size(inside) > self.room:
                break
            objective_before = self.best_objective
            node, residual = self._fit_inside(replace(node, inside=inside))
            if self.best_objective == objective_before:
                break

        price = self.price
        if price == 0:
            # The weakest column's gain is a guess at the price that keeps the relaxation within the room.
            squares = self.relaxation.penalised_part(node) ** 2
            price = self.ridge * squares.min(initial=self.best_objective)
        return replace(node, inside=nothing, working=node.inside, price=price if price > 0 else 1.0)

    def _visit(self, node: Node, scores: Floats, parent_bound: float) -> None:
        """Close a solved node, or widen its working set, or branch, given the scores of all the columns."""
        bound = max(parent_bound, self._bound(node, scores))
        if bound >= self._cutoff:
            return
        how_far_in = self._fit_nearest_model(node)
        free = self._free(node)
        gains = self._gains_per_column(scores, free)

        # Terms outside the working set that gain more than the price violate the relaxation's optimality.
        free[node.working] = False
        violators = np.flatnonzero(free & (gains > node.price))
        most_joining = max(LEAST_JOINING, np.count_nonzero(how_far_in))
        joining = violators[np.argsort(-gains[violators])[:most_joining]]
        # While they make up over half of what the bound lacks, they come before any branch.
        if len(joining) and self._working_set_bound(node, scores[node.columns]) > (bound + self._cutoff) / 2:
            self._push(bound, replace(node, working=np.union1d(node.working, joining), settled=False))
            return

        if how_far_in.any():
            term = _branching_term(node.working, how_far_in)
        elif gains.max(initial=0) > self.price:
            term = int(gains.argmax())
        else:
            return  # no free term pays its price, so the node's best model is that of its inside terms
        # Terms that nearly pay their price stay in the working set, as the children may well want them.
        staying = node.working[(how_far_in > 0) | (gains[node.working] > node.price / 2)]
        self._branch(replace(node, working=np.union1d(staying, joining), settled=True), term, bound)

    def _branch_without_pass(self, node: Node, residual: Floats, bound: float) -> bool:
        """Branch if the working set alone shows that the node cannot be closed. Return whether it did."""
        scores = residual @ self.design.dense(node.columns) * self.relaxation.scale[node.columns]
        if self._working_set_bound(node, scores) >= self._cutoff:
            return False
        how_far_in = self._fit_nearest_model(node)
        if not how_far_in.any():
            return False
        self._branch(node, _branching_term(node.working, how_far_in), bound)
        return True

    def _branch(self, node: Node, term: int, bound: float) -> None:
        """Open a child with the term and its margins inside, and one with it and its interactions outside."""
        interactions = self._rules[self._rules[:, 1] == term, 0]
        with_term = replace(node, inside=self._with_margins(node.inside, term))
        without_term = replace(node, outside=np.concatenate([node.outside, [term], interactions]))
        for child in with_term, without_term:
            if self._size(child.inside) <= self.room:
                still_free = self._free(child)[node.working]
                self._push(bound, replace(child, working=node.working[still_free]))

    def _bound(self, node: Node, scores: Floats) -> float:
        """Return the module's lower bound on the objectives of a solved node's models."""
        widths = self.layout.widths
        tangent = node.deviance + 2 * scores[node.columns] @ self.relaxation.penalised_part(node)
        net_gains = self._gains(scores) - self.price * widths
        worthwhile = self._free(node) & (net_gains > 0)
        room = self.room - self._size(node.inside)
        most_gain = _fractional_knapsack(net_gains[worthwhile], widths[worthwhile], room)
        return float(tangent - net_gains[node.inside].sum() - most_gain)

    def _working_set_bound(self, node: Node, own_scores: Floats) -> float:
        """Return what `_bound` would be if only `node.columns` had any score. It never closes a node."""
        scores = np.zeros(self.design.p)
        scores[node.columns] = own_scores
        return self._bound(node, scores)

    def _fit_nearest_model(self, node: Node) -> Floats:
        """Fit the model nearest to a node's relaxed solution, and return how far each working term is in.

        That is 0 for a term whose coefficients are 0, and 1 or more for one that pays its whole price.
        """
        widths = self.layout.widths
        squares = self.relaxation.penalised_part(node) ** 2
        by_term = np.bincount(self.layout.term_of[node.columns], squares, len(widths))[node.working]
        how_far_in = np.sqrt(self.ridge * by_term / (max(node.price, 1e-300) * widths[node.working]))
        mostly_in = np.argsort(-how_far_in)[: np.count_nonzero(how_far_in > 0.5)]
        inside = node.inside
        for term in node.working[mostly_in].tolist():
            larger = self._with_margins(inside, term)
            if self._size(larger) <= self.room:
                inside = larger
        if inside.tobytes() not in self._fitted:
            self._fit_inside(replace(node, inside=inside))
        return how_far_in

    def _fit_inside(self, node: Node) -> tuple[Node, Floats]:
        """Fit a node's inside terms alone, and record them if they are the best of their size."""
        self._fitted.add(node.inside.tobytes())
        node, residual = self.relaxation.solve(replace(node, working=np.arange(0)), self.best_objective)
        size = self._size(node.inside)
        beta = self.relaxation.penalised_part(node)
        objective = node.deviance + self.ridge * float(beta @ beta) + self.price * size
        if size not in self.best_by_size or objective < self.best_by_size[size].objective:
            self.best_by_size[size] = FittedModel(objective, node)
            self.best_objective = min(self.best_objective, objective)
        return node, residual

    def _scores(self, residuals: Floats) -> Floats:
        """Return every standardised column's score, for each row of residuals. This is a pass over X."""
        return residuals @ self.design.x * self.relaxation.scale

    def _gains(self, scores: Floats) -> Floats:
        """Return each term's gain, the sum of c²/a over its columns."""
        gains = scores * scores / self.ridge
        if len(self.layout.terms) == len(gains):
            return gains
        return np.add.reduceat(gains, self.layout.starts[:-1])

    def _gains_per_column(self, scores: Floats, free: Bools) -> Floats:
        """Return each free term's gain divided by its width, and 0 for the other terms."""
        return np.where(free, self._gains(scores) / self.layout.widths, 0.0)

    def _free(self, node: Node) -> Bools:
        """Return a mask of the terms that are neither inside nor outside, and that there is room for."""
        free = self.layout.widths <= self.room - self._size(node.inside)
        free[node.inside] = False
        free[node.outside] = False
        return free

    def _size(self, terms: Ints) -> int:
        return int(self.layout.widths[terms].sum())

    def _with_margins(self, terms: Ints, term: int) -> Ints:
        """Return these terms and one more, with those of its margins that are not kept."""
        margins = (margin for margin in self.layout.margins.get(term, ()) if not self.layout.kept[margin])
        return np.array(sorted({*terms.tolist(), term, *margins}), int)


def _branching_term(terms: Ints, how_far_in: Floats) -> int:
    """Return the term that is furthest in without being wholly so or, failing that, one that is wholly in."""
    return int(terms[np.where(how_far_in < 1, how_far_in, 1e-300).argmax()])


def _fractional_knapsack(values: Floats, widths: Ints, room: int) -> float:
    """Return the most value that fits in the room if one item may be cut, which bounds any whole choice."""
    if widths.sum() <= room:
        return float(values.sum())
    order = np.argsort(-values / widths)[:room]
    room_before = room - widths[order].cumsum() + widths[order]
    return float(values[order] @ np.clip(room_before / widths[order], 0, 1))
