"""Turns groups into kernels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import nn, te
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import node_name
from ...dialects.common.types import decode_type
from ...dialects.common.user_attributes import user_attributes
from ...dialects.nn.decomposition import decompose, is_decomposable
from ...dialects.nn.regions import yielded
from ...dialects.te.stage_graph import StageGraph, write_kernel
from ...dialects.te.terms import TensorRef, load
from ...errors import UnsupportedError
from ...passes.nn.fusion import kinds
from ...passes.nn.rewriting import graph_blocks
from ..kernel_names import KernelNames
from .expressions import add_stages


@dataclass(frozen=True)
class NnToTePass(ModulePass):
    """Makes each ``nn.group`` a call to a kernel with a stage per operation.

    A kernel gets the attributes that a user gave its operations. Groups that compute the same, with
    the same attributes, share a kernel.
    """

    name = "nn-to-te"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels: dict[Hashable, str] = {}
        names = KernelNames(op)
        for block in graph_blocks(op):
            for group in [x for x in block.ops if isinstance(x, nn.GroupOp)]:
                attributes = _attributes(group)
                key = structure_of(group.body.block, {}), *attributes.items()
                if key not in kernels:
                    name = kernels[key] = names.fresh(stem_of(group.body.block))
                    function = op.body.block.find_ancestor_op_in_block(group)
                    assert function is not None
                    kernel = write_kernel(program_of(group.body.block), name)
                    kernel.attributes |= attributes
                    op.body.block.insert_op_before(kernel, function)
                Rewriter.replace_op(group, _call(group, kernels[key]))


def _attributes(group: nn.GroupOp) -> dict[str, Attribute]:
    """Where two operations disagree, the later one wins."""
    return {k: v for op in (*group.body.block.ops, group) for k, v in user_attributes(op).items()}


def structure_of(block: Block, numbers: dict[SSAValue, int]) -> Hashable:
    for argument in block.args:
        numbers[argument] = len(numbers)
    steps: list[Hashable] = [decode_type(x.type) for x in block.args]
    for op in block.ops:
        operands = tuple(numbers[x] for x in op.operands)
        types = tuple(decode_type(x.type) for x in op.results)
        steps.append((op.name, operands, tuple(op.properties.items()), types))
        steps += (structure_of(region.block, numbers) for region in op.regions)
        for result in op.results:
            numbers[result] = len(numbers)
    return tuple(steps)


def stem_of(block: Block) -> str:
    """Names a kernel after what it mainly does."""
    ops = list(block.ops)[:-1]
    heavy = [op for op in ops if kinds.is_contraction(op) or isinstance(op, nn.CompositeOp)]
    telling = heavy or [op for op in ops if not kinds.is_view(op)] or ops[-1:]
    names = list(dict.fromkeys(op.name.partition(".")[2] for op in telling))
    return "_".join(names[:3]) or "copy"


def _call(group: nn.GroupOp, kernel: str) -> te.CallOp:
    workers = (op for op in group.body.block.ops if not kinds.is_operand_form(op))
    nodes = dict.fromkeys(name for op in workers if (name := node_name(op)) is not None)
    call = te.CallOp.of(
        group.inputs,
        *group.result_types,
        callee=SymbolRefAttr(kernel),
        covers=ArrayAttr(map(StringAttr, nodes)) if nodes else None,
    )
    call.location = group.location
    return call


def program_of(block: Block) -> StageGraph:
    graph = StageGraph([TensorRef(*decode_type(x.type)) for x in block.args])
    for result in lower_block(graph, block, graph.inputs):
        is_fresh = result not in graph.inputs and result not in graph.outputs
        graph.outputs.append(result if is_fresh else _copy(graph, result))
    return graph


def lower_block(graph: StageGraph, block: Block, arguments: Sequence[TensorRef]) -> list[TensorRef]:
    tensors: dict[SSAValue, TensorRef] = dict(zip(block.args, arguments, strict=True))
    for op in list(block.ops)[:-1]:
        operands = [tensors[x] for x in op.operands]
        if is_decomposable(op) and not isinstance(op, nn.AttentionOp):
            parts = Block(arg_types=op.operand_types)
            parts.add_op(nn.YieldOp.of(decompose(op, nn.Graph(parts.add_op), parts.args)))
            tensors.update(zip(op.results, lower_block(graph, parts, operands), strict=True))
            continue
        if not (kinds.is_fusable(op) or isinstance(op, nn.BitcastOp)):
            raise UnsupportedError(f"{place_of(op)}: it cannot be part of a kernel")
        if kinds.has_right_operand(op) and operands[1] in graph.inputs:
            operands[1] = _copy(graph, operands[1])  # Inlined again unless packing it pays.
        tensors[op.result] = add_stages(graph, op, operands)
    return [tensors[x] for x in yielded(block)]


def _copy(graph: StageGraph, tensor: TensorRef) -> TensorRef:
    return graph.compute(tensor.shape, lambda at: load(tensor, at))
