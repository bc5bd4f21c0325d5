"""Trains a convolutional network on the digits, and draws those it finds hardest. Needs the `examples` extra."""

import numpy as np
from digits import BATCH, CLASSES, PIXELS, Digits, batches, split_digits
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pictures import draw_digits, picture_path
from tqdm import trange

import tensorflow_hs as hs

EPOCHS = 20


@hs.Session.do
def train_and_predict(training: Digits, unseen: NDArray[np.float32]) -> hs.SessionDo[NDArray[np.float32]]:
    """Gives the probability of each class, for each of the unseen images."""
    first = yield from hs.layers.conv2d(1, 16, 3, hs.relu, padding="SAME", name="first")
    second = yield from hs.layers.conv2d(16, 32, 3, padding="SAME", use_bias=False, name="second")
    norm = yield from hs.layers.batch_norm(32, momentum=0.9, name="norm")
    output = yield from hs.layers.dense(4 * 4 * 32, CLASSES, name="output")

    def convolved(images: hs.TensorLike) -> hs.Expr:
        return second(first(hs.reshape(images, [-1, 8, 8, 1])))

    def features(images: hs.TensorLike, training: bool) -> hs.Expr:
        pooled = hs.max_pool(hs.relu(norm(convolved(images), training)), ksize=2)
        return hs.reshape(pooled, [-1, 4 * 4 * 32])

    # Only training has dropout and the batch's own statistics. Prediction is another graph on the same layers.
    images = yield from hs.placeholder([BATCH, PIXELS])
    labels = yield from hs.placeholder([BATCH], np.int64)
    thinned = yield from hs.dropout(features(images, training=True), rate=0.3)
    loss = hs.reduce_mean(hs.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=output(thinned)))
    weights = yield from hs.trainable_variables(loss)
    step = yield from hs.minimize_with(hs.adam(0.003), loss, weights)
    track = yield from norm.update(convolved(images))

    for epoch in (progress := trange(EPOCHS, desc="training", unit="epoch")):
        for batch in batches(training, epoch):
            value, _, _ = yield from hs.run((loss, step, track), {images: batch.images, labels: batch.labels})
        progress.set_postfix(loss=f"{value:.4f}", refresh=False)
    return (yield from hs.run(hs.softmax(output(features(unseen, training=False)))))


def draw(held_out: Digits, chances: NDArray[np.float32]) -> Figure:
    hardest = np.argsort(chances[np.arange(len(chances)), held_out.labels])[:24]
    captions = [f"{held_out.labels[at]} read as {chances[at].argmax()}\n{chances[at].max():.0%} sure" for at in hardest]
    figure = Figure(figsize=(9, 5), layout="constrained")
    figure.suptitle(f"The hardest of {len(chances)} held-out digits")
    draw_digits(figure, held_out.images[hardest], 8, captions)
    return figure


def main() -> None:
    path = picture_path(__doc__, "convnet.png")
    training, held_out = split_digits()
    chances = hs.run_session(train_and_predict(training, held_out.images), seed=0)
    draw(held_out, chances).savefig(path)
    print(f"picture: {path}")
    print(f"held-out accuracy: {np.mean(chances.argmax(axis=1) == held_out.labels):.3f}")


if __name__ == "__main__":
    main()
