"""What a ``for`` loop can run over: a counter, and the item for each of its values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from . import integers, iterators
from .arrays import Array, Arrays
from .integers import Integer
from .kinds import describe
from .subscripts import as_index, get_item


@dataclass(frozen=True)
class Iteration:
    start: Integer
    stop: Integer
    step: int = 1
    """It is positive."""
    item: Callable[[Integer], Any] = lambda counter: counter
    is_parallel: bool = False
    arrays: tuple[Array, ...] = ()
    """Those that the items are parts of."""

    @property
    def count(self) -> Integer:
        return integers.count_of(self.start, self.stop, self.step)

    def at(self, number: Integer) -> Any:
        counter = self.start + number * self.step
        return self.item(integers.between(counter, self.start, self.stop - 1))


def iteration_of(arrays: Arrays, x: Any) -> Iteration:
    if isinstance(x, Array) and (shape := arrays.shape(x)):
        view = arrays.in_memory(x)
        return Iteration(0, shape[0], 1, lambda n: get_item(arrays, view, n), False, (view,))
    if isinstance(x, range):
        return _range(arrays, x.start, x.stop, x.step)
    if not isinstance(x, Iteration):
        raise UnsupportedError(f"a loop cannot run over {describe(x)}")
    return x


def _range(arrays: Arrays, *bounds: Any) -> Iteration:
    if len(bounds) not in (1, 2, 3):
        raise UnsupportedError(f"range takes 1 to 3 integers, got {len(bounds)}")
    given = [as_index(arrays.code, x, "an argument of range") for x in bounds]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    if isinstance(step, int) and step > 0:
        return Iteration(start, stop, step)
    count = integers.count_of(start, stop, step)
    if not integers.at_least(step, 0) and not integers.at_least(0, step):
        return Iteration(0, count, item=lambda n: start + n * step)
    ends = (start, stop - 1) if integers.at_least(step, 0) else (stop + 1, start)
    return Iteration(0, count, item=lambda n: integers.between(start + n * step, *ends))


def _tiles(arrays: Arrays, n: Any, size: Any) -> Iteration:
    n, size = (as_index(arrays.code, x, "an argument of lamina.tiles") for x in (n, size))
    integers.require_at_least(size, 1, "the size of a tile must be positive")
    starts = _range(arrays, 0, n, size)

    def item(counter: Integer) -> slice:
        start = starts.item(counter)
        # As a name of its own, the length keeps the proofs about slices short.
        length = integers.between(integers.minimum(size, n - start), 1, size)
        arrays.code.scopes[-1].facts.append(
            integers.index_of(n - start) - integers.index_of(length)
        )
        return slice(start, start + length)

    return replace(starts, item=item)


def _parallel(arrays: Arrays, items: Any) -> Any:
    if isinstance(items, tuple):
        return items
    return replace(iteration_of(arrays, items), is_parallel=True)


def _reversed(arrays: Arrays, items: Any) -> Any:
    if isinstance(items, tuple):
        return items[::-1]
    inner = iteration_of(arrays, items)
    count = inner.count
    return Iteration(
        0, count, 1, lambda n: inner.at(count - 1 - n), inner.is_parallel, inner.arrays
    )


def _zip(arrays: Arrays, first: Any, *others: Any, strict: bool = False) -> Any:
    if all(isinstance(x, tuple) for x in (first, *others)):
        counts, found = [len(x) for x in (first, *others)], tuple(zip(first, *others, strict=False))
    else:
        parts = [iteration_of(arrays, x) for x in (first, *others)]
        counts = [x.count for x in parts]
        count, is_parallel = reduce(integers.minimum, counts), all(x.is_parallel for x in parts)
        found = Iteration(
            0, count, 1, lambda n: tuple(x.at(n) for x in parts), is_parallel, _held(parts)
        )
    for a, b in itertools.permutations(counts, 2) if strict else ():
        integers.require_at_least(a, b, "the arguments of zip differ in length")
    return found


def _enumerate(arrays: Arrays, iterable: Any, start: Any = 0) -> Any:
    first = as_index(arrays.code, start, "the start")
    if isinstance(iterable, tuple):
        return tuple((first + number, x) for number, x in enumerate(iterable))
    inner = iteration_of(arrays, iterable)
    return Iteration(
        0, inner.count, 1, lambda n: (first + n, inner.at(n)), inner.is_parallel, inner.arrays
    )


def _product(arrays: Arrays, *iterables: Any) -> Iteration:
    parts = [iteration_of(arrays, x) for x in iterables]
    counts = [x.count for x in parts]

    def item(number: Integer) -> tuple[Any, ...]:
        numbers: list[Integer] = []
        for count in reversed(counts[1:]):
            numbers.insert(0, number % (divisor := integers.maximum(count, 1)))
            number //= divisor
        return tuple(x.at(n) for x, n in zip(parts, [number, *numbers], strict=False))

    return Iteration(0, math.prod(counts), 1, item, False, _held(parts))


def _held(parts: Sequence[Iteration]) -> tuple[Array, ...]:
    return tuple(x for part in parts for x in part.arrays)


def _ndindex(arrays: Arrays, *shape: Any) -> Iteration:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(arrays, *(_range(arrays, size) for size in sizes))


ITERATORS: dict[Any, Callable[..., Any]] = {
    range: _range,
    reversed: _reversed,
    zip: _zip,
    enumerate: _enumerate,
    itertools.product: _product,
    np.ndindex: _ndindex,
    iterators.tiles: _tiles,
    iterators.parallel: _parallel,
}
