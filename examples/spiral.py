"""Tells the three arms of a spiral apart, and draws the regions that it has learned. Needs the `examples` extra."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pictures import picture_path
from tqdm import trange

import tensorflow_hs as hs

ARMS, STEPS = 3, 1500
TICKS = np.linspace(-1.1, 1.1, 300)


class Points(NamedTuple):
    places: NDArray[np.float32]
    arms: NDArray[np.int64]


def spiral(count: int, seed: int) -> Points:
    random = np.random.default_rng(seed)
    arms, radius = np.arange(count) % ARMS, random.uniform(0.05, 1, count)
    angle = 2 * np.pi * arms / ARMS + 7 * radius + random.normal(0, 0.25, count)
    return Points(np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype(np.float32), arms)


@hs.Session.do
def learn(training: Points) -> hs.SessionDo[hs.layers.Layer]:
    """Gives the trained network: a function that can be applied to any points."""
    first = yield from hs.layers.dense(2, 32, hs.tanh)
    second = yield from hs.layers.dense(32, 32, hs.tanh)
    last = yield from hs.layers.dense(32, ARMS)
    network = hs.layers.Layer(lambda x: last(second(first(x))), first.variables + second.variables + last.variables)

    logits = network(training.places)
    loss = hs.reduce_mean(hs.sparse_softmax_cross_entropy_with_logits(labels=training.arms, logits=logits))
    step = yield from hs.minimize_with(hs.adamw(0.01, weight_decay=0.1), loss, network.variables)
    for _ in (progress := trange(STEPS, desc="training", unit="step")):
        value, _ = yield from hs.run((loss, step))
        progress.set_postfix(loss=f"{value:.4f}", refresh=False)
    return network


def draw(held_out: Points, regions: NDArray[np.int64]) -> Figure:
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes, colours = figure.subplots(), ListedColormap(["#0072b2", "#e69f00", "#009e73"])
    axes.imshow(regions, colours, alpha=0.25, origin="lower", extent=(TICKS[0], TICKS[-1], TICKS[0], TICKS[-1]))
    axes.scatter(*held_out.places.T, c=held_out.arms, cmap=colours, s=14)
    axes.set_title("Held-out points, over the arm that the network predicts")
    return figure


def main() -> None:
    path = picture_path(__doc__, "spiral.png")
    training, held_out = spiral(900, seed=0), spiral(600, seed=1)
    grid = np.stack(np.meshgrid(TICKS, TICKS), axis=-1).astype(np.float32)
    with hs.open_session(seed=0) as session:
        network = session.perform(learn(training))
        guesses, regions = session.run([hs.argmax(network(places), axis=-1) for places in (held_out.places, grid)])
    draw(held_out, regions).savefig(path)
    print(f"picture: {path}")
    print(f"held-out accuracy: {np.mean(guesses == held_out.arms):.3f}")


if __name__ == "__main__":
    main()
