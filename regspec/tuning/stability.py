"""Stability selection keeps the terms that most halves of the rows choose.

It is that of Meinshausen and Bühlmann (2010), on complementary halves (Shah and Samworth, 2013).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import DataError, counted
from regspec.estimators.estimator import Estimator
from regspec.methods.method import Method
from regspec.problem.design import Design, Split
from regspec.runtime.jobs import parallel_map
from regspec.solvers.path import Path, Shares, Solution
from regspec.solvers.search.hierarchy import with_margins
from regspec.tuning.absent_outcomes import absent_outcomes
from regspec.tuning.resampling import Rounds

# So that a product which is a whole number but for rounding counts as one.
ROUNDING_ALLOWANCE = 1e-9


@dataclass(frozen=True)
class Stability:
    cutoff: float
    false: float
    estimator: Estimator  # of the stable terms

    def shares(self, design: Design, method: Method, rounds: Rounds) -> Shares:
        """Return the share of the halves that choose each term.

        A round's two training sets are its halves.
        """
        kept = design.layout.kept
        free = int((~kept).sum())
        # Of p terms, the expected number that are false and stable is at most q² / ((2 cutoff − 1) p).
        allowance = (2 * self.cutoff - 1) * free
        q = int(np.sqrt(self.false * allowance) + ROUNDING_ALLOWANCE)
        if not 0 < q < free:
            raise DataError(
                f"Among {counted(free, 'free term')}, stability(cutoff={self.cutoff:g}, "
                f"false={self.false:g}) lets each half choose {'all' if q else 'none'}. "
                + ("Lower false=." if q else "Raise false=, or use BIC or cv.")
            )

        def choices(pair: Callable[[], list[Split]]) -> Ints:
            return np.sum([_first_terms(method, split.training(), q) for split in pair()], axis=0)

        try:
            counts = np.sum(parallel_map(choices, rounds, label="Resampling"), axis=0)
        except DataError as cause:
            raise type(cause)(f"In a half of the rows: {cause}") from None
        halves = 2 * len(rounds)
        return Shares(np.where(kept, 1.0, counts / halves), self.cutoff, q, halves, q * q / allowance)

    def refit(self, design: Design, shares: Shares) -> tuple[Path, Solution]:
        """Return the unpenalised fit of the stable terms and their margins, also as a path of
        one candidate."""
        terms = with_margins(design.layout, shares.shares >= self.cutoff - ROUNDING_ALLOWANCE)
        solution = self.estimator.fit_terms(design, terms)
        size = np.array([design.layout.size_of(solution.coefficients.columns)])
        deviance = np.array([solution.deviance])
        path = Path(solution.coefficients, size, deviance, size.astype(float), terms[None], stability=shares)
        return path, solution


def _first_terms(method: Method, half: Design, count: int) -> Bools:
    """A half that lacks a class chooses by the classes that it has. With one outcome it chooses nothing."""
    absent = absent_outcomes(half)
    if absent is None:
        return method.first_terms(half, count)
    if absent.design is None:
        return np.zeros(len(half.layout.terms), bool)
    return method.first_terms(absent.design, count)
