"""The words of several clauses share these options."""

from regspec.language.syntax import Expr
from regspec.language.values import Choice, Flag, OneOf, Option, Real

# Where a spec is wrong, and what to say.
Fault = tuple[Expr | Choice, str]
FRACTION = Real(0, 1, strict=True)
STANDARDIZE = Option("standardize", Flag(), True, "work on columns of unit variance")


def one_of(name: str, *words: str, help: str) -> Option:
    """Return an option that is one of some plain words, the first by default."""
    kind = OneOf(*words)
    return Option(name, kind, kind[words[0]](), help)
