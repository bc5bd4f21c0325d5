"""The suppression of boxes in TensorFlow 2's object detectors."""

import numpy as np

from tests.ops.case import Case, draw, raw

BOXES, SCORES = draw(2, 8, 3, 4, low=-0.2, high=1.2), draw(2, 8, 3, low=0, high=1)


def row(op_type, name, arrays, *limits, outputs, **attrs):
    op = raw(op_type, outputs, **attrs)
    return Case(f"{op_type}_{name}", lambda *inputs: op(*inputs, *limits), arrays, order=0)


ONE = [np.ascontiguousarray(x[0, :, 0]) for x in (BOXES, SCORES)]
CASES = [
    row("NonMaxSuppressionV5", "hard", ONE, 9, 0.1, 0.2, 0.0, outputs=3, pad_to_max_output_size=True),
    row("NonMaxSuppressionV5", "soft", ONE, 6, 0.1, 0.1, 0.05, outputs=3),
    row("CombinedNonMaxSuppression", "each", [BOXES, SCORES], 3, 5, 0.2, 0.3, outputs=4, clip_boxes=False),
    row(
        "CombinedNonMaxSuppression", "shared", [BOXES[:, :, :1], SCORES], 2, 9, 0.2, 0.7, outputs=4, pad_per_class=True
    ),
]
