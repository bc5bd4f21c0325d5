"""A Wasserstein GAN with gradient penalty, which learns a ring of eight clusters. Needs the `examples` extra.

The critic's loss has a gradient inside it, so training it takes a second derivative.
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pictures import picture_path
from tqdm import trange

import tensorflow_hs as hs

NOISE, HIDDEN, BATCH = 4, 64, 256
ROUNDS, CRITIC_STEPS, PENALTY = 3000, 5, 0.1
ANGLES = np.arange(8) * np.pi / 4
CENTRES, SPREAD = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1).astype(np.float32), 0.05


@hs.Build.do
def real_points(count: int) -> hs.BuildDo[hs.Value]:
    cluster = yield from hs.random_uniform([count], maxval=len(CENTRES), dtype=np.int32)
    return (yield from hs.random_normal([count, 2], hs.gather(CENTRES, cluster), SPREAD))


@hs.Build.do
def network(inputs: int, outputs: int) -> hs.BuildDo[hs.layers.Layer]:
    a = yield from hs.layers.dense(inputs, HIDDEN, hs.leaky_relu, initializer=hs.he_normal)
    b = yield from hs.layers.dense(HIDDEN, HIDDEN, hs.leaky_relu, initializer=hs.he_normal)
    c = yield from hs.layers.dense(HIDDEN, outputs)
    return hs.layers.Layer(lambda x: c(b(a(x))), a.variables + b.variables + c.variables)


@dataclass(frozen=True)
class Game:
    generator: hs.layers.Layer
    distance: hs.Tensor
    """How far the critic finds the fake points from the real ones."""
    train_critic: hs.ControlNode
    train_generator: hs.ControlNode


@hs.Build.do
def create_game() -> hs.BuildDo[Game]:
    generator = yield from network(NOISE, 2)
    critic = yield from network(2, 1)
    real = yield from real_points(BATCH)
    fake = yield from hs.random_normal([BATCH, NOISE]).map(generator)
    distance = hs.reduce_mean(critic(real)) - hs.reduce_mean(critic(fake))

    # That is a distance only while the critic's slope is at most 1, so the slope is held to 1 between real and fake.
    share = yield from hs.random_uniform([BATCH, 1])
    between = yield from hs.render(real + share * (fake - real))
    [slope] = yield from hs.gradients(critic(between), [between])
    penalty = hs.reduce_mean(hs.square(hs.sqrt(hs.reduce_sum(hs.square(slope), axis=1) + 1e-12) - 1))

    # The rate is a tensor, which falls to 0 as the rounds go by.
    rounds = yield from hs.initialized_variable(0.0)
    count = yield from hs.assign_add(rounds, 1)
    adam = hs.adam(0.002 * (1 - hs.read_value(rounds) / ROUNDS), beta1=0.5, beta2=0.9)
    train_critic = yield from hs.minimize_with(adam, PENALTY * penalty - distance, critic.variables)
    train_generator = yield from hs.minimize_with(adam, -hs.reduce_mean(critic(fake)), generator.variables)
    return Game(generator, distance, train_critic, (yield from hs.group([train_generator, count])))


@hs.Session.do
def train_and_sample(count: int) -> hs.SessionDo[tuple[NDArray[np.float32], NDArray[np.float32]]]:
    game = yield from create_game()
    for _ in (progress := trange(ROUNDS, desc="training", unit="round")):
        yield from hs.Session.replicate_(CRITIC_STEPS, hs.run_(game.train_critic))
        distance, _ = yield from hs.run((game.distance, game.train_generator))
        progress.set_postfix(distance=f"{distance:.3f}", refresh=False)
    real = yield from real_points(count)
    noise = yield from hs.random_normal([count, NOISE])
    return (yield from hs.run((real, game.generator(noise))))


def draw(real: NDArray[np.float32], fake: NDArray[np.float32]) -> Figure:
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    for axes, points, title in zip(figure.subplots(1, 2, squeeze=False)[0], [real, fake], ["Real", "Generated"]):
        axes.scatter(*points.T, s=4, alpha=0.5)
        axes.set(title=title, xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal")
    return figure


def main() -> None:
    path = picture_path(__doc__, "gan.png")
    real, fake = hs.run_session(train_and_sample(2000), seed=0)
    draw(real, fake).savefig(path)
    shares = np.mean(np.linalg.norm(fake[:, None] - CENTRES, axis=-1) < 3 * SPREAD, axis=0)
    print(f"picture: {path}")
    print(f"share of the generated points in the emptiest cluster: {shares.min():.3f}")
    print(f"share of the generated points in some cluster: {shares.sum():.3f}")


if __name__ == "__main__":
    main()
