"""These are the words of infer= and se=, and what unpenalised fits cannot do."""

from collections.abc import Iterator

from regspec.language.spec import Spec
from regspec.language.values import (
    OneOf,
    Option,
    Word,
)
from regspec.language.words.criteria import INFORMATION
from regspec.language.words.options import FRACTION, Fault

INFERENCES = OneOf(
    Word(
        "split",
        (Option("fraction", FRACTION, 0.5, "the share of rows that select"),),
        "select on some rows and estimate on the rest",
    ),
    Word("double", help="the kept terms' effects, given the terms that predict them or the response"),
    Word("full", help="the fit of every term, which no selection has touched"),
    Word("naive", help="the usual table, which ignores the selection"),
)
ERRORS = OneOf(
    Word("auto", help="classical for independent rows of equal standing, and otherwise robust"),
    Word("classical", help="the model's own, as R's lm and glm give, whatever the rows"),
    Word("robust", help="HC3; the jackknife with cluster=; robust to autocorrelation with order="),
    Word("HC1", help="the sandwich with Stata's factor, over clusters with cluster="),
)


def faults(spec: Spec) -> Iterator[Fault]:
    """Yield each way in which infer= or se= does not suit the rest of the spec."""
    method = spec.method
    infer = spec["infer"]
    se = spec["se"]
    if infer and not method:
        yield infer, "infer= is for after selection. A plain fit has standard errors already."
    if infer and method and (method.name in ("ridge", "pcr", "pls") or method["alpha"] == 0):
        yield infer, f"infer= has no meaning for {method.name}, which selects no terms. See validate=."
    if infer and infer.name == "double" and not spec["keep"]:
        yield infer, "infer=double estimates the effects of the kept terms, so name them in keep=."
    if (spec["positive"] or spec["negative"]) and spec.firth:
        yield spec["family"], "Firth's fit takes no positive= or negative=. Use penalty=ridge."
    if spec.clauses.has("se") and se.name != "auto":
        yield from ((se, message) for message in _se_faults(spec, se.name))


def _se_faults(spec: Spec, se: str) -> Iterator[str]:
    infer = spec["infer"]
    if infer and infer.name in ("split", "double") and se == "classical":
        yield f"With infer={infer.name} the standard errors are robust, so leave out se=classical."
    if not spec.method or infer:
        return
    criterion = spec.criterion.name if spec.criterion else "auto"
    # With se=classical, an information criterion takes the weights for precisions.
    by_information = criterion in INFORMATION or (
        criterion == "auto" and spec["select"] and not spec["cluster"]
    )
    if criterion != "pvalue" and not (by_information and se == "classical"):
        yield f"{spec.method.name} gives no standard errors for se= to change. See infer=."
