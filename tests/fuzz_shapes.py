"""The campaign of large, awkward shapes: part of `make fuzz`, or `python -m tests.fuzz_shapes --help`.

It holds machine code, with gradients, against numpy's kernels. Each feed is read-only and touches a page that cannot be
read, so one element too many is a crash, which the campaign reports and survives. One size of a case may vary from run
to run, so that the code for any size is met too.
"""

import argparse
import ctypes
import math
import mmap
import multiprocessing
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np

import tensorflow_hs as hs

# Round the widths of vectors, tiles, panels and tasks.
SIZES = [1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 33, 40, 47, 48, 63, 64, 65, 100, 127, 129, 255, 257, 515, 1031, 4099, 65_537]
MOST_ELEMENTS, MOST_WORK = 2_000_000, 200_000_000


def window(c):
    return f"{c.choice([1, 1, 2, 3]), c.choice([1, 1, 2, 3])}, {c.choice(['SAME', 'SAME', 'VALID'])!r}"


# A letter is a size. p, q and m are small, as a filter's are; a capital's operand holds indices into that size.
FORMS = [
    ("ab bc", lambda c: "x @ y"),
    ("ba cb", lambda c: "hs.matmul(x, y, transpose_a=True, transpose_b=True)"),
    ("dab dcb", lambda c: "x @ hs.matrix_transpose(y)"),
    ("dab bc c", lambda c: "hs.relu(x @ y + z)"),
    ("abc b1", lambda c: f"hs.reduce_{c.choice(['sum', 'max', 'mean'])}(x * y, {c.choice([0, 1, 2, (0, 2), None])})"),
    ("ab ba", lambda c: f"hs.where(x > hs.transpose(y), x, 2 * x)[::{c.choice([1, 2, -1])}, ::{c.choice([1, 3, -1])}]"),
    ("abc", lambda c: f"hs.transpose(x, {c.sample(range(3), 3)}) + 1"),
    ("ab ac", lambda c: f"hs.pad(hs.concat([x, y], 1), [[1, 0], [{c.randrange(20)}, {c.randrange(20)}]]) * 2"),
    ("abc", lambda c: f"hs.softmax(x, {c.randrange(3)})"),
    ("ab b", lambda c: "hs.sin(x) * hs.gelu(x + y) + x % 3"),
    ("ab", lambda c: f"hs.argmax(x, {c.randrange(2)})"),
    ("ab Ac", lambda c: "hs.gather(x, y) * 2"),
    ("ab Bc", lambda c: "hs.gather(x, y, axis=1) * 2"),
    ("ab Ba", lambda c: "hs.sparse_softmax_cross_entropy_with_logits(logits=x, labels=y)"),
    ("abc bc cc", lambda c: "hs.scan(lambda h, row: (hs.tanh(h @ z / 999 + row), h), y, x)[1]"),
    ("nhwc pqck", lambda c: f"hs.conv2d(x, y, {window(c)}, {c.choice([1, 1, 2])})"),
    ("nhwc pqck", lambda c: "hs.max_pool(hs.relu(hs.conv2d(x, y, 1, 'SAME')), 2, 2, 'SAME')"),
    ("nhwc pqcm", lambda c: f"hs.depthwise_conv2d(x, y, {window(c)})"),
    ("nhwc pqc1", lambda c: f"hs.depthwise_conv2d(x, y, {window(c)}, {c.choice([1, 1, 2])})"),
    ("nhwc", lambda c: f"hs.{c.choice(['max', 'avg'])}_pool(x, {tuple(c.choices([1, 2, 3, 19], k=2))}, {window(c)})"),
]


def fenced(array, at_the_end):
    """A read-only copy, whose last or first byte touches a page that cannot be read."""
    page = mmap.PAGESIZE
    inside = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    start = page + (inside - array.nbytes if at_the_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    for offset, length, access in ((0, len(memory), 0), (page, inside, mmap.PROT_READ)):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(length), access) == 0
    return copy


class Case:
    def __init__(self, seed):
        self.seed, chance = seed, random.Random(seed)
        operands, write = chance.choice(FORMS)
        self.operands, self.text, self.dtype = operands.split(), write(chance), chance.choice(["f4", "f4", "f8"])
        self.letters = sorted(set(operands) & set("abcdhknwpqm"))
        while not self.is_affordable(sizes := {letter: self.size(chance, letter) for letter in self.letters}):
            pass
        self.varying = chance.choice([letter for letter in self.letters if letter in "abdnh"] + [None] * 3)
        self.runs = [sizes]
        if self.varying:
            smaller = [size for size in SIZES if size < sizes[self.varying]]
            self.runs += [sizes | {self.varying: size} for size in chance.sample(smaller, min(len(smaller), 5))]
            chance.shuffle(self.runs)

    @staticmethod
    def size(chance, letter):
        return chance.choice({"p": [1, 2, 3, 5], "q": [1, 3, 3, 5, 7], "m": [1, 2, 3]}.get(letter, SIZES))

    def shapes(self, sizes):
        return [[sizes.get(letter, 1) for letter in operand if not letter.isupper()] for operand in self.operands]

    def is_affordable(self, sizes):
        results = [[sizes.get(letter, 1) for letter in letters] for letters in ("dac", "bc", "nhwk", "nhwcm")]
        largest = max(map(math.prod, [*self.shapes(sizes), *results]))
        return largest <= MOST_ELEMENTS and math.prod(sizes.values()) <= MOST_WORK

    def __str__(self):
        runs = ", ".join(str(self.shapes(sizes)) for sizes in self.runs)
        return f"seed {self.seed}: {self.text} in {self.dtype}, on {runs}"

    def feeds(self, sizes, generator):
        """Small whole numbers, so that most sums are exact in any order, and maxima tie."""
        for operand, shape in zip(self.operands, self.shapes(sizes)):
            if operand[0].isupper():
                yield generator.integers(0, sizes[operand[0].lower()], shape, np.int32)
            else:
                yield generator.integers(-2, 3, shape).astype(self.dtype)

    def results(self, when):
        generator = np.random.default_rng(self.seed)
        with hs.open_session(compile=when) as s:
            shapes = self.shapes(self.runs[0] | {self.varying: None})
            dtypes = ["i4" if operand[0].isupper() else self.dtype for operand in self.operands]
            xs = [s.perform(hs.placeholder(*each)) for each in zip(shapes, dtypes)]
            fetches = [y := s.perform(hs.render(eval(self.text, {"hs": hs, **dict(zip("xyz", xs))})))]
            if y.dtype.kind == "f":
                fetches += s.perform(
                    hs.gradients(y * hs.stop_gradient(hs.sign(y - 0.3)), [x for x in xs if x.dtype.kind == "f"])
                )
            for number, sizes in enumerate(self.runs):
                arrays = [fenced(array, (self.seed + number) % 3) for array in self.feeds(sizes, generator)]
                yield s.run(fetches, dict(zip(xs, arrays)))


def check(seed):
    """False if the case makes no sense, as with a window that is larger than its image."""
    case = Case(seed)
    try:
        wanted = list(case.results("never"))
    except hs.Error:
        return False
    for found, expected in zip(case.results("now"), wanted, strict=True):
        for x, y in zip(found, expected, strict=True):
            np.testing.assert_allclose(x, y, 0, 1e-4 * np.abs(y).max(initial=1), strict=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stops early after this long")
    options = parser.parse_args()
    end, passed, faults, pool = time.monotonic() + 60 * options.minutes, 0, 0, None
    for seed in range(options.seed, options.seed + options.cases):
        if time.monotonic() > end:
            break
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            passed += pool.submit(check, seed).result()
        except Exception as error:
            faults, pool = faults + 1, None if isinstance(error, BrokenProcessPool) else pool
            print(f"\n{Case(seed)}\n{error if pool else 'The process crashed.'}", flush=True)
    print(f"\n{passed} cases passed, and {faults} failed")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
