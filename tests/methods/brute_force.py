"""Small selection problems of every awkward kind, and their best subsets from fitting every model."""

from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from regspec.families.parameters import information, score
from regspec.solvers.search.ranking import Ranking, Scale
from tests import responses
from tests.designs import design_of

KINDS = [
    "plain", "chained", "weighted", "no intercept", "kept", "factors", "even widths", "hierarchy",
    "empty cells", "aliased", "nested", "near collinear", "ties", "perfect", "wide", "wide terms", "few rows",
    "sparse",
]  # fmt: skip


def criterion(price):
    def ranker(design):
        gaussian = design.family.quadratic
        floor = 1e-13 * design.spread[-1] ** 2 * design.weight if gaussian else 0.0
        scale = Scale.logarithmic(design.n) if gaussian else Scale.linear(1)
        return Ranking(scale, price * np.arange(design.p + 1), floor)

    return ranker


def indicators(codes, levels):
    return np.eye(levels)[codes][:, 1:]


def problem(kind, family, seed, count=9):
    """A design of about `count` terms."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n = {"wide": count - 2, "wide terms": count + 1, "few rows": count + 3, "ties": 16}.get(kind, 60)
    x = rng.normal(size=(n, count)) + rng.uniform(0, 2) * rng.normal(size=(n, 1))
    if kind == "chained":
        x = np.cumsum(x, axis=1) / 3
    elif kind == "ties":
        x = linalg.hadamard(16)[:, rng.permutation(15)[:count] + 1].astype(float)
    blocks, options = list(x.T[:, :, None]), {"intercept": kind != "no intercept" and seed % 7 != 6}
    if kind in ("factors", "even widths", "sparse", "wide terms"):
        for term in range(0, count, 1 if kind == "even widths" else 3):
            levels = 3 if kind == "even widths" else rng.integers(3, 6)
            blocks[term] = indicators(rng.integers(levels, size=n), levels)
    if kind in ("hierarchy", "empty cells", "wide terms"):
        if kind != "hierarchy":
            blocks[1] = indicators(rng.choice(3, n, p=[0.6, 0.33, 0.07]), 3)
            blocks[2] = (
                blocks[1][:, :1] if seed % 3 == 0 else indicators(rng.choice(3, n, p=[0.5, 0.4, 0.1]), 3)
            )
        options["margins"] = dict(enumerate([(0, 1), (0, 2), (1, 2)], count - 4))
        options["margins"][count - 1] = (0, 1, 2, count - 4, count - 3, count - 2)
        for term, (a, b) in enumerate([(0, 1), (0, 2), (1, 2), (1, count - 3)], count - 4):
            blocks[term] = (blocks[a][:, :, None] * blocks[b][:, None, :]).reshape(n, -1)
    elif kind == "aliased":
        a, b, c, d, e, f = rng.permutation(count)[:6]
        blocks[a], blocks[c], blocks[f] = (
            -2 * blocks[b],
            blocks[d] + blocks[e] + blocks[b],
            np.full((n, 1), 3.0),
        )
    elif kind == "nested":
        (a, b, c, d), codes = rng.permutation(count)[:4], rng.permutation(n) % 6
        blocks[a], blocks[b] = indicators(codes, 6), indicators(codes // 2, 3)
        blocks[c], blocks[d] = np.c_[codes == 1, x[:, c]], np.c_[codes > 2] * 1.0
    elif kind == "near collinear":
        a, b, c, d, e = rng.permutation(count)[:5]
        blocks[a] = blocks[b] + 10 ** rng.uniform(-4.5, -2) * blocks[a]
        blocks[c] = blocks[d] - blocks[e] + 10 ** rng.uniform(-4.5, -2) * blocks[c]
    if kind == "kept" or (seed % 5 == 4 and "margins" not in options):
        options["kept"] = rng.permutation(count)[:2]
    x = np.hstack(blocks)
    beta = rng.normal(size=x.shape[1]) * (rng.random(x.shape[1]) < 0.4)
    eta = x @ (np.sign(beta) if kind == "ties" else beta)
    eta = (eta - eta.mean()) / (eta.std() or 1) * rng.choice([0.3, 1, 2])
    trials = rng.integers(1, 6, n) if family == "binomial" and kind in ("weighted", "ties") else 1
    if kind == "weighted":
        options |= {"relative": rng.uniform(0.2, 3, n), "counts": rng.integers(1, 4, n)}
        options["offset"] = rng.normal(size=n) / 2
    if family == "gaussian":
        noise = {"perfect": 0, "ties": x.prod(axis=1)}.get(kind, rng.normal(size=n))
        y = eta + noise
    elif family == "poisson":
        y = rng.poisson(np.exp(eta / 2))
    elif family == "binomial":
        y = rng.binomial(trials, 1 / (1 + np.exp(-eta * (5 if kind == "perfect" else 1)))) / trials
        y[:2] = 0, 1
    else:
        y, options["follow_up"] = responses.drawn(family, eta, rng)
        family = responses.KINDS[family][0]
        options["intercept"] |= family.equations > 1 or not family.has_intercept
        options["offset"] = None if family.predictors > 1 else options.get("offset")
    x = sparse.csc_array(x) if kind == "sparse" else x
    widths = [block.shape[1] for block in blocks]
    return design_of(x, y, family, widths=widths, trials=np.broadcast_to(trials, n), **options)


def fitted(design, terms, ridge=0.0):
    """The size and deviance of one model, by Newton's method on an orthonormal basis.

    With `ridge`, the deviance has that multiple of the free columns' squared standardised coefficients in it.
    """
    family, loss, layout = design.family, design.loss, design.layout
    columns, ones = layout.columns_of(terms), design.intercepts
    x = design.dense(columns)
    x = x - x.mean(axis=0) * layout.intercept
    x[:, np.ptp(x, axis=0) * layout.intercept + (1 - layout.intercept) < 1e-12] = 0
    x = (x if ridge or not x.size else linalg.orth(x, rcond=1e-9)).T
    penalty = np.zeros(ones + family.predictors * len(x))
    if ridge:
        penalty[ones:] = ridge * design.spread[columns] ** 2 * ~layout.kept_columns[columns]

    def at(beta):
        slopes = beta[ones:].reshape(family.predictors, len(x))
        eta = slopes @ x + (beta[:ones, None] if ones else 0) + design.offset
        found = loss.derivatives(eta if family.equations > 1 else eta[0])
        return found, found.deviance + penalty @ beta**2

    beta = np.append(design.null_intercepts, np.zeros(len(penalty) - ones))
    here, deviance = at(beta)
    for _ in range(200 if len(beta) else 0):
        hessian = information(loss, here, x, ones, family.predictors) + np.diag(penalty + 1e-13)
        step = np.linalg.solve(hessian, score(here, x, ones, family.predictors) - penalty * beta)
        while not (reached := at(beta + step))[1] <= deviance + 1e-12:
            step /= 2
        beta, gain, (here, deviance) = beta + step, deviance - reached[1], reached
        if gain < 1e-12 or family.quadratic:
            break
    return len(x), deviance


def every_model(design, ridge=0.0):
    """The terms, size and deviance of each that keeps the hierarchy and does not separate all rows."""
    layout = design.layout
    free = np.flatnonzero(~layout.kept)
    may_separate = design.family.interpolates and not (design.y % 1).any() and not ridge
    for count in range(len(free) + 1):
        for chosen in combinations(free, count):
            terms = layout.kept | np.isin(np.arange(len(layout.kept)), chosen)
            if all(terms[list(margins)].all() for term, margins in layout.margins.items() if terms[term]):
                size, deviance = fitted(design, terms, ridge)
                if not (count and may_separate and deviance < design.loss.least_deviance + 0.01):
                    yield terms, size, deviance


def best_by_size(design):
    """For each size, the least deviance and the terms that reach it: the fewest, then the earliest."""
    best = {}
    for terms, size, deviance in every_model(design):
        if size not in best or deviance < best[size][0] * (1 - 1e-10) - 1e-10:
            best[size] = deviance, terms
    return dict(sorted(best.items()))
