"""The site's menu, and a page for each file of the repository that the manual links to."""

import json
import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
MENU_ROW = re.compile(r"^\| \[(.+?)\]\((.+?\.md)\)", re.MULTILINE)
LINK = re.compile(r"(?<=\]\()[^():#\s]+(?=[#)])")
UNSEARCHED = "---\nsearch: {exclude: true}\n---\n"


def on_config(config):
    """The menu has the sections and tables of index.md."""
    config.nav = ["index.md"]
    for section in (DOCS / "index.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        pages = [{title: _with_chapters(path)} for title, path in _menu_rows(section)]
        config.nav.append({section.partition("\n")[0]: pages})


def _menu_rows(text):
    return MENU_ROW.findall(text.replace("`", ""))


def _with_chapters(path):
    if not path.endswith("/index.md"):
        return path
    chapters = _menu_rows((DOCS / path).read_text(encoding="utf-8"))
    return [path, *({title: path.replace("index.md", chapter)} for title, chapter in chapters)]


def on_files(files, config):
    """Adds the files outside docs/ that a page links to, and those that they link to."""
    written = [page for page in files.documentation_pages() if not page.generated_by]
    waiting = [file for page in written for file in _targets(page.content_string, DOCS / page.src_uri).values()]
    while waiting:
        file = waiting.pop()
        if not file.is_relative_to(DOCS) and _address(file) not in files.src_uris:
            text = _as_markdown(file)
            waiting += _targets(text, file).values()
            content = _relinked(text, file)
            files.append(File.generated(config, _address(file), content=content, inclusion=InclusionLevel.NOT_IN_NAV))
            if file.suffix == ".ipynb":
                files.append(File.generated(config, f"source/{file.name}", abs_src_path=str(file)))


def on_page_markdown(markdown, page, **_):
    return markdown if page.file.generated_by else _relinked(markdown, DOCS / page.file.src_uri)


def _targets(text, file):
    """The files that a text links to. A link to one that is not there stays as it is, and so fails the build."""
    targets = {link: (file.parent / link).resolve() for link in LINK.findall(text)}
    return {link: target for link, target in targets.items() if target.exists()}


def _relinked(text, file):
    folder = posixpath.dirname(_address(file)) or "."
    links = {link: posixpath.relpath(_address(target), folder) for link, target in _targets(text, file).items()}
    return LINK.sub(lambda link: links.get(link[0], link[0]), text)


def _address(file):
    """Where a file of the repository is on the site."""
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    return f"source/{'-'.join(file.relative_to(ROOT).parts).lstrip('.')}.md"


def _as_markdown(file):
    heading = f"{UNSEARCHED}# {file.relative_to(ROOT).as_posix()}\n\n".replace("_", r"\_")
    if file.is_dir():
        children = sorted(child.name for child in file.iterdir() if child.suffix in (".py", ".ipynb"))
        return heading + "".join(f"- [`{child}`]({file.name}/{child})\n" for child in children)
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".md":
        return text
    if file.suffix == ".ipynb":
        title, *cells = map(_cell, json.loads(text)["cells"])
        download = f'<a href="{file.name}" download>Download the notebook</a> to run it and see its pictures.'
        return "\n\n".join([title, download, *cells])
    return heading + _fenced(text, "python" if file.suffix == ".py" else "text")


def _cell(cell):
    text = "".join(cell["source"])
    return _fenced(text, "python") if cell["cell_type"] == "code" else text


def _fenced(code, language):
    return f"`````{language}\n{code}\n`````\n"
