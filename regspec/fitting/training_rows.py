"""What is worked out from a model's training rows only when it is asked for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.table import Table
from regspec.design.blueprint import Blueprint
from regspec.design.inputs import Inputs
from regspec.families import survival
from regspec.families.parameters import information
from regspec.families.risk_sets import PartialLikelihood
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.results.new_rows import terms_of
from regspec.results.ranges import Ranges, ends, numbers_in
from regspec.results.record import Covariance
from regspec.results.responses import Inverse


def used_rows(inputs: Inputs, sample: Sample) -> Inputs:
    used = np.zeros(len(inputs.rows), bool)
    used[sample.rows] = True
    return inputs.where(used)


def ranges_in(inputs: Inputs) -> Ranges:
    return Ranges.of(_ends_in(inputs))


def _ends_in(inputs: Inputs) -> list[tuple[list[str], Floats]]:
    return [(names, ends(matrix)) for names, matrix in numbers_in(inputs)]


def training_ranges(blueprint: Blueprint, table: Table, sample: Sample, columns: Ints) -> Ranges:
    """Of the data's columns behind these of the design. Those that it holds as they are need no reading."""
    rows, terms = sample.design, terms_of(blueprint, columns)
    plain = {
        t: name
        for t in terms
        if isinstance(name := blueprint.terms[t][0], str) and t not in blueprint.coding.terms
    }
    own = blueprint.starts[list(plain)]
    found = ends(rows.x)[:, own] if 2 * len(own) > rows.p else ends(rows.x[:, own])
    others = used_rows(blueprint.read(table, [term for term in terms if term not in plain]), sample)
    return Ranges.of(
        [([*plain.values()], found * rows.model.unit[own] + rows.model.centre[own]), *_ends_in(others)]
    )


def covariance_of(design: Design, matrix: Floats, columns: Ints, model: Coefficients | None) -> Covariance:
    """`matrix` is in the solver's units. Given its `model`, a baseline hazard's error is added."""
    centre, unit = design.model.centre[columns], design.model.unit[columns]
    if design.family.has_intercept:
        return Covariance(matrix, columns, centre, unit)
    assert isinstance(design, Rows)
    # The hazard is relative to that of the training average, which therefore has no error.
    x = design.dense(columns).T
    mean = x @ design.weights / design.weight
    found = Covariance(matrix, columns, centre + mean * unit, unit)
    return _with_baseline_error(found, design, x - mean[:, None], model) if model else found


def _with_baseline_error(found: Covariance, design: Rows, x: Floats, model: Coefficients) -> Covariance:
    """The two parts of the variance of a cumulative hazard (Tsiatis, 1981), as R's survfit has them."""
    loss = design.loss
    assert isinstance(loss, PartialLikelihood)
    at, line, (time, weights, _) = loss.derivatives(design.link(model)[0]), loss.timeline, loss.terms
    hazards = loss.risks_and_hazards(at)[1]
    by_term = np.vstack([hazards, hazards**2 / weights, loss.risk_set_means(at, x) * hazards])
    by_time = np.array([np.bincount(time, values, len(line.time)) for values in by_term]).T
    cuts = np.searchsorted(line.stratum, np.arange(1, line.stratum.max() + 1))
    sums = [np.cumsum(own[1:], axis=0) for own in np.split(by_time, cuts)]
    return replace(
        found,
        hazard_variances=tuple(own[:, 1] / own[:, 0] ** 2 for own in sums),
        risk_means=tuple(own[:, 2:] / own[:, :1] for own in sums),
    )


def ridge_cov(design: Design, written: Choice, lambda_: float, model: Coefficients) -> tuple[Ints, Floats]:
    """The coefficients' positions, and their covariance in original units."""
    from regspec.solvers.ridge.path import ridge_covariance

    penalty = Penalty(written["objective"].name.replace("auto", "mean"), 0.0, written["standardize"])
    columns, ones, count = model.columns, design.intercepts, design.family.predictors
    unit = design.model.unit[columns]
    change = np.diag(np.append(np.ones(ones), np.tile(1 / unit, count)))
    owners = np.eye(ones, count) if count > 1 else np.ones((ones, 1))
    change[:ones, ones:] = np.kron(owners, -design.model.centre[columns] / unit)
    positions = np.append(np.arange(ones), ones + design.p * np.arange(count)[:, None] + columns)
    return positions, change @ ridge_covariance(design, penalty, lambda_, model) @ change.T


def smearing_of(design: Design, model: Coefficients, inverse: Inverse) -> float:
    def total(rows: Rows) -> float:
        return float(rows.weights @ inverse.smear(rows.y - rows.family.mean(rows.link(model)[0])))

    with np.errstate(over="ignore"):
        return design.total(total) / design.weight


def schoenfeld_of(rows: Rows, model: Coefficients) -> pd.DataFrame:
    """Scaled as by Grambsch and Therneau (1994), with the coefficients added, in original units."""
    loss, x, eta, events = rows.loss, rows.dense(model.columns).T, rows.link(model)[0], np.flatnonzero(rows.y)
    assert isinstance(loss, PartialLikelihood) and rows.follow_up is not None
    per_event = information(loss, loss.derivatives(eta), x, 0, 1) / loss.events.sum()
    scaled = np.linalg.lstsq(per_event, survival.schoenfeld(loss, eta, x)[:, events])[0].T
    values = (model.slopes + scaled) / rows.model.unit[model.columns]
    names = [rows.layout.columns[column] for column in model.columns]
    return pd.DataFrame(values, pd.Index(rows.follow_up.stop[events], name="time"), names).sort_index()
