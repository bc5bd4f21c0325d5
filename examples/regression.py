"""Fits a line to points by gradient descent."""

import numpy as np
from numpy.typing import NDArray

import tensorflow_hs as hs


@hs.Session.do
def fit(xs: NDArray[np.float32], ys: NDArray[np.float32]) -> hs.SessionDo[tuple[float, float]]:
    w = yield from hs.initialized_variable(0.0, name="w")
    b = yield from hs.initialized_variable(0.0, name="b")
    loss = hs.reduce_mean(hs.square(hs.read_value(w) * xs + hs.read_value(b) - ys))
    step = yield from hs.minimize_with(hs.gradient_descent(0.1), loss, [w, b])
    yield from hs.Session.replicate_(1000, hs.run_(step))
    slope, intercept = yield from hs.run((w, b))
    return float(slope), float(intercept)


if __name__ == "__main__":
    xs = np.linspace(0, 1, 100, dtype=np.float32)
    slope, intercept = hs.run_session(fit(xs, 3 * xs + 8))
    print(f"y = {slope:.2f} x + {intercept:.2f}")
