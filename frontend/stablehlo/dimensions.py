"""Names the dynamic sizes of the arguments, by the assertions that JAX writes before a program."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import BlockArgument, SSAValue

from ...core.index import Index, free_names, symbol
from ...core.index_syntax import symbol_name
from ...dialects.entry import entries_of, input_shape
from .node import HloGraph, operands_of, plain, setting


def argument_shapes(
    main: FuncOp, functions: Mapping[str, FuncOp], graph: HloGraph
) -> list[list[Index]]:
    shapes = [list(input_shape(main, number)) for number in range(len(main.args))]

    def axis_of(size: SSAValue) -> tuple[int, int] | None:
        """The argument and the axis whose dynamic size it is."""
        while converted := operands_of(size, "convert"):
            size = converted[0]
        x, axis = (
            next(iter(operands_of(size, "get_dimension_size")), None),
            setting(size, "dimension"),
        )
        if not isinstance(x, BlockArgument) or axis not in range(len(shapes[x.index])):
            return None
        return (x.index, axis) if free_names(shapes[x.index][axis]) else None

    ops = list(main.body.blocks[0].ops)
    for call in (op for op in ops if isinstance(op, CallOp)):
        attributes = functions[call.callee.string_value()].arg_attrs
        for number, place in enumerate(map(axis_of, call.operands)):
            if place and (name := plain(entries_of(attributes, number).get("jax.global_constant"))):
                shapes[place[0]][place[1]] = dimension = symbol(symbol_name(str(name)))
                graph.assume(dimension - 1)
                graph.evaluator.positive |= free_names(dimension)
    for op in ops:
        is_assertion = plain(op.properties.get("call_target_name")) == "shape_assertion"
        if is_assertion and op.operands and (sizes := operands_of(op.operands[0], "compare", "EQ")):
            later, first = map(axis_of, sizes)
            if later and first:
                shapes[later[0]][later[1]] = shapes[first[0]][first[1]]
    return shapes
