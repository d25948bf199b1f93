"""Runs the manual. A block's tag says what is done with it.

python    run, in order, in one namespace for the page
sh        each line that starts with `regspec` is run
regspec   parsed as a spec file
output    what the block before it prints, where ... stands for any text
"""

import doctest
import io
import json
import re
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

import regspec
from docs import figures, tables
from regspec.cli import main
from regspec.language.parsing import parse_models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```output\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
COMPILING = re.compile(r"regspec: compiling .*\n")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def printed_by(tag, text, namespace):
    with redirect_stdout(io.StringIO()) as printed:
        if tag == "python":
            exec(text, namespace)
        elif tag == "regspec":
            parse_models(text)
        elif tag == "sh":
            for line in re.findall(r"^regspec (.*)", text.replace("\\\n", ""), re.MULTILINE):
                with redirect_stderr(printed):
                    status = main(shlex.split(line, comments=True))
                assert status == (2 if line.endswith("# exits with 2") else 0), printed.getvalue()
    return COMPILING.sub("", printed.getvalue())


@each_page
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace, loosely = {"__name__": "__main__"}, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for tag, text, shown in BLOCK.findall(page.read_text("utf-8")):
        assert tag in ("python", "sh", "regspec", "text"), f"A block that nothing checks:\n{text}"
        printed = printed_by(tag, text, namespace)
        assert not shown or doctest.OutputChecker().check_output(shown, printed, loosely), (
            f"{text}\nprints\n{printed}"
        )


@each_page
def test_methods_quoted_in_the_text_parse(page):
    for clauses in re.findall(r"`((?:select|penalty|reduce)=[^`]+)`", prose(page)):
        if "..." not in clauses:
            assert regspec.parse("y ~ x | " + clauses.replace("\\|", "|")).method


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], link


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/(.*?)\)", prose(ROOT / "README.md").partition("## Documentation")[2])
    assert {page.name for page in (ROOT / "docs").glob("*.md")} <= set(listed)


def test_the_language_tables_are_current():
    page = tables.PAGE.read_text("utf-8")
    assert {name for _, name, _ in tables.MARKED.findall(page)} == set(tables.TABLES)
    assert tables.refreshed(page) == page, "Run python docs/tables.py"


def test_every_field_of_a_saved_model_is_described():
    described = set(re.findall(r"`(\w+)`", prose(ROOT / "docs" / "saved-models.md")))
    content = json.loads(regspec.fit("y ~ x", {"x": [1, 2, 4], "y": [1, 3, 4]}).to_json())
    assert {*content, *content["design"], *content["design"]["response"], *content["errors"]} <= described


def test_the_seal_is_as_described():
    """The page's own code, on a model that an earlier release may have written."""
    page = (ROOT / "docs" / "saved-models.md").read_text("utf-8")
    (code,) = (text for _, text, _ in BLOCK.findall(page) if "def seal" in text)
    text = (ROOT / "tests/results/saved/format-1/transforms.json").read_text("utf-8")
    exec(code, namespace := {})
    assert namespace["seal"](text) == json.loads(text)["seal"]


def test_the_pictures_can_be_drawn(tmp_path):
    figures.draw(tmp_path)
    drawn = {picture.name for picture in tmp_path.iterdir()}
    assert drawn == set(re.findall(r"images/(\w+\.png)", prose(ROOT / "docs" / "tutorial.md")))
