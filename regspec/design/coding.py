"""This codes factors, bases and interactions as columns.

A term is one or more products of its variables, row by row, in which each factor has either contrasts or
all its levels. Where the formula lacks a margin, formulaic works out which products give full rank. It
evaluates the text that it is given, so it is given none: only made-up columns named f0, f1, ...
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Floats, Ints, Matrix
from regspec.data.columns import Column, Labels
from regspec.design.terms import Variable, absorbed_margins, curve_of
from regspec.errors import DataError
from regspec.language.bases import is_smooth
from regspec.language.formulas import arguments
from regspec.language.syntax import Call
from regspec.runtime.caching import cached_property

# A factor's levels, or the number of columns of a basis. A single column of numbers has no shape.
Shape: TypeAlias = tuple[str, ...] | int

# Below this share of non-zero cells, sparse columns are the quicker to build and to solve with.
SPARSE_SHARE = 0.1
_NAMED = re.compile(r"f(\d+)(\[T)?")


class Side(NamedTuple):
    """A side is one variable of a product."""

    variable: Variable
    indices: range  # of the levels or basis columns that it has there


class Coding:
    """This gives each term its columns and their names. Terms go by their position in the formula."""

    def __init__(
        self, terms: Sequence[tuple[Variable, ...]], shapes: Mapping[Variable, Shape], intercept: bool
    ) -> None:
        self._every_term = terms
        self._shapes = shapes
        self._intercept = intercept
        # Those that are more than a single column of numbers. Interactions come last.
        simple = not shapes and (not terms or len(terms[-1]) == 1)
        numbered = () if simple else enumerate(terms)
        self.terms = {at: term for at, term in numbered if len(term) > 1 or term[0] in shapes}

    def refuse_vast(self, term_count: int) -> None:
        """Raise if the formula has too many terms or columns, judged by an upper bound that costs nothing."""
        coded = sum(math.prod(map(self._width, term)) for term in self.terms.values())
        if coded > limits.CODED_COLUMNS or term_count > limits.TERMS:
            raise DataError(
                f"The formula has {term_count:,} terms, with about {coded:,} columns from factors and "
                f"interactions. The limits are {limits.TERMS:,} and {limits.CODED_COLUMNS:,}."
            )

    def cells_in_a_row(self, term: int) -> int:
        """Return about how many of the term's columns are not 0 in any one row."""
        return sum(
            math.prod(len(side.indices) for side in sides if not self.is_indicator(side))
            for sides in self.products[term]
        )

    @cached_property
    def names(self) -> dict[int, list[str]]:
        """Return the names of the columns of each of `terms`. In a product the first side varies fastest."""
        names: dict[int, list[str]] = {}
        for at, products in self.products.items():
            names[at] = []
            for sides in products:
                slowest_first = product(*map(self._names, reversed(sides)))
                names[at] += [":".join(reversed(parts)) for parts in slowest_first]
        return names

    def _width(self, variable: Variable) -> int:
        """Return the number of a variable's levels or columns."""
        shape = self._shapes.get(variable, 1)
        return shape if isinstance(shape, int) else len(shape)

    def _names(self, side: Side) -> list[str]:
        name = str(side.variable)
        shape = self._shapes.get(side.variable, 1)
        if shape == 1:
            return [name]
        if isinstance(shape, int):
            return [f"{name}[{at + 1}]" for at in side.indices]
        return [f"{name}[{shape[at]}]" for at in side.indices]

    def columns(self, term: int, values: Mapping[Variable, Column], size: int) -> Iterator[Matrix]:
        """Return the columns of each of the term's products in turn: dense or sparse, as suits it."""
        for sides in self.products[term]:
            if len(sides) == 1 and not isinstance(basis := values[sides[0].variable], Labels):
                yield _numbers(basis)
                continue
            # Each row's cells that may not be 0 are at `places`, moved along by the levels that the row has.
            cells = np.ones((size, 1))
            places = np.zeros(1, int)
            shift = np.zeros(size, int)
            width = 1
            for side in sides:
                value = values[side.variable]
                indices = side.indices
                if isinstance(value, Labels) and self.is_indicator(side):
                    cells = cells * (value.codes >= indices.start)[:, None]
                    shift += width * np.maximum(value.codes - indices.start, 0)
                else:
                    cells = (_numbers(value)[:, :, None] * cells[:, None]).reshape(size, -1)
                    places = (width * np.arange(len(indices))[:, None] + places).ravel()
                width *= len(indices)
            if len(sides) > 1 and not np.isfinite(cells).all():
                raise DataError("An interaction is too large to be held as a number. Rescale its columns.")
            yield cells if len(places) == width else _scattered(cells, shift[:, None] + places, width)

    def _is_factor(self, variable: Variable) -> bool:
        return isinstance(self._shapes.get(variable), tuple)

    def is_indicator(self, side: Side) -> bool:
        """Say whether at most one of its columns is 1 in a row, and the others 0."""
        shape = self._shapes.get(side.variable)
        return isinstance(shape, tuple) and side.indices.stop == len(shape)

    def _side(self, variable: Variable, contrasts: bool) -> Side:
        width = self._width(variable)
        if not (contrasts and self._is_factor(variable)):
            return Side(variable, range(width))
        if isinstance(variable, Call) and str(arguments(variable)["contr"]) == "contr.sum":
            return Side(variable, range(width - 1))
        return Side(variable, range(1, width))

    @cached_property
    def products(self) -> dict[int, list[list[Side]]]:
        """Return the products that make up each of `terms`."""
        factors = [term for term in self.terms.values() if len(term) == 1 and self._is_factor(term[0])]
        # With no intercept the first factor keeps its baseline, and so does the intercept's work.
        with_baseline = factors[0] if factors and not self._intercept else None
        found = {}
        crossed = {}
        for at, term in self.terms.items():
            if curve_of(term):
                # Under by=, every level has a curve, and the columns of each curve lie together.
                in_order = sorted(term, key=is_smooth, reverse=True)
                found[at] = [[self._side(variable, contrasts=False) for variable in in_order]]
                continue
            found[at] = [[self._side(variable, contrasts=term != with_baseline) for variable in term]]
            if len(term) > 1 and any(map(self._is_factor, term)):
                crossed[at] = term
        if lacking := self._lacking_margins(crossed):
            found |= self._full_rank(lacking, constant=self._intercept or bool(factors))
        return found

    def _lacking_margins(self, crossed: dict[int, tuple[Variable, ...]]) -> dict[int, tuple[Variable, ...]]:
        """Return the interactions that, without one of their factors, are no term of the formula."""
        if not crossed:
            return {}
        present = {*self._every_term, *absorbed_margins(crossed.values())}
        lacking = {}
        for at, term in crossed.items():
            for place, variable in enumerate(term):
                if self._is_factor(variable) and term[:place] + term[place + 1 :] not in present:
                    lacking[at] = term
        return lacking

    def _full_rank(
        self, wanted: dict[int, tuple[Variable, ...]], constant: bool
    ) -> dict[int, list[list[Side]]]:
        """Return the products that give these terms full rank.

        They do not depend on how many levels there are, so formulaic finds them on one row, with two levels.
        """
        from formulaic import ModelSpec, SimpleFormula
        from formulaic.parser.types import Factor, Term

        # Only terms with the same numbers can share a column with these, as x:h does with x:g.
        numbers = [frozenset(v for v in term if not self._is_factor(v)) for term in self._every_term]
        shared = {numbers[at] for at in wanted}
        context = {at: term for at, term in enumerate(self._every_term) if numbers[at] in shared}
        variables = list(dict.fromkeys(variable for term in context.values() for variable in term))
        names = {variable: f"f{number}" for number, variable in enumerate(variables)}
        factor = pd.Categorical.from_codes([0], pd.RangeIndex(2))
        row = pd.DataFrame({name: factor if self._is_factor(v) else [1.0] for v, name in names.items()})
        absorbed = absorbed_margins(context.values())
        terms = [Term([Factor("1", eval_method="literal")])] if constant else []
        for term in [*absorbed, *context.values()]:
            terms.append(Term([Factor(names[variable], eval_method="lookup") for variable in term]))
        built = ModelSpec(SimpleFormula(terms, _ordering="none"), output="numpy").get_model_matrix(row)
        found = {}
        for at, term in zip(context, built.model_spec.structure[-len(context) :], strict=True):
            if at in wanted:
                products = dict.fromkeys(tuple(_NAMED.findall(column)) for column in term.columns)
                found[at] = [
                    [self._side(variables[int(number)], contrasts=bool(mark)) for number, mark in sides]
                    for sides in products
                ]
        return found


def _numbers(value: Column) -> Floats:
    """Return a basis's columns, or a factor's contrasts in which the last level is minus all the others."""
    if not isinstance(value, Labels):
        return value.reshape(len(value), -1)
    codes = value.codes[:, None]
    last = len(value.levels) - 1
    return np.where(codes == last, -1.0, codes == np.arange(last))


def _scattered(cells: Floats, places: Ints, width: int) -> Matrix:
    if cells.shape[1] >= SPARSE_SHARE * width:
        columns = np.zeros((len(cells), width), order="F")
        np.put_along_axis(columns, places, cells, axis=1)
        return columns
    from scipy.sparse import coo_array

    rows, which = np.nonzero(cells)
    return coo_array((cells[rows, which], (rows, places[rows, which])), (len(cells), width))
