"""Brings a function to one block, which starts with the constants and globals of its loops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove

from ...dialects import nn
from ...dialects.common.types import is_tensor
from .builder import Builder
from .calls import as_region
from .operations import Functions, callee_name, callees, setting

SPLICED = "lamina.spliced"
"""On an ``scf.execute_region`` that only holds a kernel together while it stands in a graph."""


def splice(op: Operation) -> None:
    """Puts the operations of an ``scf.execute_region`` in its place, if it has one block."""
    if op.name == "scf.execute_region" and len(op.regions[0].blocks) == 1:
        *ops, end = (block := op.regions[0].block).ops
        Rewriter.insert_op(list(map(block.detach_op, ops)), InsertPoint.before(op))
        Rewriter.replace_op(op, [], end.operands)


def join_blocks(function: FuncOp) -> None:
    """Puts the first branch, and the blocks after it, into an ``scf.execute_region``."""
    entry, *others = function.body.blocks
    if not others:
        return
    branch = entry.last_op
    assert branch is not None
    blocks = [entry.split_before(branch), *others]
    body = Region([function.body.detach_block(block) for block in blocks])
    builder = Builder(entry.add_op, branch.location)
    builder.op("func.return", as_region(builder, body, function).results)


def lift_data(main: FuncOp, functions: Functions) -> None:
    """Moves each global and each table of constants to the start of ``main``.

    A recursive function gets them as further arguments.
    """
    lifted: dict[object, SSAValue] = {}
    shared: dict[SSAValue, None] = {}
    block, called = main.body.block, callees([main], functions)
    for function in (main, *called):
        for op in [x for x in function.walk() if _is_lifted(x, function, main)]:
            key = setting(op, "name") if op.name == "memref.get_global" else op
            value = lifted.setdefault(key, op.results[0])
            if value.owner is op:
                op.detach()
                Rewriter.insert_op(op, InsertPoint.at_start(block))
            else:
                Rewriter.replace_op(op, [], [value])
            if function is not main:
                shared[value] = None
    for function in (main, *called) if shared else ():
        _pass_on(function, list(shared), is_main=function is main)


def _is_lifted(op: Operation, function: FuncOp, main: FuncOp) -> bool:
    if op.name == "memref.get_global":
        return True
    if op.parent_op() is main or not is_table(op):
        return False
    while (outer := op.parent_op()) and outer is not function:
        if (op := outer).has_trait(IsolatedFromAbove):
            return False
    return True


def is_table(op: Operation) -> bool:
    """Whether it is a constant tensor that takes more than one number to write."""
    if isinstance(op, nn.ConstantOp):
        return not op.is_splat
    if op.name != "arith.constant" or not is_tensor(op.results[0]):
        return False
    data = setting(op, "value")
    if not isinstance(data, builtin.DenseIntOrFPElementsAttr) or not len(data):
        return True
    elements = np.frombuffer(data.data.data, np.uint8).reshape(len(data), -1)
    return bool((elements != elements[0]).any())


def _pass_on(function: FuncOp, values: Sequence[SSAValue], *, is_main: bool) -> None:
    own = dict(zip(values, values, strict=True))
    if not is_main:
        entry = function.body.blocks[0]
        own = {x: entry.insert_arg(x.type, len(entry.args)) for x in values}
        outputs = function.function_type.outputs.data
        function.function_type = builtin.FunctionType.from_lists(entry.arg_types, outputs)
        function.arg_attrs = None
    for op in function.walk():
        op.operands = [own.get(x, x) for x in op.operands] + [*own.values()] * bool(callee_name(op))
