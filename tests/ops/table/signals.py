"""Fourier transforms, colours, boxes and quantization, which only imported graphs have."""

import numpy as np

from tests.ops.case import Case, draw, raw

F32 = np.float32
CORNERS = F32([[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [0.2, 0, 0.2], [0, 0.7, 0.7], [1, 0, 0.1]])
PIXELS = np.stack([draw(6, 3, low=0, high=1), CORNERS])
BOXES = F32([[0, 0, 1, 1], [1, 1.1, 0, 0.1], [0, 0.6, 1, 1.6], [0, 9, 1, 10], [0, 9, 0, 9], [0, 9.1, 1, 10.1]])
SCORES = F32([0.7, 0.9, 0.6, 0.8, 0.2, 0.8])


def row(op_type, name, arrays, *constants, outputs=None, order=0, **attrs):
    op = raw(op_type, outputs, **attrs)
    return Case(f"{op_type}_{name}", lambda *xs: op(*xs, *constants), arrays, order=order)


CASES = [
    *[
        row(f"{way}{rank}", "batch", [draw(2, 2, 3, dtype="c8")], order=2)
        for way in ("FFT", "IFFT")
        for rank in ("", "2D")
    ],
    *[row(op_type, "double", [draw(2, 1, 3, dtype="c16")], order=1) for op_type in ("FFT3D", "IFFT3D")],
    row("FFT", "empty", [draw(0, 2, dtype="c8")]),
    row("RFFT", "cropped", [draw(2, 5)], [4], order=2),
    row("RFFT2D", "odd", [draw(3, 3)], [2, 3], order=1),
    row("RFFT3D", "fed", [draw(2, 1, 2, dtype="f8"), np.int32([2, 1, 2])]),
    row("IRFFT", "cropped", [draw(2, 4, dtype="c8")], [4], order=2),
    row("IRFFT2D", "odd", [draw(3, 2, dtype="c8")], [2, 3], order=1),
    row("IRFFT3D", "fed", [draw(2, 1, 2, dtype="c16"), np.int32([2, 1, 2])]),
    row("RGBToHSV", "image", [PIXELS]),
    row("HSVToRGB", "image", [PIXELS]),
    row("AdjustHue", "backwards", [PIXELS - 0.3], -0.4),
    *[row("AdjustSaturation", f"by_{factor}", [PIXELS], factor) for factor in (0.5, 2.0)],
    row("AdjustContrastv2", "batch", [draw(2, 2, 3, 2)], 1.5, order=2),
    row("NonMaxSuppression", "default", [BOXES, SCORES], 9),
    row("NonMaxSuppressionV2", "few", [BOXES, SCORES], 2, 0.9),
    row("NonMaxSuppressionV3", "apart", [BOXES, SCORES], 9, 0.0, 0.2),
    row("NonMaxSuppressionV3", "none", [BOXES[:0], SCORES[:0]], 9, 0.5, 0.0),
    row("NonMaxSuppressionV4", "padded", [BOXES, SCORES], 5, 0.5, 0.5, outputs=2, pad_to_max_output_size=True),
    row("FakeQuantWithMinMaxArgs", "narrow", [draw(4, 5)], min=-1.1, max=1.5, num_bits=3, narrow_range=True),
    row("FakeQuantWithMinMaxVars", "above_zero", [draw(4, 5), F32(0.5), F32(1.5)]),
    row("FakeQuantWithMinMaxVars", "half_way", [F32([1]), F32(0), F32(2)]),
    row("FakeQuantWithMinMaxVarsPerChannel", "mixed", [draw(5, 3), F32([-1, -3, 0]), F32([0.4, -1, 0])], num_bits=4),
]
