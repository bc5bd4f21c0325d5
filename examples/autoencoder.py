"""A variational autoencoder, which lays the digits out on a plane and draws new ones. Needs the `examples` extra."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from digits import PIXELS, Digits, batches, split_digits
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pictures import draw_digits, picture_path
from tqdm import trange

import tensorflow_hs as hs

HIDDEN, LATENT, EPOCHS, SIDE = 128, 2, 150, 10


@dataclass(frozen=True)
class Autoencoder:
    images: hs.Value
    centre: hs.Tensor
    """Where on the plane each image belongs."""
    code: hs.Value
    """A random point near that. Feeding it cuts the encoder off, which is how new digits are drawn."""
    decoded: hs.Tensor
    loss: hs.Tensor
    step: hs.ControlNode


@hs.Build.do
def create_autoencoder() -> hs.BuildDo[Autoencoder]:
    images = yield from hs.placeholder([None, PIXELS], name="images")
    encoder = yield from hs.layers.dense(PIXELS, HIDDEN, hs.elu, name="encoder")
    to_code = yield from hs.layers.dense(HIDDEN, 2 * LATENT, name="to_code")
    decoder = yield from hs.layers.dense(LATENT, HIDDEN, hs.relu, name="decoder")
    to_pixels = yield from hs.layers.dense(HIDDEN, PIXELS, name="to_pixels")

    centre, log_spread = hs.split(to_code(encoder(images)), 2, axis=1)
    code = yield from hs.random_normal(hs.shape(centre), centre, hs.exp(log_spread))  # gradients flow to both
    logits = to_pixels(decoder(code))

    misfit = hs.reduce_sum(hs.sigmoid_cross_entropy_with_logits(labels=images, logits=logits), axis=1)
    divergence = hs.reduce_sum((hs.square(centre) + hs.exp(2 * log_spread) - 1) / 2 - log_spread, axis=1)
    loss = hs.reduce_mean(misfit + divergence)  # the evidence lower bound, negated

    weights = yield from hs.trainable_variables(loss)
    step = yield from hs.minimize_with(hs.adam(0.002), loss, weights)
    return Autoencoder(images, centre, code, hs.sigmoid(logits), loss, step)


@hs.Session.do
def train(model: Autoencoder, training: Digits) -> hs.SessionDo[None]:
    for epoch in (progress := trange(EPOCHS, desc="training", unit="epoch")):
        for batch in batches(training, epoch):
            loss, _ = yield from hs.run((model.loss, model.step), {model.images: batch.images})
        progress.set_postfix(loss=f"{loss:.2f}", refresh=False)


def draw(centres: NDArray[np.float32], labels: NDArray[np.int64], dreamt: NDArray[np.float32]) -> Figure:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    left.suptitle("Where the encoder puts the held-out digits")
    axes = left.subplots()
    for digit in range(10):
        axes.scatter(*centres[labels == digit].T, marker=f"${digit}$", s=50, linewidths=0.3)
    right.suptitle("What the decoder makes of the plane")
    draw_digits(right, dreamt, SIDE)
    return figure


def main() -> None:
    path = picture_path(__doc__, "autoencoder.png")
    training, held_out = split_digits()
    ticks = [NormalDist().inv_cdf((at + 0.5) / SIDE) for at in range(SIDE)]
    with hs.open_session(seed=0) as session:
        model = session.perform(create_autoencoder())
        session.perform(train(model, training))
        centres, loss = session.run((model.centre, model.loss), {model.images: held_out.images})
        dreamt = session.run(model.decoded, {model.code: [[x, y] for y in reversed(ticks) for x in ticks]})
    draw(centres, held_out.labels, dreamt).savefig(path)
    print(f"picture: {path}")
    print(f"held-out loss, in nats for each digit: {loss:.2f}")


if __name__ == "__main__":
    main()
