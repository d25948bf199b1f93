"""The best-subset search for logistic and Poisson models."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Model
from regspec.problem.families import BINOMIAL
from regspec.problem.layout import Layout
from regspec.problem.moments import Moments
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.solvers.kernels.refits import CURVATURE, INTERCEPT, RESIDUAL, WEIGHTLESS
from regspec.solvers.kernels.subset_algebra import split_diagonal
from regspec.solvers.kernels.subset_likelihood import Notes, Quadratic, next_fit
from regspec.solvers.kernels.subset_tree import FREE, IN, Records, Tree, offer
from regspec.solvers.likelihood.newton import null_intercept
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.search.likelihood_moves import Fit, Refitter
from regspec.solvers.search.subset_search import BUDGET, Resume, Search, moments_of

# A refit's error in a deviance, as a share of the total weight.
DEVIANCE_ROUNDING = 1e-12
# The reference fit's linear predictor is kept this near the average, so that no row is all but weightless.
REACH = 12.0
# No length in `losses` exceeds this share of its z, which is about where the bound peaks, nor 1.
LENGTH_SHARE = 0.7
# A fit's means are those from before its last step. To cover that, `losses` widens its parabolas by this
# factor, and starts from a deviance that is lower by this multiple of the step's square in standard errors.
WIDER, UNSETTLED = 1.02, 1e4


class LikelihoodSearch(Search):
    """The least-squares problem is the quadratic model of the deviance at a reference fit."""

    design: Rows

    def __init__(self, design: Rows, reference: Coefficients, may_separate: bool) -> None:
        self.design, self.may_separate = design, may_separate
        self.rounding = DEVIANCE_ROUNDING * design.weight
        family, weights, average = (
            design.family,
            design.weights,
            null_intercept(design) + design.offset.mean(),
        )
        self.eta = np.clip(design.link(reference)[0], average - REACH, average + REACH)
        mean = family.mean(self.eta)
        self.residual, self.curvature = weights * (design.y - mean), weights * family.variance(mean)

    def moments(self, columns: Ints) -> Moments:
        response = self.eta - self.design.offset + self.residual / self.curvature
        return moments_of(response, self.design.dense(columns), self.curvature)

    def start(self, terms: Ints, records: Records) -> Resume:
        tree, root, basis, columns, moments = self.root(terms, records)
        x = self.design.dense(np.append(0, columns)).T  # the first only holds the response's place
        x -= self.design.layout.intercept * moments.mean[:, None]
        refitter = Refitter(_with_columns(self.design, basis.of(x)))
        model, side, count = self._quadratic(root, basis.least, moments), len(root) + 1, len(tree.names)
        # Until a node is fitted, a term is worth what it gains alone.
        worth = np.diff(np.cumsum(np.append(0.0, root[0, 1:] ** 2))[tree.starts - 1])
        scratch = np.empty(side, np.int64), np.empty(side + 4), np.empty((side + 1, side))
        notes = Notes(worth, np.zeros((count + 1, count + 1)), *scratch)
        # These calls do nothing, but any compiling is then over before the clock starts.
        offer(tree, records, 0, len(records.bar), 0.0)
        split_diagonal(np.ones((2, 2)), 1, np.empty(2), np.empty((2, 2)), np.empty((2, 2)))

        def resume(level: int) -> int:
            level, rank, is_candidate, cutoff = next_fit(
                tree, records.bar, refitter.data, model, notes, level, BUDGET
            )
            if rank:
                fit = refitter.fitted(notes.members[:rank], notes.beta[:rank], cutoff)
                if not is_candidate:
                    _bound_node(tree, level, notes, refitter.design, fit)
                elif fit:
                    self._take(tree, records, level, fit)
            return level

        return resume

    def _quadratic(self, root: Floats, least: Floats, moments: Moments) -> Quadratic:
        design, ones, mean = self.design, int(self.design.layout.intercept), moments.mean[0]
        deviance = float(design.family.unit_deviance(design.y, self.eta) @ design.weights)
        # Centring has made the intercept orthogonal to the other columns.
        cross = np.pad(root, (0, 1))
        cross[-1, -1] = moments.weight
        cross[-1, 0] = cross[0, -1] = moments.weight * mean
        cross[0, 0] += (
            ones * moments.weight * mean**2 + deviance - self.residual @ (self.residual / self.curvature)
        )
        state = np.array([self.eta, self.residual, self.curvature, self.eta])
        return Quadratic(cross, np.append(least, 0.0), ones, state, deviance, design.weight)

    def _take(self, tree: Tree, records: Records, level: int, fit: Fit) -> None:
        if fit.separates and not self.may_separate:
            # Whatever is added to a model that separates all rows, it still does.
            tree.nodes["high"][level], self.separating = -1, tree.names[tree.status[level] == IN]
        else:
            offer(tree, records, level, int(tree.nodes["size"][level]), fit.deviance)

    def fits(self, terms: Bools, deviance: Floats) -> tuple[Coefficients, Floats]:
        solutions = [fit_columns(self.design, self.design.layout.columns_of(model)) for model in terms]
        return Coefficients.stacked([solution.coefficients for solution in solutions]), deviance


def _with_columns(design: Rows, x: Floats) -> Rows:
    """The same rows, with a term for each row of x."""
    count = len(x)
    names = tuple(map(str, range(count)))
    layout = Layout(names, names, np.arange(count + 1), {}, np.zeros(count, bool), design.layout.intercept)
    model = Model(design.family, layout, np.zeros(count), np.ones(count))
    return replace(design, model=model, source=x.T, index=None, shortcut=None)


def _bound_node(tree: Tree, level: int, notes: Notes, design: Rows, fit: Fit | None) -> None:
    """Use the fit of all the node's terms, which is None if it was beaten."""
    tree.nodes["bound"][level] = fit.deviance if fit else np.inf
    if fit and fit.last_step < np.inf and tree.nodes["independent"][level]:
        count = len(tree.names)
        owners = np.repeat(np.arange(count), np.diff(tree.starts) * (tree.status[level] == FREE))
        z, lost = losses(design, fit, len(owners))
        notes.worth[:] = np.bincount(owners, z * z, count)
        notes.losses[level] = np.append(
            np.bincount(owners, lost, count), fit.deviance - UNSETTLED * fit.last_step
        )


def losses(design: Rows, fit: Fit, count: int) -> tuple[Floats, Floats]:
    """For the fit's last members: Wald's |z|, and amounts whose sum over any set is lost with that set.

    With H the inverse information, the change δ_j = X H e_j / √H_jj in the linear predictor moves only
    column j's score equation. So for any set T and lengths t, the means μ′ = μ + Var(μ) Σ_T t_j δ_j satisfy
    the score equations of the model without T. As in `refits`, its deviance then exceeds the fit's by at
    least 2 Σ_T t_j z_j − 2 Σ w KL(μ′ ‖ μ). Over the range that any T can take a row through, KL lies below a
    parabola. That makes the second part a quadratic form in t, which in turn lies below a diagonal one.
    """
    root = lapack.dtrtri(fit.factor.T)[0]
    covariance, beta = root[-count:] @ root.T, fit.beta[-count:]
    errors = np.sqrt(covariance[:, -count:].diagonal())
    z, steps = np.abs(beta) / errors, covariance * (np.copysign(1 / errors, -beta))[:, None]
    lengths = np.minimum(LENGTH_SHARE * z, 1.0)
    ones, form, reach = int(fit.members[0] == INTERCEPT), np.zeros((count + 1, count + 1)), 1.0
    height = max(1, BLOCK_CELLS // 8 // len(root))
    for start in range(0, len(design.y), height):
        rows = slice(start, start + height)
        changes = steps[:, ones:] @ design.x.T[fit.members[ones:], rows]
        changes += ones * steps[:, :1]
        net, gross = lengths @ changes, lengths @ np.abs(changes)
        heights, crossed = _parabolas(design, fit, rows, (gross + net) / 2, (gross - net) / 2)
        changes *= np.sqrt(heights)
        form[1:, 1:] += changes @ changes.T
        reach = max(reach, WIDER * crossed)
    diagonal = np.empty(count + 1)
    split_diagonal(form, count, diagonal, np.empty_like(form), np.empty_like(form))
    lengths = np.minimum(lengths / reach, z * diagonal[1:])
    return z, lengths * (2 * z - lengths / diagonal[1:])


def _parabolas(design: Rows, fit: Fit, rows: slice, rise: Floats, fall: Floats) -> tuple[Floats, float]:
    """For each row an h with 2 w KL ≤ h δ² from −fall to rise, or as far as its mean stays in range, and the
    largest share of its way to the edge that any mean could go."""
    curvature = fit.state[CURVATURE, rows]
    mean = (design.y[rows] - fit.state[RESIDUAL, rows] / design.weights[rows]) * (design.family is BINOMIAL)
    binding = curvature > WEIGHTLESS * design.weight
    up, down = mean * rise * binding, (1 - mean) * fall * binding
    rise, fall = rise / np.maximum(up, 1), fall / np.maximum(down, 1)
    skew, bend = (1 - 2 * mean) / 3, 2 / 3 - 2 * mean * (1 - mean)
    excess = np.maximum(rise * (bend * rise - skew), fall * (bend * fall + skew))
    return WIDER * curvature * (1 + np.maximum(excess, 0)), float(max(up.max(), down.max()))
