"""The meaning of each ``nn`` operation, in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...core.dtypes import I64, working_type
from ...core.shapes import concrete
from ...errors import InputError
from .. import nn
from ..common import scalar
from ..nn import packed
from .core import Interpreter, Rule


def constant(run: Interpreter, op: nn.ConstantOp) -> np.ndarray:
    return np.broadcast_to(op.value.data.read(), run.shape(op))


def extents(run: Interpreter, op: nn.ExtentsOp) -> np.ndarray:
    return np.array(concrete(op.values.data, run.symbols), I64).reshape(run.shape(op))


def broadcast(run: Interpreter, op: nn.BroadcastOp, x: np.ndarray) -> np.ndarray:
    new_axes = [axis for axis in range(len(op.shape)) if axis not in op.axes.ints]
    return np.broadcast_to(np.expand_dims(x, new_axes), run.shape(op))


def slice_(run: Interpreter, op: nn.SliceOp, x: np.ndarray) -> np.ndarray:
    starts = concrete(op.starts.data, run.symbols)
    begun = x[(*(slice(a, None, s) for a, s in zip(starts, op.steps.ints, strict=True)), ...)]
    return begun[(*map(slice, run.shape(op)), ...)]


def pad(run: Interpreter, op: nn.PadOp, x: np.ndarray, fill: np.ndarray) -> np.ndarray:
    result = np.full(run.shape(op), fill, x.dtype)
    low = concrete(op.low.data, run.symbols)
    result[tuple(slice(a, a + n) for a, n in zip(low, x.shape, strict=True))] = x
    return result


def gather(run: Interpreter, op: nn.GatherOp, x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    if 0 in run.shape(op):
        return np.empty(run.shape(op), x.dtype)
    for extent, index in zip(x.shape[op.axis.int :], indices, strict=False):
        require_in_range(index, -extent, extent)
    return x[(*[slice(None)] * op.axis.int, *indices, ...)]


def require_in_range(index: np.ndarray, low: int, extent: int) -> None:
    if (outside := (index < low) | (index >= extent)).any():
        raise InputError(f"index {index[outside][0]} is out of range for an axis of {extent}")


def pack(run: Interpreter, op: nn.PackOp, x: np.ndarray) -> np.ndarray:
    panels = np.zeros(run.shape(op), x.dtype)
    width = panels.shape[-1]
    for number, panel in enumerate(panels):
        columns = x[..., number * width : (number + 1) * width]
        panel[..., : columns.shape[-1]] = columns
    return panels


def unpack(run: Interpreter, op: nn.UnpackOp, panels: np.ndarray) -> np.ndarray:
    *rows, columns = run.shape(op)
    joined = np.moveaxis(panels, 0, -2).reshape(*rows, panels.shape[0] * panels.shape[-1])
    return joined[..., :columns].astype(op.dtype, copy=False)


def widen(x: np.ndarray) -> np.ndarray:
    return x.astype(working_type(x.dtype), copy=False)


def reduce(kind: str, x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    wide = widen(x)
    # NumPy sums all but the last axis one element at a time, which would lose precision.
    dtype = np.float64 if kind == "add" and wide.dtype.kind == "f" else wide.dtype
    initial = scalar.identity(kind, wide.dtype)
    return scalar.REDUCERS[kind].reduce(wide, tuple(axes), dtype, initial=initial).astype(x.dtype)


def scan(run: Interpreter, op: nn.ScanOp, x: np.ndarray) -> np.ndarray:
    wide = widen(x)
    return scalar.REDUCERS[op.kind.data].accumulate(wide, op.axis.int, wide.dtype).astype(x.dtype)


def argsort(run: Interpreter, op: nn.ArgsortOp, x: np.ndarray) -> np.ndarray:
    axis, wide = op.axis.int, widen(x)
    if op.is_descending:  # Mirrored twice, so that equal values keep their order.
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(wide, axis), axis, "stable"), axis)
    else:
        order = np.argsort(wide, axis, "stable")
    return order.take(np.arange(run.shape(op)[axis]), axis).astype(I64)


def scatter(
    run: Interpreter, op: nn.ScatterOp, x: np.ndarray, targets: np.ndarray, updates: np.ndarray
) -> np.ndarray:
    result, lands = np.array(x), (targets >= 0) & (targets < x.shape[1])
    places = np.nonzero(lands)[0], targets[lands]
    if op.kind.data == "replace":
        result[places] = updates[lands]
    else:
        scalar.REDUCERS[op.kind.data].at(result, places, updates[lands])
    return result


def update_slice(
    run: Interpreter, op: nn.UpdateSliceOp, update: np.ndarray, starts: np.ndarray, x: np.ndarray
) -> np.ndarray:
    result, sizes = np.array(x), np.minimum(update.shape, x.shape).astype(I64)
    firsts = np.clip(starts, 0, np.array(x.shape, I64) - sizes)
    result[(*map(slice, firsts, firsts + sizes), ...)] = update[(*map(slice, sizes), ...)]
    return result


def _taps(
    run: Interpreter, op: nn.Convolution | nn.PoolOp, x: np.ndarray, window: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """For each place in the window, the input element that every output sees there."""
    positions = run.shape(op)[1:-1]
    for tap in product(*map(range, window)):
        axes = zip(tap, op.dilations.ints, op.strides.ints, positions, strict=True)
        yield tap, x[(slice(None), *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))]


def conv(run: Interpreter, op: nn.Convolution, x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    *window, inputs, outputs = weight.shape
    *places, _ = run.shape(op)
    groups, rows = op.groups, int(np.prod(places))
    total = np.zeros((groups, rows, outputs // groups), working_type(x.dtype))
    for tap, seen in _taps(run, op, widen(x), window):
        lhs = seen.reshape(rows, groups, inputs).swapaxes(0, 1)
        rhs = widen(weight[tap]).reshape(inputs, groups, outputs // groups).swapaxes(0, 1)
        total += np.ascontiguousarray(lhs) @ np.ascontiguousarray(rhs)
    return total.swapaxes(0, 1).reshape(*places, outputs).astype(op.dtype)


def packed_conv(
    run: Interpreter, op: packed.PackedConv, x: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    return packed.multiply(op.MULTIPLY, x, weight, partial(conv, run, op))


def winograd(
    run: Interpreter, op: nn.WinogradOp, x: np.ndarray, weight: np.ndarray, *fallback: np.ndarray
) -> np.ndarray:
    algorithm, (batch, height, width, channels) = op.algorithm, run.shape(op)
    side = algorithm.outputs

    def on_both_axes(transform: Callable[..., Any], square: np.ndarray) -> np.ndarray:
        return np.array(transform(*np.array([transform(*row) for row in square])))

    if not height * width:
        return np.zeros((batch, height, width, channels), x.dtype)
    windows = np.lib.stride_tricks.sliding_window_view(x, (side + 2, side + 2), (1, 2))
    tiles = np.moveaxis(windows[:, ::side, ::side], (-2, -1), (0, 1))
    products = on_both_axes(algorithm.of_inputs, tiles) @ weight[:, :, None, None]
    results = on_both_axes(algorithm.of_products, products).transpose(2, 3, 0, 4, 1, 5)
    if fallback:
        filters, is_direct = fallback
        taps = np.lib.stride_tricks.sliding_window_view(
            tiles[:, :, is_direct], (3, 3), (0, 1)
        ).transpose(2, 0, 1, 4, 5, 3)
        results.transpose(0, 1, 3, 2, 4, 5)[is_direct] = np.tensordot(taps, filters, 3)
    return results.reshape(batch, x.shape[1] - 2, x.shape[2] - 2, channels)[:, :height, :width]


def pool(run: Interpreter, op: nn.PoolOp, x: np.ndarray) -> np.ndarray:
    taps = np.stack([seen for _, seen in _taps(run, op, x, op.window.ints)])
    return reduce(op.kind.data, taps, [0])


def _plain(function: Callable[..., Any]) -> Rule:
    return lambda run, op, *operands: function(*operands)


RULES: dict[type, Rule] = {
    nn.ConstantOp: constant,
    nn.ExtentsOp: extents,
    nn.IotaOp: lambda run, op: np.arange(run.shape(op)[0], dtype=I64),
    nn.FunctionOp: lambda run, op, *operands: op.function(*operands),
    nn.CastOp: lambda run, op, x: scalar.cast(x, op.dtype),
    nn.SelectOp: _plain(np.where),
    nn.StopGradientOp: lambda run, op, x, *_: x,
    nn.BitcastOp: lambda run, op, x: np.array(x, order="C").view(op.dtype),
    nn.ReshapeOp: lambda run, op, x: x.reshape(run.shape(op)),
    nn.TransposeOp: lambda run, op, x: x.transpose(op.perm.ints),
    nn.BroadcastOp: broadcast,
    nn.SliceOp: slice_,
    nn.PadOp: pad,
    nn.ConcatOp: lambda run, op, *parts: np.concatenate(parts, op.axis.int),
    nn.GatherOp: gather,
    nn.PackOp: pack,
    nn.UnpackOp: unpack,
    nn.PackLevelsOp: lambda run, op, levels: op.evaluate(levels),
    nn.BlockMatmulOp: lambda run, op, *operands: op.evaluate(*operands),
    nn.ReduceOp: lambda run, op, x: reduce(op.kind.data, x, op.axes.ints),
    nn.ScanOp: scan,
    nn.ArgsortOp: argsort,
    nn.ScatterOp: scatter,
    nn.UpdateSliceOp: update_slice,
    nn.MatmulOp: _plain(lambda a, b: (widen(a) @ widen(b)).astype(a.dtype, copy=False)),
    nn.MixedMatmulOp: _plain(lambda a, b: widen(a) @ widen(b)),
    packed.PackWordOp: lambda run, op, *numbers: packed.pack(op.function_name, *numbers),
    packed.MultiplyWordsOp: lambda run, op, a, b: packed.multiply(op.function_name, a, b),
    packed.PackedMatmul: lambda run, op, a, b: packed.multiply(op.MULTIPLY, a, b, np.matmul),
    nn.ConvOp: conv,
    nn.MixedConvOp: conv,
    packed.PackedConv: packed_conv,
    nn.WinogradOp: winograd,
    nn.PoolOp: pool,
    nn.InitOp: lambda run, op: run.block(op.body.block, []),
    nn.GroupOp: lambda run, op, *operands: run.block(op.body.block, operands),
}
