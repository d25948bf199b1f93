"""This finds the terms of a formula that keep=, positive=, negative= and factors= name."""

from dataclasses import dataclass, replace

from regspec.data.table import Table
from regspec.design.terms import Expansion, Term
from regspec.errors import SpecError
from regspec.language.formulas import Terms
from regspec.language.statements import read_statements
from regspec.language.syntax import Call, Dot, Expr, Name, Place, Text
from regspec.language.values import Real, fault
from regspec.runtime.caching import cached_property


@dataclass(frozen=True)
class TermFinder:
    """This finds the terms that a clause names. Terms go by their position in the formula."""

    terms: list[Term]
    formula: Expansion
    table: Table

    @cached_property
    def _position(self) -> dict[Term, int]:
        return {term: at for at, term in enumerate(self.terms)}

    def positions(self, clause: str, expr: Expr, dot: list[Term] | None = None) -> list[int]:
        expansion = Expansion(
            self.formula.variable, self._many, self.formula.takes_basis, self.formula.numbers, dot=dot
        )
        wanted = expansion.terms(expr)
        lone_strata = expansion.strata and all(len(term) == 1 for term in wanted)
        names_no_term = expansion.offsets or expansion.random or lone_strata or not expansion.intercept
        is_empty = not wanted and dot != []
        if names_no_term or is_empty:
            raise fault(expr, f"{clause}= takes terms of the formula, such as age + sex.")
        for term in wanted:
            if term not in self._position:
                label = ":".join(str(list(self.formula.numbers)[variable]) for variable in term)
                advice = "which is not a term of the formula. Add it there too."
                raise fault(expr, f"{clause}= names {label}, {advice}")
        return [self._position[term] for term in wanted]

    def _many(self, expr: Dot | Call) -> list[str]:
        """A pattern means those of its columns that are terms."""
        numbers = self.formula.numbers
        return [name for name in self.formula.many(expr) if (numbers.get(name),) in self._position]

    def signs(self, positive: Expr | None, negative: Expr | None) -> dict[int, int]:
        """The dot is every term, but one that is named takes the sign of the clause that names it."""
        signs: dict[int, int] = {}
        clauses = [clause for clause in (("positive", positive, 1), ("negative", negative, -1)) if clause[1]]
        for dot in ([], self.terms):
            settled = set(signs)
            for clause, expr, sign in clauses:
                assert expr
                for at in set(self.positions(clause, expr, dot)) - settled:
                    if signs.setdefault(at, sign) != sign:
                        raise fault(expr, "A term cannot be in both positive= and negative=.")
        return signs

    def factors(self, written: Call | None) -> dict[int, float]:
        """A later entry overrides an earlier one."""
        if not written:
            return {}
        found: dict[int, float] = {}
        for key, number in zip(written.keywords, written.operands, strict=True):
            assert key
            terms = self._unquoted(key) if isinstance(key, Name | Text) else key
            found |= dict.fromkeys(self.positions("factors", terms, self.terms), Real().read(number) or 0.0)
        return found

    def _unquoted(self, key: Name | Text) -> Expr:
        """In R the names of a vector are quoted, as in c("a:b"=2)."""
        name = Name(key.name if isinstance(key, Name) else key.value, place=key.place)
        if self.table.has(name.name):
            return name
        try:
            ((_, terms),) = (s.formula or (name, name) for s in read_statements(f"y ~ {name.name}"))
            return _placed(Terms().read(terms), key.place)
        except (SpecError, ValueError):
            return name


def _placed(expr: Expr, place: Place) -> Expr:
    return replace(expr.mapped(lambda child: _placed(child, place)), place=place)
