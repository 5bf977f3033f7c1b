"""``nn-multiversion``: a second version of a kernel, for when a symbolic dimension is 1."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....core.dtypes import BOOL
from ....core.index import Index, free_names, maximum, minimum, substitute, symbol
from ....dialects import nn
from ....dialects.common.syntax import IndexAttr
from ....dialects.common.types import shape_of, tensor_type
from ....dialects.entry import functions
from ....dialects.nn.control import TAKEN
from ....dialects.state import states_of
from ..dimensions import substitute_dimensions
from ..rewriting import building_before, graph_blocks


@dataclass(frozen=True)
class MultiversionPass(ModulePass):
    """Chooses at run time between a group and a copy of it in which the rows are known to be one.

    %y = nn.group (%x) ...   ->   %y = nn.if %n_is_1 then { the copy } else { the group }

    The copy is lowered and scheduled as any kernel of that shape. A group gets one if one row needs
    other loops than many do: a product with narrow weights, or attention to a longer past.
    """

    name = "nn-multiversion"
    for_gpu: bool = False
    """Lets the host decide from the extents, and gives every product of a decoder a version."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        is_decoder = self.for_gpu and any(
            x.is_appended for f in functions(op) for x in states_of(f)
        )
        for block in list(graph_blocks(op)):
            conditions: dict[tuple[str, ...], SSAValue] = {}
            for group in [x for x in block.ops if isinstance(x, nn.GroupOp)]:
                if names := _dimensions_of_rows(group, is_decoder):
                    if names not in conditions:
                        conditions[names] = _are_ones(names, group)
                    choice = _choose(group, conditions[names], dict.fromkeys(names, 1))
                    if self.for_gpu:
                        ones = (minimum(symbol(x), 2 - symbol(x)) for x in names)
                        choice.attributes[TAKEN] = IndexAttr(maximum(reduce(minimum, ones), 0))


def _rows(op: Operation, is_decoder: bool) -> Index:
    if is_decoder and isinstance(op, nn.MatmulOp):
        return op.shape[-2]
    if isinstance(op, nn.AttentionOp):
        queries, keys = op.scores[-2:]
        return queries if free_names(keys) - free_names(queries) else 0
    weight = op.rhs.owner if isinstance(op, nn.MatmulOp) else None
    is_narrow = isinstance(op, nn.BlockMatmulOp) or (
        isinstance(weight, nn.UnpackOp) and weight.widens
    )
    return shape_of(op.results[0])[0] if is_narrow else 0


def _dimensions_of_rows(group: nn.GroupOp, is_decoder: bool) -> tuple[str, ...]:
    for rows in (_rows(op, is_decoder) for op in group.body.block.ops):
        if (names := free_names(rows)) and substitute(rows, dict.fromkeys(names, 1)) == 1:
            return tuple(sorted(names))
    return ()


def _are_ones(names: tuple[str, ...], before: Operation) -> SSAValue:
    body = Block()
    sizes = nn.Graph(body.add_op, before.location).extents(list(map(symbol, names)))
    body.add_op(nn.YieldOp.of([sizes.apply("eq", 1).reduce("min", [0]).value]))
    with building_before(before) as graph:
        graph.insert(group := nn.GroupOp.of([], tensor_type((), BOOL), body=body))
    return group.results[0]


def _choose(group: nn.GroupOp, condition: SSAValue, ones: dict[str, Index]) -> nn.IfOp:
    branches = [(_version(group, values), group.inputs) for values in (ones, {})]
    choice = nn.IfOp.between(condition, branches)
    choice.location = group.location
    Rewriter.replace_op(group, choice)
    return choice


def _version(group: nn.GroupOp, values: dict[str, Index]) -> Block:
    """Where the dimensions have these values, each reshape is a view of as many elements."""
    block = Block(arg_types=group.operand_types)
    graph, copy = nn.Graph(block.add_op, group.location), group.clone()
    if values:
        substitute_dimensions(copy, values)

    def viewed(value: SSAValue, like: SSAValue) -> SSAValue:
        is_same = value.type == like.type
        return value if is_same else graph(value).emit(nn.ReshapeOp, shape_of(like)).value

    copy.operands = list(map(viewed, block.args, copy.body.block.args))
    block.add_op(copy)
    block.add_op(nn.YieldOp.of(list(map(viewed, copy.results, group.results))))
    return block
