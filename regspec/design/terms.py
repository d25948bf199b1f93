"""The right side of a formula is expanded into its terms by R's rules."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, count, filterfalse, product
from typing import TypeAlias

from regspec import limits
from regspec.language.bases import applied_to, columns_argument, is_smooth
from regspec.language.formulas import arguments
from regspec.language.random_terms import is_random
from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name, Number, Prefix, ungrouped
from regspec.language.values import fault

# A column by its name, or a calculation.
Variable: TypeAlias = str | Expr
# Variables by their number, in order of first appearance. Dicts serve as ordered sets of terms.
Term: TypeAlias = tuple[int, ...]
Terms: TypeAlias = dict[Term, None]


INTERCEPT_NAME = "(Intercept)"


def as_variable(expr: Expr) -> Variable:
    """Return a calculation as terms hold it, where a lone column is its name."""
    return expr.name if isinstance(expr, Name) else expr


def is_strata(variable: Variable) -> bool:
    return isinstance(variable, Call) and variable.function == "strata"


def absorbed_margins(terms: Iterable[tuple[Variable, ...]]) -> list[tuple[Variable, ...]]:
    """Return the margins of these interactions that are strata alone. They are present, with no columns."""
    found: dict[tuple[Variable, ...], None] = {}
    for term in terms:
        strata = tuple(filter(is_strata, term))
        for order in range(1, len(strata) + 1):
            found.update(dict.fromkeys(combinations(strata, order)))
    return sorted(found, key=len)


@dataclass(frozen=True)
class RandomTerm:
    """These are the effects that one pair of brackets gives each group of one factor."""

    name: str  # of the grouping factor
    groups: tuple[Expr, ...]  # calculations that give labels, whose combinations are the groups
    intercept: bool
    slopes: tuple[tuple[Expr, ...], ...]  # each is a term, as its variables
    correlated: bool

    @property
    def variables(self) -> list[Expr]:
        return [variable for slope in self.slopes for variable in slope]


@dataclass
class Expansion:
    """This expands formulas over one numbering of variables."""

    variable: Callable[[Expr], Variable]
    many: Callable[[Dot | Call], Iterable[str]]  # the columns of . or cols()
    takes_basis: Callable[[str], bool]  # whether ns(.) and its like apply to a column
    numbers: dict[Variable, int] = field(default_factory=dict)
    intercept: bool = True
    offsets: list[Expr] = field(default_factory=list)
    strata: list[Expr] = field(default_factory=list)
    random: list[Chain] = field(default_factory=list)
    dot: list[Term] | None = None  # what the dot stands for, if not columns
    # By a term, those that were made from it, and go if it is removed: x has s(x), and the ns(x) of ns(.).
    derived: dict[Term, list[Term]] = field(default_factory=dict)
    curves: set[Term] = field(default_factory=set)  # the terms of s(), without their straight lines

    def terms(self, expr: Expr) -> list[Term]:
        """Return a formula's terms, with lower orders first, and otherwise as written."""
        terms = list(self._expand(expr, adding=True))
        if self.curves:
            self._refuse_crossed_smooths(terms)
        if self.strata:
            # A baseline hazard does the work of a term of strata alone.
            strata = {number for variable, number in self.numbers.items() if is_strata(variable)}
            terms = [term for term in terms if not strata.issuperset(term)]
        return sorted(terms, key=len)

    def _single(self, variables: Iterable[Variable]) -> Terms:
        """Return a term for each variable. It uses iterators, since the dot may bring a million columns."""
        numbers = self.numbers
        distinct = dict.fromkeys(variables)
        numbers.update(zip(list(filterfalse(numbers.__contains__, distinct)), count(len(numbers))))
        return dict.fromkeys(zip(map(numbers.__getitem__, distinct)))

    def _expand(self, expr: Expr, adding: bool) -> Terms:
        if isinstance(expr, Number):
            self.intercept = adding == (expr.value == 1)
            return {}
        if isinstance(expr, Group):
            return self._expand(expr.operands[0], adding)
        if isinstance(expr, Prefix):
            terms = self._expand(expr.operands[0], adding == (expr.operator == "+"))
            return terms if expr.operator == "+" else {}
        if is_random(expr):
            if not adding:
                raise fault(expr, "A random term cannot be removed. Leave it out instead.")
            if expr not in self.random:
                self.random.append(expr)
            return {}
        if isinstance(expr, Chain):
            terms = self._expand(expr.operands[0], adding)
            for operator, operand in expr.steps():
                terms = self._apply(terms, operator, operand, adding)
            return terms
        if isinstance(expr, Dot) and self.dot is not None:
            return dict.fromkeys(self.dot)
        if isinstance(expr, Dot) or (isinstance(expr, Call) and expr.function == "cols"):
            return self._single(self.many(expr))
        if isinstance(expr, Call) and (columns := columns_argument(expr)):
            return self._basis_of_each(expr, columns, adding)
        if is_smooth(expr):
            return self._smooth(expr, adding)
        if isinstance(expr, Call) and expr.function == "strata":
            if not adding:
                raise fault(expr, "strata() cannot be removed. Leave it out instead.")
            self.strata += expr.operands
        if isinstance(expr, Call) and expr.function == "offset":
            if not adding:
                raise fault(expr, "An offset cannot be removed. Leave it out instead.")
            if expr not in self.offsets:
                self.offsets.append(expr)
            return {}
        return self._single([self.variable(expr)])

    def _basis_of_each(self, basis: Call, columns: Expr, adding: bool) -> Terms:
        """Return the basis of each column that can take one, and the other columns as they are."""
        plain = self._expand(columns, adding=True)
        headers = list(self.numbers)
        by = self._by(applied_to(basis, "x"))
        terms: Terms = {}
        for term in plain:
            header = str(headers[term[0]])
            if term not in by and self.takes_basis(header):
                made = self._expand(applied_to(basis, header), adding)
                self.derived.setdefault(term, []).extend(made.keys() - by.keys())
                terms |= made
            else:
                terms[term] = None
        return terms

    def _by(self, call: Call) -> Terms:
        """Return the term of a call's by=, if it has one."""
        by = arguments(call)["by"]
        return {} if by is None else self._single([self.variable(ungrouped(by))])

    def _smooth(self, call: Call, adding: bool) -> Terms:
        """Return a smooth's straight line and its curve. Under by=g those are x:g and s(x):g, beside g."""
        line = self._single([self.variable(_line_variable(call))])
        curve = self._single([self.variable(call)])
        by = self._by(call)
        if by == line:
            raise fault(call, "by= needs another column than the one that is smoothed.")
        if by:
            line = _product(line, by, call)
            curve = _product(curve, by, call)
        (line_term,) = line
        (curve_term,) = curve
        self.curves.add(curve_term)
        self.derived.setdefault(line_term, []).append(curve_term)
        return by | line | curve if adding else line | curve

    def _refuse_crossed_smooths(self, terms: list[Term]) -> None:
        smooths = {number: variable for variable, number in self.numbers.items() if is_smooth(variable)}
        for term in terms:
            if term not in self.curves and (crossed := smooths.keys() & term):
                advice = "For a curve in each group, write s(x, by=g)."
                raise fault(smooths[min(crossed)], f"s() cannot be part of an interaction. {advice}")

    def _apply(self, left: Terms, operator: str, operand: Expr, adding: bool) -> Terms:
        if operator == "^":
            return _power(left, operand)
        right = self._expand(operand, adding != (operator == "-"))
        if operator == "+":
            left.update(right)
        elif operator == "-":
            for term in right:
                for gone in (term, *self.derived.get(term, ())):
                    left.pop(gone, None)
        elif operator == ":":
            return _product(left, right, operand)
        elif operator == "*":
            return left | right | _product(left, right, operand)
        elif operator == "/":
            return left | _product(_joined(left), right, operand)
        else:
            return _product(left, _joined(right), operand)
        return left


def curve_of(term: tuple[Variable, ...]) -> Call | None:
    """Return the s() of a term that is a curve."""
    return next(filter(is_smooth, term), None)


def _line_variable(smooth: Call) -> Expr:
    x = ungrouped(arguments(smooth)["x"])
    return x if isinstance(x, Name | Call) else Call((x,), "I", (None,), place=x.place)


def lines_of_curves(terms: Sequence[tuple[Variable, ...]]) -> dict[int, int]:
    """Return, by the position of each curve, the position of its straight line."""
    position = {frozenset(term): at for at, term in enumerate(terms)}
    found = {}
    for at, term in enumerate(terms):
        if smooth := curve_of(term):
            line = {as_variable(_line_variable(smooth)), *term} - {smooth}
            found[at] = position[frozenset(line)]
    return found


def _joined(terms: Terms) -> Terms:
    return {tuple(sorted({variable for term in terms for variable in term})): None} if terms else {}


def _check_count(terms: int, at: Expr) -> None:
    if terms > limits.INTERACTION_TERMS:
        raise fault(at, f"This expands to more than the limit of {limits.INTERACTION_TERMS:,} interactions.")


def _product(left: Terms, right: Terms, at: Expr) -> Terms:
    # Each distinct term of a product of like sets arises once for each of its variables, at the most.
    _check_count(len(left) * len(right) // limits.INTERACTION_ORDER, at)
    terms = {tuple(sorted({*first, *second})): None for first in left for second in right}
    _check_count(len(terms), at)
    if max(map(len, terms), default=0) > limits.INTERACTION_ORDER:
        raise fault(at, f"This interaction has more than the limit of {limits.INTERACTION_ORDER} variables.")
    return terms


def _power(base: Terms, exponent: Expr) -> Terms:
    number = ungrouped(exponent)
    power = min(int(number.value if isinstance(number, Number) else 1), len(base))
    singles = sum(len(term) == 1 for term in base)
    _check_count(sum(math.comb(singles, order) for order in range(2, min(power, 20) + 1)), exponent)
    terms = base
    for _ in range(power - 1):
        fewer = terms
        terms = _product(base, fewer, exponent)
        if len(terms) == len(fewer):
            break
    return terms


def margins(terms: list[tuple[Variable, ...]]) -> dict[int, tuple[int, ...]]:
    """Return, for each interaction, the positions of its lower-order terms."""
    if not terms or len(terms[-1]) == 1:
        return {}
    position = {term: at for at, term in enumerate(terms)}
    found = {}
    for at, term in enumerate(terms):
        parts = (part for order in range(1, len(term)) for part in combinations(term, order))
        if present := tuple(sorted(position[part] for part in parts if part in position)):
            found[at] = present
    return found


def with_stand_ins(
    needs: dict[int, tuple[int, ...]],
    terms: list[tuple[Variable, ...]],
    factors: set[Variable],
    intercept: bool,
) -> dict[int, tuple[int, ...]]:
    """Return the margins, and the terms that do the work of those that the formula lacks.

    In 0 + g + h, g has the intercept's column, and in x:g + x:h, x:g has that of x. The later term has
    contrasts alone, so a model of it without the earlier one would depend on the baseline.
    """
    holders: dict[tuple[Variable, ...], int] = {(): -1} if intercept else {}
    holders |= dict.fromkeys(absorbed_margins(terms), -1)
    found: dict[int, tuple[int, ...]] = {}
    for at, term in enumerate(terms):
        choices = [((variable,), ()) if variable in factors else ((variable,),) for variable in term]
        spanned = (holders.setdefault(sum(parts, ()), at) for parts in product(*choices))
        direct = {*spanned, *needs.get(at, ())} - {-1, at}
        if direct:
            found[at] = tuple(sorted(direct.union(*(found.get(other, ()) for other in direct))))
    return found
