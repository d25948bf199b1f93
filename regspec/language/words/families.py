"""These are the words of family=. Each names a module of `families` and an entry of `responses.catalogue`."""

from collections.abc import Iterator

from regspec.errors import listing
from regspec.language.foreign import NO_PARAMETRIC_SURVIVAL
from regspec.language.formulas import arguments
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Expr
from regspec.language.values import REQUIRED, Choice, Either, Flag, Label, OneOf, Option, Real, Several, Word
from regspec.language.words.options import FRACTION, Fault, one_of

_EVENT = Option("event", Label(), help="the outcome whose probability is modelled")
_LINK = one_of("link", "logit", "probit", "cloglog", help="the link of a probability")
_HORIZON = Option("horizon", Real(0, strict=True), help="predict and score the risk by this time")
_TIES = one_of("ties", "efron", "breslow", help="the rule for events at the same time")
COMPETING_TIES = OneOf("auto", "efron", "breslow")
QUANTILE_SCALES = OneOf("auto", "own", "density")
_AUTO = OneOf("auto")
_DISPERSION = Option(
    "dispersion",
    Either(_AUTO, Real(0, strict=True)),
    _AUTO["auto"](),
    "auto is 1 unless the data is overdispersed",
)

FAMILIES = OneOf(
    Word("gaussian", help="least squares"),
    Word(
        "binomial",
        (
            _EVENT,
            Option("firth", Flag(), False, "Firth's correction, for the chosen model"),
            _LINK,
            _DISPERSION,
        ),
        "events, or events among trials",
        aliases=("logistic",),
    ),
    Word("poisson", (_DISPERSION,), "counts, with a log link"),
    Word("gamma", (one_of("link", "log", help="the link of a mean"),), "positive, skewed amounts"),
    Word(
        "tweedie",
        (
            Option(
                "power",
                Real(1, 2, strict=True),
                REQUIRED,
                "the variance is a multiple of the mean to this power",
            ),
        ),
        "amounts with exact zeros, with a log link",
    ),
    Word("negbin", help="overdispersed counts, by the negative binomial"),
    Word("quasipoisson", help="poisson, with the dispersion always estimated"),
    Word("quasibinomial", (_EVENT, _LINK), "binomial, with the dispersion always estimated"),
    Word(
        "huber",
        (Option("k", Real(0, strict=True), 1.345, "residuals beyond k times the scale get less weight"),),
        "least squares that resists wild responses",
    ),
    Word(
        "quantile",
        (
            Option(
                "tau", Several(FRACTION), 0.5, "the share of rows below the fit; a list makes a model of each"
            ),
            Option(
                "scale", QUANTILE_SCALES, QUANTILE_SCALES["auto"](), "what a criterion divides the loss by"
            ),
        ),
        "a quantile of the response, such as its median",
    ),
    Word("multinomial", help="classes with no order"),
    Word(
        "ordinal",
        (Option("levels", Several(Label()), help="the classes, lowest first"),),
        "ordered classes, by proportional odds",
    ),
    Word(
        "cox",
        (_TIES, _HORIZON),
        "times to an event, by proportional hazards",
    ),
    Word(
        "finegray",
        (
            Option("event", Label(), help="the cause whose risk is modelled"),
            Option("censored", Label(), help="the status of a censored time, if it is not 0"),
            _HORIZON,
            Option("ties", COMPETING_TIES, COMPETING_TIES["auto"](), "auto is breslow unless ties are heavy"),
            one_of("censoring", "auto", "common", help="common takes it not to depend on the predictors"),
        ),
        "times to one of several competing events, by Fine and Gray's model",
    ),
    Word(
        "clogit", (_EVENT,), "cases and controls in the matched sets of strata(), by conditional likelihood"
    ),
)

_OF_TRIALS = ("binomial", "quasibinomial")
_OF_CLASSES = ("multinomial", "ordinal")
_OF_TIMES = ("cox", "finegray")
# These have no intercept, since they compare rows with each other.
_OF_COMPARISONS = (*_OF_TIMES, "clogit")
_OF_NUMBERS = tuple(word.name for word in FAMILIES.words if word.name not in _OF_CLASSES + _OF_COMPARISONS)
# These families have no likelihood, and so are tuned by a metric of their own in place of the deviance.
_OWN_METRICS = {"huber": "metric=mae", "quantile": "metric=pinball"}
# These criteria and their options suit only some families.
FAMILIES_OF = {
    **dict.fromkeys(("Cp", "adjR2", "GCV", "sigma=full"), ("gaussian",)),
    **dict.fromkeys(("metric=mse", "metric=mae"), _OF_NUMBERS),
    **dict.fromkeys(("metric=brier", "metric=error"), _OF_TRIALS + _OF_CLASSES),
    "metric=auc": _OF_TRIALS,
    "metric=pinball": ("quantile",),
    "metric=concordance": _OF_COMPARISONS,
}


def _calls(expr: Expr, function: str) -> list[Call]:
    return [node for node in expr.walk() if isinstance(node, Call) and node.function == function]


def is_cbind(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function == "cbind"


def _is_surv(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function == "Surv"


def implied_family(response: Expr) -> str | None:
    """Return the name of the family that a response's form implies, whatever its columns hold."""
    if is_cbind(response):
        return "binomial"
    if _is_surv(response):
        return "cox"
    return None


def compares_rows(spec: Spec) -> bool:
    """Say whether the model sets rows against each other, in risk sets or in matched sets."""
    return _is_surv(spec.response) or bool(_calls(spec.predictors, "strata"))


def has_matched_sets(spec: Spec) -> bool:
    return compares_rows(spec) and not _is_surv(spec.response)


def faults(spec: Spec) -> Iterator[Fault]:
    """Yield each way in which the family does not suit the formula, the method or the criterion."""
    family = spec["family"]
    if has_matched_sets(spec):
        yield from _matching_faults(spec)
        return
    if not family:
        return
    if family.name == "clogit" and not _is_surv(spec.response):
        yield family, "family=clogit needs the matched sets, as in case ~ x + strata(set)."
    if family.name == "finegray" and _has_start(spec.response):
        yield family, "finegray needs each row's whole follow-up from the outset, as Surv(time, cause)."
    if _is_surv(spec.response) != (family.name in _OF_TIMES):
        families = listing(_OF_TIMES, last="or")
        why = f" {NO_PARAMETRIC_SURVIVAL}" if family.name in _OF_NUMBERS else ""
        yield family, f"A Surv(time, status) response and family={families} each need the other.{why}"
    if is_cbind(spec.response):
        if family.name not in _OF_TRIALS:
            yield family, "A cbind(successes, failures) response needs family=binomial."
        if family.has("event"):
            yield family, "The event of cbind() is its first column, so leave out event=."
    if family.name == "multinomial":
        for call in _calls(spec.predictors, "offset"):
            yield call, "An offset would move every class alike, so it has no meaning for multinomial."
    if spec.firth and spec.method and spec.method_clause != "select":
        yield family, f"firth=true is for plain fits and select=, not for {spec.method.name}."
    if spec.firth and family["link"].name != "logit":
        yield family, "firth=true is for the logit link."
    if spec.criterion:
        yield from _criterion_faults(spec.criterion, family.name)


def _has_start(response: Expr) -> bool:
    if not (isinstance(response, Call) and _is_surv(response)):
        return False
    return None not in arguments(response).values.values()


def _matching_faults(spec: Spec) -> Iterator[Fault]:
    """With strata(), family=binomial is another way to write family=clogit."""
    family = spec["family"]
    if is_cbind(spec.response) or (family and family.name not in ("binomial", "clogit")):
        yield (
            _calls(spec.predictors, "strata")[0],
            "strata() is for a Surv(time, status) response, or for cases and controls with a row each. "
            "Here, write the variable as a term.",
        )
    elif family and family.name == "binomial":
        for option in ("firth", "link", "dispersion"):
            if family[option] != FAMILIES["binomial"]()[option]:
                yield family, f"With strata() the model is conditional logistic, which has no {option}=."
    if spec.criterion:
        yield from _criterion_faults(spec.criterion, "clogit")


def _criterion_faults(criterion: Choice, family: str) -> Iterator[Fault]:
    for word in (criterion.name, *(f"{name}={value}" for name, value in criterion.written)):
        usual = _OWN_METRICS.get(family, "metric=deviance")
        if word == "metric=deviance" and word != usual:
            yield criterion, f"A {family} model has no deviance to score on new rows. Use {usual}."
        if word in FAMILIES_OF and family not in FAMILIES_OF[word]:
            instead = usual if word.startswith("metric") else "AIC, BIC or cv"
            needed = listing(FAMILIES_OF[word], 12)
            yield criterion, f"{word} is for {needed} models, and this one is {family}. Use {instead}."
