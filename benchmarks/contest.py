"""A contest is one fit by regspec beside the same fit by its peers."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import regspec
from benchmarks import measuring
from benchmarks.peers import Outcome, Peer, PeerFailed
from benchmarks.results import Result, Rival
from benchmarks.samples import Recipe, Sample
from benchmarks.tasks import Answer, Task

OTHER_CHECKOUT = "other checkout"
# Two runs of the same code can differ by this much.
NO_SLOWER = 0.85


@dataclass
class Bench:
    """This holds what the jobs of one run share."""

    peers: dict[str, Peer]
    threads: int | None
    limit: float
    cap: float
    scratch: Path
    beside: Path | None  # another checkout of regspec
    tiny: bool
    versions: dict[str, str] = field(default_factory=dict)
    outcomes: dict[tuple[str, Task, Recipe], Outcome] = field(default_factory=dict)

    def has(self, peer: str) -> bool:
        if peer in self.peers and peer not in self.versions:
            self.versions[peer] = self.peers[peer].start()
        return bool(self.versions.get(peer))

    def time_limit(self, ours: float, target: float) -> float:
        """A peer is stopped at `limit` if the target is met by then, and at `cap` in any case."""
        return min(max(self.limit, 1.05 * target * ours), self.cap)

    def draw(self, recipe: Recipe) -> Sample:
        return (recipe.shrunk() if self.tiny else recipe).draw()


def size(sample: Sample) -> str:
    return "{:,} × {:,}".format(*sample.x.shape)


def measured(task: Task, sample: Sample, threads: int | None) -> tuple[Result, Any]:
    """Return a task's time and memory, and its fit. The first run, which may compile, is not timed."""
    spec, frame = task.inputs(sample)

    def fit() -> Any:
        fitted = regspec.fit(spec, frame, jobs=threads)
        task.finish(fitted)
        return fitted

    warm = fit()
    return Result(size(sample), measuring.seconds(fit), measuring.peak_bytes(fit), sample.design_bytes), warm


@dataclass(frozen=True)
class Contest:
    task: Task
    recipe: Recipe
    targets: dict[str, float]  # by peer: how many times faster regspec should be
    yardstick: "Contest | None" = None  # a smaller job for the peers, where they could not finish this one
    most_seconds: float | None = None
    most_times: tuple[float, Task] | None = None  # of regspec's own time for another task
    most_times_cox: float | None = None  # of its own time for this task on a Cox model of the same size

    def __call__(self, bench: Bench) -> Result:
        sample = bench.draw(self.recipe)
        result, fit = measured(self.task, sample, bench.threads)
        answer = self.task.answer(fit, sample)
        result.violation = self.task.violation(answer, sample)
        result.most_seconds = self.most_seconds
        if self.most_times:
            times, other = self.most_times
            result.rivals.append(
                Rival("own lasso", measured(other, sample, bench.threads)[0].seconds, 1 / times)
            )
        if self.most_times_cox:
            cox, _ = measured(self.task, bench.draw(replace(self.recipe, family="cox")), bench.threads)
            result.rivals.append(Rival("own Cox model", cox.seconds, 1 / self.most_times_cox))
        for peer in filter(bench.has, self.targets):
            try:
                result.rivals.append(self._rival(peer, bench, sample, answer, result.seconds))
            except PeerFailed:
                result.rivals.append(Rival(peer, None, self.targets[peer]))
        if bench.has(OTHER_CHECKOUT):
            other = bench.peers[OTHER_CHECKOUT].fit(self.task, sample, bench.threads, bench.cap)
            if "refused" not in (other.answer or ()):
                result.rivals.append(
                    Rival(OTHER_CHECKOUT, other.seconds, NO_SLOWER, other.answer is not None)
                )
        return result

    def outcome(self, peer: str, bench: Bench, sample: Sample, limit: float) -> Outcome:
        key = (peer, self.task, self.recipe)
        known = bench.outcomes.get(key)
        if known is None or (known.answer is None and known.seconds < limit):
            bench.outcomes[key] = bench.peers[peer].solve(self.task, sample, limit)
        return bench.outcomes[key]

    def _rival(self, peer: str, bench: Bench, sample: Sample, ours: Answer, seconds: float) -> Rival:
        target = self.targets[peer]
        share = self.task.peer_share
        limit = bench.time_limit(seconds, target * share)
        if self.yardstick:
            outcome = self.yardstick.outcome(peer, bench, bench.draw(self.yardstick.recipe), limit)
            return Rival(
                f"{peer}, p = {self.yardstick.recipe.p}", outcome.seconds, target, bool(outcome.answer)
            )
        outcome = self.outcome(peer, bench, sample, limit)
        name = peer if share == 1 else f"{peer}, scaled up from {share:.0%}"
        theirs = outcome.answer
        if not theirs:
            return Rival(name, outcome.seconds / share, target, finished=theirs is not None)
        violation = self.task.violation(theirs, sample)
        gap = self.task.gap(ours, theirs)
        agrees = gap is None or gap <= self.task.largest_gap
        return Rival(name, outcome.seconds / share, target, True, violation, gap, agrees)
