"""Gives the checks your answers, or with --solutions, ours, and keeps a failure short."""

import runpy
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent
ANSWERS = {"exercises.py": "solutions.py", "mini.py": "mini_solution.py"}


def pytest_addoption(parser):
    parser.addoption("--solutions", action="store_true", help="check our answers in the place of yours")


def load(name, config):
    path = HERE / (ANSWERS[name] if config.getoption("--solutions", False) else name)
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.fixture(scope="session")
def answers(pytestconfig):
    return load("exercises.py", pytestconfig)


@pytest.fixture(scope="session")
def mini(pytestconfig):
    return load("mini.py", pytestconfig)


def summary(error):
    """What went wrong, and the last line of the answers that led to it."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename).parent == HERE]
    answered = [each for each in frames if Path(each.filename).name in {*ANSWERS, *ANSWERS.values()}]
    if isinstance(error, NotImplementedError) and answered:
        return f"`{answered[-1].name}` is not written yet: {Path(answered[-1].filename).name}:{answered[-1].lineno}"
    lines = "".join(traceback.format_exception_only(error)).splitlines()[:8]
    places = [f"  at {Path(each.filename).name}:{each.lineno}: {each.line}" for each in answered[-1:]]
    return "\n".join([*lines, *places, "(Add --tb=short to see every call.)"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.excinfo and item.config.getoption("tbstyle") == "auto":
        report.longrepr = summary(call.excinfo.value)
    return report
