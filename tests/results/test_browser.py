"""The report as a real browser shows it."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

import regspec
from tests.results import hostile

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1000,800"),
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
)
# The report forbids scripts, so a page around it does the looking.
INSPECTOR = """<!DOCTYPE html><iframe src="report.html" width="700" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const point = cell => {
    const range = page.createRange(), at = cell.textContent.indexOf('.');
    range.setStart(cell.firstChild, at); range.setEnd(cell.firstChild, at + 1);
    return range.getBoundingClientRect().left;
  };
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title,
    tags: all('body *').map(element => element.localName),
    names: all('th[scope=row]').map(cell => cell.textContent),
    methods: all('.methods').map(paragraph => paragraph.textContent),
    pictures: all('img').map(image => image.naturalWidth),
    labels: all('img').map(image => new DOMParser()
      .parseFromString(atob(image.src.split(',')[1]), 'image/svg+xml').documentElement.textContent),
    points: [...page.querySelector('#model-1 tbody').rows].map(row => point(row.cells[1])),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe><pre></pre>"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("browser"), hostile.frame()
    data["=1+1"] /= 100
    specs = [hostile.SPEC, f"{hostile.SPEC} | penalty=lasso | validate=cv(3)"]
    regspec.compare(specs, data).report(folder / "report.html")
    (folder / "inspector.html").write_text(INSPECTOR, "utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'profile'}", "--allow-file-access-from-files"]
    command += ["--dump-dom", (folder / "inspector.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=60, encoding="utf-8").stdout
    return json.loads(unescape(re.search("<pre>(.*)</pre>", shown, re.DOTALL)[1]))


def test_hostile_names_and_labels_are_shown_as_typed(seen):
    assert seen["title"] == "Regression report" and not {"script", "svg", "b"} & set(seen["tags"])
    assert {*hostile.NAMES[:5], "bell\\x1b[2J\\u202e", "年齢", f"group[{hostile.LEVEL}]"} <= set(
        seen["names"]
    )
    assert [hostile.EVENT in paragraph for paragraph in seen["methods"]] == [True, True]


def test_every_plot_loads_with_its_labels_as_text(seen):
    assert len(seen["pictures"]) == 1 + 6 + 9 and min(seen["pictures"]) > 300
    assert "cost_$_in_$ \\frac{" in seen["labels"][0]


def test_decimal_points_line_up_and_nothing_spills_off_the_page(seen):
    assert max(seen["points"]) - min(seen["points"]) < 1.5
    assert seen["overflow"] == 0
