"""The parts of the site that are not written by hand: its menu, the API reference, and the source files it links to."""

import inspect
import os
import re
from pathlib import Path

from mkdocs.structure.files import File

import tensorflow_hs as hs
from tensorflow_hs import testing

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
MENU_ROW = re.compile(r"^\| \[(.+?)\]\((.+?\.md)\)", re.MULTILINE)
LINK = re.compile(r"(?<=\]\()[^():#\s]+(?=[#)])")

# The first package of the module that defines a name says which page it is on. The rest are on the first.
AREAS = {
    "build": "Actions and graphs",
    "ops": "Ops and variables",
    "train": "Training",
    "session": "Sessions",
    "viz": "Seeing a program",
    "formats": "TensorFlow's files",
}
MODULES = {"layers": hs.layers, "schedules": hs.schedules, "ref": hs.ref, "lenses": hs.lenses, "testing": testing}


def on_config(config):
    """The menu has the sections and tables of index.md."""
    config.nav = ["index.md"]
    for section in (DOCS / "index.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        pages = [{title: _with_chapters(path)} for title, path in MENU_ROW.findall(section)]
        config.nav.append({section.partition("\n")[0]: pages})
    titles = AREAS | {name: f"hs.{name}" for name in MODULES}
    config.nav.append({"API reference": [{title: f"api/{name}.md"} for name, title in titles.items()]})
    config.not_in_nav = None


def _with_chapters(path):
    if not path.endswith("/index.md"):
        return path
    chapters = MENU_ROW.findall((DOCS / path).read_text(encoding="utf-8"))
    return [path, *({title: path.replace("index.md", chapter)} for title, chapter in chapters)]


def on_files(files, config):
    outside = {file for page in files.documentation_pages() for file in _outside(page).values()}
    for path, text in [*_reference(), *map(_source_page, sorted(outside))]:
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown, page, **_):
    outside, up = _outside(page.file), "../" * page.file.src_uri.count("/")
    return LINK.sub(lambda link: up + _source_path(outside[link[0]]) if link[0] in outside else link[0], markdown)


def _outside(page):
    """A page's links to the rest of the repository. One to a file that is not there stays as it is, and so fails."""
    if page.generated_by:
        return {}
    targets = {link: (Path(page.abs_src_path).parent / link).resolve() for link in LINK.findall(page.content_string)}
    return {link: path for link, path in targets.items() if path.exists() and not path.is_relative_to(DOCS)}


def _source_path(file):
    return f"source/{'-'.join(file.relative_to(ROOT).parts).lstrip('.')}.md"


def _source_page(file):
    if file.is_dir():
        language, text = "", "\n".join(sorted(name for name in os.listdir(file) if name != "__pycache__"))
    else:
        language = {".py": "python", ".md": "markdown", ".ipynb": "json"}.get(file.suffix, "")
        text = file.read_text(encoding="utf-8")
    return _source_path(file), f"# `{file.relative_to(ROOT).as_posix()}`\n\n`````{language}\n{text}\n`````\n"


def _reference():
    entries = {area: [] for area in AREAS}
    for name in sorted(dir(hs), key=str.lower):
        thing = getattr(hs, name)
        if not name.startswith("_") and not inspect.ismodule(thing):
            area = [*_defined_at(hs, name).split("."), ""][1]
            entries[area if area in AREAS else "build"].append(_entry(hs, name))
    for area, title in AREAS.items():
        yield f"api/{area}.md", "\n".join([f"# {title}\n", *entries[area]])
    for name, module in MODULES.items():
        summary = inspect.getdoc(module).partition("\n\n>>>")[0]
        yield f"api/{name}.md", "\n".join([f"# hs.{name}\n\n{summary}\n", *(_entry(module, x) for x in module.__all__)])


def _defined_at(module, name):
    thing = getattr(module, name)
    if inspect.isfunction(thing) or (inspect.isclass(thing) and thing.__module__.startswith("tensorflow_hs")):
        return f"{thing.__module__}.{thing.__name__}"
    return f"{module.__name__}.{name}"


def _entry(module, name):
    """The three monads repeat their methods for mypy, without the docstrings, which are in their base class."""
    options = [f"heading: {name}", f"toc_label: {name}", "show_if_no_docstring: true"]
    return "\n      ".join([f"::: {_defined_at(module, name)}\n    options:", *options]) + "\n"
