"""Times the same models in tensorflow_hs and in those of TensorFlow, JAX and PyTorch that are installed.

    python tests/benchmarks/peers.py [MODEL ...]

Each model in each system gets a process of its own and an empty code cache. The figure is the median time of a call,
after warming up. The run fails if the systems disagree on a model's loss after three steps.
"""

import argparse
import importlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

RATE = 1e-3
RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def weight(*shape):
    return noise(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5)


def classes(count):
    return np.float32(RANDOM.integers(10, size=(count, 1)) == np.arange(10))


@dataclass
class Model:
    """`loss(words, *weights, *data)`, where `words` are a system's own functions. With no optimiser it is only run."""

    loss: Callable
    weights: list
    data: list
    optimiser: str | None = "sgd"


def line():
    x = noise(100)
    return Model(lambda w, a, b, x, y: w.sum(w.square(a * x + b - y)), [noise(), noise()], [x, 2 * x - 1])


def dense(batch, *widths):
    def loss(w, *arguments):
        *weights, h, labels = arguments
        for at in range(0, len(weights), 2):
            h = (w.relu(h) if at else h) @ weights[at] + weights[at + 1]
        return w.cross_entropy(h, labels)

    weights = [each for a, b in pairwise(widths) for each in (weight(a, b), np.zeros(b, np.float32))]
    return Model(loss, weights, [noise(batch, widths[0]), classes(batch)], "adam")


def convolutional(batch=32, side=28, channels=(1, 16, 32), window=3):
    def loss(w, first, second, last, h, labels):
        for filters in first, second:
            h = w.halve(w.relu(w.convolve(h, filters)))
        return w.cross_entropy(w.reshape(h, (batch, -1)) @ last, labels)

    weights = [*(weight(window, window, *pair) for pair in pairwise(channels)), weight(side**2 // 16 * channels[2], 10)]
    return Model(loss, weights, [noise(batch, side, side, channels[0]), classes(batch)])


def attention():
    def loss(w, query, key, value, last, h, labels):
        h = h + w.softmax((h @ query) @ w.turn(h @ key) / 8) @ (h @ value)
        return w.cross_entropy(w.reshape(h, (16, -1)) @ last, labels)

    return Model(loss, [*(weight(64, 64) for _ in range(3)), weight(64 * 64, 10)], [noise(16, 64, 64), classes(16)])


def recurrent(steps=50):
    def loss(w, entry, memory, bias, last, sequence, labels):
        h = w.tanh(sequence[0] @ entry)
        for step in range(1, steps):
            h = w.tanh(sequence[step] @ entry + h @ memory + bias)
        return w.cross_entropy(h @ last, labels)

    return Model(loss, [weight(8, 32), weight(32, 32), noise(32), weight(32, 10)], [noise(steps, 16, 8), classes(16)])


def long_chain(size=4_000_000):
    return Model(lambda w, x: w.sum(w.tanh(x) * w.square(1 - x / 4) + x * w.relu(x)), [], [noise(size)], None)


MODELS = {
    "line": line,
    "mlp": lambda: dense(100, 784, 500, 10),
    "deep": lambda: dense(64, 256, 256, 256, 256, 256, 10),
    "wide": lambda: dense(512, 1024, 1024, 10),
    "convnet": convolutional,
    "convnet5": lambda: convolutional(16, 32, (3, 24, 50), 5),
    "attention": attention,
    "rnn": recurrent,
    "chain": long_chain,
}


# A system turns a model into two functions: one that takes a step, and one that gives the loss.
def ours(model, engine="auto", **options):
    hs = importlib.import_module("tensorflow_hs")
    words = SimpleNamespace(
        **{name: getattr(hs, name) for name in ("square", "relu", "tanh", "reshape", "softmax")},
        sum=hs.reduce_sum,
        turn=hs.matrix_transpose,
        convolve=lambda x, filters: hs.conv2d(x, filters, strides=1, padding="SAME"),
        halve=lambda x: hs.max_pool(x, ksize=2, strides=2, padding="VALID"),
        cross_entropy=lambda z, y: hs.reduce_mean(hs.softmax_cross_entropy_with_logits(labels=y, logits=z)),
    )
    opened = hs.open_session(engine=engine, **options)
    session = opened.__enter__()
    variables = [session.perform(hs.initialized_variable(each)) for each in model.weights]
    feeds = {session.perform(hs.placeholder(each.shape)): each for each in model.data}
    step = loss = session.perform(hs.render(model.loss(words, *map(hs.read_value, variables), *feeds)))
    if model.optimiser:
        minimizer = {"sgd": hs.gradient_descent, "adam": hs.adam}[model.optimiser](RATE)
        step = session.perform(hs.minimize_with(minimizer, loss, variables))
    return lambda _keeps_it_open=opened: session.run(step, feeds), lambda: session.run(loss, feeds)


def numpy_only(model):
    sys.modules["llvmlite"] = None
    return ours(model)


def tensorflow(model):
    tf = importlib.import_module("tensorflow.compat.v1")
    tf.disable_eager_execution()
    words = SimpleNamespace(
        **{name: getattr(tf, name) for name in ("square", "tanh", "reshape")},
        sum=tf.reduce_sum,
        relu=tf.nn.relu,
        softmax=tf.nn.softmax,
        turn=tf.linalg.matrix_transpose,
        convolve=lambda x, filters: tf.nn.conv2d(x, filters, 1, "SAME"),
        halve=lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"),
        cross_entropy=lambda z, y: tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits_v2(y, z)),
    )
    feeds = {tf.placeholder(tf.float32, each.shape): each for each in model.data}
    step = loss = model.loss(words, *map(tf.Variable, model.weights), *feeds)
    if model.optimiser:
        optimisers = {"sgd": tf.train.GradientDescentOptimizer, "adam": tf.train.AdamOptimizer}
        step = optimisers[model.optimiser](RATE).minimize(loss)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return lambda: session.run(step, feeds), lambda: session.run(loss, feeds)


def jax(model):
    jax = importlib.import_module("jax")
    jnp, lax = jax.numpy, jax.lax
    words = SimpleNamespace(
        **{name: getattr(jnp, name) for name in ("sum", "square", "tanh", "reshape")},
        relu=jax.nn.relu,
        softmax=jax.nn.softmax,
        turn=jnp.matrix_transpose,
        convolve=lambda x, k: lax.conv_general_dilated(x, k, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")),
        halve=lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
        cross_entropy=lambda z, y: -(y * jax.nn.log_softmax(z)).sum() / len(y),
    )
    loss, data = jax.jit(lambda weights, data: model.loss(words, *weights, *data)), jax.device_put(model.data)

    def descend(slot, gradient):
        if model.optimiser == "sgd":
            return {"weight": slot["weight"] - RATE * gradient}
        count, mean, square = slot["count"] + 1, slot["mean"], slot["square"]
        mean, square = mean + 0.1 * (gradient - mean), square + 0.001 * (gradient**2 - square)
        change = RATE * (1 - 0.999**count) ** 0.5 / (1 - 0.9**count) * mean / (jnp.sqrt(square) + 1e-8)
        return {"weight": slot["weight"] - change, "count": count, "mean": mean, "square": square}

    def weights_of(slots):
        return [slot["weight"] for slot in slots]

    update = jax.jit(lambda s, data: list(map(descend, s, jax.grad(loss)(weights_of(s), data))), donate_argnums=0)
    slots = [{"weight": x, "count": np.float32(0), "mean": x * 0, "square": x * 0} for x in model.weights]

    def step():
        slots[:] = update(slots, data)
        slots[0]["weight"].block_until_ready()

    def evaluate():
        return float(loss(weights_of(slots), data))

    return step if model.optimiser else evaluate, evaluate


def torch(model):
    torch = importlib.import_module("torch")
    nn = torch.nn.functional
    words = SimpleNamespace(
        **{name: getattr(torch, name) for name in ("sum", "square", "relu", "tanh", "reshape")},
        softmax=lambda x: x.softmax(-1),
        turn=lambda x: x.mT,
        convolve=lambda x, k: nn.conv2d(x.movedim(3, 1), k.permute(3, 2, 0, 1), padding="same").movedim(1, 3),
        halve=lambda x: nn.max_pool2d(x.movedim(3, 1), 2).movedim(1, 3),
        cross_entropy=nn.cross_entropy,
    )
    weights, data = [torch.tensor(x, requires_grad=True) for x in model.weights], list(map(torch.tensor, model.data))

    def evaluate():
        return model.loss(words, *weights, *data).item()

    if not model.optimiser:
        return evaluate, evaluate
    optimiser = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[model.optimiser](weights, RATE, fused=True)

    def step():
        optimiser.zero_grad()
        model.loss(words, *weights, *data).backward()
        optimiser.step()

    return step, evaluate


OURS = {"auto": ours, "numpy only": numpy_only, "reference": lambda model: ours(model, "reference")}
PEERS = {"tensorflow": tensorflow, "jax": jax, "torch": torch}


def measure(system, name, seconds):
    """The time of a call at the end, and the moment of the last long pause before it, which is a compilation."""
    step, loss = (OURS | PEERS)[system](MODELS[name]())
    for _ in range(3):
        step()
    found, clock = float(loss()), [time.perf_counter()]
    while clock[-1] - clock[0] < seconds or len(clock) < 10:
        step()
        clock.append(time.perf_counter())
    times = np.diff(clock)
    return {
        "loss": found,
        "seconds": statistics.median(times[np.array(clock[1:]) >= clock[-1] - seconds / 4]),
        "hot": clock[times.argmax() + 1] - clock[0],
    }


def in_a_process(system, name, seconds):
    with tempfile.TemporaryDirectory() as cache:
        settings = {"TENSORFLOW_HS_CACHE": cache, "PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, __file__, name, "--inside", system, "--seconds", str(seconds)]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed in {system}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--seconds", type=float, default=4, help="for each measurement, of which a quarter counts")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no such model: {', '.join(unknown)}")
    if options.inside:
        print(json.dumps(measure(options.inside, options.models[0], options.seconds)))
        return
    peers = [peer for peer in PEERS if not options.alone and importlib.util.find_spec(peer)]
    print("| ms a call |", " | ".join([*OURS, *peers]), "| best peer / auto | hot after, s |")
    print("| --- " * (len(OURS) + len(peers) + 3) + "|")
    for name in options.models or MODELS:
        rows = {system: in_a_process(system, name, options.seconds) for system in [*OURS, *peers]}
        losses = {system: row["loss"] for system, row in rows.items()}
        if not np.allclose(list(losses.values()), losses["reference"], rtol=5e-3, atol=0):
            sys.exit(f"The systems disagree on {name}: {losses}")
        lead = f"{min(rows[peer]['seconds'] for peer in peers) / rows['auto']['seconds']:.2f}" if peers else ""
        times = " | ".join(f"{row['seconds'] * 1e3:.3g}" for row in rows.values())
        print(f"| {name} | {times} | {lead} | {rows['auto']['hot']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
