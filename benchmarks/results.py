"""What a job measured, and its rows of the Markdown table."""

from dataclasses import dataclass, field

from benchmarks.tasks import LARGEST_VIOLATION

# Peak memory is flagged above this multiple of the design, unless it is small beside the interpreter's own.
MOST_DESIGNS, NEGLIGIBLE_BYTES = 3, 32 * 2**20

COLUMNS = [
    *("job", "n × p", "regspec, s", "one thread, s", "peak memory", "KKT"),
    *("peer", "peer, s", "peer's KKT", "answers differ by", "ratio", "target", "verdict"),
]


@dataclass(frozen=True)
class Rival:
    name: str
    seconds: float
    target: float
    finished: bool = True  # otherwise `seconds` is the time limit
    violation: float | None = None
    gap: float | None = None
    agrees: bool = True


@dataclass
class Result:
    size: str = ""
    seconds: float | None = None
    one_thread: float | None = None
    peak_bytes: int | None = None
    design_bytes: int | None = None
    violation: float | None = None
    most_seconds: float | None = None  # the target of a job with no peer
    rivals: list[Rival] = field(default_factory=list)

    @property
    def accurate(self) -> bool:
        optimal = self.violation is None or self.violation <= LARGEST_VIOLATION
        return optimal and all(rival.agrees for rival in self.rivals)


def row(*cells: str) -> str:
    return f"| {' | '.join([*cells, *[''] * (len(COLUMNS) - len(cells))])} |"


def header() -> list[str]:
    return [row(*COLUMNS), row(*["---"] * len(COLUMNS))]


def rows(job: str, result: Result) -> list[str]:
    """One for each peer."""
    ours = [job, result.size, _figure(result.seconds), _figure(result.one_thread), _memory(result)]
    ours.append(_small(result.violation))
    peers = [_beside(result, rival) for rival in result.rivals] or [_alone(result)]
    return [row(*(ours if first == 0 else [""] * len(ours)), *cells) for first, cells in enumerate(peers)]


def _beside(result: Result, rival: Rival) -> list[str]:
    bound, ratio, verdict = "" if rival.finished else "at least ", "", ""
    if not result.accurate:
        verdict = "**inaccurate**"
    elif result.seconds is not None:
        times = rival.seconds / result.seconds
        ratio = f"{bound}{_figure(times)}×"
        verdict = "met" if times >= rival.target else "**missed**"
    theirs = [rival.name, bound + _figure(rival.seconds), _small(rival.violation), _small(rival.gap)]
    return [*theirs, ratio, f"{_figure(rival.target)}×", verdict]


def _alone(result: Result) -> list[str]:
    target = verdict = ""
    if result.most_seconds is not None:
        target = f"{_figure(result.most_seconds)} s"
        verdict = "met" if result.seconds <= result.most_seconds else "**missed**"
    return [*[""] * 5, target, verdict if result.accurate else "**inaccurate**"]


def _memory(result: Result) -> str:
    if result.peak_bytes is None:
        return ""
    multiple = result.peak_bytes / result.design_bytes
    text = f"{_figure(result.peak_bytes / 2**20)} MiB, {multiple:.1f}×"
    return f"**{text}**" if multiple > MOST_DESIGNS and result.peak_bytes > NEGLIGIBLE_BYTES else text


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 99.5 else f"{value:.2g}"


def _small(value: float | None) -> str:
    return "" if value is None else _figure(value) if value >= 1 else f"{value:.1g}"
