"""The best-subset search for any loss but least squares."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Model
from regspec.problem.layout import Layout
from regspec.problem.moments import Moments
from regspec.problem.rows import Rows
from regspec.solvers.kernels.refits import CURVATURE, ETA, RESIDUAL, WEIGHTLESS, Data
from regspec.solvers.kernels.subset_likelihood import Notes, Quadratic, diagonal_below, next_fit, record
from regspec.solvers.kernels.subset_tree import FREE, IN, Records, Tree
from regspec.solvers.likelihood.unpenalised import estimable
from regspec.solvers.search.moves import gathered
from regspec.solvers.search.refitting import Refit, Refitter
from regspec.solvers.search.subset_search import BUDGET, Resume, Search, moments_of

# A refit's error in a deviance, as a share of the total weight.
DEVIANCE_ROUNDING = 1e-12
# The reference fit's linear predictor is kept this near the average, so that no row is all but weightless.
REACH = 12.0
# Every row counts for at least this share of the mean curvature, so that the rank is that of the design.
LEAST_CURVATURE = 1e-10
# No length in `losses` exceeds this share of its z, which is about where the bound peaks, nor 1.
LENGTH_SHARE = 0.7
# A fit's residuals are those from before its last step. To cover that, `losses` widens its parabolas by this
# factor, and starts from a deviance that is lower by this multiple of the step's square in standard errors.
WIDER, UNSETTLED = 1.02, 1e4


class LikelihoodSearch(Search):
    """The least-squares problem is the quadratic model of the deviance at a reference fit."""

    design: Rows

    def __init__(self, design: Rows, reference: Coefficients, may_separate: bool) -> None:
        self.design, self.may_separate = design, may_separate
        self.rounding = DEVIANCE_ROUNDING * design.weight
        self.eta, self.response, self.weights = design.link(reference)[0], design.y, design.weights
        if design.family.equations == 1:
            if not design.family.has_intercept:
                self.eta -= self.eta.mean()
            average = design.null_intercepts.sum() + design.intercepts * design.offset.mean()
            self.eta = np.clip(self.eta, average - REACH, average + REACH)
            self.at = design.loss.derivatives(self.eta)
            self.weights = np.maximum(self.at.curvature, LEAST_CURVATURE * self.at.curvature.mean())
            if not design.family.has_intercept:
                # The models' columns are centred, and a constant between them and η would loosen the bounds.
                self.eta -= np.average(self.eta - design.offset, weights=self.weights)
            self.response = self.eta - design.offset + self.at.residual / self.weights

    def moments(self, columns: Ints) -> Moments:
        return moments_of(self.response, self.design.dense(columns), self.weights)

    def start(self, terms: Ints, sizes: range, records: Records) -> tuple[Tree, Resume]:
        tree, root, basis, columns, moments = self.root(terms, sizes)
        x = self.design.dense(np.append(0, columns)).T  # the first only holds the response's place
        x -= self.design.layout.intercept * moments.mean[:, None]
        refitter = Refitter(_with_columns(self.design, basis.of(x)))
        data, side, count = refitter.data, len(root) + 1, len(tree.names)
        model = self._quadratic(data, root, basis.least, moments)
        # Until a node is fitted, a term is worth what it gains alone.
        worth = np.diff(np.cumsum(np.append(0.0, model.cross[0, 1:-1] ** 2))[tree.starts - 1])
        scratch = np.empty(side, np.int64), np.empty(side + 4), np.empty((side + 1, side))
        notes = Notes(worth, np.zeros((count + 1, count + 1)), *scratch)
        # These calls do nothing, but any compiling is then over before the clock starts.
        record(tree, records, 0, len(records.bar), 0.0)
        diagonal_below(np.ones((2, 2)), np.empty(2), np.empty((2, 2)), np.empty((2, 2)))
        first: Refit | None = None

        def resume(level: int) -> int:
            nonlocal first
            level, rank, is_candidate, cutoff = next_fit(tree, records.bar, data, model, notes, level, BUDGET)
            if rank < 0:
                return level
            if data.equations == 1:
                fit = refitter.fitted(notes.members[:rank], notes.beta[:rank], cutoff)
            else:
                members = refitter.members(notes.members[:rank])
                fit = refitter.fitted(members, _start_within(first, members), cutoff)
                first = fit if not first or len(members) > len(first.members) else first
            if not is_candidate:
                _bound_node(tree, level, notes, data, fit)
            elif not fit.beaten:
                self._take(tree, records, level, fit)
            return level

        return tree, resume

    def _quadratic(self, data: Data, root: Floats, least: Floats, moments: Moments) -> Quadratic:
        design, ones, mean = self.design, int(self.design.intercepts > 0), moments.mean[0]
        state, deviance = np.zeros((4, data.loss.width)), 0.0
        # Centring has made the intercept orthogonal to the other columns.
        cross = np.zeros((len(root) + 1, len(root) + 1))
        cross[:-1, :-1], cross[-1, -1] = root, moments.weight
        cross[-1, 0] = cross[0, -1] = moments.weight * mean
        if data.equations == 1:
            at, rows = self.at, len(self.eta)
            state[ETA, :rows], state[RESIDUAL, :rows], state[CURVATURE] = self.eta, at.residual, at.state
            deviance = at.deviance
            cross[0, 0] += (
                ones * moments.weight * mean**2 + deviance - at.residual @ (at.residual / self.weights)
            )
            if data.loss.rank:
                columns = np.vstack([self.eta - design.offset, data.x[1:], np.ones(rows)])
                coupled = design.loss.coupled(at, columns)
                cross -= (1 - LEAST_CURVATURE) * (coupled @ coupled.T)
        return Quadratic(cross, np.append(least, 0.0), ones, state, deviance, np.empty(data.loss.rank))

    def _take(self, tree: Tree, records: Records, level: int, fit: Refit) -> None:
        if fit.separates and not self.may_separate:
            # Whatever is added to a model that separates all rows, it still does.
            tree.nodes["high"][level], self.separating = -1, tree.names[tree.status[level] == IN]
        else:
            record(tree, records, level, int(tree.nodes["size"][level]), fit.deviance)

    def fits(self, terms: Bools, size: Ints, deviance: Floats) -> tuple[Coefficients, Floats]:
        design, refitter, fits = self.design, Refitter(self.design), []
        for model, rank in zip(terms, size, strict=True):
            columns = design.layout.columns_of(model)
            fits.append(refitter.whole(columns if len(columns) == rank else estimable(design, columns)[0]))
        return gathered(design, [(fit.members, fit.beta) for fit in fits]), deviance


def _with_columns(design: Rows, x: Floats) -> Rows:
    """The same rows, with a term for each row of x."""
    count = len(x)
    names = tuple(map(str, range(count)))
    layout = Layout(names, names, np.arange(count + 1), {}, np.zeros(count, bool), design.layout.intercept)
    model = Model(design.family, layout, np.zeros(count), np.ones(count))
    return replace(design, model=model, source=x.T, index=None, shortcut=None)


def _start_within(larger: Refit | None, members: Ints) -> Floats | None:
    """From the fit of a model that has all these members."""
    if larger is None:
        return None
    which, positions = (members[:, None] == larger.members).nonzero()
    return larger.restricted(positions) if len(which) == len(members) else None


def _bound_node(tree: Tree, level: int, notes: Notes, data: Data, fit: Refit) -> None:
    """Use the fit of all the node's terms."""
    tree.nodes["bound"][level] = np.inf if fit.beaten else fit.deviance
    if fit.beaten or fit.last_step == np.inf or not tree.nodes["independent"][level]:
        return
    count, slots = len(tree.names), 1 if data.shared else max(data.equations - 1, 1)
    owners = np.repeat(np.arange(count), slots * np.diff(tree.starts) * (tree.status[level] == FREE))
    z, lost = losses(data, fit, len(owners))
    notes.worth[:] = np.bincount(owners, z * z, count)
    if lost is not None:
        notes.losses[level, :-1] = np.bincount(owners, lost, count)
        notes.losses[level, -1] = fit.deviance - UNSETTLED * fit.last_step


def losses(data: Data, fit: Refit, count: int) -> tuple[Floats, Floats | None]:
    """For the fit's last members: Wald's |z| and, if the loss has a bound, amounts whose sum over any set is
    lost with that set.

    With V the inverse information, the change δ_j = X V e_j / √V_jj in η moves only column j's score
    equation. So for any set T and lengths t, the residual r − H Σ_T t_j δ_j satisfies the score equations of
    the model without T. As in `refits`, its deviance then exceeds the fit's by at least 2 Σ_T t_j z_j, less a
    sum over rows. Over the range that any T can take a row through, its part lies below a parabola. That
    makes the sum a quadratic form in t, which in turn lies below a diagonal one.
    """
    covariance, beta = fit.covariance()[-count:], fit.beta[-count:]
    errors = np.sqrt(covariance[:, -count:].diagonal())
    z, steps = np.abs(beta) / errors, covariance * (np.copysign(1 / errors, -beta))[:, None]
    if data.equations > 1 or data.rate == np.inf:
        return z, None
    ones, lengths = int(fit.members[0] < 0), np.minimum(LENGTH_SHARE * z, 1.0)
    changes = steps[:, ones:] @ data.x[fit.members[ones:]]
    changes += ones * steps[:, :1]
    curvature = fit.state[CURVATURE, : len(data.offset)]
    # For a rise and a fall of each row's η: its R, the factor that goes with that, and the most R|δ| can be.
    rates: Floats | float = data.rate
    factors: Floats | float = 1.0
    if data.bend >= 0:
        mean = data.bend * (data.y - fit.state[RESIDUAL] / data.weights)
        rates = factors = np.array([mean, 1 - mean])
    reach = rates * (lengths @ np.abs(changes) + np.outer([1, -1], lengths @ changes)) / 2
    shortening = max(1.0, WIDER * (reach * (curvature > WEIGHTLESS * data.weight)).max())
    reach = np.minimum(reach / shortening, 1)
    changes *= np.sqrt(WIDER * curvature * (1 + (factors * reach * (1 + 2 * reach)).max(axis=0) / 3))
    form, diagonal = np.zeros((count + 1, count + 1)), np.empty(count + 1)
    form[1:, 1:] = changes @ changes.T
    diagonal_below(form, diagonal, np.empty_like(form), np.empty_like(form))
    lengths = np.minimum(lengths / shortening, z * diagonal[1:])
    return z, lengths * (2 * z - lengths / diagonal[1:])
