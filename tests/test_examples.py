"""The examples run as a user runs them, and learn what they say they do."""

import math
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorflow_hs as hs
from tensorflow_hs import testing

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(tmp_path):
    def run(name, *arguments, fails=False):
        command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
        assert bool(done.returncode) == fails, done.stderr
        assert "Traceback" not in done.stderr
        assert "Warning" not in done.stderr
        return done

    return run


def figures(done):
    return [float(x) for x in re.findall(r": (\d+\.\d+)$", done.stdout, re.MULTILINE)]


def assert_drawn(path):
    pixels = pytest.importorskip("matplotlib.image").imread(path)
    assert (pixels[..., :3] < 0.9).mean() > 0.02


def test_the_counters_count_apart(example):
    assert example("counter").stdout.splitlines() == ["first: 1", "first: 2", "second: 1", "first: 3"]


@pytest.mark.slow
def test_the_regression_finds_its_line(example):
    assert example("regression").stdout == "y = 3.00 x + 8.00\n"


@pytest.fixture(scope="module")
def rewriting():
    return runpy.run_path(str(ROOT / "examples" / "rewrite.py"))


def test_the_simpler_formula_has_the_tighter_bounds(rewriting, capsys):
    rewriting["main"]()
    low, high = math.tanh(-1), 4 + math.tanh(2)
    assert capsys.readouterr().out.splitlines()[1:] == [
        f"  for x from -1 to 2, it is between {low - 2:.3f} and {high:.3f}",
        "simplified: (square(x) + tanh(x))",
        f"  for x from -1 to 2, it is between {low:.3f} and {high:.3f}",
    ]


@pytest.mark.slow
def test_the_simplifier_keeps_values_and_gradients(rewriting):
    testing.check_rewrite(rewriting["simplify"], ops=["Add", "Sub", "Mul", "Neg"], examples=100)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.data())
def test_an_interval_holds_every_value(rewriting, data):
    x = hs.eval_build(hs.placeholder([], np.float64))
    unary, binary = [hs.negative, hs.square, hs.tanh, hs.relu, hs.sigmoid, hs.sin], [hs.add, hs.subtract, hs.multiply]
    y = data.draw(
        st.recursive(
            st.sampled_from([x, x - 1, hs.constant(-1.5, np.float64)]),
            lambda parts: st.one_of(*[st.builds(f, *[parts] * (1 + (f in binary))) for f in unary + binary]),
            max_leaves=5,
        )
    )
    ends = sorted(data.draw(st.tuples(*[st.integers(-2, 2)] * 2)))
    low, high = rewriting["bounds"](y, {x: rewriting["Interval"](*ends)})
    values = hs.run_session(hs.run([hs.substitute(y, {x: at}) for at in np.linspace(*ends, 5)]))
    assert low - 1e-9 <= min(values) <= max(values) <= high + 1e-9


@pytest.mark.slow
def test_the_rates_of_the_equation_are_found_again(example, tmp_path):
    np.testing.assert_allclose(figures(example("ode")), [1.5, 1.0, 0.5, 1.2], rtol=0.05)
    assert_drawn(tmp_path / "ode.png")


@pytest.mark.slow
def test_digits_ends_with_its_accuracy(example):
    done = example("digits")
    assert re.fullmatch(r"held-out accuracy: 0\.\d{3}", done.stdout.splitlines()[-1])
    assert figures(done)[-1] >= 0.95
    assert "100%" in done.stderr


@pytest.mark.slow
@pytest.mark.oracle
def test_tensorboard_reads_the_log_of_digits(example, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    example("digits", "--logdir", "logs/first run")
    log = reader.EventAccumulator(str(tmp_path / "logs/first run")).Reload()
    losses = [event.value for event in log.Scalars("loss")]
    assert losses[-1] < losses[0] / 10
    assert "hidden/kernel" in [node.name for node in log.Graph().node]


@pytest.mark.slow
def test_a_path_that_will_not_do_is_refused_before_training(example, tmp_path):
    (tmp_path / "file").touch()
    for arguments in [
        ("digits", "--logdir", "file"),
        ("spiral", "--picture", "file/a.png"),
        ("gan", "--picture", "file"),
    ]:
        said = example(*arguments, fails=True).stderr
        assert "file" in said
        assert "training" not in said


@pytest.mark.slow
def test_the_spiral_is_untangled(example, tmp_path):
    assert figures(example("spiral"))[-1] >= 0.98
    assert_drawn(tmp_path / "spiral.png")


@pytest.mark.slow
def test_the_convnet_reads_the_held_out_digits(example, tmp_path):
    assert figures(example("convnet", "--picture", "new folder/hard.png"))[-1] >= 0.97
    assert_drawn(tmp_path / "new folder/hard.png")


@pytest.mark.slow
def test_the_autoencoder_beats_the_best_model_with_no_code(example, tmp_path):
    mean = (pytest.importorskip("sklearn.datasets").load_digits().data[::5] / 16).mean(0).clip(1e-9)
    entropy = -np.sum(mean * np.log(mean) + (1 - mean) * np.log1p(-mean))
    assert figures(example("autoencoder"))[-1] < entropy - 1.5
    assert_drawn(tmp_path / "autoencoder.png")


@pytest.mark.slow
def test_the_gan_finds_all_eight_clusters(example, tmp_path):
    emptiest, in_some = figures(example("gan"))
    assert emptiest > 0.03
    assert in_some > 0.5  # an even ring would have 0.38
    assert_drawn(tmp_path / "gan.png")
