"""The response is regressed on principal components (pcr) or partial-least-squares directions (pls).

Both replace the free columns by a few uncorrelated combinations of them, the components, and fit the response
on those and the kept columns with no penalty. The candidates are the fits on the first 0, 1, 2, … components.
The combinations are found in `solvers/components/directions.py`.
"""

from bisect import bisect_left
from dataclasses import dataclass, field, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError, DataError, counted
from regspec.estimators.estimator import Estimator
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.methods.component_parts import ComponentParts, component_parts
from regspec.methods.method import Deferred, Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import threads
from regspec.solvers.components.directions import pls_directions, principal_directions
from regspec.solvers.path import Counterparts, Path, Solution
from regspec.solvers.ridge.compression import with_columns
from regspec.solvers.ridge.partialled import Partialled
from regspec.solvers.ridge.reduced import Reduced, in_memory, reduced, reduced_counterparts

# An automatic path starts with up to this many components. pls needs fewer, as it aims at the response.
FIRST_COMPONENTS = {"pcr": 100, "pls": 30}
# It doubles while the best candidate lies in this last share of it: scores are too jagged to trust one point.
EDGE = 0.1
# A step of Newton's method at every count takes about rows × counts × parameters² / 3 multiplications. From
# this many on, the path kernel is worth its time to compile.
LONG_PATH = 5e8
# Beyond this many parameters for each row, fits may be close to separation, and then take seconds each.
SAFE_PARAMETERS = 0.5
# Folds get threads beyond this many columns or, for a loss that is not least squares, this many rows.
THREADED_COLUMNS = 50
THREADED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class _Components:
    """These are the first few components of one sample, on which the response can be fitted."""

    design: Design
    system: Partialled
    directions: Floats  # a row for each component
    estimator: Estimator

    def fits(self, counts: Ints, are_finite: bool = True) -> tuple[Coefficients, Floats]:
        """Return the fits on rising counts of components, and their deviances. A count may pass the rank.

        Unless the fits are known to be finite, one that runs off is given up, as a penalised one would be.
        """
        counts = np.minimum(counts, len(self.directions))
        if not _is_least_squares(self.design):
            return self._likelihood_fits(counts, are_finite)
        # The components are orthonormal, so each has the same slope in every model that has it.
        slopes = self.directions @ self.system.target
        by_model = np.where(np.arange(len(slopes)) < counts[:, None], slopes, 0.0)
        deviances = self.design.weight * (self.system.total - by_model @ slopes)
        return self.system.coefficients(by_model @ self.directions), deviances

    def finite_fits(self, counts: Ints) -> tuple[Coefficients, Floats]:
        """Return `fits` up to the first count that separates the outcomes. More components never undo that.

        If even the first count does so it stays, for `solution` to say so.
        """
        family = self.design.family
        if family.quadratic or not family.can_separate:
            return self.fits(counts)
        scores = self._scores()
        sizes = len(self.system.kept) + np.minimum(counts, len(self.directions))
        if self.estimator.minimises_family_loss and _suits_kernel(scores, sizes):
            found = _finite_maxima(scores, sizes)
            if found is None:
                return self.fits(counts[:1])
            return self._from_scores(found[0]), found[1]

        def is_separated(size: int) -> bool:
            return _finite_fit(self.estimator, scores, size, None) is None

        if not is_separated(sizes[-1]):
            return self.fits(counts)
        end = bisect_left(sizes[:-1].tolist(), True, key=is_separated)
        return self.fits(counts[: max(end, 1)])

    def solution(self) -> Solution:
        """Return the fit on all these components, at full accuracy."""
        if not _is_least_squares(self.design):
            scores = self._scores()
            fit = self.estimator.fit(scores, np.arange(scores.p))
            return Solution(
                self._from_scores(fit.coefficients),
                fit.deviance,
                separated=fit.separated,
                nuisance=fit.nuisance,
            )
        u = self.directions @ self.system.target @ self.directions
        # One step on the residuals wins back the digits that cross-products lose.
        u += self.directions @ self.system.residual_target(self.design, u) @ self.directions
        coefficients = self.system.coefficients(u[None])
        return Solution(coefficients, float(self.design.deviances(coefficients)[0]))

    def variance_explained(self, counts: Ints) -> Floats:
        """Return the share of the free columns' variance that each count of components holds."""
        held = np.square(self.directions @ self.system.cross).sum(axis=1) / self.system.cross.trace()
        return np.append(0, held.cumsum())[np.minimum(counts, len(held))]

    @cached_property
    def _loadings(self) -> Coefficients:
        """Return the kept columns and then the components, each as a model whose prediction it is."""
        system = self.system
        parts = system.scores(self.directions)
        slopes = np.vstack([np.eye(len(system.kept), len(parts.columns)), parts.slopes])
        return Coefficients(-slopes @ system.mean[parts.columns], parts.columns, slopes)

    def _scores(self) -> Rows:
        """Return the same rows, with the kept columns and the components as their columns."""
        rows = in_memory(self.design)
        scores = replace(rows, offset=np.zeros_like(rows.offset)).link(self._loadings)
        return with_columns(rows, scores.T, len(self.system.kept))

    def _from_scores(self, models: Coefficients) -> Coefficients:
        """Return models of `_scores` as models of the design's own columns."""
        loadings = self._loadings
        slopes = models.dense(len(loadings))
        intercepts = models.intercepts
        if self.design.intercepts:
            intercepts = intercepts + slopes @ loadings.intercepts
        return Coefficients(intercepts, loadings.columns, slopes @ loadings.slopes, models.groups)

    def _likelihood_fits(self, counts: Ints, are_finite: bool) -> tuple[Coefficients, Floats]:
        scores = self._scores()
        sizes = len(self.system.kept) + counts
        if self.estimator.minimises_family_loss:
            models, deviances = _nested_maxima(scores, sizes, are_finite)
        else:
            fits: list[Solution] = []
            for size in sizes.tolist():
                fits.append(self.estimator.fit(scores, np.arange(size), fits[-1] if fits else None))
            models = Coefficients.stacked([fit.coefficients for fit in fits])
            deviances = np.array([fit.deviance for fit in fits])
        return self._from_scores(models), deviances


@dataclass(frozen=True)
class ComponentRegression(Method):
    kind: str  # pcr or pls
    components: tuple[int, ...] | None = None  # the counts to try; None for an automatic path
    standardize: bool = True
    estimator: Estimator = field(default_factory=MaximumLikelihood)  # of the response on the components
    may_defer: bool = False  # a held-out loss will choose, so the end of a costly path may be `deferred`

    @property
    def _penalty(self) -> Penalty:
        """Return the ridge penalty whose scaling of the columns the components share."""
        return Penalty("mean", 0.0, self.standardize)

    def _first(self, problem: Reduced, count: int) -> _Components:
        """Return the first `count` components, or all that there are."""
        design = problem.design
        system = problem.system
        count = min(int(count), system.rank)
        if count == 0:
            directions: Floats = np.zeros((0, len(system.free)))
        elif self.kind == "pcr":
            directions = principal_directions(system, count)
        else:
            directions = pls_directions(system, _pls_targets(design, system, self.estimator), count)
        return _Components(design, system, directions, self.estimator)

    def _rank(self, design: Design) -> int:
        return reduced(design, self._penalty).system.rank

    def _usual_counts(self, design: Design) -> Ints:
        """Return the counts of an automatic path, before it is `extended`."""
        return np.arange(min(self._rank(design), FIRST_COMPONENTS[self.kind]) + 1)

    def _first_counts(self, design: Design) -> Ints:
        """Return those of the usual counts that are not deferred."""
        counts = self._usual_counts(design)
        if not (self.may_defer and design.family.interpolates and isinstance(design, Rows)):
            return counts
        if not _is_long(design, counts):
            return counts
        return counts[_parameters(design, counts) <= SAFE_PARAMETERS * len(design.y)]

    def path(self, design: Design) -> Path:
        rank = self._rank(design)
        if self.components is None:
            return self._path(design, self._first_counts(design))
        if max(self.components) > rank:
            kept = " once the kept terms are taken out" if design.layout.kept.any() else ""
            raise DataError(
                f"{self.kind} cannot have {counted(max(self.components), 'component')}: the predictors have "
                f"rank {rank:,}{kept}. Use components={rank} or fewer."
            )
        return self._path(design, np.unique(self.components))

    def _path(self, design: Design, counts: Ints) -> Path:
        problem = reduced(design, self._penalty)
        system = problem.system
        components = self._first(problem, counts[-1])
        coefficients, deviances = components.finite_fits(counts)
        end = len(deviances)
        notes = []
        if end < len(counts):
            first = counted(counts[end], "component")
            notes.append(f"The path ends before {first}: from there on, separation makes the fit infinite.")
        counts = counts[:end]
        if _is_least_squares(design):
            deviances = system.accurate_deviances(problem.design, coefficients, deviances)
        coefficients = problem.expanded(coefficients)
        return Path(
            coefficients,
            coefficients.used.sum(axis=1),
            deviances,
            df=counts + float(len(system.kept)) if self.kind == "pcr" else None,
            labels={"components": counts, "variance_explained": components.variance_explained(counts)},
            notes=tuple(notes),
        )

    def deferred(self, design: Design, path: Path) -> Deferred | None:
        ended_by_separation = bool(path.notes)
        if not self.may_defer or self.components is not None or ended_by_separation:
            return None
        counts = self._usual_counts(design)
        head = len(path)
        if head >= len(counts):
            return None

        def counterparts(count: int) -> Counterparts:
            return self._counterparts(design, counts[: head + count], threads(), skipped=head)

        def appended(count: int) -> Path:
            return self._path(design, counts[: head + count]) if count else path

        return Deferred(len(counts) - head, counterparts, appended)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        last = max(len(path), len(self._usual_counts(design))) - 1
        rank = self._rank(design)
        ended_by_separation = bool(path.notes)
        if self.components is not None or ended_by_separation or not 0 < last < rank:
            return None
        if best < (1 - EDGE) * last:
            return None
        return self._path(design, np.arange(min(2 * last, rank) + 1))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        problem = reduced(design, self._penalty)
        count = path.labels["components"][index]
        solution = self._first(problem, count).solution()
        return replace(solution, coefficients=problem.expanded(solution.coefficients).take([0]))

    def parts(self, design: Design, path: Path, index: int) -> ComponentParts:
        problem = reduced(design, self._penalty)
        system = problem.system
        found = self._first(problem, path.labels["components"][index])
        directions = found.directions
        counts = np.arange(len(directions) + 1)
        gains = None
        if self.kind == "pls":
            gains = np.maximum(-np.diff(found.fits(counts)[1]), 0)
            # Each component rises with the response or, among classes, with the last.
            falling = directions @ _pls_targets(problem.design, system, self.estimator)[-1] < 0
            directions = np.where(falling[:, None], -directions, directions)
        weights = self._penalty.weights(design)
        free = np.flatnonzero(weights.usable & ~design.layout.kept_columns)
        scale = np.sqrt(weights.ridge[free])
        if self.standardize and design.layout.intercept:
            scale *= np.sqrt(design.n / (design.n - 1))  # as R's sd
        components = problem.expanded(system.scores(directions))
        return component_parts(
            design, components, free, scale, np.diff(found.variance_explained(counts)), gains
        )

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        return self._counterparts(design, path.labels["components"], split_count)

    def _counterparts(self, design: Design, counts: Ints, split_count: int, skipped: int = 0) -> Counterparts:
        """Say how a training set fits these counts. The first `skipped` are only starts for the others."""

        def fit(problem: Reduced) -> Coefficients:
            models = self._first(problem, counts[-1]).fits(counts, are_finite=False)[0]
            return models.take(np.arange(skipped, len(counts))) if skipped else models

        threaded = design.p > THREADED_COLUMNS or (not design.family.quadratic and design.n > THREADED_ROWS)
        return reduced_counterparts(design, self._penalty, fit, split_count, threaded)


def _parameters(design: Design, sizes: Ints) -> Ints:
    """Return the number of slopes that so many columns have."""
    return sizes * max(design.family.predictors - 1, 1)


def _is_long(design: Rows, sizes: Ints) -> bool:
    """Say whether Newton's method would be slow to fit models of these sizes."""
    parameters = _parameters(design, sizes)
    return len(design.y) * float(parameters @ parameters) >= LONG_PATH


def _suits_kernel(scores: Rows, sizes: Ints) -> bool:
    """Say whether the path kernel is to fit models of these sizes. It needs a loss with one minimum."""
    return _is_long(scores, sizes) and not scores.family.convex_versions(len(scores.y))


def _finite_fit(estimator: Estimator, scores: Rows, size: int, start: Solution | None) -> Solution | None:
    """Return the fit of the first so many columns, or None if they separate the outcomes."""
    try:
        fit = estimator.fit(scores, np.arange(size), start)
    except ConvergenceError:
        # A fit that is out of the reach of exp() cannot be told from one that separates.
        if scores.family.interpolates:
            return None
        raise
    return None if fit.separated else fit


def _finite_maxima(scores: Rows, sizes: Ints) -> tuple[Coefficients, Floats] | None:
    """Return `_nested_maxima` up to the first size that separates the outcomes, or None if that leaves none.

    The kernel goes as far as it can. Newton's method checks its last fit, and goes on from there.
    """
    from regspec.solvers.descent.nested import nested_fits

    estimator = MaximumLikelihood()
    models, deviances = nested_fits(scores, sizes)
    finished = np.count_nonzero(~np.isnan(deviances))
    fits = [Solution(models.take([at]), deviances[at]) for at in range(finished)]

    def is_separated(at: int) -> bool:
        return _finite_fit(estimator, scores, sizes[at], fits[at]) is None

    if fits and is_separated(len(fits) - 1):
        fits = fits[: bisect_left(range(len(fits) - 1), True, key=is_separated)]
    else:
        for size in sizes[len(fits) :].tolist():
            fit = _finite_fit(estimator, scores, size, fits[-1] if fits else None)
            if fit is None:
                break
            fits.append(fit)
    if not fits:
        return None
    return Coefficients.stacked([fit.coefficients for fit in fits]), np.array([fit.deviance for fit in fits])


def _nested_maxima(scores: Rows, sizes: Ints, are_finite: bool) -> tuple[Coefficients, Floats]:
    """Return the maximum-likelihood fits of the first so many columns, and their deviances."""
    parts = []
    if _suits_kernel(scores, sizes):
        from regspec.solvers.descent.nested import nested_fits

        first, deviances = nested_fits(scores, sizes)
        count = np.count_nonzero(~np.isnan(deviances)) if are_finite else len(deviances)
        parts.append((first.take(np.arange(count)), deviances[:count]))
        sizes = sizes[count:]
    if len(sizes):
        # Newton's method also takes the fits that are close to separation, which it can prove.
        from regspec.solvers.search.refitting import Refitter

        parts.append(Refitter(scores).nested(sizes))
    models, by_part = zip(*parts, strict=True)
    return Coefficients.stacked(models), np.concatenate(by_part)


def _is_least_squares(design: Design) -> bool:
    return design.family.quadratic and not design.blocks


def _pls_targets(design: Design, system: Partialled, estimator: Estimator) -> Floats:
    """Return the free columns' covariances with the null model's residuals, a row for each predictor."""
    if _is_least_squares(design):
        return system.target[None]
    rows = in_memory(design)
    if len(system.kept) or rows.offset.any() or not estimator.minimises_family_loss:
        null = estimator.fit(rows, system.kept).coefficients
    else:
        null = rows.model.coefficients(rows.null_intercepts[None], system.kept, np.zeros((1, 0)))
    residual = rows.loss.derivatives(rows.link(null)[0]).residual
    by_predictor = residual.reshape(rows.family.predictors, -1, len(rows.y)).sum(axis=1)
    return system.covariances(rows, lambda _: by_predictor)
