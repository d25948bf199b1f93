"""The cache of machine code, tried on a kernel that compiles at once."""

import importlib
import os
import subprocess
import sys

import numba
import pytest

from regspec.runtime.compiler import cache

KERNEL = """
from regspec.runtime.compiling import kernel
from regspec_factors import FACTOR

@kernel
def scaled(x):
    return FACTOR * x
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls the kernel as a new process would, and gives its value and whether it was compiled."""
    (tmp_path / "scaling.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run(x=1.0, factor=2):
        (tmp_path / "regspec_factors.py").write_text(f"FACTOR = {factor}")
        importlib.invalidate_caches()
        cache._fingerprint.cache_clear()
        for name in ("scaling", "regspec_factors"):
            sys.modules.pop(name, None)
        scaled = importlib.import_module("scaling").scaled
        return scaled(x), bool(scaled.stats.cache_misses)

    return run


def test_a_kernel_is_compiled_once_for_each_type_and_again_when_what_it_imports_changes(run):
    assert [run(), run(1j), run(), run(1j)] == [(2, True), (2j, True), (2, False), (2j, False)]
    assert run(factor=3) == (3, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[:-100],
        lambda content: content[:900] + bytes(900) + content[1800:],
    ],
    ids=["empty", "cut short", "zeroed within"],
)
def test_a_damaged_cache_costs_one_compilation(damage, run, tmp_path):
    run()
    (file,) = (tmp_path / "cache" / "regspec").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(2, True), (2, False)]


def test_a_cache_that_cannot_be_written_costs_a_compilation(run, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert [run(), run()] == [(2, True), (2, True)]


THEN_THE_USERS_OWN = """
import numba, regspec, scaling
assert scaling.scaled(1.0) == 2

@numba.experimental.jitclass([("value", numba.float64)])
class Box:
    def __init__(self, value):
        self.value = value

assert Box(2.0).value == 2
"""


def test_only_the_first_run_says_that_it_compiles_and_the_users_jitclass_works_after_either(run, tmp_path):
    (tmp_path / "regspec_factors.py").write_text("FACTOR = 2")
    (tmp_path / "program.py").write_text(THEN_THE_USERS_OWN)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, tmp_path / "program.py"]
    said = [
        subprocess.run(command, env=environment, capture_output=True, check=True).stderr for _ in range(2)
    ]
    assert [text.count(b"compiling") for text in said] == [1, 0]


WITHOUT_JIT = """
import regspec
rows = {"x": [1, 2, 4, 3, 7, 5], "z": [1, 0, 0, 2, 1, 5], "y": [1, 3, 4, 4, 9, 6]}
for clauses in ("", "| penalty=lasso(0.1)", "| select=subset", "| family=poisson | select=forward"):
    try:
        print(regspec.fit(f"y ~ x + z {clauses}", rows).n)
    except regspec.RegspecError as error:
        print("refused" if "NUMBA_DISABLE_JIT" in str(error) else error)
"""


def test_with_numbas_compiler_switched_off_a_fit_works_or_says_why_not():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_JIT], env=environment, capture_output=True, text=True
    )
    plain, lasso, *others = done.stdout.splitlines()
    assert (plain, lasso, done.stderr) == ("6", "refused", "")
    assert set(others) <= {"6", "refused"}


def test_a_user_who_debugs_their_own_numba_code_can_still_fit(tmp_path):
    environment = os.environ | {"NUMBA_DEBUGINFO": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    program = (
        "import regspec; rows = {'x': [1, 2, 4, 3, 7, 5], 'y': [0, 9, 1, 4, 30, 6]};"
        "print(regspec.fit('y ~ x | family=negbin', rows).n)"
    )
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout == "6\n"
    assert "compiling" in done.stderr
