"""The fit behind a model's table is made into a model that can predict. Under infer= it is another fit."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.errors import DataError
from regspec.fitting.inferring import Inferred
from regspec.fitting.training_rows import covariance_for
from regspec.inference.span import span_of
from regspec.inference.wald import Inference
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.imputations import loss_and_link
from regspec.problem.rows import Rows
from regspec.results.record import Record


@dataclass(frozen=True, eq=False)
class Tabled:
    """Its record has the coefficients, the covariance and the smearing of that fit."""

    record: Record
    inference: Inference
    only_kept: bool  # whether its errors hold for the kept terms alone

    @staticmethod
    def of(record: Record, inferred: Inferred, design: Design, model: Coefficients) -> "Tabled":
        """Return the fit behind the table. `record`, `design` and `model` are those of the model itself."""
        inference = inferred.inference
        only_kept = bool(record.spec["infer"] and record.spec["infer"].name == "double")
        if record.refitted:
            assert inferred.refit is not None
            design, solution, inference = inferred.refit
            model = design.anchored(solution.coefficients)
            record = _of_refit(record, inferred, design, model, inference)
        covariance = covariance_for(record, inference, design, model)
        smearing = record.response.smearing(design, model)
        return Tabled(replace(record, covariance=covariance, smearing=smearing), inference, only_kept)

    def covers(self, terms: list[int]) -> bool:
        """Say whether its errors hold for a column that these terms read."""
        if not self.only_kept:
            return True
        assert self.record.errors is not None
        fitted = {*terms} & {*self.record.errors.terms}
        return bool(fitted) and fitted <= {*self.record.kept}


def _of_refit(
    record: Record, inferred: Inferred, design: Design, model: Coefficients, inference: Inference
) -> Record:
    """Return the record with the estimates of the separate fit in place of the model's own."""
    assert record.errors is not None
    original = design.model.in_original_units(model)
    intercept = original.intercepts[0]
    slopes = original.dense(design.p)[0]
    if record.absorbed:
        # The levels' effects stay the model's, so this keeps the mean of η where they put it.
        intercept = (record.slopes - slopes) @ design.model.centre
    offered = np.flatnonzero(np.isin(design.layout.term_of, inferred.terms))
    record = replace(
        record,
        spec=record.spec.updated(infer=None),
        intercept=intercept,
        slopes=slopes,
        errors=replace(record.errors, table=inference.table, positions=inference.positions),
        span=span_of(design, offered, model.columns),
    )
    if record.baseline is None:
        return record
    assert isinstance(design, Rows)
    record = replace(record, baseline=record.response.learnt(*loss_and_link(design, model)).baseline)
    if not record.response.is_whole(record.learnt):
        raise DataError("The rows of the fit for infer= lack a stratum, so it has no risks to average.")
    return record
