"""The site that `make docs` builds, opened from its files in headless Chromium."""

import subprocess
import sys
from pathlib import Path

import pytest

import tensorflow_hs as hs
from tests.viz import test_page

pytestmark = pytest.mark.slow
browser = test_page.browser
CONFIG = Path(__file__).parents[1] / "docs/tools/mkdocs.yml"


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    pytest.importorskip("mkdocstrings")
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-f", CONFIG, "-d", folder], check=True)
    return folder


@pytest.fixture
def visit(browser, site):
    """Opens a page at a laptop's size. It must then raise no error, and ask for nothing but files."""
    tab, errors, requests = browser.new_page(viewport={"width": 1280, "height": 720}), [], []
    tab.set_default_timeout(120_000)  # the search first indexes the whole site
    tab.on("pageerror", errors.append)
    tab.on("request", lambda request: requests.append(request.url))

    def visit(page):
        tab.goto((site / page).as_uri())
        return tab

    yield visit
    tab.close()
    assert (errors, [url for url in requests if url.startswith("http")]) == ([], [])


def test_the_search_puts_an_exact_name_first(visit):
    tab = visit("index.html")
    for query, name in [
        ("hs.conv2d", "conv2d"),
        ("layers.conv2d", "layers.conv2d"),
        ("control_dependencies", "with_control_dependencies"),
        ("where", "where"),
        ("run_", "run_"),
        ("Variable", "Variable"),
        ("bind", "Build.bind"),
        ("variable", "variable"),
        ("adam", "adam"),
    ]:
        tab.fill(".md-search__input", query)
        tab.keyboard.press("End")  # the theme searches when a key comes up
        tab.wait_for_selector(f".md-search-result__item:first-child > a[href$='#tensorflow_hs.{name}']")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/api/minimizers.html#tensorflow_hs.adam")


def test_every_public_name_is_listed_under_a_task(visit):
    listed = visit("api/index.html").locator("article a.autorefs").all_text_contents()
    assert set(hs.__all__) - set(listed) == {"layers", "lenses", "ref", "schedules"}


@pytest.mark.parametrize(
    ("page", "function", "types"),
    [
        ("convolution-and-pooling", "conv2d", {"TensorLike", "Padding", "OpOptions", "Expr"}),
        ("variables", "initialized_variable", {"Build", "Variable"}),
    ],
)
def test_the_types_in_a_signature_are_links(visit, page, function, types):
    links = visit(f"api/{page}.html").locator(f"[id='tensorflow_hs.{function}'] + .doc-signature a")
    assert types <= set(links.all_text_contents())


def test_a_monad_shows_the_docstrings_that_its_methods_inherit(visit):
    text = visit("api/actions.html").inner_text("[id='tensorflow_hs.Build.bind'] ~ .doc-contents")
    assert hs.Build.bind.__doc__.split()[:2] == text.split()[:2]


def test_copy_takes_code_that_runs(visit, capsys):
    tab = visit("api/minimizers.html")
    tab.evaluate("document.addEventListener('copy', event => window.copied = event.target.value)")
    tab.locator("[id='tensorflow_hs.adam'] ~ .doc-contents .md-code__button").first.click()
    exec(tab.evaluate("copied"), {})
    assert capsys.readouterr().out == "0.900\n"
    assert "0.900" not in tab.evaluate("copied")


def test_the_readme_and_the_notebook_open_as_pages(visit):
    tab = visit("index.html")
    tab.click("article a:text-is('README')")
    tab.wait_for_function("document.querySelector('article img[src*=neuron]')?.naturalWidth > 0")
    assert tab.locator("article table").count() > 0
    tab = visit("tutorial/index.html")
    tab.click("article a[href*='tour.ipynb']")
    tab.wait_for_selector("h1:has-text('A tour of tensorflow_hs')")
    assert "cell_type" not in tab.inner_text("article")


def test_no_title_shows_backticks(visit):
    assert "`" not in "".join(visit("tutorial/3-bind.html").locator("title, nav, h1").all_text_contents())


@pytest.mark.parametrize("page", ["functions.html", "training.html", "api/layers-and-first-weights.html"])
def test_no_code_scrolls_sideways_on_a_laptop(visit, page):
    script = "all => all.filter(x => x.scrollWidth > x.clientWidth).map(x => x.textContent.slice(0, 80))"
    assert visit(page).eval_on_selector_all("html, pre > code, .md-typeset__scrollwrap", script) == []
