"""Loops, transformations and changing shapes, beside JAX and PyTorch where those are installed.

    python -m tests.benchmarks.jobs [JOB ...]

Each job is a function of arrays, written once in words that each system supplies. Each measurement has a process of its
own, with an empty cache of code. A fixed job is called for some seconds, and its time is the median call of the last
quarter. A ragged job has another length at each call, and its time is that of all the calls from the first; JAX would
compile for each length, and is left out. All systems must agree on the results.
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
from types import SimpleNamespace

import numpy as np

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def matrix(rows, columns):
    return noise(rows, columns) / np.float32(rows**0.5)


def labels(count):
    return np.eye(10, dtype=np.float32)[RANDOM.integers(10, size=count)]


def ode(say, weights, start):
    """The gradient through 1,000 steps of the classic Runge-Kutta method, with a small network for the slope."""

    def loss(weights):
        def advance(y, _):
            slopes = []
            for reach in (0, 0.005, 0.005, 0.01):
                slopes.append(say.tanh((y + reach * slopes[-1] if slopes else y) @ weights[0]) @ weights[1])
            return y + (slopes[0] + slopes[3] + (slopes[1] + slopes[2]) * 2.0) * (0.01 / 6), None

        last = say.scan(advance, start, None, length=1000)[0]
        return say.sum(last * last)

    return say.grad(loss)(weights)


def lstm_by_steps(say, weights, inputs, zeros):
    def advance(state, x):
        gates = say.split(x @ weights[0] + state[0] @ weights[1] + weights[2], 4, -1)
        memory = say.sigmoid(gates[0]) * say.tanh(gates[2]) + say.sigmoid(gates[1]) * state[1]
        output = say.tanh(memory) * say.sigmoid(gates[3])
        return (output, memory), output

    return say.scan(advance, (zeros, zeros), inputs)[1]


def lstm(say, weights, inputs, zeros):
    """The gradient of 64 units on a batch of 16. PyTorch uses its fused layer."""
    return say.grad(lambda weights: say.sum(say.tanh(say.lstm(say, weights, inputs, zeros))))(weights)


def solve(say, a, b):
    """Conjugate gradients on 128 unknowns, until the residual is small."""

    def advance(state):
        guess, residual, direction, error = state
        image = a @ direction
        reach = error / say.sum(image * direction)
        residual = residual - image * reach
        smaller = say.sum(residual * residual)
        return guess + direction * reach, residual, direction * (smaller / error) + residual, smaller

    return say.while_loop(lambda state: state[-1] > 1e-8, advance, (b - b, b, b, say.sum(b * b)))[:1]


def surprise(say, weights, x, y):
    return -say.sum(say.log_softmax(say.tanh(x @ weights[0]) @ weights[1]) * y)


def per_example(say, weights, xs, ys):
    """The sum of 128 examples' gradients, each clipped by itself."""

    def clipped(x, y):
        first, second = say.mappable_grad(lambda weights: surprise(say, weights, x, y))(weights)
        factor = say.rsqrt(say.sum(first * first) + say.sum(second * second) + 1.0)
        return first * factor, second * factor

    return [say.sum(each, 0) for each in say.vmap(clipped)(xs, ys)]


def hessian(say, flat, xs, ys):
    """By the 320 weights of a small classifier."""

    def loss(flat):
        return surprise(say, [say.reshape(flat[:160], (10, 16)), say.reshape(flat[160:], (16, 10))], xs, ys)

    return [say.hessian(loss)(flat)]


def transformer(say, blocks, texts):
    """The gradient of two blocks of width 128 with four heads, on 8 texts."""

    def normalised(x):
        centred = x - say.row_mean(x)
        return centred * say.rsqrt(say.row_mean(centred * centred) + 1e-5)

    def heads(x):
        return say.transpose(say.reshape(x, (8, -1, 4, 32)), (0, 2, 1, 3))

    def loss(blocks):
        x = texts
        for attend, mix, widen, narrow in (blocks[:4], blocks[4:]):
            queries, keys, values = map(heads, say.split(normalised(x) @ attend, 3, -1))
            chances = say.softmax(queries @ say.transpose(keys, (0, 1, 3, 2)) * 32**-0.5)
            x = x + say.reshape(say.transpose(chances @ values, (0, 2, 1, 3)), (8, -1, 128)) @ mix
            x = x + say.gelu(normalised(x) @ widen) @ narrow
        return say.sum(say.tanh(x))

    return say.grad(loss)(blocks)


CELL = [matrix(32, 256), matrix(64, 256), noise(256) / 16]
BLOCKS = [matrix(*shape) for shape in [(128, 384), (128, 128), (128, 512), (512, 128)] * 2]
SERIES, ZEROS, TEXTS, FACTOR = noise(100, 16, 32), np.zeros((16, 64), np.float32), noise(8, 96, 128), matrix(128, 128)
LENGTHS = RANDOM.integers(8, 97, 600)
JOBS = {  # the function, the arguments of each call, and the shapes that it is told of
    "ode": (ode, [([matrix(8, 32), matrix(32, 8)], noise(4, 8) * 0.3)], None),
    "lstm": (lstm, [(CELL, SERIES, ZEROS)], None),
    "solve": (solve, [(FACTOR @ FACTOR.T + np.eye(128, dtype=np.float32) * 0.02, noise(128, 1))], None),
    "per_example": (per_example, [([matrix(64, 64), matrix(64, 10)], noise(128, 64), labels(128))], None),
    "hessian": (hessian, [(noise(320) * 0.3, noise(32, 10), labels(32))], None),
    "transformer": (transformer, [(BLOCKS, TEXTS[:, :64].copy())], None),
    "ragged_lstm": (lstm, [(CELL, SERIES[:n], ZEROS) for n in np.tile(LENGTHS, 3)], [None, [None, 16, 32], None]),
    "ragged_transformer": (transformer, [(BLOCKS, TEXTS[:, :n]) for n in LENGTHS], [None, [8, None, 128]]),
}


def words(module, names, **others):
    return SimpleNamespace(**{name: getattr(module, name) for name in names.split()}, **others)


def ours(job, shapes):
    hs = importlib.import_module("tensorflow_hs")
    say = words(
        hs,
        "tanh sigmoid rsqrt gelu softmax log_softmax reshape split transpose scan while_loop grad vmap hessian",
        sum=hs.reduce_sum,
        row_mean=lambda x: hs.reduce_mean(x, -1, keepdims=True),
        mappable_grad=hs.grad,
        lstm=lstm_by_steps,
    )
    return hs.function(lambda *arrays: job(say, *arrays), shapes=shapes)


def jax(job, _):
    jax = importlib.import_module("jax")
    say = words(
        jax.numpy,
        "tanh sum reshape split transpose",
        **vars(words(jax, "grad vmap hessian", mappable_grad=jax.grad)),
        **vars(words(jax.lax, "rsqrt scan while_loop")),
        **vars(words(jax.nn, "sigmoid softmax log_softmax")),
        gelu=lambda x: jax.nn.gelu(x, approximate=False),
        row_mean=lambda x: x.mean(-1, keepdims=True),
        lstm=lstm_by_steps,
    )
    compiled = jax.jit(lambda *arrays: job(say, *arrays))
    return lambda *arrays: list(map(np.asarray, compiled(*arrays)))


def torch(job, _):
    torch = importlib.import_module("torch")

    def repeat(advance, state, _, length):
        for _ in range(length):
            state = advance(state, None)[0]
        return state, None

    def while_loop(going, advance, state):
        while going(state):
            state = advance(state)
        return state

    def grad(loss):
        def slopes(weights):
            leaves = [each.detach().requires_grad_() for each in weights]
            return torch.autograd.grad(loss(leaves), leaves)

        return slopes

    def fused(_, weights, inputs, zeros):
        flat = [weights[0].T, weights[1].T, weights[2], torch.zeros(256)]
        return torch.lstm(inputs, (zeros[None],) * 2, flat, True, 1, 0.0, True, False, False)[0]

    say = words(
        torch,
        "tanh rsqrt sum reshape",
        **vars(words(torch.func, "vmap hessian", mappable_grad=torch.func.grad)),
        gelu=torch.nn.functional.gelu,
        softmax=lambda x: torch.softmax(x, -1),
        log_softmax=lambda x: torch.log_softmax(x, -1),
        row_mean=lambda x: x.mean(-1, keepdim=True),
        split=torch.chunk,
        transpose=torch.permute,
        scan=repeat,
        while_loop=while_loop,
        grad=grad,
        lstm=fused,
    )

    def convert(x):
        return list(map(convert, x)) if isinstance(x, list) else torch.from_numpy(x)

    return lambda *arrays: [each.numpy() for each in job(say, *convert(list(arrays)))]


SYSTEMS = {"ours": ours, "jax": jax, "torch": torch}


def measure(system, name, seconds):
    job, calls, shapes = JOBS[name]
    function = SYSTEMS[system](job, shapes)
    clock = [time.perf_counter()]
    while len(clock) <= len(calls) or (not shapes and clock[-1] - clock[1] < seconds):
        results = function(*calls[(len(clock) - 1) % len(calls)])
        clock.append(time.perf_counter())
    times = np.diff(clock)
    return {
        "seconds": times.sum() if shapes else statistics.median(times[np.array(clock[1:]) >= clock[-1] - seconds / 4]),
        "first": times[0],
        "longest": times[1:].max(),
        "sizes": [float(abs(each).sum()) for each in results],
    }


def in_a_process(system, name, seconds):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __spec__.name, name, "--inside", system, "--seconds", str(seconds)]
        done = subprocess.run(command, env=os.environ | {"TENSORFLOW_HS_CACHE": cache}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed in {system}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--seconds", type=float, default=4, help="for each measurement of a fixed job")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    if options.inside:
        print(json.dumps(measure(options.inside, options.jobs[0], options.seconds)))
        return
    print("| ms | auto | JAX | PyTorch | best peer / auto | first result | JAX's first | longest later call |")
    print("| --- " * 8 + "|")
    for name in options.jobs or JOBS:
        peers = [peer for peer in ("jax", "torch")[bool(JOBS[name][2]) :] if importlib.util.find_spec(peer)]
        rows = {system: in_a_process(system, name, options.seconds) for system in ["ours", *peers]}
        if not all(np.allclose(row["sizes"], rows["ours"]["sizes"], rtol=5e-3, atol=0) for row in rows.values()):
            sys.exit(f"The systems disagree on {name}: {rows}")

        def shown(system, field, rows=rows):
            time = rows[system][field] * 1e3 if system in rows else None
            return "" if time is None else f"{time:,.0f}" if time >= 100 else f"{time:.3g}"

        lead = f"{min(rows[peer]['seconds'] for peer in peers) / rows['ours']['seconds']:.2f}" if peers else ""
        waits = [shown("ours", "first"), shown("jax", "first"), shown("ours", "longest")]
        print("|", " | ".join([name, *(shown(system, "seconds") for system in SYSTEMS), lead, *waits]), "|", flush=True)


if __name__ == "__main__":
    main()
