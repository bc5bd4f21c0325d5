"""A persistent list that grows at its end: Haskell's cons list, read in the order that it was written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, final, overload

T = TypeVar("T")


@final
class Chain(Sequence[T]):
    """An immutable sequence. Items are added as one new cell, which points to the cells of the shorter chain."""

    __slots__ = ("_cells", "_length")

    def __init__(self, items: Iterable[T] = (), before: Chain[T] | None = None) -> None:
        cells, length = (None, 0) if before is None else (before._cells, before._length)
        added = tuple(items)
        self._cells: Any = (added, cells) if added else cells
        self._length: int = length + len(added)

    def __add__(self, items: Iterable[T]) -> Chain[T]:
        return Chain(items, self)

    def __len__(self) -> int:
        return self._length

    def __reversed__(self) -> Iterator[T]:
        cells = self._cells
        while cells is not None:
            items, cells = cells
            yield from reversed(items)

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
