"""These are the words of select=."""

from collections.abc import Iterator

from regspec import limits
from regspec.language.spec import Spec
from regspec.language.values import Choice, Flag, OneOf, Option, Real, Word, is_auto, listed, whole
from regspec.language.words.criteria import BY_SIZE, CRITERION, INFORMATION, MAX
from regspec.language.words.options import Fault, one_of

_STOP = one_of(
    "stop", "end", "first", help="walk the whole path, or stop at the first step that is no better"
)
_START = one_of("start", "null", "full", help="the first model")
_TIME_LIMIT = Option("time_limit", Real(0, strict=True), 60.0, "seconds; if written, the best so far will do")
_SUBSET_OPTIONS = (
    CRITERION,
    MAX,
    _TIME_LIMIT,
    Option("top", whole(1, limits.LISTED_MODELS), help="list this many best models"),
    Option("within", Real(0), help="list the models whose score is within this of the best"),
    Option("average", Flag(), False, "average the listed models by their weights"),
    Option("ridge", Real(0, strict=True), help="a ridge penalty, which makes a search of wide data possible"),
)
# Differences in these are on the scale of −2 log L, so they give weights.
_WEIGHABLE = ("AIC", "AICc", "BIC", "EBIC")

SELECTIONS = OneOf(
    Word("subset", _SUBSET_OPTIONS, "the best model of each size, exactly", ("best",)),
    Word("forward", (CRITERION, MAX, _STOP), "start empty and add a term at each step"),
    Word("backward", (CRITERION, MAX, _STOP), "start full and remove a term at each step"),
    Word("stepwise", (CRITERION, MAX, _START), "add or remove a term until nothing improves"),
    Word("hybrid", (CRITERION, MAX, _STOP), "forward, with removals that beat a smaller model"),
)

# Each method can be tuned by these criteria.
CRITERIA_OF = {
    "subset": (*INFORMATION, *BY_SIZE),
    "forward": (*INFORMATION, *BY_SIZE, "pvalue", "stability"),
    "backward": (*INFORMATION, *BY_SIZE, "pvalue"),
    "stepwise": (*INFORMATION, "pvalue"),
    "hybrid": (*INFORMATION, *BY_SIZE),
}


def faults(spec: Spec) -> Iterator[Fault]:
    """Yield each way in which a search, or stability selection, does not suit the rest of the spec."""
    method = spec.method
    criterion = spec.criterion
    if spec["select"] and (spec["positive"] or spec["negative"]):
        yield spec["select"], "select= takes no positive= or negative=. Use penalty=lasso, or a plain fit."
    if method and method.name == "subset":
        yield from ((method, message) for message in _subset_faults(method, criterion, spec.firth))
    if method and criterion and criterion.name == "stability":
        yield from ((criterion, message) for message in _stability_faults(method, criterion))


def _subset_faults(method: Choice, criterion: Choice | None, firth: bool) -> Iterator[str]:
    lists_models = method.has("top") or method.has("within")
    criterion_name = criterion.name if criterion else "auto"
    if method["average"] and not lists_models:
        yield "average=true needs models to average. Add top= or within=."
    if method.has("ridge"):
        if criterion_name not in ("L0", "size"):
            yield "ridge= needs criterion=L0(price) or criterion=size(k), since shrunken models have no AIC."
        if lists_models:
            yield "Leave out top= and within=, or else ridge=."
        elif firth:
            yield "Leave out firth=true, or else ridge=."
    if lists_models and criterion and not _gives_weights(criterion):
        yield f"top= and within= need weights, and {criterion} gives none. Use AIC, AICc, BIC or EBIC."


def _gives_weights(criterion: Choice) -> bool:
    return criterion.name in (*_WEIGHABLE, "auto") and str(criterion["sigma"]) != "full"


def _stability_faults(method: Choice, criterion: Choice) -> Iterator[str]:
    if criterion["cutoff"] == 0.5:
        yield "The bound on false terms needs a cutoff above 0.5."
    ends_of_path = {
        "lambda=": method.has("lambda") and not is_auto(method["lambda"]),
        "relax=true": method["relax"],
        "stop=first": str(method["stop"]) == "first",
        **{f"{option}=": method.has(option) for option in ("bound", "lasso", "max")},
    }
    for option, is_written in ends_of_path.items():
        if is_written:
            yield f"stability decides how far each half's path goes, and refits. Leave out {option}."
    if method.has("alpha") and (len(listed(method["alpha"])) > 1 or 0 in listed(method["alpha"])):
        yield "stability needs one alpha, above 0."
