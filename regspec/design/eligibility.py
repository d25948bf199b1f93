"""This settles which rows make up the analysis sample, and records why the others do not."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.design.expressions import as_numbers
from regspec.design.formula import Formula
from regspec.design.inputs import Inputs, by_column, loose_variables
from regspec.design.terms import Variable
from regspec.errors import DataError, counted, listing
from regspec.language.formulas import column_names
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Expr, Name
from regspec.language.words.absorb import absorbed_factors
from regspec.language.words.families import is_cbind
from regspec.language.words.missing import fills
from regspec.responses.binary import successes_and_failures
from regspec.responses.reading import check_counts


@dataclass(frozen=True)
class Exclusions:
    """This counts the rows that were left out, by cause. The counts add over the parts of larger data."""

    unwanted: int
    incomplete: int
    missing: Counter[str]  # by column
    weightless: int
    unasked: int  # the incomplete rows again, unless the spec says what to do with them
    cells: Counter[str]  # every missing value in the wanted rows, whether or not it cost the row

    def __add__(self, other: "Exclusions") -> "Exclusions":
        return Exclusions(*map(add, vars(self).values(), vars(other).values()))

    def causes(self) -> str:
        return listing(f"{name} ({count:,})" for name, count in self.missing.most_common())

    def notes(self, formula: Formula) -> list[str]:
        reasons = (
            (self.unwanted, f"not in rows={formula.condition}"),
            (self.incomplete, f"with a missing value in {self.causes()}"),
            (self.weightless, "with no trials" if is_cbind(formula.response) else "with a weight of 0"),
        )
        return [f"Dropped {counted(count, 'row')} {reason}." for count, reason in reasons if count]

    def require_rows(self, formula: Formula, left: int) -> None:
        wanted = self.unasked + left + self.weightless
        if 2 * self.unasked > wanted:
            raise DataError(
                f"Dropping incomplete rows would lose {self.unasked:,} of {wanted:,}, for missing values in "
                f"{self.causes()}. {self._remedy(formula)}"
            )
        if not left:
            raise DataError(" ".join(["No rows are left to fit.", *self.notes(formula)]))

    def _remedy(self, formula: Formula) -> str:
        ((emptiest, _),) = self.missing.most_common(1)
        if Name(emptiest) in column_names(formula.response):
            return (
                "A response is never imputed. If its gaps mean something, such as no event, say so with "
                f"is.na({Name(emptiest)}) or addNA({Name(emptiest)}). "
                "Otherwise write missing=drop to fit the rest."
            )
        return (
            "Leave out such columns, or write missing=impute to predict, "
            "missing=multiple(20) for standard errors, or missing=drop to fit the rest."
        )


def eligible(spec: Spec, formula: Formula, inputs: Inputs) -> tuple[Inputs, Exclusions]:
    """Return the rows that meet rows=, have every value that the spec needs, and have some weight."""
    wanted, gaps = _may_meet(formula.condition, inputs)
    if cells := inputs.missing(wanted):
        gaps += inputs.without_predictors().gaps(essentials(spec, formula), {})
        if not fills(spec):
            gaps += inputs.gaps(loose_variables(formula.terms, inputs.blocked), {})
    missing = by_column(gaps, wanted)
    lacking = reduce(np.logical_or, missing.values(), np.zeros_like(wanted))
    incomplete = int(lacking.sum())
    unasked = 0 if spec.clauses.has("missing") else incomplete
    exclusions = Exclusions(int((~wanted).sum()), incomplete, _counted(missing), 0, unasked, _counted(cells))
    if missing and spec["missing"].name == "error":
        place = inputs.place(int(np.argmax(lacking)))
        raise DataError(f"Values are missing in {exclusions.causes()}, first at {place}, and missing=error.")
    inputs = inputs.where(wanted & ~lacking)
    has_weight = np.multiply(*weights_of(spec, inputs)) > 0
    if is_cbind(formula.response):
        has_weight &= np.add(*successes_and_failures(formula.response, inputs.scope({}))) > 0
    return inputs.where(has_weight), replace(exclusions, weightless=int((~has_weight).sum()))


def _counted(rows: dict[str, Bools]) -> Counter[str]:
    return Counter({name: int(lacking.sum()) for name, lacking in rows.items()})


def essentials(spec: Spec, formula: Formula) -> list[Variable]:
    """Return what a row must have besides its predictors. The columns that group rows are read as written."""
    groupings = (Call((name,), "factor", (None,)) for name in (spec["cluster"], *spec.split_columns) if name)
    return [
        formula.response,
        *formula.strata,
        *formula.groups,
        *formula.slopes_without_terms,
        *formula.offsets,
        *filter(None, [spec.weight_column, spec["order"]]),
        *groupings,
        *absorbed_factors(spec).values(),
        # A unit's first period has no past to impute.
        *(call for call in spec.panel_calls if fills(spec) and call.function == "lag"),
    ]


def _may_meet(condition: Expr | None, inputs: Inputs) -> tuple[Bools, list[tuple[str, Bools]]]:
    """Return the rows that meet the condition or lack a value for it, and the gaps of the latter."""
    if not condition:
        return np.ones(len(inputs.rows), bool), []
    scope = inputs.scope({}, np.ones(len(inputs.rows)))
    unknown = scope.lacking(condition)
    if unknown.all():
        return unknown, scope.gaps(condition)
    value = scope.finite(condition, unknown)
    holds = as_numbers(value, condition)
    if not np.isin(holds[~unknown], (0, 1)).all():
        raise DataError(condition.place.explain("rows= takes a condition, such as rows=(age >= 18)."))
    return unknown | (holds == 1), scope.gaps(condition)


def weights_of(spec: Spec, inputs: Inputs) -> tuple[Floats, Floats]:
    """Return each row's count and its relative weight."""
    ones = np.ones(len(inputs.rows))
    name = spec.weight_column
    if not name:
        return ones, ones
    weights = as_numbers(inputs.columns[name.name, False], name)
    if spec.has_counts:
        return np.round(check_counts(weights, f"The count {name}", inputs.scope({}))), ones
    if (weights < 0).any():
        raise DataError(f"The weight {name} is negative at {inputs.place(int(np.argmax(weights < 0)))}.")
    return ones, weights
