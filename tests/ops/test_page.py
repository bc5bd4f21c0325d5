"""The docs' table of ops is generated from their definitions."""

import runpy
from pathlib import Path


def test_the_table_of_ops_in_the_docs_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "tools" / "op_table.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "Run `python docs/tools/op_table.py`."
