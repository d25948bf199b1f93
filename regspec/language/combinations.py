"""Which words go together. A combination with no meaning is refused, with what to write instead."""

from collections.abc import Iterator

from regspec import limits
from regspec.errors import listing
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Call, Expr, Name
from regspec.language.values import Choice, fault, listed

Fault = tuple[Expr | Choice, str]

_INFORMATION = ("AIC", "BIC", "AICc", "EBIC", "Cp", "adjR2", "GCV", "L0")
_BY_SIZE = ("size", *RESAMPLING)
CRITERIA_OF = {
    "subset": (*_INFORMATION, *_BY_SIZE),
    "forward": (*_INFORMATION, *_BY_SIZE, "pvalue"),
    "backward": (*_INFORMATION, *_BY_SIZE, "pvalue"),
    "stepwise": (*_INFORMATION, "pvalue"),
    "hybrid": (*_INFORMATION, *_BY_SIZE),
    "ridge": (*_INFORMATION, *RESAMPLING),
    "lasso": (*_INFORMATION, *_BY_SIZE),
    "enet": (*_INFORMATION, *_BY_SIZE),
    "pcr": (*_INFORMATION, *_BY_SIZE),
    "pls": _BY_SIZE,
}
ONLY_FOR_FAMILY = {
    "gaussian": ("Cp", "adjR2", "GCV", "sigma=full"),
    "binomial": ("metric=auc", "metric=brier", "metric=error"),
}


def check_combinations(spec: Spec) -> None:
    """Runs on the spec as written, and again once the data has settled the family."""
    checks = (_criterion, _family, _penalty, _resampling, _inference)
    for place, message in (found for check in checks for found in check(spec)):
        raise fault(place, message)


def _criterion(spec: Spec) -> Iterator[Fault]:
    method, criterion = spec.method, spec.criterion
    if not method or not criterion or criterion.name == "auto":
        return
    name = "a grouped penalty" if method["grouped"] else method.name
    allowed = _BY_SIZE if method["grouped"] else CRITERIA_OF[method.name]
    if criterion.name not in allowed:
        advice = f"Use {listing(allowed, 20, 'or')}."
        if method.name == "stepwise":
            advice = "It has no path by size: use select=hybrid."
        elif criterion.name == "pvalue":
            advice = "Tests are for select=forward, backward and stepwise."
        yield criterion, f"{criterion.name} has no meaning for {name}. {advice}"
    if criterion.name in _BY_SIZE and method["stop"] and method["stop"].name == "first":
        yield method["stop"], f"{criterion.name} picks from the whole path, so leave out stop=first."
    if criterion.name == "pvalue":
        unused = {"forward": "remove", "backward": "enter"}.get(method.name)
        if method.has("stop"):
            yield method["stop"], "pvalue ends the walk itself, so leave out stop=."
        if unused and criterion.has(unused):
            yield criterion, f"{method.name} has no use for {unused}=. Leave it out, or use select=stepwise."
        if not unused and criterion["enter"] > criterion["remove"]:
            yield criterion, f"enter= must not exceed remove={criterion['remove']}, or terms would cycle."


def _family(spec: Spec) -> Iterator[Fault]:
    family, criterion = spec["family"], spec.criterion
    if not family:
        return
    if isinstance(spec.response, Call) and spec.response.function == "cbind":
        if family.name != "binomial":
            yield family, "A cbind(successes, failures) response needs family=binomial."
        if family.has("event"):
            yield family, "The event of cbind() is its first column, so leave out event=."
    if spec.firth and spec.method and spec.method_clause != "select":
        yield family, f"firth=true is for plain fits and select=, not for {spec.method.name}."
    if criterion:
        words = {criterion.name, *(f"{name}={value}" for name, value in criterion.written)}
        for needed, reserved in ONLY_FOR_FAMILY.items():
            for word in words.intersection(reserved) if family.name != needed else ():
                instead = "metric=deviance" if needed == "binomial" else "AIC, BIC or cv"
                yield (
                    criterion,
                    f"{word} is for {needed} models, and this one is {family.name}. Use {instead}.",
                )


def _penalty(spec: Spec) -> Iterator[Fault]:
    penalty = spec["penalty"]
    if not penalty:
        return
    two_weights = penalty.has("lasso") or penalty.has("ridge")
    if two_weights and not (penalty.has("lasso") and penalty.has("ridge")):
        yield penalty, "enet needs both lasso= and ridge=, or neither."
    if two_weights and any(map(penalty.has, ("alpha", "lambda", "bound"))):
        yield penalty, "lasso= and ridge= take the place of alpha=, lambda= and bound=. Give one form."
    if penalty.has("bound") and penalty.has("lambda"):
        yield penalty, "bound= takes the place of lambda=. Give one of them."
    if (two_weights or penalty.has("bound")) and penalty["objective"].name not in ("auto", "sum"):
        yield penalty["objective"], "bound=, lasso= and ridge= are defined on objective=sum."
    if penalty["grouped"] and not penalty["standardize"]:
        yield penalty, "grouped=true puts each term on its own scale, so leave out standardize=false."
    if penalty["grouped"] and 0 in listed(penalty["alpha"]):
        yield penalty, "grouped=true selects whole terms, so it needs an alpha above 0."
    lambdas = penalty["lambda"]
    count = 100 if isinstance(lambdas, Choice) and lambdas.name == "auto" else len(listed(lambdas))
    if count * len(listed(penalty["alpha"])) > limits.CANDIDATES:
        yield penalty, f"alpha and lambda make more than the limit of {limits.CANDIDATES:,} candidates."


def _resampling(spec: Spec) -> Iterator[Fault]:
    for scheme in filter(None, (spec.criterion, spec["validate"])):
        if scheme.name == "loo" and scheme["metric"] and scheme["metric"].name == "auc":
            yield scheme, "One row has no auc, so loo cannot use it. Use cv(metric=auc)."
        if scheme.name != "cv":
            continue
        if isinstance(scheme["folds"], Name):
            if scheme["repeats"] > 1:
                yield scheme, "repeats= draws new random folds, and these folds come from a column."
        elif scheme["folds"] * scheme["repeats"] > limits.RESAMPLES:
            yield scheme, f"This is more than the limit of {limits.RESAMPLES:,} resamples."


def _inference(spec: Spec) -> Iterator[Fault]:
    method, infer, se = spec.method, spec["infer"], spec["se"]
    if infer and not method:
        yield infer, "infer= is for after selection. A plain fit has standard errors already."
    if infer and method and (method.name in ("ridge", "pcr", "pls") or method["alpha"] == 0):
        yield infer, f"infer= has no meaning for {method.name}, which selects no terms. See validate=."
    if not spec.clauses.has("se"):
        return
    if method and not infer:
        yield se, f"{method.name} gives no standard errors for se= to change. See infer=."
    if spec.firth:
        yield se, "Firth's fit has profile-likelihood limits, so leave out se=."
    if se.name == "classical" and (spec["cluster"] or spec.splits_rows):
        yield se, "With cluster= or infer=split the standard errors are robust, so leave out se=classical."
