"""The page of a trace, as text and in headless Chromium."""

import shutil

import pytest

import tensorflow_hs as hs
from tensorflow_hs.viz import page as page_module

MARKUP = "</script><b id='x'>&amp;\"<!--"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@hs.Build.do
def twelve():
    yield from hs.Build.replicate_(12, hs.no_op())


@hs.Session.do
def lesson():
    n = yield from hs.initialized_variable(0, name="n")  # </script><b id="x">&amp;
    tick = yield from hs.assign_add(n, 2, name="tick")
    yield from hs.with_device(MARKUP, hs.no_op(name="odd", params=hs.op_attr("note", MARKUP)))
    yield from hs.no_op(name="lost").then(hs.lookup_node(MARKUP)).attempt()
    yield from hs.Session.replicate_(2, hs.run_(tick))
    return (yield from hs.run((hs.read_value(n) * 10, hs.constant(MARKUP))))


@pytest.mark.parametrize("each", [hs.no_op(), hs.initialized_variable([[1.0] * 50] * 50)], ids=["nodes", "variables"])
def test_a_page_for_a_thousand_steps_is_under_five_megabytes(each):
    steps = hs.trace(hs.Build.replicate_(1_000, each))
    assert len(steps) >= 1_000
    assert len(steps.to_html().encode()) < 5e6


def test_past_its_limit_a_page_says_what_it_left_out(monkeypatch):
    steps = hs.trace(twelve())
    assert "left out" not in steps.to_html()
    monkeypatch.setattr(page_module, "MAX_STEPS", 10)
    assert "left out 2 later steps" in steps.to_html() and "NoOp_10" not in steps.to_html()


def test_a_page_holds_the_functions_that_ran_and_not_the_rest_of_their_file():
    page = hs.trace(lesson()).to_html()
    assert "def lesson():" in page and "OFFLINE" not in page


def test_a_trace_is_saved_only_as_html(tmp_path):
    with pytest.raises(hs.FormatError, match=r"\.html"):
        hs.trace(hs.no_op()).save(tmp_path / "steps.svg")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("there is no Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, which must then log no error and ask for nothing but itself."""
    tab, complaints, requests = browser.new_page(), [], []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.on("request", lambda request: requests.append(request.url))
    file = tmp_path / "steps.html"

    def visit(html):
        file.write_text(html, encoding="utf-8")
        tab.goto(file.as_uri())
        return tab

    yield visit
    tab.close()
    assert (complaints, requests) == ([], [file.as_uri()])


def showing(tab, selector=".node"):
    script = (
        "all => all.filter(x => getComputedStyle(x).visibility == 'visible').map(x => x.firstElementChild.textContent)"
    )
    return sorted(tab.eval_on_selector_all(selector, script))


@pytest.mark.slow
def test_the_page_steps_both_ways_by_key_and_by_button(visit):
    steps = hs.trace(lesson())
    tab = visit(steps.to_html())
    seen = [(tab.inner_text("body"), showing(tab))]
    for step in steps.history:
        tab.keyboard.press("ArrowRight")
        assert tab.text_content("#note") == step.note
        assert tab.text_content(".line.current > :first-child") == str(step.line)
        if step.kind != "node":
            assert showing(tab) == sorted(step.state.rendered_node_defs)
        seen.append((tab.inner_text("body"), showing(tab)))
    for key, frame in [("ArrowRight", seen[-1]), *(("ArrowLeft", frame) for frame in [*seen[-2::-1], seen[0]])]:
        tab.keyboard.press(key)
        assert (tab.inner_text("body"), showing(tab)) == frame
    for button, at in [("#forward", 1), ("#forward", 2), ("#back", 1), ("#skip", 5)]:
        tab.click(button)
        assert (tab.inner_text("body"), showing(tab)) == seen[at]


@pytest.mark.slow
def test_the_page_shows_values_and_variables_and_markup_as_text(visit):
    tab = visit(hs.trace(lesson()).to_html())
    tab.keyboard.press("End")
    assert {"4", "10", "40"} <= set(tab.locator(".badge").all_text_contents())
    assert tab.text_content("#variables pre") == "4"
    assert '# </script><b id="x">&amp;' in tab.text_content("#code")
    assert MARKUP in tab.text_content("svg") and "</script><b id=" in tab.text_content("#rows pre")
    assert tab.locator("#x").count() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "action",
    [hs.Build.from_value(1), hs.with_name_scope("s", hs.Build.replicate_(300, hs.no_op()))],
    ids=["empty", "folded"],
)
def test_an_empty_trace_and_a_folded_one_step_to_their_end(visit, action):
    steps = hs.trace(action)
    tab = visit(steps.to_html())
    tab.keyboard.press("End")
    assert tab.text_content("#position") == f"{len(steps)} of {len(steps)} steps taken"
    assert showing(tab) == (["s/"] if steps else [])


@pytest.mark.slow
def test_the_page_works_inside_a_notebooks_output(visit):
    tab = visit('<meta charset="utf-8"><link rel="icon" href="data:,">' + hs.trace(lesson())._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.locator("#forward").click()
    assert frame.locator("#note").text_content().startswith("add n")
