import numpy as np
import pytest
import scipy.sparse

from tests.designs import design_of


@pytest.mark.parametrize("rows", [14, 200])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_training_moments_are_those_of_the_training_rows(rows, form):
    random = np.random.default_rng(rows)
    x, y, w = random.normal(size=(rows, 4)), random.normal(size=rows), random.uniform(1, 9, rows)
    design = design_of(form(x), y, relative=w)
    columns = np.c_[(x - design.model.centre) / design.model.unit, y]
    for split in design.splits([np.arange(fold, rows, 5) for fold in range(5)]):
        rest = np.delete(np.arange(rows), split.held_rows)
        expected = np.cov(columns[rest].T, aweights=w[rest], ddof=0)
        np.testing.assert_allclose(split.training().moments.cross, expected * len(rest), atol=1e-11)
        np.testing.assert_allclose(split.training().spread, np.sqrt(expected.diagonal()))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_column_that_varies_only_in_held_out_rows_has_no_spread(family):
    x = np.c_[np.arange(30.0), np.arange(30) == 3]
    (split,) = design_of(x, np.arange(30) % 2, family).splits([np.arange(5)])
    assert split.training().spread[1] == 0
