"""Evaluates operations on small constants and on expressions in the symbolic dimensions."""

from __future__ import annotations

import numpy as np
from xdsl.ir import SSAValue

from .....core.dtypes import BOOL, is_float
from .....core.shapes import estimated_size, is_static
from .....dialects import nn
from .....dialects.common.arrays import INLINE_ELEMENTS
from .....dialects.common.types import dtype_of, shape_of
from .....dialects.interpreter import splat_value
from .....dialects.interpreter.known import is_closed
from .....dialects.interpreter.shape_evaluator import evaluate
from .....dialects.nn import Graph, Tensor
from .....errors import InputError
from ...matching import is_splat, producer
from ...rewriting import remark


def _is_small(value: SSAValue) -> bool:
    return is_static(shape := shape_of(value)) and estimated_size(shape) <= INLINE_ELEMENTS


def _is_uniform(data: np.ndarray) -> bool:
    """By bits, since 0.0 equals -0.0 and NaN equals nothing."""
    return data.size > 0 and data.tobytes() == data.reshape(-1)[:1].tobytes() * data.size


def _read(value: SSAValue) -> np.ndarray | None:
    """The elements of a small constant, or of shape arithmetic as this module leaves it."""
    cast = producer(value, nn.CastOp)
    source = cast.operands[0].owner if cast else value.owner
    if not isinstance(source, nn.ExtentsOp if cast else nn.ExtentsOp | nn.ConstantOp):
        return None
    if not _is_small(value):
        return None
    data = evaluate(source, [])[0]
    return evaluate(cast, [data])[0] if cast and data is not None else data


def fold_small(op: nn.ValueOp, graph: Graph) -> Tensor | None:
    """Computes a result of a few elements from operands of a few elements."""
    operands = []
    for value in op.operands:
        if (data := _read(value)) is None:
            return None
        operands.append(data)
    if isinstance(op, nn.ConstantOp) or not _is_small(op.result):
        return None
    if isinstance(op, nn.BroadcastOp) and is_float(op.dtype):
        return None  # A bias or a scale is still to be recognised as one.
    if not (is_closed(op) or isinstance(op, nn.ExtentsOp)):
        return None
    try:
        (data,) = evaluate(op, operands)
    except InputError as error:
        remark(op, f"not folded, so that the call fails: {error}")
        return None
    if data is None:
        return None
    if data.dtype != object:
        return graph.constant(data)
    if _read(op.result) is not None:
        return None
    return graph.extents(data.reshape(-1).tolist(), data.shape).astype(op.dtype)


def fold_shape_arithmetic(op: nn.ValueOp, graph: Graph) -> Tensor | None:
    """``fold_small`` on integers and booleans only."""
    if any(is_float(dtype_of(value)) for value in (op.result, *op.operands)):
        return None
    return fold_small(op, graph)


def fold_splats(op: nn.ElementwiseOp, graph: Graph) -> Tensor | None:
    """A function of splats is a splat, whatever its shape."""
    if not all(map(is_splat, op.operands)):
        return None
    (number,) = evaluate(op, [np.asarray(splat_value(value)) for value in op.operands])
    return graph.full(op.shape, number, op.dtype)


def uniform_constant_to_splat(op: nn.ConstantOp, graph: Graph) -> Tensor | None:
    """Of large constants, only masks are read: exporters write out one that hides nothing."""
    array = op.value.data
    is_weight = array.size > INLINE_ELEMENTS and op.dtype != BOOL
    if op.is_splat or is_weight or not _is_uniform(data := array.read()):
        return None
    return graph.full(op.shape, data.reshape(-1)[0], op.dtype)
