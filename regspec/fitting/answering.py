"""Means and contrasts are averages of a model's predictions over its training rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Floats, Ints
from regspec.data.columns import Column, Labels
from regspec.design.expressions import as_numbers, take
from regspec.design.inputs import Inputs, readings_of
from regspec.design.multiple.drawing import DrawnImputations
from regspec.design.settings import (
    Settings,
    columns_read,
    first_rows,
    predictor_named,
    subgroupings,
    values_in,
    with_own_column,
)
from regspec.design.terms import Variable
from regspec.errors import DataError, RegspecError, SpecError, counted, listing
from regspec.fitting.datasets import InMemory
from regspec.fitting.effect_errors import EffectErrors
from regspec.fitting.tabled import Tabled
from regspec.fitting.training_rows import used_rows
from regspec.language.formulas import CONSTANTS, column_names
from regspec.language.parsing import parse_recorded
from regspec.language.syntax import Name
from regspec.responses.quantities import Quantity, Request
from regspec.results.answers import MEAN, Answer, Question, Value, value_label
from regspec.results.averages import Population, averages
from regspec.results.contrasts import figures, request_for, scales_of
from regspec.results.new_rows import terms_of, warn
from regspec.results.parameters import spline_terms
from regspec.results.profile import MOST_LISTED_VALUES
from regspec.results.record import Record

# With more splines than this, a summary has no room for their contrasts.
MOST_SPLINES = 15
# contrast= shows a column within the groups of what it interacts with, if there are no more than this.
MOST_SUBGROUPS = 12


class _Grouping(NamedTuple):
    """This is one entry of by=, in the training rows."""

    column: Column
    firsts: Ints  # the first row that has each value, in the order of the values
    is_date: bool


@dataclass(frozen=True, eq=False)
class _AnswerGroups:
    """These are the combinations of the columns of by= that the training rows have."""

    of_row: Ints  # for each of the data's rows; −1 where it is not used or has a gap
    values: tuple[tuple[Value, ...], ...]


@dataclass(frozen=True, eq=False)
class Answering:
    """It answers from the fit that the table comes from, if that has errors for the column in question."""

    data: InMemory
    model: Record
    tabled: Tabled | None
    effects: EffectErrors | None  # if the model has random effects and a table

    def answer(self, question: Question) -> Answer:
        request = request_for(self.model.response, question.scale, question.request)
        (found,), warnings = self._answers(question._replace(request=request), [question.scale])
        warn(*warnings)
        return found

    def stored(self) -> tuple[Answer, ...]:
        """Return what contrast= asks for, and the contrasts that show each spline, on every scale."""
        blueprint = self.model.blueprint
        clause = self.model.spec["contrast"]
        found = {}
        for name in column_names(clause) if clause else ():
            column = predictor_named(blueprint, name.name)
            found[Question(column)] = self._on_every_scale(Question(column))
            if not found[Question(column)]:
                raise DataError(
                    f"The strata of {column} differ only in their risks, so contrast= needs a horizon."
                )
            for by in subgroupings(blueprint, column):
                if len(self._grouping(by).firsts) <= MOST_SUBGROUPS:
                    found[Question(column, by=(by,))] = self._on_every_scale(Question(column, by=(by,)))
        splines = spline_terms(blueprint, terms_of(blueprint, self.model.used_columns))
        if len(splines) > MOST_SPLINES:
            splines = {}
        for column, terms in splines.items():
            # Nobody asked for these, so where they fail the spline's columns are shown as they are.
            with suppress(RegspecError):
                question = Question(column, by=self._modifiers(column, terms))
                answers = found.get(question) or self._on_every_scale(question)
                if answers and not np.isnan(answers[0].table["estimate"]).any():
                    found[question] = [replace(answer, stands_for=tuple(terms)) for answer in answers]
        return tuple(answer for answers in found.values() for answer in answers)

    def _on_every_scale(self, question: Question) -> list[Answer]:
        found = []
        for request, scales in scales_of(self.model.response).items():
            if not (request.type == "link" and self._is_stratum(question.column)):
                found += self._answers(question._replace(request=request), scales)[0]
        return found

    def _is_stratum(self, column: str) -> bool:
        return column in columns_read(self.model.blueprint, self.model.response.conditions)

    def _modifiers(self, column: str, terms: list[int]) -> tuple[str, ...]:
        """Return the columns that a spline interacts with, or raise if they make too many groups to show."""
        blueprint = self.model.blueprint
        variables = [variable for term in terms for variable in blueprint.terms[term]]
        others = tuple(name for name in columns_read(blueprint, variables) if name != column)
        if len(self._groups(others).values) > MOST_LISTED_VALUES:
            raise DataError(f"The spline of {column} has too many groups to show.")
        return others

    def _answers(self, question: Question, scales: list[str]) -> tuple[list[Answer], list[str]]:
        """Return the answer on each of some scales that average the same prediction, and any warnings."""
        blueprint = self.model.blueprint
        column = predictor_named(blueprint, question.column)
        table = self.data.table
        if table.find(column) in map(table.find, filter(table.has, question.by)):
            raise RegspecError(f"{column} is set to each value in every row, so it cannot also be in by=.")
        own_terms = [t for t, term in enumerate(blueprint.terms) if column in columns_read(blueprint, term)]
        if question.request.type == "link" and self._is_stratum(column):
            raise RegspecError(f"Each stratum of {column} has its own baseline, so they have no such ratio.")
        tabled = self.tabled if self.tabled and self.tabled.covers(own_terms) else None
        record = tabled.record if tabled else self.model
        quantity = record.response.quantity(question.request, record.learnt)
        if tabled and not _has_errors(quantity, record):
            tabled = None
            record = replace(record, covariance=None)
        needed = [record.used_columns, *(part.columns for part in (record.span, record.covariance) if part)]
        terms = sorted({*own_terms, *terms_of(blueprint, np.concatenate(needed))})
        if self.data.sample.value.design.imputations is not None:
            terms = list(range(len(blueprint.terms)))  # whose inputs each imputation has

        samples = self._samples(terms, column)
        inputs, weights, counts = next(samples)
        settings = Settings.of(blueprint, column, inputs, counts, question.values)
        if len(settings.values) < 2 and scales != [MEAN]:
            raise RegspecError(f"A contrast needs two values of {column} or more, and there is one.")
        groups = self._groups(question.by)
        _require_few_rows(len(groups.values) * len(settings.values))

        def populations() -> Iterator[Population]:
            yield _grouped(inputs, weights, groups)
            for other, its_weights, _ in samples:
                yield _grouped(other, its_weights, groups)

        effects = self.effects if tabled and self._has_limits(question, MEAN) else None
        with np.errstate(all="ignore"):
            means = averages(
                record, quantity, terms, settings, populations(), len(groups.values), effects is not None
            )
            of_effects = effects.variances_of if effects else None
            tables = []
            for scale in scales:
                df_of = tabled.inference.df_of_each if tabled and self._has_limits(question, scale) else None
                tables.append(
                    figures(record, means, scale, question.request, question.level, df_of, of_effects)
                )
        answers = [
            Answer(column, scale, settings.values, question.by, groups.values, bool(quantity.outputs), own)
            for scale, own in zip(scales, tables, strict=True)
        ]
        warnings = [*quantity.caveats, *_warnings(question, settings, inputs, groups)]
        warnings += _why_missing(column, means.estimate, tables[0]["estimate"])
        return answers, warnings

    def _has_limits(self, question: Question, scale: str) -> bool:
        """Say whether the table's covariance, which lacks the effects of groups, has all that matters."""
        record = self.model
        if record.absorbed:
            cancels = "difference" if record.family.quadratic else "ratio"
            return scale == cancels and question.request == Request()
        groups = [variable for factor in record.blueprint.random for variable in factor.groups]
        find = self.data.table.find
        by = columns_read(record.blueprint, map(self._variable, question.by))
        return {*map(find, columns_read(record.blueprint, groups))}.isdisjoint(map(find, by))

    def _samples(self, terms: list[int], column: str) -> Iterator[tuple[Inputs, Floats, Floats]]:
        """Yield the training rows as each imputation completes them, with their weights and counts."""
        sample = self.data.sample.value
        rows = sample.design
        if isinstance(rows.imputations, DrawnImputations):
            separate = rows.imputations.rows
            for inputs in rows.imputations.completed_inputs():
                yield with_own_column(inputs, column), separate.weights, separate.counts
            return
        blueprint = self.model.blueprint
        inputs = blueprint.read(self.data.table, terms, self.model.read_besides_terms)
        yield with_own_column(used_rows(inputs, sample), column), rows.weights, rows.counts

    def labels(self, column: str) -> pd.Series:
        """Return each row's value of a column as a category, which is missing for an unused row."""
        groups = self._groups((column,))
        names = [f"{value:.10g}" if isinstance(value, float) else value for (value,) in groups.values]
        return pd.Series(pd.Categorical.from_codes(groups.of_row, pd.Index(names)))

    def _variable(self, written: str) -> Variable:
        """Return what an entry of by= means: a column, or else a calculation such as age >= 65."""
        if not self.data.table.has(written):
            with suppress(SpecError):
                calculation = parse_recorded(f"y ~ I({written})").predictors
                if len(column_names(calculation)) and not isinstance(calculation.children[0], Name):
                    return calculation
        return written

    def _grouping(self, written: str) -> _Grouping:
        table = self.data.table
        rows = self.data.sample.value.rows
        variable = self._variable(written)
        is_date = False
        if isinstance(variable, str):
            header = table.find(variable)
            column = take(table.column(header), rows)
            is_date = table.type_of(header, False).kind == "date"
        else:
            readings = readings_of([variable], lambda name: name in CONSTANTS and not table.has(name))
            inputs = Inputs.read(table, {}, readings, None).take(rows)
            scope = inputs.scope(dict(self.model.blueprint.states), np.ones(len(rows)))
            column = scope.finite(variable, excused=scope.lacking(variable))
            if not isinstance(column, Labels):
                column = as_numbers(column, variable)
        return _Grouping(column, first_rows(self.model.blueprint, written, column), is_date)

    def _groups(self, by: tuple[str, ...]) -> _AnswerGroups:
        """Return the groups in the order of the first column's levels, and then of the next one's."""
        table = self.data.table
        rows = self.data.sample.value.rows
        of_row = np.full(table.n_rows, -1)
        if not by:
            of_row[rows] = 0
            return _AnswerGroups(of_row, ((),))
        codes = []
        levels = []
        for name in by:
            column, firsts, is_date = self._grouping(name)
            _require_few_rows(len(firsts))
            keys = column.codes if isinstance(column, Labels) else column
            codes.append(pd.Index(keys[firsts]).get_indexer(pd.Index(keys)))
            levels.append(values_in(take(column, firsts), is_date))
        complete = (np.array(codes) >= 0).all(axis=0)
        if not complete.any():
            raise DataError(f"No training row has a value for {listing(by)}.")
        combinations, which = np.unique(np.array(codes).T[complete], axis=0, return_inverse=True)
        of_row[rows[complete]] = which
        values = (tuple(own[code] for own, code in zip(levels, row, strict=True)) for row in combinations)
        return _AnswerGroups(of_row, tuple(values))


def _has_errors(quantity: Quantity, record: Record) -> bool:
    try:
        quantity.check_limits("confidence", record.covariance, refitted=False)
    except RegspecError:
        return False
    return True


def _grouped(inputs: Inputs, weights: Floats, groups: _AnswerGroups) -> Population:
    numbers = groups.of_row[inputs.rows]
    known = numbers >= 0
    return Population(inputs.where(known), weights[known], numbers[known])


def _require_few_rows(count: int) -> None:
    if count > limits.LIST_LENGTH:
        raise DataError(
            f"The table would have {count:,} rows, above the limit of {limits.LIST_LENGTH:,}. "
            "Give fewer values=, or a by= with fewer levels."
        )


def _warnings(question: Question, settings: Settings, inputs: Inputs, groups: _AnswerGroups) -> Iterator[str]:
    if ungrouped := len(np.unique(inputs.rows[groups.of_row[inputs.rows] < 0])):
        yield f"Left out {counted(ungrouped, 'row')} with no value for {listing(question.by, last='or')}."
    if outside := settings.outside(inputs):
        values = listing(map(value_label, outside), last="or")
        yield f"No training row has {settings.name} as far out as {values}, so there the model is a guess."


def _why_missing(column: str, means: Floats, estimates: Floats) -> Iterator[str]:
    if np.isnan(means).any():
        yield (
            f"Some means are missing, since the model cannot predict every row at each {column}: "
            "no training row had such a combination, or was followed for so long."
        )
    elif np.isnan(estimates).any():
        yield "Some ratios are missing, since their means are 0 or of opposite signs."
