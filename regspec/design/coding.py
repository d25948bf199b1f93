"""The columns of factors, bases and interactions.

formulaic works out each interaction's full-rank coding and multiplies it out. It evaluates the text that
it is given, so it is given none: only prepared columns under the names f0, f1, ..., with numbers for levels.
A main effect is its own columns already, and skips formulaic's milliseconds for each term.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Matrix
from regspec.data.columns import Column, Labels
from regspec.design.terms import Variable
from regspec.errors import DataError
from regspec.language.formulas import arguments
from regspec.language.syntax import Call
from regspec.runtime.caching import cached_property

# A factor's levels, or the number of columns of a basis. A single column of numbers has no shape.
Shape: TypeAlias = tuple[str, ...] | int

# formulaic holds three copies of what it builds, so it is given this many cells at a time.
CELLS_AT_A_TIME = 2**22
# Below this share of non-zero cells, sparse columns are the quicker to build and to solve with.
SPARSE_SHARE = 0.1
_PART = re.compile(r"f(\d+)(?:\[(?:[TS]\.)?(\d+)\])?")


class Coding:
    """Terms go by their position in the formula."""

    def __init__(
        self, terms: Sequence[tuple[Variable, ...]], shapes: Mapping[Variable, Shape], intercept: bool
    ) -> None:
        self._shapes = shapes
        # Those that are more than a single column of numbers.
        self.terms = {at: term for at, term in enumerate(terms) if len(term) > 1 or term[0] in shapes}
        self.interactions = {at: term for at, term in self.terms.items() if len(term) > 1}
        factors = [v for (v, *others) in self.terms.values() if not others and isinstance(shapes[v], tuple)]
        # With no intercept the first factor keeps its baseline, and so does the intercept's work.
        self._with_baseline = factors[0] if factors and not intercept else None
        self._has_constant = intercept or bool(factors)
        self._variables = list(dict.fromkeys(v for term in self.interactions.values() for v in term))
        self._numbers = known = {variable: number for number, variable in enumerate(self._variables)}
        # Whether x is in the formula decides how x:g is coded.
        self._context = {at: term for at, term in enumerate(terms) if term[0] in known} if known else {}

    def __getstate__(self) -> dict[str, Any]:
        """formulaic's terms keep hashes of their names, which are wrong in another process."""
        return {name: value for name, value in vars(self).items() if name != "_structure"}

    def refuse_vast(self, term_count: int) -> None:
        """Judged by an upper bound on the columns, which costs nothing, before formulaic starts on them."""
        shapes = ([self._shapes.get(variable, 1) for variable in term] for term in self.terms.values())
        coded = sum(math.prod(s if isinstance(s, int) else len(s) for s in term) for term in shapes)
        if coded > limits.CODED_COLUMNS or term_count > limits.TERMS:
            raise DataError(
                f"The formula has {term_count:,} terms, with about {coded:,} columns from factors and "
                f"interactions. The limits are {limits.TERMS:,} and {limits.CODED_COLUMNS:,}."
            )

    def cells_in_a_row(self, term: int) -> int:
        """About how many of the term's columns are not 0 in any one row."""
        shapes = {variable: self._shapes.get(variable, 1) for variable in self.terms[term]}
        return math.prod(
            s if isinstance(s, int) else len(s) if _sums_to_zero(v) else 1 for v, s in shapes.items()
        )

    @cached_property
    def names(self) -> dict[int, list[str]]:
        """The names of the columns of each of `terms`."""
        structure = self._structure.structure[self._has_constant :] if self._context else []
        built = dict(zip(self._context, structure, strict=True))
        return {
            at: [self._interaction_name(column, term) for column in built[at].columns]
            if at in self.interactions
            else [self._name(term[0], index) for index in self._indices(term[0])]
            for at, term in self.terms.items()
        }

    def _indices(self, variable: Variable) -> range:
        """The levels or basis columns that a main effect has."""
        shape = self._shapes[variable]
        if isinstance(shape, int):
            return range(shape)
        if variable == self._with_baseline:
            return range(len(shape))
        return range(len(shape) - 1) if _sums_to_zero(variable) else range(1, len(shape))

    def _name(self, variable: Variable, index: int) -> str:
        shape = self._shapes.get(variable, 1)
        return (
            str(variable)
            if shape == 1
            else f"{variable}[{index + 1 if isinstance(shape, int) else shape[index]}]"
        )

    def _interaction_name(self, column: str, term: tuple[Variable, ...]) -> str:
        indices = {self._variables[int(number)]: int(index or 0) for number, index in _PART.findall(column)}
        return ":".join(self._name(variable, indices[variable]) for variable in term if variable in indices)

    def main_effect(self, variable: Variable, value: Column) -> Matrix:
        """Dense or sparse, as suits it."""
        if not isinstance(value, Labels):
            return value.reshape(len(value), -1)
        levels, size = self._indices(variable), len(value.codes)
        if levels.stop < len(value.levels):
            return ((np.array(levels)[:, None] == value.codes) * 1.0 - (value.codes == levels.stop)).T
        if SPARSE_SHARE * len(levels) <= 1:
            return (np.array(levels)[:, None] == value.codes).T.astype(float)
        from scipy.sparse import coo_array

        rows = np.flatnonzero(value.codes >= levels.start)
        return coo_array((np.ones(len(rows)), (rows, value.codes[rows] - levels.start)), (size, len(levels)))

    def interaction_blocks(
        self, terms: Sequence[int], values: Mapping[Variable, Column], size: int
    ) -> Iterator[tuple[slice, Matrix]]:
        """The columns of some interactions, in order, for successive rows: dense or sparse, as suits them."""
        width = sum(len(self.names[term]) for term in terms)
        sparse = sum(map(self.cells_in_a_row, terms)) < SPARSE_SHARE * width
        wanted = self._structure.subset([self._term(term) for term in terms])
        wanted = wanted.update(output="sparse" if sparse else "pandas")
        step = size if sparse else max(CELLS_AT_A_TIME // width, size // 8, 1)
        for start in range(0, size, step):
            rows = slice(start, min(start + step, size))
            block = self._build(wanted, values, rows).__wrapped__
            yield rows, block if sparse else block.to_numpy(float)

    def _term(self, at: int) -> Any:
        from formulaic.parser.types import Factor, Term

        return Term([Factor(f"f{self._numbers[v]}", eval_method="lookup") for v in self._context[at]])

    @cached_property
    def _structure(self) -> Any:
        """formulaic's full-rank coding. It depends on the shapes alone, and is found on one made-up row."""
        from formulaic import ModelSpec, SimpleFormula
        from formulaic.parser.types import Factor, Term

        constant = [Term([Factor("1", eval_method="literal")])] if self._has_constant else []
        formula = SimpleFormula([*constant, *map(self._term, self._context)], _ordering="none")
        row: dict[Variable, Column] = {}
        for variable in self._variables:
            shape = self._shapes.get(variable)
            numbers = np.ones((1, shape) if isinstance(shape, int) else 1)
            row[variable] = Labels(np.zeros(1, int), shape) if isinstance(shape, tuple) else numbers
        unbuilt = ModelSpec(formula, output="numpy", na_action="ignore")
        return self._build(unbuilt, row, slice(0, 1)).model_spec

    def _build(self, structure: Any, values: Mapping[Variable, Column], rows: slice) -> Any:
        from formulaic.materializers import PandasMaterializer
        from formulaic.transforms.contrasts import C, SumContrasts

        def prepared(variable: Variable, value: Column) -> Any:
            if not isinstance(value, Labels):
                return value[rows]
            factor = pd.Categorical.from_codes(value.codes[rows], pd.RangeIndex(len(value.levels)))
            return C(pd.Series(factor), SumContrasts()) if _sums_to_zero(variable) else factor

        columns = {
            f"f{self._numbers[v]}": prepared(v, value) for v, value in values.items() if v in self._numbers
        }
        frame = pd.DataFrame(index=range(rows.stop - rows.start))
        return PandasMaterializer(frame, context=columns).get_model_matrix(structure)


def _sums_to_zero(variable: Variable) -> bool:
    """Whether a factor's last level is coded as minus all the others."""
    return isinstance(variable, Call) and str(arguments(variable)["contr"]) == "contr.sum"
