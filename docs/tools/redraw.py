"""Draws the pictures of the docs: those that the pages' own code saves, and the digits model's."""

import argparse
import contextlib
import io
import re
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np

import tensorflow_hs as hs

DOCS = Path(__file__).resolve().parents[1]
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
STATEMENTS = re.compile(r"^```python\n(?!>>>)(.*?)^```$", re.MULTILINE | re.DOTALL)


@hs.Session.do
def descend(steps):
    x = yield from hs.placeholder([2], name="x")
    w = yield from hs.initialized_variable(np.float32([1, -2]), name="w")
    y = yield from hs.render(hs.tanh(x * hs.read_value(w), name="y"))
    [slope] = yield from hs.gradients(y, [w])
    step = yield from hs.assign_add(w, -slope, name="step")
    for _ in range(steps):
        yield from hs.run_(step, {x: [0.5, 0.25]})
    return (yield from hs.run(w))


def draw_all(folder):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), contextlib.redirect_stdout(io.StringIO()):
        for page in [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]:
            code = "".join(STATEMENTS.findall(page.read_text(encoding="utf-8")))
            if re.search(r'\.save\("\w+\.svg"\)', code):
                exec(compile(code, page.name, "exec"), {"__name__": "page", "hs": hs})
        for picture in Path().glob("*.svg"):
            shutil.copy(picture, folder)
    digits = runpy.run_path(str(DOCS.parent / "examples/digits.py"))
    hs.draw(digits["create_model"](), fold=10).save(folder / "digits.svg")


def photograph_the_page(folder):
    from playwright.sync_api import sync_playwright  # noqa: PLC0415

    steps = hs.trace(descend(2))
    last_write = max(at for at, step in enumerate(steps, 1) if step.note == "run step")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        steps.save(page := Path(scratch, "steps.html"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        tab = browser.new_page(viewport={"width": 1440, "height": 760})
        tab.goto(f"{page.as_uri()}#{last_write}")
        tab.screenshot(path=folder / "page.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DOCS / "pictures")
    parser.add_argument("--page", action="store_true", help="also take the screenshot of a page, which needs Chromium")
    arguments = parser.parse_args()
    draw_all(arguments.folder.resolve())
    if arguments.page:
        photograph_the_page(arguments.folder)
