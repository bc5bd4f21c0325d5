"""Gives the checks your answers, or with --solutions, ours."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


def pytest_addoption(parser):
    parser.addoption("--solutions", action="store_true", help="check solutions.py in the place of exercises.py")


@pytest.fixture(scope="session")
def answers(request):
    name = "solutions.py" if request.config.getoption("--solutions", False) else "exercises.py"
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name(name))))
