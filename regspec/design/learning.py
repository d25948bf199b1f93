"""Before any fitting, a model learns its family, its levels and its transforms' states from the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Ints
from regspec.data.columns import Column, Labels
from regspec.design.bases import State
from regspec.design.blueprint import Blueprint, value_of
from regspec.design.coding import Shape
from regspec.design.eligibility import weights_of
from regspec.design.formula import Formula
from regspec.design.imputation import Imputer
from regspec.design.inputs import Inputs, loose_variables, readings_of
from regspec.design.panels import panel_arguments
from regspec.design.random import learn_factors, require_replicates
from regspec.design.sources import Sources
from regspec.design.terms import Variable, margins, with_stand_ins
from regspec.design.unseen import level_shares, level_weights
from regspec.errors import SpecError, listing
from regspec.language.bases import is_smooth
from regspec.language.formulas import arguments
from regspec.language.spec import Spec
from regspec.language.words.absorb import absorbed_factors
from regspec.problem.blocks import Block
from regspec.problem.layout import Layout
from regspec.responses.catalogue import learn_response
from regspec.responses.reading import TrainingData


@dataclass(frozen=True)
class Learned:
    blueprint: Blueprint
    layout: Layout
    values: Mapping[Variable, Column]  # of the variables, in the rows that were learned from
    notes: list[str]
    blocks: tuple[Block, ...] = ()


def learn(
    spec: Spec,
    formula: Formula,
    inputs: Inputs,
    every_row: Inputs,
    sources: Sources,
    states: dict[str, State],
    imputer: Imputer | None = None,
) -> Learned:
    """Learn from `inputs`, which are the rows used. Transforms that have no entry in `states` get one."""
    scope = inputs.scope(states, weights_of(spec, inputs)[0])
    data = TrainingData(spec, formula.strata, scope, every_row.scope(states))
    response, notes = learn_response(formula.response, data)
    response.check_formula([*formula.terms, tuple(formula.offsets)], formula.intercept)
    variables = loose_variables(formula.terms, inputs.blocked)
    values = {variable: value_of(variable, scope) for variable in variables}
    for offset in formula.offsets:
        scope.finite(offset)
    shapes = {variable: shape for variable, value in values.items() if (shape := _shape(value))}
    notes += _knot_notes(shapes)
    terms = formula.terms
    constant = [
        variable for variable, shape in shapes.items() if isinstance(shape, tuple) and len(shape) == 1
    ]
    if constant:
        terms = [term for term in terms if not any(variable in constant for variable in term)]
        notes.append(f"Left out {listing(constant)}: constant in the rows used.")
    # The labels of other columns are not kept: those of cluster= identify people.
    used = [*response.variables, *variables, *formula.offsets, *filter(None, [spec.weight_column])]
    used += [*formula.groups, *formula.random_slopes]
    used += absorbed_factors(spec).values()
    used += panel_arguments(spec)
    sources = sources.only(readings_of(used, sources.is_constant))
    baseline = spec["unseen"].name == "baseline"
    blueprint = Blueprint(
        response, terms, formula.intercept, formula.offsets, sources, shapes, states, baseline, imputer
    )
    values = {variable: blueprint.shaped(variable, value, scope) for variable, value in values.items()}
    if spec["unseen"].name == "average":
        weights = level_weights(values, np.multiply(*weights_of(spec, inputs)))
        blueprint = replace(blueprint, level_shares=level_shares(weights, shapes))
    blueprint.coding.refuse_vast(len(terms))
    blocks: tuple[Block, ...] = ()
    if formula.random:
        factors, blocks = learn_factors(formula.random, scope, _shape)
        blueprint = replace(blueprint, random=factors)
        if response.family.quadratic:
            require_replicates(factors, blocks, weights_of(spec, inputs)[0])
    return Learned(blueprint, _layout(blueprint, formula, bool(spec["select"])), values, notes, blocks)


def _shape(value: Column) -> Shape | None:
    if isinstance(value, Labels):
        return tuple(value.levels[code] for code in np.flatnonzero(value.counts()))
    return value.shape[1] if value.ndim > 1 else None


def _layout(blueprint: Blueprint, formula: Formula, selecting: bool) -> Layout:
    needs = margins(list(blueprint.terms))
    for curve, line in blueprint.smooths.items():
        needs[curve] = tuple(sorted({line, *needs.get(line, ())}))
    labelled = {variable for variable, shape in blueprint.shapes.items() if isinstance(shape, tuple)}
    if selecting and labelled:
        needs = with_stand_ins(needs, list(blueprint.terms), labelled, formula.intercept)
    kept = np.zeros(len(blueprint.terms), bool)
    if formula.kept:
        for at, term in enumerate(blueprint.terms):
            if term in formula.kept:
                kept[[at, *needs.get(at, ())]] = True
    factors = None
    if formula.factors:
        factors = np.array([formula.factors.get(term, 1.0) for term in blueprint.terms])
        kept |= factors == 0
    crossed = None
    if labelled:
        crossed = np.array([len(term) if labelled.issuperset(term) else 0 for term in blueprint.terms])
    return Layout(
        blueprint.term_names,
        blueprint.column_names,
        blueprint.starts,
        needs,
        kept,
        formula.intercept,
        _signs(blueprint, formula),
        factors,
        crossed,
        curves=_curves(blueprint),
    )


def _signs(blueprint: Blueprint, formula: Formula) -> Ints | None:
    """Return the sign that positive= or negative= gives each term, or None if neither is written."""
    if not formula.signs:
        return None
    signs = np.array([formula.signs.get(term, 0) for term in blueprint.terms])
    for curve, line in blueprint.smooths.items():
        if signs[curve] or signs[line]:
            name = blueprint.term_names[curve]
            raise SpecError(f"{name} may rise and fall, so positive= and negative= cannot apply to it.")
    return signs


def _curves(blueprint: Blueprint) -> tuple[Ints, ...]:
    """Return the columns of each curve. Under by=, a term has a curve for each level."""
    curves = []
    for term in blueprint.smooths:
        ((basis, *_),) = blueprint.coding.products[term]
        columns = np.arange(blueprint.starts[term], blueprint.starts[term + 1])
        curves += list(columns.reshape(-1, len(basis.indices)))
    return tuple(curves)


def _knot_notes(shapes: Mapping[Variable, Shape]) -> list[str]:
    """A smooth has a column for each knot, but for the two that its level and its line stand for."""
    return [
        f"{variable} has {shape + 2} knots, since its column has only that many distinct values."
        for variable, shape in shapes.items()
        if is_smooth(variable) and isinstance(shape, int) and shape + 2 < arguments(variable)["k"]
    ]
