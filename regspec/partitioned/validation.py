"""validate=cv and validate=holdout for data in parts.

The recipe is rerun on each training set by passes over the parts. Metrics such as the AUC set rows against
each other, so one last pass gathers each row's response, weights, fold and predictions, but no predictor.
Those are scored by the code that scores data in memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.assessment.cross_validation import held_out_estimates
from regspec.assessment.reruns import Failure, Outcome, Predictions, Reruns, attempted
from regspec.assessment.validation import Validation, validation_of
from regspec.errors import DataError
from regspec.language.values import Choice
from regspec.partitioned.design import Folds, Part, PartedDesign
from regspec.partitioned.lockstep import MOST_AT_ONCE
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Split
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.runtime.memory import available_bytes

# With more coefficients than this, training sets take turns, since their answers to one pass would be large.
MOST_COEFFICIENTS_TOGETHER = 100
# Scoring holds at most about this many numbers for each row: some in any case, and some for each metric.
NUMBERS_PER_ROW = 30
NUMBERS_PER_METRIC = 7

# For one repeat: how to tell each row's fold, and each fold's model, which is None if its fit failed.
FoldModels = tuple[Folds, list[Coefficients | None]]


class _Gathered(NamedTuple):
    """This is all that leaves a part. The rows are the last axis of each array."""

    positions: Ints  # in the whole data
    y: Floats
    offset: Floats
    counts: Floats
    relative: Floats
    trials: Floats
    apparent: Floats  # the final model's η
    folds: Ints  # by repeat
    held_out: Floats  # by repeat: η by the model that the row was held out of


def validate_in_parts(
    design: PartedDesign,
    recipe: Callable[[PartedDesign], Outcome],
    final: Outcome,
    scheme: Choice,
    repeats: Sequence[tuple[Folds, int]],
    first_rows: Ints,
) -> Validation:
    """Return what `validate` would for the same rows in memory.

    `repeats` has each repeat's folds and their number, and `first_rows` each part's place in the data.
    """
    reruns = Reruns(design.model)
    is_narrow = design.p * design.family.equations <= MOST_COEFFICIENTS_TOGETHER
    models: list[FoldModels] = []
    for folds, count in repeats:
        splits = design.splits(folds, count)
        attempts = design.passes.map(partial(_rerun, recipe), splits, MOST_AT_ONCE if is_narrow else 1)
        models.append((folds, reruns.count(attempts)))
    reruns.require_most()

    pieces = design.ask(partial(_gather, first_rows, final.coefficients, models))
    found = _Gathered(*(np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)))
    del pieces
    no_columns = np.empty((len(found.y), 0))
    vectors = found.y, found.offset, found.counts, found.relative, found.trials
    rows = Rows(design.model, no_columns, *vectors, sampling=design.sampling)
    sample = Sample(rows, found.positions, {}, None).unrolled()
    origin = sample.design.positions

    held = [
        [np.flatnonzero(fold_of[origin] == fold) for fold in range(count)]
        for fold_of, (_, count) in zip(found.folds, repeats, strict=True)
    ]
    predictions = [
        [
            Predictions(members, eta[..., origin[members]])
            for members, model in zip(by_fold, fitted, strict=True)
            if model is not None
        ]
        for by_fold, eta, (_, fitted) in zip(held, found.held_out, models, strict=True)
    ]
    response = design.response
    estimates = held_out_estimates(sample, response, scheme, held[0], predictions)
    apparent = response.measures(rows.observed, found.apparent).values
    return validation_of(sample, response, reruns, apparent, estimates)


def require_room(design: PartedDesign, rows: int, scheme: Choice) -> None:
    """Raise an error, before any refit, if what is to be gathered of so many rows would not fit in memory."""
    equations = design.family.equations
    of_repeats = (scheme["repeats"] or 1) * (2 * equations + 3)
    numbers = NUMBERS_PER_ROW + NUMBERS_PER_METRIC * len(design.response.metrics) + 5 * equations + of_repeats
    needed = 8 * numbers * rows
    if needed > (available := available_bytes()):
        raise DataError(
            f"validate= gathers each row's response and predictions. For {rows:,} rows that needs about "
            f"{needed / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is available. "
            "Validate on a sample of the rows."
        )


def _rerun(recipe: Callable[[PartedDesign], Outcome], split: Split) -> tuple[Outcome, Coefficients] | Failure:
    training = split.training()
    assert isinstance(training, PartedDesign)
    if not training.family.quadratic and training.response.lacks_outcome(training.tally):
        # To leave the fold out would flatter the model, since its rows are the hardest to predict.
        raise DataError(
            "Cannot validate: a training set lacks one of the outcomes, and such a fit needs the rows "
            "together in memory. Merge the rare class with another, or use other folds."
        )

    def fit() -> tuple[Outcome, Coefficients]:
        outcome = recipe(training)
        return outcome, outcome.coefficients

    return attempted(fit)


def _gather(
    first_rows: Ints, final: Coefficients, repeats: Sequence[FoldModels], part: Part
) -> list[_Gathered]:
    rows = part.rows
    apparent = rows.link(final)[0]
    fold_of = np.array([part.folds(folds) for folds, _ in repeats])
    held_out = np.full((len(repeats), *apparent.shape), np.nan)
    for repeat, (_, models) in enumerate(repeats):
        for fold, model in enumerate(models):
            members = np.flatnonzero(fold_of[repeat] == fold)
            if model is not None and len(members):
                held_out[repeat][..., members] = rows.take(members).link(model)[0]
    positions = first_rows[part.number] + part.positions
    vectors = rows.y, rows.offset, rows.counts, rows.relative, rows.trials
    # A view would keep the part's whole block of columns alive.
    y, offset, counts, relative, trials = map(np.array, vectors)
    return [_Gathered(positions, y, offset, counts, relative, trials, apparent, fold_of, held_out)]
