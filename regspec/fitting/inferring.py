"""The unpenalised fit that a model's table comes from. After selection it is a fit of its own, which
leaves the model as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Ints
from regspec.design.blueprint import Blueprint
from regspec.errors import DataError
from regspec.estimators.estimator import Estimator
from regspec.fitting.controls import controls
from regspec.fitting.datasets import Dataset
from regspec.fitting.estimation import Estimate, estimate, with_both_outcomes
from regspec.inference.wald import Inference, infer
from regspec.language.spec import Spec
from regspec.problem.design import Design
from regspec.problem.sample import Sample
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Solution
from regspec.tuning.folds import INFERENCE, held_out


@dataclass(frozen=True, eq=False)
class Inferred:
    inference: Inference
    n: int  # the observations that it rests on
    terms: Ints  # all that were fitted
    controls: Ints  # those of them that are there only because they predict a kept term
    blueprint: Blueprint
    tested: Ints  # the terms that the table reports

    def tests(self) -> pd.DataFrame:
        from regspec.inference.terms import term_tests

        return term_tests(self.inference, self.blueprint, self.terms, self.tested)


def inferred(found: Estimate, data: Dataset) -> Inferred | None:
    """None where terms were chosen or shrunk and there is no infer=."""
    spec, design, chosen = found.plan.spec, data.design, found.selected.terms
    if spec.method and not spec["infer"]:
        return None
    scheme = spec["infer"] and spec["infer"].name
    clusters = data.sample.value.clusters if spec["cluster"] else None
    terms = chosen = chosen if spec.method else np.ones_like(chosen)
    if scheme == "split":
        selecting, others = _halves(data.sample.value, spec)
        recipe = _for_part(spec, selecting.design)
        with _explained("infer=split chooses terms on a share of the rows."):
            chosen = estimate(selecting, recipe).selected.terms
            terms = chosen | controls(selecting, recipe)
        design, clusters = others.design, others.clusters
    elif scheme == "double":
        with _explained("infer=double chooses terms to predict each kept column."):
            terms = chosen | controls(data.sample.value, spec)
    estimator = found.plan.estimator
    solution = _refitted(estimator, design, terms, spec) if scheme else found.selected.solution
    robust = spec["se"].name == "robust" or scheme in ("split", "double")
    inference = infer(estimator.fitted(design, solution), robust, clusters, not spec.method)
    if scheme:
        own = (note for note in solution.notes if note not in found.selected.solution.notes)
        notes = (f"In the fit for infer={scheme}: {note}" for note in own)
        inference = replace(inference, notes=(*notes, *inference.notes))
    reported = terms
    if scheme == "double":
        inference, reported = inference.of_columns(design.layout.kept_columns), design.layout.kept
    fitted, added = np.flatnonzero(terms), np.flatnonzero(terms & ~chosen)
    return Inferred(inference, round(design.n), fitted, added, data.blueprint, np.flatnonzero(reported))


def _halves(sample: Sample, spec: Spec) -> tuple[Sample, Sample]:
    sample = sample.unrolled()
    ((selecting,),) = held_out(sample, spec["infer"], spec["seed"], INFERENCE)
    return sample.take(selecting).relearnt(), sample.take(
        np.delete(np.arange(len(sample.rows)), selecting)
    ).relearnt()


def _for_part(spec: Spec, part: Design) -> Spec:
    """A share of the rows may be wide where the whole is not, and BIC would then pick noise."""
    if spec["select"] and spec.criterion and spec.criterion.name == "BIC" and part.wide:
        return spec.updated(select=spec["select"].updated(criterion=None))
    return spec


def _refitted(estimator: Estimator, design: Design, terms: Bools, spec: Spec) -> Solution:
    with _explained(f"infer={spec['infer'].name} refits the chosen terms with no penalty."):
        return existing(design, estimator.fit_terms(with_both_outcomes(design), terms))


@contextmanager
def _explained(step: str) -> Iterator[None]:
    """An error here is not about the model itself, which has been fitted."""
    try:
        yield
    except DataError as error:
        raise type(error)(f"{step} {error}") from None
