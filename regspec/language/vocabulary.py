"""Every clause, word and option, declared once.

Checking, defaults, the canonical text, suggestions and the reference page all come from here.
"""

from regspec import limits
from regspec.language.formulas import ARITHMETIC, Terms
from regspec.language.values import (
    REQUIRED,
    ColumnName,
    Either,
    Flag,
    Grid,
    Label,
    OneOf,
    Option,
    Real,
    Several,
    String,
    Word,
    whole,
)

AUTO = Word("auto", help="BIC for selection, or EBIC on wide data; cv for the other methods")


def _words(name: str, *words: str, help: str) -> Option:
    """An option that is one of some plain words, the first by default."""
    kind = OneOf(*words)
    return Option(name, kind, kind[words[0]](), help)


_FRACTION = Real(0, 1, strict=True)
_RULE = _words(
    "rule", "min", "1se", help="the best score, or the simplest candidate within one standard error"
)
METRICS = OneOf("mse", "mae", "deviance", "auc", "brier", "error")
_METRIC = Option("metric", METRICS, help="by default mse for gaussian, and otherwise deviance")
_FOLDS = Option("folds", Either(whole(2, limits.RESAMPLES), ColumnName()), 10, "a count, or fold labels")
_REPEATS = Option("repeats", whole(1, limits.RESAMPLES), 1, "how many times random folds are drawn")
_HELD = Option("fraction", Either(_FRACTION, ColumnName()), 0.3, "the share held out, or a 0/1 column")
_SIGMA = _words("sigma", "own", "full", help="each candidate's own error variance, or the full model's")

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
            Option("enter", _FRACTION, 0.05, "a term enters below this"),
            Option("remove", _FRACTION, 0.1, "a term leaves above this"),
        ),
        "F or likelihood-ratio tests of whole terms",
    ),
    Word("cv", (_FOLDS, _REPEATS, _RULE, _METRIC), "cross-validation"),
    Word("loo", (_RULE, _METRIC), "leave one out", aliases=("loocv",)),
    Word("holdout", (_HELD, _RULE, _METRIC), "the risk on a validation sample"),
)

_CRITERION = Option("criterion", CRITERIA, AUTO(), "what picks the candidate")
_MAX = Option("max", whole(0), help="the most columns in a candidate")
_STOP = _words(
    "stop", "end", "first", help="walk the whole path, or stop at the first step that is no better"
)
_START = _words("start", "null", "full", help="the first model")
_TIME_LIMIT = Option("time_limit", Real(0, strict=True), 60.0, "seconds; if written, the best so far will do")

SELECTIONS = OneOf(
    Word("subset", (_CRITERION, _MAX, _TIME_LIMIT), "the best model of each size, exactly", ("best",)),
    Word("forward", (_CRITERION, _MAX, _STOP), "start empty and add a term at each step"),
    Word("backward", (_CRITERION, _MAX, _STOP), "start full and remove a term at each step"),
    Word("stepwise", (_CRITERION, _MAX, _START), "add or remove a term until nothing improves"),
    Word("hybrid", (_CRITERION, _MAX, _STOP), "forward, with removals that beat a smaller model"),
)

_STRENGTH = Real(0, infinite=True)
_STANDARDIZE = Option("standardize", Flag(), True, "work on columns of unit variance")
_LAMBDAS = Either(OneOf(AUTO), Several(_STRENGTH), Grid(_STRENGTH, "log"))
_RIDGE_OPTIONS = (
    Option("lambda", _LAMBDAS, AUTO(), "the strength of the penalty"),
    _CRITERION,
    Option("bound", Real(0), help="the constraint form, in place of lambda"),
    _STANDARDIZE,
    _words("objective", "auto", "mean", "sum", "glmnet", help="the scale of the loss and the penalty"),
)
_LASSO_OPTIONS = (
    *_RIDGE_OPTIONS,
    Option("grouped", Flag(), False, "a term's columns enter and leave together"),
    Option("relax", Flag(), False, "refit each active set without the penalty"),
    _MAX,
)
_ENET_OPTIONS = (
    Option("alpha", Either(Several(Real(0, 1)), Grid(Real(0, 1), "linear")), 0.5, "0 is ridge, 1 the lasso"),
    *_LASSO_OPTIONS,
    Option("lasso", Real(0), help="the weight of Σ|β|, in place of alpha and lambda"),
    Option("ridge", Real(0), help="the weight of Σβ², in place of alpha and lambda"),
)
PENALTIES = OneOf(
    Word("ridge", _RIDGE_OPTIONS, "a penalty on Σβ²"),
    Word("lasso", _LASSO_OPTIONS, "a penalty on Σ|β|"),
    Word("enet", _ENET_OPTIONS, "the elastic net: a mixture of both"),
)

_COMPONENTS = Option("components", Either(OneOf(AUTO), Several(whole(0))), AUTO(), "how many to use")
REDUCTIONS = OneOf(
    Word("pcr", (_COMPONENTS, _CRITERION, _STANDARDIZE), "principal components regression"),
    Word("pls", (_COMPONENTS, _CRITERION, _STANDARDIZE), "partial least squares"),
)

FAMILIES = OneOf(
    Word("gaussian", help="least squares"),
    Word(
        "binomial",
        (
            Option("event", Label(), help="the outcome whose probability is modelled"),
            Option("firth", Flag(), False, "Firth's correction, for the chosen model"),
        ),
        "logistic regression",
        aliases=("logistic",),
    ),
    Word("poisson", help="counts, with a log link"),
)

VALIDATIONS = OneOf(
    Word("cv", (_FOLDS, _REPEATS), "cross-validation of the whole spec"),
    Word("holdout", (_HELD,), "the error on a test set"),
    Word(
        "bootstrap",
        (Option("times", whole(2, limits.RESAMPLES), 200, "resamples"),),
        "the apparent score less its optimism",
    ),
)
INFERENCES = OneOf(
    Word(
        "split",
        (Option("fraction", _FRACTION, 0.5, "the share of rows that select"),),
        "select on some rows and estimate on the rest",
    ),
    Word("naive", help="the classical table, which ignores the selection"),
)
_COUNTS = OneOf(Word("counts", (Option("column", ColumnName(), REQUIRED),)), bare=False)

METHOD_CLAUSES = ("select", "penalty", "reduce")
CLAUSES = Word(
    "spec",
    (
        Option("family", FAMILIES, help="by default, what the response suggests"),
        Option("select", SELECTIONS, help="choose terms"),
        Option("penalty", PENALTIES, help="shrink coefficients"),
        Option("reduce", REDUCTIONS, help="regress on components"),
        Option("keep", Terms(), help="terms that are always in, and never penalised or projected"),
        Option("rows", ARITHMETIC, help="the condition that rows must meet, in brackets"),
        Option("weights", Either(_COUNTS, ColumnName()), help="relative weights, or counts of repeated rows"),
        Option("cluster", ColumnName(), help="rows that belong together, in splits and standard errors"),
        _words("missing", "drop", "error", help="what a row with a missing value does"),
        _words("unseen", "error", "baseline", help="what a new level does at prediction"),
        Option("validate", VALIDATIONS, help="rerun the whole spec on resamples"),
        Option("infer", INFERENCES, help="standard errors after selection"),
        _words("se", "classical", "robust", help="robust is HC3, or cluster-robust with cluster="),
        Option("seed", whole(0, 2**53), 1, "for everything that is drawn at random"),
    ),
)

TABLE = Word(
    "table",
    (
        Option("file", String(), REQUIRED, "relative to the spec file"),
        Option("sep", String(), help='the separator; "\\t" is a tab'),
        Option("decimal", String(), help="the decimal mark"),
        Option("na", Several(Label()), help="more marks for a missing value"),
        Option("sheet", Either(whole(1), String()), help="a workbook's sheet, by name or counted from 1"),
        Option("skip", whole(0), help="lines above the header"),
        Option("encoding", String(), help="the text encoding"),
    ),
    "a data file, with what the reader cannot know",
)
DATA = Option("data", Either(String(), OneOf(TABLE, bare=False)), help="the data for every model of a file")
