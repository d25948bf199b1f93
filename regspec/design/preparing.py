"""A spec and a table give the analysis sample, and the blueprint that repeats its columns on new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from regspec.arrays import Matrix
from regspec.data.columns import Column, Labels
from regspec.data.table import Table
from regspec.design.absorbed import absorbed_labels, with_absorbed
from regspec.design.bases import State
from regspec.design.blueprint import Blueprint
from regspec.design.coding import SPARSE_SHARE
from regspec.design.eligibility import eligible, essentials, weights_of
from regspec.design.formula import Formula, resolve
from regspec.design.inputs import Inputs, loose_variables, readings_of
from regspec.design.learning import learn
from regspec.design.matrix import dense_matrix, sparse_matrix, standardise
from regspec.design.panels import panel_arguments, panel_notes
from regspec.design.relearning import learning_from_the_past
from regspec.design.sampling import require_declared_weights, sampling_of
from regspec.design.sources import Reading, Source, Sources
from regspec.design.terms import Variable
from regspec.language.spec import Spec
from regspec.language.words.missing import fills
from regspec.problem.design import Model
from regspec.problem.rows import Rows
from regspec.problem.sample import Grouping, Sample
from regspec.problem.units import is_nested
from regspec.runtime.memory import require_memory

# A design of fewer cells is quick to solve dense, however many of them are 0.
LEAST_SPARSE_CELLS = 2**20


@dataclass(frozen=True)
class Prepared:
    blueprint: Blueprint
    sample: Sample
    notes: list[str]
    missing: Mapping[str, int]  # cells by column, among the rows that meet rows=
    imputed: bool  # whether any gap was filled
    absorbed_levels: Mapping[str, tuple[str, ...]]  # by factor


def prepare(spec: Spec, table: Table) -> Prepared:
    formula = resolve(spec, table, table.excluded)
    inputs = read_inputs(spec, formula, table)
    every_row = inputs.without_predictors()
    inputs, exclusions = eligible(spec, formula, inputs)
    exclusions.require_rows(formula, len(inputs.rows))
    sources = _sources(inputs)
    filling = None
    imputer = None
    states: dict[str, State] = {}
    if fills(spec):
        from regspec.design.filling import Filling

        filling = Filling(spec, formula, inputs)
        inputs, imputer, states = filling.start()
    learned = learn(spec, formula, inputs, every_row, sources, states, imputer)
    blueprint = learned.blueprint
    may_be_sparse = spec.method_clause in ("penalty", None) and not spec.firth and not learned.blocks
    counts = weights_of(spec, inputs)[0]
    absorbed = absorbed_labels(spec, inputs.scope(blueprint.states, counts))
    x = design_matrix(blueprint, inputs, learned.values, may_be_sparse and not absorbed)
    centre, unit = standardise(x, formula.intercept, counts)
    model = Model(blueprint.response.family, learned.layout, centre, unit, blueprint.response)
    rows = rows_of(spec, blueprint, model, inputs, x)
    if learned.blocks:
        rows = replace(rows, blocks=learned.blocks)
    if absorbed:
        rows = with_absorbed(rows, absorbed)
    require_declared_weights(spec, rows)
    sample_notes = blueprint.response.check_sample(rows)
    rows, learnt_notes = blueprint.response.given_predictors(rows)
    filled = filling.finish(blueprint, rows) if filling else None
    if filled:
        rows = filled.rows
    elif rows.sampling.ordered:
        rows = learning_from_the_past(blueprint, inputs, rows)
    if nested := _nested(learned.values, rows):
        rows = replace(rows, sampling=replace(rows.sampling, nested_factors=nested))
    cluster = spec["cluster"] and spec["cluster"].name
    sample = Sample(rows, inputs.rows, groupings_of(spec, inputs), cluster)
    notes = [*table.notes, *formula.notes, *exclusions.notes(formula), *(filled.notes if filled else ())]
    return Prepared(
        blueprint,
        sample,
        notes=[*notes, *learned.notes, *sample_notes, *learnt_notes, *panel_notes(spec)],
        missing=dict(exclusions.cells.most_common()),
        imputed=filled is not None,
        absorbed_levels={name: labels.levels for name, labels in absorbed.items()},
    )


def _nested(values: Mapping[Variable, Column], rows: Rows) -> tuple[str, ...]:
    """Return the names of the factors whose levels each lie within one cluster."""
    clusters = rows.sampling.clusters
    if clusters is None:
        return ()
    factors = ((variable, value) for variable, value in values.items() if isinstance(value, Labels))
    return tuple(str(variable) for variable, factor in factors if is_nested(factor.codes, clusters))


def readings_in(spec: Spec, formula: Formula, blocked: Mapping[str, str]) -> list[Reading]:
    """Return every column that the spec uses, but for those that are read in a block."""
    variables = [*essentials(spec, formula), *loose_variables(formula.terms, blocked), *formula.auxiliary]
    variables += filter(None, [formula.condition])
    variables += formula.random_slopes
    variables += panel_arguments(spec)
    return list(dict.fromkeys(readings_of(variables, lambda name: name not in formula.headers)))


def read_inputs(spec: Spec, formula: Formula, table: Table, sources: Sources | None = None) -> Inputs:
    """Columns are read for what they hold or, in a part of larger data, as its `sources` say."""
    numbers = table.plain | table.sparse if table.sparse else table.plain
    lone = (term[0] for term in formula.terms if len(term) == 1 and isinstance(term[0], str))
    blocked = {name: header for name in lone if (header := formula.headers.get(name, name)) in numbers}
    if sources:
        blocked = {name: header for name, header in blocked.items() if sources.is_plain(name)}
    return Inputs.read(table, blocked, readings_in(spec, formula, blocked), sources)


def _sources(inputs: Inputs) -> Sources:
    table = inputs.table
    named = {}
    for (name, written), column in inputs.columns.items():
        named[name, written] = Source.of(table.type_of(table.find(name), written), column)
    return Sources(named, table.plain_type, table.na)


def groupings_of(spec: Spec, inputs: Inputs) -> dict[str, Grouping]:
    names = (name.name for name in (spec["cluster"], *spec.split_columns) if name)
    columns = ((name, inputs.columns[name, True]) for name in names)
    return {
        name: Grouping(found.codes, found.marks()) for name, found in columns if isinstance(found, Labels)
    }


def rows_of(spec: Spec, blueprint: Blueprint, model: Model, inputs: Inputs, x: Matrix) -> Rows:
    scope = inputs.scope(blueprint.states)
    y, counts, relative, trials, follow_up = blueprint.response.values(scope, *weights_of(spec, inputs))
    sampling = sampling_of(spec, inputs, scope, relative)
    return Rows(model, x, y, blueprint.offset(scope), counts, relative, trials, follow_up, sampling)


def design_matrix(
    blueprint: Blueprint, inputs: Inputs, values: Mapping[Variable, Column], may_be_sparse: bool
) -> Matrix:
    """Return the matrix in original units. It may take over the memory of the inputs' block."""
    coding = blueprint.coding
    size = len(inputs.rows)
    shape = (size, int(blueprint.starts[-1]))
    cells = size * shape[1]
    plain_columns = len(blueprint.terms) - len(coding.terms)
    stored = size * (plain_columns + sum(map(coding.cells_in_a_row, coding.terms)))
    stored -= sum(size * len(block.names) - block.matrix.nnz for block in inputs.blocks if block.sparse)
    sparse = may_be_sparse and cells > LEAST_SPARSE_CELLS and stored < SPARSE_SHARE * cells
    # A sparse cell also takes a row number, and is sorted into place.
    require_memory(*shape, 2 * stored if sparse else cells)
    pieces = blueprint.columns(inputs, values, range(len(blueprint.terms)))
    if sparse:
        return sparse_matrix(pieces, shape)
    return dense_matrix(pieces, shape, inputs.blocks[0].matrix if inputs.blocks else None)
