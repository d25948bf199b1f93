"""Models of every kind, and what a release said about them.

Before a release, `python -m tests.results.stored tests/results/saved/release-X.Y.Z` stores them.
Every later release must open them and say the same. This file uses only documented names.
"""

import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import regspec
from regspec.sklearn import SpecClassifier, SpecRegressor, SpecSurvival

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "penguins.csv")
ROWS = PENGUINS.assign(
    w=1 + np.arange(344) % 3,
    nest=np.arange(344) // 8,
    size=pd.cut(PENGUINS.body_mass_g, [0, 3700, 4500, 9000], labels=["small", "medium", "large"]).astype(str),
    eggs=(np.arange(344) ** 2) % 17,
    day=pd.date_range("2020-01-01", periods=344),
)[PENGUINS.body_mass_g.notna()][::2]
NEW = ROWS.dropna()[::30]

SIZES = "bill_length_mm + bill_depth_mm + flipper_length_mm"
TIME = "Surv(bill_length_mm, w > 1)"
SPECS = {
    "plain": "log(body_mass_g) ~ species * sex + ns(bill_length_mm, df=3) + day",
    "robust": "body_mass_g ~ bill_length_mm + sex | se=robust",
    "clustered": "body_mass_g ~ bill_length_mm + sex | cluster=nest",
    "few_clusters": "sex ~ bill_depth_mm + body_mass_g | family=binomial(event='male') | cluster=island",
    "weighted": "body_mass_g ~ bill_length_mm + sex | weights=w",
    "weighted_binary": "sex ~ bill_depth_mm | family=binomial(event='male') | weights=w",
    "counted": "body_mass_g ~ bill_length_mm + sex | weights=counts(w)",
    "in_order": f"body_mass_g ~ {SIZES} | order=day | validate=cv(3)",
    "ordered_text": "ordered(size) ~ bill_depth_mm + sex",
    "classes": "species ~ bill_depth_mm + sex | validate=cv(2)",
    "cox": f"{TIME} ~ body_mass_g + strata(sex) | family=cox(horizon=45) | validate=cv(2)",
    "cox_clustered": f"{TIME} ~ body_mass_g + sex | cluster=nest | weights=w",
    "cox_lasso": f"{TIME} ~ body_mass_g + flipper_length_mm + sex | penalty=lasso(0.02)",
    "imputed": f"body_mass_g ~ {SIZES} + sex | missing=impute",
    "pooled": f"body_mass_g ~ {SIZES} + sex | missing=multiple(3)",
    "firth": "I(species == 'Gentoo') ~ bill_depth_mm + body_mass_g | family=binomial(firth=true)",
    "overdispersed": "eggs ~ bill_depth_mm + sex | family=poisson",
    "negbin": "eggs ~ bill_depth_mm + sex | family=negbin | validate=cv(3)",
    "gamma": "body_mass_g ~ bill_depth_mm + sex | family=gamma",
    "bootstrapped": f"body_mass_g ~ {SIZES} + species | select=subset | validate=bootstrap(5)",
    "split": f"body_mass_g ~ {SIZES} + island | penalty=lasso(30) | infer=split",
    "double": f"body_mass_g ~ {SIZES} + sex | penalty=lasso | keep=sex | infer=double",
    "ridge": f"body_mass_g ~ {SIZES} + sex | penalty=ridge(0.1)",
    "pls": f"body_mass_g ~ {SIZES} | reduce=pls(2)",
    "averaged": f"body_mass_g ~ {SIZES} + island | select=subset(top=3, average=true)",
    "stable": f"body_mass_g ~ {SIZES} + island + year | select=forward(criterion=stability(pairs=3))",
    "adaptive": f"body_mass_g ~ {SIZES} + sex | penalty=lasso(5, adaptive=true, relax=true)",
    "aliased": "body_mass_g ~ species * island",
}
FEATURES = ["bill_depth_mm", "flipper_length_mm", "island"]


def estimators():
    rows = ROWS.dropna()
    X = rows[FEATURES]
    times = pd.DataFrame({"time": rows.bill_length_mm, "status": rows.w > 1})
    return {
        "regressor": SpecRegressor("log(y) ~ . | penalty=lasso(0.01)").fit(X, rows.body_mass_g),
        "weighted": SpecRegressor(regspec.parse("y ~ .")).fit(X, rows.body_mass_g, rows.w),
        "binary": SpecClassifier("y ~ .").fit(X, rows.sex),
        "classes": SpecClassifier("y ~ . | penalty=ridge(0.1)").fit(X, rows.species),
        "survival": SpecSurvival("Surv(time, status) ~ .").fit(X, times),
    }


def questions(fit):
    """Each gives a frame or a Series of numbers."""
    return {
        "coef": lambda: fit.coef,
        "table": fit.table,
        "tests": fit.tests,
        "predict": lambda: fit.predict(NEW),
        "confidence": lambda: fit.predict(NEW, interval="confidence"),
        "prediction": lambda: fit.predict(NEW, interval="prediction"),
        "mean": lambda: fit.predict(NEW, "mean"),
        "survival": lambda: fit.predict(NEW, "survival", times=[40, 48]),
        "survival_limits": lambda: fit.predict(NEW, "survival", times=[48], interval="confidence"),
    }


def said(fit):
    """The answer to each question that the model can answer, as columns by name, and its words."""
    answers = {"summary": fit.summary(), "notes": fit.notes, "checksum": fit.checksum, "numbers": {}}
    for name, ask in questions(fit).items():
        try:
            frame = pd.DataFrame(ask())
        except regspec.RegspecError:
            continue
        answers["numbers"][name] = {str(column): values.tolist() for column, values in frame.items()}
    return answers


def estimator_said(estimator):
    predict = getattr(estimator, "predict_proba", estimator.predict)
    return predict(NEW[FEATURES]).tolist()


def store(folder):
    def write(name, content):
        (folder / name).write_bytes(gzip.compress(content, mtime=0))

    folder.mkdir(parents=True)
    answers = {"models": {}, "estimators": {}}
    for name, spec in SPECS.items():
        fit = regspec.fit(spec, ROWS)
        write(f"{name}.fit.pickle.gz", pickle.dumps(fit))
        fit.save(folder / f"{name}.json")
        answers["models"][name] = said(regspec.load(folder / f"{name}.json"))
    for name, estimator in estimators().items():
        write(f"{name}.estimator.pickle.gz", pickle.dumps(estimator))
        answers["estimators"][name] = estimator_said(estimator)
    from_file = regspec.fit("body_mass_g ~ bill_depth_mm + sex", Path("examples/data/penguins.csv"))
    write("from_file.fit.pickle.gz", pickle.dumps(from_file))
    from_file.save(folder / "from_file.json")
    answers["models"]["from_file"] = said(from_file)
    several = regspec.run(f"a: body_mass_g ~ {SIZES}\nb: body_mass_g ~ sex", ROWS)
    answers["comparison"] = several.summary()
    write("several.fits.pickle.gz", pickle.dumps(several))
    (folder / "said.txt").write_text(json.dumps(answers, indent=1), "utf-8")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    store(Path(sys.argv[1]))
