import dataclasses
from typing import NamedTuple

import pytest

import tensorflow_hs as hs

DENSE, NORM, REF, LOOSE = hs.eval_build(
    hs.Build.sequence([hs.layers.dense(20, 50), hs.layers.batch_norm(2), hs.ref.variable([]), hs.variable([None])])
)


class Pair(NamedTuple):
    left: object
    right: object


@dataclasses.dataclass(frozen=True)
class Model:
    parts: object
    width: int = 3


def test_variables_are_listed_once_under_their_first_path():
    found = hs.variables_of(Model([Pair(None, DENSE), {"tied": DENSE.kernel, 7: REF}, hs.layers.Layer(abs, (LOOSE,))]))
    assert found == {
        "parts/0/right/kernel": DENSE.kernel,
        "parts/0/right/bias": DENSE.bias,
        "parts/1/7": REF,
        "parts/2/variables/0": LOOSE,
    }


def test_the_total_counts_a_shared_variable_once_and_admits_an_unknown_size():
    assert hs.describe([DENSE, DENSE, NORM]).split()[-2:] == ["total", "1,058"]
    assert hs.describe([DENSE, LOOSE]).endswith("1,050 + ?")


class Plain:
    def __init__(self):
        self.layers = [DENSE]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Model(Plain()), "Plain at 'parts'.*dataclass"),
        (Model(hs.layers.dense(1, 1)), "at 'parts'.*yield from"),
        ({"a/b": REF, "a": {"b": LOOSE}}, "path 'a/b'"),
    ],
)
def test_no_variable_goes_unlisted_in_silence(model, words):
    with pytest.raises(hs.BuildError, match=words):
        hs.variables_of(model)
