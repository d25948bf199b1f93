"""A formula is set against a table here: its names are looked up, and its dot is spelt out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from regspec.data.columns import Labels
from regspec.data.table import Table
from regspec.design.naming import TermFinder
from regspec.design.terms import Expansion, RandomTerm, Term, Variable, as_variable
from regspec.design.times import TimeChecker
from regspec.errors import DataError, listing
from regspec.language.foreign import prefix_pointer
from regspec.language.formulas import CONSTANTS, arguments, column_names
from regspec.language.random_terms import groupings, random_terms
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name, Text, ungrouped
from regspec.language.values import fault
from regspec.language.words.absorb import factors_as_terms
from regspec.language.words.families import compares_rows

# Cells are taken as written where a column is the whole argument of one of these.
AS_WRITTEN = ("factor", "as.factor", "ordered", "C")
# s(.) and the other bases leave a column as it is if it has fewer distinct values than this.
LEAST_VALUES_FOR_BASIS = 10
# Most columns show that many values in this many rows, which spares sorting them all.
FIRST_ROWS = 200


@dataclass(frozen=True)
class Formula:
    """A column goes by the spelling that the spec first gave it, whatever the case of its header."""

    response: Expr
    terms: list[tuple[Variable, ...]]
    kept: set[tuple[Variable, ...]]
    intercept: bool
    offsets: list[Expr]
    condition: Expr | None
    headers: dict[str, str]  # the table's name for each spelling in the spec
    notes: list[str]
    strata: tuple[Expr, ...] = ()
    signs: dict[tuple[Variable, ...], int] = field(default_factory=dict)  # from positive= and negative=
    factors: dict[tuple[Variable, ...], float] = field(default_factory=dict)
    random: tuple[RandomTerm, ...] = ()
    auxiliary: tuple[Variable, ...] = ()  # from missing=multiple(using=)

    @property
    def random_slopes(self) -> list[Variable]:
        """Return the variables that the random effects multiply.

        As in the terms, a lone column is its name.
        """
        variables = dict.fromkeys(variable for term in self.random for variable in term.variables)
        return [as_variable(variable) for variable in variables]

    @property
    def slopes_without_terms(self) -> list[Variable]:
        """Return the random slopes' variables that are in no fixed term, and so are never imputed."""
        slopes = self.random_slopes
        return [slope for slope in slopes if not any(slope in term for term in self.terms)]

    @property
    def groups(self) -> list[Expr]:
        """Return the variables that say which groups a row is in."""
        return [variable for term in self.random for variable in term.groups]


def find_column(table: Table, name: Name) -> str:
    try:
        return table.find(name.name)
    except DataError as error:
        raise DataError(name.place.explain(f"{error}{prefix_pointer(name.name)}")) from None


def reads(expr: Expr) -> list[tuple[str, bool]]:
    """Return the names that a calculation reads, each with whether it is taken as written."""
    calls = (node for node in expr.walk() if isinstance(node, Call) and node.function in AS_WRITTEN)
    written = {id(arguments(call)["x"]) for call in calls}
    return [(name.name, id(name) in written) for name in column_names(expr)]


class _Resolver:
    def __init__(self, spec: Spec, table: Table) -> None:
        self.table = table
        self.spelling: dict[Variable, str] = {}
        self.headers: dict[str, str] = {}
        self.named: set[Variable] = set()
        self.response = self.respelt(spec.response)
        reserved = self._columns_in(self.response)
        if isinstance(self.response, Name) and self.response.name not in self.headers:
            find_column(table, self.response)
        for node in spec.predictors.walk():
            if isinstance(node, Call) and node.function in ("offset", "strata"):
                reserved += self._columns_in(self.respelt(node))
        for term in random_terms(spec.predictors):
            reserved += self._columns_in(self.respelt(term.operands[1]))
        roles = [spec.weight_column, spec["cluster"], spec["order"], *spec.split_columns]
        if spec["absorb"]:
            roles += column_names(spec["absorb"])
        self.reserved = {*reserved, *(self._header(name) for name in roles if name)}
        for call in spec.panel_calls:
            self.reserved.add(str(call))
            self.respelt(arguments(call)["x"])

    def _header(self, name: Name) -> str:
        header = find_column(self.table, name)
        self.headers[name.name] = header
        return header

    def _columns_in(self, expr: Expr) -> list[str]:
        return [self.headers[name.name] for name in column_names(expr) if name.name in self.headers]

    def _spelt(self, name: Name) -> str:
        return self.spelling.setdefault(self._header(name), name.name)

    def respelt(self, expr: Expr) -> Expr:
        names = (n for n in column_names(expr) if n.name not in CONSTANTS or n.name in self.table.names)
        spellings = {id(name): self._spelt(name) for name in names}
        TimeChecker(self.table, self.headers).check(expr)

        def change(node: Expr) -> Expr:
            if id(node) in spellings:
                return Name(spellings[id(node)], place=node.place)
            return node.mapped(change)

        return change(expr)

    def variable(self, expr: Expr) -> Variable:
        """A lone column is known by its header until the whole formula has been read."""
        if isinstance(expr, Name):
            self._spelt(expr)
            self.named.add(self.headers[expr.name])
            return self.headers[expr.name]
        calculation = self.respelt(expr)
        if not self._columns_in(calculation):
            raise fault(expr, f"{expr} uses no column, so it is not a term.")
        return calculation

    def auxiliary(self, using: Expr | None) -> tuple[Variable, ...]:
        """Return the variables of using=, and keep their columns out of the dot."""
        if using is None:
            return ()
        expansion = Expansion(self.variable, self.many, self.takes_basis)
        expansion.terms(using)
        variables = tuple(self.spelling.get(variable, variable) for variable in expansion.numbers)
        for variable in expansion.numbers:
            (header,) = [variable] if isinstance(variable, str) else self._columns_in(variable)
            if header in self._columns_in(self.response):
                raise fault(using, f"The draws always use the response, so leave {header} out of using=.")
            self.reserved.add(header)
        return variables

    def random(self, written: Chain) -> Iterator[RandomTerm]:
        """Yield what a random term gives each of its grouping factors: a/b has two."""
        expansion = Expansion(self.respelt, self.many, self.takes_basis)
        terms = expansion.terms(written.operands[0])
        variables = [variable for variable in expansion.numbers if isinstance(variable, Expr)]
        slopes = tuple(tuple(variables[number] for number in term) for term in terms)
        if not (slopes or expansion.intercept):
            raise fault(written, "This random term has no effect. For an intercept, write (1 | g).")
        for grouping in groupings(self.respelt(written.operands[1])):
            grouping = tuple(dict.fromkeys(grouping))
            name = ":".join(each.name if isinstance(each, Name) else str(each) for each in grouping)
            groups = (
                Call((each,), "factor", (None,)) if isinstance(each, Name) else each for each in grouping
            )
            yield RandomTerm(name, tuple(groups), expansion.intercept, slopes, written.operators == ("|",))

    def many(self, expr: Dot | Call) -> list[str]:
        names = self.table.names if isinstance(expr, Dot) else self._cols(expr)
        return [name for name in names if name not in self.reserved]

    def takes_basis(self, header: str) -> bool:
        """Say whether a column has numbers, and enough distinct ones for a curve."""
        if self.table.excluded(header) or isinstance(column := self.table.column(header), Labels):
            return False
        parts = (column[:FIRST_ROWS], column)
        return any(len(np.unique(part[~np.isnan(part)])) >= LEAST_VALUES_FOR_BASIS for part in parts)

    def _cols(self, call: Call) -> tuple[str, ...]:
        names = self.table.names
        given = arguments(call)
        if given.has("last"):
            first, last = (self._position(given[end], call) for end in ("first", "last"))
            return names[min(first, last) : max(first, last) + 1]
        pattern = str(given["first"])
        matches = tuple(name for name in names if fnmatchcase(name, pattern))
        matches = matches or tuple(name for name in names if fnmatchcase(name.casefold(), pattern.casefold()))
        if not matches:
            message = f"No column matches {Text(pattern)}. The columns are {listing(names)}."
            raise DataError(call.place.explain(message))
        return matches

    def _position(self, end: int | str, call: Call) -> int:
        names = self.table.names
        if isinstance(end, str):
            return names.index(find_column(self.table, Name(end, place=call.place)))
        if end > len(names):
            raise DataError(call.place.explain(f"There is no column {end}: the data has {len(names)}."))
        return end - 1


def resolve(spec: Spec, table: Table, excluded: Callable[[str], str | None]) -> Formula:
    """Return the spec's formula for a table.

    `excluded` says why the dot must leave a column out, if it must.
    """
    resolver = _Resolver(spec, table)
    auxiliary = resolver.auxiliary(spec["missing"]["using"])
    expansion = Expansion(resolver.variable, resolver.many, resolver.takes_basis)
    always = factors_as_terms(spec)
    predictors = spec.predictors
    if always:
        predictors = Chain((Group((predictors,)), *always), ("+",) * len(always))
    terms = expansion.terms(predictors)
    terms, notes = _without_excluded(terms, expansion.numbers, resolver, excluded)
    response = ungrouped(resolver.response)
    own = expansion.numbers.get(resolver.headers[response.name] if isinstance(response, Name) else response)
    if own is not None and any(own in term for term in terms):
        raise fault(spec.predictors, f"{response} is the response, so it cannot also be a predictor.")
    finder = TermFinder(terms, expansion, table)
    kept = finder.positions("keep", spec["keep"]) if spec["keep"] else []
    kept = [*kept, *(at for factor in always for at in finder.positions("absorb", factor))]
    signs = finder.signs(spec["positive"], spec["negative"])
    factors = finder.factors(spec["penalty"] and spec["penalty"]["factors"])
    condition = spec["rows"] and resolver.respelt(spec["rows"])
    offsets = [resolver.respelt(offset) for offset in expansion.offsets]
    random = tuple(dict.fromkeys(term for written in expansion.random for term in resolver.random(written)))
    spelt = list(map(resolver.spelling.get, expansion.numbers, expansion.numbers))
    named = [(spelt[term[0]],) if len(term) == 1 else tuple(spelt[v] for v in term) for term in terms]
    strata = tuple(dict.fromkeys(map(resolver.respelt, expansion.strata)))
    # A risk set or matched set absorbs a constant whatever the formula says, so factors keep their contrasts.
    intercept = expansion.intercept or bool(spec["absorb"]) or compares_rows(spec)
    return Formula(
        resolver.response,
        named,
        {named[at] for at in kept},
        intercept,
        offsets,
        condition,
        resolver.headers,
        notes,
        strata,
        {named[at]: sign for at, sign in signs.items()},
        {named[at]: factor for at, factor in factors.items()},
        random,
        auxiliary,
    )


def _without_excluded(
    terms: list[Term], numbers: dict[Variable, int], resolver: _Resolver, why_not: Callable[[str], str | None]
) -> tuple[list[Term], list[str]]:
    """Leave out what the dot brought in that cannot be a predictor. A removed column is never looked at."""
    table = resolver.table
    variables = list(numbers)
    doubtful = {numbers[variable] for variable in numbers.keys() - table.plain - resolver.named}
    by_reason: dict[str, list[int]] = {}
    if doubtful:
        doubtful &= {at for term in terms for at in term}
    for at in sorted(doubtful):
        name = variables[at]
        if isinstance(name, str) and (reason := why_not(name)):
            by_reason.setdefault(reason, []).append(at)
    notes = [
        f"Left out of the dot ({reason}): {listing(variables[at] or 'the unnamed column' for at in found)}."
        for reason, found in by_reason.items()
    ]
    excluded = {at for found in by_reason.values() for at in found}
    if excluded:
        terms = [term for term in terms if excluded.isdisjoint(term)]
    return terms, notes
