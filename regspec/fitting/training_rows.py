"""These things are worked out from a model's training rows only when they are asked for."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.data.table import Table
from regspec.design.blueprint import Blueprint
from regspec.design.inputs import Inputs
from regspec.inference.wald import Inference
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.responses.covariance import Covariance
from regspec.results.new_rows import terms_of
from regspec.results.parameters import columns_at
from regspec.results.ranges import Ranges, ends, numbers_in
from regspec.results.record import Record


def used_rows(inputs: Inputs, sample: Sample) -> Inputs:
    """Return the inputs of the sample's rows alone."""
    used = np.zeros(len(inputs.rows), bool)
    used[sample.rows] = True
    return inputs.where(used)


def ranges_in(inputs: Inputs) -> Ranges:
    return Ranges.of(_ends_in(inputs))


def _ends_in(inputs: Inputs) -> list[tuple[list[str], Floats]]:
    return [(names, ends(matrix)) for names, matrix in numbers_in(inputs)]


def training_ranges(blueprint: Blueprint, table: Table, sample: Sample, columns: Ints) -> Ranges:
    """Return the ranges of the data's columns that lie behind these columns of the design."""
    rows = sample.design
    terms = terms_of(blueprint, columns)
    # The design holds some of the data's columns as they are, so those need not be read again.
    plain = {}
    for term in terms:
        variable = blueprint.terms[term][0]
        if isinstance(variable, str) and term not in blueprint.coding.terms:
            plain[term] = variable
    own = blueprint.starts[list(plain)]
    found = ends(rows.x)[:, own] if 2 * len(own) > rows.p else ends(rows.x[:, own])
    others = used_rows(blueprint.read(table, [term for term in terms if term not in plain]), sample)
    in_original_units = found * rows.model.unit[own] + rows.model.centre[own]
    return Ranges.of([(list(plain.values()), in_original_units), *_ends_in(others)])


def covariance_for(record: Record, inference: Inference, design: Design, model: Coefficients) -> Covariance:
    """Return the table's covariance with, if that is the model's own, the errors of all else it learnt."""
    columns = np.unique(columns_at(record, inference.positions))
    covariance = covariance_of(design, inference.covariance_for_limits, columns[columns >= 0])
    covariance = replace(covariance, unsupported=inference.scaled_unsupported)
    if record.refitted:
        return covariance
    covariance = record.response.with_own_errors(covariance, design, model)
    if not covariance.hazard_variances or inference.kind == "classical":
        return covariance
    from regspec.inference.baseline import with_robust_hazard_errors

    assert isinstance(design, Rows)
    return with_robust_hazard_errors(covariance, design, model, inference.kind)


def covariance_of(design: Design, matrix: Floats, columns: Ints) -> Covariance:
    """Return the covariance for the data's own columns, given `matrix` in the solver's units."""
    centre = design.model.centre[columns]
    unit = design.model.unit[columns]
    if not design.family.has_intercept:
        # The hazard is relative to that of the training average, which therefore has no error.
        sums = design.total(lambda rows: rows.weights @ rows.dense(columns))
        centre = centre + unit * sums / design.weight
    return Covariance(matrix, columns, centre, unit)


def ridge_cov(design: Design, written: Choice, lambda_: float, model: Coefficients) -> tuple[Ints, Floats]:
    """Return a ridge fit's coefficients' positions, and their covariance in original units."""
    from regspec.solvers.ridge.hat_matrix import ridge_covariance

    if design.absorbed:
        from regspec.solvers.absorbed.rows import AbsorbedRows

        assert isinstance(design, AbsorbedRows)
        design = design.within_at(model)
    penalty = Penalty(written["objective"].name.replace("auto", "mean"), 0.0, written["standardize"])
    columns = model.columns
    ones = design.intercepts
    count = design.family.predictors
    unit = design.model.unit[columns]
    # `change` takes the solver's coefficients to original units: slopes are scaled, and intercepts shifted.
    change = np.diag(np.append(np.ones(ones), np.tile(1 / unit, count)))
    owners = np.eye(ones, count) if count > 1 else np.ones((ones, 1))
    change[:ones, ones:] = np.kron(owners, -design.model.centre[columns] / unit)
    positions = np.append(np.arange(ones), ones + design.p * np.arange(count)[:, None] + columns)
    return positions, change @ ridge_covariance(design, penalty, lambda_, model) @ change.T
