"""NumPy's functions on arrays, by way of the vocabulary of ``nn.Tensor``."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.dtypes import BOOL, F64, I64, DType
from ...core.index import Index, is_nonnegative, symbol
from ...core.shapes import Shape
from ...dialects import nn
from ...dialects.nn import vocabulary
from ...dialects.nn.vocabulary.arguments import axes_of, dtype_from
from ...errors import UnsupportedError
from . import integers, scalars
from .arrays import Array, Arrays, Axis, Tile, View
from .integers import Int
from .kinds import describe
from .scalars import Scalar, run_python
from .subscripts import as_index

_PERMUTATIONS = ("transpose", "swapaxes", "moveaxis", "expand_dims", "squeeze")
_VIEWS = (*_PERMUTATIONS, "reshape", "ravel", "view", "flip", "broadcast_to")
"""Under Python, their result shares the memory of their operand."""
_NEED_ELEMENTS = ("max", "min", "amax", "amin", "argmax", "argmin")
_NEGATIVE = "a size cannot be negative"


def call_ufunc(arrays: Arrays, ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    name, code = ufunc.__name__, arrays.code
    _require_operands(name, operands)
    if len(operands) != ufunc.nin:
        raise UnsupportedError(f"np.{name} takes {ufunc.nin} operands here, got {len(operands)}")
    if name not in vocabulary.FUNCTIONS:
        vocabulary.call(arrays.graph, name)  # For its message.
    if not any(isinstance(x, Array) for x in operands):
        return scalars.call_ufunc(code, ufunc, operands)
    pairs = zip(operands, scalars.loop_types(ufunc, operands), strict=True)
    given = [x if type(x) is int else _operand(arrays, x, dtype) for x, dtype in pairs]
    given = given if ufunc is np.matmul else _broadcastable(arrays, given)
    return result_of(arrays, vocabulary.call(arrays.graph, name, *given))


def _require_operands(name: str, operands: Sequence[Any]) -> None:
    for x in operands:
        if not (isinstance(x, Array) or scalars.is_number(x)):
            raise UnsupportedError(f"{name} needs numbers or arrays, got {describe(x)}")


def _operand(arrays: Arrays, x: Any, dtype: DType) -> nn.Tensor:
    return arrays.tensor(x if isinstance(x, Array) else scalars.convert(arrays.code, x, dtype))


def _broadcastable(arrays: Arrays, operands: Sequence[Any], *others: Shape) -> list[Any]:
    """A slice such as ``k:k + 1`` has one element only if it lies inside its axis."""
    shapes = [*(x.shape for x in operands if isinstance(x, nn.Tensor)), *others]

    def extent(own: Index, axis: int) -> Index:
        beside = (x[axis] for x in shapes if len(x) >= -axis)
        is_single = own != 0 and is_nonnegative(1 - own)
        return 1 if is_single and not all(is_nonnegative(1 - x) for x in beside) else own

    return [
        x.assume_shape([extent(n, axis) for axis, n in enumerate(x.shape, -x.rank)])
        if isinstance(x, nn.Tensor)
        else x
        for x in operands
    ]


def result_of(arrays: Arrays, x: nn.Tensor) -> Array | Scalar:
    return arrays.new(x) if x.rank else arrays.scalar(x)


def assign(arrays: Arrays, view: View, x: Any) -> None:
    _require_operands("an assignment", [x])
    shape = arrays.graph.shape(arrays.shape(view))
    (tensor,) = _broadcastable(arrays, [_operand(arrays, x, view.dtype)], shape)
    if (extra := tensor.rank - len(shape)) > 0:
        kept = tensor.shape[extra:]
        tensor = tensor.assume_shape([1] * extra + list(kept)).reshape(kept)
    arrays.write(view, tensor.astype(view.dtype).broadcast_to(shape))


def call(arrays: Arrays, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A function that is no ufunc."""
    if name not in vocabulary.FUNCTIONS:
        vocabulary.call(arrays.graph, name)  # For its message.
    if name in ("where", "clip"):
        return _select(arrays, name, args, kwargs)
    if not args:
        raise UnsupportedError(f"np.{name} needs its array as its first argument")
    first, *rest = args
    if scalars.is_number(first) and not any(isinstance(x, Array) for x in rest) and not kwargs:
        number = scalars.convert(arrays.code, first, scalars.dtype_of(first))
        return scalars.apply(arrays.code, name, number, *rest)

    def parameter(x: Any) -> Any:
        if isinstance(x, Int | Scalar):
            integers.require_at_least(size := as_index(arrays.code, x, "it"), 0, _NEGATIVE)
            return arrays.graph.extent(size)
        return arrays.tensor(x) if isinstance(x, Array) else x

    rest, kwargs = (vocabulary.map_leaves(parameter, x) for x in (rest, dict(kwargs)))
    if (
        name in _VIEWS
        and isinstance(first, View)
        and (view := _view(arrays, name, first, rest, kwargs))
    ):
        return view
    source = vocabulary.map_leaves(partial(_as_tensor, arrays), first)
    result = vocabulary.call(arrays.graph, name, source, *rest, **kwargs)
    if name in _NEED_ELEMENTS:
        _require_elements(arrays, name, source, kwargs.get("axis", rest[0] if rest else None))
    if name not in _VIEWS or not isinstance(first, Array):
        return result_of(arrays, result)
    if isinstance(first, Tile):
        return replace(first, tensor=result)
    return arrays.new(result, first.storage.family)


def _as_tensor(arrays: Arrays, x: Any) -> nn.Tensor:
    _require_operands("it", [x])
    return _operand(arrays, x, scalars.common_type([x]))


def _require_elements(arrays: Arrays, name: str, x: nn.Tensor, axis: Any) -> None:
    for each in axes_of(axis, x.rank):
        size = arrays.graph.size(x.shape[each])
        integers.require_at_least(size, 1, f"np.{name} needs at least one element")


def _select(arrays: Arrays, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    signature = inspect.signature(vocabulary.FUNCTIONS[name])
    given = run_python(signature.bind, *args, **kwargs)
    given.apply_defaults()
    numbers = [x for x in given.args if x is not None]
    _require_operands(f"np.{name}", numbers)
    dtypes = [scalars.common_type(numbers[name == "where" :])] * len(given.args)
    dtypes[0] = BOOL if name == "where" else dtypes[0]
    is_scalar = not any(isinstance(x, Array) for x in numbers)
    convert = (lambda _, x, y: scalars.convert(arrays.code, x, y)) if is_scalar else _operand
    pairs = zip(given.args, dtypes, strict=True)
    operands = [None if x is None else convert(arrays, x, dtype) for x, dtype in pairs]
    if is_scalar:
        return scalars.apply(arrays.code, name, *operands)
    return result_of(arrays, vocabulary.call(arrays.graph, name, *_broadcastable(arrays, operands)))


def _view(
    arrays: Arrays, name: str, view: View, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> View | None:
    """The same memory, if that can be described. The vocabulary says how the axes move."""
    scratch, sizes = nn.Graph(lambda op: None), arrays.shape(view)

    def traced(shape: Sequence[Index]) -> nn.Tensor:
        return vocabulary.call(scratch, name, scratch.full(shape, 0, view.dtype), *args, **kwargs)

    if name == "view":
        dtype = dtype_from(*args, *kwargs.values()) if len(args) + len(kwargs) == 1 else None
        return (
            replace(view, dtype=dtype) if dtype and dtype.itemsize == view.dtype.itemsize else None
        )
    if name in _PERMUTATIONS and name != "squeeze":
        axes: dict[Index, Axis] = {
            symbol(f"axis{number}"): axis for number, axis in enumerate(view.axes)
        }
        moved = traced(list(axes)).shape
        return replace(view, axes=tuple(axes.get(x, Axis(1, None)) for x in moved))
    arrays.graph.broadcasts |= name == "squeeze"
    if name in ("reshape", "ravel") and view.is_contiguous:
        shape = traced(arrays.graph.shape(sizes)).shape
        for guard in scratch.guards:
            arrays.graph.assume(guard)
        return arrays.reshaped(view, shape)
    return None


def shape_from(arrays: Arrays, given: Any) -> Shape:
    sizes = [
        as_index(arrays.code, x, "a size") for x in (given if isinstance(given, tuple) else [given])
    ]
    for size in sizes:
        integers.require_at_least(size, 0, _NEGATIVE)
    return arrays.graph.shape(sizes)


def full(arrays: Arrays, shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    _require_operands("np.full", [fill_value])
    dtype = scalars.common_type([fill_value]) if dtype is None else dtype_from(dtype)
    extents = shape_from(arrays, shape)
    if isinstance(fill_value, Array | Int | Scalar):
        return arrays.new(_operand(arrays, fill_value, dtype).astype(dtype).broadcast_to(extents))
    return arrays.new(
        arrays.graph.full(extents, scalars.convert(arrays.code, fill_value, dtype), dtype)
    )


def empty(arrays: Arrays, shape: Any, dtype: Any = None) -> Array:
    return arrays.empty(shape_from(arrays, shape), F64 if dtype is None else dtype_from(dtype))


def _filled(number: int) -> Callable[..., Array]:
    def function(arrays: Arrays, shape: Any, dtype: Any = None) -> Array:
        return full(arrays, shape, number, F64 if dtype is None else dtype)

    return function


def full_like(
    arrays: Arrays, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None
) -> Array:
    own_shape, own_dtype = _like(arrays, a, dtype, shape)
    return full(arrays, own_shape, fill_value, own_dtype)


def _like(arrays: Arrays, a: Any, dtype: Any, shape: Any) -> tuple[Any, Any]:
    if not isinstance(a, Array):
        raise UnsupportedError(f"it needs an array, got {describe(a)}")
    return arrays.shape(a) if shape is None else shape, a.dtype if dtype is None else dtype


def _shaped_like(make: Callable[..., Array]) -> Callable[..., Array]:
    def function(arrays: Arrays, a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
        return make(arrays, *_like(arrays, a, dtype, shape))

    return function


def arange(arrays: Arrays, *bounds: Any, dtype: Any = None) -> Array:
    if len(bounds) not in (1, 2, 3):
        raise UnsupportedError(f"np.arange takes 1 to 3 integers, got {len(bounds)}")
    given = [as_index(arrays.code, x, "an argument of np.arange") for x in bounds]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    x = arrays.graph.iota(arrays.graph.extent(integers.count_of(start, stop, step)))
    x = x if step == 1 else x * _operand(arrays, step, I64)
    x = x if start == 0 else x + _operand(arrays, start, I64)
    return arrays.new(x if dtype is None else x.astype(dtype_from(dtype)))


CREATORS: dict[Any, Callable[..., Array]] = {
    np.empty: empty,
    np.zeros: _filled(0),
    np.ones: _filled(1),
    np.full: full,
    np.empty_like: _shaped_like(empty),
    np.zeros_like: _shaped_like(_filled(0)),
    np.ones_like: _shaped_like(_filled(1)),
    np.full_like: full_like,
    np.arange: arange,
}
