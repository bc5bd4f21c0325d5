"""A persistent list that grows at its end: Haskell's cons list, read in the order that it was written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, final, overload

T = TypeVar("T")


@final
class Chain(Sequence[T]):
    """An immutable sequence. Adding an item is O(1), and shares every cell with the shorter chain."""

    __slots__ = ("_cells", "_length")

    def __init__(self, items: Iterable[T] = (), before: Chain[T] | None = None) -> None:
        cells: Any = None if before is None else before._cells
        length = 0 if before is None else before._length
        for item in items:
            cells = (item, cells)
            length += 1
        self._cells: Any = cells
        self._length: int = length

    def __add__(self, items: Iterable[T]) -> Chain[T]:
        return Chain(items, self)

    def __len__(self) -> int:
        return self._length

    def __reversed__(self) -> Iterator[T]:
        cells = self._cells
        while cells is not None:
            item, cells = cells
            yield item

    def __iter__(self) -> Iterator[T]:
        return reversed(list(reversed(self)))

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Chain[T]: ...
    def __getitem__(self, index: int | slice) -> T | Chain[T]:
        return Chain(list(self)[index]) if isinstance(index, slice) else list(self)[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Chain | tuple | list):
            return NotImplemented
        return len(self) == len(other) and list(self) == list(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __reduce__(self) -> tuple[object, ...]:
        return Chain, (list(self),)  # flat, since pickle would recurse down the cells

    def __repr__(self) -> str:
        return f"Chain({list(self)!r})" if len(self) <= 8 else f"<Chain of {len(self)} items>"
