"""The course: its exercises can be solved and are not solved, its pictures are today's, and its notebook runs."""

import operator
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tensorflow_hs as hs

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted((ROOT / "docs/tutorial").glob("[0-9]*.md"))


def python(*arguments):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


def outcomes(*options):
    """How many checks passed and failed, by chapter."""
    done = python("-m", "pytest", "examples/course/check.py", "-p", "no:cacheprovider", "-rA", "--tb=no", *options)
    return Counter(re.findall(r"^(PASSED|FAILED|ERROR) \S+::test_chapter(\d)", done.stdout, re.MULTILINE))


@pytest.mark.slow
@pytest.mark.parametrize(("options", "outcome"), [(["--solutions"], "PASSED"), ([], "FAILED")])
def test_every_solution_passes_and_every_blank_fails(options, outcome):
    assert outcomes(*options) == {(outcome, chapter.name[0]): 2 for chapter in CHAPTERS}


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.stem)
def test_a_chapter_has_a_picture_and_ends_with_the_exercises_that_its_command_checks(chapter):
    lesson, exercises = chapter.read_text(encoding="utf-8").split("## Exercises")
    checked = re.findall(
        rf"def test_chapter{chapter.name[0]}_(\w+)", (ROOT / "examples/course/check.py").read_text("utf-8")
    )
    assert re.findall(r"^\d\. `(\w+)\(", exercises, re.MULTILINE) == checked
    assert f"pytest examples/course/check.py -k chapter{chapter.name[0]}" in exercises
    assert ".svg)" in lesson


def content(svg):
    """The boxes, the arrows and their words. Their places depend on the machine's fonts, and are left out."""
    groups = [each for each in ElementTree.parse(svg).findall(".//{*}g") if each.find("{*}title") is not None]
    return sorted(
        (each.get("class"), each.find("{*}title").text, [text.text for text in each.findall(".//{*}text")])
        for each in groups
        if each.get("class") != "graph"
    )


@pytest.mark.slow
def test_the_pictures_are_what_the_library_draws_today(tmp_path):
    done = python("docs/tools/redraw.py", tmp_path)
    assert done.returncode == 0, done.stderr
    fresh, kept = (
        {svg.name: content(svg) for svg in folder.glob("*.svg")} for folder in (tmp_path, ROOT / "docs/pictures")
    )
    assert fresh == kept, "run `python docs/tools/redraw.py`"


@pytest.mark.parametrize("page", ["haskell.md", "coming-from-tensorflow.md"])
def test_the_names_in_a_table_of_names_exist(page):
    names = re.findall(r"`hs\.([\w.]+)", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    assert operator.attrgetter(*names)(hs)


@pytest.mark.slow
def test_the_notebook_runs_and_shows_pictures_and_a_page(monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbclient.NotebookClient(nbformat.read(ROOT / "examples/tour.ipynb", 4), timeout=120).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = Counter(kind for output in outputs for kind in output.get("data", {}))
    assert (shown["image/svg+xml"], shown["text/html"]) == (2, 1)
    assert "[[0.5], [-1.0]]" in [output.get("data", {}).get("text/plain") for output in outputs]
    assert 'root = hs.sqrt(x, name="root")' in outputs[-1]["text"]
