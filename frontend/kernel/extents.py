"""Between the integers of a kernel and the symbolic extents of its tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from xdsl.ir import Operation

from ...core import index as algebra
from ...core.index import Atom, Index, is_nonnegative, sorted_terms, symbol
from ...core.shapes import Shape
from ...dialects import nn
from ...dialects.nn.base import provably_differ
from ...lowering.upstream.dimensions import is_minimum_with
from . import integers
from .code import BODY, Code
from .integers import Int, Integer

LONGEST_TILE = 1 << 16
"""A larger bound on an extent says nothing of use."""

_FUNCTIONS: dict[str, Callable[[Integer, Integer], Integer]] = {
    "min": integers.minimum,
    "max": integers.maximum,
    "floordiv": lambda a, b: a // integers.maximum(b, 1),
    "mod": lambda a, b: a % integers.maximum(b, 1),
}


class TileGraph(nn.Graph):
    """Builds ``nn`` in the innermost block. What a graph would assume, it checks as it runs."""

    def __init__(self, code: Code, dimension: Callable[[str], Int], names: Iterator[str]) -> None:
        """``dimension`` gives the value of a name in an argument's shape."""
        super().__init__(self._insert)
        self.code, self._dimension, self._names = code, dimension, names
        self._bound: dict[str, Int] = {}
        self.broadcasts = False
        """Whether it took extents for equal, of which NumPy would let one be 1."""

    def _insert(self, op: Operation) -> None:
        self.code.builder().add(op)

    def extent(self, size: Integer) -> Index:
        """Of a size that is not negative here."""
        if isinstance(size, int) or integers.is_size(size.index):
            return algebra.maximum(integers.index_of(size), 0)
        code = self.code
        if (known := code.recall(key := ("extent", size.index))) is not None:
            return known
        value, name = size.value, next(self._names)
        if not is_nonnegative(size.index):  # The name outlives the conditions around it.
            value = code.pure("arith.maxsi", [value, integers.value_of(code, 0)], value.type)
        # A bound that the value shows lets the back end keep the tile in scratch memory.
        if (most := integers.limits(size)[1]) <= LONGEST_TILE and not is_minimum_with(value, most):
            value = code.pure("arith.minsi", [value, integers.value_of(code, most)], value.type)
        depth = max(code.depth_of(value), BODY)
        code.builder(depth).add(nn.BindDimOp.of([value], symbol=symbol(name)))
        extent = algebra.minimum(symbol(name), most) if most <= LONGEST_TILE else symbol(name)
        self._bound[name] = size = Int(code, value, size.index)
        code.scopes[depth].known.update({key: extent, ("size", extent): size})
        return extent

    def as_bound(self, size: Integer) -> Integer:
        """The value that its name stands for, if it has one, and else the size itself."""
        extent = self.code.recall(("extent", integers.index_of(size)))
        return size if extent is None else self.size(extent)

    def shape(self, sizes: Sequence[Integer]) -> Shape:
        return tuple(map(self.extent, sizes))

    def size(self, extent: Index) -> Integer:
        if isinstance(extent, int):
            return extent
        if (known := self.code.recall(("size", extent))) is not None:
            return known
        products = (math.prod(map(self._atom, atoms)) * n for atoms, n in sorted_terms(extent))
        return sum(products)

    def _atom(self, atom: Atom) -> Integer:
        if (known := self.code.recall(("size", atom.expr))) is not None:
            return known
        if not atom.is_name:
            return _FUNCTIONS[atom.kind](*map(self.size, atom.args))
        return self._bound.get(atom.text) or self._dimension(atom.text)

    def is_visible(self, shape: Shape) -> bool:
        """Whether no name in it belongs to a block that has ended."""
        sizes = (self._bound[x].value for x in algebra.free_names(*shape) if x in self._bound)
        return self.code.depth_of(*sizes) < len(self.code.scopes)

    def is_known_outside(self, shape: Shape) -> bool:
        """Whether the shapes of the arguments decide it."""
        return self._bound.keys().isdisjoint(algebra.free_names(*shape))

    def assume(self, nonnegative: Index) -> None:
        if not is_nonnegative(nonnegative):
            message = f"the shapes do not suit this operation, which needs {nonnegative} >= 0"
            integers.require_at_least(self.size(nonnegative), 0, message)

    def unify(self, a: Index, b: Index) -> Index | None:
        if a == b or provably_differ(a, b):
            return a if a == b else None
        x, y = self.size(a), self.size(b)
        if not (integers.at_least(x, y) and integers.at_least(y, x)):
            self.broadcasts = True
            if isinstance(x, int) and isinstance(y, int):
                return None
            x, y = sorted((x, y), key=lambda size: str(integers.index_of(size)))
            integers.require(x, "eq", y, "the shapes differ along an axis")
        return min(a, b, key=lambda extent: (self._depth(extent), len(str(extent))))

    def _depth(self, extent: Index) -> int:
        size = self.size(extent)
        return -1 if isinstance(size, int) else self.code.depth_of(size.value)
