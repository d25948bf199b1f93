"""Other terms than the model's are fitted to the same rows: each term alone, and each model of a list."""

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import ConvergenceError, DataError, RegspecError
from regspec.estimators.pooled import existing_in_all, pooled_fit
from regspec.fitting.datasets import Dataset
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred, inference_of
from regspec.inference.wald import Inference
from regspec.problem.design import Design
from regspec.results import parameters
from regspec.results.coefficient_table import Estimates
from regspec.results.model_average import FullModel, ModelAverage
from regspec.results.new_rows import terms_of
from regspec.results.record import Record
from regspec.solvers.path import Shortlist, Solution
from regspec.solvers.search.hierarchy import with_margins
from regspec.tuning.information import is_saturated


def unadjusted(
    found: Estimate, data: Dataset, inferred: Inferred | None, record: Record, level: float
) -> Estimates:
    """Return the table's slopes from a fit of each term alone, with the terms that it contains.

    They have errors only if the table has, and then they rest on the table's rows.
    """
    blueprint = data.blueprint
    has_factor = any(isinstance(shape, tuple) for shape in blueprint.shapes.values())
    if has_factor and not blueprint.intercept:
        raise RegspecError("A factor by itself needs a baseline, so unadjusted=True needs an intercept.")
    design = data.design
    se = None
    if inferred and inferred.refit:
        design = inferred.refit.design
        se = found.plan.spec["se"].name
    columns = parameters.columns_at(record, parameters.table_positions(record))
    names = ("estimate", "se", "statistic", "p", "lower", "upper") if inferred else ("estimate",)
    figures = {name: np.full(len(record.parameters), np.nan) for name in names}
    for term in terms_of(blueprint, columns[columns >= 0]):
        alone = np.arange(len(blueprint.terms)) == term
        try:
            solution = _solution(found, design, with_margins(design.layout, alone))
        except DataError as error:
            name = blueprint.term_names[term]
            raise type(error)(f"unadjusted=True fits {name} by itself. {error}") from None
        inference = inference_of(found.plan.estimator, design, solution, is_full=True, se=se)
        table = inference.table_at(level)
        own = _rows_of_term(record, inference, term)
        if record.family.predictors > 1 and not inferred and not parameters.has_baseline_class(record):
            # A penalised model has a row for the class that these fits set the others against.
            figures["estimate"][record.intercepts + np.arange(*blueprint.starts[term : term + 2])] = 0.0
        for name in names:
            figures[name][inference.positions[own]] = table[name][own]
    slopes = np.flatnonzero(~np.isnan(figures["estimate"]))
    return Estimates(slopes, {name: values[slopes] for name, values in figures.items()})


def _rows_of_term(record: Record, inference: Inference, term: int) -> Ints:
    columns = parameters.columns_at(record, inference.positions)
    first, end = record.blueprint.starts[term : term + 2]
    return np.flatnonzero((columns >= first) & (columns < end))


def model_average(found: Estimate, design: Design, listed: Shortlist, size: int) -> ModelAverage:
    """Average the listed models' coefficients, of which there are `size` at most, by their weights.

    The variance is the mean of the models' own, plus that between their estimates (Burnham and Anderson,
    2004).
    """
    inferences = (
        inference_of(found.plan.estimator, design, _solution(found, design, terms), profiled=False)
        for terms in listed.terms
    )
    estimates = np.zeros((len(listed.terms), size))
    errors = np.zeros_like(estimates)
    is_fitted = np.zeros(size, bool)
    for model, inference in enumerate(inferences):
        estimates[model, inference.positions] = inference.table["estimate"]
        errors[model, inference.positions] = inference.table["se"]
        is_fitted[inference.positions] = True
    mean = listed.weight @ estimates
    # Summing by hypot keeps the error of a column on a wild scale.
    se = np.hypot.reduce(np.sqrt(listed.weight)[:, None] * np.hypot(errors, estimates - mean), axis=0)
    positions = np.flatnonzero(is_fitted)
    return ModelAverage(
        positions, mean[is_fitted], se[is_fitted], _full_model(found, design, positions, size)
    )


def _full_model(found: Estimate, design: Design, positions: Ints, size: int) -> FullModel | None:
    """Return its figures at these positions, unless it has no errors or leaves some columns undetermined."""
    if is_saturated(design, None):
        return None
    try:
        solution = _solution(found, design, np.ones(len(design.layout.terms), bool))
    except (ConvergenceError, DataError):
        return None
    if len(solution.coefficients.columns) < design.p:
        return None
    inference = inference_of(found.plan.estimator, design, solution, is_full=True, profiled=False)
    figures = {"df": inference.errors.df, **inference.table}
    table = np.full((3, size), np.nan)
    for row, name in zip(table, ("estimate", "se", "df"), strict=True):
        row[inference.positions] = figures[name]
    return FullModel(*table[:, positions])


def _solution(found: Estimate, design: Design, terms: Bools) -> Solution:
    return existing_in_all(design, pooled_fit(found.plan.estimator, design, design.layout.columns_of(terms)))
