"""The types of a kernel's variables, and what they become where two paths meet."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ...core.dtypes import BOOL, F64, I64, DType
from ...errors import UnsupportedError
from . import integers, scalars
from .arrays import Array, Storage, Tile, View
from .code import Code
from .scalars import Scalar


@dataclass(frozen=True)
class Unbound:
    """Stands for a variable that cannot be read."""

    reason: str = "is not assigned here"


@dataclass(frozen=True)
class Maybe:
    """A variable that only some paths assign."""

    is_bound: bool | Scalar
    value: Any


@dataclass(frozen=True)
class NumberKind:
    dtype: DType
    is_weak: bool
    low: int = 0
    high: int = 0
    """Of a Python integer."""

    @property
    def is_integer(self) -> bool:
        return self.is_weak and self.dtype == I64

    def __str__(self) -> str:
        weak = {BOOL: "a Python bool", I64: "a Python int", F64: "a Python float"}
        return weak[self.dtype] if self.is_weak else str(self.dtype)


@dataclass(frozen=True)
class ArrayKind:
    dtype: DType
    rank: int
    storage: Storage
    is_view: bool
    """Whether a memref from outside can be passed on. If not, the elements are copied."""
    is_contiguous: bool

    def __str__(self) -> str:
        return f"a {self.rank}-dimensional array of {self.dtype}"


@dataclass(frozen=True)
class GroupKind:
    """Of a tuple or a slice."""

    type: type
    parts: tuple[Kind, ...]

    def __str__(self) -> str:
        return "a slice" if self.type is slice else f"a tuple of {len(self.parts)}"


@dataclass(frozen=True)
class ConstantKind:
    value: Any

    def __str__(self) -> str:
        is_plain = isinstance(self.value, str | np.dtype | type | None)
        return repr(self.value) if is_plain else f"a {type(self.value).__name__}"


@dataclass(frozen=True)
class MaybeKind:
    bound: Kind | None

    def __str__(self) -> str:
        return str(self.bound)


Kind: TypeAlias = NumberKind | ArrayKind | GroupKind | ConstantKind | MaybeKind


def parts_of(x: tuple[Any, ...] | slice) -> tuple[Any, ...]:
    return (x.start, x.stop, x.step) if isinstance(x, slice) else x


def kind_of(x: Any, code: Code | None = None) -> Kind:
    """With ``code``, a view of memory from its open blocks can be passed on."""
    if isinstance(x, Unbound | Maybe):
        return MaybeKind(kind_of(x.value, code) if isinstance(x, Maybe) else None)
    if scalars.is_number(x):
        kind = NumberKind(scalars.dtype_of(x), scalars.is_weak(x))
        low, high = integers.limits(x) if kind.is_integer else (0, int(kind.is_weak))
        return replace(kind, low=low, high=high)
    if isinstance(x, Tile):
        return ArrayKind(x.dtype, x.tensor.rank, x.storage, False, False)
    if isinstance(x, View):
        is_plain = [axis.source for axis in x.axes] == sorted(x.order)
        is_plain &= x.dtype == View.of(x.memref, x.sizes, x.storage).dtype
        is_outside = code is not None and code.still_has(x.storage.roots)
        is_view = is_plain and is_outside and not x.storage.is_carried
        return ArrayKind(x.dtype, len(x.axes), x.storage, is_view, x.is_contiguous)
    if isinstance(x, tuple | slice):
        group = slice if isinstance(x, slice) else tuple
        return GroupKind(group, tuple(kind_of(part, code) for part in parts_of(x)))
    return ConstantKind(x)


def describe(x: Any) -> str:
    return str(kind_of(x))


def join(a: Kind, b: Kind, name: str) -> Kind:
    """A Python number takes the NumPy type of the other path, if arithmetic would give it that."""
    match a, b:
        case (MaybeKind(), _) | (_, MaybeKind()):
            x, y = (x.bound if isinstance(x, MaybeKind) else x for x in (a, b))
            return MaybeKind(join(x, y, name) if x and y else x or y)
        case NumberKind(), NumberKind():
            samples = (x.dtype.type().item() if x.is_weak else x.dtype for x in (a, b))
            dtype = scalars.run_python(np.result_type, *samples)
            if all(x.is_weak or x.dtype == dtype for x in (a, b)):
                kind = NumberKind(dtype, a.is_weak and b.is_weak, 0, int(a.is_weak and b.is_weak))
                low, high = min(a.low, b.low), max(a.high, b.high)
                return replace(kind, low=low, high=high) if kind.is_integer else kind
        case ArrayKind(), ArrayKind() if (a.dtype, a.rank) == (b.dtype, b.rank):
            x, y = a.storage, b.storage
            storage = Storage(x.roots | y.roots, x.copied | y.copied)
            is_view = a.is_view and b.is_view
            return ArrayKind(
                a.dtype, a.rank, storage, is_view, is_view and a.is_contiguous and b.is_contiguous
            )
        case GroupKind(), GroupKind() if (a.type, len(a.parts)) == (b.type, len(b.parts)):
            pairs = zip(a.parts, b.parts, strict=True)
            return GroupKind(a.type, tuple(join(x, y, name) for x, y in pairs))
        case ConstantKind(), ConstantKind() if is_same(a.value, b.value):
            return a
        case _:
            pass
    raise UnsupportedError(f"{name} must keep one type, but is {a} on one path and {b} on another")


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple | slice):
        x, y = parts_of(a), parts_of(b)
        return len(x) == len(y) and all(map(is_same, x, y))
    if isinstance(a, float | np.generic):
        return np.array(a).tobytes() == np.array(b).tobytes()
    return isinstance(a, int | str | np.dtype | integers.Int | Scalar | View | Maybe) and a == b


def map_kinds(kind: Kind, function: Callable[[Any], Kind]) -> Kind:
    """Applies ``function`` to each number and each array."""
    match kind:
        case GroupKind():
            return replace(kind, parts=tuple(map_kinds(x, function) for x in kind.parts))
        case MaybeKind():
            return MaybeKind(kind.bound and map_kinds(kind.bound, function))
        case ConstantKind():
            return kind
        case _:
            return function(kind)


def arrays_in(x: Any) -> list[Array]:
    if isinstance(x, tuple):
        return [array for part in x for array in arrays_in(part)]
    return arrays_in(x.value) if isinstance(x, Maybe) else [x] if isinstance(x, Array) else []


def renamed(storage: Storage, rename: Callable[[Hashable], Hashable]) -> Storage:
    return Storage(frozenset(map(rename, storage.roots)), frozenset(map(rename, storage.copied)))
