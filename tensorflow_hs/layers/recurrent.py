"""The layers that read a sequence one step at a time, and carry a state along. Each is one `scan`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.monad import BuildDo, action
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Variable
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INTEGERS, DTypeLike, as_dtype
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.layers.layer import Initializer, scoped, sequences, sizes, summary, weights
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.exponentials import sigmoid, tanh
from tensorflow_hs.ops.fills import filled
from tensorflow_hs.ops.joins import split
from tensorflow_hs.ops.shapes import reshape, size_along
from tensorflow_hs.ops.variables import initialized_variable, read_value, zero_initialized_variable
from tensorflow_hs.train.initializers import glorot_uniform
from tensorflow_hs.transforms.control.forms import scan

_SWAP_BATCH_AND_TIME = (1, 0, 2)

_State = tuple[Tensor, ...]
"""Tensors `[batch, units]`, of which the first is the output."""


@dataclass(frozen=True, repr=False)
class Recurrent:
    """The loop that recurrent layers share. A subclass says what one step does."""

    kernel: Variable
    recurrent_kernel: Variable
    bias: Variable
    kind: ClassVar[str]

    @property
    def variables(self) -> tuple[Variable, ...]:
        """All three, in the order and the layout of Keras's weights."""
        return self.kernel, self.recurrent_kernel, self.bias

    def __repr__(self) -> str:
        return summary(self, self.variables)

    def _input_bias(self) -> Tensor:
        return read_value(self.bias)

    def _step(self, state: _State, x: Tensor) -> _State:
        """The next state, from an input that has been through the kernel."""
        raise NotImplementedError

    def _run(self, xs: TensorLike, start: list[TensorLike | None], lengths: TensorLike | None) -> tuple[Expr, Any]:
        xs = sequences(self.kind, xs, self.kernel)
        live = None if lengths is None else self._live(xs, lengths)
        steps = transpose(xs, _SWAP_BATCH_AND_TIME)
        steps = steps if live is None else where(live, steps, 0)  # or a NaN in the padding would reach the gradients
        projected = steps @ read_value(self.kernel) + self._input_bias()  # for all steps in one product

        def step(state: _State, at: tuple[Tensor, Tensor | None]) -> tuple[_State, Tensor]:
            x, live = at
            after = self._step(state, x)
            if live is None:
                return after, after[0]
            return tuple(where(live, new, old) for new, old in zip(after, state)), where(live, after[0], 0)

        state, outputs = scan(step, tuple(self._start(xs, part) for part in start), (projected, live))
        return transpose(outputs, _SWAP_BATCH_AND_TIME), state

    def _start(self, xs: Tensor, given: TensorLike | None) -> Tensor:
        blank = filled([size_along(xs, 0), (self.recurrent_kernel.shape or ())[0]], 0, self.kernel.dtype)
        start = blank if given is None else to_tensor(given, blank.dtype)
        if start.dtype != blank.dtype or not compatible(start.shape, blank.shape):
            kind = ShapeError if start.dtype == blank.dtype else DTypeError
            raise kind(f"This {self.kind} layer needs a state of {blank.type} for {xs.type}, but got {start.type}.")
        return start

    def _live(self, xs: Tensor, lengths: TensorLike) -> Expr:
        """Whether each row is still going at each step: `[time, batch, 1]`."""
        ends = to_tensor(lengths)
        if as_dtype(ends.dtype).kind not in INTEGERS:
            raise DTypeError(f"This {self.kind} layer needs integers for `lengths`, but got {ends.type}.")
        if not compatible(ends.shape, (xs.shape or (None,))[:1]):
            raise ShapeError(f"This {self.kind} layer needs a length for each row of {xs.type}, but got {ends.type}.")
        time, batch = size_along(xs, 1), size_along(xs, 0)
        return reshape(ranges.range(time), [time, 1, 1]) < reshape(cast(ends, np.int32), [batch, 1])


@dataclass(frozen=True, repr=False)
class LSTM(Recurrent):
    """What `lstm` makes. The columns of each variable are in four runs: input gate, forget gate, cell, output gate."""

    kind = "lstm"

    def __call__(
        self, xs: TensorLike, state: tuple[TensorLike, TensorLike] | None = None, *, lengths: TensorLike | None = None
    ) -> tuple[Expr, tuple[Expr, Expr]]:
        """The output of each step, `[batch, time, units]`, and the last state.

        Args:
            xs: The sequences, `[batch, time, inputs]`.
            state: The pair `(output, cell)` to start from, each `[batch, units]`. By default, zeros.
            lengths: How many steps of each row count. Past those, a row keeps its state and gives zeros.
        """
        if state is not None and not (isinstance(state, tuple | list) and len(state) == 2):
            raise BuildError(f"The state of an lstm is the pair (output, cell), but got {describe(state)}.")
        return self._run(xs, [None, None] if state is None else list(state), lengths)

    def _step(self, state: _State, x: Tensor) -> _State:
        output, cell = state
        admit, keep, news, show = split(x + output @ read_value(self.recurrent_kernel), 4, axis=1)
        cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(news)
        return sigmoid(show) * tanh(cell), cell


@action
def lstm(
    inputs: int,
    units: int,
    *,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[LSTM]:
    """Long short-term memory: the usual recurrent layer, called as `layer(xs, state=None, lengths=None)`.

    Args:
        inputs: The size of the input's last axis.
        units: That of the output's, and of the state's.
        initializer: Gives the two first kernels, from a shape and a dtype.
        dtype: That of the variables, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> outputs, (last, cell) = hs.eval_build(hs.layers.lstm(3, 8))(hs.ones([2, 5, 3]))
        >>> outputs.shape, last.shape
        ((2, 5, 8), (2, 8))
    """
    inputs, units = sizes("lstm", inputs=inputs, units=units)
    kernel = yield from scoped(name, weights((inputs, 4 * units), initializer, dtype, name and "kernel"))
    recurrent = yield from scoped(name, weights((units, 4 * units), initializer, dtype, name and "recurrent_kernel"))
    first = np.repeat([0, 1, 0, 0], units).astype(kernel.dtype)  # it learns sooner if it starts by forgetting little
    return LSTM(kernel, recurrent, (yield from scoped(name, initialized_variable(first, name=name and "bias"))))


@dataclass(frozen=True, repr=False)
class GRU(Recurrent):
    """What `gru` makes. The columns of each variable are in three runs: update gate, reset gate, candidate.

    The bias has a row for each of the two kernels.
    """

    kind = "gru"

    def __call__(
        self, xs: TensorLike, state: TensorLike | None = None, *, lengths: TensorLike | None = None
    ) -> tuple[Expr, Expr]:
        """The output of each step, `[batch, time, units]`, and the last state.

        Args:
            xs: The sequences, `[batch, time, inputs]`.
            state: The output to start from, `[batch, units]`. By default, zeros.
            lengths: How many steps of each row count. Past those, a row keeps its state and gives zeros.
        """
        outputs, (last,) = self._run(xs, [state], lengths)
        return outputs, last

    def _input_bias(self) -> Tensor:
        return read_value(self.bias)[0]

    def _step(self, state: _State, x: Tensor) -> _State:
        [output] = state
        new = split(x, 3, axis=1)
        old = split(output @ read_value(self.recurrent_kernel) + read_value(self.bias)[1], 3, axis=1)
        keep, reset = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
        return (keep * output + (1 - keep) * tanh(new[2] + reset * old[2]),)


@action
def gru(
    inputs: int,
    units: int,
    *,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[GRU]:
    """The gated recurrent unit: a smaller `lstm`, whose state is only its output. It is called in the same way.

    Args:
        inputs: The size of the input's last axis.
        units: That of the output's, and of the state's.
        initializer: Gives the two first kernels, from a shape and a dtype.
        dtype: That of the variables, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> outputs, last = hs.eval_build(hs.layers.gru(3, 8))(hs.ones([2, 5, 3]), lengths=[5, 2])
        >>> outputs.shape, last.shape
        ((2, 5, 8), (2, 8))
    """
    inputs, units = sizes("gru", inputs=inputs, units=units)
    kernel = yield from scoped(name, weights((inputs, 3 * units), initializer, dtype, name and "kernel"))
    recurrent = yield from scoped(name, weights((units, 3 * units), initializer, dtype, name and "recurrent_kernel"))
    bias = yield from scoped(name, zero_initialized_variable((2, 3 * units), dtype, name=name and "bias"))
    return GRU(kernel, recurrent, bias)
