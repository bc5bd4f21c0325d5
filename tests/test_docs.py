"""The Python in the README and the docs runs. The blocks of one page share a namespace."""

import doctest
import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages():
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        code = "".join(BLOCK.findall(path.read_text()))
        needs_tensorflow = re.search(r'import tensorflow\b|engine="tensorflow"', code)
        if code:
            yield pytest.param(
                path, id=str(path.relative_to(ROOT)), marks=[pytest.mark.oracle] * bool(needs_tensorflow)
            )


@pytest.mark.parametrize("path", list(pages()))
def test_the_code_on_a_page_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    text = path.read_text()
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(1))
        if block[1].startswith(">>>"):
            example = doctest.DocTestParser().get_doctest(block[1], vars(module), path.name, str(path), line)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert runner.run(example, clear_globs=False).failed == 0
            vars(module).update(example.globs)
        else:
            exec(compile("\n" * line + block[1], str(path), "exec"), vars(module))
