"""The long campaign: `make fuzz`, or `python -m tests.fuzz --help`.

It holds drawn programs on every engine against the reference engine, and their loops, branches and transformations
against plain Python. It puts drawn uses of each op through `check_op`. It goes on after a fault, and prints the
shortest script that it met for each kind.
"""

import argparse
import contextlib
import importlib
import os
import random
import re
import sys
import time
from collections import Counter
from dataclasses import replace

from hypothesis import HealthCheck, Phase, given, seed, settings

from tensorflow_hs import testing
from tensorflow_hs.testing.derivatives import NotSmoothError
from tensorflow_hs.testing.engines import installed_engines
from tensorflow_hs.testing.guesses import DTYPES
from tensorflow_hs.testing.results import verdicts
from tensorflow_hs.testing.script import Script, array_source
from tensorflow_hs.testing.smoothness import bears_gradients, claims_the_derivative
from tensorflow_hs.testing.uses import drawable, find_use, is_moderate, pure_ops

BATCH = 100
SHARES = {"auto": 1.0, "hot-numpy": 0.5, "hot": 0.1, "tensorflow": 0.2}


class Campaign:
    def __init__(self):
        self.counts = Counter()
        self.seen = set()
        self.faults = {}

    @contextlib.contextmanager
    def noting_faults(self, source):
        try:
            yield
        except Exception as error:
            message = f"{type(error).__name__}: {error}".partition("\n")[0]
            kind = re.sub(r"'[\w/]+_\d+'|\[[^]]*]|\(.*|-?\d[\d.e+-]*", "", message)
            self.counts["faults"] += 1
            if kind not in self.faults:
                print(f"\n{message}\n{source}", file=sys.stderr)
            if kind not in self.faults or len(source) < len(self.faults[kind][1]):
                self.faults[kind] = message, source

    def batch(self, number, shares, functions):
        """Every other batch has only a few ops, so that rare ones meet each other."""
        chance = random.Random(number)
        ops = chance.sample(drawable(None), 12) + ["Add", "Mul"] * 2 if number % 2 else None

        @seed(number)
        @settings(
            max_examples=BATCH,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(testing.programs(ops=ops, functions=chance.random() < functions))
        def check(program):
            if hash(program.source) not in self.seen:
                self.seen.add(hash(program.source))
                engines = [name for name, share in shares.items() if chance.random() < share]
                self.counts.update(["programs", *engines])
                with self.noting_faults(program.source):
                    found = verdicts(program, ["reference", *engines])
                    self.counts.update(f"{name} {verdict}" for name, verdict in found.items() if verdict != "the same")

        check()

    def check_use(self, kind, chance):
        shape = tuple(chance.choice([0, 1, 2, 2, 3, 3, 5]) for _ in range(chance.randrange(5)))
        use = find_use(kind, chance.choice([*DTYPES[:2], *DTYPES]), shape, chance.randrange(10**6), False)
        if use is None:
            return
        script = Script()
        names = {f"x{at}": x for at, x in enumerate(use.arrays) if use.is_data[at]}
        call = script.call(use, [f"x{at}" if use.is_data[at] else array_source(x) for at, x in enumerate(use.arrays)])
        check = f"check_op(lambda {', '.join(names)}: {call}, {''.join(f'{array_source(x)}, ' for x in names.values())}"
        script.names["check_op"] = testing.check_op
        self.counts["uses of ops"] += 1
        is_finite = all(is_moderate(replace(use, output=at).try_on(use.arrays)) for at in range(use.op.outputs or 1))
        for order in (
            (2, 1, 0) if is_finite and bears_gradients(use.kind, 1) and claims_the_derivative(use.op) else (0,)
        ):
            with self.noting_faults(source := f"{check}order={order})"), contextlib.suppress(NotSmoothError):
                try:
                    script.evaluate(source)
                except AssertionError as error:
                    if re.search("has no gradient|has a gradient only", str(error)):
                        continue
                    if "needs a known" not in str(error):  # an op may say that it needs its sizes
                        raise
            return

    def report(self):
        for message, source in self.faults.values():
            print(f"\n{message}\n{source}")
        print(f"\n{len(self.faults)} kinds of fault; {dict(self.counts)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=50_000, help="how many different programs to run")
    parser.add_argument("--uses", type=int, default=30, help="how many uses of each op to look for")
    parser.add_argument("--functions", type=float, default=0.25, help="the share of programs of loops and the like")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stops early after this long")
    for engine, share in SHARES.items():
        parser.add_argument(f"--{engine}", type=float, default=share, help=f"its share of the programs ({share})")
    options = vars(parser.parse_args())
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # the oracle is TensorFlow's own kernels
    shares = {name: options[name.replace("-", "_")] for name in SHARES if name in installed_engines()}
    importlib.import_module("tensorflow_hs.formats.ops")

    campaign, end = Campaign(), time.monotonic() + 60 * options["minutes"]
    chance, number = random.Random(options["seed"]), options["seed"] * 10**6
    with contextlib.suppress(KeyboardInterrupt):
        for kind in pure_ops() * options["uses"]:
            if time.monotonic() < end:
                campaign.check_use(kind, chance)
        while campaign.counts["programs"] < options["programs"] and time.monotonic() < end:
            campaign.batch(number := number + 1, shares, options["functions"])
            print(dict(campaign.counts), end="\r", file=sys.stderr)
    campaign.report()
    return bool(campaign.faults)


if __name__ == "__main__":
    sys.exit(main())
