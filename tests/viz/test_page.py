"""The page of a trace, as text and in headless Chromium."""

import itertools
import json
import re
import shutil

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.viz import page as page_module
from tensorflow_hs.viz.text import brief

MARKUP = "</script><b id='x'>&amp;\"<!--"
AXES = [("left", "right"), ("top", "bottom")]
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


@hs.Session.do
def descent():
    w = yield from hs.initialized_variable(np.float32([-0.08889, -0.1778, -0.2667]), name="w")
    xs = yield from hs.placeholder([None], name="xs")
    terms = [hs.read_value(w) / n for n in (3, 7, 9, 11)]

    def step(total, x):
        return hs.cond(x > 0, lambda y: hs.sin(y, name="up"), hs.cos, total * x), None  # made

    y = yield from hs.render(hs.identity(hs.scan(step, hs.add_n(terms), xs)[0], name="y"))
    yield from hs.render(hs.exp(y, name="lost")).then(hs.lookup_node("nothing")).attempt()
    late = yield from hs.variable([], name="late")
    [slope] = yield from hs.gradients(y, [w])
    train = yield from hs.assign_add(w, -slope, name="train")
    yield from hs.run_(train, {xs: [1, -2, 3, 4]})  # first
    yield from hs.run(hs.read_value(late, name="early")).attempt()
    yield from hs.run(y, {xs: [2]})  # third
    return "the end"


@pytest.mark.parametrize("shape", [(3,), (6,), (2, 3), (3, 1), (1, 2, 2), (40,)])
def test_a_value_is_cut_only_between_elements(shape):
    array = -np.arange(1, np.prod(shape) + 1).reshape(shape) / 11.25
    elements = [f"{x:.4g}" for x in array.flat]
    for width in range(20, 70):
        text = brief(array, width)
        shown = re.findall(r"[-\d.]+", text)
        assert len(text) <= width and text.count("[") == text.count("]")
        assert shown == (elements[: len(shown)] if array.size <= 6 else [elements[-1], elements[0]])
        assert shown and ("…" in text) == (len(shown) < array.size)


@pytest.mark.slow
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
    tab, complaints, requests = browser.new_page(viewport={"width": 1024, "height": 768}), [], []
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
        if step.kind in ("build", "state", "knot"):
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


@pytest.fixture
def walk(visit):
    """The page of `descent`, and a function that goes to a step whose note holds some text."""
    steps = hs.trace(descent())
    tab = visit(steps.to_html())

    def go(note, skipping=0):
        at = [at for at, step in enumerate(steps.history, 1) if note in step.note][skipping]
        tab.evaluate(f"location.hash = {at}")
        tab.get_by_text(f"{at} of {len(steps.history)} steps taken").wait_for()

    return tab, steps.history, go


def bounds(tab, selector):
    return tab.eval_on_selector_all(selector, "all => all.map(x => x.getBoundingClientRect().toJSON())")


def is_inside(box, pane):
    return all(pane[a] <= box[a] and box[b] <= pane[b] for a, b in AXES)


def in_view(tab, selector):
    [pane], found = bounds(tab, "#graph"), bounds(tab, selector)
    return found and all(is_inside(box, pane) for box in found)


EACH_STEP = """count => Array.from({length: count}, () => {
    document.getElementById("forward").click();
    const bounds = (selector) => [...document.querySelectorAll(selector)].map(x => x.getBoundingClientRect().toJSON());
    const ran = document.querySelector(".node.ran");
    const own = ran && bounds(`#${ran.id}, #v${ran.id.slice(1)}`);
    return JSON.stringify([ran?.firstElementChild.textContent, own, bounds(".badge"), ...bounds("#graph")]);
})"""


@pytest.mark.slow
def test_no_badges_overlap_and_the_running_node_is_in_view_with_its_own(walk):
    tab, history, _ = walk
    assert bounds(tab, "svg")[0]["height"] > 768
    for step, seen in zip(history, tab.evaluate(EACH_STEP, len(history))):
        name, own, badges, pane = json.loads(seen)
        if step.ran:
            assert name == step.ran.name and len(own) >= 1 + bool(step.values)
            assert all(is_inside(box, pane) for box in own)
        for one, other in itertools.combinations(badges, 2):
            assert any(one[a] > other[b] or other[a] > one[b] for a, b in AXES)
    assert "[-0.08889, -0.1778, -0.2667]" in tab.text_content("svg")


@pytest.mark.slow
def test_the_address_follows_the_step_however_fast_and_a_new_one_moves_the_page(visit):
    tab = visit(hs.trace(twelve()).to_html())
    tab.keyboard.press("ArrowRight")
    assert tab.evaluate("location.hash") == "#1"
    tab.goto(tab.url.partition("#")[0] + "#7")
    tab.get_by_text("7 of 12").wait_for()
    assert tab.text_content("#note") == "add NoOp_6"
    tab.evaluate("for (let i = 0; i < 301; i++) document.getElementById(i % 2 ? 'back' : 'forward').click()")
    tab.keyboard.press("End")
    tab.wait_for_url("**#12")


@pytest.mark.slow
def test_the_graph_goes_to_the_subject_of_a_knot_a_rollback_or_a_run_and_marks_it(walk):
    tab, _, go = walk
    subjects = {"shared_name of late": "late", "after BuildError": "lost", "start run 1": "train"}
    for note, subject in {**subjects, "after RunError": "early", "start run 3": "y"}.items():
        go("add w")
        go(note)
        assert showing(tab, ".node.subject") == [subject] and in_view(tab, ".node.subject")
    assert "lost" not in showing(tab)


@pytest.mark.slow
def test_a_run_has_its_number_its_line_its_nodes_lines_and_its_result(walk):
    tab, history, go = walk
    for skipping, run, comment in [(0, "Run 1 ", "# first"), (-1, "Run 3 ", "# third")]:
        go("/up", skipping)
        assert tab.inner_text("#asked").startswith(run) and tab.inner_text("#asked").endswith(comment)
        assert tab.inner_text("#made").endswith("# made") and in_window(tab, "#asked, #made")
        assert not tab.inner_text("#results")
    tab.keyboard.press("End")
    fetched, result = tab.inner_text("#fetched"), tab.inner_text("#result")
    assert fetched.startswith("The result of run 3\ny") and result == "The result of the action\n'the end'"
    assert list(map(float, re.findall(r"-?0\.\d+", fetched))) == pytest.approx(history[-1].values["y"], rel=1e-3)
    assert showing(tab, ".node.result") == ["y"] and in_window(tab, "#fetched, #result")


def in_window(tab, selector):
    return all(0 <= box["top"] < box["bottom"] <= 768 for box in bounds(tab, selector))


@pytest.mark.slow
def test_in_a_loop_the_page_names_the_iteration_and_shows_only_its_values(walk):
    tab, _, go = walk
    go("/else/Cos")
    assert "the 2nd iteration of Scan" in tab.inner_text("#rows")
    assert "-2" in tab.locator(".badge").all_text_contents()
    assert any(name.endswith("/up") for name in showing(tab, ".node.waiting"))
    go("/up", 1)
    for _ in range(2):  # out of the branch, and out of the loop
        tab.keyboard.press("ArrowRight")
    assert "1 more iteration" in tab.inner_text("#rows")


@pytest.mark.slow
def test_one_can_zoom_by_button_key_and_wheel_and_drag(walk):
    tab, _, go = walk
    go("run train")
    tab.click("#whole")
    assert in_view(tab, "svg")
    widths = [bounds(tab, ".node.ran")[0]["width"]]
    for _ in range(3):
        for zoom_in in [lambda: tab.click("#larger"), lambda: tab.keyboard.press("+")]:
            zoom_in()
            assert in_view(tab, ".node.ran")
            widths.append(bounds(tab, ".node.ran")[0]["width"])
    assert widths == sorted(set(widths))
    scale = tab.text_content("#scale")
    tab.keyboard.press("ArrowLeft")
    assert tab.text_content("#scale") == scale
    [before] = bounds(tab, "svg")
    tab.mouse.move(600, 300)
    tab.mouse.down()
    tab.mouse.move(600, 340)
    tab.mouse.up()
    assert bounds(tab, "svg")[0]["top"] == pytest.approx(before["top"] + 40, abs=1)
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, 100)
    tab.locator("#scale", has_not_text=scale).wait_for()
    assert bounds(tab, "svg")[0]["width"] < before["width"]


@pytest.mark.slow
def test_the_page_works_inside_a_notebooks_output(visit):
    tab = visit('<meta charset="utf-8"><link rel="icon" href="data:,">' + hs.trace(lesson())._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.locator("#forward").click()
    assert frame.locator("#note").text_content().startswith("add n")
