"""How far penalised coefficients are from the optimality (KKT) conditions, as a share of λ."""

import numpy as np

from tests.properties.oracles import basis_of, margins_of

# What rounding can leave of a sum that should cancel, as a share of its terms' sizes.
ROUNDING = 1e-14


def penalty_weights(model, alpha, objective):
    """At λ = 1, a and r in: deviance/2n + a Σ|b| + r/2 Σb²."""
    gaussian = model.family == "gaussian"
    if objective == "auto":
        objective = "glmnet" if gaussian and 0 < alpha < 1 else "mean"
    if objective == "sum":
        return np.array([alpha, 2 * (1 - alpha)]) / (2 * model.n if gaussian else model.n)
    if objective == "mean":
        return np.array([alpha, 1 - alpha])
    sd = model.spread(model.y - model.offset) if gaussian else 1
    return np.array([alpha, (1 - alpha) / sd]) * model.p / max(model.free.sum(), 1)


def penalty_scale(model, standardize=True):
    """A coefficient times this is what the penalty applies to."""
    spread = model.spread(model.x)
    return np.where((spread > 0) & (standardize | ~model.free), spread, 1)


def _residuals(model, beta):
    """With the size of their rounding errors."""
    eta = model.x @ beta + model.offset
    noise = np.abs(model.y) + model.variance(eta) * (
        1 + np.abs(model.x) @ np.abs(beta) + np.abs(model.offset)
    )
    return model.y - model.mean(eta), ROUNDING * noise


def violation(model, beta, strength, alpha, objective="auto", standardize=True):
    weights = strength * penalty_weights(model, alpha, objective)
    lasso, ridge = np.outer(weights, model.free)
    scale = penalty_scale(model, standardize)
    x, b = model.centred(model.x) / scale, beta * scale
    x[:, : model.ones] = 1
    residuals, noise = _residuals(model, beta)
    pull = model.average(x * residuals[:, None]) - ridge * b
    excess = np.where(b == 0, np.abs(pull) - lasso, np.abs(pull - lasso * np.sign(b)))
    unit = strength * penalty_weights(model, 1, objective if objective == "sum" else "mean")[0]
    return (excess - model.average(np.abs(x) * noise[:, None])).max() / unit


def grouped_violation(model, beta, strength, alpha):
    """Each term is measured by the spread of its contribution, an interaction's less its margins' part."""
    lasso, ridge = strength * penalty_weights(model, alpha, "auto")
    scale, roots = penalty_scale(model), np.sqrt(model.weights / model.n)
    x, b = roots[:, None] * model.centred(model.x) / scale, beta * scale
    for term in filter(margins_of, model.terms):
        own, margins = model.term_of == term, np.isin(model.term_of, margins_of(term))
        shared = np.linalg.lstsq(x[:, margins], x[:, own], rcond=None)[0]
        x[:, own] -= x[:, margins] @ shared
        b[margins] += shared @ b[own]
    residuals, noise = _residuals(model, beta)
    excess = [model.ones * abs(model.average(residuals))]
    for term in model.terms:
        own = model.term_of == term
        basis = basis_of(x[:, own])
        pull, theta = basis.T @ (roots * residuals), basis.T @ x[:, own] @ b[own]
        price, length = lasso * np.sqrt(len(theta)), np.linalg.norm(theta)
        if term in model.keep:
            excess.append(np.linalg.norm(pull))
        elif length <= 1e-11 * np.abs(b[model.ones :]).max():
            excess.append(np.linalg.norm(pull) - price)
        else:
            excess.append(np.linalg.norm(pull - ridge * theta - price * theta / length))
    return (max(excess) - np.linalg.norm(roots * noise)) / strength
