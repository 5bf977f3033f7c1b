"""``nn-hoist-constants``: moves work on weights from every call to link time."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import KnownOps

from ....core.dtypes import BF16, F16, F32, I64
from ....core.shapes import estimated_size
from ....dialects import nn
from ....dialects.common.types import dtype_of, shape_of
from ..constness import constant_values, initialiser
from ..matching import is_splat, users
from ..rewriting import building_before, erase_unused, graph_blocks, remark, replace

_MAX_TABLE_ELEMENTS = 1 << 22
"""A larger tensor is stored only if it is about the size of the weights that it comes from."""

_MAX_SHARED_OPS = 64
"""Initialisers share nothing, so each repeats its ancestors. This keeps the total linear."""

_LAZY = (nn.BroadcastOp, nn.ConstantOp, nn.ExtentsOp, nn.InitOp, nn.IotaOp)
"""Storing the result of one of these would save no work."""


@dataclass(frozen=True)
class HoistConstantsPass(ModulePass):
    """Wraps each computation on weights alone in an ``nn.init``. Nothing is evaluated here.

    matmul(x, transpose(w)) -> matmul(x, init { transpose(w) })
    """

    name = "nn-hoist-constants"
    masks: bool = True
    """Also stores comparisons of positions. A kernel that computes one can skip what it hides."""
    widening: bool = True
    """Also stores a matmul's weight widened from 16 bits, which its kernel could do instead."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            erase_unused(block.ops)
            casts = set() if self.widening else _widen_last(block)
            _share_constants(block)
            stored = _values_to_store(block, casts, masks=self.masks)
            inits = [initialiser(value) for value in stored]
            for value, init in zip(stored, inits, strict=True):
                assert isinstance(value.owner, Operation)
                block.insert_op_before(init, value.owner)
                value.replace_all_uses_with(init.result)
            erase_unused(block.ops)


def before_widening(weight: nn.Tensor) -> nn.Tensor:
    """The same weight in 16 bits, if it was stored so."""
    op, graph = weight.value.owner, weight.graph
    if isinstance(op, nn.CastOp) and op.dtype == F32 and dtype_of(op.operands[0]) in (F16, BF16):
        return graph(op.operands[0])
    if isinstance(op, nn.TransposeOp | nn.ReshapeOp):
        source = before_widening(graph(op.input))
        return source.emit(type(op), op.shape, **op.properties)
    return weight


def _widen_last(block: Block) -> set[Operation]:
    """Moves the casts of matmuls' weights after their views, and gives those casts."""
    constants, casts = constant_values(block), set[Operation]()
    for op in [x for x in block.ops if isinstance(x, nn.MatmulOp) and x.rhs in constants]:
        with building_before(op) as graph:
            if (narrow := before_widening(graph(op.rhs))).dtype != dtype_of(op.rhs):
                op.operands[1] = cast = narrow.astype(F32).value
                assert isinstance(cast.owner, Operation)
                casts.add(cast.owner)
    erase_unused(block.ops)
    return casts


def _share_constants(block: Block) -> None:
    """A weight that several layers transform alike must be stored once."""
    constants, known = constant_values(block), KnownOps()
    for op in list(block.ops):
        if isinstance(op, nn.ValueOp) and op.result in constants:
            if (earlier := known.get(op)) is None:
                known[op] = op
            else:
                replace(op, earlier.results)


@dataclass(frozen=True)
class _Ancestry:
    ops: int
    """How many operations compute a value, counting a shared one for each use."""
    elements: int
    """How many of its elements can be distinct numbers from weights."""


def _hoistable(block: Block) -> set[Operation]:
    constants = constant_values(block)
    usable: dict[SSAValue, _Ancestry] = {}
    hoistable: set[Operation] = set()
    for op in block.ops:
        if len(op.results) != 1 or (value := op.results[0]) not in constants:
            continue
        if not all(operand in usable for operand in op.operands):
            continue
        size = estimated_size(shape_of(value))
        if op.operands:
            elements = min(size, sum(usable[operand].elements for operand in op.operands))
        else:
            elements = 0 if is_splat(value) or isinstance(op, nn.IotaOp) else size
        # Winograd's transform, the largest that a pass asks for, makes weights 4 times bigger.
        if size > max(_MAX_TABLE_ELEMENTS, 8 * elements) and not isinstance(op, _LAZY):
            remark(op, f"not hoisted: it would store {size} elements made from {elements}")
            continue
        hoistable.add(op)
        ops = 1 + sum(usable[operand].ops for operand in dict.fromkeys(op.operands))
        if ops <= _MAX_SHARED_OPS or len(users(value)) == 1:
            usable[value] = _Ancestry(ops, elements if isinstance(op, _LAZY) else size)
    return hoistable


def _is_of_positions(op: Operation | Block, depth: int = 6) -> bool:
    """Whether it only offsets or compares positions."""
    if isinstance(op, Block) or not depth:
        return False
    if op.name in ("nn.add", "nn.sub", "nn.le", "nn.lt", "nn.and", "nn.broadcast"):
        return all(_is_of_positions(x.owner, depth - 1) for x in op.operands)
    return isinstance(op, nn.IotaOp) or (is_splat(op.results[0]) and dtype_of(op.results[0]) == I64)


def _values_to_store(block: Block, kept: set[Operation], *, masks: bool) -> list[SSAValue]:
    hoistable = _hoistable(block) - kept
    stored: list[SSAValue] = []
    for op in reversed(block.ops):
        if op in hoistable and not hoistable.issuperset(users(op.results[0])):
            if isinstance(op, _LAZY) or (not masks and _is_of_positions(op)):
                hoistable.remove(op)
            else:
                stored.append(op.results[0])
    return stored
