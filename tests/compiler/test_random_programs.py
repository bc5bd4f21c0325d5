"""Hot plans against the reference engine, on drawn programs with variables, gradients and awkward feeds."""

import pytest
from hypothesis import given, settings

from tensorflow_hs import testing

# Those that the compiler fuses or turns into views, so that they meet often. Log and Sqrt bring NaN in.
OPS = "Add Mul Sub RealDiv Tanh Sigmoid Relu Log Sqrt Softmax Sum Mean Max MatMul Transpose ReverseV2 Reshape ConcatV2"


@pytest.mark.parametrize("engine", ["hot-numpy", "hot"])
@settings(max_examples=60)
@given(program=testing.programs(ops=OPS.split(), functions=False))
def test_hot_plans_agree_with_the_reference_engine(engine, program):
    if engine == "hot":
        pytest.importorskip("llvmlite")
    testing.check_engines_agree(program, ["reference", engine])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["hot-numpy", "hot"])
@settings(max_examples=10)
@given(program=testing.programs(ops=OPS.split(), functions=True))
def test_so_do_those_with_loops_and_branches(engine, program):
    testing.check_engines_agree(program, ["reference", engine])
