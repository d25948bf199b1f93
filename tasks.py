"""Run regspec from a fresh clone. Each task first sets up what it needs in .venv.

python3 tasks.py example    analyse the diabetes data
python3 tasks.py test       run the tests; further arguments go to pytest
python3 tasks.py lint       ruff, mypy and the check that imports point one way
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("REGSPEC_VENV", ROOT / ".venv"))
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# What each task installs, and its commands.
TASKS = {
    "example": (".", [["regspec", "run", "examples/diabetes.regspec"]]),
    "test": (".[test]", [["pytest"]]),
    "lint": (".[dev]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}


def run(program, *arguments):
    if status := subprocess.run([PROGRAMS / program, *arguments], cwd=ROOT).returncode:
        sys.exit(status)


def install(requirement):
    """Does nothing if this was installed already, from the same pyproject.toml."""
    wanted = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed{requirement.strip('.')}"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing regspec in {ENVIRONMENT} ...", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)
    stamp.write_bytes(wanted)


def main(name="", *arguments):
    if name not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (this script is the first thing that an older Python meets)
        sys.exit("regspec needs Python 3.11 or later.")
    requirement, commands = TASKS[name]
    install(requirement)
    for command in commands:
        run(*command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
