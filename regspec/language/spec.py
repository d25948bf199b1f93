"""A spec is a formula and its clauses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from regspec.language.bases import is_smooth
from regspec.language.formulas import is_panel_call
from regspec.language.random_terms import random_terms
from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name
from regspec.language.values import Choice, value_text
from regspec.runtime.caching import cached_property

METHOD_CLAUSES = ("select", "penalty", "reduce")
RESAMPLING = ("cv", "loo", "holdout")


@dataclass(frozen=True, repr=False)
class Spec:
    """A spec is frozen and comparable. `str(spec)` is its canonical text, and `parse(str(spec)) == spec`."""

    response: Expr
    predictors: Expr
    clauses: Choice

    def __getitem__(self, clause: str) -> Any:
        """Return a clause's value, or its default."""
        return self.clauses[clause]

    def updated(self, **clauses: Any) -> "Spec":
        return replace(self, clauses=self.clauses.updated(**clauses))

    @cached_property
    def method_clause(self) -> str | None:
        return next((clause for clause in METHOD_CLAUSES if self.clauses.has(clause)), None)

    @cached_property
    def method(self) -> Choice | None:
        return self[self.method_clause] if self.method_clause else None

    @cached_property
    def criterion(self) -> Choice | None:
        """This is the criterion, if one is written."""
        return self.method["criterion"] if self.method and self.method.has("criterion") else None

    @cached_property
    def has_random_effects(self) -> bool:
        return any(random_terms(self.predictors))

    @property
    def firth(self) -> bool:
        return bool(self["family"] and self["family"]["firth"])

    @cached_property
    def has_smooths(self) -> bool:
        return any(map(is_smooth, self.predictors.walk()))

    @cached_property
    def panel_calls(self) -> list[Call]:
        """These are the calls of lag() and ave(), each after any that it contains."""
        parts = filter(None, (self.response, self.predictors, self["rows"], self["absorb"]))
        calls = [node for part in parts for node in part.walk() if is_panel_call(node)]
        return list(dict.fromkeys(reversed(calls)))

    @property
    def splits_rows(self) -> bool:
        """Say whether some rows select and the others estimate."""
        return bool(self["infer"] and self["infer"].name == "split")

    @property
    def weight_column(self) -> Name | None:
        weights = self["weights"]
        return weights["column"] if isinstance(weights, Choice) else weights

    @property
    def has_counts(self) -> bool:
        return isinstance(self["weights"], Choice) and self["weights"].name == "counts"

    @property
    def split_columns(self) -> list[Name]:
        """These are the columns of fold labels or hold-out marks."""
        schemes = (scheme for scheme in (self.criterion, self["validate"]) if scheme)
        return [value for scheme in schemes for _, value in scheme.written if isinstance(value, Name)]

    def without_in_dot(self, columns: Iterable[Name]) -> "Spec":
        """Take other models' fold columns out of the dot, in the text, so that the spec stands alone."""
        removed = [column for column in dict.fromkeys(columns) if column not in self.split_columns]

        def narrowed(node: Expr) -> Expr:
            if isinstance(node, Dot) or (isinstance(node, Call) and node.function == "cols"):
                return Group((Chain((node, *removed), ("-",) * len(removed)),))
            return node.mapped(narrowed)

        return replace(self, predictors=narrowed(self.predictors)) if removed else self

    @property
    def formula(self) -> str:
        return f"{self.response} ~ {self.predictors}"

    def __str__(self) -> str:
        clauses = (f"{name}={value_text(value)}" for name, value in self.clauses.written)
        return " | ".join([self.formula, *clauses])

    def __repr__(self) -> str:
        return f"Spec({str(self)!r})"
