"""The factorised system of the random effects, against the dense formulas that define it."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from regspec.problem.blocks import Block
from regspec.solvers.blocks.likelihood import gram_of
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.blocks.variances import Variances

ROWS = 200


def crossed(rng, *levels):
    return [rng.integers(count, size=ROWS) for count in levels]


def nested(rng):
    inner = rng.integers(150, size=ROWS)
    middle = np.sort(rng.integers(70, size=150))[inner]
    return [middle // 3, inner, middle]


# Each has the factors' codes, and how many effects each factor has.
LAYOUTS = {
    "intercepts": (lambda rng: crossed(rng, 30), [1]),
    "slopes": (lambda rng: crossed(rng, 30), [3]),
    "crossed": (lambda rng: crossed(rng, 5, 40, 9), [1, 1, 1]),
    "crossed slopes": (lambda rng: crossed(rng, 12, 40, 4), [2, 2, 3]),
    "wide": (lambda rng: crossed(rng, 90, 45), [2, 2]),
    "nested": (nested, [2, 1, 1]),
}


@pytest.mark.parametrize("rank", ["full", "one", "zero"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_quantity_equals_its_dense_formula(layout, rank):
    rng = np.random.default_rng(1)
    make_codes, sizes = LAYOUTS[layout]
    blocks = tuple(
        Block("g", codes, codes.max() + 2, rng.normal(size=(q, ROWS)), (q,))  # the last level has no row
        for codes, q in zip(make_codes(rng), sizes, strict=True)
    )
    roots = [rng.normal(size=(q, q if rank == "full" else 1)) for q in sizes]
    if rank == "zero":
        roots[0] *= 0
    covariances = [root @ root.T for root in roots]
    weights = rng.uniform(0.5, 2, ROWS)
    structure = Structure(blocks, ROWS)
    gram = gram_of(structure, weights)
    factor = gram.factorised(covariances)

    def over_levels(matrices):
        return block_diag(*(np.kron(m, np.eye(b.levels)) for m, b in zip(matrices, blocks, strict=True)))

    z = np.hstack([np.eye(block.levels)[block.codes] * own[:, None] for block in blocks for own in block.z])
    g = over_levels(covariances)
    v = np.diag(1 / weights) + z @ g @ z.T
    u = z.T @ np.linalg.solve(v, z)
    k = g - g @ u @ g
    directions = Variances(tuple(block.parts for block in blocks)).directions
    changes = [
        over_levels([change if at == own else np.zeros((q, q)) for at, q in enumerate(sizes)])
        for own, change in directions
    ]
    vectors = rng.normal(size=(2, structure.size))
    values = rng.normal(size=(2, ROWS))

    root = np.sqrt(weights)
    spectrum, axes = np.linalg.eigh(v * root * root[:, None])

    def check(found, expected, tolerance=1e-8):
        np.testing.assert_allclose(found, expected, atol=tolerance * max(np.abs(expected).max(), 1))

    # A derivative at a variance of 0 has fewer digits. It is only ever multiplied by that variance's root.
    slack = 1e-8 if rank == "full" else 1e-3
    check(structure.transposed(values), values @ z)
    check(structure.times(vectors), vectors @ z.T)
    check(factor.log_determinant, np.linalg.slogdet(v * weights)[1])
    check(factor.solve(vectors), vectors @ k)
    check(factor.projected(vectors), vectors @ u)
    check(factor.leverages(), np.diag(z @ k @ z.T))
    traces = factor.traces()
    check(
        [np.vdot(traces[own], change) for own, change in directions], [np.vdot(u, a) for a in changes], slack
    )
    moved = [u @ change for change in changes]
    check(factor.second_traces(directions), [[np.vdot(a, b.T) for b in moved] for a in moved], slack)
    for block, span, own in zip(blocks, structure.spans, factor.conditional_covariances(), strict=True):
        check(
            own, np.einsum("albl->abl", k[span, span].reshape(block.q, block.levels, block.q, block.levels))
        )
    check(
        gram.decorrelated(covariances, values),
        (values * root) @ (axes / np.sqrt(spectrum)) @ axes.T / root,
        1e-5,
    )


def test_nested_factors_make_small_matrices():
    rng = np.random.default_rng(2)
    blocks = tuple(Block("g", codes, codes.max() + 1, np.ones((1, ROWS)), (1,)) for codes in nested(rng))
    assert Structure(blocks, ROWS).packing.width == 4
