"""Old pickles mention these internal names. Those that no longer exist get a stand-in.

pickle finds each class by its module and its name, and fails if either has gone. The migration reads
only the attributes that were pickled, so any class that can hold attributes will do in its place.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any, Self

# By module of regspec 0.1.0 and 0.2.0. This table is history, so a renaming does not change it.
RELEASED_NAMES = {
    "api": "_comparison",
    "assessment.comparison": "Comparison Entrant",
    "assessment.validation": "Outcome Validation _Tally",
    "data.body": "Body",
    "data.cells": "Conventions TextColumn",
    "data.columns": "ColumnType Labels",
    "data.dialect": "Dialect",
    "data.options": "FileOptions NoRows Usage",
    "data.store": "Store _FrameStore",
    "data.table": "File Selection Table",
    "design.blueprint": "Blueprint",
    "design.coding": "Coding Side",
    "design.filling": "Filling Imputations",
    "design.imputation": "Imputer LabelFill learn_imputer",
    "design.inputs": "Inputs PlainColumns",
    "design.joint_normal": "JointNormal",
    "design.predictors": "Predictors",
    "design.preparing": "Prepared",
    "design.relearning": "Rebuilder Relearner",
    "design.response": "Response Values",
    "design.sources": "Source Sources",
    "families.baseline": "Baseline",
    "families.binomial": "Binomial",
    "families.cox": "Cox",
    "families.gamma": "Gamma",
    "families.gaussian": "Gaussian",
    "families.glm": "Formulas GLM LogLinear RowLoss",
    "families.links": "Link",
    "families.loss": "CompiledLoss Derivatives Loss Observed",
    "families.multinomial": "Multinomial _SoftmaxLoss",
    "families.negbin": "NegativeBinomial ProfileLoss _Settled",
    "families.ordinal": "Ordinal _CumulativeLoss",
    "families.poisson": "Poisson",
    "families.quasibinomial": "QuasiBinomial",
    "families.quasipoisson": "QuasiPoisson",
    "families.risk_sets": "PartialLikelihood Timeline",
    "families.tweedie": "Tweedie",
    "fitting.analysis": "Analysis",
    "fitting.builders.pilots": "_cross_validated",
    "fitting.datasets": "Dataset InMemory",
    "fitting.estimation": "Estimate Selected",
    "fitting.inferring": "Inferred",
    "fitting.plan": "Plan",
    "fitting.pooled": "PooledFits",
    "inference.covariance": "Fitted",
    "inference.pooling": "Pooled",
    "inference.wald": "Inference _Units",
    "language.formulas": "Arithmetic Factors Points Terms",
    "language.spec": "Spec",
    "language.syntax": "Call Chain Compound Dot Expr Group Name Number Place Prefix Text",
    "language.values": "Choice ColumnName Either Flag Grid Kind Label OneOf Option Real Several String Word",
    "methods.components": "Projection _Components",
    "methods.penalised": "Penalised",
    "methods.plain": "Plain _SolvedPath",
    "methods.stepwise": "Backward Forward Hybrid Steps Stepwise",
    "methods.subset": "Subset",
    "problem.coefficients": "Coefficients",
    "problem.design": "Design Model Split",
    "problem.layout": "Layout",
    "problem.moments": "Moments",
    "problem.penalty": "Concavity Penalty PenaltyWeights",
    "problem.rows": "Rows",
    "problem.sample": "Grouping Sample",
    "problem.span": "Span",
    "results.plain_rows": "PlainModel",
    "results.prediction": "Predictor",
    "results.profile": "Profile",
    "results.ranges": "Ranges",
    "results.record": "Covariance Errors Record Residuals",
    "runtime.workers": "Shared",
    "solvers.descent.branch": "Branch PenalisedPath",
    "solvers.descent.path_solver": "Empty PathSolver Stretch",
    "solvers.likelihood.regression": "Parameters Piece Regression Whitening",
    "solvers.path": "Path Shares Shortlist Solution",
    "tuning.choosing": "AtMost Pick",
    "tuning.information": "Information Misfit Yardstick",
    "tuning.resampling": "FoldScore Resampled Scores",
    "tuning.stability": "Stability",
    "methods.ridge_subset": "RidgeSubset",
}


class StandIn:
    """This takes the place of a class or function that has gone, and holds what was pickled of it."""

    def __new__(cls, *arguments: Any) -> Self:
        return super().__new__(cls)

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)

    def __getattr__(self, name: str) -> Any:
        """pickle stores a bound method as its object and its name, and looks it up again."""
        if name.startswith("__"):
            raise AttributeError(name)
        return StandIn


def provide_released_names() -> None:
    """This makes every released name importable. It runs only when an old pickle is being opened."""
    for suffix, names in RELEASED_NAMES.items():
        module = _module(f"regspec.{suffix}")
        for name in names.split():
            if not hasattr(module, name):
                setattr(module, name, StandIn)


def _module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        return sys.modules.setdefault(name, ModuleType(name))
