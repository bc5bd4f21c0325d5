"""Greedy generation by examples/gpt2.py, beside `transformers` on PyTorch if that is installed. Needs the `gpt2` extra.

    python tests/benchmarks/generating.py

Each library has a process of its own, so that its memory can be told. A token reads nearly every weight once, so the
machine's memory bandwidth sets a limit.
"""

import importlib
import importlib.util
import json
import multiprocessing
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

MODEL, TOKENS = "distilbert/distilgpt2", 64
PROMPT = [464, 2106, 286, 262, 1748, 6140, 287, 262]  # "The history of the city begins in the"


def example():
    sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
    return importlib.import_module("gpt2")


def fetch():
    return example().fetch(MODEL)


def ours(folder):
    gpt2 = example()
    s = gpt2.hs.open_session()
    loaded = s.perform(gpt2.hs.load_variables(folder / "model.safetensors"))
    model = gpt2.assemble(loaded, json.loads((folder / "config.json").read_bytes()))
    generate = s.function(lambda prompt: gpt2.generate(model, prompt, TOKENS, 0.0))
    return lambda: generate(np.array(PROMPT, np.int32)).tolist()


def theirs(folder):
    torch, transformers = importlib.import_module("torch"), importlib.import_module("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
    prompt = torch.tensor([PROMPT])
    return lambda: model.generate(prompt, max_new_tokens=TOKENS, do_sample=False)[0, len(PROMPT) :].tolist()


def measure(library, folder):
    started = time.perf_counter()
    generate = library(folder)
    tokens = generate()
    first, seconds = time.perf_counter() - started, []
    for _ in range(5):
        started = time.perf_counter()
        generate()
        seconds.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return tokens, len(tokens) / statistics.median(seconds), first, peak


def bandwidth(nbytes):
    """The bytes a second that all cores together can read, from as much memory as the model has."""
    parts = np.array_split(np.ones(nbytes // 4, np.int32), os.cpu_count())
    seconds = []
    with ThreadPoolExecutor(len(parts)) as threads:
        for _ in range(10):
            started = time.perf_counter()
            list(threads.map(np.max, parts))
            seconds.append(time.perf_counter() - started)
    return nbytes / min(seconds)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    folder = apart(fetch)
    config = json.loads((folder / "config.json").read_bytes())
    nbytes = 4 * config["n_embd"] * (12 * config["n_embd"] * config["n_layer"] + config["vocab_size"])
    limit = apart(bandwidth, nbytes) / nbytes
    print(
        f"{MODEL}, {TOKENS} tokens. Each reads {nbytes / 1e6:.0f} MB, and memory gives {limit * nbytes / 1e9:.1f} GB/s."
    )
    print(f"{'':14}{'tokens/s':>9}{'of the limit':>14}{'start to first text':>21}{'peak memory':>13}")
    peers = {"transformers": theirs} if all(map(importlib.util.find_spec, ["torch", "transformers"])) else {}
    texts = []
    for name, library in ({"tensorflow_hs": ours} | peers).items():
        tokens, rate, first, peak = apart(measure, library, folder)
        texts.append(tokens)
        print(f"{name:14}{rate:9.1f}{rate / limit:14.0%}{first:19.1f} s{peak:10.0f} MB")
    assert texts[0] == texts[-1], "the tokens differ"


if __name__ == "__main__":
    main()
