"""Sizes that are arguments of the compiled code, so that one compilation serves many shapes.

A `Size` is a polynomial in those arguments, and stands wherever an `int` would. Code that compares one gets the answer
for an example, and the comparison is noted as an assumption. The compiled code is used only where all of those hold.

>>> n = Size.argument(0, example=10, most=256)
>>> with assuming() as assumptions:
...     (4 * n + 8) // 4, n > 1, n - 3 > 1
((n0 + 2), True, True)
>>> list(assumptions)
['(n0 + -5) >= 0']
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

LEAST = 2
"""No argument is smaller, since an axis of one element broadcasts, and an empty array is a constant."""
TYPICALLY = 4
"""Kernels are tuned for arguments that are this many times smaller than their limit."""

_assumptions: ContextVar[dict[str, None] | None] = ContextVar("assumptions", default=None)


class UntraceableError(Exception):
    """The code needs real elements, or a real size."""


@contextmanager
def assuming() -> Iterator[dict[str, None]]:
    """Collects the assumptions, as Python expressions.

    Outside it, two sizes are equal only if they always are, and they have no order: ask for `typical` or `upper`.
    """
    found: dict[str, None] = {}
    token = _assumptions.set(found)
    try:
        yield found
    finally:
        _assumptions.reset(token)


class _Factor(NamedTuple):
    """An argument, or a quotient that is no polynomial. Neither is ever negative."""

    text: str
    example: int
    least: int
    most: int
    place: int = -1
    fraction: tuple[int, ...] = ()


_Terms: TypeAlias = tuple[tuple[tuple[_Factor, ...], int], ...]

if TYPE_CHECKING:
    _Integer = int
else:  # a real subclass of int would pass for its example, unnoticed, in any function that is written in C
    _Integer = object


@lru_cache(maxsize=4096)
def _add(a: _Terms, b: _Terms) -> int:
    return _size(a + b)


@lru_cache(maxsize=4096)
def _multiply(a: _Terms, b: _Terms) -> int:
    return _size((xs + ys, j * k) for xs, j in a for ys, k in b)


def _on_integers(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def checked(self: Size, other: object) -> Any:
        if isinstance(other, int | np.integer):
            return method(self, int(other))
        return method(self, other) if isinstance(other, Size) else NotImplemented

    return checked


class Size(_Integer):
    """Its `repr` is a Python expression in `n0`, `n1` and so on."""

    terms: _Terms

    def __init__(self, terms: _Terms) -> None:
        self.terms, self._hash = terms, hash(repr(terms))  # since hash(-1) is hash(-2)
        self.example: int = self.evaluate(operator.attrgetter("example"))
        ends = [[k * _product(getattr(x, end) for x in xs) for end in ("least", "most")] for xs, k in terms]
        self.least: int = sum(map(min, ends))
        self.most: int = sum(map(max, ends))

    @staticmethod
    def argument(place: int, example: int, most: int) -> int:
        return _size([((_Factor(f"n{place}", example, LEAST, most, place),), 1)])

    def evaluate(self, value_of: Callable[[_Factor], Any]) -> Any:
        return reduce(operator.add, (_product(map(value_of, factors)) * k for factors, k in self.terms))

    def at(self, argument: Callable[[_Factor], Any]) -> Any:
        """Its value, given that of each argument: a number, or anything with a number's operators."""

        def value_of(factor: _Factor) -> Any:
            if not factor.fraction:
                return argument(factor)
            top, bottom = (x.at(argument) if isinstance(x, Size) else x for x in factor.fraction)
            return top // bottom

        return self.evaluate(value_of)

    def __repr__(self) -> str:
        terms = ["*".join([str(k)] * (k != 1 or not xs) + [x.text for x in xs]) for xs, k in reversed(self.terms)]
        return terms[0] if terms[0].isidentifier() and len(terms) == 1 else f"({' + '.join(terms)})"

    def __hash__(self) -> int:
        return self._hash

    def __index__(self) -> NoReturn:
        raise UntraceableError

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> int:
        return _multiply(self.terms, _terms(-1))

    __add__ = __radd__ = _on_integers(lambda a, b: _add(a.terms, _terms(b)))
    __mul__ = __rmul__ = _on_integers(lambda a, b: _multiply(a.terms, _terms(b)))
    __sub__ = _on_integers(lambda a, b: a + -b)
    __rsub__ = _on_integers(lambda a, b: b + -a)
    __floordiv__ = _on_integers(lambda a, b: _divide(a, b))
    __rfloordiv__ = _on_integers(lambda a, b: _divide(b, a))
    __mod__ = _on_integers(lambda a, b: a - a // b * b)
    __rmod__ = _on_integers(lambda a, b: b - b // a * a)
    __eq__ = _on_integers(lambda a, b: same(a, b) or (_assumptions.get() is not None and _is_zero(a - b)))
    __ge__ = _on_integers(lambda a, b: _is_natural(a - b))
    __gt__ = _on_integers(lambda a, b: _is_natural(a - b - 1))
    __le__ = _on_integers(lambda a, b: _is_natural(b - a))
    __lt__ = _on_integers(lambda a, b: _is_natural(b - a - 1))


def predicate(assumptions: Iterable[str], arguments: int) -> Callable[..., bool]:
    """A function of the arguments, which tells whether the assumptions hold."""
    names = ", ".join(f"n{place}" for place in range(arguments))
    test: Callable[..., bool] = eval(f"lambda {names}: {' and '.join(assumptions) or True}")
    return test


def varies(*sizes: object) -> bool:
    return any(isinstance(size, Size) for size in sizes)


def same(a: int, b: int) -> bool:
    """Whether two sizes are always equal. Nothing is assumed."""
    return _terms(a) == _terms(b) if isinstance(a, Size) or isinstance(b, Size) else a == b


def typical(size: int) -> int:
    """What to tune for. No result may depend on it, but by rounding."""
    return max(1, size.at(lambda argument: argument.most // TYPICALLY)) if isinstance(size, Size) else size


def upper(size: int) -> int:
    """A number that it never exceeds."""
    return size.most if isinstance(size, Size) else size


def lower(size: int) -> int:
    """A number that it is never below."""
    return size.least if isinstance(size, Size) else size


def parts_of(size: int, length: int) -> int:
    """How many parts of that length cover it."""
    return (size + length - 1) // length


def value_at(size: int, arguments: Sequence[int]) -> int:
    return size.at(lambda argument: arguments[argument.place]) if isinstance(size, Size) else size


def is_one(size: int) -> bool:
    """An axis whose size varies must have two elements or more, since any other is read in another way."""
    if isinstance(size, Size) and _assumptions.get() is not None and size < LEAST:
        raise UntraceableError
    return same(size, 1)


def _product(numbers: Iterable[Any]) -> Any:
    return reduce(operator.mul, numbers, 1)


def _terms(size: int) -> _Terms:
    return size.terms if isinstance(size, Size) else (((), size),)


def _size(terms: Iterable[tuple[tuple[_Factor, ...], int]]) -> int:
    total: Counter[tuple[_Factor, ...]] = Counter()
    for factors, k in terms:
        total[tuple(sorted(factors, key=lambda factor: factor.text))] += k
    kept = sorted(((xs, k) for xs, k in total.items() if k), key=lambda term: [x.text for x in term[0]])
    return Size(tuple(kept)) if any(factors for factors, _ in kept) else total[()]


def _divide(top: int, bottom: int) -> int:
    if (exact := _exact_quotient(_terms(top), _terms(bottom))) is not None and bottom != 0:
        return exact
    if _assumptions.get() is not None and (top < 0 or bottom < 1):
        raise UntraceableError
    example = (top.example if isinstance(top, Size) else top) // getattr(bottom, "example", bottom)
    least, most = max(lower(top), 0) // upper(bottom), upper(top) // max(lower(bottom), 1)
    return _size([((_Factor(f"({top!r}//{bottom!r})", example, least, most, fraction=(top, bottom)),), 1)])


@lru_cache(maxsize=4096)
def _exact_quotient(dividend: _Terms, divisor: _Terms) -> int | None:
    """By long division."""

    def leading(size: int) -> tuple[tuple[_Factor, ...], int]:
        return max(_terms(size), key=lambda term: (len(term[0]), [x.text for x in term[0]]))

    top, bottom = _size(dividend), _size(divisor)
    quotient, (divisors, j) = 0, leading(bottom)
    while not same(top, 0):
        factors, k = leading(top)
        if k % j or Counter(divisors) - Counter(factors):
            return None
        term = _size([(tuple((Counter(factors) - Counter(divisors)).elements()), k // j)])
        quotient, top = quotient + term, top - term * bottom
    return quotient


def _is_natural(size: int) -> bool:
    if not isinstance(size, Size) or size.least >= 0 or size.most < 0:
        return lower(size) >= 0
    return _assume(size.example >= 0, f"{size!r} >= 0")


def _is_zero(size: int) -> bool:
    if not isinstance(size, Size) or size.least > 0 or size.most < 0:
        return same(size, 0)
    return _assume(size.example == 0, f"{size!r} == 0")


def _assume(truth: bool, test: str) -> bool:
    assumptions = _assumptions.get()
    if assumptions is None:
        raise UntraceableError(f"Only a run can tell whether {test}.")
    assumptions[test if truth else f"not {test}"] = None
    return truth
