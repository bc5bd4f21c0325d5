"""Teaches a small LSTM or transformer to write like a text, a character at a time.

Ctrl-C saves it, and the same command then goes on from there. Needs the `examples` and `checkpoints` extras.
"""

from __future__ import annotations

import argparse
import codecs
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import tensorflow_hs as hs

SIZE, HEADS, UNITS = 64, 4, 128
LENGTHS, BATCH_CHARACTERS = range(8, 49, 8), 768
WINDOW, SAMPLE, TEMPERATURE = 24, 120, 0.7
REPORTS = 4

Model = Callable[[hs.Tensor], hs.Tensor]
"""From characters `[batch, time]` to the logits of the one that follows each."""


@dataclass(frozen=True)
class Recurrent:
    characters: hs.layers.Embedding
    lstm: hs.layers.LSTM
    head: hs.layers.Dense

    def __call__(self, text: hs.Tensor) -> hs.Tensor:
        outputs, _ = self.lstm(self.characters(text))
        return self.head(outputs)


@hs.Build.do
def recurrent(letters: int) -> hs.BuildDo[Model]:
    characters = yield from hs.layers.embedding(letters, SIZE, initializer=lambda shape, _: hs.random_normal(shape))
    return Recurrent(characters, (yield from hs.layers.lstm(SIZE, UNITS)), (yield from hs.layers.dense(UNITS, letters)))


@dataclass(frozen=True)
class Block:
    norms: list[hs.layers.RMSNorm]
    attention: hs.layers.Attention
    widen: hs.layers.Dense
    narrow: hs.layers.Dense

    def __call__(self, x: hs.Tensor) -> hs.Tensor:
        x += self.attention(self.norms[0](x), causal=True)
        return x + self.narrow(self.widen(self.norms[1](x)))


@hs.Build.do
def block() -> hs.BuildDo[Block]:
    norms = yield from hs.Build.replicate(2, hs.layers.rms_norm(SIZE))
    attention = yield from hs.layers.attention(SIZE, HEADS)
    widen = yield from hs.layers.dense(SIZE, 2 * SIZE, hs.relu)
    return Block(norms, attention, widen, (yield from hs.layers.dense(2 * SIZE, SIZE)))


@dataclass(frozen=True)
class Transformer:
    characters: hs.layers.Embedding
    places: hs.layers.Embedding
    blocks: list[Block]
    norm: hs.layers.RMSNorm
    head: hs.layers.Dense

    def __call__(self, text: hs.Tensor) -> hs.Tensor:
        x: hs.Tensor = self.characters(text) + self.places(hs.range(hs.shape(text)[1]))
        for each in self.blocks:
            x = each(x)
        return self.head(self.norm(x))


@hs.Build.do
def transformer(letters: int) -> hs.BuildDo[Model]:
    characters = yield from hs.layers.embedding(letters, SIZE)
    places = yield from hs.layers.embedding(max(LENGTHS), SIZE)
    blocks = yield from hs.Build.replicate(2, block())
    norm = yield from hs.layers.rms_norm(SIZE)
    return Transformer(characters, places, blocks, norm, (yield from hs.layers.dense(SIZE, letters)))


MODELS = {"lstm": recurrent, "transformer": transformer}


@hs.Build.do
def learn(model: Model, optimizer: hs.Optimizer, count: hs.Variable, text: hs.Tensor) -> hs.BuildDo[hs.Tensor]:
    """One step. In a function's body, every write that is added runs."""
    loss = hs.reduce_mean(hs.sparse_softmax_cross_entropy_with_logits(labels=text[:, 1:], logits=model(text[:, :-1])))
    yield from optimizer.minimize(loss)
    yield from hs.assign_add(count, 1)
    return loss


def write(model: Model, start: hs.Tensor) -> hs.Build[hs.Tensor]:
    """Draws each character from the few before it."""

    @hs.Build.do
    def step(window: hs.Tensor, _: None) -> hs.BuildDo[tuple[hs.Tensor, hs.Tensor]]:
        drawn = yield from hs.random_categorical(model(window[None])[0, -1] / TEMPERATURE, dtype=np.int32)
        return hs.concat([window[1:], [drawn]]), drawn

    return hs.scan_m(step, start, length=SAMPLE).map(lambda result: result[1])


def batch(text: NDArray[np.int32], step: int) -> NDArray[np.int32]:
    """Pieces of the text, of a length that differs from step to step. A resumed run gets those that it would have."""
    chance = np.random.default_rng(step)
    length = chance.choice(LENGTHS)
    starts = chance.integers(len(text) - length, size=BATCH_CHARACTERS // length)
    return np.stack([text[start : start + length + 1] for start in starts])


def train(s: hs.OpenSession, kind: str, source: str, steps: int, checkpoint: Path) -> None:
    alphabet, numbers = np.unique([ord(letter) for letter in source], return_inverse=True)
    text = numbers.astype(np.int32)
    model = s.perform(MODELS[kind](len(alphabet)))
    count = s.perform(hs.initialized_variable(0, name="count"))
    learnt = s.perform(hs.initialized_variable(alphabet, name="alphabet"))
    rate = hs.schedules.cosine(0.01, steps, warmup=steps // 20)
    optimizer = s.perform(hs.optimizer(hs.with_clipping(1.0, hs.adamw(rate)), hs.variables_of(model)))
    if checkpoint.exists():
        s.perform(hs.restore(checkpoint))
        if not np.array_equal(s.run(learnt), alphabet):
            raise SystemExit(f"{checkpoint} was trained on other characters. Pass another --checkpoint.")
        print(f"resuming from step {s.run(count)} of {checkpoint}")

    step = s.function(lambda text: learn(model, optimizer, count, text), shapes=[(None, None)])
    sample = s.function(lambda start: write(model, start))

    def report() -> None:
        s.perform(hs.save(checkpoint))
        tqdm.write(f"step {s.run(count)}: {''.join(map(chr, alphabet[sample(text[:WINDOW])]))!r}")

    done, losses = int(s.run(count)), []
    try:
        with tqdm(range(done, steps), "training", steps, initial=min(done, steps), unit="step") as progress:
            for at in progress:
                if at > done and at % max(steps // REPORTS, 1) == 0:
                    report()
                losses.append(step(batch(text, at)))
                progress.set_postfix(loss=f"{np.mean(losses[-50:]):.3f}", refresh=False)
        report()
    except KeyboardInterrupt:
        s.perform(hs.save(checkpoint))
        print(f"saved step {s.run(count)} in {checkpoint}; run the same command to go on")
    else:
        if losses:
            print(f"loss for each character, over the last steps: {np.mean(losses[-50:]):.3f}")


def read(path: Path | None) -> str:
    """By default the manual; or, where this file has been copied away from it, the library's source."""
    if path is None:
        pages = [*Path(__file__).parents[1].glob("docs/*.md")] or [*Path(hs.__file__).parent.glob("*/*.py")]
        return "\n".join(map(read, sorted(pages)))
    wide = path.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return path.read_text("utf-16" if wide else "utf-8-sig")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="a text file to learn from; by default, the manual")
    parser.add_argument("--model", choices=MODELS, default="lstm")
    parser.add_argument("--steps", type=int, default=1000, help="how many steps to train for, in all")
    parser.add_argument("--checkpoint", type=Path, help="where to save it; by default, a file in the current folder")
    given = parser.parse_args()
    try:
        source = read(given.text)
    except OSError as error:
        parser.error(f"cannot read {given.text}: {error.strerror}")
    except UnicodeError:
        parser.error(f"{given.text} is not in UTF-8 or UTF-16: save it as UTF-8")
    if len(source) <= max(LENGTHS) or given.steps < 1:
        parser.error(f"it takes a text of more than {max(LENGTHS)} characters, and 1 step or more")

    checkpoint = given.checkpoint or Path(f"{given.text.stem if given.text else 'chars'}-{given.model}.safetensors")
    try:
        with hs.open_session(seed=0) as s:
            train(s, given.model, source, given.steps, checkpoint)
    except hs.Error as error:
        parser.exit(1, f"{error.message}\n")
    except KeyboardInterrupt:
        parser.exit(1, "stopped; the last checkpoint, if there is one, is whole\n")


if __name__ == "__main__":
    main()
