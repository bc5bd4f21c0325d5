"""Greedy generation by examples/gpt2.py, beside `transformers` on PyTorch if that is installed. Needs the `gpt2` extra.

    python tests/benchmarks/generating.py

Each library has a process of its own, so that its memory can be told, and they take turns. A token reads nearly every
weight once, so the machine's memory bandwidth sets a limit. Each figure is a median, and includes reading the prompt.
"""

import functools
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
    folder = example().fetch(MODEL)
    config = json.loads((folder / "config.json").read_bytes())
    return folder, 4 * config["n_embd"] * (12 * config["n_embd"] * config["n_layer"] + config["vocab_size"])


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


def plain_reads(nbytes):
    """All cores read as much memory as the model has, once for each of a few tokens."""
    parts = np.array_split(np.ones(nbytes // 4, np.int32), os.cpu_count())
    threads = ThreadPoolExecutor(len(parts))
    return lambda: [list(threads.map(np.max, parts)) for _ in range(8)]


@functools.cache
def loaded(library, given):
    return library(given)


def turn(library, given):
    """The tokens, the seconds that they took, and the process's peak of memory in MB."""
    started = time.perf_counter()
    tokens = loaded(library, given)()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return tokens, time.perf_counter() - started, peak


def process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def main():
    with process() as fetching:
        folder, nbytes = fetching.submit(fetch).result()
    jobs = {"plain reads": (plain_reads, nbytes), "tensorflow_hs": (ours, folder)}
    if all(map(importlib.util.find_spec, ["torch", "transformers"])):
        jobs["transformers"] = theirs, folder
    processes, turns = {name: process() for name in jobs}, {name: [] for name in jobs}
    for _ in range(6):
        for name, job in jobs.items():
            turns[name].append(processes[name].submit(turn, *job).result())
            time.sleep(0.2)  # for its threads to stop spinning
    rates = {name: statistics.median(len(x) / seconds for x, seconds, _ in turns[name][1:]) for name in jobs}
    limit = rates.pop("plain reads")
    print(
        f"{MODEL}, {TOKENS} tokens. Each reads {nbytes / 1e6:.0f} MB; plain reads get {limit * nbytes / 1e9:.1f} GB/s."
    )
    print(f"{'':14}{'tokens/s':>9}{'of plain reads':>16}{'load and first text':>21}{'peak memory':>13}")
    for name, rate in rates.items():
        (tokens, first, _), *_, (_, _, peak) = turns[name]
        print(f"{name:14}{rate:9.1f}{rate / limit:16.0%}{first:19.1f} s{peak:10.0f} MB")
        assert tokens == turns["tensorflow_hs"][-1][0], "the tokens differ"


if __name__ == "__main__":
    main()
