"""The clause contrast= names the columns whose means and contrasts a fit shows."""

from regspec.language.syntax import Chain, Expr, Name, ungrouped
from regspec.language.values import Kind


class ColumnNames(Kind):
    description = "the names of columns, such as arm + age"

    def read(self, expr: Expr) -> Expr | None:
        inner = ungrouped(expr)
        if isinstance(inner, Chain) and set(inner.operators) == {"+"}:
            return expr if all(map(self.read, inner.operands)) else None
        return expr if isinstance(inner, Name) else None
