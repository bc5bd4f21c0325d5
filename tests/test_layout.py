"""The source is laid out as docs/architecture.md draws it."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "tensorflow_hs"
TABLE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("| --- | --- |\n")[1].partition("\n\n")[0]
LEVELS = {name: at for at, row in enumerate(TABLE.splitlines()) for name in re.findall(r"`(\w+)`", row.split("|")[1])}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, _, rest = (prefix + alias.name).partition(".")
                if package == "tensorflow_hs":
                    yield rest.partition(".")[0]


def test_the_page_lists_every_part():
    assert {path.stem for path in SOURCE.iterdir() if path.stem not in ("__init__", "__pycache__", "py")} == set(LEVELS)


def test_imports_point_up_the_list():
    last = max(LEVELS.values())  # a part that loads on first use may also use the public names
    downward = {
        (path.relative_to(SOURCE).parent.as_posix(), part)
        for path in SOURCE.rglob("*.py")
        for part in imported_parts(path)
        if LEVELS.get(part, last) > LEVELS.get(path.relative_to(SOURCE).parts[0].removesuffix(".py"), last)
    }
    assert downward == {("engines/tensorflow", "formats")}


def test_the_import_loads_no_extra_and_no_compiler():
    script = "import sys, tensorflow_hs; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout.split()
    extras = (
        r"numba|llvmlite|hypothesis|google\.protobuf|google_crc32c|safetensors|pygraphviz|tensorflow|sklearn|pytest"
    )
    late = r"tensorflow_hs\.(formats|testing|viz|plugins|compiler|engines\.tensorflow)"
    assert "tensorflow_hs.ops.arithmetic" in loaded
    assert [name for name in loaded if re.match(rf"({extras}|{late})(\.|$)", name)] == []
