"""These are the words of criterion= and validate=."""

from collections.abc import Iterator

from regspec import limits
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Name
from regspec.language.values import (
    REQUIRED,
    Choice,
    ColumnName,
    Either,
    OneOf,
    Option,
    Real,
    Word,
    listed,
    whole,
)
from regspec.language.words.options import FRACTION, Fault, one_of

AUTO = Word("auto", help="BIC for selection, or EBIC on wide data; cv for the other methods")
_RULE = one_of(
    "rule", "min", "1se", help="the best score, or the simplest candidate within one standard error"
)
METRICS = OneOf("mse", "mae", "deviance", "auc", "brier", "error", "concordance", "pinball")
_METRIC = Option(
    "metric", METRICS, help="by default deviance; mse for gaussian, mae for huber, pinball for quantile"
)
_FOLDS = Option("folds", Either(whole(2, limits.RESAMPLES), ColumnName()), 10, "a count, or fold labels")
_REPEATS = Option("repeats", whole(1, limits.RESAMPLES), 1, "how many times random folds are drawn")
_HELD = Option("fraction", Either(FRACTION, ColumnName()), 0.3, "the share held out, or a 0/1 column")
_SIGMA = one_of("sigma", "own", "full", help="each candidate's own error variance, or the full model's")

CRITERIA = OneOf(
    AUTO,
    Word("AIC", (_SIGMA,), "−2 log L + 2k"),
    Word("BIC", (_SIGMA,), "−2 log L + k log n"),
    Word("AICc", help="AIC corrected for small samples"),
    Word("EBIC", (Option("gamma", Real(0), 1.0, "the weight of the extra term"),), "BIC for many columns"),
    Word("Cp", help="Mallows' Cp, as (RSS + 2dσ̂²)/n"),
    Word("adjR2", help="adjusted R², maximised"),
    Word("GCV", help="generalised cross-validation"),
    Word("L0", (Option("k", Real(0), REQUIRED, "the price of a column"),), "deviance/n + k × size"),
    Word("size", (Option("k", whole(0), REQUIRED, "columns"),), "the last candidate with at most k columns"),
    Word(
        "pvalue",
        (
            Option("enter", FRACTION, 0.05, "a term enters below this"),
            Option("remove", FRACTION, 0.1, "a term leaves above this"),
        ),
        "F or likelihood-ratio tests of whole terms",
    ),
    Word("cv", (_FOLDS, _REPEATS, _RULE, _METRIC), "cross-validation"),
    Word("loo", (_RULE, _METRIC), "leave one out", aliases=("loocv",)),
    Word("holdout", (_HELD, _RULE, _METRIC), "the risk on a validation sample"),
    Word(
        "stability",
        (
            Option("cutoff", Real(0.5, 1), 0.75, "the share of halves that must choose a term"),
            Option("false", Real(0, strict=True), 1.0, "the most false terms to expect"),
            Option("pairs", whole(1, limits.PAIRS), 50, "of complementary halves"),
        ),
        "the terms that most halves of the rows choose, refitted",
    ),
)

CRITERION = Option("criterion", CRITERIA, AUTO(), "what picks the candidate")
MAX = Option("max", whole(0), help="the most columns in a candidate")

INFORMATION = ("AIC", "BIC", "AICc", "EBIC", "Cp", "adjR2", "GCV", "L0")
BY_SIZE = ("size", *RESAMPLING)

VALIDATIONS = OneOf(
    Word("cv", (_FOLDS, _REPEATS), "cross-validation of the whole spec"),
    Word("holdout", (_HELD,), "the error on a test set"),
    Word(
        "bootstrap",
        (Option("times", whole(2, limits.RESAMPLES), 200, "resamples"),),
        "the apparent score less its optimism",
    ),
)


def has_one_candidate(method: Choice) -> bool:
    """Say whether the method's options leave nothing for a criterion to pick."""
    if method.name in ("pcr", "pls"):
        return isinstance(method["components"], int)
    one_lambda = isinstance(method["lambda"], float) or method.has("bound") or method.has("lasso")
    return one_lambda and len(listed(method["alpha"])) == 1


def faults(spec: Spec) -> Iterator[Fault]:
    """Yield what is wrong with the resampling that criterion= or validate= asks for."""
    for scheme in (spec.criterion, spec["validate"]):
        if scheme and scheme.name == "loo":
            yield from _loo_faults(scheme)
        elif scheme and scheme.name == "cv":
            yield from _cv_faults(scheme)


def _loo_faults(loo: Choice) -> Iterator[Fault]:
    metric = loo["metric"]
    if metric and metric.name in ("auc", "concordance"):
        yield loo, f"One row has no {metric.name}, so loo cannot use it. Use cv(metric={metric.name})."


def _cv_faults(cv: Choice) -> Iterator[Fault]:
    if isinstance(cv["folds"], Name):
        if cv["repeats"] > 1:
            yield cv, "repeats= draws new random folds, and these folds come from a column."
    elif cv["folds"] * cv["repeats"] > limits.RESAMPLES:
        yield cv, f"This is more than the limit of {limits.RESAMPLES:,} resamples."
