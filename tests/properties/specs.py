"""Specs generated from the whole vocabulary, and small, awkward frames to run them on."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import regspec
from tests.properties.cases import FAMILIES, seeds
from tests.properties.recipes import METHODS, PENALTIES, REDUCTIONS, clause

NAMES = ["x1", "x2", "lambda", "`a b`", "é.1", "g", "h"]
CALLS = [
    *(
        "log(abs(x1) + 1)",
        "I(x1^2)",
        "I(-x2 / 2 + 1e-3)",
        "sqrt(w)",
        "scale(x2)",
        "poly(x1, 2)",
        "ns(x2, df=2)",
    ),
    *(
        "poly(x2, 2, raw=TRUE)",
        "bs(x1, df=4)",
        "cut(x1, 3)",
        "factor(fold)",
        "I(x1 > 0 & !(g == 'a') | x2 < 0)",
    ),
    *('relevel(g, ref="b")', "pmax(x1, x2)", "ifelse(x1 > 0, x2, 0)", 'cols("x*")'),
]
RESPONSES = {
    "gaussian": ["y", "log(abs(y) + 1)"],
    "binomial": ["event", "I(y > 0)", "cbind(count, w)"],
    "poisson": ["count"],
}
CRITERIA = {
    "information": ["AIC", "bic", "AICc", "EBIC(0.5)", "L0(0.1)", "auto"],
    "gaussian": ["Cp", "adjR2", "GCV", "BIC(sigma=full)"],
    "resampling": [
        "cv(3)",
        "cv(2, repeats=2, rule=1se)",
        "cv(fold)",
        "holdout(0.3)",
        "holdout(held, rule=1se)",
        "cv(3, metric=mae)",
        "loo",
    ],
    "binomial": ["cv(2, metric=auc)", "cv(3, metric=error)", "holdout(metric=brier)"],
}
STRENGTHS = [
    "lambda=0.1",
    "lambda=0",
    "lambda=Inf",
    "lambda=c(0, 0.01, Inf)",
    "lambda=grid(1e-3, 10, 5)",
    "bound=0.5",
    "bound=0",
    "bound=100",
]
LASSO_OPTIONS = [STRENGTHS, ["grouped=true", "standardize=FALSE", "objective=sum"], ["relax=true"], ["max=2"]]
OPTIONS = {
    "subset": [["max=0", "max=3"], ["time_limit=30"]],
    "forward": [["max=1", "max=3"]],
    "backward": [["max=1", "max=3"]],
    "hybrid": [["max=1", "max=3"]],
    "stepwise": [["max=3"], ["start=full"]],
    "ridge": [STRENGTHS, ["standardize=false", "objective=sum"]],
    "lasso": LASSO_OPTIONS,
    "enet": [*LASSO_OPTIONS, ["alpha=0.1", "alpha=[0.2, 1]"]],
    **dict.fromkeys(REDUCTIONS, (["components=1", "components=0:2"], ["standardize=false"])),
}
CLAUSES = [
    ["weights=w", "weights=counts(w)"],
    ["rows=(x1 > -1)", 'rows=(g %in% c("a", "b"))'],
    ["unseen=baseline", "seed=7"],
    ["validate=cv(3)", "validate=holdout(0.3)", "validate=bootstrap(3)", "validate=cv(fold)"],
    ["cluster=fold"],
]


@st.composite
def a_few_of(draw, groups):
    """At most one from each group, and one time in three."""
    return [draw(st.sampled_from(group)) for group in groups if draw(st.sampled_from([False, False, True]))]


@st.composite
def sums(draw):
    atoms = st.sampled_from(NAMES) | st.sampled_from(CALLS)
    products = st.builds("{} {} {}".format, atoms, st.sampled_from([":", "*", "/", "%in%"]), atoms)
    terms = draw(st.lists(atoms | atoms | products, min_size=1, max_size=3))
    return draw(st.sampled_from(["{}", "{}", "{}", "({})^2", "{} - 1", "{} + offset(o)"])).format(
        " + ".join(terms)
    )


@st.composite
def method_clauses(draw, family):
    method = draw(st.sampled_from(METHODS))
    options, criteria = draw(a_few_of(OPTIONS[method])), []
    if method != "pls" and "grouped=true" not in options:
        criteria += CRITERIA["information"] + CRITERIA["gaussian"] * (family == "gaussian")
    if method != "stepwise":
        criteria += (
            CRITERIA["resampling"]
            + CRITERIA["binomial"] * (family == "binomial")
            + ["size(2)"] * (method != "ridge")
        )
    criteria += ["pvalue"] * (method in ("forward", "backward", "stepwise"))
    criteria += ["AIC, stop=first"] * (method in ("forward", "backward", "hybrid"))
    text = clause(method, *options, f"criterion={draw(st.sampled_from(criteria))}")
    selects = method not in (PENALTIES[0], *REDUCTIONS)
    return [text, *draw(a_few_of([["infer=naive", "infer=split"]] * selects))]


@st.composite
def common_specs(draw):
    """These parse by construction."""
    family, keep = draw(st.sampled_from(FAMILIES)), draw(a_few_of([["x2", "g"]]))
    formula = " + ".join([*keep, draw(sums())])
    clauses = draw(a_few_of(CLAUSES))
    if draw(st.integers(0, 5)) < 5:
        clauses += draw(method_clauses(family)) + [f"keep={term}" for term in keep]
    may_be_firth = family == "binomial" and not any(
        text.startswith(("penalty", "reduce")) for text in clauses
    )
    clauses.append(f"family={family}" + "(firth=true)" * (may_be_firth and draw(st.booleans())))
    parts = [f"{draw(st.sampled_from(RESPONSES[family]))} ~ {formula}", *draw(st.permutations(clauses))]
    return draw(st.sampled_from([" | ", ", ", "\n  | "])).join(parts)


RARER_RESPONSES = {
    "gaussian": ["y"],
    "binomial": ["event"],
    "binomial(link=probit)": ["event", "cbind(count, w)"],
    "binomial(link=cloglog)": ["I(y > 0)"],
    "quasibinomial": ["event", "cbind(count, w)"],
    "poisson(dispersion=2)": ["count"],
    "quasipoisson": ["count", "abs(y)"],
    "negbin": ["count", "I(count^3)"],
    "huber": ["y", "count"],
    "quantile(0.3)": ["y", "count"],
    "gamma": ["abs(y)"],
    "tweedie(power=1.5)": ["pmax(y, 0)"],
    "multinomial": ["grade"],
    'ordinal(levels=c("low", "mid", "high"))': ["grade"],
    "cox": ["Surv(abs(y), count > 0)", "Surv(fold, fold + 1 + w, count > 0)"],
    "cox(ties=breslow, horizon=2)": ["Surv(w + 1, count > 0)"],
    "finegray(event=1, horizon=2)": ["Surv(w + 1, pmin(count, 2))"],
    "clogit": ["event"],
}
REWEIGHTINGS = [["adaptive=true", "adaptive=plain"], ["factors=c(x2=0.2)", "factors=c(x2=0)"]]
CONCAVE_OPTIONS = [*REWEIGHTINGS, ["alpha=0.5"], ["grouped=true", "relax=true", "lambda=0.1"]]
RARER_OPTIONS = OPTIONS | {
    "subset": [["top=3", "within=4", "top=3, average=true", "ridge=0.1"], ["max=3"]],
    "ridge": [STRENGTHS, REWEIGHTINGS[1]],
    "lasso": LASSO_OPTIONS + REWEIGHTINGS,
    "mcp": CONCAVE_OPTIONS,
    "scad": CONCAVE_OPTIONS,
}
RARER_CRITERIA = [
    "auto",
    "AIC",
    "L0(0.1)",
    "size(2)",
    "cv(3)",
    "holdout(0.3)",
    "pvalue",
    "stability(pairs=3)",
]
RARER_CLAUSES = [
    ["keep=x2"],
    ["missing=impute", "missing=impute(median)", "missing=multiple(2)", "missing=drop"],
    ["order=o"],
    ["infer=split", "infer=double", "se=robust"],
]


def goes_together(text):
    try:
        return bool(regspec.parse(text))
    except regspec.SpecError:
        return False


@st.composite
def rarer_specs(draw):
    """Each clause is taken if the language allows it beside the earlier ones."""
    family = draw(st.sampled_from(list(RARER_RESPONSES)))
    start = f"{draw(st.sampled_from(RARER_RESPONSES[family]))} ~ x2 + {{}} | family={family}"
    if family == "clogit":
        start = start.format("{} + strata(h)")
    strata = draw(a_few_of([[" + strata(h)"]] * family.startswith(("cox", "finegray"))))
    text = start.format(
        draw(sums().filter(lambda terms: goes_together(start.format(terms)))) + "".join(strata)
    )
    clauses = []
    if method := draw(st.sampled_from([*RARER_OPTIONS, None, None])):
        options = draw(a_few_of(RARER_OPTIONS[method]))
        # What a method needs of a family is checked once the data has settled that, and not in parsing.
        if family.startswith(("negbin", "multinomial", "ordinal")):
            options = [option for option in options if not option.startswith("ridge=")]
        written = [clause(method, *options, f"criterion={criterion}") for criterion in RARER_CRITERIA]
        allowed = [each for each in written if goes_together(f"{text} | {each}")]
        clauses.append(draw(st.sampled_from(allowed or [clause(method)])))
    # Whether classes can be bounded is known only once it is seen that they have a penalty.
    signs = [["positive=x2", "negative=."]] * (family != "multinomial")
    for each in clauses + draw(a_few_of(signs + RARER_CLAUSES + CLAUSES)):
        text += f" | {each}" * goes_together(f"{text} | {each}")
    return text


def specs():
    """Text that parses. The data may still be unable to support it."""
    return common_specs() | rarer_specs()


FAULTS = {
    "constant": lambda x, other: 0 * x + 0.1,
    "zero": lambda x, other: 0 * x,
    "a copy": lambda x, other: other,
    "nearly a copy": lambda x, other: other + 1e-7 * x,
    "binary": lambda x, other: 1.0 * (x > 0),
    "a spike": lambda x, other: 1.0 * (x == x.max()),
    "an outlier": lambda x, other: np.where(x == x.max(), 1e6, x),
    "huge": lambda x, other: 1e30 * x,
    "tiny": lambda x, other: 1e-30 * x,
    "far from zero": lambda x, other: 1e9 + x,
    "gaps": lambda x, other: np.where(x > 1, np.nan, x),
}


def frame_of(seed, rows, faults=()):
    """The columns that `specs` may use. A fault is a column, what is wrong, and the column it may copy."""
    rng = np.random.default_rng(seed)
    numbers = dict(
        zip(["x1", "x2", "lambda", "a b", "é.1", "o", "y"], rng.normal(size=(7, rows)), strict=True)
    )
    numbers["y"] += numbers["x1"]
    for name, fault, other in faults:
        numbers[name] = FAULTS[fault](numbers[name], numbers[other])
    labels = {"g": rng.choice([*"abc"], rows, p=[0.5, 0.35, 0.15]), "h": rng.random(rows) < 0.5}
    outcomes = {"event": rng.choice(["yes", "no"], rows), "count": rng.poisson(1.5, rows)}
    fold = np.arange(rows) % 4
    others = {"w": rng.poisson(2, rows), "fold": fold, "held": fold == 0}
    outcomes["grade"] = rng.choice(["low", "mid", "high"], rows)
    return pd.DataFrame(numbers | labels | outcomes | others)


_columns = st.sampled_from(["x1", "x2", "lambda", "y"])
# Arguments for `frame_of`, so that a failure prints in a line.
awkward_frames = st.tuples(
    seeds,
    st.sampled_from([30, 20, 12, 40, 8, 5, 3, 2, 1]),
    st.lists(st.tuples(_columns, st.sampled_from(list(FAULTS)), _columns), max_size=2),
)
