"""Machine code gives numpy's results where the machine's own instructions would trap, or give others."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorflow_hs as hs
from tests.compiler.test_numpy_subset import compiled, edge_cases

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same_with_signs_of_zero(got, wanted):
    assert_array_equal(got, wanted, strict=True)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in ["i1", "u1", "i4", "i8", "u8", "f4"]], ids=str)
def test_quotients_remainders_and_shifts_are_numpys_for_any_operands(dtype):
    ufuncs = [np.fmod, np.remainder] + [np.floor_divide, np.left_shift, np.right_shift] * (dtype.kind != "f")
    values = np.concatenate([edge_cases(dtype), np.array([-1, -2, -7, 8, 31, 32, 63, 64]).astype(dtype)])
    x, y = (np.resize(each, 800) for each in np.meshgrid(values, values))
    code = compiled(lambda x, y: [ufunc(x, y) for ufunc in ufuncs], [x, y], True)
    assert "remainder(" not in code.text
    for ufunc, got in zip(ufuncs, code.run(x, y), strict=True):
        assert_same_with_signs_of_zero(got, ufunc(x, y))


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in ["f4", "f8"]], ids=str)
@pytest.mark.parametrize("function", [np.sin, np.cos], ids=lambda f: f.__name__)
def test_sines_are_good_to_three_units_in_the_last_place_even_at_their_zeros(function, dtype):
    random = np.random.default_rng(0)
    zeros = np.arange(0, 700_000, 29, dtype=np.longdouble) * np.arccos(np.longdouble(0))
    x = [edge_cases(dtype), zeros, *(random.normal(0, scale, 10_001) for scale in (1e-5, 1, 300, 1e6, 1e20))]
    x = np.concatenate(x).astype(dtype)
    (got,), exact = compiled(function, [x], True).run(x), function(x.astype(np.longdouble))
    finite = np.isfinite(x)
    assert np.max(abs(got - exact)[finite] / np.spacing(abs(exact[finite].astype(dtype)))) < 3
    assert_same_with_signs_of_zero(got[~finite | (x == 0)], function(x[~finite | (x == 0)]))


@pytest.mark.parametrize("when", ["never", "now"])
@pytest.mark.parametrize("size", [1, 300])
def test_a_scalar_exponent_of_a_half_is_a_square_root_and_any_other_is_cs_pow(when, size):
    base = np.repeat(np.float32([[-np.inf], [-0.0], [4]]), size, axis=1)
    with hs.open_session(compile=when) as s:
        x, scalar, column = (s.perform(hs.placeholder(shape)) for shape in (base.shape, [], [3, 1]))
        found = s.run([x**0.5, x**scalar, x**column], {x: base, scalar: 0.5, column: [[0.5]] * 3})
    for got, wanted in zip(found, [[np.nan, -0.0, 2], [np.nan, -0.0, 2], [np.inf, 0.0, 2]]):
        assert_same_with_signs_of_zero(got[:, -1], np.float32(wanted))
