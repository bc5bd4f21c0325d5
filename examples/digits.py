"""Trains a two-layer network on the handwritten digits that ship inside scikit-learn. Needs the `examples` extra."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from tqdm import trange

import tensorflow_hs as hs

PIXELS, HIDDEN, CLASSES = 64, 128, 10
EPOCHS, BATCH = 40, 32


class Digits(NamedTuple):
    images: NDArray[np.float32]
    labels: NDArray[np.int64]


def split_digits() -> tuple[Digits, Digits]:
    """Four fifths to train on, and every fifth digit to test with."""
    pixels, labels = load_digits(return_X_y=True)
    images, held = pixels.astype(np.float32) / 16, np.arange(len(labels)) % 5 == 0
    return Digits(images[~held], labels[~held]), Digits(images[held], labels[held])


def batches(digits: Digits, epoch: int) -> Iterator[Digits]:
    """Whole batches, in another order for each epoch."""
    order = np.random.default_rng(epoch).permutation(len(digits.labels))
    for chosen in order[len(order) % BATCH :].reshape(-1, BATCH):
        yield Digits(digits.images[chosen], digits.labels[chosen])


@dataclass(frozen=True)
class Model:
    images: hs.Value
    labels: hs.Value
    loss: hs.Tensor
    accuracy: hs.Tensor
    step: hs.ControlNode

    def feed(self, digits: Digits) -> dict[hs.Value, object]:
        return {self.images: digits.images, self.labels: digits.labels}


@hs.Build.do
def create_model() -> hs.BuildDo[Model]:
    """A pure description of the graph: nothing exists until a session runs this action."""
    images = yield from hs.placeholder([None, PIXELS], name="images")
    labels = yield from hs.placeholder([None], np.int64, name="labels")
    hidden = yield from hs.layers.dense(PIXELS, HIDDEN, hs.relu, name="hidden")
    output = yield from hs.layers.dense(HIDDEN, CLASSES, name="output")

    logits = output(hidden(images))
    loss = hs.reduce_mean(hs.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
    accuracy = hs.reduce_mean(hs.cast(hs.equal(hs.argmax(logits, axis=1), labels), np.float32))

    weights = yield from hs.trainable_variables(loss)
    step = yield from hs.minimize_with(hs.adam(0.003), loss, weights)
    return Model(images, labels, loss, accuracy, step)


@hs.Session.do
def train_and_test(training: Digits, held_out: Digits, log: hs.EventWriter | None) -> hs.SessionDo[float]:
    model = yield from create_model()
    if log:
        yield from log.log_graph(create_model())
        yield from hs.scalar_summary("loss", model.loss)
        yield from hs.scalar_summary("accuracy", model.accuracy)
        summaries = yield from hs.merge_all_summaries()

    for epoch in (progress := trange(EPOCHS, desc="training", unit="epoch")):
        for batch in batches(training, epoch):
            yield from hs.run_(model.step, model.feed(batch))
        loss = yield from hs.run(model.loss, model.feed(training))
        progress.set_postfix(loss=f"{loss:.4f}", refresh=False)
        if log:
            summary = yield from hs.run(summaries, model.feed(training))
            yield from log.log_summary(epoch, summary)

    return float((yield from hs.run(model.accuracy, model.feed(held_out))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", help="a folder to write a log for TensorBoard in (needs the `formats` extra)")
    logdir = parser.parse_args().logdir

    try:
        with hs.event_writer(logdir) if logdir else nullcontext() as log:
            accuracy = hs.run_session(train_and_test(*split_digits(), log), seed=0)
    except hs.Error as error:
        parser.exit(1, f"{error.message}\n")
    print(f"held-out accuracy: {accuracy:.3f}")


if __name__ == "__main__":
    main()
