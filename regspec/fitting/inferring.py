"""A model's table comes from an unpenalised fit.

After selection that is a separate fit, which leaves the model as it is.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Ints
from regspec.design.blueprint import Blueprint
from regspec.errors import DataError
from regspec.estimators.estimator import Estimator
from regspec.estimators.pooled import by_imputation, existing_in_all, pooled_fit
from regspec.fitting.controls import controls, double_selection
from regspec.fitting.datasets import Dataset
from regspec.fitting.estimation import Estimate, estimate, with_both_outcomes
from regspec.inference.smooths import SmoothTable, smooth_tests
from regspec.inference.wald import Inference, infer
from regspec.language.spec import Spec
from regspec.problem.design import Design
from regspec.problem.imputations import imputations_of
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.solvers.path import Solution
from regspec.tuning.folds import INFERENCE, held_out
from regspec.tuning.information import is_saturated


class SeparateFit(NamedTuple):
    """This is the separate fit of infer=, with the inference for all its terms."""

    design: Design
    solution: Solution
    inference: Inference


@dataclass(frozen=True, eq=False)
class Inferred:
    inference: Inference
    n: int  # the observations that it rests on
    terms: Ints  # all that were fitted
    controls: Ints  # those of them that are there only because they predict a kept term
    blueprint: Blueprint
    tested: Ints  # the terms that the table reports
    refit: SeparateFit | None = field(default=None, kw_only=True)

    def smooths(self) -> SmoothTable | None:
        """Return the tests of the smooths, if the table reports any."""
        if not (smooths := self.blueprint.smooths_among(self.tested)):
            return None
        return smooth_tests(self.inference, smooths)

    def tests(self) -> pd.DataFrame:
        from regspec.inference.pooling import Pooled, pooled_tests
        from regspec.inference.terms import term_tests

        if isinstance(self.inference, Pooled):
            return pooled_tests(self.inference, self.blueprint, self.terms, self.tested)
        return term_tests(self.inference, self.blueprint, self.terms, self.tested)


def inferred(found: Estimate, data: Dataset) -> Inferred | None:
    """Return the fit for a model's table. After selection or shrinkage there is none without infer=."""
    spec = found.plan.spec
    if not spec.method:
        inference = inference_of(found.plan.estimator, data.design, found.selected.solution, is_full=True)
        every = np.arange(len(data.design.layout.terms))
        return Inferred(inference, round(data.design.n), every, every[:0], data.blueprint, every)
    if not spec["infer"]:
        return None
    if spec["infer"].name == "split":
        return _on_other_rows(found, data)
    if spec["infer"].name == "double":
        return _of_kept_terms(found, data)
    if spec["infer"].name == "full":
        return _of_every_term(found, data)
    return _refitted(found, data, data.design, found.selected.terms, found.selected.terms)


def inference_of(
    estimator: Estimator,
    design: Design,
    solution: Solution,
    is_full: bool = False,
    se: str | None = None,
    profiled: bool = True,
) -> Inference:
    """Return the table of a fit. Those of several imputations are pooled by Rubin's rules."""
    if imputations_of(design) is None:
        return infer(estimator.fitted(_asking_for(se, design), solution), is_full, se, profiled)
    from regspec.inference.pooling import pool

    fits = by_imputation(design, solution)
    fitted = (estimator.fitted(_asking_for(se, rows), own) for rows, own in fits)
    return pool(infer(own, is_full, se, profiled=False) for own in fitted)


def _asking_for(se: str | None, design: Design) -> Design:
    """Return the design with these errors in its sampling, which a fit with random effects prepares for."""
    if se in (None, design.sampling.se) or not (isinstance(design, Rows) and design.blocks):
        return design
    return replace(design, sampling=replace(design.sampling, se=str(se)))


def _on_other_rows(found: Estimate, data: Dataset) -> Inferred:
    """Repeat the selection on a share of the rows, and fit what it chooses to the rest."""
    selecting, others = _halves(data.sample.value, found.plan.spec)
    spec = _for_part(found.plan.spec, selecting.design)
    with _explained("infer=split chooses terms on a share of the rows."):
        chosen = estimate(selecting, spec).selected.terms
        terms = chosen | controls(selecting, spec)
    return _refitted(found, data, others.design, terms, chosen)


def _of_kept_terms(found: Estimate, data: Dataset) -> Inferred:
    """Fit the terms that double selection chooses, and report the kept ones."""
    with _explained("infer=double chooses terms to predict each kept column."):
        for_response, for_kept = double_selection(data.sample.value, found.plan.spec, found.selected.terms)
    whole = _refitted(found, data, data.design, for_response | for_kept, for_response)
    layout = data.design.layout
    inference = whole.inference.of_columns(layout.kept_columns)
    return replace(whole, inference=inference, tested=np.flatnonzero(layout.kept))


def _of_every_term(found: Estimate, data: Dataset) -> Inferred:
    if is_saturated(data.design, None):
        raise DataError("infer=full fits every term, and there are too few rows for that. Use infer=split.")
    every = np.ones(len(data.design.layout.terms), bool)
    return _refitted(found, data, data.design, every, every)


def _refitted(found: Estimate, data: Dataset, design: Design, terms: Bools, chosen: Bools) -> Inferred:
    """Fit these terms with no penalty. Those that were not `chosen` for the response are controls."""
    spec = found.plan.spec
    estimator = found.plan.estimator
    scheme = spec["infer"].name
    if scheme in ("split", "double") and design.layout.kept.any():
        estimator = estimator.for_adjusting()
    with _explained(f"infer={scheme} refits its terms with no penalty."):
        solution = pooled_fit(estimator, with_both_outcomes(design), design.layout.columns_of(terms))
        existing_in_all(design, solution)
    inference = inference_of(estimator, design, solution, se=spec["se"].name)
    new_notes = (note for note in solution.notes if note not in found.selected.solution.notes)
    notes = (*(f"In the fit for infer={scheme}: {note}" for note in new_notes), *inference.notes)
    fitted = np.flatnonzero(terms)
    added = np.flatnonzero(terms & ~chosen)
    inference = replace(inference, notes=notes)
    refit = SeparateFit(design, solution, inference)
    return Inferred(inference, round(design.n), fitted, added, data.blueprint, fitted, refit=refit)


def _halves(sample: Sample, spec: Spec) -> tuple[Sample, Sample]:
    """Return the rows that select, and the others. Each part makes any imputations for itself."""
    imputations = sample.design.imputations
    sample = sample.unrolled()
    sampling = sample.design.sampling
    if sampling.periods is not None and not sampling.clustered:
        selecting = _earliest(sampling.periods, sample.design, spec["infer"]["fraction"])
    else:
        ((selecting,),) = held_out(sample, spec["infer"], spec["seed"], INFERENCE)
    others = np.delete(np.arange(len(sample.rows)), selecting)
    first = sample.take(selecting)
    second = sample.take(others)
    if imputations is None:
        return first, second
    with _explained("infer=split imputes each share of the rows by itself."):
        first = first.with_design(imputations.redrawn(first.design))
        return first, second.with_design(imputations.redrawn(second.design))


def _earliest(periods: Ints, design: Rows, fraction: float) -> Ints:
    """Return about this share of the rows, from the first. Neighbours in time share their errors, so rows
    that were split at random would not be independent of those that select."""
    if not periods.any():
        raise DataError("With order=, infer=split needs at least two different times, and there is one.")
    so_far = np.cumsum(np.bincount(periods, design.counts))[:-1]
    return np.flatnonzero(periods <= np.argmin(np.abs(so_far - fraction * design.n)))


def _for_part(spec: Spec, part: Design) -> Spec:
    """A share of the rows may be wide where the whole is not, and BIC would then pick noise."""
    if spec["select"] and spec.criterion and spec.criterion.name == "BIC" and part.wide:
        return spec.updated(select=spec["select"].updated(criterion=None))
    return spec


@contextmanager
def _explained(step: str) -> Iterator[None]:
    """Put the step before an error's message, since the error is not about the model itself."""
    try:
        yield
    except DataError as error:
        raise type(error)(f"{step} {error}") from None
