import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_example_passes_and_prints_the_failure_that_the_guide_shows():
    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)

    done = run("-m", "pytest", "-s", "-p", "no:cacheprovider", "examples/property_tests.py")
    assert done.returncode == 0, done.stdout
    shown = (ROOT / "docs" / "testing.md").read_text().partition("```text\nAssertionError: ")[2].partition("```")[0]
    assert shown in done.stdout
    assert "its shape rule says" in run("-c", shown.partition("\n\n")[2]).stderr
