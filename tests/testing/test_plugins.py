"""The plugins are loaded here as the wheel has them: as top-level modules, by the entry points of pyproject.toml."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for source, name in project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].items():
        shutil.copy(ROOT / source, tmp_path / name)
    info = tmp_path / "tensorflow_hs-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tensorflow_hs\nVersion: 0\n")
    groups = project["project"]["entry-points"]
    (info / "entry_points.txt").write_text(
        "".join(f"[{g}]\ntensorflow_hs = {groups[g]['tensorflow_hs']}\n" for g in groups)
    )

    def run(text, *command):
        (tmp_path / "test_it.py").write_text(text)
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
        done = subprocess.run(
            [sys.executable, *command, "test_it.py"], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode()

    return run


@pytest.mark.slow
def test_the_package_is_imported_only_for_a_test_that_takes_the_fixture(run):
    text = """
import sys, hypothesis
def test_first():
    assert {"_tensorflow_hs_pytest", "_tensorflow_hs_hypothesis"} <= set(sys.modules)
    assert "tensorflow_hs" not in sys.modules
def test_second(session):
    import tensorflow_hs as hs
    assert session.run(hs.add(1, 2)) == 3
"""
    run(text, "-m", "pytest")


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["hypothesis, tensorflow_hs as hs", "tensorflow_hs as hs, hypothesis"])
def test_from_type_works_whichever_is_imported_first(run, imports):
    run(f"""
import sys, {imports}
assert "tensorflow_hs.testing" not in sys.modules
assert hs.as_graph_def(hypothesis.find(hypothesis.strategies.from_type(hs.Build), lambda _: True)).node
""")
