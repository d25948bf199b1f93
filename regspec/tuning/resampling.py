"""Scores every candidate of a path on rows that it was not fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError, counted
from regspec.families.metrics import BY_RANK
from regspec.methods.method import Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Path
from regspec.tuning.counterparts import resampled
from regspec.tuning.information import Yardstick

# The splits of each repeat, made when they are needed.
Rounds = Sequence[Callable[[], list[Split]]]


@dataclass(frozen=True)
class FoldScore:
    weight: float
    means: Floats
    errors: Floats | float = np.nan  # over the fold's rows; needed only for a lone hold-out


@dataclass(frozen=True)
class Scores:
    values: Floats
    errors: Floats
    # Each training set's unpenalised fits, where those may be separated.
    models: Sequence[tuple[Split, Coefficients]] = ()

    def notes(self, candidate: int) -> tuple[str, ...]:
        fits = ((split.training(), models.take([candidate])) for split, models in self.models)
        count = sum(fit_columns(design, np.sort(fit.columns), fit).separated for design, fit in fits)
        where = f"{count:,} of {counted(len(self.models), 'training set')}"
        return (
            f"The model of the chosen size was separated in {where}; its limiting predictions count.",
        ) * (count > 0)


@dataclass(frozen=True)
class Resampled:
    metric: str
    one_se: bool

    @property
    def maximised(self) -> bool:
        return self.metric in BY_RANK

    def scores(self, design: Design, method: Method, path: Path, rounds: Rounds) -> Scores:
        """Averaged over the repeats."""
        repeats, models = [], []
        may_separate = not design.family.quadratic and path.terms is not None

        def judge(lone: bool, split: Split, coefficients: Coefficients) -> FoldScore:
            if may_separate:
                models.append((split, coefficients))
            return self._judge(design, split, coefficients, lone)

        for make_splits in rounds:
            splits = make_splits()
            try:
                folds = resampled(method, design, path, splits, partial(judge, len(splits) == 1))
            except DataError as cause:
                raise type(cause)(f"In a training set of the resampling: {cause}") from None
            repeats.append(self._combined(folds))
        score, error = np.mean(repeats, axis=0)
        if design.family.quadratic and not self.maximised:
            # Perfect fits differ by rounding alone, and the simplest of them should win.
            floor = Yardstick(design).floor / design.weight
            score = np.maximum(score, np.sqrt(floor) if self.metric == "mae" else floor)
        return Scores(score, error, models)

    def _combined(self, folds: list[FoldScore]) -> Floats:
        scored = [fold for fold in folds if not (self.maximised and np.isnan(fold.means).all())]
        if not scored:
            raise DataError(
                f"No held-out set has both outcomes, so there is no {self.metric}. Use fewer folds."
            )
        if len(scored) == 1:
            return np.array(np.broadcast_arrays(scored[0].means, scored[0].errors))
        share, means = np.array([fold.weight for fold in scored]), np.array([fold.means for fold in scored])
        share /= share.sum()
        with np.errstate(all="ignore"):
            score = share @ means
            return np.array([score, np.sqrt(share @ (means - score) ** 2 / (len(scored) - 1))])

    def _judge(self, design: Design, split: Split, coefficients: Coefficients, lone: bool) -> FoldScore:
        held = split.held()
        if self.metric == "deviance" and not held.family.over_rows:
            return _added_deviance(design, split, held, coefficients)
        if self.maximised:
            assert isinstance(held, Rows)
            areas = [held.family.measure(self.metric, held.observed, eta) for eta in held.link(coefficients)]
            errors = [np.sqrt((influence**2 / held.counts).sum()) for _, influence in areas]
            return FoldScore(held.weight, np.array([area for area, _ in areas]), np.array(errors))
        if held.family.quadratic and self.metric != "mae" and held.tall and not lone:
            return FoldScore(held.weight, held.moments.residual_squares(coefficients) / held.weight)
        means, squares = np.divide(held.total(partial(self._loss_sums, coefficients)), held.weight)
        with np.errstate(all="ignore"):
            return FoldScore(held.weight, means, np.sqrt(np.maximum(squares - means**2, 0) / (held.n - 1)))

    def _loss_sums(self, coefficients: Coefficients, rows: Rows) -> Floats:
        sums = []
        with np.errstate(over="ignore"):
            for eta in rows.links(coefficients):
                loss = rows.family.losses(self.metric, rows.y, eta)
                sums.append([loss @ rows.weights, np.square(loss, out=loss) @ rows.weights])
        return np.hstack(sums)


def _added_deviance(design: Design, split: Split, held: Design, coefficients: Coefficients) -> FoldScore:
    """What rows with no loss of their own add to the training set's (van Houwelingen et al., 2006)."""
    if isinstance(design, Rows) and split.held_rows is not None:
        weights = design.weights.copy()
        weights[split.held_rows] = 0
        alone = design.family.loss(design.observed._replace(weights=weights))
        added = [design.loss.deviances(eta) - alone.deviances(eta) for eta in design.links(coefficients)]
        return FoldScore(held.weight, np.concatenate(added) / held.weight)
    training = split.training()
    if not (isinstance(training, Rows) and isinstance(held, Rows)):
        before = training.deviances(coefficients) * (design.weight - held.weight) / training.weight
        return FoldScore(held.weight, (design.deviances(coefficients) - before) / held.weight)
    scale = training.unit / held.unit
    own = training.observed._replace(weights=training.weights * scale)
    alone, together = (held.family.loss(observed) for observed in (own, own.joined(held.observed)))
    added = [
        together.deviances(np.concatenate([eta, new], axis=-1)) - alone.deviances(eta)
        for models in training.batches(coefficients)
        for eta, new in [(training.link(models), held.link(models))]
    ]
    return FoldScore(held.weight, np.concatenate(added) / held.weight)
