"""This is the marginal likelihood of a gaussian response, whole and restricted (REML), with derivatives.

In the notation of `system.py`, the rows have the covariance σ²V. With β and σ² profiled out, −2 log L is

log |V| + ν log(rss) + a constant, rss = (y − Xβ)′V⁻¹(y − Xβ),

where ν is n. REML adds log |X′V⁻¹X|, and takes the fixed columns from ν. Curves are columns of X whose
coefficients have a variance, so both integrate them out. All is worked out from the cross-products of Z and
of D = [X y], whose order is: the curves, the intercept, the other fixed columns, and last the response.

A solution's deviance is rss × |V|^(1/n) at maximum likelihood. It enters criteria as a residual sum of
squares does, and is that where every variance is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError, DataError, listing
from regspec.newton import Minimum, Point, minimise
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint
from regspec.solvers.blocks.curve_derivatives import CurveDerivatives, curve_derivatives, members_of
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood, Uncertainty, gram_of
from regspec.solvers.blocks.satterthwaite import Satterthwaite
from regspec.solvers.blocks.system import Factor, Gram
from regspec.solvers.blocks.variances import VarianceObjective, Variances, settled
from regspec.solvers.path import Solution
from regspec.solvers.search.ranking import Scale

# The search ends once a step promises to lower −2 log L by less than this.
VARIANCE_TOLERANCE = 1e-10
# Where an evaluation is costly it ends at this, which is a thousandth of a standard error from the maximum.
COSTLY_TOLERANCE = 1e-6
COSTLY_VALUE_TOLERANCE = 1e-2
# A search may stall this many times the rounding error of −2 log L from its end, but not beyond the second.
ROUNDING_MARGIN = 30
LARGEST_HIDDEN_FALL = 0.1
# Above this many numbers in Z′D, steps leave out a part of the Hessian that is about p / levels of it.
MANY_SUMS = 20_000
# A smaller share of the response's sum of squares is rounding error.
PERFECT_FIT = 1e-13
# The fixed columns span an effect's if they leave less than this share of its information.
SPANNED = 1e-8
# The first guess leaves the residuals at least this share of the variance.
LEAST_RESIDUAL_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """These are the cross-products of some dense columns, D."""

    dense: Floats  # D′WD
    sums: Floats  # Z′WD, with a row for each column

    def take(self, places: Ints) -> "CrossProducts":
        return CrossProducts(self.dense.take(places, 0).take(places, 1), self.sums[places])

    def combined(self, weights: Floats) -> "CrossProducts":
        """Return those of the combinations of the columns that the rows of `weights` give."""
        return CrossProducts(weights @ self.dense @ weights.T, weights @ self.sums)


@dataclass(frozen=True, eq=False)
class LinearModel:
    """This holds one model's cross-products, in the order of D."""

    gram: Gram
    products: CrossProducts
    variances: Variances
    n: float

    @property
    def curve_of(self) -> Ints:
        """This is the curve of each of D's leading columns that has one."""
        return self.variances.curve_of

    @cached_property
    def curve_members(self) -> Floats:
        return members_of(self.curve_of)

    @cached_property
    def curve_scales(self) -> Floats:
        return np.concatenate([np.zeros(0), *(curve.scales for curve in self.variances.curves)])


class Profiled:
    """This is a model at one θ, with β and σ² at their best. It has `failed` if rounding left it no value."""

    def __init__(self, model: LinearModel, theta: Floats) -> None:
        self.model = model
        self.theta = theta
        self.factor: Factor = model.gram.factorised(model.variances.covariances(theta))
        self.failed = not np.isfinite(self.factor.log_determinant)
        if self.failed:
            return
        self.shrunk = self.factor.shrunk(model.products.sums)  # Z′V⁻¹D
        explained = self.factor.times_covariance(self.shrunk) @ model.products.sums.T
        self.reduced = model.products.dense - explained

        # A curve's columns are multiplied by their standard deviations, so that its penalty is the identity.
        penalised = len(model.curve_of)
        self.scales = np.ones(len(self.reduced))
        matrix = self.reduced
        if penalised:
            self.scales[:penalised] = theta[len(model.variances.cells) + model.curve_of] * model.curve_scales
            matrix = matrix * self.scales * self.scales[:, None]
            matrix[range(penalised), range(penalised)] += 1
        self.r, self.failed = lapack.dpotrf(matrix)
        if self.failed:
            return
        self.rss = float(self.r[-1, -1] ** 2)
        self.r_inverse = lapack.dtrtri(self.r)[0] * self.scales[:, None]
        self.to_residual = self.r_inverse[:, -1] * self.r[-1, -1]  # (−β, 1)

    @property
    def beta(self) -> Floats:
        return -self.to_residual[:-1]

    @property
    def effects(self) -> Floats:
        return self.factor.times_covariance(self.to_residual @ self.shrunk)

    def integrated(self, restricted: bool) -> int:
        """Return how many of D's columns are integrated out."""
        return len(self.r) - 1 if restricted else len(self.model.curve_of)

    def residual_df(self, restricted: bool) -> float:
        """Return ν."""
        return self.model.n - self.integrated(restricted) + len(self.model.curve_of)

    def value(self, restricted: bool) -> float:
        """Return −2 log L, less its constant."""
        own = 2 * float(np.log(self.r.diagonal()[: self.integrated(restricted)]).sum())
        return self.factor.log_determinant + own + self.residual_df(restricted) * float(np.log(self.rss))

    def point(self, restricted: bool, exact: bool = False) -> Point:
        """Return the value with its derivatives in θ. Unless it is to be `exact`, the Hessian may be near."""
        if self.failed:
            return Point(self.theta, np.nan, self.theta, None)
        df = self.residual_df(restricted)
        of_determinant, of_rss = self.gradients(restricted)
        gradient = of_determinant + df * of_rss
        hessian = self.hessian(restricted, exact) - df * np.outer(of_rss, of_rss)
        gradient, hessian = self.model.variances.in_theta(self.theta, gradient, hessian)
        return Point(self.theta, self.value(restricted), -gradient / 2, hessian / 2)

    @cached_property
    def changes(self) -> Floats:
        """This is minus the derivative of D′V⁻¹D along each of the blocks' directions."""
        model = self.model
        size = len(self.reduced)
        found = np.empty((len(model.variances.cells), size, size))
        grams = []
        for part in model.gram.structure.split(self.shrunk):
            flat = part.reshape(-1, part.shape[-1])
            grams.append((flat @ flat.T).reshape(size, -1, size, part.shape[1]))
        for at, (block, row, column) in enumerate(model.variances.cells):
            one_way = grams[block][:, row, :, column]
            found[at] = one_way if row == column else one_way + one_way.T
        return found

    @cached_property
    def _curve_sums(self) -> Floats:
        """These are the curves' columns, at their scales, times V⁻¹D."""
        return self.reduced[: len(self.model.curve_of)] * self.model.curve_scales[:, None]

    def _of_curves(self, restricted: bool) -> CurveDerivatives:
        """Return the derivatives in the curves' variances, with the blocks' held."""
        model = self.model
        sums = self._curve_sums
        explained = sums @ self.r_inverse[:, :-1]
        by_integrated, by_fixed = np.hsplit(explained, [self.integrated(restricted)])
        information = sums[:, : len(sums)] * model.curve_scales - by_integrated @ by_integrated.T
        return curve_derivatives(model.curve_members, information, by_fixed, sums @ self.to_residual)

    @cached_property
    def _traces(self) -> Floats:
        return self.model.variances.along_directions(self.factor.traces())

    def gradients(self, restricted: bool) -> tuple[Floats, Floats]:
        """Return the gradients of the log determinants and of log(rss), in the variances."""
        root = self.r_inverse[:, : self.integrated(restricted)]
        of_determinant = self._traces - self.changes.reshape(len(self.changes), -1) @ (root @ root.T).ravel()
        of_rss = -(self.changes @ self.to_residual @ self.to_residual)
        if self.model.variances.curves:
            curves = self._of_curves(restricted)
            of_determinant = np.append(of_determinant, curves.of_determinant)
            of_rss = np.append(of_rss, curves.of_rss)
        return of_determinant, of_rss / self.rss

    def spanned_blocks(self) -> list[int]:
        """Return the blocks whose columns the fixed ones span. REML says nothing of their variances."""
        cells = self.model.variances.cells
        is_left = self.gradients(restricted=True)[0][: len(cells)] > SPANNED * self._traces
        left = {block for at, (block, row, column) in enumerate(cells) if row == column and is_left[at]}
        return [block for block in range(len(self.model.variances.parts)) if block not in left]

    def hessian(self, restricted: bool, exact: bool) -> Floats:
        """Return the Hessian of −2 log L in the variances, with σ² held at its best."""
        model = self.model
        count = len(model.variances.cells)
        fitted = self.r_inverse[:, :-1]
        root = self.r_inverse[:, : self.integrated(restricted)]
        # The average information (Gilmour, Thompson and Cullis, 1995) is half the second derivative of rss.
        average = np.empty((model.variances.size,) * 2)
        traces = np.empty_like(average)
        moved = self.changes @ self.to_residual @ fitted
        average[:count, :count] = self._second_changes(self.to_residual[None]) - moved @ moved.T
        if model.variances.curves:
            self._fill_in_curves(average, traces, restricted)
        average *= self.residual_df(restricted) / self.rss

        if self.factor.is_costly and not exact:
            traces[:count, :count] = average[:count, :count]
        else:
            traces[:count, :count] = self.factor.second_traces(model.variances.directions)
            if root.size and (exact or self.shrunk.size <= MANY_SUMS):
                flat = (root.T @ self.changes @ root).reshape(count, -1)
                traces[:count, :count] += flat @ flat.T - 2 * self._second_changes(root.T)
        return 2 * average - traces

    def _second_changes(self, combinations: Floats) -> Floats:
        """Return Σ f′ A U B f for each pair of directions, where f is Z′V⁻¹ times a combination of D."""
        return self.factor.second_changes(self.model.variances.directions, combinations @ self.shrunk)

    def _fill_in_curves(self, average: Floats, traces: Floats, restricted: bool) -> None:
        """Write the rows and columns that the curves have in the two parts of the Hessian."""
        model = self.model
        count = len(model.variances.cells)
        curves = self._of_curves(restricted)
        average[count:, count:] = curves.average_information
        traces[count:, count:] = curves.second_traces

        # Each curve's columns less their fit by all the columns, and by those that are integrated out.
        fitted = self.r_inverse[:, :-1]
        root = self.r_inverse[:, : self.integrated(restricted)]
        own = np.eye(len(model.curve_of), len(self.reduced)) * model.curve_scales[:, None]
        beyond_fitted = own - self._curve_sums @ fitted @ fitted.T
        beyond_integrated = own - self._curve_sums @ root @ root.T
        members = model.curve_members
        weighted = members * (self._curve_sums @ self.to_residual)
        average[:count, count:] = self.changes @ self.to_residual @ beyond_fitted.T @ weighted.T
        traces[:count, count:] = np.vecdot(beyond_integrated @ self.changes, beyond_integrated) @ members.T
        average[count:, :count] = average[:count, count:].T
        traces[count:, :count] = traces[:count, count:].T


@dataclass(frozen=True, eq=False)
class GaussianSolution(BlockSolution):
    profiled: Profiled | None = None  # at the REML estimate, which its errors are worked out from

    def __getstate__(self) -> dict[str, object]:
        """A solution that goes to another process takes no rows with it."""
        return vars(self) | {"profiled": None}


class GaussianLikelihood(MarginalLikelihood):
    @property
    def scale(self) -> Scale:
        return Scale.logarithmic(self.design.n)

    @property
    def constant(self) -> float:
        design = self.design
        return float(design.family.profiled(np.ones(()), design.n)) + design.likelihood_constant

    def maximise(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        columns, notes = self._estimable(columns)
        model, order = self._model(columns)
        best = self._best(model, start, restricted=False)
        return self._solution(best, self._coefficients(best, columns, order), False, notes)

    def reported(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        columns, notes = self._estimable(columns)
        model, order = self._model(columns)
        best = self._best(model, start, restricted=True)
        if spanned := best.spanned_blocks():
            theta = best.theta.copy()
            is_spanned = [block in spanned for block, _, _ in model.variances.cells]
            theta[np.flatnonzero(is_spanned)] = 0
            best = Profiled(model, theta)
            names = listing(self.design.blocks[block].name for block in spanned)
            notes += (f"The fixed terms fit each group of {names} by itself, so its variance is held at 0.",)
        solution = self._solution(best, self._coefficients(best, columns, order), True, notes)
        return replace(solution, deviance=self._deviance(self._least_value(best)), profiled=best)

    def at_coefficients(self, model: Coefficients, start: Solution | None = None) -> BlockSolution:
        """Every curve of the layout is fitted afresh, and its columns come last."""
        design = self.design
        is_fixed = design.layout.curve_of[model.columns] < 0
        fixed = model.columns[is_fixed]
        curved = self._curve_columns
        products = self._with_residual(
            curved, Coefficients(model.intercepts, fixed, model.slopes[:, is_fixed])
        )
        held = LinearModel(self._gram, products, Variances.of(design, curved), design.n)
        best = self._best(held, start, restricted=False)
        slopes = np.append(model.slopes[0, is_fixed], best.beta)
        return self._solution(
            best, Coefficients(model.intercepts, np.append(fixed, curved), slopes[None]), False, ()
        )

    def _with_residual(self, columns: Ints, model: Coefficients) -> CrossProducts:
        """Return the cross-products of some columns, and last of what a model leaves of the response."""
        design = self.design
        if design.wide or not design.tall:
            # The residuals may be so small that cross-products would leave them no digits.
            values = np.vstack([design.dense(columns).T, design.y - design.link(model)[0]])
            weighted = values * design.weights
            return CrossProducts(weighted @ values.T, self.structure.transposed(weighted))
        ones = design.intercepts
        combinations = np.zeros((len(columns) + 1, ones + design.p + 1))
        combinations[np.arange(len(columns)), ones + columns] = 1
        combinations[-1, :ones] = self._centre - model.intercepts[:ones]
        combinations[-1, ones + model.columns] = -model.slopes[0]
        combinations[-1, -1] = 1
        return self._shared_products.combined(combinations)

    def residuals(self, solution: BlockSolution) -> Floats:
        design = self.design
        return design.weights * (design.y - design.link(solution.coefficients)[0])

    def expansion(self, solution: BlockSolution, columns: Ints) -> tuple[Floats, Floats]:
        model = solution.coefficients
        every = np.append(columns, np.setdiff1d(model.columns, columns))
        products = self._products(every)
        factor = self._gram.factorised(Variances.of(self.design, every[:0]).covariances(solution.theta))
        reduced = products.dense - factor.solve(products.sums) @ products.sums.T
        intercept = self._centre - model.intercepts[: self.design.intercepts]
        residual = np.concatenate([intercept, -model.dense(self.design.p)[0, every], [1]])
        size = len(intercept) + len(columns)
        information = reduced[:size, :size]
        if curves := Variances.of(self.design, model.columns).curves:
            # The curves follow any change to the fixed coefficients, which takes from their information.
            own = np.concatenate([curve.columns for curve in curves])
            deviations = solution.theta[len(solution.theta) - len(self.design.layout.curves) :]
            scales = np.concatenate([deviations[curve.number] * curve.scales for curve in curves])
            places = size + np.searchsorted(every[len(columns) :], own)
            shared = reduced[:size, places] * scales
            penalised = reduced[places][:, places] * scales * scales[:, None] + np.eye(len(own))
            information = information - shared @ np.linalg.solve(penalised, shared.T)
        return reduced[:size] @ residual, information

    def working_weights(self, solution: Solution) -> Floats:
        return self.design.weights

    def uncertainty(self, solution: BlockSolution) -> Uncertainty:
        model, order = self._model(solution.coefficients.columns)
        best = solution.profiled if isinstance(solution, GaussianSolution) else None
        if best is None:
            best = Profiled(model, model.variances.own(solution.theta))
        places = np.argsort(order)[:-1]
        root = best.r_inverse[places, :-1]
        inverse = root @ root.T
        return Uncertainty(inverse, self._satterthwaite(best, inverse, places))

    def independent_rows(self, solution: BlockSolution) -> Rows | None:
        design = self.design
        covariances = Variances.of(design, np.arange(0)).covariances(solution.theta)
        vectors = np.vstack([np.ones(len(design.y)), design.x.T, design.y - design.offset])
        vectors = self._gram.decorrelated(covariances, vectors)
        # A regression's intercept is a column of ones, so each row is divided by what has become of its 1.
        ones = np.ones(len(design.y))
        if design.intercepts:
            ones = np.where(np.abs(vectors[0]) < 1e-12, 1e-12, vectors[0])
        vectors /= ones
        return replace(
            design.take(np.arange(len(ones)), design.unit),
            source=vectors[1:-1].T,
            index=None,
            y=vectors[-1],
            offset=np.zeros(len(ones)),
            relative=design.relative * ones**2,
            blocks=(),
        )

    def _satterthwaite(self, best: Profiled, inverse: Floats, places: Ints) -> Callable[[Floats], float]:
        """The parameters are the blocks' θ and then log σ². As in any test of a smooth, curves' are held."""
        variances = best.model.variances
        df = best.residual_df(restricted=True)
        of_determinant, of_rss = best.gradients(restricted=True)
        jacobian = variances.jacobian(best.theta)
        hessian = np.full((variances.size + 1,) * 2, df)
        own = best.hessian(restricted=True, exact=True)
        hessian[:-1, :-1] = variances.in_theta(best.theta, of_determinant + df * of_rss, own)[1]
        hessian[-1, :-1] = hessian[:-1, -1] = -df * of_rss @ jacobian
        count = len(variances.cells)
        in_cells = inverse @ best.changes[:, places][:, :, places] @ inverse
        slopes = np.tensordot(jacobian[:count, :count].T, in_cells, 1)
        kept = np.append(np.arange(count), variances.size)
        return Satterthwaite(inverse, np.concatenate([slopes, inverse[None]]), hessian[kept][:, kept])

    @cached_property
    def _curve_columns(self) -> Ints:
        return np.concatenate([np.arange(0), *self.design.layout.curves])

    @cached_property
    def _gram(self) -> Gram:
        return gram_of(self.structure, self.design.weights)

    @cached_property
    def _centre(self) -> float:
        """This is taken from the response, so that its mean costs the cross-products no digits."""
        design = self.design
        return (
            float(design.weights @ (design.y - design.offset)) / design.weight if design.intercepts else 0.0
        )

    def _products(self, columns: Ints) -> CrossProducts:
        """Return the cross-products of the intercept, these columns and the response."""
        products, places = self._products_among(columns)
        return products.take(places)

    def _products_among(self, columns: Ints) -> tuple[CrossProducts, Ints]:
        """Return cross-products that include those, and their places there."""
        design = self.design
        ones = design.intercepts
        places = np.zeros(ones + len(columns) + 1, np.int64)
        places[ones:-1] = ones + columns
        places[-1] = ones + design.p
        if design.tall:
            return self._shared_products, places
        rooted = np.vstack([np.ones((ones, len(design.y))), design.dense(columns).T, self._response])
        rooted *= np.sqrt(design.weights)
        return CrossProducts(rooted @ rooted.T, self._sums[places]), np.arange(len(places))

    @cached_property
    def _shared_products(self) -> CrossProducts:
        dense = self.design.moments.products_with_ones(self.design.intercepts, self._centre)
        return CrossProducts(dense, self._sums)

    @cached_property
    def _response(self) -> Floats:
        return self.design.y - self.design.offset - self._centre

    @cached_property
    def _sums(self) -> Floats:
        """This is Z′W times the intercept, every column and the response."""
        design = self.design
        parts = [np.ones((design.intercepts, len(design.y))), design.x.T, self._response[None]]
        if (design.weights != 1).any():
            parts = [part * design.weights for part in parts]
        return np.vstack([self.structure.transposed(part) for part in parts])

    def _model(self, columns: Ints) -> tuple[LinearModel, Ints]:
        """Return the model, and the places of D's columns among the intercept, `columns` and the response."""
        variances = Variances.of(self.design, columns)
        products = self._products(columns)
        order = np.arange(len(products.dense))
        if variances.curves:
            place = np.empty(self.design.p, int)
            place[columns] = self.design.intercepts + np.arange(len(columns))
            penalised = place[np.concatenate([curve.columns for curve in variances.curves])]
            order = np.append(penalised, np.delete(order, penalised))
            products = products.take(order)
        return LinearModel(self._gram, products, variances, self.design.n), order

    def _best(self, model: LinearModel, start: Solution | None, restricted: bool) -> Profiled:
        """Return the model at the θ that maximises its likelihood."""
        if isinstance(start, BlockSolution):
            theta = model.variances.start(start.theta)
        else:
            theta = self._moment_estimates(model)
        return self._maximum(Profiled(model, theta), restricted)

    def _search(self, first: Profiled, restricted: bool, costly_tolerance: float) -> tuple[Minimum, Profiled]:
        """Return where Newton's method ends, and the last model that it has evaluated."""
        model = first.model
        latest = [first]

        def at(theta: Floats) -> Point:
            checkpoint()
            latest[0] = Profiled(model, theta)
            return latest[0].point(restricted)

        tolerance = costly_tolerance if first.factor.is_costly else VARIANCE_TOLERANCE
        objective = VarianceObjective(at, tolerance=tolerance)
        minimum = minimise(objective, first.point(restricted))
        best = latest[0]
        if best.failed or best.rss <= PERFECT_FIT * model.products.dense[-1, -1]:
            raise DataError(
                "The terms and the groups' effects fit the response exactly, so its variances cannot be "
                "estimated. A response that is constant within each group needs one row for each."
            )
        if minimum.converged or np.abs(minimum.point.score * minimum.point.theta).max() <= 1e-3:
            return minimum, best
        # Where the fit is nearly exact, rounding hides the fall in −2 log L that the last step promises.
        rounding = np.finfo(float).eps * model.n * model.products.dense[-1, -1] / best.rss
        promised = minimum.point.score @ objective.step(minimum.point, 0.0).change
        if not promised <= min(ROUNDING_MARGIN * rounding, LARGEST_HIDDEN_FALL):
            raise ConvergenceError(
                "The variances did not converge. Look for extreme values, and for terms that all but "
                "determine the response."
            )
        return minimum, best

    def _maximum(self, first: Profiled, restricted: bool) -> Profiled:
        model = first.model
        minimum, best = self._search(first, restricted, COSTLY_TOLERANCE)
        # The last step is too short to be worth an evaluation, unless it reaches a variance of 0.
        theta = np.where(settled(minimum.theta) == 0, 0.0, minimum.point.theta)
        return best if (theta == best.theta).all() else Profiled(model, theta)

    def _least_value(self, restricted: Profiled) -> float:
        """Return −2 log L at maximum likelihood, less its constant, from the model at the REML estimate."""
        model = restricted.model
        padded = model.variances.padded(restricted.theta, len(self.design.layout.curves))
        start = model.variances.start(padded)
        first = restricted if (start == restricted.theta).all() else Profiled(model, start)
        # Only the value is wanted, and the last step says how far that would still fall.
        minimum, _ = self._search(first, False, COSTLY_VALUE_TOLERANCE)
        return minimum.point.value - float(minimum.point.score @ minimum.last_change)

    def _moment_estimates(self, model: LinearModel) -> Floats:
        """Return a θ from how much the groups' sums of the least-squares residuals vary."""
        variances = model.variances
        theta = variances.start()
        dense = model.products.dense
        to_residual = np.append(-np.linalg.lstsq(dense[:-1, :-1], dense[:-1, -1])[0], 1.0)
        total = max(float(to_residual @ dense @ to_residual) / model.n, np.finfo(float).tiny)
        # Each block's covariance as a share of the total, as if its effects' columns were orthogonal.
        shares = []
        parts = self.structure.split(to_residual @ model.products.sums)
        for sums, own in zip(parts, self._gram.diagonals, strict=True):
            sizes = own.diagonal().T
            standardised = np.divide(sums, np.sqrt(sizes), out=np.zeros_like(sums), where=sizes > 0)
            present = np.count_nonzero(sizes, axis=1)
            spare = np.sqrt(np.maximum(sizes.sum(axis=1) - present, 1))
            shares.append((standardised @ standardised.T / total - np.diag(present)) / np.outer(spare, spare))
        left = max(1 - sum(np.maximum(share.diagonal(), 0).sum() for share in shares), LEAST_RESIDUAL_SHARE)
        theta[: len(variances.cells)] = variances.near([share / left for share in shares])
        return theta

    def _coefficients(self, best: Profiled, columns: Ints, order: Ints) -> Coefficients:
        beta = np.empty(len(order) - 1)
        beta[order[:-1]] = best.beta
        ones = self.design.intercepts
        return self.design.model.coefficients(beta[:ones] + self._centre, columns, beta[None, ones:])

    def _deviance(self, value: float) -> float:
        return float(np.exp(value / self.design.n))

    def _solution(
        self, best: Profiled, model: Coefficients, restricted: bool, notes: tuple[str, ...]
    ) -> GaussianSolution:
        dispersion = best.rss / best.residual_df(restricted)
        covariances = [dispersion * covariance for covariance in best.factor.covariances]
        return GaussianSolution(
            self.with_effects(model, best.effects, covariances, dispersion),
            self._deviance(best.value(restricted=False)),
            notes,
            theta=best.model.variances.padded(best.theta, len(self.design.layout.curves)),
            dispersion=dispersion,
        )
