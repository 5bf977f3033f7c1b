"""The rule for each primitive, and the sweep that applies them to a function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from xdsl.ir import Operation, SSAValue

from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from . import arithmetic, control, movement, windows
from .flow import Flow, Rule, by_decomposition

RULES: Mapping[type[Operation], Rule] = {
    nn.FunctionOp: arithmetic.function,
    nn.CastOp: arithmetic.cast,
    nn.StopGradientOp: lambda op, flow, g: flow.add(op.operands[1], g),
    nn.SelectOp: arithmetic.select,
    nn.MatmulOp: arithmetic.matmul,
    nn.ReduceOp: arithmetic.reduce,
    nn.ScanOp: arithmetic.scan,
    nn.SoftmaxOp: arithmetic.softmax,
    nn.LayerNormOp: arithmetic.layer_norm,
    nn.GeluOp: by_decomposition,
    nn.DequantizeOp: by_decomposition,
    nn.ReshapeOp: movement.reshape,
    nn.TransposeOp: movement.transpose,
    nn.BroadcastOp: movement.broadcast,
    nn.SliceOp: movement.slice_,
    nn.PadOp: movement.pad,
    nn.ConcatOp: movement.concat,
    nn.PackOp: movement.pack,
    nn.UnpackOp: movement.unpack,
    nn.GatherOp: movement.gather,
    nn.ScatterOp: movement.scatter,
    nn.UpdateSliceOp: movement.update_slice,
    nn.ConvOp: windows.conv,
    nn.PoolOp: windows.pool,
    nn.LoopOp: control.loop,
    nn.IfOp: control.if_,
}


def gradients(
    graph: Graph, seeds: Mapping[SSAValue, Tensor], wrt: Iterable[SSAValue]
) -> Iterator[tuple[SSAValue, Tensor]]:
    """The gradient for each argument or constant in ``wrt``, given the adjoints in ``seeds``.

    ``graph`` must build at the end of the block that holds the seeded values. A gradient is
    yielded once nothing that follows reads its source, so the caller can overwrite that at once.
    """
    blocks = (x.owner.parent if isinstance(x.owner, Operation) else x.owner for x in seeds)
    block = next(blocks, None)
    return Flow(graph, RULES).sweep(list(block.ops) if block else [], seeds, wrt)
