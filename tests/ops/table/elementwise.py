"""Functions of each element. A row takes one array, or one pair, for each dtype or shape that it tries."""

import operator

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
SPECIAL = np.float32([-np.inf, -1, -0.0, 0, 1, np.inf, np.nan])


def each(function, arity):
    """Applies a function to every `arity` arrays in turn."""
    return lambda *xs: [function(*xs[at : at + arity]) for at in range(0, len(xs), arity)]


def row(name, function, arity, arrays, oracle=None, **options):
    theirs = oracle and (lambda tf, *xs: each(operator.attrgetter(oracle)(tf), arity)(*map(tf.constant, xs)))
    return Case(name, each(function, arity), arrays, theirs, **options)


def unary(name, low=-2.0, high=2.0, complex=True, function=None, half=True):
    """Real and complex with derivatives; then without, what is too coarse or too odd for finite differences."""
    oracle = None if function else f"math.{name}"
    function = function or getattr(hs, name)
    smooth = [draw(2, 2, low=low, high=high), draw(low=low, high=high, dtype="f8"), draw(0, 2)]
    rough = [SPECIAL, *[draw(4, low=low, high=high, dtype="f2")] * half]
    return [
        row(name, function, 1, smooth + [draw(2, dtype="c8")] * complex, oracle),
        row(f"{name}_corners", function, 1, rough, oracle, order=0),
    ]


def binary(name, low=-2.0, complex=True, function=None, integers=INTEGERS, half=True):
    oracle = None if function else f"math.{name}"
    function = function or getattr(hs, name)

    def pair(a, b, dtype="f4", low=low, high=2.0):
        return [draw(*a, low=low, high=high, dtype=dtype), draw(*b, low=low, high=high, dtype=dtype, seed=1)]

    smooth = pair((2, 1), (3,)) + pair((), (2,), "f8") + pair((0, 2), (1,)) + pair((2,), (), "c8") * complex
    rough = pair((3,), (3,), "f2") * half + [x for dtype in integers for x in pair((3,), (3,), dtype, 1, 7)]
    rows = [row(name, function, 2, smooth, oracle)]
    return rows + [row(f"{name}_dtypes", function, 2, rough, oracle, order=0)] * bool(rough)


def comparison(name, *more):
    pairs = [SPECIAL[:, None], SPECIAL, np.int64(2), np.int64([1, 2, 3]), np.uint8([]), np.uint8(1), *more]
    return row(name, getattr(hs, name), 2, pairs, f"math.{name}", order=0)


WIDE = ["int32", "int64"]
SIGNS = [np.int32([[-7], [7], [0], [-6]]), np.int32([2, -2, 3])]
TRUTHS = [np.array([[True], [False]]), np.array([True, False])]
WORDS = [np.array([b"a\0", b"", b"b"], object), np.array(b"b", object)]
BITS = [np.int8([[-5], [77]]), np.int8([-1, 0, 3, 9]), np.uint64([2**63 + 5]), np.uint64(3)]
MASK = np.array([True, False, True])
NUMBERS = [draw(3, low=-100, high=100, dtype="i2"), draw(2, low=0, high=100), np.complex64([1.5 - 2j, 0]), MASK]

CASES = [
    *binary("add"),
    *binary("subtract"),
    *binary("multiply"),
    *binary("divide", low=0.5),
    *binary("divide_no_nan", low=0.5, integers=[]),
    *binary("floordiv", complex=False),
    *binary("floormod", complex=False),
    *binary("pow", low=0.5, integers=INTEGERS[:4]),
    *binary("maximum", complex=False),
    *binary("minimum", complex=False),
    *binary("squared_difference", integers=WIDE),
    *binary("atan2", complex=False, integers=[]),
    *unary("negative"),
    *unary("square"),
    *unary("abs"),
    *unary("sign"),
    *unary("reciprocal", low=0.5),
    *[case for name in ("exp", "expm1", "tanh", "sigmoid") for case in unary(name)],
    *[case for name in ("log", "log1p", "sqrt", "rsqrt") for case in unary(name, low=0.5)],
    *[case for name in ("sin", "cos", "atan", "sinh", "cosh", "asinh") for case in unary(name)],
    *[case for name in ("tan", "asin", "acos", "atanh") for case in unary(name, -0.8, 0.8)],
    *unary("acosh", 1.2, 3),
    *[case for name in ("floor", "ceil", "round", "erf", "erfc") for case in unary(name, complex=False)],
    *unary("lgamma", 0.5, 4, complex=False),
    *[
        Case(op_type, raw(op_type), [np.float64([-300, -19.9, -1, 0.01, 7, 20.1])])
        for op_type in ("BesselI0e", "BesselI1e")
    ],
    Case("digamma_at_poles", hs.digamma, [np.float32([0, -1])], order=0),
    Case("digamma", hs.digamma, [np.float32([-2.3, -0.5, 0.4, 1, 30])], lambda tf, x: tf.math.digamma(x)),
    Case("zeta", lambda q: hs.zeta([[2.0], [5.0]], q), [np.float32([-1.4, 0.7, 20])]),
    Case("zeta_corners", hs.zeta, [np.float64([[0.5], [1], [2], [2.5], [3]]), np.float64([-2, -0.3, 0, 1])], order=0),
    Case("polygamma", lambda x: hs.polygamma([[0.0], [1.0], [3.0]], x), [np.float32([0.7, 2, 20])]),
    row("zero_divisors", hs.divide_no_nan, 2, [SPECIAL, np.float32(0)], "math.divide_no_nan", order=0),
    row("floordiv_signs", operator.floordiv, 2, SIGNS, "math.floordiv"),
    row("floormod_signs", operator.mod, 2, SIGNS, "math.floormod"),
    row("maximum_of_nan", hs.maximum, 2, [SPECIAL, np.float32(0.5)], "maximum", order=0),
    row("add_strings", hs.add, 2, WORDS, "add"),
    Case(
        "integers_without_a_kernel",
        lambda u, i: [u**u, abs(u), hs.sign(u), hs.squared_difference(u, 9), hs.floor(i), hs.ceil(i), hs.round(i)],
        [np.uint8([0, 3, 200]), np.int16([-3, 4])],
        lambda tf, u, i: [u**u, u, np.sign(u), (u - 9) ** 2, i, i, i],
    ),
    Case("add_n", lambda *xs: hs.add_n([*xs, xs[0]]), [draw(2, 3), draw(2, 3, seed=1)]),
    Case("add_n_of_one", lambda x: hs.add_n([x]), [np.uint16(3)], lambda tf, x: x),
    Case(
        "clip_by_value",
        hs.clip_by_value,
        [draw(2, 3), np.float32([-1, -0.5, 0]), np.float32(0.7)],
        lambda tf, *xs: tf.clip_by_value(*xs),
    ),
    comparison("equal", *WORDS, *TRUTHS, np.complex64([1, 1j]), np.complex64(1)),
    comparison("not_equal", *WORDS, *TRUTHS),
    *map(comparison, ["less", "less_equal", "greater", "greater_equal"]),
    row("equal_misfits", raw("Equal", incompatible_shape_error=False), 2, [SIGNS[1], np.int32([2, 3]), *SIGNS]),
    row("unequal_misfits", raw("NotEqual", incompatible_shape_error=False), 2, [SIGNS[1], np.int32([2, 3]), *SIGNS]),
    *[row(name, getattr(hs, name), 1, [SPECIAL], f"math.{name}") for name in ("is_nan", "is_inf", "is_finite")],
    *[row(f"logical_{n}", getattr(hs, f"logical_{n}"), 2, TRUTHS, f"math.logical_{n}") for n in ("and", "or", "xor")],
    row("logical_not", hs.logical_not, 1, TRUTHS, "logical_not"),
    row("and", operator.and_, 2, BITS, "bitwise.bitwise_and"),
    row("or", operator.or_, 2, BITS, "bitwise.bitwise_or"),
    row("xor", operator.xor, 2, BITS, "bitwise.bitwise_xor"),
    row("invert", operator.invert, 1, BITS, "bitwise.invert"),
    row("where", hs.where, 3, [MASK, draw(2, 1), draw(), np.False_, draw(0), draw(1), MASK, *WORDS], "where"),
    *[
        Case(f"cast_to_{dtype}", each(lambda x, dtype=dtype: hs.cast(x, dtype), 1), NUMBERS, order=0)
        for dtype in ("bool", "int8", "uint32", "float16", "complex128")
    ],
    Case("cast_derivatives", lambda x, z: [hs.cast(x, "c16") ** 2, hs.cast(z, "f8") ** 2], [draw(2), draw(dtype="c8")]),
    Case("cast_truncating", raw("Cast", DstT=np.dtype("f4"), Truncate=True), [np.float64([0.1, -1 / 3])], None, 0, 0),
    *[
        row(name, getattr(hs, name), 1, [draw(2, dtype="c8"), draw(dtype="c16"), draw(2)], f"math.{name}")
        for name in ("real", "imag", "conj", "angle")
    ],
    row("complex", hs.complex, 2, [draw(2, 1), draw(3), draw(dtype="f8"), draw(0, dtype="f8")], "complex"),
    # Op types with no function of their own.
    *binary("AddV2", function=raw("AddV2")),
    *binary("Div", low=0.5, function=raw("Div")),
    *binary("TruncateDiv", complex=False, function=raw("TruncateDiv")),
    *binary("TruncateMod", complex=False, function=raw("TruncateMod"), integers=WIDE, half=False),
    *[row(f"{op}_signs", raw(op), 2, SIGNS) for op in ("Div", "TruncateDiv", "TruncateMod", "Mod")],
    *[case for op in ("Xdivy", "Xlogy", "Xlog1py") for case in binary(op, 0.5, function=raw(op), integers=[])],
    *[row(f"{op}_of_zero", raw(op), 2, [np.float32(0), SPECIAL], order=0) for op in ("Xdivy", "Xlogy", "Xlog1py")],
    *[
        row(f"{op}Grad", raw(f"{op}Grad"), 2, [draw(2, low=0.5), draw(2), draw(dtype="c8"), draw(dtype="c8", seed=1)])
        for op in ("Tanh", "Sigmoid", "Sqrt", "Rsqrt", "Reciprocal", "Inv")
    ],
    *unary("Inv", low=0.5, function=raw("Inv")),
    Case("Rint", raw("Rint"), [np.float32([0.5, 1.5, -2.5, 0.7])], order=0),
    Case("NextAfter", raw("NextAfter"), [draw(2, 3), draw(3)], order=0, tolerance=0),
    Case(
        "ApproximateEqual", raw("ApproximateEqual", tolerance=0.5), [np.float32([1, 1, 1]), np.float32([1.2, 1.5, 2])]
    ),
    Case("AccumulateNV2", raw("AccumulateNV2", shape=(2,)), [draw(2), draw(2, seed=1)]),
    *[
        Case(f"Select_by_rank_{mask.ndim}", raw("Select"), [mask, draw(3, 3), draw(3, 3, seed=1)])
        for mask in (np.array(True), MASK, draw(3, 3, dtype=bool))
    ],
    Case("ClipByValue", raw("ClipByValue"), [draw(6), np.float32(-0.5), draw(6, low=0, seed=1)]),
    row("LeftShift", raw("LeftShift"), 2, BITS),
    row("RightShift", raw("RightShift"), 2, BITS),
    row("PopulationCount", raw("PopulationCount"), 1, BITS),
    Case("Erfinv", raw("Erfinv"), [np.float32([-0.9, -0.3, 0.001, 0.6])]),
    Case("Ndtri", raw("Ndtri"), [np.float32([0.05, 0.3, 0.5, 0.9])]),
    Case("Ndtri_corners", raw("Ndtri"), [np.float64([0, 1e-300, 1e-9, 1])], order=0),
    *[
        Case(op, raw(op), [np.float32([[0.5], [3], [9]]), np.float32([0.3, 2, 12])], order=1)
        for op in ("Igamma", "Igammac")
    ],
    Case("IgammaGradA", lambda x: raw("IgammaGradA")([[0.5], [1.0], [3.0]], x), [np.float32([0.3, 2.5, 12])]),
    Case("Betainc", lambda x: raw("Betainc")([0.5, 3.0, 20.0], [2.0, 0.7, 30.0], x), [np.float32([0.2, 0.9, 0.45])]),
]
