"""Whatever needs the rows together is refused before any pass over the parts."""

from collections.abc import Iterator

from regspec.design.bases import stateful_calls
from regspec.errors import DataError
from regspec.families.catalogue import family_named
from regspec.language.bases import columns_argument, is_smooth
from regspec.language.formulas import arguments
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Call
from regspec.language.values import listed
from regspec.language.words.families import compares_rows
from regspec.responses.metrics import BY_RANK
from regspec.tuning.folds import supplied_column


def refuse_unsupported(spec: Spec) -> None:
    """What depends on the family is checked as soon as the spec has one."""
    if what := next(_unsupported(spec), None):
        raise DataError(
            f"{what} needs the rows together in memory, and this data is read in parts. "
            "Leave it out, or fit a sample of the rows."
        )


def _unsupported(spec: Spec) -> Iterator[str]:
    method = spec.method
    criterion = spec.criterion
    written = spec["family"]
    if compares_rows(spec):
        yield "A Surv() response or strata(), whose rows are set against each other,"
    yield from map(str, spec.panel_calls)
    for node in spec.predictors.walk():
        if is_smooth(node) or columns_argument(node):
            yield str(node)
        elif isinstance(node, Call) and node.function == "rcs" and len(listed(arguments(node)["parms"])) == 1:
            yield f"{node}, unless its knots are listed,"
    yield from (f"{clause}=" for clause in ("contrast", "order", "cluster", "absorb") if spec[clause])
    if spec["validate"] and spec["validate"].name not in ("cv", "holdout"):
        yield f"validate={spec['validate'].name}, unlike cv and holdout,"
    if spec["infer"] and spec["infer"].name != "naive":
        yield f"infer={spec['infer'].name}"
    if spec["missing"].name not in ("drop", "error", "auto"):
        yield f"missing={spec['missing'].name}"
    if spec.has_random_effects:
        yield "A random effect, such as (1 | g),"
    if spec["family"] and not family_named(spec["family"].name).has_likelihood:
        yield f"family={spec['family'].name}"
    if spec.firth:
        yield "firth=true"
    if spec["rows"]:
        yield from (f"{call} in rows=" for call in stateful_calls(spec["rows"]))
    if criterion and criterion.name in ("loo", "stability"):
        yield criterion.name
    if criterion and str(criterion["metric"]) in BY_RANK:
        yield f"metric={criterion['metric']}"
    resampled = criterion is not None and criterion.name in RESAMPLING
    schemes = filter(None, [criterion if resampled else None, spec["validate"]])
    if spec.has_counts and not all(map(supplied_column, schemes)):
        yield "Splitting counts() at random"
    if not method or not written or (family := family_named(written.name)).quadratic:
        return
    if spec["reduce"] or method.name == "subset":
        yield f"{method.name} for a {family.name} model"
    yield from (f"{option}= for a {family.name} model" for option in ("grouped", "relax") if method[option])
    shrinks = method.name == "ridge" or (method["alpha"] is not None and listed(method["alpha"]) != (1,))
    if shrinks and criterion and not resampled and criterion.name not in ("auto", "size"):
        yield f"{criterion.name} for a {family.name} {method.name} model"
