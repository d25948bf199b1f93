"""Resampling scores every candidate of a path on rows that it was not fitted to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError, counted
from regspec.methods.method import Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.rows import Rows
from regspec.problem.units import Units, units_of
from regspec.responses.metrics import BY_RANK
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Path
from regspec.tuning.counterparts import resampled
from regspec.tuning.deviations import Influences, case_shares, deviations_of, pair_shares
from regspec.tuning.information import perfect_fit

# The splits of each repeat, made when they are needed.
Rounds = Sequence[Callable[[], list[Split]]]


@dataclass(frozen=True)
class FoldScore:
    """This is each candidate's score on one fold's rows."""

    weight: float
    means: Floats
    errors: Floats | float = np.nan  # over the fold's rows; needed only where no other fold has a score
    # The part of the means that tied times or wild responses add. It differs by fold, but not by model.
    shared: float = 0.0


@dataclass(frozen=True)
class Scores:
    """These are the candidates' scores, with their standard errors."""

    values: Floats
    errors: Floats
    # Each training set's unpenalised fits, where those may be separated.
    models: Sequence[tuple[Split, Coefficients]] = ()

    def notes(self, candidate: int) -> tuple[str, ...]:
        count = sum(
            _is_separated(split.training(), models.take([candidate])) for split, models in self.models
        )
        if not count:
            return ()
        where = f"{count:,} of {counted(len(self.models), 'training set')}"
        return (f"The model of the chosen size was separated in {where}; its limiting predictions count.",)


@contextmanager
def in_a_training_set() -> Iterator[None]:
    """Have an error in the data say that it was met in a training set."""
    try:
        yield
    except DataError as cause:
        raise type(cause)(f"In a training set of the resampling: {cause}") from None


def _is_separated(training: Design, model: Coefficients) -> bool:
    if training.response.lacks_outcome(training.tally):
        return True
    return fit_columns(training, np.sort(model.columns), model).separated


@dataclass(frozen=True)
class Resampled:
    """This is the criterion cv, loo or holdout."""

    metric: str
    one_se: bool

    @property
    def maximised(self) -> bool:
        return self.metric in BY_RANK

    def scores(self, design: Design, method: Method, path: Path, rounds: Rounds) -> Scores:
        """Return the scores and their errors, each averaged over the repeats."""
        may_separate = design.family.can_separate and not design.family.quadratic and path.terms is not None
        models = []

        def score(only_fold: bool, split: Split, coefficients: Coefficients) -> FoldScore:
            if may_separate:
                models.append((split, coefficients))
            return self.fold_score(design, split, coefficients, only_fold)

        repeats = []
        for make_splits in rounds:
            splits = make_splits()
            with in_a_training_set():
                folds = resampled(method, design, path, splits, partial(score, len(splits) == 1))
            repeats.append(self.combined(folds))
        values, errors = np.mean(repeats, axis=0)
        if design.family.quadratic and not self.maximised:
            # Perfect fits differ by rounding alone, and the simplest of them should win.
            floor = perfect_fit(design) / design.weight
            values = np.maximum(values, np.sqrt(floor) if self.metric == "mae" else floor)
        return Scores(values, errors, models)

    def combined(self, folds: list[FoldScore]) -> Floats:
        """Return two rows: the weighted mean of the folds' scores, and its standard error."""
        scored = [fold for fold in folds if not (self.maximised and np.isnan(fold.means).all())]
        if not scored:
            raise DataError(
                f"No held-out set has both outcomes, so there is no {self.metric}. Use fewer folds."
            )
        if len(scored) == 1:
            return np.array(np.broadcast_arrays(scored[0].means, scored[0].errors))
        share = np.array([fold.weight for fold in scored])
        share /= share.sum()
        means = np.array([fold.means for fold in scored])
        with np.errstate(all="ignore"):
            excess = means - np.array([[fold.shared] for fold in scored])
            variance = share @ (excess - share @ excess) ** 2
            return np.array([share @ means, np.sqrt(variance / (len(scored) - 1))])

    def fold_score(self, design: Design, split: Split, models: Coefficients, only_fold: bool) -> FoldScore:
        """Return the score of each model on the rows that a split holds out."""
        held = split.held()
        if self.metric == "deviance" and not held.family.over_rows:
            return _added_deviance(design, split, held, models)
        winsorised = None
        if not held.family.has_likelihood:
            winsorised = held.response.winsorised(self.metric, design, held, models)
        if winsorised is None:
            return self._of_rows(held, models, only_fold)
        # What a wild response adds to every candidate's loss is no part of the error in comparing them.
        score = self._of_rows(winsorised, models, only_fold)
        first = held.total(partial(self._loss_sums, models.take([0])))[0, 0] / held.weight
        shared = float(first - score.means[0])
        return FoldScore(held.weight, score.means + shared, score.errors, shared)

    def _of_rows(self, held: Design, models: Coefficients, only_fold: bool) -> FoldScore:
        if self.maximised:
            assert isinstance(held, Rows)
            return self._by_rank(held, models)
        if held.family.quadratic and self.metric != "mae" and held.tall and not (only_fold or held.blocks):
            return FoldScore(held.weight, held.moments.residual_squares(models) / held.weight)
        means, squares = np.divide(held.total(partial(self._loss_sums, models)), held.weight)
        is_plain = held.sampling.independent and not (held.sampling.weighted or held.blocks)
        if only_fold and isinstance(held, Rows) and not is_plain:
            return FoldScore(held.weight, means, self._errors_of_means(held, models))
        with np.errstate(all="ignore"):
            return FoldScore(held.weight, means, np.sqrt(np.maximum(squares - means**2, 0) / (held.n - 1)))

    def _by_rank(self, held: Rows, models: Coefficients) -> FoldScore:
        measures = [held.response.measure(self.metric, held.observed, eta) for eta in held.link(models)]
        means = np.array([found.value for found in measures])
        if np.isnan(means).all():
            return FoldScore(held.weight, means)
        units = units_of(held)
        influences = np.array([found.influence for found in measures]) * pair_shares(held, units)
        leverages = case_shares(held, self.metric, np.arange(len(held.y)))
        return FoldScore(held.weight, means, _errors(held, units, influences, leverages))

    def _errors_of_means(self, held: Rows, models: Coefficients) -> Floats:
        """Return the errors of mean losses over rows that are weighted, clustered or ordered."""
        share = held.weights / held.weight
        units = units_of(held)
        errors = []
        with np.errstate(all="ignore"):
            for eta in held.links(models):
                loss = held.response.losses(self.metric, held.y, eta)
                errors.append(_errors(held, units, share * (loss - (loss @ share)[:, None]), share))
        return np.concatenate(errors)

    def _loss_sums(self, models: Coefficients, rows: Rows) -> Floats:
        """Return two rows: each model's weighted sum of losses, and of their squares."""
        sums = []
        with np.errstate(over="ignore"):
            for eta in rows.links(models):
                loss = rows.response.losses(self.metric, rows.y, eta)
                sums.append([loss @ rows.weights, np.square(loss, out=loss) @ rows.weights])
        return np.hstack(sums)


def _errors(held: Rows, units: Units, influences: Floats, leverages: Floats) -> Floats:
    one_fold = np.zeros(len(held.y), int)
    return deviations_of(Influences(influences, leverages[None]), held, units, one_fold).errors


def _added_deviance(design: Design, split: Split, held: Design, models: Coefficients) -> FoldScore:
    """Score rows that have no loss of their own by what they add to the training set's deviance.

    This is the cross-validated partial likelihood of van Houwelingen and others (2006).
    """
    if isinstance(design, Rows) and split.held_rows is not None and not models.groups:
        weights = design.weights.copy()
        weights[split.held_rows] = 0
        together = design.loss
        alone = design.family.loss(design.observed._replace(weights=weights))
        added: list[Floats] = [together.deviances(eta) - alone.deviances(eta) for eta in design.links(models)]
    elif isinstance(training := split.training(), Rows) and isinstance(held, Rows):
        own = training.observed._replace(weights=training.weights * training.unit / held.unit)
        together = held.family.loss(own.joined(held.observed))
        alone = held.family.loss(own)
        added = []
        for batch in training.batches(models):
            if batch.groups and held.follow_up is not None:
                from regspec.tuning.new_groups import added_deviances

                added.append(added_deviances(together, alone, training, held, batch))
                continue
            eta = training.link(batch)
            both = np.concatenate([eta, held.link(batch)], axis=-1)
            added.append(together.deviances(both) - alone.deviances(eta))
    else:
        before = training.deviances(models) * (design.weight - held.weight) / training.weight
        return FoldScore(held.weight, (design.deviances(models) - before) / held.weight)
    of_ties = (together.deviance_of_ties - alone.deviance_of_ties) / held.weight
    return FoldScore(held.weight, np.concatenate(added) / held.weight, shared=of_ties)
