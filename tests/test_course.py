"""The course: its exercises can be solved and are not solved, its pictures are today's, and its notebook runs."""

import operator
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tensorflow_hs as hs

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted((ROOT / "docs/tutorial").glob("[0-9]*.md"), key=lambda chapter: int(chapter.stem.split("-")[0]))
COURSE = ROOT / "examples/course"
NUMBERED = pytest.mark.parametrize("number", range(1, len(CHAPTERS) + 1))


def text_of(number):
    return CHAPTERS[number - 1].read_text(encoding="utf-8")


def checks_of(number):
    return re.findall(rf"def test_chapter{number:02}_(\w+)", (COURSE / "check.py").read_text("utf-8"))


def part_of(file, number):
    """What a file of exercises or answers has under a chapter's heading."""
    found = re.search(rf"^# Chapter {number}:(.*?)(?=^# Chapter|\Z)", (COURSE / file).read_text("utf-8"), re.M | re.S)
    return found[1] if found else ""


def python(*arguments):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


def check(folder, *options):
    return python("-m", "pytest", folder / "check.py", "-p", "no:cacheprovider", "-rA", *options).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("options", "outcome"), [(["--solutions"], "PASSED"), ([], "FAILED")])
def test_every_solution_passes_and_every_blank_fails_in_one_line(options, outcome):
    report = check(COURSE, *options)
    found = Counter(re.findall(r"^(PASSED|FAILED|ERROR) \S+::test_chapter(\d+)", report, re.MULTILINE))
    assert found == {(outcome, f"{number:02}"): len(checks_of(number)) for number in range(1, len(CHAPTERS) + 1)}
    blanks = re.findall(r"^`\w+` is not written yet: \w+\.py:\d+$", report, re.MULTILINE)
    assert len(blanks) == (found.total() if outcome == "FAILED" else 0)


@pytest.mark.slow
def test_a_natural_answer_passes_and_a_wrong_one_gets_a_short_message(tmp_path):
    folder = shutil.copytree(COURSE, tmp_path / "course")
    (folder / "exercises.py").write_text(
        "import functools\n"
        "def polynomial(coefficients, x): return functools.reduce(lambda y, c: y * x + c, coefficients, 0)\n"
        "def new_nodes(before, after): return sorted(set(after.rendered_node_defs) - set(before.rendered_node_defs))\n"
    )
    report = check(folder, "-k", "polynomial or new_nodes")
    assert "1 failed, 1 passed" in report
    assert "should be ['z', 'a', 'm'], but is ['a', 'm', 'z']." in report
    assert len(report.splitlines()) < 25


@NUMBERED
def test_a_chapter_has_a_picture_and_ends_with_the_exercises_that_its_command_checks(number):
    lesson, exercises = text_of(number).split("## Exercises")
    listed = re.findall(r"^\d\. `(\w+)\(", exercises, re.MULTILINE)
    assert listed == re.findall(r"^def (\w+)", part_of("exercises.py", number), re.MULTILINE)
    assert listed + ["library"] * bool(part_of("mini.py", number)) == checks_of(number)
    assert ("course/mini.py)" in exercises) == bool(part_of("mini.py", number))
    assert "course/exercises.py)" in exercises
    assert f"pytest examples/course/check.py -k chapter{number:02}" in exercises
    assert ".svg)" in lesson


@NUMBERED
def test_an_answer_uses_only_functions_that_the_chapters_so_far_have_named(number):
    taught = set(re.findall(r"[.`](\w+)", "".join(map(text_of, range(1, number + 1)))))
    used = re.findall(r"\b(?:hs|testing|st)\.([\w.]+)", part_of("solutions.py", number))
    assert {name for path in used for name in path.split(".")} - taught == set()


@pytest.mark.parametrize("page", CHAPTERS, ids=lambda page: page.stem)
def test_a_chapter_has_a_plain_title_and_code_that_fits_a_laptop(page):
    text = page.read_text(encoding="utf-8")
    code = "".join(re.findall(r"^```\w+\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))
    assert "`" not in text.splitlines()[0]
    assert [line for line in code.splitlines() if len(line) > 80] == []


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
