"""The peers in Python, on standardised columns. __init__.py has the protocol.

This runs as a script, possibly under another interpreter, so it imports nothing of the project.
"""

import importlib
import importlib.util
import json
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def scikit_learn(job: SimpleNamespace) -> dict[str, np.ndarray]:
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import PredefinedSplit

    fit = ElasticNetCV(l1_ratio=job.alpha, alphas=job.lambdas, cv=PredefinedSplit(job.folds))
    fit.fit(job.x, job.y)
    # It keeps the coefficients of the chosen λ alone.
    return {"coef": np.r_[fit.intercept_, fit.coef_], "lambdas": fit.alpha_, "values": fit.mse_path_.mean(1)}


def skglm(job: SimpleNamespace) -> dict[str, np.ndarray]:
    from skglm import GroupLasso, Lasso

    sizes = np.unique(job.terms, return_counts=True)[1]
    model = GroupLasso(sizes.tolist(), weights=np.sqrt(sizes)) if job.grouped else Lasso()
    model.set_params(warm_start=True, fit_intercept=False)
    centre = job.y.mean()
    slopes = [model.set_params(alpha=value).fit(job.x, job.y - centre).coef_.copy() for value in job.lambdas]
    return {"coef": np.column_stack([np.full(len(slopes), centre), slopes]), "lambdas": job.lambdas}


def adelie(job: SimpleNamespace, **tolerances: float) -> dict[str, np.ndarray]:
    from adelie import glm, grpnet

    state = grpnet(
        job.x,
        getattr(glm, job.family)(job.y),
        groups=np.unique(job.terms, return_index=True)[1] if job.grouped else None,
        alpha=job.alpha,
        lmda_path=np.array(job.lambdas),
        early_exit=False,
        progress_bar=False,
        **tolerances,
    )
    return {"coef": np.column_stack([state.intercepts, state.betas.toarray()]), "lambdas": state.lmdas}


def read_job(folder: Path) -> SimpleNamespace:
    arrays = {file.stem: np.fromfile(file) for file in folder.glob("*.f64")}
    arrays["x"] = arrays["x"].reshape(len(arrays["y"]), -1, order="F")
    return SimpleNamespace(**arrays, **json.loads((folder / "request.json").read_text()))


PEERS = {
    "scikit-learn": ("sklearn", scikit_learn),
    "skglm": ("skglm", skglm),
    "adelie": ("adelie", adelie),
    # These bring its violations nearer to regspec's.
    "adelie, converged": ("adelie", partial(adelie, tol=1e-13, irls_tol=1e-11)),
}


def serve(peer: str) -> None:
    package, solve = PEERS[peer]
    if not importlib.util.find_spec(package):
        return
    print(importlib.import_module(package).__version__, flush=True)
    warnings.simplefilter("ignore")
    folder = job = answer = None
    for line in sys.stdin:
        command, _, argument = line.rstrip("\n").partition(" ")
        start = time.perf_counter()
        if command == "load":
            folder = Path(argument)
            job = read_job(folder)
            # Imports and compilation are no part of the time.
            solve(SimpleNamespace(**vars(job) | {"lambdas": job.lambdas[:3]}))
        elif command == "run":
            answer = solve(job)
        else:
            for name, values in answer.items():
                np.asarray(values, float).tofile(folder / "answer" / f"{name}.f64")
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
