"""Regression on principal components (pcr) or on partial-least-squares directions (pls)."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError, counted
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.families import GAUSSIAN
from regspec.problem.penalty import Objective
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.components.directions import least_squares_directions, principal_directions
from regspec.solvers.likelihood.newton import maximise
from regspec.solvers.likelihood.unpenalised import estimable, fit_columns
from regspec.solvers.path import Judge, Judgement, Method, Path, Solution
from regspec.solvers.ridge.compression import with_columns
from regspec.solvers.ridge.partialled import Partialled
from regspec.solvers.ridge.reduced import in_memory, reduced, reduced_split

# An automatic path starts with up to this many components. pls needs fewer, as it aims at the response.
FIRST_COMPONENTS = {"pcr": 100, "pls": 30}
# It doubles while the best candidate lies in this last share of it: scores are too jagged to trust one point.
EDGE = 0.1
# A GLM that stalls, or takes more Newton steps than this from its neighbour, is fitted afresh with more care.
STEPS = 50


@dataclass(frozen=True, eq=False)
class _Components:
    """The first few components of one sample, and fits on them."""

    design: Design
    system: Partialled
    directions: Floats

    def fits(self, counts: Ints) -> tuple[Coefficients, Floats]:
        """For rising counts: the fits and their deviances. A count above the rank has every component."""
        counts = np.minimum(counts, len(self.directions))
        if self.design.family is not GAUSSIAN:
            return self._likelihood_fits(counts)
        slopes = self.directions @ self.system.target
        used = slopes * (np.arange(len(slopes)) < counts[:, None])
        left = self.design.weight * (self.system.total - used @ slopes)
        return self.system.coefficients(used @ self.directions), left

    def unseparated(self, counts: Ints) -> int:
        """How many of these counts have a finite fit. More components never undo separation."""

        def separated(count: int) -> bool:
            return replace(self, directions=self.directions[:count]).solution().separated

        if self.design.family is GAUSSIAN or not separated(counts[-1]):
            return len(counts)
        return bisect_left(counts[:-1].tolist(), True, key=separated)

    def solution(self) -> Solution:
        """With every component."""
        if self.design.family is not GAUSSIAN:
            scores = self._scores()
            fit = fit_columns(scores, np.arange(scores.p))
            slopes, intercepts = fit.coefficients.dense(scores.p), fit.coefficients.intercepts
            return Solution(self._from_scores(intercepts, slopes), fit.deviance, separated=fit.separated)
        u = self.directions @ self.system.target @ self.directions
        u += self.directions @ self.system.residual_target(self.design, u) @ self.directions
        coefficients = self.system.coefficients(u[None])
        return Solution(coefficients, float(self.design.deviances(coefficients)[0]))

    def _loadings(self) -> Coefficients:
        """The kept columns and then the components, each as a model whose prediction it is."""
        system = self.system
        parts = system.scores(self.directions)
        slopes = np.vstack([np.eye(len(system.kept), len(parts.columns)), parts.slopes])
        return Coefficients(-slopes @ system.mean[parts.columns], parts.columns, slopes)

    def _scores(self) -> Rows:
        rows, loadings = in_memory(self.design), self._loadings()
        scores = replace(rows, offset=0 * rows.offset).link(loadings)
        return with_columns(rows, scores.T, len(self.system.kept))

    def _from_scores(self, intercepts: Floats, slopes: Floats) -> Coefficients:
        loadings = self._loadings()
        return Coefficients(
            intercepts + slopes @ loadings.intercepts, loadings.columns, slopes @ loadings.slopes
        )

    def _likelihood_fits(self, counts: Ints) -> tuple[Coefficients, Floats]:
        """Each starts from the one before."""
        from regspec.solvers.kernels.refits import INTERCEPT, SEPARATED, refit
        from regspec.solvers.search.likelihood_moves import kernel_data

        rows = self._scores()
        data, ones = kernel_data(rows), int(rows.layout.intercept)
        members = np.append(np.full(ones, INTERCEPT), np.arange(rows.p))
        state, factor = np.empty((4, len(rows.y))), np.empty((len(members),) * 2)
        fits, deviances = np.zeros((len(counts), 1 + rows.p)), np.empty(len(counts))
        for index, width in enumerate(len(self.system.kept) + counts):
            checkpoint()
            fits[index], ending, doubt = fits[index - 1], None, np.inf
            beta = fits[index, 1 - ones : 1 + width]
            if len(beta):
                ending, deviances[index], doubt = refit(
                    data, members[: len(beta)], beta, np.inf, STEPS, state, factor
                )
            if doubt == np.inf and ending != SEPARATED:
                columns, r, start, _ = estimable(rows, np.arange(width))
                maximum = maximise(rows, columns, r, start)
                beta[:], deviances[index] = 0, maximum.deviance
                beta[np.append(np.arange(ones), ones + columns)] = maximum.beta
            if ending == SEPARATED:
                # The limiting fit that separates every row stands for all those after it.
                fits[index:], deviances[index:] = fits[index], deviances[index]
                break
        return self._from_scores(fits[:, 0], fits[:, 1:]), deviances


@dataclass(frozen=True)
class Projection(Method):
    kind: str  # pcr or pls
    components: tuple[int, ...] | None = None
    standardize: bool = True

    @property
    def _objective(self) -> Objective:
        """Components weigh the columns as ridge does."""
        return Objective("mean", 0.0, self.standardize)

    def _first(self, design: Design, system: Partialled, count: int) -> _Components:
        find = principal_directions if self.kind == "pcr" else least_squares_directions
        count = min(int(count), system.rank)
        return _Components(design, system, find(system, count) if count else np.zeros((0, len(system.free))))

    def _rank(self, design: Design) -> int:
        return reduced(design, self._objective).system(design).rank

    def path(self, design: Design) -> Path:
        rank = self._rank(design)
        if self.components is None:
            return self._path(design, np.arange(min(rank, FIRST_COMPONENTS[self.kind]) + 1))
        if max(self.components) > rank:
            kept = " once the kept terms are taken out" if design.layout.kept.any() else ""
            raise DataError(
                f"{self.kind} cannot have {counted(max(self.components), 'component')}: the predictors have "
                f"rank {rank:,}{kept}. Use components={rank} or fewer."
            )
        return self._path(design, np.unique(self.components))

    def _path(self, design: Design, counts: Ints) -> Path:
        problem = reduced(design, self._objective)
        rows, system = problem.design(design), problem.system(design)
        components = self._first(rows, system, counts[-1])
        # If even the first is separated it stays, for `solution` to say so.
        end, notes = max(components.unseparated(counts), 1), []
        if end < len(counts):
            first = counted(counts[end], "component")
            notes.append(f"The path ends before {first}: from there on, separation makes the fit infinite.")
        counts = counts[:end]
        coefficients, deviances = components.fits(counts)
        if design.family is GAUSSIAN:
            deviances = system.trusted(rows, coefficients, deviances)
        coefficients = problem.expanded(design, coefficients)
        return Path(
            coefficients,
            np.count_nonzero(coefficients.slopes, axis=1),
            deviances,
            df=counts + float(len(system.kept)) if self.kind == "pcr" else None,
            labels={"components": counts},
            notes=tuple(notes),
        )

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        last, limit = len(path) - 1, self._rank(design)
        if self.components is not None or path.notes or best < (1 - EDGE) * last or not 0 < last < limit:
            return None
        return self._path(design, np.arange(min(2 * last, limit) + 1))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        problem, count = reduced(design, self._objective), path.labels["components"][index]
        solution = self._first(problem.design(design), problem.system(design), count).solution()
        return replace(solution, coefficients=problem.expanded(design, solution.coefficients).take([0]))

    def resampled(
        self, design: Design, path: Path, splits: Sequence[Split], judge: Judge[Judgement]
    ) -> list[Judgement]:
        """For a wide design, `judge` is given each split in its compressed form."""
        counts = path.labels["components"]

        def judged(original: Split) -> Judgement:
            split, training, weights = reduced_split(design, self._objective, original)
            components = self._first(training, Partialled.of(training, weights), counts[-1])
            return judge(split, components.fits(counts)[0])

        threaded = design.p > 50 or (design.family is not GAUSSIAN and design.n > 1000)
        return parallel_map(judged, splits, label="Resampling", threaded=threaded)
