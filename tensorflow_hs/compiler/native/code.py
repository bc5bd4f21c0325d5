"""A small typed language for kernels: ordinary Python that writes LLVM's text as it runs.

A size is a Python int, over which a Python `for` unrolls, or else a `Size` that varies. Vectors have any number
of lanes, which LLVM cuts to the machine's registers; nothing depends on an auto-vectoriser or on fast-math flags.

>>> f = Function()
>>> x, y = f.argument(0, np.float32), f.argument(1, np.float32)
>>> for i, lanes in f.vectors(100, 16):
...     y.store(i, x.load(i, lanes) * 2 + 1)
>>> "fmul <4 x float>" in f.kernel().code
True
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tensorflow_hs.compiler.sizes import Size, varies

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Vector | float"
Index: TypeAlias = "Vector | int"

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
WORKSPACE = 512 << 10  # bytes that each thread lends to its kernels, since its stack may be small


@dataclass(frozen=True)
class Kernel:
    """The text of `kernel(arguments, task, workspace)`, called once for each task, in any order and on any thread."""

    code: str
    tasks: int = 1


class Partial(int):
    """The lanes of a vector of which only the first `count` are in use."""

    count: Vector

    def __new__(cls, lanes: int, count: Vector) -> Self:
        made = super().__new__(cls, lanes)
        made.count = count
        return made

    @property
    def mask(self) -> Vector:
        places = f"<{', '.join(f'i32 {lane}' for lane in range(self))}>"
        return Vector(self.count.f, places, np.dtype(np.int32), int(self)) < self.count.astype(np.int32)


def spell(dtype: DType, lanes: int = 1) -> str:
    """LLVM's name for a type."""
    element = {"b": "i1", "f": "float" if dtype.itemsize == 4 else "double"}.get(dtype.kind, f"i{dtype.itemsize * 8}")
    return element if lanes == 1 else f"<{lanes} x {element}>"


@dataclass(frozen=True, eq=False)
class Vector:
    """A value in registers. A number, or a vector of one lane, spreads to the other operand's lanes."""

    f: Function
    name: str
    dtype: DType
    lanes: int = 1

    def __str__(self) -> str:
        return f"{spell(self.dtype, self.lanes)} {self.name}"

    def like(self, other: Operand) -> Vector:
        """The operand with this vector's dtype and at least its lanes."""
        if isinstance(other, Vector):
            return other.spread(max(self.lanes, other.lanes))
        if isinstance(other, Size):
            return self.f.index(other).spread(self.lanes)
        return self.f.constant(other, self.dtype, self.lanes)

    def spread(self, lanes: int) -> Vector:
        """One lane, repeated."""
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, "two vectors differ in their lanes"
        first = self.f.value(f"insertelement {spell(self.dtype, lanes)} poison, {self}, i32 0", self.dtype, lanes)
        return first.pick([0] * lanes)

    def pick(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """The given lanes of this vector followed by `other`."""
        if self.lanes == 1:
            return self.spread(len(lanes))
        if len(lanes) == 1:
            return self.f.value(f"extractelement {self}, i32 {lanes[0]}", self.dtype)
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.f.value(f"shufflevector {self}, {other or self}, {mask}", self.dtype, len(lanes))

    def resized(self, lanes: int, fill: float = 0) -> Vector:
        """The first lanes, with `fill` in any that are added."""
        if lanes == self.lanes:
            return self
        if self.lanes == 1:
            blank = self.f.constant(fill, self.dtype, lanes)
            return self.f.value(f"insertelement {blank}, {self}, i32 0", self.dtype, lanes)
        return self.pick([min(lane, self.lanes) for lane in range(lanes)], self.like(fill))

    def astype(self, dtype: DTypeLike) -> Vector:
        """Converts as numpy does. A float that does not fit an integer dtype gives the nearest that does."""
        old, new = self.dtype, np.dtype(dtype)
        if new == old:
            return self
        if new.kind == "b":
            return self.differs(0)
        if old.kind == "f" and new.kind != "f":
            suffix = f"{_suffix(new, self.lanes)}.{_suffix(old, self.lanes)}"
            return self.f.call(f"llvm.fpto{'s' if new.kind == 'i' else 'u'}i.sat.{suffix}", [self], new, self.lanes)
        if new.kind == "f":
            how = {"f": "fpext" if new.itemsize == 8 else "fptrunc", "i": "sitofp"}.get(old.kind, "uitofp")
        elif old.kind == "b" or new.itemsize > old.itemsize:
            how = "sext" if old.kind == "i" else "zext"
        else:
            how = "trunc" if new.itemsize < old.itemsize else "bitcast"
        return self.f.value(f"{how} {self} to {spell(new, self.lanes)}", new, self.lanes)

    def view(self, dtype: DTypeLike) -> Vector:
        """The same bits under another dtype of the same size."""
        new = np.dtype(dtype)
        return self.f.value(f"bitcast {self} to {spell(new, self.lanes)}", new, self.lanes)

    def where(self, yes: Vector, no: Operand) -> Vector:
        """`yes` in the lanes where this is true, and `no` in the rest."""
        no = yes.like(no).spread(max(self.lanes, yes.like(no).lanes))
        return self.f.value(f"select {self}, {no.like(yes)}, {no}", yes.dtype, no.lanes)

    def intrinsic(self, name: str, *others: Operand) -> Vector:
        """One of LLVM's functions whose operands and result have one type, such as `sqrt` or `smin`."""
        lanes = max(self.like(operand).lanes for operand in (self, *others))
        first = self.spread(lanes)
        operands = [first, *map(first.like, others)]
        return self.f.call(f"llvm.{name}.{_suffix(self.dtype, lanes)}", operands, self.dtype, lanes)

    def fma(self, factor: Operand, addend: Operand) -> Vector:
        """`self * factor + addend`, in one instruction where the machine has one."""
        return self.intrinsic("fmuladd", factor, addend)

    def _binary(self, other: Operand, floating: str, signed: str, unsigned: str = "") -> Vector:
        right = self.like(other)
        assert right.dtype == self.dtype, "two vectors differ in their dtype"
        how = {"f": floating, "i": signed}.get(self.dtype.kind, unsigned or signed)
        dtype = BOOL if "cmp" in how else self.dtype
        return self.f.value(f"{how} {self.spread(right.lanes)}, {right.name}", dtype, right.lanes)

    def __add__(self, other: Operand) -> Vector:
        return self._binary(other, "fadd", "add")

    def __sub__(self, other: Operand) -> Vector:
        return self._binary(other, "fsub", "sub")

    def __rsub__(self, other: float) -> Vector:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Vector:
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> Vector:
        return self._binary(other, "fdiv", "")

    def __floordiv__(self, other: Index) -> Vector:
        """For indices, which are never negative."""
        return self._binary(other, "", "udiv")

    def __rfloordiv__(self, other: int) -> Vector:
        return self.like(other) // self

    def __mod__(self, other: Index) -> Vector:
        """For indices, which are never negative."""
        return self._binary(other, "", "urem")

    def __and__(self, other: Index) -> Vector:
        return self._binary(other, "", "and")

    def __or__(self, other: Index) -> Vector:
        return self._binary(other, "", "or")

    def __xor__(self, other: Index) -> Vector:
        return self._binary(other, "", "xor")

    def __lshift__(self, other: Index) -> Vector:
        return self._binary(other, "", "shl")

    def __rshift__(self, other: Index) -> Vector:
        return self._binary(other, "", "ashr", "lshr")

    def __lt__(self, other: Operand) -> Vector:
        return self._binary(other, "fcmp olt", "icmp slt", "icmp ult")

    def __le__(self, other: Operand) -> Vector:
        return self._binary(other, "fcmp ole", "icmp sle", "icmp ule")

    def __gt__(self, other: Operand) -> Vector:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Vector:
        return self.like(other) <= self

    def equals(self, other: Operand) -> Vector:
        return self._binary(other, "fcmp oeq", "icmp eq")

    def differs(self, other: Operand) -> Vector:
        return self._binary(other, "fcmp une", "icmp ne")

    def __neg__(self) -> Vector:
        return self.f.value(f"fneg {self}", self.dtype, self.lanes) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Vector:
        return self ^ -1

    __radd__, __rmul__ = __add__, __mul__


def nearest(lane: int, lanes: int | None) -> Index:
    """The lane, or the last one in use if that comes before it."""
    return (lanes.count - 1).intrinsic("smin", lane) if isinstance(lanes, Partial) else lane


def _suffix(dtype: DType, lanes: int) -> str:
    return f"{f'v{lanes}' if lanes > 1 else ''}{'f' if dtype.kind == 'f' else 'i'}{dtype.itemsize * 8}"


@dataclass(frozen=True, eq=False)
class Pointer:
    """Elements in memory. Indices count elements, and nothing checks them."""

    f: Function
    name: str
    dtype: DType

    @property
    def _stored(self) -> DType:
        return np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    def __add__(self, index: Index) -> Pointer:
        if isinstance(index, int) and index == 0:
            return self
        address = self.f.assign(f"getelementptr {spell(self._stored)}, ptr {self.name}, {self.f.index(index)}")
        return Pointer(self.f, address, self.dtype)

    def load(self, index: Index = 0, lanes: int = 1, stride: int = 1) -> Vector:
        """`lanes` elements that lie `stride` apart."""
        start, partial, lanes = self + index, lanes if isinstance(lanes, Partial) else None, int(lanes)
        if partial and stride == 1:
            blank, name = self.f.constant(0, self._stored, lanes), f"llvm.masked.load.{_suffix(self._stored, lanes)}.p0"
            kind = spell(self._stored, lanes)
            self.f.declarations[f"declare {kind} @{name}(ptr, i32, {spell(BOOL, lanes)}, {kind})"] = None
            text = f"call {kind} @{name}(ptr {start.name}, i32 1, {partial.mask}, {blank})"
            return self.f.value(text, self._stored, lanes).astype(self.dtype)
        if lanes == 1 or stride == 1:
            text = f"load {spell(self._stored, lanes)}, ptr {start.name}, align 1"
            return self.f.value(text, self._stored, lanes).astype(self.dtype)
        vector = start.load(nearest(0, partial) * stride).spread(lanes)
        for lane in range(1, lanes if stride else 0):
            element = start.load(nearest(lane, partial) * stride)
            vector = self.f.value(f"insertelement {vector}, {element}, i32 {lane}", self.dtype, lanes)
        return vector

    def store(self, index: Index, value: Vector, lanes: int | None = None) -> None:
        """Writes the lanes side by side: all of them, unless `lanes` is partial."""
        assert value.dtype == self.dtype, "a vector and its place differ in their dtype"
        value, start = value.astype(self._stored), self + index
        if isinstance(lanes, Partial):
            name, vector = f"llvm.masked.store.{_suffix(value.dtype, value.lanes)}.p0", spell(value.dtype, value.lanes)
            self.f.declarations[f"declare void @{name}({vector}, ptr, i32, {spell(BOOL, value.lanes)})"] = None
            self.f.emit(f"call void @{name}({value}, ptr {start.name}, i32 1, {lanes.mask})")
        else:
            self.f.emit(f"store {value}, ptr {start.name}, align 1")

    def prefetch(self, index: Index) -> None:
        """Asks for a cache line ahead of time. The index may lie outside the array."""
        self.f.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        self.f.emit(f"call void @llvm.prefetch.p0(ptr {(self + index).name}, i32 0, i32 3, i32 1)")


class Local:
    """A vector that changes from one round of a loop to the next. It stays in registers."""

    def __init__(self, start: Vector) -> None:
        # From one block to the next, LLVM carries a vector lane by lane unless its lanes are a power of two.
        self._start, self._lanes = start, 1 << (start.lanes - 1).bit_length()
        self._place = start.f.allocate(spell(start.dtype, self._lanes))
        self.set(start)

    def get(self) -> Vector:
        like = self._start
        held = like.f.value(f"load {spell(like.dtype, self._lanes)}, ptr {self._place}", like.dtype, self._lanes)
        return held.resized(like.lanes)

    def set(self, value: Vector) -> None:
        value.f.emit(f"store {value.resized(self._lanes)}, ptr {self._place}")


class Function:
    """A kernel while it is written."""

    def __init__(self) -> None:
        self.task = Vector(self, "%task", INDEX)
        self.declarations: dict[str, None] = {}
        self._head: list[str] = []
        self._body: list[str] = []
        self._scratch_bytes = 0
        self._sizes: dict[int, Vector] = {}

    def emit(self, line: str) -> None:
        self._body.append(f"  {line}")

    def assign(self, expression: str) -> str:
        name = f"%v{len(self._body)}"
        self.emit(f"{name} = {expression}")
        return name

    def value(self, expression: str, dtype: DType, lanes: int = 1) -> Vector:
        return Vector(self, self.assign(expression), dtype, lanes)

    def allocate(self, spelling: str) -> str:
        name = f"%s{len(self._head)}"
        self._head.append(f"  {name} = alloca {spelling}, align 64")
        return name

    def call(self, name: str, operands: Sequence[Vector], dtype: DType, lanes: int = 1) -> Vector:
        """Calls one of LLVM's functions, or of the C library's."""
        result, types = spell(dtype, lanes), ", ".join(spell(operand.dtype, operand.lanes) for operand in operands)
        self.declarations[f"declare {result} @{name}({types})"] = None
        return self.value(f"call {result} @{name}({', '.join(map(str, operands))})", dtype, lanes)

    def constant(self, number: float, dtype: DTypeLike, lanes: int = 1) -> Vector:
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", np.array(number, dtype).item()).hex()
        else:
            text = str(bool(number)).lower() if dtype.kind == "b" else str(int(number))
        return Vector(self, text if lanes == 1 else f"splat ({spell(dtype)} {text})", dtype, lanes)

    def index(self, index: Index) -> Vector:
        if isinstance(index, Size):
            found: Vector = index.at(lambda argument: self._size(argument.place))
            return found
        return index if isinstance(index, Vector) else self.constant(index, INDEX)

    def _size(self, place: int) -> Vector:
        """The address of the sizes that vary lies just before the arguments."""
        if place not in self._sizes:
            name = f"%n{place}"
            self._head += [
                f"  {name}.all.at = getelementptr ptr, ptr %arguments, i64 -1",
                f"  {name}.all = load ptr, ptr {name}.all.at",
                f"  {name}.at = getelementptr i64, ptr {name}.all, i64 {place}",
                f"  {name} = load i64, ptr {name}.at",
            ]
            self._sizes[place] = Vector(self, name, INDEX)
        return self._sizes[place]

    def argument(self, position: int, dtype: DTypeLike) -> Pointer:
        """The kernel's array at that position."""
        slot = self.assign(f"getelementptr ptr, ptr %arguments, i64 {position}")
        return Pointer(self, self.assign(f"load ptr, ptr {slot}"), np.dtype(dtype))

    def scratch(self, size: int, dtype: DTypeLike) -> Pointer:
        """Whole cache lines of the thread's workspace, with unknown contents."""
        start = self._scratch_bytes
        self._scratch_bytes += -(-size * np.dtype(dtype).itemsize // 64) * 64
        assert self._scratch_bytes <= WORKSPACE, "a kernel asks for more scratch memory than a thread has"
        return Pointer(self, self.assign(f"getelementptr i8, ptr %workspace, i64 {start}"), np.dtype(dtype))

    @contextmanager
    def when(self, condition: Vector | bool) -> Iterator[None]:
        """An `if`."""
        if condition is True:
            yield
            return
        test = condition if isinstance(condition, Vector) else self.constant(condition, BOOL)
        label = f"if{len(self._body)}"
        self.emit(f"br {test}, label %{label}, label %{label}.end")
        self._body.append(f"{label}:")
        yield
        self.emit(f"br label %{label}.end")
        self._body.append(f"{label}.end:")

    @contextmanager
    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Vector]:
        """A `for` over `range(start, stop, step)`."""
        if isinstance(start, int) and isinstance(stop, int) and len(range(start, stop, step)) == 1:
            yield self.index(start)
            return
        counter = Local(self.index(start))
        with self.when(self.index(start) < stop):
            label = f"for{len(self._body)}"
            self.emit(f"br label %{label}")
            self._body.append(f"{label}:")
            index = counter.get()
            yield index
            following = self.value(f"add nsw {index}, {step}", INDEX)
            counter.set(following)
            self.emit(f"br {following < stop}, label %{label}, label %{label}.end")
            self._body.append(f"{label}.end:")

    def vectors(self, size: int, lanes: int, part: tuple[Vector, Vector] | None = None) -> Iterator[tuple[Vector, int]]:
        """Covers `range(size)`: yields an index and its lanes inside a loop of whole vectors, then once for the rest.

        With `part`, only from its start, a multiple of `lanes`, to its stop, another multiple or `size`.
        """
        if varies(size):
            start, stop = part or (self.index(0), self.index(size))
            last = stop - stop % lanes
            with self.loop(start, last, lanes) as index:
                yield index, lanes
            if lanes > 1:
                with self.when(last < stop):
                    yield last, Partial(lanes, stop - last)
            return
        whole = size - size % lanes
        if whole:
            with self.loop(part[0] if part else 0, part[1].intrinsic("smin", whole) if part else whole, lanes) as index:
                yield index, lanes
        if whole < size:
            with self.when(part[1].equals(size) if part else True):
                yield self.index(whole), size - whole

    def part(self, number: Vector, length: int, size: int) -> tuple[Vector, Vector]:
        """The start and stop of one of the parts of that length which make up `range(size)`."""
        start = number * length
        return start, (start + length).intrinsic("smin", size)

    def kernel(self, tasks: int = 1) -> Kernel:
        """Ends the function."""
        parameters = "ptr %arguments, i64 %task, ptr noalias align 64 %workspace"
        opening = f'define void @kernel({parameters}) nounwind "min-legal-vector-width"="512" {{'
        return Kernel("\n".join([opening, *self._head, *self._body, "  ret void", "}", *self.declarations]), tasks)
