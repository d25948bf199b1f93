"""This fills the analysis sample's gaps, under missing=impute and missing=multiple."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.data.columns import Labels
from regspec.design.aliases import Alias, blank, broken_aliases
from regspec.design.bases import State
from regspec.design.blueprint import Blueprint
from regspec.design.eligibility import weights_of
from regspec.design.formula import AS_WRITTEN, Formula, reads
from regspec.design.imputation import Imputer, learn_imputer
from regspec.design.inputs import Inputs, as_expr, by_column, loose_variables, readings_of
from regspec.design.multiple.columns import Roles
from regspec.design.predictors import Predictors
from regspec.design.relearning import Gaps, Rebuilder, Relearner
from regspec.design.sources import Reading
from regspec.design.terms import Variable
from regspec.errors import DataError, counted, listing
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Chain, Expr, Name
from regspec.language.values import whole
from regspec.problem.rows import Rows
from regspec.responses.catalogue import learn_response
from regspec.responses.reading import TrainingData
from regspec.runtime.caching import cached_property

# Functions that only arrange a factor's levels, so that one more is no trouble, and those that number them.
_ARRANGING = {*AS_WRITTEN, "relevel", "addNA", "interaction", "c"}
_NUMBERING = {"as.numeric", "as.integer", "as.Date", "ordered"}
# Functions that take any number.
_UNBOUNDED = {"I", "abs", "poly", "scale", "ns", "rcs", "s", "pmin", "pmax", "mean", "median", "sd", "is.na"}
# Functions that take any positive number.
_OF_POSITIVES = {"log", "log2", "log10", "log1p", "sqrt"}
# A factor's gaps become a level of their own only if there are at least this many,
LEAST_GAPS_FOR_A_LEVEL = 10
# and if so many rows have no more than this chance of lacking an outcome, which would separate the fit.
SEPARATION_RISK = 0.01


@dataclass(frozen=True)
class Filled:
    """This is the analysis sample once its gaps are filled.

    Under multiple, `rows` is the first imputation.
    """

    rows: Rows
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Filling:
    """This fills one sample in two steps: `start` before the blueprint is learnt, and `finish` after."""

    spec: Spec
    formula: Formula
    inputs: Inputs  # with their gaps

    def start(self) -> tuple[Inputs, Imputer | None, dict[str, State]]:
        """Return complete inputs to learn the blueprint from, and the imputer and states for it to hold."""
        predictors = self._predictors
        counts = weights_of(self.spec, self.inputs)[0]
        if empty := predictors.empty():
            raise DataError(
                f"{empty[0]} has no value in the rows used, so it cannot be imputed. Leave it out."
            )
        imputer = self._learn(predictors, counts)
        if not self._gap_counts:
            return self.inputs, imputer, {}
        scope = self.inputs.scope({}, counts)
        if not self._once:
            # All imputations must have the same columns, so transforms learn from the observed values.
            for variable in map(as_expr, self._variables):
                scope.finite(variable, scope.lacking(variable))
        return imputer.filled(predictors).put_in(self.inputs), imputer, scope.states

    def finish(self, blueprint: Blueprint, rows: Rows) -> Filled | None:
        """Complete the rows that `start` led to, and let each training set fill them for itself.

        Return None if they had no gaps.
        """
        if not self._gap_counts:
            return None
        term_gaps = self._term_gaps(blueprint)
        aliases = self._aliases(blueprint, rows, term_gaps)
        blanked = tuple(alias.column for alias in aliases)
        blank(rows.source, blanked)
        rows = replace(rows, model=replace(rows.model, layout=replace(rows.layout, blanked=blanked)))
        notes = [self._note(), *_alias_notes(blueprint, aliases)]
        rebuild = Rebuilder(blueprint, rows.model, rows.sparse)
        relearn = Relearner(rebuild, self.inputs, Gaps(self._predictors, self._learn))
        if self._once:
            return Filled(replace(rows, relearn=relearn), notes)

        from regspec.design.multiple.drawing import Drawer

        incomplete = np.logical_or.reduce(list(term_gaps.values()))
        predictors = Predictors.of(self.inputs, self._readings([*self._variables, *self.formula.auxiliary]))
        if empty := predictors.empty():
            raise DataError(f"{empty[0]} has no value in the rows used. Leave it out of using=.")
        roles = self._roles(blueprint, aliases)
        times = self.spec["missing"]["times"]
        drawer = Drawer(rebuild, self.inputs, predictors, incomplete, roles, times, self.spec["seed"])
        imputations = drawer(rows, rows.positions, blueprint.states)
        first = imputations[0].take(np.searchsorted(imputations.origin, rows.positions))
        relearn = replace(relearn, draw=drawer)
        return Filled(
            replace(rows, source=first.x, blocks=first.blocks, relearn=relearn, imputations=imputations),
            notes,
        )

    def _learn(self, predictors: Predictors, counts: Floats) -> Imputer:
        """Learn a single imputation from the rows whose count is not 0."""
        if not self._once:
            return learn_imputer(predictors, counts, "regression", self._calculated)
        by = self.spec["missing"]["by"].name
        return learn_imputer(predictors, counts, by, self._calculated, self._least_gaps)

    @property
    def _once(self) -> bool:
        return bool(self.spec["missing"].name == "impute")

    @cached_property
    def _variables(self) -> list[Variable]:
        return loose_variables(self.formula.terms, self.inputs.blocked)

    @cached_property
    def _predictors(self) -> Predictors:
        return Predictors.of(self.inputs, self._readings(self._variables))

    def _readings(self, variables: Sequence[Variable]) -> list[Reading]:
        return readings_of(variables, lambda name: name not in self.formula.headers)

    @cached_property
    def _gap_counts(self) -> dict[str, int]:
        """This says how many cells each incomplete column needs filled, largest first."""
        every_row = np.ones(len(self.inputs.rows), bool)
        gaps = by_column(self.inputs.gaps(self._variables, {}), every_row)
        counts = [(name, int(rows.sum())) for name, rows in gaps.items()]
        return dict(sorted(counts, key=lambda pair: -pair[1]))

    def _term_gaps(self, blueprint: Blueprint) -> dict[int, Bools]:
        """Return the rows in which each incomplete term rests on an imputed value."""
        scope = self.inputs.scope({})
        lacking: dict[Variable, Bools] = dict(self.inputs.gaps([], {}))
        for variable in self._variables:
            if (rows := scope.lacking(as_expr(variable))).any():
                lacking[variable] = rows
        return {
            at: np.logical_or.reduce([lacking[variable] for variable in term if variable in lacking])
            for at, term in enumerate(blueprint.terms)
            if not lacking.keys().isdisjoint(term)
        }

    @cached_property
    def _calculated(self) -> set[Reading]:
        """Return the columns whose imputed values must be like their own: in a function's
        domain, or in order."""
        found = set()
        for variable in self._variables:
            if not isinstance(variable, Expr):
                continue
            # An operator counts as a step with no name.
            steps = {
                node.function if isinstance(node, Call) else "" for node in variable.walk() if node.children
            }
            for reading in reads(variable):
                column = self.inputs.columns.get(reading)
                if not isinstance(column, Labels) or _is_calculated_with(column, steps):
                    found.add(reading)
        return found

    @cached_property
    def _least_gaps(self) -> dict[Reading, float]:
        """This gives the gaps that a training set needs in order to use each factor's level (missing)."""
        counts = weights_of(self.spec, self.inputs)[0]
        gap_counts = {
            reading: counts[labels.codes < 0].sum()
            for reading, labels in self._predictors.labels.items()
            if reading not in self._calculated
        }
        if max(gap_counts.values(), default=0) < LEAST_GAPS_FOR_A_LEVEL:
            return {}
        least = max(LEAST_GAPS_FOR_A_LEVEL, np.log(SEPARATION_RISK) / np.log(self._chance_to_separate()))
        return {reading: least for reading, count in gap_counts.items() if count >= least}

    def _chance_to_separate(self) -> float:
        """Return the chance that a row misses the rarest class or, with no classes, has the modal value.

        Only the response's overall shares play a part, and never its values in the rows with gaps.
        """
        counts, relative = weights_of(self.spec, self.inputs)
        scope = self.inputs.scope({}, counts)
        response, _ = learn_response(
            self.formula.response, TrainingData(self.spec, self.formula.strata, scope, scope)
        )
        _, outcome = np.unique(response.values(scope, counts, relative).y, return_inverse=True)
        shares = np.bincount(outcome, counts) / counts.sum()
        if len(shares) == 1:  # as when every time ends in an event
            return SEPARATION_RISK
        return float(1 - shares.min() if response.classes else shares.max())

    def _aliases(self, blueprint: Blueprint, rows: Rows, term_gaps: Mapping[int, Bools]) -> list[Alias]:
        """Return the aliases that the imputation would hide from the fit."""
        if self.spec["penalty"]:
            return []  # A penalty shares an effect among such columns, with gaps or without.
        layout = rows.layout

        def precedence(term: int) -> tuple[bool, int]:
            is_factor = all(isinstance(blueprint.shapes.get(part), tuple) for part in blueprint.terms[term])
            # Finer factors come first, since a person determines a region and not the reverse.
            return not layout.kept[term], -int(layout.widths[term]) if is_factor else 0

        aliases = broken_aliases(rows, term_gaps, sorted(range(len(blueprint.terms)), key=precedence))
        if not self.spec["select"]:
            return aliases
        # A term may be chosen without those that it overlaps, and then it needs all of its columns.
        whole = _wholly_aliased(rows, aliases)
        return [alias for alias in aliases if layout.term_of[alias.column] in whole]

    def _roles(self, blueprint: Blueprint, aliases: list[Alias]) -> Roles:
        # Where a and total = a + b are both missing, each would hold the other at its first, random draw.
        stuck = {alias.column for alias in aliases if alias.missing_together}
        needed: set[Reading] = set()
        for at, term in enumerate(blueprint.terms):
            if not stuck.issuperset(range(*blueprint.starts[at : at + 2])):
                needed.update(self._readings(term))
        in_model = {*self._readings([part for term in blueprint.terms for part in term])}
        names_in_model = {name for name, _ in in_model}
        using = dict.fromkeys(self._readings(self.formula.auxiliary))
        auxiliary = [reading for reading in using if reading[0] not in names_in_model]
        bounded = self._read_outside(_UNBOUNDED)
        floored = bounded - self._read_outside(_UNBOUNDED, _OF_POSITIVES)
        return Roles(bounded, floored, in_model - needed, auxiliary)

    def _read_outside(self, functions: set[str], of_columns: Collection[str] = ()) -> set[Reading]:
        """Return the columns of the variables that take more than sums, products and these functions."""
        return {
            reading
            for variable in self._variables
            if isinstance(variable, Expr) and not _is_made_of(variable, functions, of_columns)
            for reading in reads(variable)
        }

    def _note(self) -> str:
        cells = counted(sum(self._gap_counts.values()), "missing value")
        columns = listing(f"{name} ({count:,})" for name, count in self._gap_counts.items())
        if not self._once:
            times = self.spec["missing"]["times"]
            ending = "chose one model for them all" if self.spec.method else "pooled the fits"
            return f"Imputed {cells} {times:,} times, in {columns}, and {ending}."
        if self.spec.method:
            return f"Imputed {cells}, in {columns}."
        return f"Imputed {cells}, in {columns}. For standard errors, write missing=multiple(20)."


def _is_calculated_with(labels: Labels, steps: set[str]) -> bool:
    """Say whether these steps use the labels' order or numbers, which a new level would not have."""
    if steps <= _ARRANGING:
        return False
    return labels.has_numbers or labels.ordered or not steps.isdisjoint(_NUMBERING)


def _is_made_of(variable: Expr, functions: set[str], of_columns: Collection[str]) -> bool:
    """Say whether a calculation is a polynomial in `functions`, and in `of_columns` of a column as it is."""
    for node in variable.walk():
        if isinstance(node, Call) and node.function not in functions:
            takes_a_column = len(node.children) == 1 and isinstance(node.children[0], Name)
            if not (node.function in of_columns and takes_a_column):
                return False
        if not isinstance(node, Chain):
            continue
        for operator, operand in node.steps():
            is_whole_power = operator == "^" and whole(1).read(operand) is not None
            if operator not in ("+", "-", "*") and not is_whole_power:
                return False
    return True


def _wholly_aliased(rows: Rows, aliases: list[Alias]) -> set[int]:
    layout = rows.layout
    terms = layout.term_of[[alias.column for alias in aliases]]
    return set(np.flatnonzero(np.bincount(terms, minlength=len(layout.terms)) == layout.widths).tolist())


def _alias_notes(blueprint: Blueprint, aliases: list[Alias]) -> list[str]:
    if not aliases:
        return []
    names = listing(blueprint.column_names[alias.column] for alias in aliases)
    return [f"Left out {names}: determined by the rest of the model in the complete rows."]
