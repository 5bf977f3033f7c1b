"""Replaces kernels by several that run one after another."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ..dialects import te
from ..dialects.common.types import tensor_type
from ..dialects.te.stage_graph import Stage, StageGraph, read_kernel, write_kernel
from ..dialects.te.terms import TensorRef
from .kernel_names import KernelNames


def cut_kernels(
    module: ModuleOp,
    kernels: Sequence[te.KernelOp],
    cut: Callable[[StageGraph], Sequence[StageGraph]],
) -> None:
    """``cut`` gives a kernel's pieces in order, or none to leave it as it is."""
    names = KernelNames(module)
    done: dict[str, tuple[StageGraph, dict[str, StageGraph]]] = {}
    for kernel in kernels:
        whole, stem = read_kernel(kernel), kernel.sym_name.data
        if programs := cut(whole):
            pieces = {stem: programs[0]} | {names.fresh(f"{stem}_part"): x for x in programs[1:]}
            done[stem] = whole, pieces
            new = [write_kernel(piece, name) for name, piece in pieces.items()]
            for piece in new:
                piece.location, piece.attributes = kernel.location, dict(kernel.attributes)
            Rewriter.replace_op(kernel, new, [])
    for call in [x for x in module.walk() if isinstance(x, te.CallOp)] if done else ():
        if found := done.get(call.callee.string_value()):
            _call_pieces(call, *found)


def piece_of(stages: Sequence[Stage], inputs: Collection[TensorRef]) -> StageGraph:
    """It gives the last stage's results. The whole kernel's ``inputs`` come first, in order."""
    computed = {tensor for stage in stages for tensor in stage.results}
    read = dict.fromkeys(
        x.tensor for stage in stages for x in stage.loads if x.tensor not in computed
    )
    own = [x for x in inputs if x in read] + [x for x in read if x not in inputs]
    return StageGraph(own, list(stages), list(stages[-1].results))


def _call_pieces(call: te.CallOp, whole: StageGraph, pieces: dict[str, StageGraph]) -> None:
    values: dict[TensorRef, SSAValue] = dict(zip(whole.inputs, call.sources, strict=True))
    calls: list[te.CallOp] = []
    for name, piece in pieces.items():
        types = (tensor_type(tensor.shape, tensor.dtype) for tensor in piece.outputs)
        sources = [values[tensor] for tensor in piece.inputs]
        calls.append(te.CallOp.of(sources, *types, callee=SymbolRefAttr(name), covers=call.covers))
        calls[-1].location = call.location
        values.update(zip(piece.outputs, calls[-1].results, strict=True))
    Rewriter.replace_op(call, calls, [values[tensor] for tensor in whole.outputs])
