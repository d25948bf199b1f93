"""The words of infer= and se=, and what unpenalised fits cannot do."""

from collections.abc import Iterator

from regspec.language.spec import Spec
from regspec.language.values import (
    OneOf,
    Option,
    Word,
)
from regspec.language.words.options import FRACTION, Fault

INFERENCES = OneOf(
    Word(
        "split",
        (Option("fraction", FRACTION, 0.5, "the share of rows that select"),),
        "select on some rows and estimate on the rest",
    ),
    Word("double", help="the kept terms' effects, given the terms that predict them or the response"),
    Word("naive", help="the classical table, which ignores the selection"),
)


def faults(spec: Spec) -> Iterator[Fault]:
    method, infer, se = spec.method, spec["infer"], spec["se"]
    if infer and not method:
        yield infer, "infer= is for after selection. A plain fit has standard errors already."
    if infer and method and (method.name in ("ridge", "pcr", "pls") or method["alpha"] == 0):
        yield infer, f"infer= has no meaning for {method.name}, which selects no terms. See validate=."
    if infer and infer.name == "double" and not spec["keep"]:
        yield infer, "infer=double estimates the effects of the kept terms, so name them in keep=."
    if (spec["positive"] or spec["negative"]) and spec.firth:
        yield spec["family"], "Firth's fit takes no positive= or negative=. Use penalty=ridge."
    if not spec.clauses.has("se"):
        return
    if method and not infer:
        yield se, f"{method.name} gives no standard errors for se= to change. See infer=."
    if spec.firth:
        yield se, "Firth's fit has profile-likelihood limits, so leave out se=."
    if se.name == "classical" and (spec["cluster"] or (infer and infer.name != "naive")):
        cause = "cluster=" if spec["cluster"] else f"infer={infer.name}"
        yield se, f"With {cause} the standard errors are robust, so leave out se=classical."
