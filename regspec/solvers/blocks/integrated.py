"""This is the marginal likelihood of a non-gaussian response with random effects.

A lone random intercept is integrated out by quadrature, and anything else by Laplace's method. All the models
of one design are integrated in the same way, so that their likelihoods can be compared.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError, DataError
from regspec.families.conditional import ConditionalLoss
from regspec.families.conditional_rows import SumOfTerms
from regspec.families.loss import Derivatives
from regspec.newton import Minimum, information_factor, solve
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.approximation import Approximation
from regspec.solvers.blocks.cautions import cautions
from regspec.solvers.blocks.few_groups import FewGroups, known_variances
from regspec.solvers.blocks.influence import Influence, InfluenceOf, Linearised, generalised_centring
from regspec.solvers.blocks.integrand import Integrand
from regspec.solvers.blocks.integrated_effects import IntegratedEffects
from regspec.solvers.blocks.laplace import Laplace
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood, Uncertainty, gram_of
from regspec.solvers.blocks.quadrature import Batch, Quadrature, batches_of
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.blocks.system import Factor
from regspec.solvers.blocks.variances import Variances, settled
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution
from regspec.solvers.search.ranking import Scale

# A group with more events than this costs quadrature its digits, and leaves Laplace's method no bias.
MOST_GROUP_EVENTS = 1e6
# Less information than this along some combination of the coefficients may mean that they are infinite.
LEAST_SOUND_INFORMATION = 1e-2
# A shape that is 0 is stationary whether or not it is best, so no search starts nearer to it than this.
LEAST_SHAPE_START = 0.1
# The variances start from this standard deviation on the scale of η.
FIRST_DEVIATION = 0.7


@dataclass(frozen=True, eq=False)
class IntegratedSolution(BlockSolution):
    shape: Floats = field(kw_only=True)
    refinement: int = field(kw_only=True)
    # Of the intercepts, the fixed columns, the shape and θ. It is None if the coefficients were held.
    information: Floats | None = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class _Found:
    """This is where a search ended."""

    approximation: Approximation
    minimum: Minimum

    @property
    def is_sound(self) -> bool:
        """This says whether it is a maximum at which every coefficient is well determined."""
        count = len(self.approximation.integrand.x)
        information = self.minimum.point.information[:count, :count]
        return (
            self.minimum.converged
            and np.linalg.eigvalsh(information).min(initial=np.inf) > LEAST_SOUND_INFORMATION
        )


class IntegratedLikelihood(MarginalLikelihood):
    def __init__(self, design: Rows, loss: ConditionalLoss) -> None:
        super().__init__(design)
        self.loss = loss
        self.terms = design if loss.rows is None else design.take(loss.rows, design.unit)
        _require_varied_groups(design, loss)

    @property
    def scale(self) -> Scale:
        return Scale.linear(1.0)

    @property
    def constant(self) -> float:
        return self.design.likelihood_constant

    def maximise(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        variances = Variances.of(self.design, columns)
        fixed = _fixed(columns, variances)
        if isinstance(start, IntegratedSolution) and not start.separated:
            fixed, notes = self._estimable(fixed)
            found = self._search(fixed, variances, start)
            if found.is_sound:
                return self._maximum_likelihood(found, columns, fixed, notes)
            fixed = _fixed(columns, variances)

        # With no random effects the same columns are aliased, and the same coefficients are infinite.
        plain = fit_columns(self._unbounded, fixed)
        fixed = plain.coefficients.columns
        found = self._search(fixed, variances, None if plain.separated else plain)
        if not found.minimum.converged and not (plain.separated and np.isfinite(found.minimum.point.value)):
            raise self._failure()
        return replace(
            self._maximum_likelihood(found, columns, fixed, plain.notes), separated=plain.separated
        )

    def reported(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        solution = self.maximise(columns, start)
        if solution.separated:
            return solution
        notes = cautions(self.design, solution.coefficients)
        return replace(solution, notes=(*solution.notes, *notes))

    def at_coefficients(self, model: Coefficients, start: Solution | None = None) -> BlockSolution:
        """Every curve of the layout is fitted afresh, and its columns come last."""
        model = self._fixed_part(model)
        integrand = self._integrand(model.columns[:0], self._every_variance, model, holds_intercepts=True)
        approximation = self._approximation(integrand, start)
        minimum = approximation.maximum(self._other_parameters(integrand, start, integrand.offset))
        if not minimum.converged:
            raise self._failure()
        solution = self._solution(_Found(approximation, minimum), model)
        apart = self.loss.of_intercepts(model.intercepts.ravel())[0]
        return replace(solution, deviance=solution.deviance + apart, information=None)

    def residuals(self, solution: BlockSolution) -> Floats:
        approximation, parameters = self._expanded(solution, solution.coefficients.columns[:0])
        return self._by_row(approximation.residuals(parameters))

    def expansion(self, solution: BlockSolution, columns: Ints) -> tuple[Floats, Floats]:
        approximation, parameters = self._expanded(solution, columns)
        point = approximation.at(parameters)
        count = len(approximation.integrand.x)
        return point.score[:count], point.information[:count, :count]

    def working_weights(self, solution: Solution) -> Floats:
        return self._by_row(self._at_effects(solution)[1].curvature)

    def influence(self, solution: BlockSolution, covariance: Floats) -> InfluenceOf:
        return partial(self._influence, solution, covariance)

    def _influence(
        self, solution: BlockSolution, covariance: Floats, clusters: Ints, by_step: bool
    ) -> Influence:
        model = solution.coefficients
        has_curves = bool(Variances.of(self.design, model.columns).curves)
        approximation, parameters = self._expanded(
            solution, model.columns[:0] if has_curves else model.columns
        )
        count = len(covariance)
        information = None if has_curves else approximation.observed(parameters).information[:count, :count]
        loss, at, factor, x = self._working_model(solution)
        intercepts = self._coefficients(model, model.columns[:0])
        residual = approximation.residuals(parameters)
        linearised = Linearised(loss, at, factor, intercepts, x, residual, covariance, information)
        return linearised.influence(clusters if loss.rows is None else clusters[loss.rows], by_step)

    def uncertainty(self, solution: BlockSolution) -> Uncertainty:
        covariance = self._covariance(solution)
        if self.design.sampling.se == "classical" or not np.isfinite(covariance).all():
            return Uncertainty(covariance, known_variances)
        _, _, factor, x = self._working_model(solution)
        variances = Variances.of(self.design, np.arange(0))
        if self.design.family.has_intercept:
            return Uncertainty(covariance, FewGroups.of(factor, variances, x, covariance, held=0))
        # A baseline hazard takes up the groups' mean, as an intercept would.
        centred, information = generalised_centring(factor, x)
        x = np.vstack([centred, np.ones(x.shape[1])])
        with_level = block_diag(covariance, 1 / information)
        return Uncertainty(covariance, FewGroups.of(factor, variances, x, with_level, held=1))

    def _working_model(self, solution: BlockSolution) -> tuple[ConditionalLoss, Derivatives, Factor, Floats]:
        """Return the linear mixed model that approximates a fit: the loss, its derivatives, the system at
        their curvature, and the columns of the intercepts and slopes."""
        model = solution.coefficients
        assert model.groups is not None
        loss, at = self._at_effects(solution)
        gram = gram_of(self.terms.once(Structure.of), at.curvature)
        factor = gram.factorised([block.covariance for block in model.groups[0]])
        x = np.vstack([loss.intercept_columns[: self.design.intercepts], self.terms.dense(model.columns).T])
        return loss, at, factor, x

    def _covariance(self, solution: BlockSolution) -> Floats:
        """Return the inverse of the observed information, with the other parameters profiled out."""
        assert isinstance(solution, IntegratedSolution)
        model = solution.coefficients
        variances = Variances.of(self.design, model.columns)
        fixed = _fixed(model.columns, variances)
        integrand = self._integrand(fixed, variances)
        approximation = self._approximation(integrand, solution)
        parameters = [self._coefficients(model, fixed), solution.shape, variances.own(solution.theta)]
        information = approximation.observed(np.concatenate(parameters)).information
        # A smooth's test and limits are made for a smoothness that is taken as known.
        known = len(information) - len(variances.curves)
        information = information[:known, :known]

        # The other parameters may be redundant, as a correlation is when a variance is 0.
        count = len(integrand.x)
        cross = information[:count, count:]
        profiled = (
            information[:count, :count] - cross @ _inverse_where_curved(information[count:, count:]) @ cross.T
        )
        inverse = solve(information_factor(profiled), np.eye(count))
        if not variances.curves:
            return inverse

        # A curve's coefficients vary as their posterior does, and as their mode follows the fixed ones.
        assert isinstance(approximation, Laplace)
        assert approximation.mode is not None and approximation.tangents is not None
        curved = len(integrand.effects.curve_of)
        following = np.hstack(
            [np.eye(count), integrand.effects.parts(approximation.tangents)[1][:count, :curved]]
        )
        inverse = following.T @ inverse @ following
        inverse[count:, count:] += approximation.mode.factor.dense_covariance[:curved, :curved]
        ones = self.design.intercepts
        place = np.empty(self.design.p, int)
        place[np.append(fixed, _curved(variances))] = np.arange(ones, len(inverse))
        order = np.append(np.arange(ones), place[model.columns])
        return inverse[order][:, order]

    # What the design's models share.

    @cached_property
    def _every_variance(self) -> Variances:
        return Variances.of(self.design, np.arange(self.design.p))

    @cached_property
    def _unbounded(self) -> Rows:
        """This is the design without positive= and negative=, which a fit with no random
        effects cannot settle."""
        model = self.design.model
        if not model.layout.signs.any():
            return self.design
        return replace(self.design, model=replace(model, layout=replace(model.layout, term_signs=None)))

    @cached_property
    def _takes_quadrature(self) -> bool:
        block, *others = self.terms.blocks
        if others or self.design.layout.curves or block.q > 1 or (block.z != 1).any():
            return False
        return bool(block.sums(self.loss.observed.weights * self.loss.observed.y).max() <= MOST_GROUP_EVENTS)

    @cached_property
    def _batches(self) -> list[Batch]:
        return batches_of(self.terms.blocks[0])

    # One model's integrand, and the parameters to start from.

    def _integrand(
        self,
        fixed: Ints,
        variances: Variances,
        held: Coefficients | None = None,
        holds_intercepts: bool = False,
    ) -> Integrand:
        """Return the integrand of these columns. The slopes of a `held` model are added to the offset."""
        terms = self.terms
        intercept_columns = self.loss.intercept_columns[: self.design.intercepts]
        offset = terms.offset
        if held is not None:
            offset = offset + terms.dense(held.columns) @ held.slopes.ravel()
            if holds_intercepts:
                offset += held.intercepts.ravel()[: len(intercept_columns)] @ intercept_columns
                intercept_columns = intercept_columns[:0]
        dense = terms.dense(_curved(variances)).T
        if not (self.design.family.has_intercept or self._takes_quadrature):
            dense = np.vstack([dense, np.ones(len(offset))])
        effects = IntegratedEffects(terms.once(Structure.of), variances, dense)
        x = np.vstack([intercept_columns, terms.dense(fixed).T])
        return Integrand(self.loss, effects, x, len(intercept_columns), offset)

    def _approximation(self, integrand: Integrand, start: Solution | None) -> Approximation:
        """Return the means of integration, with the effects of a start for its first guess at the mode."""
        effects = np.zeros(integrand.effects.size)
        refinement = 0
        if isinstance(start, IntegratedSolution):
            model = start.coefficients
            refinement = start.refinement
            of_groups, of_dense = integrand.effects.parts(effects)
            assert model.groups is not None
            earlier = np.concatenate([block.effects.ravel() for block in model.groups[0]])
            if len(earlier) == len(of_groups):  # a resample may have other groups
                of_groups[:] = earlier
            curved = _curved(integrand.effects.variances)
            of_dense[: len(curved)] = model.dense(self.design.p).ravel()[curved]
        if not self._takes_quadrature:
            return Laplace(integrand, effects)
        if isinstance(self.loss, SumOfTerms):
            return Quadrature(integrand, effects, self._batches, refinement)
        from regspec.solvers.blocks.frailty import Frailties

        return Frailties(integrand, effects, refinement)

    def _coefficients(self, model: Coefficients, fixed: Ints) -> Floats:
        """Return a model's intercepts, and its slopes for these columns."""
        intercepts = model.intercepts.ravel()[: self.design.intercepts]
        return np.append(intercepts, model.dense(self.design.p).ravel()[fixed])

    def _fixed_part(self, model: Coefficients) -> Coefficients:
        """Return a model without its curves."""
        is_fixed = ~np.isin(model.columns, _curved(self._every_variance))
        return Coefficients(model.intercepts, model.columns[is_fixed], model.slopes[..., is_fixed])

    def _other_parameters(self, integrand: Integrand, start: Solution | None, eta: Floats) -> Floats:
        """Return a shape and θ to start from."""
        variances = integrand.effects.variances
        if isinstance(start, IntegratedSolution):
            return np.append(np.maximum(np.abs(start.shape), LEAST_SHAPE_START), variances.start(start.theta))
        return np.append(self.loss.starting_shape(eta), FIRST_DEVIATION * variances.start())

    def _search(self, fixed: Ints, variances: Variances, start: Solution | None) -> _Found:
        integrand = self._integrand(fixed, variances)
        if start is None:
            coefficients = np.append(self.design.null_intercepts, np.zeros(len(fixed)))
        else:
            coefficients = self._coefficients(start.coefficients, fixed)
        eta = integrand.offset + coefficients @ integrand.x
        parameters = np.append(coefficients, self._other_parameters(integrand, start, eta))
        if isinstance(start, IntegratedSolution):
            parameters[: len(coefficients)] += self._made_up_for(start, fixed)
        approximation = self._approximation(integrand, start)
        return _Found(approximation, approximation.maximum(parameters))

    def _made_up_for(self, start: IntegratedSolution, fixed: Ints) -> Floats:
        """Return how the intercepts and these columns make up for the columns that a start loses."""
        ones = self.design.intercepts
        model = start.coefficients
        change = np.zeros(ones + self.design.p)
        earlier = _fixed(model.columns, Variances.of(self.design, model.columns))
        stays = np.append(np.ones(ones, bool), np.isin(earlier, fixed))
        if start.information is not None and stays.any() and not stays.all():
            rows = start.information[: len(stays), : len(stays)][stays]
            lost = rows[:, ~stays] @ self._coefficients(model, earlier)[~stays]
            places = np.append(np.arange(ones), ones + earlier)[stays]
            change[places] = solve(information_factor(rows[:, stays]), lost)
        return np.append(change[:ones], change[ones + fixed])

    def _expanded(self, solution: BlockSolution, columns: Ints) -> tuple[Approximation, Floats]:
        """Return the approximation for changes to these columns' slopes, and the parameters of no change."""
        assert isinstance(solution, IntegratedSolution)
        model = solution.coefficients
        variances = Variances.of(self.design, model.columns)
        integrand = self._integrand(columns, variances, self._fixed_part(model))
        intercepts = self._coefficients(model, columns[:0])
        parameters = [intercepts, np.zeros(len(columns)), solution.shape, variances.own(solution.theta)]
        return self._approximation(integrand, solution), np.concatenate(parameters)

    # The result.

    def _maximum_likelihood(
        self, found: _Found, columns: Ints, fixed: Ints, notes: tuple[str, ...]
    ) -> IntegratedSolution:
        """Return the solution of a search, with its columns in the order in which they were asked for."""
        ones = self.design.intercepts
        coefficients = found.approximation.integrand.split(found.minimum.theta).coefficients[None]
        model = self.design.model.coefficients(coefficients[:, :ones], fixed, coefficients[:, ones:])
        solution = self._solution(found, model)
        model = solution.coefficients
        if len(model.columns) > len(fixed):
            columns = columns[np.isin(columns, model.columns)]
            model = replace(model, columns=columns, slopes=model.dense(self.design.p)[..., columns])
        return replace(solution, coefficients=model, notes=notes)

    def _solution(self, found: _Found, model: Coefficients) -> IntegratedSolution:
        """Return a solution with this fixed part, and the curves, effects and variances that were found."""
        approximation = found.approximation
        minimum = found.minimum
        integrand = approximation.integrand
        variances = integrand.effects.variances
        _, shape, theta = integrand.split(minimum.theta)
        theta = settled(theta)
        prior = integrand.effects.prior(theta)
        # This leaves no effect where a variance has been settled at 0.
        effects = prior.times(prior.dual_of(approximation.effects_at(minimum.theta)))
        of_groups, of_dense = integrand.effects.parts(effects)
        if variances.curves:
            columns = np.append(model.columns, _curved(variances))
            slopes = np.append(model.slopes, of_dense)[: len(columns)]
            model = Coefficients(model.intercepts, columns, slopes.reshape(*model.slopes.shape[:-1], -1))
        deviance = max(minimum.point.value - float(minimum.point.score @ minimum.last_change), 0.0)
        return IntegratedSolution(
            self.with_effects(model, of_groups, prior.covariances),
            deviance,
            nuisance=self.loss.with_shape(shape).estimates(),
            theta=variances.padded(theta, len(self.design.layout.curves)),
            shape=shape,
            refinement=approximation.refinement,
            information=minimum.point.information,
        )

    def _at_effects(self, solution: Solution) -> tuple[ConditionalLoss, Derivatives]:
        """Return the loss at a solution's shape, and its derivatives at the groups' fitted effects."""
        by_equation = np.atleast_2d(self.terms.link(solution.coefficients)[0])
        eta = (by_equation * self.loss.intercept_columns).sum(axis=0)
        shape = solution.shape if isinstance(solution, IntegratedSolution) else self.loss.starting_shape(eta)
        loss = self.loss.with_shape(shape)
        return loss, loss.derivatives(eta)

    def _by_row(self, by_term: Floats) -> Floats:
        if self.loss.rows is None:
            return by_term
        return np.bincount(self.loss.rows, by_term, len(self.design.y)).astype(float)

    def _failure(self) -> ConvergenceError:
        return ConvergenceError(
            f"The {self.design.family.name} fit with random effects did not converge. Look for extreme "
            "values in the predictors, the offset or the weights, and for groups and terms that together "
            f"predict {self.design.family.certain_outcome} perfectly."
        )


def _curved(variances: Variances) -> Ints:
    """Return the columns of the curves."""
    return np.concatenate([np.arange(0), *(curve.columns for curve in variances.curves)])


def _fixed(columns: Ints, variances: Variances) -> Ints:
    """Return those of the columns that are in no curve."""
    return columns[~np.isin(columns, _curved(variances))] if variances.curves else columns


def _inverse_where_curved(information: Floats) -> Floats:
    """Return the inverse within the directions in which the likelihood falls away."""
    values, axes = np.linalg.eigh(information)
    is_curved = values > 1e-4
    return axes[:, is_curved] / values[is_curved] @ axes[:, is_curved].T


def _require_varied_groups(design: Rows, loss: ConditionalLoss) -> None:
    """Raise if a factor's groups each have one outcome, since its variance is then infinite or unknown."""
    if not loss.single_outcomes.all():
        return
    for block in design.blocks:
        some_outcome = np.zeros(block.levels)
        some_outcome[block.codes] = design.y
        if (some_outcome[block.codes] == design.y).all():
            raise DataError(
                f"The response never varies within a group of {block.name}, so the variance between those "
                "groups cannot be estimated. Leave that random effect out, and use one row for each group."
            )
