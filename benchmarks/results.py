"""This holds what a job measured, and writes it as rows of a Markdown table."""

from dataclasses import dataclass, field

from benchmarks.tasks import LARGEST_VIOLATION

# Peak memory is flagged above this multiple of the design, unless it is small beside the interpreter's own.
MOST_DESIGNS = 3
NEGLIGIBLE_BYTES = 32 * 2**20

COLUMNS = [
    *("job", "n × p", "regspec, s", "peak memory", "KKT"),
    *("peer", "peer, s", "peer's KKT", "answers differ by", "ratio", "target", "verdict"),
]


@dataclass(frozen=True)
class Rival:
    name: str
    seconds: float | None  # None if it failed
    target: float
    finished: bool = True  # otherwise `seconds` is the time limit
    violation: float | None = None
    gap: float | None = None
    agrees: bool = True


@dataclass
class Result:
    size: str
    seconds: float
    peak_bytes: int | None = None
    design_bytes: int | None = None
    violation: float | None = None
    most_seconds: float | None = None  # a target that is no ratio
    rivals: list[Rival] = field(default_factory=list)

    @property
    def accurate(self) -> bool:
        optimal = self.violation is None or self.violation <= LARGEST_VIOLATION
        return optimal and all(rival.agrees for rival in self.rivals)

    @property
    def margin(self) -> float:
        """This is the least ratio that was reached, as a share of its target."""
        shares = [rival.seconds / self.seconds / rival.target for rival in self.rivals if rival.seconds]
        return min([*shares, (self.most_seconds or float("inf")) / self.seconds])


def row(*cells: str) -> str:
    return f"| {' | '.join([*cells, *[''] * (len(COLUMNS) - len(cells))])} |"


def header() -> list[str]:
    return [row(*COLUMNS), row(*["---"] * len(COLUMNS))]


def rows(job: str, result: Result) -> list[str]:
    """Return a row for each peer."""
    ours = [job, result.size, figure(result.seconds), _memory(result), _small(result.violation)]
    peers = [_beside(result, rival) for rival in result.rivals]
    if result.most_seconds or not peers:
        peers.append(_alone(result))
    first, *others = peers
    blanks = [""] * len(ours)
    return [row(*ours, *first), *(row(*blanks, *cells) for cells in others)]


def _beside(result: Result, rival: Rival) -> list[str]:
    if rival.seconds is None:
        return [rival.name, "failed"]
    bound = "" if rival.finished else "at least "
    times = rival.seconds / result.seconds
    ratio = f"{bound}{figure(times)}×"
    if not result.accurate:
        ratio = ""
        verdict = "**inaccurate**"
    elif times >= rival.target:
        verdict = "met"
    else:
        verdict = "**missed**" if rival.finished else "not shown"
    theirs = [rival.name, bound + figure(rival.seconds), _small(rival.violation), _small(rival.gap)]
    return [*theirs, ratio, f"{figure(rival.target)}×", verdict]


def _alone(result: Result) -> list[str]:
    target = verdict = ""
    if result.most_seconds is not None:
        target = f"{figure(result.most_seconds)} s"
        verdict = "met" if result.seconds <= result.most_seconds else "**missed**"
    return [*[""] * 5, target, verdict if result.accurate else "**inaccurate**"]


def _memory(result: Result) -> str:
    if result.peak_bytes is None:
        return ""
    multiple = result.peak_bytes / result.design_bytes
    text = f"{figure(result.peak_bytes / 2**20)} MiB, {multiple:.1f}×"
    return f"**{text}**" if multiple > MOST_DESIGNS and result.peak_bytes > NEGLIGIBLE_BYTES else text


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.2g}"


def _small(value: float | None) -> str:
    if value is None:
        return ""
    return figure(value) if value >= 1 else f"{value:.1g}"
