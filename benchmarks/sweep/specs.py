"""This draws a spec from the whole language. Its names are the columns of a `Study`."""

from contextlib import suppress
from dataclasses import dataclass

import regspec
from benchmarks.sweep.chance import Chance


@dataclass(frozen=True)
class Outcome:
    response: str
    family: str
    estimator: str | None = "SpecRegressor"  # the class in regspec.sklearn that takes it
    strata: str | None = None


OUTCOMES = (
    Outcome("y", "gaussian"),
    Outcome("y", "gaussian"),
    Outcome("log(amount)", "gaussian"),
    Outcome("y", "huber"),
    Outcome("y", "quantile(0.75)"),
    Outcome("amount", "gamma"),
    Outcome("claims", "tweedie(1.5)"),
    Outcome("visits", "poisson"),
    Outcome("spread", "quasipoisson"),
    Outcome("spread", "negbin"),
    Outcome("ill", "binomial", "SpecClassifier"),
    Outcome("ill", "binomial", "SpecClassifier"),
    Outcome("ill", "binomial(firth=true)", "SpecClassifier"),
    Outcome("ill", "binomial(link=probit)", "SpecClassifier"),
    Outcome("cbind(hits, misses)", "quasibinomial", None),
    Outcome("grade", "multinomial", "SpecClassifier"),
    Outcome("grade", "ordinal", "SpecClassifier"),
    Outcome("Surv(time, dead)", "cox", "SpecSurvival"),
    Outcome("Surv(time, dead)", "cox(horizon=1)", "SpecSurvival"),
    Outcome("Surv(days, dead)", "cox(horizon=100)", "SpecSurvival", strata="rater"),
    Outcome("Surv(entry, time, dead)", "cox(ties=breslow)", "SpecSurvival"),
    Outcome("Surv(time, cause)", "finegray(event=1, horizon=1)", "SpecSurvival"),
    Outcome("case", "clogit", None, strata="set"),
)
FIXED_TERMS = (
    "age + dose + arm + region",
    "age + dose + arm + region",
    "age + dose + arm * region",
    "(age + dose + arm)^2 + region",
    "ns(age, df=4) + poly(dose, 2) + arm + region",
    "rcs(age, 4) + bs(dose, df=5) + arm + region",
    "age + log(dose) + arm + region + offset(log(exposure))",
    "s(age) + s(dose) + arm + region",
    "s(age, by=arm) + dose + arm + region",
)
RANDOM_TERMS = ("(1 | site)", "(1 | site)", "(x0 | site)", "(1 | site) + (1 | rater)")
# The first {} of a method takes its criterion.
METHODS = (
    "select=subset({})",
    "select=subset({}, within=4, average=true)",
    "select=subset({}, top=5)",
    "select=subset({}, ridge=0.1, max=4)",
    "select=forward({})",
    "select=forward({})",
    "select=backward({})",
    "select=stepwise({})",
    "select=hybrid({})",
    "penalty=ridge(criterion={})",
    "penalty=lasso(criterion={})",
    "penalty=lasso(criterion={}, relax=true)",
    "penalty=lasso(criterion={}, adaptive=true)",
    "penalty=lasso(criterion={}, grouped=true)",
    "penalty=enet(criterion={})",
    "penalty=mcp(criterion={})",
    "penalty=scad(criterion={})",
    "reduce=pcr(criterion={})",
    "reduce=pls(criterion={})",
)
CRITERIA = (
    *("AIC", "BIC", "AICc", "EBIC", "Cp", "adjR2", "GCV", "L0(0.01)", "size(4)", "pvalue"),
    *("cv", "cv(5, rule=1se)", "cv(metric=auc)", "cv(metric=concordance)", "loo", "holdout", "stability"),
)
CLAUSES = (
    *("keep=arm", "absorb=site", "absorb=site + rater", "positive=x0", "negative=x1", "rows=(age > 40)"),
    *("weights=w", "weights=relative(w)", "weights=counts(copies)", "order=week"),
    *("cluster=site", "cluster=site", "cluster=set"),
    *("missing=drop", "missing=error", "missing=impute", "missing=multiple", "missing=multiple"),
    *("validate=cv", "validate=holdout", "validate=bootstrap(50)"),
    *("infer=split", "infer=naive", "infer=full", "keep=arm | infer=double"),
    *("se=auto", "se=classical", "se=robust", "se=HC1"),
    *("contrast=arm", "contrast=region + age", "seed=2"),
    *("unseen=error", "unseen=baseline", "unseen=average"),
)
SHARE_WITH_RANDOM_TERMS = 0.2
SHARE_WITH_A_METHOD = 0.65
SHARE_WITH_A_CRITERION = 0.4


def drawn_spec(chance: Chance, outcome: Outcome) -> str:
    """A spec that the language refuses is drawn again."""
    while True:
        spec = " | ".join([_formula(chance, outcome), f"family={outcome.family}", *_clauses(chance)])
        with suppress(regspec.SpecError):
            regspec.parse(spec)
            return spec


def _formula(chance: Chance, outcome: Outcome) -> str:
    terms = ['cols("x*")', chance.one_of(FIXED_TERMS)]
    if outcome.strata:
        terms.append(f"strata({outcome.strata})")
    if chance.happens(SHARE_WITH_RANDOM_TERMS):
        terms.append(chance.one_of(RANDOM_TERMS))
    return f"{outcome.response} ~ {' + '.join(terms)}"


def _clauses(chance: Chance) -> list[str]:
    clauses = chance.some_of(CLAUSES, chance.one_of((0, 1, 1, 2, 2, 3)))
    if not chance.happens(SHARE_WITH_A_METHOD):
        return clauses
    criterion = chance.one_of(CRITERIA) if chance.happens(SHARE_WITH_A_CRITERION) else "auto"
    return [chance.one_of(METHODS).format(criterion), *clauses]
