"""How long a new user waits for the solvers to compile, set against the yardstick of `waits.py`."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.contest import Bench
from benchmarks.results import Result
from benchmarks.waits import Wait

# It prints the seconds that a fit takes in a new process.
ONE_FIT = """
import sys, time, pandas, regspec
frame = pandas.read_pickle(sys.argv[2])
start = time.perf_counter()
print(regspec.fit(sys.argv[1], frame), file=sys.stderr)
print(time.perf_counter() - start)
"""
# A shorter wait is within the noise of two processes.
LEAST_SECONDS = 0.01


@dataclass(frozen=True)
class Compiling(Wait):
    """The wait is how much longer the fit takes with an empty cache than in the next process."""

    def __call__(self, bench: Bench) -> Result:
        sample = bench.draw(self.recipe)
        spec = f"{sample.formula} | {self.clauses}" if self.clauses else sample.formula
        with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
            data = Path(folder, "frame.pickle")
            sample.frame.to_pickle(data)
            first = _seconds_in_new_process(spec, data, cache=folder)
            second = _seconds_in_new_process(spec, data, cache=folder)
        return Result("", max(first - second, LEAST_SECONDS), rivals=self.rivals(bench))


def _seconds_in_new_process(spec: str, data: Path, cache: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [sys.executable, "-c", ONE_FIT, spec, str(data)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return float(done.stdout)
