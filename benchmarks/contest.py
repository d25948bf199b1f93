"""One fit by regspec beside the same fit by its peers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import regspec
from benchmarks import measuring
from benchmarks.peers import Outcome, Peer
from benchmarks.results import Result, Rival
from benchmarks.samples import Recipe, Sample
from benchmarks.tasks import Answer, Task


@dataclass
class Bench:
    """What the jobs of one run share."""

    peers: dict[str, Peer]
    threads: int | None
    limit: float
    scratch: Path
    with_regspec: bool
    versions: dict[str, str] = field(default_factory=dict)
    outcomes: dict[tuple[str, Task, Recipe], Outcome] = field(default_factory=dict)

    def has(self, peer: str) -> bool:
        if peer in self.peers and peer not in self.versions:
            self.versions[peer] = self.peers[peer].start()
        return bool(self.versions.get(peer))

    def time_limit(self, ours: float | None, target: float) -> float:
        """A peer is stopped at `limit`, but never before it is clear that the target is met."""
        return max(self.limit, 1.05 * target * (ours or 0))


def size(sample: Sample) -> str:
    return "{:,} × {:,}".format(*sample.x.shape)


@dataclass(frozen=True)
class Contest:
    task: Task
    recipe: Recipe
    targets: dict[str, float]  # by peer: how many times faster regspec should be
    yardstick: "Contest | None" = None  # a smaller job for the peers, where they could not finish this one

    def inputs(self, sample: Sample) -> tuple[str, Any]:
        """The spec and the data frame."""
        return f"{sample.formula} | {self.task.clauses(sample)}", self.task.frame(sample)

    def __call__(self, bench: Bench) -> Result:
        sample = self.recipe.draw()
        result, answer = Result(size(sample), design_bytes=sample.design_bytes), None
        if bench.with_regspec:
            answer = self._measure(result, sample, bench.threads)
        for peer in filter(bench.has, self.targets):
            result.rivals.append(self._rival(peer, bench, sample, answer, result.seconds))
        return result

    def _measure(self, result: Result, sample: Sample, threads: int | None) -> Answer:
        spec, frame = self.inputs(sample)

        def fit(jobs: int | None = threads) -> Any:
            fitted = regspec.fit(spec, frame, jobs=jobs)
            self.task.finish(fitted)
            return fitted

        warm = fit()
        result.seconds = measuring.seconds(fit)
        result.one_thread = result.seconds if threads == 1 else measuring.seconds(lambda: fit(1))
        result.peak_bytes = measuring.peak_bytes(fit)
        answer = self.task.answer(warm, sample)
        result.violation = self.task.violation(answer, sample)
        return answer

    def _outcome(self, peer: str, bench: Bench, sample: Sample, limit: float) -> Outcome:
        key = (peer, self.task, self.recipe)
        known = bench.outcomes.get(key)
        if known is None or (known.answer is None and known.seconds < limit):
            bench.outcomes[key] = bench.peers[peer].solve(self.task, sample, limit)
        return bench.outcomes[key]

    def _rival(
        self, peer: str, bench: Bench, sample: Sample, ours: Answer | None, seconds: float | None
    ) -> Rival:
        target, share = self.targets[peer], self.task.peer_share
        limit = bench.time_limit(seconds, target * share)
        if self.yardstick:
            outcome = self.yardstick._outcome(peer, bench, self.yardstick.recipe.draw(), limit)
            return Rival(
                f"{peer}, p = {self.yardstick.recipe.p}", outcome.seconds, target, bool(outcome.answer)
            )
        outcome = self._outcome(peer, bench, sample, limit)
        name, theirs = peer if share == 1 else f"{peer}, scaled up from {share:.0%}", outcome.answer
        if theirs is None:
            return Rival(name, outcome.seconds / share, target, finished=False)
        violation = self.task.violation(theirs, sample)
        gap = self.task.gap(ours, theirs) if ours else None
        agrees = gap is None or gap <= self.task.largest_gap
        return Rival(name, outcome.seconds / share, target, True, violation, gap, agrees)
