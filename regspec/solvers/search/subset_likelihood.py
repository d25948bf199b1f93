"""This searches exactly for best subsets by maximum likelihood, for any loss but least squares.

The tree is compiled, in `kernels/subset_likelihood.py`, which also lists the bounds. It stops whenever it
needs a model fitted. This file sets it up, makes those fits, and tells the tree what each one shows.

The set-up needs one good fit, the reference. The quadratic model of the deviance there is the weighted
least-squares problem of one step of iteratively reweighted least squares (IRLS). A poor reference makes the
search slower, and cannot change its result.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Model
from regspec.problem.layout import Layout
from regspec.problem.moments import Moments
from regspec.problem.rows import Rows
from regspec.solvers.kernels.refit_data import CURVATURE, ETA, RESIDUAL, STATE_ROWS, RefitData
from regspec.solvers.kernels.subset_likelihood import (
    CANDIDATE_FIT,
    NO_FIT,
    Exchange,
    Reference,
    find_dominating_diagonal,
    next_fit,
    set_reference_rates,
)
from regspec.solvers.kernels.subset_tree import FREE, IN, Records, Tree, offer_fitted
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.search.deletion_bound import deletion_bound
from regspec.solvers.search.moves import coefficients_of
from regspec.solvers.search.refitting import Refit, Refitter
from regspec.solvers.search.subset_goals import Models
from regspec.solvers.search.subset_search import OPERATIONS_PER_LAP, Root, Search, moments_of

# A refit leaves this error in a deviance, as a share of the total weight.
DEVIANCE_ROUNDING = 1e-12
# The reference's linear predictor is kept this near the average, so that few rows are all but weightless.
MOST_ETA_DISTANCE = 12.0
# Every row's weight in IRLS is at least this share of the mean, so that the rank is that of the design. What
# that changes in a bound is far below the slack in the cutoffs.
LEAST_WORKING_WEIGHT = 1e-10


class LikelihoodSearch(Search):
    """Models that separate all the rows are left out, unless `may_separate` lets them compete."""

    design: Rows

    def __init__(self, design: Rows, reference: Coefficients, may_separate: bool) -> None:
        super().__init__(design)
        self.may_separate = may_separate
        if design.family.equations == 1:
            self._linearise_at(design.link(reference)[0])
        else:
            # IRLS is then no single least-squares problem, and this one only serves to find aliased columns.
            self.working_response = design.y
            self.working_weights = design.weights

    def _linearise_at(self, eta: Floats) -> None:
        """Set the working response and weights of IRLS, at or near this linear predictor."""
        design = self.design
        if not design.family.has_intercept:
            eta = eta - eta.mean()
        average = design.null_intercepts[0] + design.offset.mean() if design.intercepts else 0.0
        eta = np.clip(eta, average - MOST_ETA_DISTANCE, average + MOST_ETA_DISTANCE)
        self.derivatives = design.loss.derivatives(eta)
        curvature = self.derivatives.curvature
        self.working_weights = np.maximum(curvature, LEAST_WORKING_WEIGHT * curvature.mean())
        if not design.family.has_intercept:
            # The loss ignores a constant, but one between η and the centred columns would loosen the bounds.
            eta -= np.average(eta - design.offset, weights=self.working_weights)
        self.eta = eta
        self.working_response = eta - design.offset + self.derivatives.residual / self.working_weights

    @property
    def rounding(self) -> float:
        return DEVIANCE_ROUNDING * self.design.weight

    def moments(self, columns: Ints) -> Moments:
        return moments_of(self.working_response, self.design.dense(columns), self.working_weights)

    def explore(self, root: Root, records: Records) -> Iterator[int]:
        tree = root.tree
        refitter = Refitter(self._on_tree_columns(root))
        reference = self._reference(root, refitter.data)
        exchange = Exchange.of(_gains_alone(root), len(reference.cross))
        # These two calls change nothing, but any compiling is then over before the caller's clock starts.
        offer_fitted(tree, records, 0, len(records.cutoffs), 0.0)
        find_dominating_diagonal(np.ones((2, 2)), np.empty(2), np.empty((2, 2)), np.empty((2, 2)))

        level = 0
        while level >= 0:
            level, wanted, count, cutoff = next_fit(
                tree, records.cutoffs, refitter.data, reference, exchange, level, OPERATIONS_PER_LAP
            )
            if wanted != NO_FIT:
                start = exchange.start[:count] if refitter.data.equations == 1 else None
                fit = refitter.fit(refitter.members(exchange.columns[:count]), start, cutoff)
                if wanted == CANDIDATE_FIT:
                    self._offer(tree, level, records, fit)
                else:
                    _bound_node(tree, level, exchange, refitter, fit)
            yield level

    def fit(self, models: Models) -> tuple[Coefficients, Floats]:
        design = self.design
        refitter = Refitter(design)
        fits = []
        for terms, size in zip(models.terms, models.size, strict=True):
            columns = design.layout.columns_of(terms)
            if len(columns) > size:
                columns = estimable(design, columns).columns
            fits.append(refitter.fit_with_intercepts(columns))
        return coefficients_of(design, [(fit.members, fit.beta) for fit in fits]), models.deviance

    def _on_tree_columns(self, root: Root) -> Rows:
        """Return the same rows, with the tree's columns in place of the design's."""
        design = self.design
        # The tree's columns count from 1, so any column may hold the response's place.
        x = design.dense(np.append(0, root.columns)).T
        if design.layout.intercept:
            x -= root.moments.mean[:, None]
        x = root.basis.transform(x)
        count = len(x)
        layout = Layout.of_columns(tuple(map(str, range(count))), design.layout.intercept)
        model = Model(design.family, layout, np.zeros(count), np.ones(count))
        return replace(design, model=model, source=x.T, index=None, shortcut=None)

    def _reference(self, root: Root, data: RefitData) -> Reference:
        """Return the quadratic model at the reference fit, over the tree's columns and the intercept."""
        design = self.design
        # Centring has made the intercept orthogonal to the columns.
        side = len(root.cross) + 1
        cross = np.zeros((side, side))
        cross[:-1, :-1] = root.cross
        cross[-1, -1] = root.moments.weight
        cross[-1, 0] = cross[0, -1] = root.moments.weight * root.moments.mean[0]

        state = np.zeros((STATE_ROWS, data.loss.width))
        deviance = 0.0
        if data.equations == 1:
            rows = len(self.eta)
            state[ETA, :rows] = self.eta
            state[RESIDUAL, :rows] = self.derivatives.residual
            state[CURVATURE] = self.derivatives.state
            set_reference_rates(data, state)
            deviance = self.derivatives.deviance
            if data.loss.rank:
                # Where rows are coupled, as in risk sets, the Hessian over η is diag(curvature) − UU′.
                vectors = np.vstack([self.eta - design.offset, data.x[1:], np.ones(rows)])
                coupled = design.loss.coupled(self.derivatives, vectors)
                cross -= (1 - LEAST_WORKING_WEIGHT) * (coupled @ coupled.T)
        least_pivots = np.append(root.basis.least_pivots, 0.0)
        intercepts = min(design.intercepts, 1)
        return Reference(cross, least_pivots, intercepts, state, deviance, np.empty(data.loss.rank))

    def _offer(self, tree: Tree, level: int, records: Records, fit: Refit) -> None:
        """Offer the records the fit of the terms that are in."""
        if fit.separates and not self.may_separate:
            self.separating = tree.design_terms[tree.status[level] == IN]
            # A model that separates all the rows still does with more terms, so the node is finished.
            tree.nodes["largest"][level] = -1
        elif not fit.beaten:
            offer_fitted(tree, records, level, int(tree.nodes["size"][level]), fit.deviance)


def _gains_alone(root: Root) -> Floats:
    """Return what each term gains by itself in the least-squares problem, as a first order of branching."""
    running_total = np.cumsum(np.append(0.0, root.cross[0, 1:] ** 2))
    return np.diff(running_total[root.tree.starts - 1])


def _bound_node(tree: Tree, level: int, exchange: Exchange, refitter: Refitter, fit: Refit) -> None:
    """Tell the tree what the fit of all a node's terms shows."""
    tree.nodes["bound"][level] = np.inf if fit.beaten else fit.deviance
    if fit.last_step is None or not tree.nodes["independent"][level]:
        return
    # The free terms' coefficients are the fit's last.
    terms = len(tree.design_terms)
    free_widths = np.where(tree.status[level] == FREE, np.diff(tree.starts), 0)
    term_of = np.repeat(np.arange(terms), len(refitter.slope_equations) * free_widths)
    bound = deletion_bound(refitter.data, fit.members, fit.last_step, len(term_of))
    exchange.priority[:] = np.bincount(term_of, bound.wald, terms)
    if bound.costs is not None:
        exchange.deletion_costs[level] = np.bincount(term_of, bound.costs, terms)
        exchange.deletion_bases[level] = fit.deviance - bound.allowance
