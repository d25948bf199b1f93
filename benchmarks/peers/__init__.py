"""Each peer runs in a process of its own, so that it can have its own interpreter and a time limit.

A worker loads its libraries, prints their version, and then answers each line of standard input with a line:

load FOLDER   read request.json and the arrays (NAME.f64: float64, by column)
    run           do the task once, and print its seconds
    save          write the last run's answer to FOLDER/answer/NAME.f64
"""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

from benchmarks.measuring import best_of
from benchmarks.optimality import Standardised
from benchmarks.peers import worker
from benchmarks.samples import Sample
from benchmarks.tasks import Answer, Penalised, Task

HERE = Path(__file__).parent
# Peer to package.
R_PEERS = {
    name: name
    for name in (
        "glmnet",
        "leaps",
        "fixest",
        "mgcv",
        "pls",
        "logistf",
        "lme4",
        "lmerTest",
        "MASS",
        "quantreg",
        "conquer",
        "stabs",
        "MuMIn",
        "mice",
        "cmprsk",
        "emmeans",
        "car",
        "survival",
    )
} | {"step": "stats"}


class PeerFailed(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    seconds: float
    answer: Answer | None  # None if the peer was stopped at the time limit


class Peer:
    def __init__(self, commands: list[list[str]], standardises: bool = True) -> None:
        """The first of the commands whose worker has the package is the one to use."""
        self.commands = commands
        self.standardises = standardises
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> str:
        """Start the worker, and return the package's version, or nothing if it is not installed."""
        for command in self.commands:
            self._process = subprocess.Popen(
                command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            if version := self._process.stdout.readline().strip():
                self.commands = [command]
                return version
            self.stop()
        return ""

    def stop(self) -> None:
        if self._process:
            with self._process as process:
                _kill(process)
            self._process = None

    def solve(self, task: Task, sample: Sample, limit: float) -> Outcome:
        scale = (
            Standardised(sample, task.grouped)
            if isinstance(task, Penalised) and not self.standardises
            else None
        )
        x = scale.matrix() if scale else sample.x
        outcome = self._timed(task.request(sample), lambda folder: _write(folder, sample, x), limit)
        if outcome.answer and "coef" in outcome.answer:
            coef = outcome.answer["coef"].reshape(-1, sample.response.equations, len(sample.names) + 1)
            outcome.answer["coef"] = scale.in_original_units(coef) if scale else coef
        return outcome

    def fit(self, task: Task, sample: Sample, threads: int | None, limit: float) -> Outcome:
        """Time another checkout of regspec, which gets the spec and the frame."""
        spec, frame = task.inputs(sample)
        request = {"task": type(task).__name__, "spec": spec, "threads": threads}
        return self._timed(request, lambda folder: frame.to_pickle(folder / "frame.pickle"), limit)

    def _timed(self, request: dict, write: Callable[[Path], None], limit: float) -> Outcome:
        if not self._process:
            self.start()
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "request.json").write_text(json.dumps(request))
            (folder / "answer").mkdir()
            write(folder)
            self._ask(f"load {folder}")
            try:
                seconds = best_of(lambda: float(self._ask("run", limit)))
            except TimeoutError:
                return Outcome(limit, None)
            self._ask("save")
            return Outcome(seconds, {file.stem: np.fromfile(file) for file in (folder / "answer").iterdir()})

    def _ask(self, line: str, limit: float = threading.TIMEOUT_MAX) -> str:
        alarm = threading.Timer(limit, _kill, [self._process])
        alarm.start()
        try:
            print(line, file=self._process.stdin, flush=True)
            reply = self._process.stdout.readline()
        finally:
            late = alarm.finished.is_set()
            alarm.cancel()
        if late or not reply:
            late = late or self._process.wait() == -9
            self.stop()
            raise TimeoutError if late else PeerFailed
        return reply


def _kill(process: subprocess.Popen) -> None:
    """Kill a worker, with any processes that it has forked, which would keep its pipe open."""
    if process.poll() is None:
        for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


def _write(folder: Path, sample: Sample, x: np.ndarray | sparse.csc_array) -> None:
    arrays = {
        name: getattr(sample, name)
        for name in ("y", "weights", "folds", "terms", "time", "competing", "sets")
    }
    arrays |= {"data": x.data, "indices": x.indices, "indptr": x.indptr} if sparse.issparse(x) else {"x": x}
    for name, array in arrays.items():
        if array is not None:
            array.astype(float).ravel("F").tofile(folder / f"{name}.f64")


def candidates(rscript: str | None, pythons: Sequence[str]) -> dict[str, Peer]:
    in_r = {name: Peer([[rscript, str(HERE / "worker.R"), package]]) for name, package in R_PEERS.items()}
    in_python = {
        name: Peer(
            [[python, worker.__file__, name] for python in (*pythons, sys.executable)], standardises=False
        )
        for name in worker.PEERS
    }
    return in_r | in_python if rscript else in_python


def checkout(folder: Path) -> Peer:
    return Peer([[sys.executable, worker.__file__, str(folder)]])
