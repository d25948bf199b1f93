"""The exact searches share a limit on their time, and what they say when it is reached."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from regspec.errors import TimeLimitError, counted, listing
from regspec.methods.selection import Selection
from regspec.problem.design import Design
from regspec.runtime.jobs import checkpoint, progress
from regspec.solvers.path import Path

# A message lists this many terms of the best model so far.
MOST_LISTED = 40


@dataclass(frozen=True, kw_only=True)
class TimedSearch(Selection):
    """This search may not finish. Running out of time is an error, unless `accept_unproven` is set."""

    time_limit: float = 60.0  # in seconds
    accept_unproven: bool = False

    def finishes(self, laps: Iterable[object]) -> bool:
        """Run a search that pauses after each lap, and return whether it ends within the time limit."""
        elapsed = 0.0
        last_pause = None
        with progress("Searching subsets (share of the time limit)", self.time_limit) as advance:
            for _ in laps:
                now = time.monotonic()
                # The first lap is not timed, since it may have had to compile.
                if last_pause is not None:
                    elapsed += now - last_pause
                    advance(now - last_pause)
                last_pause = now
                checkpoint()
                if elapsed > self.time_limit:
                    return False
        return True

    def unproven(self, design: Design, path: Path, best: int, gap: float, advice: str) -> Path:
        """Return the path of a search that ran out of time, with a note, or raise TimeLimitError.

        `best` is the best candidate so far. A model not yet seen may have a deviance up to the share `gap`
        below what it takes to win.
        """
        remaining = (
            f"The gap that remains is {gap:.2%}: a model not yet seen may have a deviance up to that much "
            "below what it takes to win."
        )
        if self.accept_unproven:
            note = (
                f"The search reached its time limit of {self.time_limit:g} s, so the model is the best one "
                f"seen, and is not proven to be the best subset. {remaining} {advice}"
            )
            return replace(path, notes=(*path.notes, note))
        assert path.terms is not None
        names = np.array(design.layout.terms)[path.terms[best]]
        terms = listing(names, MOST_LISTED) if len(names) else "no terms"
        raise TimeLimitError(
            f"The best-subset search{' of a training set' if self.in_fold else ''} reached its time limit of "
            f"{self.time_limit:g} s before it could prove which model is best. The best so far has "
            f"{counted(path.size[best], 'column')}: {terms}. {remaining} {advice} Or limit the size with "
            "max=, use select=stepwise, or write a time_limit= in the spec, which also accepts the best "
            "model found by then."
        )
