"""Holds gradients against finite differences.

A gradient is checked along one random direction for each input, which costs two runs whatever the size. Only when
that fails is each element tried, to say which is wrong.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt

from tensorflow_hs.building.application import Application, inputs_first
from tensorflow_hs.building.apply import apply_many
from tensorflow_hs.building.constants import Const
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import DTypeError, RunError
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.testing.closeness import type_of_array
from tensorflow_hs.testing.trial import Derivative, Function, Input, Knowledge, Trial, direction, failing_as

# By the bits of the coarsest float in the graph: the step, and the relative error that is allowed.
_PRECISION = {64: (1e-5, 1e-6), 32: (3e-3, 5e-3), 16: (6e-2, 5e-2)}
MOST_ELEMENTS_TRIED = 200
MOST_OUTPUTS_TRIED = 5


class NotSmoothError(AssertionError):
    """A gradient cannot be checked at this point, because the function has a kink, a jump or a pole there.

    Example:
        >>> import tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> try:
        ...     testing.check_gradients(hs.relu, [0.0])
        ... except testing.NotSmoothError:
        ...     print("try another point")
        try another point
    """


def check_gradients(f: Function | Tensor, *arrays: npt.ArrayLike, order: int = 2) -> None:
    """Checks the gradients of a function, by its inputs and by its variables, against finite differences.

    The check is in float64. If `f` has float32 of its own, as a layer's weights are by default, it is in float32, and
    less strict.

    Args:
        f: Takes a tensor for each array, and gives a tensor, a list of them, or a `Build` that gives either. Or an
            expression, such as `tensors(differentiable=True)` draws, which is checked by its float constants.
        arrays: The point to check at. Integers are passed on, and have no gradient.
        order: How many derivatives to check: 2 includes the gradient of the gradient.

    Raises:
        AssertionError: With the element whose gradient is most wrong.
        NotSmoothError: If finite differences say nothing at this point.

    Example:
        >>> import tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> testing.check_gradients(lambda a, b: hs.square(a * b), [0.5, -1.5], 2.0)
        >>> testing.check_gradients(lambda a: a * hs.stop_gradient(a), [0.5, -1.5])  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        AssertionError: Derivative 1 by input 0 is wrong at [1], where that is -1.5: `gradients` gives ...
    """
    if order < 1:
        raise ValueError(f"`order` counts derivatives, so it is 1 or more, but got {order}.")
    function, given = _by_constants(f) if isinstance(f, Tensor) else (f, [np.asarray(x) for x in arrays])
    with failing_as("For finite differences"):
        trial = precise_trial(function, given).differentiate(order)
        if not trial.derivatives:
            raise ValueError(
                "There is no gradient to check: `f` must give floats, and take some or read a variable of them."
            )
        check_derivatives(trial)


def _by_constants(y: Tensor) -> tuple[Function, list[Array]]:
    """An expression as a function of its float constants, and their values."""
    order: dict[Application, None] = {}
    for each in inputs_first(y.source, order.__contains__) if isinstance(y.source, Application) else ():
        order[each] = None
    values = {x: x.definition.value for x in order if isinstance(x.definition, Const)}
    values = {x: value for x, value in values.items() if value.dtype.kind in INEXACT}

    def f(*inputs: Tensor) -> Tensor:
        made: dict[object, Sequence[Tensor]] = {x: [given] for x, given in zip(values, inputs)}
        for x in order:
            if x not in made:
                made[x] = apply_many(x.definition, *[made[each.source][each.index] for each in x.inputs])
        return made[y.source][y.index]

    if not order or any(not isinstance(each.source, Application) for x in order for each in x.inputs):
        raise ValueError("Only an expression over constants can be checked by itself. Pass a function and arrays.")
    return f, list(values.values())


def precise_trial(f: Function, arrays: Sequence[Array], knowledge: Knowledge = tuple) -> Trial:
    """A trial in float64, if the function allows that."""
    try:
        wide = [x.astype(np.result_type(x, np.float64)) if x.dtype.kind in INEXACT else x for x in arrays]
        return Trial(f, wide, knowledge)
    except DTypeError:
        with contextlib.suppress(DTypeError):
            return Trial(f, arrays, knowledge)
        return Trial(f, [x.astype(np.float32) if x.dtype.kind == "f" else x for x in arrays], knowledge)


def check_derivatives(trial: Trial, tolerance: float | None = None) -> None:
    generator = np.random.default_rng(1)
    for order, derivative in enumerate(trial.derivatives, 1):
        for x, gradient in zip(derivative.xs, trial.run(derivative.gradients)):
            at, what = trial.feeds[x], f"Derivative {order} by {trial.labels[x]}"
            if gradient.shape != at.shape:
                raise AssertionError(f"{what} is {type_of_array(gradient)}, but that is {type_of_array(at)}.")
            slopes = _Slopes(trial, derivative, x, gradient, tolerance or 0.0)
            along = direction(generator, at.shape, at.dtype)
            if at.size and not slopes.agree(along):
                raise slopes.fault(what, along)


class _Slopes:
    """The slope of one weighted sum as one input moves: by the gradient, and by running on both sides."""

    def __init__(self, trial: Trial, derivative: Derivative, x: Input, gradient: Array, tolerance: float) -> None:
        self.trial, self.derivative, self.x, self.gradient = trial, derivative, x, gradient
        self.weights = [trial.feeds[weight] for weight in derivative.weights]
        dtypes = {each.dtype for node in trial.nodes if node.op != "Const" for each in node.types}
        coarsest = max((np.finfo(each) for each in dtypes if each and each.kind in INEXACT), key=lambda info: info.eps)
        self.step, self.tolerance = _PRECISION[coarsest.bits]
        self.tolerance, self.epsilon = max(self.tolerance, tolerance), float(coarsest.eps)

    def _terms(self, move: Array) -> Array:
        trial, at = self.trial, self.trial.feeds[self.x]
        weights = [weight.astype(complex) for weight in self.weights]
        with np.errstate(all="ignore"):
            moved = np.asarray(at + move, at.dtype)
        try:
            ys = trial.run(self.derivative.ys, {self.x: moved}, "auto")
        except RunError as error:
            raise NotSmoothError(f"The function fails when {trial.labels[self.x]} moves a little: {error}") from error
        if [y.shape for y in ys] != [weight.shape for weight in weights]:
            raise NotSmoothError(f"The result changes its shape when {trial.labels[self.x]} moves a little.")
        with np.errstate(all="ignore"):
            return np.concatenate([(y * weight).real.ravel() for y, weight in zip(ys, weights)])

    def _between(self, low: Array, high: Array, distance: float) -> tuple[float, float]:
        """The slope, and how much of it may be rounding. A term that does not move adds none, even if infinite."""
        below, above = self._terms(low), self._terms(high)
        moved = below != above
        with np.errstate(all="ignore"):
            noise = 8 * self.epsilon * (1 + abs(above[np.isfinite(above)]).sum())
            return float((above[moved] - below[moved]).sum() / distance), float(noise / distance)

    def measured(self, along: Array, step: float) -> tuple[float, float]:
        return self._between(-step * along, step * along, 2 * step)

    def claimed(self, along: Array) -> tuple[float, float]:
        """The slope, and the error that is allowed. A complex gradient is d/dx + i d/dy, as in TensorFlow."""
        with np.errstate(all="ignore"):
            terms = (np.conj(self.gradient.astype(complex)) * along).real[along != 0]
            return float(terms.sum()), float(self.tolerance * (abs(terms).sum() + 0.01))

    def agree(self, along: Array) -> bool:
        """A step can be too long for a sharp bend or too short for rounding, so a miss is tried with others."""
        claimed, allowed = self.claimed(along)
        size = max(1.0, float(abs(self.trial.feeds[self.x]).min()))
        for step in (self.step, self.step / 30, self.step * 10 * size) if np.isfinite(claimed) else ():
            measured, noise = self.measured(along, step)
            if abs(measured - claimed) <= allowed + (noise if step >= self.step else min(noise, allowed)):
                return True
        return False

    def is_smooth(self, along: Array) -> bool:
        """At a kink the two sides' slopes differ, and a shorter step does not help. At a jump it steepens them."""
        if abs(self.trial.feeds[self.x][along != 0]).max() * self.epsilon > 100 * self.step * self.tolerance:
            return False  # so large that the step is lost in rounding
        gaps, slopes = [], []
        for step in (self.step, self.step / 4):
            left, noise = self._between(-step * along, 0 * along, step)
            right, _ = self._between(0 * along, step * along, step)
            gaps.append(abs(left - right))
            slopes.append((left + right) / 2)
        settles = abs(slopes[0] - slopes[1]) <= 10 * self.tolerance * abs(slopes[1]) + 2 * noise
        return settles and gaps[1] <= gaps[0] / 2 + 2 * noise

    def _by_output(self, along: Array) -> Iterator[tuple[str, _Slopes]]:
        """The slopes of single elements of the outputs, the steepest first. A user can check those by hand."""
        places = [(at, index) for at, weight in enumerate(self.weights) for index in np.ndindex(weight.shape)]
        with np.errstate(all="ignore"):
            moves = abs(self._terms(self.step * along) - self._terms(-self.step * along))
        for at, index in (places[each] for each in np.argsort(-moves, stable=True)[:MOST_OUTPUTS_TRIED]):
            single = copy.copy(self)
            single.weights = [np.zeros_like(weight) for weight in self.weights]
            single.weights[at][index] = 1
            wanted = self.derivative.gradients[self.derivative.xs.index(self.x)]
            [single.gradient] = self.trial.run([wanted], dict(zip(self.derivative.weights, single.weights)))
            yield f"output {at} at {list(index)}", single

    def fault(self, what: str, along: Array) -> AssertionError:
        at, place = self.trial.feeds[self.x], "along a random direction"
        units = [1, 1j] if at.dtype.kind == "c" else [1]
        misses = []
        for index, unit in itertools.islice(itertools.product(np.ndindex(at.shape), units), MOST_ELEMENTS_TRIED):
            single = np.zeros_like(at)
            single[index] = unit
            if not self.agree(single):
                gap = abs(self.claimed(single)[0] - self.measured(single, self.step)[0])
                part = "" if unit == 1 else " in the imaginary part"
                misses.append(
                    (np.nan_to_num(gap, nan=np.inf), f"at {list(index)}{part}, where that is {at[index]!s}", single)
                )
        if misses:
            _, place, along = max(misses, key=lambda miss: miss[0])
        singles = self._by_output(along) if misses and self.derivative is self.trial.derivatives[0] else ()
        wrong = ((name, each) for name, each in singles if not each.agree(along))
        subject, shown = next(wrong, ("a randomly weighted sum of the outputs", self))
        claimed, measured = shown.claimed(along)[0], shown.measured(along, self.step)[0]
        gap = abs(claimed - measured)
        facts = (
            f"`gradients` gives {claimed:.6g} and finite differences {measured:.6g}, off by {gap:.3g}, for {subject}"
        )
        if self.is_smooth(along):
            return AssertionError(f"{what} is wrong {place}: {facts}.")
        return NotSmoothError(
            f"{what} cannot be checked {place}: the function is not smooth there, on the scale of a step. {facts}."
        )
