"""Puts the theme's search into scripts, since a page opened from a file may fetch neither its index nor its worker."""

import json
from pathlib import Path


def on_post_build(config):
    site = Path(config.site_dir)
    [worker] = site.glob("assets/javascripts/workers/search.*.js")
    source = Path(__file__).with_name("exact_first.js").read_text("utf-8") + worker.read_text("utf-8")
    (site / "search/worker.js").write_text(
        f"const searchWorker = URL.createObjectURL(new Blob([{json.dumps(source)}]));\n"
        "window.Worker = class extends Worker { constructor() { super(searchWorker); } };\n",
        "utf-8",
    )
    index = (site / "search/search_index.json").read_text("utf-8")
    (site / "search/search_index.js").write_text(f"var __index = {index}", "utf-8")
