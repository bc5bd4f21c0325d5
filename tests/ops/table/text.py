"""The op types of imported models whose input is text, examples or pictures' files."""

import io

import numpy as np
from PIL import Image

import tensorflow_hs as hs
from tensorflow_hs.formats.examples import encode_example
from tensorflow_hs.graph.shapes import Dims
from tests.ops.case import Case, draw, raw
from tests.ops.table.structure import ints

F32, I32, I64, STRING = map(np.dtype, ["float32", "int32", "int64", "object"])


def row(op_type, name, arrays, outputs=None, order=0, **attrs):
    return Case(f"{op_type}_{name}", raw(op_type, outputs, **attrs), arrays, order=order)


def strings(data):
    return np.array(data, object)


def longs(data):
    return ints(data, np.int64)


LINES = strings([b" The  Cat, sat.\t", b"", "Café ÉTÉ 猫".encode(), b"a,,b,", b"x" * 70])
WORDS = strings([[b"a", b"bc", b""], [b"D", b"e", b"f"]])
BROKEN = strings([b"a\xff\xe2\x82b\x01", "é猫😀".encode(), b""])
SPLITS, INNER, NO_WEIGHTS = longs([0, 2, 2, 5]), longs([0, 1, 1, 3, 4, 6]), np.float32([])
PLACES, SHAPE = longs([[2, 1], [0, 2], [2, 0]]), longs([4, 3])
GRAMS = {"separator": "_", "left_pad": "<", "right_pad": ">"}
EXAMPLES = strings(
    [
        encode_example({"x": [1.0, 2.0], "words": ["a", "b"], "steps": [1, 2, 3, 4], "ids": [8]}),
        encode_example({"x": [3.0, 4.0], "n": 5, "words": strings([]), "steps": [5, 6]}),
    ]
)
FEATURES = {"sparse_types": (STRING,), "Tdense": (F32, I64, I64), "dense_shapes": (Dims([2]), Dims(), Dims([None, 2]))}
DENSE, DEFAULTS = [b"x", b"n", b"steps"], [np.float32([]), longs(7), longs(-1)]


def parse(op_type, name, examples, keys, outputs, **attrs):
    op = raw(op_type, outputs, **FEATURES, **attrs)
    return Case(f"{op_type}_{name}", lambda x: op(x, *keys, *DEFAULTS), [examples], order=0)


def dense(name, shape, arrays, *kinds):
    """TensorFlow needs the shape as a constant."""
    op = raw("RaggedTensorToTensor", row_partition_types=kinds)
    return Case(f"RaggedTensorToTensor_{name}", lambda *parts: op(longs(shape), *parts), arrays, order=1)


def picture(kind, mode, frames=1, **options):
    """A small file of blocks of colour."""
    pixels = [draw(2, 3, 4, low=0, high=255, dtype=np.uint8, seed=n) for n in range(frames)]
    first, *rest = [Image.fromarray(x.repeat(8, 0).repeat(8, 1)).convert(mode) for x in pixels]
    first.save(file := io.BytesIO(), kind, **options, **({"save_all": True, "append_images": rest} if rest else {}))
    return [strings(file.getvalue())]


def deep_grey():
    Image.fromarray(draw(2, 3, low=0, high=65535, dtype=np.uint16)).save(file := io.BytesIO(), "PNG")
    return [strings(file.getvalue())]


@hs.Build.do
def printed(text):
    done = yield from hs.build_op(hs.op_attr("end", "")(hs.op_def("PrintV2")), text, result=hs.ControlNode)
    return (yield from hs.with_control_dependencies([done], hs.render(hs.identity(text))))


CASES = [
    *[row(op, how or "ascii", [LINES], encoding=how) for op in ["StringLower", "StringUpper"] for how in ["", "utf-8"]],
    row("StringStrip", "lines", [LINES]),
    *[row("StringLength", unit, [LINES], unit=unit) for unit in ["BYTE", "UTF8_CHAR"]],
    row("Substr", "bytes", [LINES, ints(0), ints(4)]),
    row("Substr", "characters", [LINES[2:4], ints([-3, 1]), ints([2, -1])], unit="UTF8_CHAR"),
    *[row("EncodeBase64", pad, [BROKEN], pad=pad) for pad in [False, True]],
    row("DecodeBase64", "padded_or_not", [strings([b"_-8=", b"YQ", b""])]),
    row("StaticRegexReplace", "punctuation", [LINES], pattern=r"[[:punct:]]|\p{Han}", rewrite=""),
    row("StaticRegexReplace", "empty_matches", [LINES], pattern="a*", rewrite="-"),
    row("RegexReplace", "groups", [LINES, strings(rb"(\w)(t)?"), strings(rb"\2\\\1")], replace_global=False),
    row("StaticRegexFullMatch", "characters", [LINES], pattern=".{10}|a.*"),
    row("RegexFullMatch", "empty", [LINES, strings(b"x*")]),
    row("StringToHashBucketFast", "lines", [LINES], num_buckets=2**40 + 1),
    row("StringToHashBucketStrong", "lines", [LINES], num_buckets=2**40 + 1, key=(3, -5)),
    row("StringSplit", "bytes", [LINES, strings(b"")], 3),
    *[row("StringSplit", skip, [LINES, strings(b", ")], 3, skip_empty=skip) for skip in [False, True]],
    *[
        row("StringSplitV2", f"{len(by)}_{most}", [LINES, strings(by)], 3, maxsplit=most)
        for by in [b"", b",", b",,"]
        for most in [-1, 1]
    ],
    row("StringJoin", "scalar", [WORDS, strings(b"!"), WORDS], separator="-"),
    row("ReduceJoin", "one", [WORDS, ints(-1)], separator="-", keep_dims=True),
    row("ReduceJoin", "both", [WORDS, ints([0, 1])]),
    row("UnsortedSegmentJoin", "rows", [WORDS.T[::-1], ints([2, 0, 2]), ints(3)], separator="-"),
    *[
        row("StringNGrams", pad, [WORDS.ravel()[:5], SPLITS], 2, ngram_widths=widths, pad_width=pad, **GRAMS, **short)
        for widths, pad in [((1, 2), 0), ((3,), -1), ((5,), 1)]
        for short in [{"preserve_short_sequences": pad == 1}]
    ],
    row("UnicodeDecode", "ignore", [BROKEN], 2, input_encoding="UTF-8", errors="ignore", Tsplits=I32),
    row("UnicodeDecodeWithOffsets", "replace", [BROKEN], 3, input_encoding="UTF-8", replace_control_characters=True),
    row("UnicodeEncode", "replace", [ints([97, 233, -1, 0xD800, 0x1F600]), SPLITS], output_encoding="UTF-8"),
    row("StringToNumber", "float", [strings([b" 1.5", b"-2e3 ", b"inf", b"0x10"])]),
    row("StringToNumber", "int", [strings([b"-7", b"012"])], out_type=I64),
    row("AsString", "int", [longs([-7, 2**40])]),
    row("AsString", "bool", [np.array([True, False])]),
    row("AsString", "float", [draw(3)], precision=2, width=7, fill="0"),
    row("AsString", "scientific", [draw(3)], scientific=True),
    row("StringFormat", "short", [ints(np.arange(15).reshape(3, 5)), WORDS[0, 0, ...]], template="%s, %s", summarize=1),
    row("StringFormat", "whole", [WORDS, np.float32([0.5, 0.1]), np.array([True])], template="%s%s%s"),
    row("DecodeRaw", "big", [strings([b"abcd", b"\0\1\2\3"])], out_type=np.dtype("int16"), little_endian=False),
    Case("PrintV2", printed, [strings(b"")]),
    *[
        dense(name, shape, [draw(5, 2), draw(), SPLITS], "ROW_SPLITS")
        for name, shape in [("whole", -1), ("cut", [2, 1, 2]), ("padded", [4, -1, -1])]
    ],
    dense(
        "ids",
        -1,
        [WORDS.ravel(), strings(b"?"), longs(4), longs([0, 0, 2, 2, 2]), INNER],
        "FIRST_DIM_SIZE",
        "VALUE_ROWIDS",
        "ROW_SPLITS",
    ),
    row("RaggedTensorToSparse", "nested", [SPLITS, INNER, draw(6, 2)], 3, order=1),
    row("RaggedGather", "nested", [SPLITS, INNER, draw(6), ints([[2, 1], [0, 2]])], 4, order=1, OUTPUT_RAGGED_RANK=3),
    row("RaggedRange", "steps", [ints([0, 5, 3]), ints([4, 0, 1]), ints([3, -2, 1])], 2),
    row("RaggedBincount", "counts", [SPLITS, ints([1, 1, 0, 9, 2]), ints(3), NO_WEIGHTS]),
    row("SparseBincount", "weights", [PLACES, ints([1, 7, 1]), SHAPE, ints(3), draw(3)]),
    row(
        "SparseBincount", "binary", [PLACES[:, :1], ints([1, 7, 1]), SHAPE[:1], ints(3), NO_WEIGHTS], binary_output=True
    ),
    row("SparseSlice", "past_the_end", [PLACES, WORDS[0], SHAPE, longs([1, 1]), longs([9, 1])], 3),
    *[
        row("SparseCross", hashed, [longs([[0, 0], [0, 1]]), longs([7, -3]), longs([2, 2]), WORDS], 3, **attrs)
        for hashed, dtype in [(True, I64), (False, STRING)]
        for attrs in [
            {
                "N": 1,
                "hashed_output": hashed,
                "num_buckets": 0,
                "hash_key": 0xDECAFCAFFE,
                "out_type": dtype,
                "internal_type": I64,
            }
        ]
    ],
    row("SparseReshape", "free", [PLACES, SHAPE, longs([2, -1, 2])], 2),
    row("SparseReorder", "float", [PLACES, draw(3), SHAPE], 2, order=1),
    row("SparseFillEmptyRows", "float", [PLACES, draw(3), SHAPE, draw()], 4, order=1),
    parse("ParseExample", "batch", EXAMPLES, [strings([]), b"words", *DENSE], 6),
    parse("ParseSingleExample", "one", EXAMPLES[0, ...], [], 6, sparse_keys=("words",), dense_keys=tuple(DENSE)),
    *[
        parse("ParseExampleV2", name, examples, [strings([]), [b"words"], DENSE, [b"ids"]], 8, **ragged)
        for ragged in [{"ragged_value_types": (I64,), "ragged_split_types": (I32,)}]
        for name, examples in [("batch", EXAMPLES), ("one", EXAMPLES[1, ...])]
    ],
    *[
        row("DecodePng", f"{mode}_{channels}", picture("PNG", mode), channels=channels)
        for mode, channels in [
            ("RGBA", 0),
            ("RGBA", 3),
            ("RGB", 1),
            ("RGB", 4),
            ("L", 3),
            ("LA", 0),
            ("P", 0),
            ("1", 0),
        ]
    ],
    *[row("DecodePng", f"deep_{dtype}", deep_grey(), dtype=np.dtype(dtype)) for dtype in ["uint8", "uint16"]],
    *[
        row("DecodeJpeg", name, picture("JPEG", "RGB"), dct_method="INTEGER_ACCURATE", **attrs)
        for name, attrs in [("colour", {}), ("grey", {"channels": 1}), ("half", {"ratio": 2})]
    ],
    row("DecodeBmp", "colour", picture("BMP", "RGB")),
    row("DecodeGif", "frames", picture("GIF", "RGB", 2)),
    row("DecodeImage", "float", picture("PNG", "RGB"), dtype=F32),
    *[row("DecodeImage", every, picture("GIF", "RGB", 2), expand_animations=every) for every in [False, True]],
]
