"""The peers, each in a process of its own, so that it can have its own interpreter and a time limit.

A worker loads its libraries and then answers each line of standard input with one line:

    load FOLDER   read request.json and the arrays (NAME.f64: float64, by column)
    run           do the task once, and print its seconds
    save          write the last run's answer to FOLDER/answer/NAME.f64
"""

import json
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.measuring import best_of
from benchmarks.optimality import Standardised
from benchmarks.peers import worker
from benchmarks.samples import Sample
from benchmarks.tasks import Answer, Task

HERE = Path(__file__).parent
# Peer to package.
R_PEERS = {"glmnet": "glmnet", "leaps": "leaps", "pls": "pls", "logistf": "logistf", "step": "stats"}


@dataclass(frozen=True)
class Outcome:
    seconds: float
    answer: Answer | None  # None if the peer was stopped at the time limit


class Peer:
    def __init__(self, command: list[str], standardises: bool) -> None:
        self.command, self.standardises = command, standardises
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> str:
        """The version, or nothing if the package is not installed."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(self.command, text=True, **pipes)
        return self._process.stdout.readline().strip()

    def stop(self) -> None:
        if self._process:
            with self._process as process:
                process.kill()
            self._process = None

    def solve(self, task: Task, sample: Sample, limit: float) -> Outcome:
        request = task.request(sample)
        scale = None if self.standardises else Standardised(sample, request["grouped"])
        if not self._process:
            self.start()
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            _write(folder, request, sample, scale.matrix() if scale else sample.x)
            self._ask(f"load {folder}")
            try:
                seconds = best_of(lambda: float(self._ask("run", limit)))
            except TimeoutError:
                return Outcome(limit, None)
            self._ask("save")
            answer = {file.stem: np.fromfile(file) for file in (folder / "answer").iterdir()}
        if "coef" in answer:
            coef = answer["coef"].reshape(-1, len(sample.names) + 1)
            answer["coef"] = scale.in_original_units(coef) if scale else coef
        return Outcome(seconds, answer)

    def _ask(self, line: str, limit: float = threading.TIMEOUT_MAX) -> str:
        alarm = threading.Timer(limit, self._process.kill)
        alarm.start()
        try:
            print(line, file=self._process.stdin, flush=True)
            reply = self._process.stdout.readline()
        finally:
            alarm.cancel()
        if not reply:
            killed = self._process.wait() < 0
            self.stop()
            raise TimeoutError if killed else RuntimeError(f"{self.command[-1]} failed at '{line}'")
        return reply


def _write(folder: Path, request: dict, sample: Sample, x: np.ndarray | sparse.csc_array) -> None:
    arrays = {"y": sample.y, "weights": sample.weights, "folds": sample.folds, "terms": sample.terms}
    arrays |= {"data": x.data, "indices": x.indices, "indptr": x.indptr} if sparse.issparse(x) else {"x": x}
    for name, array in arrays.items():
        array.astype(float).ravel("F").tofile(folder / f"{name}.f64")
    (folder / "request.json").write_text(json.dumps(request))
    (folder / "answer").mkdir()


def candidates(rscript: str | None, adelie_python: str) -> dict[str, Peer]:
    peers = {
        name: Peer([rscript, str(HERE / "worker.R"), package], standardises=True)
        for name, package in R_PEERS.items()
        if rscript
    }
    for name, (package, _) in worker.PEERS.items():
        python = adelie_python if package == "adelie" else sys.executable
        peers[name] = Peer([python, worker.__file__, name], standardises=False)
    return peers
