"""Writes the grouped penalties' stored results, from adelie. Run it with an interpreter that has adelie."""

import csv
import json
from pathlib import Path

import adelie
import numpy as np
from scipy.special import expit

HERE = Path(__file__).parent
PENGUINS = HERE.parents[1] / "examples" / "data" / "penguins.csv"
VISITS = PENGUINS.with_name("doctor_visits.csv")
MEAN = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}

CLAUSES = {"gaussian": "gaussian", "binomial": 'binomial(event="male")', "poisson": "poisson"}
INTERACTIONS = "species sex bill_depth_mm species:sex species:bill_depth_mm"

# The file, response, terms, family and values of λ.
STUDIES = [
    (PENGUINS, "body_mass_g", "species island sex bill_depth_mm year", "gaussian", [150, 20]),
    (PENGUINS, "bill_length_mm", INTERACTIONS, "gaussian", [0.5, 0.05]),
    (PENGUINS, "sex", "species island bill_length_mm bill_depth_mm", "binomial", [0.06, 0.005]),
    (VISITS, "visits", "health deductible chronic_diseases coinsurance", "poisson", [0.3, 0.03]),
]


def columns(values: list[str]) -> np.ndarray:
    """A number's column, or a factor's indicators after the first."""
    if values[0][0].isdigit():
        return np.array(values, float)[:, None]
    return (np.array(values)[:, None] == np.unique(values)[1:]).astype(float)


def orthonormal(term: str, variables: dict[str, np.ndarray]) -> np.ndarray:
    """Columns of unit variance that span the term, apart from the intercept and its margins."""
    parts = [variables[name] for name in term.split(":")]
    n = len(parts[0])
    block, margins = parts[0], [np.ones((n, 1))]
    if len(parts) == 2:
        block, margins = np.einsum("ij,ik->ijk", *parts).reshape(n, -1), margins + parts
    return np.linalg.qr(np.hstack([*margins, block]))[0][:, -block.shape[1] :] * np.sqrt(n)


def fitted(blocks: list[np.ndarray], y: np.ndarray, family: str, alpha: float, lam: float):
    """The fitted means, and which terms are in."""
    ranks = np.array([block.shape[1] for block in blocks])
    starts = np.cumsum(ranks) - ranks
    # adelie puts one weight on both parts of a group's penalty. With the columns scaled by √rank and a
    # weight of rank, the lasso part has √rank and the ridge part 1, as in regspec.
    x = np.asfortranarray(np.hstack(blocks) * np.repeat(np.sqrt(ranks), ranks))
    state = adelie.grpnet(
        x, getattr(adelie.glm, family)(y), groups=starts, penalty=ranks.astype(float), alpha=alpha,
        lmda_path=np.array([lam], float), tol=1e-22, irls_tol=1e-20, early_exit=False, progress_bar=False,
    )  # fmt: skip
    beta = state.betas.toarray()[-1]
    return MEAN[family](state.intercepts[-1] + x @ beta), np.add.reduceat(np.abs(beta), starts) > 0


def cases():
    for file, response, formula, family, lambdas in STUDIES:
        terms = formula.split()
        names = [response, *(term for term in terms if ":" not in term)]
        rows = list(csv.DictReader(file.read_text().splitlines()))
        rows = [row for row in rows if all(row[name] != "NA" for name in names)]
        variables = {name: columns([row[name] for row in rows]) for name in names}
        blocks = [orthonormal(term, variables) for term in terms]
        for method, alpha in [("lasso(", 1), ("enet(alpha=0.6, objective=mean, ", 0.6)]:
            for lam in lambdas:
                means, active = fitted(blocks, variables[response].ravel(), family, alpha, lam)
                penalty = f"penalty={method}lambda={lam}, grouped=true)"
                chosen = [term for term, is_in in zip(terms, active, strict=True) if is_in]
                # In original units, an interaction made orthogonal to its margins has a share of them.
                margins = [margin for term in chosen for margin in term.split(":")]
                yield {
                    "spec": f"{response} ~ {' + '.join(terms)} | family={CLAUSES[family]} | {penalty}",
                    "data": file.stem,
                    "terms": sorted({*chosen, *margins}),
                    "every_40th_fitted": [float(f"{mean:.9g}") for mean in means[::40]],
                }


if __name__ == "__main__":
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases())
    text = f'{{"versions":{{"adelie":"{adelie.__version__}"}},"cases":[\n{lines}\n]}}\n'
    (HERE / "results" / "grouped.json").write_text(text)
