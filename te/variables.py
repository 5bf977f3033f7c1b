"""Symbolic dimensions, and the variables that run along axes."""

from __future__ import annotations

from itertools import count
from typing import Any

from ..core import index as indices
from ..core.dtypes import I64, is_integer
from ..core.index import Index, free_names, is_nonnegative
from ..core.index_syntax import symbol_name
from ..core.shapes import Shape
from ..dialects.te import terms
from ..errors import InvalidModelError
from .expressions import Expr, IndexExpr, as_dtype, as_expr

_NUMBERS = count()


class Var(IndexExpr):
    """An extent that is known only when the kernel is called."""

    def __init__(self, name: str) -> None:
        super().__init__(indices.symbol(name))
        self.name = name


class Axis(IndexExpr):
    """The position along an axis of a tensor, or of a reduction."""

    def __init__(self, key: str, extent: Index, *, is_reduction: bool, start: Index = 0) -> None:
        super().__init__(start + indices.var(key, extent or 1))
        self.key, self.extent, self.is_reduction = key, extent, is_reduction
        self.limits: list[Index] = []
        """What must be zero or more, where the range depends on other variables."""

    @property
    def name(self) -> str:
        return self.key.rpartition("#")[0]


class DataAxis(Expr):
    """The position along a reduction whose bounds come from data."""

    def __init__(self, key: str, start: terms.Term, stop: terms.Term) -> None:
        super().__init__(start + terms.position(indices.symbol(key)))
        self.key, self.count = key, stop - start


def unique(name: str) -> str:
    return f"{name}#{next(_NUMBERS)}"


def is_position(name: str) -> bool:
    """Whether it is an axis's variable, and not a symbolic dimension."""
    return "#" in name


def var(name: str | None = None, dtype: Any = "int64") -> Var:
    """A symbolic dimension. Those with one name are the same dimension."""
    if not is_integer(as_dtype(dtype)):
        raise InvalidModelError(
            f"var '{name}': an extent cannot be {dtype}: use a placeholder of shape ()"
        )
    return Var(symbol_name(name or f"n{next(_NUMBERS)}"))


def reduce_axis(dom: Any, name: str = "k") -> Any:
    """A variable for ``range(*dom)``, to reduce over. The ends may be positions or elements."""
    place = f"reduce_axis '{name}'"
    ends = dom if isinstance(dom, tuple | list) else (0, dom)
    if len(ends) != 2:
        raise InvalidModelError(f"{place}: the range must be (start, stop), got {dom!r}")
    given = [as_expr(end) for end in ends if end is not None and not isinstance(end, str)]
    if len(given) == 2 and not all(isinstance(end, IndexExpr) for end in given):
        if not all(is_integer(end.dtype) for end in given):
            raise InvalidModelError(f"{place}: the range must be of integers, got {dom!r}")
        return DataAxis(unique(name), *(terms.cast(end.term, I64) for end in given))
    start, stop = (as_index(end, place) for end in ends)
    if not any(map(is_position, free_names(start, stop))):
        return Axis(
            unique(name), as_extent(IndexExpr(stop - start), place), is_reduction=True, start=start
        )
    if (span := indices.bounds(stop - start)) is None:
        raise InvalidModelError(f"{place}: cannot tell how long the range {dom!r} may be")
    axis = Axis(unique(name), indices.maximum(span[1], 0), is_reduction=True, start=start)
    axis.limits.append(stop - 1 - axis.index)
    return axis


def as_index(x: Any, place: str) -> Index:
    given = None if isinstance(x, str) or x is None else as_expr(x)
    if not isinstance(given, IndexExpr):
        raise InvalidModelError(f"{place}: expected an integer or a te.var, got {x!r}")
    return given.index


def as_extent(x: Any, place: str) -> Index:
    extent = as_index(x, place)
    if is_nonnegative(-extent - 1) or any(map(is_position, free_names(extent))):
        raise InvalidModelError(f"{place}: {x!r} cannot be an extent")
    return extent


def as_shape(given: Any, place: str) -> Shape:
    extents = given if isinstance(given, tuple | list) else [given]
    return tuple(as_extent(extent, place) for extent in extents)


def public_shape(shape: Shape) -> tuple[int | IndexExpr, ...]:
    def public(extent: Index) -> int | IndexExpr:
        if (atom := indices.as_atom(extent)) and atom.is_name:
            return Var(atom.text)
        return extent if isinstance(extent, int) else IndexExpr(extent)

    return tuple(map(public, shape))
