"""The words of weights= say what a row's weight stands for."""

from regspec.language.spec import Spec
from regspec.language.syntax import Name
from regspec.language.values import REQUIRED, ColumnName, OneOf, Option, Word

_COLUMN = (Option("column", ColumnName(), REQUIRED),)
WEIGHTS = OneOf(
    Word("counts", _COLUMN, "a row stands for this many observations"),
    Word("relative", _COLUMN, "sampling weights or precisions, in any unit"),
    bare=False,
)


def with_relative_weights(spec: Spec) -> Spec:
    """Return the spec with a bare column in weights= declared to be relative."""
    if not isinstance(spec["weights"], Name):
        return spec
    return spec.updated(weights=WEIGHTS["relative"](column=spec["weights"]))
