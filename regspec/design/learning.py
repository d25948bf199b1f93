"""A spec and a table to the analysis sample, and the blueprint that repeats its columns on new rows."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Matrix
from regspec.data.columns import Column, Labels
from regspec.data.table import Table
from regspec.design.bases import State
from regspec.design.blueprint import Blueprint, Source, value_of
from regspec.design.coding import SPARSE_SHARE, Shape
from regspec.design.eligibility import eligible, weights_of
from regspec.design.formula import Formula, resolve
from regspec.design.inputs import Inputs, loose_variables, readings_of
from regspec.design.matrix import dense_matrix, sparse_matrix, standardise
from regspec.design.memory import require_memory
from regspec.design.response import learn_response
from regspec.design.terms import Variable, margins
from regspec.errors import DataError, listing
from regspec.language.spec import Spec
from regspec.problem.design import Model
from regspec.problem.families import FAMILIES
from regspec.problem.layout import Layout
from regspec.problem.rows import Rows
from regspec.problem.sample import Grouping, Sample

# A design of fewer cells is quick to solve dense, however many of them are 0.
LEAST_SPARSE_CELLS = 2**20


@dataclass(frozen=True)
class Prepared:
    blueprint: Blueprint
    sample: Sample
    notes: list[str]


def prepare(spec: Spec, table: Table) -> Prepared:
    formula = resolve(spec, table)
    inputs, dropped = eligible(spec, formula, read_inputs(spec, formula, table))
    if not len(inputs.rows):
        raise DataError(" ".join(["No rows are left to fit.", *dropped]))
    counts, relative = weights_of(spec, inputs)
    blueprint, values, constant = learn(spec, formula, inputs, counts)
    x = _matrix(blueprint, inputs, values, may_be_sparse=spec.method_clause == "penalty")
    model = Model(
        FAMILIES[blueprint.response.family.name],
        layout_of(blueprint, formula),
        *standardise(x, formula.intercept),
    )
    scope = inputs.scope(blueprint.states)
    y, trials = blueprint.response.values(scope)
    design = Rows(model, x, y, blueprint.offset(scope), counts, relative, trials)
    groupings = {
        name: Grouping(labels.codes, labels.levels) for name, labels in _groupings(spec, inputs).items()
    }
    sample = Sample(design, inputs.rows, groupings, spec["cluster"] and spec["cluster"].name)
    return Prepared(
        blueprint, sample, [*table.notes, *formula.notes, *dropped, *constant, *_assumed(spec, blueprint)]
    )


def _assumed(spec: Spec, blueprint: Blueprint) -> list[str]:
    response = blueprint.response
    if spec["family"] or not response.outcomes:
        return []
    return [
        f"{response.expr} has two values, so the family is binomial, with event {response.family['event']}."
    ]


def read_inputs(spec: Spec, formula: Formula, table: Table) -> Inputs:
    headers = formula.headers
    numbers = table.plain | table.sparse if table.sparse else table.plain
    lone = (term[0] for term in formula.terms if len(term) == 1 and isinstance(term[0], str))
    blocked = {name: header for name in lone if (header := headers.get(name, name)) in numbers}
    others = [formula.response, *loose_variables(formula.terms, blocked), *formula.offsets]
    others += filter(None, (formula.condition, spec.weight_column))
    readings = readings_of(others, constant=lambda name: name not in headers)
    readings += [(name.name, True) for name in (spec["cluster"], *spec.split_columns) if name]

    def column(name: str, written: bool) -> Column:
        header = headers[name] if name in headers else table.find(name)
        return table.labels(header) if written else table.column(header)

    return Inputs.read(table, blocked, readings, column)


def _groupings(spec: Spec, inputs: Inputs) -> dict[str, Labels]:
    columns = {
        name.name: inputs.columns[name.name, True] for name in (spec["cluster"], *spec.split_columns) if name
    }
    return {name: column for name, column in columns.items() if isinstance(column, Labels)}


def learn(
    spec: Spec, formula: Formula, inputs: Inputs, counts: Floats
) -> tuple[Blueprint, dict[Variable, Column], list[str]]:
    """The blueprint, the values of its variables in these rows, and a note of factors with one level."""
    states: dict[str, State] = {}
    scope = inputs.scope(states, counts)
    response = learn_response(formula.response, spec["family"], scope)
    blocked = {name: name for block in inputs.blocks for name in block.names}
    values = {variable: value_of(variable, scope) for variable in loose_variables(formula.terms, blocked)}
    for offset in formula.offsets:
        scope.finite(offset)
    shapes: dict[Variable, Shape] = {}
    for variable, value in values.items():
        if isinstance(value, Labels):
            shapes[variable] = tuple(value.levels[code] for code in np.flatnonzero(np.bincount(value.codes)))
        elif value.ndim > 1:
            shapes[variable] = value.shape[1]
    constant = [
        variable for variable, shape in shapes.items() if isinstance(shape, tuple) and len(shape) == 1
    ]
    terms = (
        [term for term in formula.terms if not any(v in constant for v in term)]
        if constant
        else formula.terms
    )
    blueprint = Blueprint(
        response,
        terms,
        formula.intercept,
        formula.offsets,
        *_sources(spec, formula, inputs),
        shapes,
        states,
        unseen_as_baseline=spec["unseen"].name == "baseline",
    )
    values = {variable: blueprint.shaped(variable, value, scope) for variable, value in values.items()}
    return (
        blueprint,
        values,
        [f"Left out {listing(constant)}: one level in the rows used."] if constant else [],
    )


def _sources(
    spec: Spec, formula: Formula, inputs: Inputs
) -> tuple[dict[tuple[str, bool], Source], Source | None]:
    """Levels are kept for the model's own columns only: those of cluster= identify people."""
    table, headers = inputs.table, formula.headers
    blocked = {name: name for block in inputs.blocks for name in block.names}
    used = [formula.response, *loose_variables(formula.terms, blocked), *formula.offsets]
    used += filter(None, [spec.weight_column])
    sources = {}
    for name, written in dict.fromkeys(readings_of(used, constant=lambda name: name not in headers)):
        column = inputs.columns[name, written]
        levels = column.levels if isinstance(column, Labels) else ()
        sources[name, written] = Source(table.type_of(headers.get(name, name), written), levels)
    first = next(iter(blocked), None)
    return sources, None if first is None else Source(table.type_of(headers.get(first, first)))


def layout_of(blueprint: Blueprint, formula: Formula) -> Layout:
    needs = margins(list(blueprint.terms))
    kept = np.zeros(len(blueprint.terms), bool)
    for at, term in enumerate(blueprint.terms) if formula.kept else ():
        if term in formula.kept:
            kept[[at, *needs.get(at, ())]] = True
    return Layout(
        blueprint.term_names, blueprint.column_names, blueprint.starts, needs, kept, formula.intercept
    )


def _matrix(
    blueprint: Blueprint, inputs: Inputs, values: dict[Variable, Column], may_be_sparse: bool
) -> Matrix:
    coding, size = blueprint.coding, len(inputs.rows)
    singles = len(blueprint.terms) - len(coding.terms)
    most_columns = singles + sum(map(coding.most_columns, coding.terms))
    stored = size * (singles + sum(map(coding.cells_in_a_row, coding.terms)))
    stored -= sum(size * len(block.names) - block.matrix.nnz for block in inputs.blocks if block.sparse)
    cells = size * most_columns
    sparse = may_be_sparse and cells > LEAST_SPARSE_CELLS and stored < SPARSE_SHARE * cells
    # A sparse cell also takes a row number, and is sorted into place.
    require_memory(size, most_columns, 2 * stored if sparse else cells)
    shape = (size, int(blueprint.starts[-1]))
    pieces = blueprint.pieces(inputs, values, range(len(blueprint.terms)))
    if sparse:
        return sparse_matrix(pieces, shape)
    return dense_matrix(pieces, shape, inputs.blocks[0].matrix if inputs.blocks else None)
