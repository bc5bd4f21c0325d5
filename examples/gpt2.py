"""Continues a text with a published GPT-2, which it fetches the first time. Needs the `gpt2` extra.

The whole of generation is one run: a loop in the graph, which carries the keys and values of the tokens so far.
"""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import tensorflow_hs as hs

FILES = ["config.json", "tokenizer.json", "model.safetensors"]
STANDARD = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "tie_word_embeddings": True,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}
"""The settings that this file takes for granted."""

Cache = tuple[hs.Tensor, hs.Tensor]
"""One block's keys and values, each `[heads, places, depth]`."""


@dataclass(frozen=True)
class Block:
    first_norm: hs.layers.LayerNorm
    project: hs.layers.Dense
    merge: hs.layers.Dense
    second_norm: hs.layers.LayerNorm
    widen: hs.layers.Dense
    narrow: hs.layers.Dense
    heads: int
    depth: int

    def __call__(self, x: hs.Tensor, places: hs.Tensor, cache: Cache) -> tuple[hs.Tensor, Cache]:
        projected = hs.reshape(self.project(self.first_norm(x)), [-1, 3, self.heads, self.depth])
        queries, *news = hs.transpose(projected, [1, 2, 0, 3])
        keys, values = (hs.dynamic_update_slice(old, new, [0, places[0], 0]) for old, new in zip(cache, news))
        scores = hs.matmul(queries, keys, transpose_b=True) / math.sqrt(self.depth)
        shares = hs.softmax(hs.where(hs.range(hs.shape(keys)[1]) <= places[:, None], scores, -np.inf))
        x += self.merge(hs.reshape(hs.transpose(shares @ values, [1, 0, 2]), [-1, self.heads * self.depth]))
        return x + self.narrow(hs.gelu(self.widen(self.second_norm(x)), approximate=True)), (keys, values)


@dataclass(frozen=True)
class GPT2:
    words: hs.layers.Embedding
    places: hs.layers.Embedding
    blocks: list[Block]
    norm: hs.layers.LayerNorm
    end_token: int

    def __call__(self, tokens: hs.Tensor, places: hs.Tensor, caches: list[Cache]) -> tuple[hs.Tensor, list[Cache]]:
        """The logits of the token that follows, and the caches with these tokens added."""
        x: hs.Tensor = self.words(tokens) + self.places(places)
        filled = []
        for block, cache in zip(self.blocks, caches):
            x, cache = block(x, places, cache)
            filled.append(cache)
        return hs.matmul(self.norm(x[-1:]), hs.read_value(self.words.table), transpose_b=True)[0], filled


def assemble(loaded: Mapping[str, hs.Variable], config: Mapping[str, int]) -> GPT2:
    """Layers are records, so they can be made round variables that exist already."""
    found = {key.removeprefix("transformer."): variable for key, variable in loaded.items()}

    def dense(key: str) -> hs.layers.Dense:
        return hs.layers.Dense(found[f"{key}.weight"], found[f"{key}.bias"])

    def norm(key: str) -> hs.layers.LayerNorm:
        return hs.layers.LayerNorm(found[f"{key}.weight"], found[f"{key}.bias"], config["layer_norm_epsilon"])

    def block(h: str) -> Block:
        attention = norm(f"{h}.ln_1"), dense(f"{h}.attn.c_attn"), dense(f"{h}.attn.c_proj")
        perceptron = norm(f"{h}.ln_2"), dense(f"{h}.mlp.c_fc"), dense(f"{h}.mlp.c_proj")
        return Block(*attention, *perceptron, config["n_head"], config["n_embd"] // config["n_head"])

    words, places = (hs.layers.Embedding(found[key]) for key in ("wte.weight", "wpe.weight"))
    blocks = [block(f"h.{n}") for n in range(config["n_layer"])]
    return GPT2(words, places, blocks, norm("ln_f"), config["eos_token_id"])


class Progress(NamedTuple):
    """What the loop carries."""

    tokens: hs.Tensor
    last: hs.Tensor
    """The place of the newest token."""
    caches: list[Cache]


@hs.Build.do
def generate(model: GPT2, prompt: hs.Tensor, count: int, temperature: float) -> hs.BuildDo[hs.Tensor]:
    """Up to `count` more tokens: fewer, if the model ends the text."""
    given = hs.size(prompt)
    room = given + count

    @hs.Build.do
    def extend(tokens: hs.Tensor, places: hs.Tensor, caches: list[Cache]) -> hs.BuildDo[Progress]:
        logits, caches = model(hs.gather(tokens, places), places, caches)
        drawn = (yield from hs.random_categorical(logits / temperature)) if temperature else hs.argmax(logits)
        last = places[-1] + 1
        return Progress(hs.dynamic_update_slice(tokens, [hs.cast(drawn, np.int32)], [last]), last, caches)

    blanks = [hs.zeros([block.heads, room, block.depth], model.words.table.dtype) for block in model.blocks]
    start = yield from extend(hs.pad(prompt, [[0, count]]), hs.range(given), [*zip(blanks, blanks)])
    end = yield from hs.while_loop_m(
        lambda at: (at.last < room - 1) & (at.tokens[at.last] != model.end_token),
        lambda at: extend(at.tokens, at.last[None], at.caches),
        start,
    )
    return end.tokens[given : end.last + 1]


def fetch(name: str) -> Path:
    """The folder that has the model's files: `name` itself, or a copy from the Hugging Face Hub."""
    try:
        folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # the Hub's own errors, and those of whichever HTTP client it uses
        raise SystemExit(
            f"{name!r} is no folder, and cannot be fetched from huggingface.co ({type(error).__name__}). Check the "
            f"name and the network; or copy its {', '.join(FILES)} into a folder, and pass that as --model."
        ) from None
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise SystemExit(f"{folder} lacks {', '.join(missing)}. Put each there, or pass another folder as --model.")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompt", default="The meaning of life is", help="the text to continue")
    parser.add_argument("--tokens", type=int, default=40, help="how many tokens to add, at most")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 takes the likeliest token; 0.8 is livelier")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2's name on the Hub, or its folder")
    given = parser.parse_args()
    if given.tokens < 0 or not given.temperature >= 0:
        parser.error("--tokens and --temperature must be 0 or more")

    folder = fetch(given.model)
    config = json.loads((folder / "config.json").read_bytes())
    if odd := {key: config[key] for key, usual in STANDARD.items() if config.get(key, usual) != usual}:
        parser.error(f"{given.model} is not a standard GPT-2: it has {odd}")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(given.prompt).ids or [config["bos_token_id"]]
    if len(prompt) + given.tokens > config["n_positions"]:
        parser.error(f"the prompt has {len(prompt)} tokens, and the model takes only {config['n_positions']} in all")

    try:
        with hs.open_session() as s:
            model = assemble(s.perform(hs.load_variables(folder / "model.safetensors")), config)
            continuation = s.function(lambda prompt: generate(model, prompt, given.tokens, given.temperature))
            tokens = continuation(np.array(prompt, np.int32)).tolist() if given.tokens else []
    except hs.Error as error:
        parser.exit(1, f"{error.message}\n")
    print(given.prompt + tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
