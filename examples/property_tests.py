"""Property tests for a layer and an op of your own. The op's first draft has a fault, which a drawn program finds.

`pytest -s examples/property_tests.py` runs them, and prints that failure.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import tensorflow_hs as hs
from tensorflow_hs import testing

seeded = settings(derandomize=True, deadline=None, database=None, report_multiple_bugs=False)


@hs.Build.do
def residual(width: int) -> hs.BuildDo[hs.layers.Layer]:
    inner = yield from hs.layers.dense(width, width, activation=hs.tanh)
    return hs.layers.Layer(lambda x: x + inner(x), inner.variables)


def test_the_layer_has_right_gradients() -> None:
    testing.check_gradients(lambda x: residual(2).map(lambda layer: layer(x)), [[0.5, -1.0], [2.0, 0.25]])


@seeded
@given(st.data())
def test_the_layer_treats_each_row_by_itself(data: st.DataObject) -> None:
    with hs.open_session(seed=0) as s:
        layer, x = s.perform(residual(3)), s.perform(hs.placeholder([None, 3]))
        whole, tail = s.run((layer(x), layer(x[1:])), data.draw(testing.feeds([x])))
    np.testing.assert_allclose(whole[1:], tail, atol=1e-5)


class Blur(hs.Op):
    """Mixes each element of a vector with its two neighbours."""

    def infer(self, x: hs.TensorType) -> hs.TensorType:
        if x.dtype.kind != "f" or x.rank not in (None, 1):
            raise hs.ShapeError(f"needs a vector of floats, but got {x}.")
        return hs.TensorType(x.dtype, x.shape)

    def kernel(self, x: np.ndarray) -> np.ndarray:
        padded = np.pad(x, 1)
        return padded[:-2] / 4 + padded[1:-1] / 2 + padded[2:] / 4

    def gradient(self, dy: hs.Tensor, y: hs.Tensor, x: hs.Tensor) -> list[hs.Tensor]:
        return [hs.apply(self, dy)]  # the weights are symmetric, so it is its own adjoint


class DraftBlur(Blur):
    """Right for every vector that one would think of trying. But "same" means the longer of the two."""

    def kernel(self, x: np.ndarray) -> np.ndarray:
        return np.convolve(x, np.array([0.25, 0.5, 0.25], x.dtype), "same")


def test_the_op_passes_what_the_built_in_ones_do() -> None:
    vectors = npst.arrays(np.float32, st.integers(0, 5), elements=st.floats(-2, 2, width=32))
    testing.check_op(lambda x: hs.apply(Blur(), x), vectors)


def check_in_programs(op: type[hs.Op]) -> None:
    @seeded
    @given(testing.programs(ops=[op, "Add", "Mul"], functions=False))
    def engines_agree(program: testing.Program) -> None:
        testing.check_engines_agree(program, ["reference", "auto", "hot-numpy"])

    engines_agree()


def test_the_op_works_among_others() -> None:
    check_in_programs(Blur)


def test_the_draft_is_caught() -> None:
    with pytest.raises(AssertionError, match="its shape rule says") as caught:
        check_in_programs(DraftBlur)
    print(f"\nThe draft fails:\n\n{caught.value}")
