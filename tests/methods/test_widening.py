"""The quick search for a separating direction widens the margins that the linear programme does."""

import numpy as np
import pytest

from regspec.solvers.likelihood import widening


def gradients_with_pinned_directions(rng, pinned):
    """The first 200 lie in a subspace and point every way within it. The rest lie on one side of it."""
    gradients = rng.normal(size=(500, 12))
    if pinned:
        gradients[:200, pinned:] = 0
    if pinned < 12:
        gradients[200 if pinned else 0 :, -1] = rng.uniform(0.001, 1, 300 if pinned else 500)
    rotated = gradients @ np.linalg.qr(rng.normal(size=(12, 12)))[0]
    return rotated / np.linalg.norm(rotated, axis=1, keepdims=True)


@pytest.mark.parametrize("pinned", [0, 1, 5, 11, 12])
def test_only_the_margins_that_do_not_cancel_are_widened(monkeypatch, pinned):
    gradients = gradients_with_pinned_directions(np.random.default_rng(pinned), pinned)
    expected = np.full(500, pinned < 12)
    if pinned:
        expected[:200] = False
    np.testing.assert_array_equal(widening.widest_direction(gradients)[1], expected)

    monkeypatch.setattr(widening, "SMALL_PROGRAMME", 0)
    monkeypatch.delattr(widening, "_by_linear_programme")
    direction, widened = widening.widest_direction(gradients)
    np.testing.assert_array_equal(widened, expected)
    assert (gradients[expected] @ direction > 1e-6).all()
    np.testing.assert_allclose(gradients[~expected] @ direction, 0, atol=1e-12)
