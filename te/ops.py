"""Operations on whole tensors, under NumPy's names. Each gives an ordinary ``te`` tensor."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.dtypes import BOOL, F32, I64, is_float, native
from ..core.index import Index, ceildiv, product
from ..dialects import nn
from ..dialects.common.syntax import require
from ..dialects.nn import axes as moves
from ..dialects.nn.helpers import indexing
from ..dialects.nn.helpers.functions import standardised, widened
from ..dialects.nn.reductions import require_reducer
from ..errors import InvalidModelError
from . import functions
from .expressions import apply, as_dtype, as_expr, promoted
from .tensors import Operation, Tensor, compute
from .variables import as_shape, public_shape
from .whole import blamed_on, from_nn

Axes = int | Sequence[int] | None


def _elementwise(name: str, function: Callable[..., Any]) -> Callable[..., Tensor]:
    """With NumPy's broadcasting. An operand may be a number, an extent or a NumPy array."""

    def operation(*operands: Any) -> Tensor:
        given = [asarray(x) if isinstance(x, np.ndarray) else x for x in operands]
        shapes = [x.node.shape for x in given if isinstance(x, Tensor)]
        if not shapes:
            raise InvalidModelError(f"te.ops.{name}: needs a te tensor, got {operands!r}")
        graph = nn.Graph(lambda op: None)
        with blamed_on(name):
            shape = public_shape(graph.broadcast_shapes(*shapes))

        def element(x: Any, at: Sequence[Any]) -> Any:
            if not isinstance(x, Tensor):
                return x
            pairs = zip(x.node.shape, at[len(at) - x.ndim :], strict=True)
            return x[tuple(0 if extent == 1 else index for extent, index in pairs)]

        result = compute(shape, lambda *at: function(*(element(x, at) for x in given)), name)
        result.op.guards += graph.guards
        return result

    return operation


def _divide(a: Any, b: Any) -> Any:
    return a / b if is_float(promoted(a, b)[0].dtype) else as_expr(a).astype(F32) / b


def _truth(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(as_expr(x).astype(BOOL) for x in operands))


add = _elementwise("add", operator.add)
subtract = _elementwise("subtract", operator.sub)
multiply = _elementwise("multiply", operator.mul)
divide = _elementwise("divide", _divide)
floor_divide = _elementwise("floor_divide", operator.floordiv)
remainder = _elementwise("remainder", operator.mod)
fmod = _elementwise("fmod", functions.fmod)
power = _elementwise("power", operator.pow)
maximum = _elementwise("maximum", functions.maximum)
minimum = _elementwise("minimum", functions.minimum)
clip = _elementwise("clip", lambda x, low, high: apply("min", apply("max", x, low), high))
negative = _elementwise("negative", operator.neg)
abs = _elementwise("abs", operator.abs)
sigmoid = _elementwise("sigmoid", functions.sigmoid)
equal = _elementwise("equal", operator.eq)
not_equal = _elementwise("not_equal", operator.ne)
less = _elementwise("less", operator.lt)
less_equal = _elementwise("less_equal", operator.le)
greater = _elementwise("greater", operator.gt)
greater_equal = _elementwise("greater_equal", operator.ge)
invert = _elementwise("invert", operator.invert)
bitwise_and = _elementwise("bitwise_and", operator.and_)
bitwise_or = _elementwise("bitwise_or", operator.or_)
bitwise_xor = _elementwise("bitwise_xor", operator.xor)
logical_not = _elementwise("logical_not", _truth(operator.invert))
logical_and = _elementwise("logical_and", _truth(operator.and_))
logical_or = _elementwise("logical_or", _truth(operator.or_))
logical_xor = _elementwise("logical_xor", _truth(operator.xor))
where = _elementwise("where", functions.if_then_else)
globals().update({name: _elementwise(name, x) for name, x in functions.UNARY.items()})

if TYPE_CHECKING:  # A type checker cannot see into the table.

    def __getattr__(name: str) -> Callable[[Any], Tensor]: ...


def astype(x: Tensor, dtype: Any) -> Tensor:
    return _elementwise("astype", lambda element: element.astype(dtype))(x)


def asarray(values: Any, dtype: Any = None) -> Tensor:
    """A constant, which is stored with the kernel."""
    data = np.array(values, None if dtype is None else as_dtype(dtype))
    op = Operation("constant", data.shape, [as_dtype(native(data.dtype))])
    op.data = data.astype(native(data.dtype))
    return op.outputs[0]


def full(shape: Any, fill_value: Any, dtype: Any = "float32") -> Tensor:
    extents = public_shape(as_shape(shape, "te.ops.full"))
    return compute(extents, lambda *_: functions.const(fill_value, dtype), "full")


def zeros(shape: Any, dtype: Any = "float32") -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = "float32") -> Tensor:
    return full(shape, 1, dtype)


def arange(stop: Any, dtype: Any = "int64") -> Tensor:
    return compute((stop,), lambda i: i.astype(dtype), "arange")


def _axis(axis: int, rank: int) -> int:
    require(isinstance(axis, int) and -rank <= axis < rank, f"no axis {axis} among {rank}")
    return axis % rank


def _axes(axis: Axes, rank: int) -> list[int]:
    given = range(rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    return sorted(_axis(x, rank) for x in given)


def _per_axis(value: int | Sequence[int], count: int) -> list[int]:
    return list(value) if isinstance(value, Sequence) else [value] * count


@from_nn
def reshape(x: nn.Tensor, shape: Sequence[Index]) -> nn.Tensor:
    """One extent may be -1."""
    extents = shape if isinstance(shape, Sequence) else [shape]
    if -1 not in extents:
        return x.reshape(extents)
    require(list(extents).count(-1) == 1, "only one extent can be -1")
    require(0 not in extents, "-1 could be any extent beside a 0")
    rest = product(x.shape) // product(extent for extent in extents if extent != -1)
    return x.reshape([rest if extent == -1 else extent for extent in extents])


@from_nn
def transpose(x: nn.Tensor, axes: Sequence[int] | None = None) -> nn.Tensor:
    return x.transpose(range(x.rank)[::-1] if axes is None else [_axis(a, x.rank) for a in axes])


@from_nn
def broadcast_to(x: nn.Tensor, shape: Sequence[Index]) -> nn.Tensor:
    return x.broadcast_to(shape)


@from_nn
def expand_dims(x: nn.Tensor, axis: int) -> nn.Tensor:
    return moves.insert_axis(x, _axis(axis, x.rank + 1))


@from_nn
def squeeze(x: nn.Tensor, axis: Axes = None) -> nn.Tensor:
    gone = [a for a in _axes(axis, x.rank) if axis is not None or x.shape[a] == 1]
    return x.reshape([extent for a, extent in enumerate(x.shape) if a not in gone])


@from_nn
def flip(x: nn.Tensor, axis: Axes = None) -> nn.Tensor:
    for each in _axes(axis, x.rank):
        x = moves.flip(x, each)
    return x


@from_nn
def slice(
    x: nn.Tensor, start: Sequence[Index], stop: Sequence[Index], step: int | Sequence[int] = 1
) -> nn.Tensor:
    """``x[start[0]:stop[0]:step[0], ...]``, with positive steps and no counting from the end."""
    steps = _per_axis(step, x.rank)
    require(len(start) == len(stop) == len(steps) == x.rank, f"needs {x.rank} starts and stops")
    require(builtins.min(steps, default=1) > 0, "steps must be positive")
    return x.slice(
        start, [ceildiv(b - a, n) for a, b, n in zip(start, stop, steps, strict=True)], steps
    )


@from_nn
def pad(x: nn.Tensor, pad_width: Any, constant_values: float = 0) -> nn.Tensor:
    """``pad_width`` is a number, a pair (before, after), or a pair for each axis."""
    widths = np.array(pad_width, object)
    require(widths.shape in ((), (2,), (1, 2), (x.rank, 2)), f"needs {x.rank} pairs of widths")
    low, high = np.broadcast_to(widths, (x.rank, 2)).T.tolist()
    return x.pad(low, high, constant_values)


@from_nn
def concatenate(arrays: Sequence[nn.Tensor], axis: int = 0) -> nn.Tensor:
    return arrays[0].graph.concat(arrays, _axis(axis, arrays[0].rank))


@from_nn
def stack(arrays: Sequence[nn.Tensor], axis: int = 0) -> nn.Tensor:
    return moves.stack(arrays, _axis(axis, arrays[0].rank + 1))


@from_nn
def take(x: nn.Tensor, indices: nn.Tensor, axis: int | None = None) -> nn.Tensor:
    require(indices.dtype.kind in "iu", "needs integer indices")
    source = moves.flatten(x) if axis is None else x
    return source.gather(_axis(axis or 0, source.rank), indices)


@from_nn
def scatter(
    x: nn.Tensor, indices: nn.Tensor, updates: nn.Tensor, kind: str = "replace"
) -> nn.Tensor:
    """``x`` with ``x[indices] = updates``, or with ``kind`` add, mul, max or min, ``ufunc.at``.

    As in ``take``, a negative index counts from the end, and one out of range fails the call.
    """
    require(x.rank and indices.rank == 1, "needs an axis, and a vector of indices")
    require(indices.dtype.kind in "iu", "needs integer indices")
    if kind != "replace":
        require_reducer(kind, x.dtype)
    return indexing.scatter_nd(x, [indices], updates.reshape([*indices.shape, *x.shape[1:]]), kind)


def _countable(x: nn.Tensor, kind: str) -> nn.Tensor:
    return x.astype(I64) if x.dtype == BOOL and kind in ("add", "mul") else x


def _reduction(name: str, kind: str) -> Callable[..., Tensor]:
    def rule(x: nn.Tensor, axis: Axes = None, keepdims: bool = False) -> nn.Tensor:
        return _countable(x, kind).reduce(kind, _axes(axis, x.rank), keepdims=keepdims)

    return from_nn(rule, name)


def _scan(name: str, kind: str) -> Callable[..., Tensor]:
    def rule(x: nn.Tensor, axis: int | None = None) -> nn.Tensor:
        source = _countable(moves.flatten(x) if axis is None else x, kind)
        return source.emit(nn.ScanOp, source.shape, kind=kind, axis=_axis(axis or 0, source.rank))

    return from_nn(rule, name)


sum, prod = _reduction("sum", "add"), _reduction("prod", "mul")
max, min = _reduction("max", "max"), _reduction("min", "min")
cumsum, cumprod = _scan("cumsum", "add"), _scan("cumprod", "mul")


@from_nn
def mean(x: nn.Tensor, axis: Axes = None, keepdims: bool = False) -> nn.Tensor:
    real = x if is_float(x.dtype) else x.astype(F32)
    wide = widened(real)  # The sum or the count may not fit 16 bits.
    return wide.mean(_axes(axis, x.rank), keepdims=keepdims).astype(real.dtype)


@from_nn
def argsort(x: nn.Tensor, axis: int = -1, descending: bool = False) -> nn.Tensor:
    axis = _axis(axis, x.rank)
    return indexing.argsort(x, axis, x.shape[axis], descending)


@from_nn
def matmul(a: nn.Tensor, b: nn.Tensor) -> nn.Tensor:
    return a @ b


@from_nn
def conv(
    x: nn.Tensor,
    weight: nn.Tensor,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
) -> nn.Tensor:
    """``[N, spatial..., C]`` with ``[window..., C / groups, O]``."""
    amounts = [0, *_per_axis(padding, x.rank - 2), 0]
    require(
        len(amounts) == x.rank, "needs a batch axis, a channel axis and a padding for each other"
    )
    steps = (_per_axis(given, x.rank - 2) for given in (strides, dilations))
    return x.pad(amounts, amounts).conv(weight, *steps)


@from_nn
def pool(
    x: nn.Tensor,
    kind: str,
    window: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    dilations: int | Sequence[int] = 1,
) -> nn.Tensor:
    """Reduces windows of ``[N, spatial..., C]`` by add, mul, max or min. By default they abut."""
    sizes = (window, window if strides is None else strides, dilations)
    return x.pool(kind, *(_per_axis(given, x.rank - 2) for given in sizes))


@from_nn
def softmax(x: nn.Tensor, axis: int = -1) -> nn.Tensor:
    return x.emit(nn.SoftmaxOp, x.shape, axis=_axis(axis, x.rank))


@from_nn
def layer_norm(x: nn.Tensor, axis: Axes = -1, epsilon: float = 1e-5) -> nn.Tensor:
    """With no scale or shift."""
    return standardised(x, _axes(axis, x.rank), epsilon)


@from_nn
def gelu(x: nn.Tensor, approximate: str = "none") -> nn.Tensor:
    return x.emit(nn.GeluOp, x.shape, approximate=approximate)
