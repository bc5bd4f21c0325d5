"""The minimizers, with TensorFlow's update rules and defaults. Each rule is ordinary ops, which the compiler fuses.

A setting may be a number, a tensor, a variable or a schedule.
Haskell: `gradientDescent` and `adam` of `TensorFlow.Minimize`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, Variable
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import as_dtype
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.arithmetic import square
from tensorflow_hs.ops.casting import cast, imag, is_kind, real
from tensorflow_hs.ops.exponentials import sqrt
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.train.updates import Point, Setting, Update, minimizer


def gradient_descent(rate: Setting) -> Update:
    """The plainest minimizer: it moves each variable by `-rate * gradient`.

    Args:
        rate: The learning rate: a number, a scalar tensor or a schedule.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.initialized_variable(1.0))
        ...     s.run(s.perform(hs.minimize_with(hs.gradient_descent(0.25), hs.read_value(x) ** 2, [x])))
        ...     print(f"{s.run(x):.3f}")
        0.500
    """

    def rule(at: Point) -> tuple[Tensor, Sequence[Tensor]]:
        [rate] = at.settings
        return -rate * at.gradient, []

    return minimizer("gradient_descent", rule, [_checked("rate", rate)], {})


def momentum(rate: Setting, momentum: Setting = 0.9, use_nesterov: bool = False) -> Update:
    """Gradient descent that gathers speed: it moves by `-rate * velocity`, with `velocity = momentum * velocity + g`.

    Args:
        rate: The learning rate: a number, a scalar tensor or a schedule.
        momentum: How much of its velocity a variable keeps from one step to the next.
        use_nesterov: Whether to move by the velocity that the next step would have, with this gradient again.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.initialized_variable(1.0))
        ...     s.run(s.perform(hs.minimize_with(hs.momentum(0.1), hs.read_value(x) ** 2, [x])))
        ...     print(f"{s.run(x):.3f}")
        0.800
    """
    use_nesterov = static_bool(use_nesterov, "momentum", "use_nesterov")
    settings = [_checked("rate", rate), _checked("momentum", momentum, 0)]

    def rule(at: Point) -> tuple[Tensor, Sequence[Tensor]]:
        rate, momentum = at.settings
        velocity = momentum * at.slots[0] + at.gradient
        return -rate * (momentum * velocity + at.gradient if use_nesterov else velocity), [velocity]

    return minimizer("momentum", rule, settings, {"velocity": 0})


def adagrad(rate: Setting, initial_accumulator_value: float = 0.1) -> Update:
    """Divides each step by the root of the sum of all squared gradients so far, which suits rarely used weights.

    Args:
        rate: The learning rate: a number, a scalar tensor or a schedule.
        initial_accumulator_value: What that sum starts at, above 0.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.initialized_variable(1.0))
        ...     s.run(s.perform(hs.minimize_with(hs.adagrad(0.1), hs.read_value(x) ** 2, [x])))
        ...     print(f"{s.run(x):.3f}")
        0.901
    """
    settings = [_checked("rate", rate)]
    if not isinstance(initial_accumulator_value, Real) or not initial_accumulator_value > 0:
        raise BuildError(f"`initial_accumulator_value` is a number above 0, but got {initial_accumulator_value!r}.")

    def rule(at: Point) -> tuple[Tensor, Sequence[Tensor]]:
        [rate] = at.settings
        total = at.slots[0] + _energy(at.gradient)
        return -rate * at.gradient / sqrt(total), [total]

    return minimizer("adagrad", rule, settings, {"total": initial_accumulator_value})


def rmsprop(
    rate: Setting, decay: Setting = 0.9, momentum: Setting = 0.0, epsilon: Setting = 1e-10, centered: bool = False
) -> Update:
    """Divides each step by the root of a moving mean of squared gradients, which starts at 1.

    Args:
        rate: The learning rate: a number, a scalar tensor or a schedule.
        decay: How slowly that mean forgets, from 0 to 1.
        momentum: How much of the last step is added to this one.
        epsilon: Added under the root, so that the divisor is never 0.
        centered: Whether to use the moving variance of the gradients instead.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.initialized_variable(1.0))
        ...     s.run(s.perform(hs.minimize_with(hs.rmsprop(0.1), hs.read_value(x) ** 2, [x])))
        ...     print(f"{s.run(x):.3f}")
        0.825
    """
    centered = static_bool(centered, "rmsprop", "centered")
    settings = [_checked("rate", rate), _checked("decay", decay, 0, 1)]
    settings += [_checked("momentum", momentum, 0), _checked("epsilon", epsilon, 0)]
    coasts = not (isinstance(momentum, int | float) and momentum == 0)

    def rule(at: Point) -> tuple[Tensor, Sequence[Tensor]]:
        rate, decay, momentum, epsilon = at.settings
        means = [_moving(at.slots[0], _energy(at.gradient), decay)]
        if centered:
            means.append(_moving(at.slots[1], at.gradient, decay))
        change = -rate * at.gradient / sqrt((_variance(*means) if centered else means[0]) + epsilon)
        if not coasts:
            return change, means
        change = momentum * at.slots[-1] + change
        return change, [*means, change]

    slots = {"square": 1} | ({"mean": 0} if centered else {}) | ({"change": 0} if coasts else {})
    return minimizer("rmsprop", rule, settings, slots)


def adam(rate: Setting = 0.001, beta1: Setting = 0.9, beta2: Setting = 0.999, epsilon: Setting = 1e-8) -> Update:
    """The Adam minimizer: a good first choice for a neural network.

    It scales each weight's step by the recent size of that weight's gradient, and keeps two slots for each variable.

    Args:
        rate: The learning rate: a number, a scalar tensor or a schedule.
        beta1: How slowly the moving mean of the gradient forgets, from 0 to 1.
        beta2: The same for the moving mean of its square.
        epsilon: Added to the divisor, so that it is never 0.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.initialized_variable(1.0))
        ...     s.run(s.perform(hs.minimize_with(hs.adam(0.1), hs.read_value(x) ** 2, [x])))
        ...     print(f"{s.run(x):.3f}")
        0.900
    """
    settings = _adam_settings(rate, beta1, beta2, epsilon)
    return minimizer("adam", lambda at: _adam(at, *at.settings), settings, {"m": 0, "v": 0}, counts=True)


def adamw(
    rate: Setting = 0.001,
    weight_decay: Setting = 0.004,
    beta1: Setting = 0.9,
    beta2: Setting = 0.999,
    epsilon: Setting = 1e-7,
) -> Update:
    """`adam` that also pulls the weights towards 0, against overfitting. The defaults are Keras's.

    Args:
        rate: The learning rate: a number, a scalar tensor or a schedule.
        weight_decay: Each step shrinks each variable by the fraction `rate * weight_decay`.
        beta1: How slowly the moving mean of the gradient forgets, from 0 to 1.
        beta2: The same for the moving mean of its square.
        epsilon: Added to the divisor, so that it is never 0.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.initialized_variable(1.0))
        ...     s.run(s.perform(hs.minimize_with(hs.adamw(0.1, weight_decay=0.5), hs.read_value(x) ** 2, [x])))
        ...     print(f"{s.run(x):.3f}")
        0.850
    """
    settings = [_checked("weight_decay", weight_decay, 0), *_adam_settings(rate, beta1, beta2, epsilon)]

    def rule(at: Point) -> tuple[Tensor, Sequence[Tensor]]:
        weight_decay, rate, *others = at.settings
        change, slots = _adam(at, rate, *others)
        return change - rate * weight_decay * at.value, slots

    return minimizer("adamw", rule, settings, {"m": 0, "v": 0}, counts=True)


def _adam(at: Point, rate: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
    m = _moving(at.slots[0], at.gradient, beta1)
    v = _moving(at.slots[1], _energy(at.gradient), beta2)
    corrected = -rate * sqrt(1 - beta2**at.step) / (1 - beta1**at.step)  # both means started at 0
    return corrected * m / (sqrt(v) + epsilon), [m, v]


def _adam_settings(rate: Setting, beta1: Setting, beta2: Setting, epsilon: Setting) -> list[Setting]:
    first = _checked("rate", rate)
    return [first, _checked("beta1", beta1, 0, 1), _checked("beta2", beta2, 0, 1), _checked("epsilon", epsilon, 0)]


def _moving(mean: Tensor, x: Tensor, decay: Tensor) -> Tensor:
    return mean + (x - mean) * (1 - decay)


def _energy(x: Tensor) -> Tensor:
    """The square of the modulus, in the dtype of `x`. A complex number's own square may be negative."""
    return cast(square(real(x)) + square(imag(x)), x.dtype) if is_kind(x, "c") else square(x)


def _variance(mean_square: Tensor, mean: Tensor) -> Tensor:
    """With a steady gradient the difference is all rounding, so it is kept from falling below that, or below 0."""
    rounding = real(mean_square) * np.finfo(as_dtype(mean.dtype)).eps
    return cast(maximum(real(mean_square - _energy(mean)), rounding), mean.dtype)


def _checked(name: str, setting: Setting, low: float = -math.inf, high: float = math.inf) -> Setting:
    """A number stays one, so that it is rounded only once, to the dtype of each variable."""
    if isinstance(setting, Tensor | Variable) or callable(setting):
        return setting
    if isinstance(setting, np.ndarray):
        return to_tensor(setting)
    if not isinstance(setting, Real):
        raise BuildError(
            f"`{name}` is a number, a tensor, a variable or a schedule, but got {describe(setting)}. "
            "A minimizer is made by a call such as `adam(0.01)`."
        )
    if not low <= float(setting) < high:
        wanted = "finite" if low < 0 else f"at least {low}" + (f" and less than {high}" if high < math.inf else "")
        raise BuildError(f"`{name}` must be {wanted}, but is {setting}.")
    return float(setting)
