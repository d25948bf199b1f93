"""This runs the peers in Python. A path is given standardised columns. __init__.py has the protocol.

This runs as a script, possibly under another interpreter, so it imports nothing of the project.
"""

import importlib.metadata
import importlib.util
import json
import pickle
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# A part that is given as a function is worked out after the clock has stopped.
Answer = dict[str, np.ndarray | Callable[[], np.ndarray]]


def scikit_learn(job: SimpleNamespace) -> Answer:
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import PredefinedSplit

    if job.task == "Imputed":
        return imputing_pipeline(job)
    fit = ElasticNetCV(l1_ratio=job.alpha, alphas=job.lambdas, cv=PredefinedSplit(job.folds))
    fit.fit(job.x, job.y)
    # It keeps the coefficients of the chosen λ alone.
    return {"coef": np.r_[fit.intercept_, fit.coef_], "lambdas": fit.alpha_, "values": fit.mse_path_.mean(1)}


def imputing_pipeline(job: SimpleNamespace) -> Answer:
    """Tune a pipeline with a cache, so that each fold's imputer is fitted once and not for every λ."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from sklearn.linear_model import Lasso
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    with tempfile.TemporaryDirectory() as cache:
        steps = make_pipeline(IterativeImputer(), StandardScaler(), Lasso(), memory=cache)
        grid = {"lasso__alpha": job.lambdas}
        folds = PredefinedSplit(job.folds)
        search = GridSearchCV(steps, grid, scoring="neg_mean_squared_error", cv=folds).fit(job.x, job.y)
    return {"values": -search.best_score_}


def scikit_survival(job: SimpleNamespace) -> Answer:
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    fit = CoxnetSurvivalAnalysis(l1_ratio=float(job.alpha), alphas=job.lambdas)
    fit.fit(job.x, Surv.from_arrays(job.y > 0, job.time))
    return {"coef": np.column_stack([np.zeros(len(fit.alphas_)), fit.coef_.T]), "lambdas": fit.alphas_}


def glum(job: SimpleNamespace) -> Answer:
    from glum import GeneralizedLinearRegressor

    family = "tweedie (1.5)" if job.family == "tweedie" else job.family
    fit = GeneralizedLinearRegressor(family=family, l1_ratio=job.alpha, alpha=job.lambdas, alpha_search=True)
    fit.fit(job.x, job.y)
    return {"coef": np.column_stack([fit.intercept_path_, fit.coef_path_]), "lambdas": job.lambdas}


def exact_subset(solve: Callable[..., np.ndarray], job: SimpleNamespace) -> Answer:
    """Both peers minimise ½‖y − Xb‖² + l0 × size + l2 × ‖b‖²."""
    root = np.sqrt(len(job.y))
    x = (job.x - job.x.mean(axis=0)) / (job.x.std(axis=0) * root)
    y = (job.y - job.y.mean()) / root
    slopes = solve(x, y, job.price / 2, job.ridge / 2, job.bound)
    size = np.count_nonzero(np.abs(slopes) > 1e-8)
    return {"values": np.sum((y - x @ slopes) ** 2) + job.ridge * slopes @ slopes + job.price * size}


def l0bnb(x: np.ndarray, y: np.ndarray, l0: float, l2: float, bound: float) -> np.ndarray:
    """It stops at a gap of 1%."""
    from l0bnb import BNBTree

    return BNBTree(x, y).solve(l0, l2, bound).beta


def el0ps(x: np.ndarray, y: np.ndarray, l0: float, l2: float, bound: float) -> np.ndarray:
    from el0ps.datafit import Leastsquares
    from el0ps.penalty import BigmL2norm
    from el0ps.solver import BnbSolver

    return BnbSolver().solve(Leastsquares(y), BigmL2norm(bound, l2), x, l0).x


def skglm(job: SimpleNamespace) -> Answer:
    from skglm import GroupLasso, MCPRegression

    sizes = np.unique(job.terms, return_counts=True)[1]
    model = GroupLasso(sizes.tolist(), weights=np.sqrt(sizes)) if job.grouped else MCPRegression(gamma=3)
    model.set_params(warm_start=True, fit_intercept=False)
    centre = job.y.mean()
    slopes = [model.set_params(alpha=value).fit(job.x, job.y - centre).coef_.copy() for value in job.lambdas]
    return {"coef": np.column_stack([np.full(len(slopes), centre), slopes]), "lambdas": job.lambdas}


def adelie(job: SimpleNamespace, **tolerances: float) -> Answer:
    from adelie import glm, grpnet

    groups = np.unique(job.terms, return_index=True)[1] if job.grouped else None
    if job.family == "cox":
        loss = glm.cox(np.zeros(len(job.y)), job.time, job.y)
    else:
        loss = getattr(glm, job.family)(job.y)
    state = grpnet(
        job.x,
        loss,
        groups=groups,
        alpha=job.alpha,
        lmda_path=np.array(job.lambdas),
        early_exit=False,
        progress_bar=False,
        **tolerances,
    )
    return {"coef": np.column_stack([state.intercepts, state.betas.toarray()]), "lambdas": state.lmdas}


def glmm(job: SimpleNamespace) -> Answer:
    from glmm import fit

    # regspec's time includes no tests by refitting, so neither does this.
    return {"values": fit(job.frame, job.formula, job.family, nagq=job.nodes, anova_test="Wald").se}


def mgcv_rust(job: SimpleNamespace) -> Answer:
    """Like bam, it is allowed to round each column."""
    from mgcv_rust import Gam

    fit = Gam(family=job.family, method="REML", discrete=job.discrete).fit(job.x, job.y)
    return {"values": lambda: np.mean((job.y - fit.predict(job.x)) ** 2)}


def pyfixest(job: SimpleNamespace) -> Answer:
    from pyfixest import feols, fepois

    slopes = job.names[: job.slopes]
    factors = job.names[job.slopes :]
    fitter = fepois if job.family == "poisson" else feols
    formula = f"y ~ {' + '.join(slopes)} | {' + '.join(factors)}"
    fit = fitter(formula, job.frame, vcov={"CRV1": factors[0]}, copy_data=False, store_data=False, lean=True)
    return {"values": fit.coef().to_numpy()}


def another_checkout(job: SimpleNamespace) -> Answer:
    """Run regspec itself, from the folder that this process was given."""
    import regspec

    try:
        fit = regspec.fit(job.spec, job.frame, jobs=job.threads)
    except regspec.RegspecError:  # it has no such words
        return {"refused": 1}
    if job.task in ("Firth", "Plain"):
        fit.table()
    return {}


def read_job(folder: Path) -> SimpleNamespace:
    request = json.loads((folder / "request.json").read_text())
    if "spec" in request:
        return SimpleNamespace(frame=pickle.loads((folder / "frame.pickle").read_bytes()), **request)
    arrays = {file.stem: np.fromfile(file) for file in folder.glob("*.f64")}
    arrays["x"] = arrays["x"].reshape(len(arrays["y"]), -1, order="F")
    if "names" in request:
        import pandas as pd

        frame = pd.DataFrame(arrays["x"], columns=request["names"]).assign(y=arrays["y"])
        groups = frame.filter(like="g").astype(int)
        if "formula" in request:
            groups = groups.astype(str).astype("category")
        arrays["frame"] = frame.assign(**groups)
    return SimpleNamespace(**arrays, **request)


def rehearsal(job: SimpleNamespace) -> SimpleNamespace:
    """Return a little of the job to run first, since imports and compilation are no part of the time."""
    if job.task == "RidgeSubset" and not hasattr(job, "spec"):
        return SimpleNamespace(**vars(job) | {"x": job.x[:, np.argsort(-np.abs(job.y @ job.x))[:15]]})
    if job.task == "Imputed" and not hasattr(job, "spec"):
        return SimpleNamespace(**vars(job) | {"x": job.x[:, :2], "lambdas": job.lambdas[:1]})
    return SimpleNamespace(**vars(job) | {"lambdas": getattr(job, "lambdas", [])[:3]})


# Each one's module and function.
PEERS = {
    "scikit-learn": ("sklearn", scikit_learn),
    "scikit-survival": ("sksurv", scikit_survival),
    "skglm": ("skglm", skglm),
    "glum": ("glum", glum),
    "glmm": ("glmm", glmm),
    "mgcv-rust": ("mgcv_rust", mgcv_rust),
    "pyfixest": ("pyfixest", pyfixest),
    "l0bnb": ("l0bnb", partial(exact_subset, l0bnb)),
    "el0ps": ("el0ps", partial(exact_subset, el0ps)),
    "adelie": ("adelie", adelie),
    # These bring its violations nearer to regspec's.
    "adelie, converged": ("adelie", partial(adelie, tol=1e-13, irls_tol=1e-11)),
}


def serve(peer: str) -> None:
    if peer in PEERS:
        module, solve = PEERS[peer]
        if not importlib.util.find_spec(module):
            return
        print(importlib.metadata.version(peer.partition(",")[0]), flush=True)
    else:
        sys.path.insert(0, peer)
        solve = another_checkout
        print(importlib.import_module("regspec").__version__, flush=True)
    warnings.simplefilter("ignore")
    folder = job = answer = None
    for line in sys.stdin:
        command, _, argument = line.rstrip("\n").partition(" ")
        start = time.perf_counter()
        with redirect_stdout(sys.stderr):
            if command == "load":
                folder = Path(argument)
                job = read_job(folder)
                solve(rehearsal(job))
            elif command == "run":
                answer = solve(job)
            else:
                for name, values in answer.items():
                    values = values() if callable(values) else values
                    np.asarray(values, float).tofile(folder / "answer" / f"{name}.f64")
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
