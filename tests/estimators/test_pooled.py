"""The estimator of multiple imputation, as a search sees it."""

from dataclasses import replace

import numpy as np

from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.estimators.pooled import OverImputations
from regspec.methods.stepwise import Forward
from regspec.tuning.information import Information
from tests.designs import design_of


def test_a_search_chooses_one_model_for_all_imputations_by_their_mean_deviance():
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 3))
    y = x @ [1.2, 1, 0] + random.normal(size=50) / 2
    # The first column is the best in the first imputation alone.
    completed = [x, *(np.column_stack([random.permutation(x[:, 0]), x[:, 1:]]) for _ in range(5))]
    design = replace(design_of(x, y), imputations=[design_of(each, y) for each in completed])
    path = Forward(ranker=Information("AIC").ranking, estimator=OverImputations(MaximumLikelihood())).path(
        design
    )
    assert path.terms[1].tolist() == [False, True, False]
    for terms, deviance in zip(path.terms, path.deviance, strict=True):
        squares = [np.linalg.lstsq(np.c_[np.ones(50), each[:, terms]], y)[1] for each in completed]
        np.testing.assert_allclose(deviance, np.mean(squares))
