"""The data flow of a module, with a row for each fused group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import nn, plan, te
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import node_name
from ...dialects.common.types import decode_type, describe_type, is_tensor
from ...dialects.entry import functions, input_name, output_name
from ...dialects.nn.regions import yielded
from ...passes.nn.fusion import kinds
from .calls import Call, nodes_of
from .printing import text_of

_DECLINED = ": not fused: "


@dataclass
class Row:
    kind: str
    """``input``, ``group``, ``operation``, ``control`` or ``output``."""
    members: list[tuple[str, str]]
    """Each operation's name, and its node in the model."""
    types: list[str]
    sources: list[int]
    """The rows that it reads, which all come before it."""
    depth: int = 0
    remarks: list[str] = field(default_factory=list)
    kernels: list[str] = field(default_factory=list)
    text: str = ""


class Graph:
    """Leaves out constants and, once there are groups, the reshapes between them: neither runs."""

    def __init__(self, module: ModuleOp, remarks: Iterable[str]) -> None:
        self.rows: list[Row] = []
        self._producers: dict[SSAValue, int] = {}
        self._work: list[tuple[Row, tuple[Hashable, ...]]] = []
        self._declined: dict[str, dict[str, None]] = defaultdict(dict)
        for place, found, reason in (remark.rpartition(_DECLINED) for remark in remarks):
            if found:
                self._declined[place][reason] = None
        self._is_fused = any(isinstance(op, nn.GroupOp | te.CallOp) for op in module.walk())
        if any(isinstance(op, plan.WorkOp) for op in module.walk()):
            return  # A plan has buffers where a graph has values.
        for function in functions(module):
            block = function.body.block
            for number, argument in enumerate(block.args):
                self._add("input", [("input", input_name(function, number))], [], [argument])
            self._add_block(block, 0)
            for number, value in enumerate(yielded(block)):
                row = self._add("output", [("output", output_name(function, number))], [value], [])
                row.types = [_type_of(value)]

    def name_kernels(self, module: ModuleOp) -> None:
        """Finds each row's kernels in a later form of the module, by the nodes that they cover."""
        covering: dict[Hashable, list[tuple[set[Hashable], str]]] = defaultdict(list)
        for op in module.walk():
            if isinstance(op, Call):
                origins = set(_origins(op))
                for origin in origins:
                    covering[origin].append((origins, op.callee.string_value()))
        for row, wanted in self._work:
            calls = [call for call in covering[wanted[0]] if call[0].issuperset(wanted)]
            exact = [call for call in calls if len(call[0]) == len(wanted)]
            row.kernels = list(dict.fromkeys(name for _, name in exact or calls))

    def _add_block(self, block: Block, depth: int) -> None:
        for op in list(block.ops)[:-1]:
            if isinstance(op, nn.ConstantOp | nn.InitOp):
                continue
            if isinstance(op, nn.ReshapeOp) and self._is_fused:
                if op.input in self._producers:
                    self._producers[op.result] = self._producers[op.input]
            elif isinstance(op, nn.ControlOp):
                self._add_control(op, depth)
            else:
                self._add_work(op, depth)

    def _add_control(self, op: Operation, depth: int) -> None:
        blocks, node = [region.block for region in op.regions], node_name(op) or ""
        arguments = [argument for block in blocks for argument in block.args]
        self._add("control", [(op.name, node)], op.operands, arguments, depth)
        for block in blocks:
            self._add_block(block, depth + 1)
        ends = [value for block in blocks for value in yielded(block)]
        self._add("control", [(f"end of {op.name}", node)], ends, op.results, depth)

    def _add_work(self, op: Operation, depth: int) -> None:
        inside = list(op.body.block.ops)[:-1] if isinstance(op, nn.GroupOp) else [op]
        members = [(x.name, node_name(x) or "") for x in inside if not isinstance(x, nn.ConstantOp)]
        kind = "group" if isinstance(op, nn.GroupOp | Call) else "operation"
        row = self._add(kind, members, op.operands, op.results, depth)
        reasons = (reason for x in inside for reason in self._declined.get(place_of(x), ()))
        row.remarks, row.text = list(dict.fromkeys(reasons)), text_of(op)
        if isinstance(op, nn.GroupOp | Call):
            self._work.append((row, _origins(op)))

    def _add(
        self,
        kind: str,
        members: list[tuple[str, str]],
        operands: Sequence[SSAValue],
        results: Sequence[SSAValue],
        depth: int = 0,
    ) -> Row:
        sources = sorted({self._producers[x] for x in operands if x in self._producers})
        self._producers.update(dict.fromkeys(results, len(self.rows)))
        self.rows.append(row := Row(kind, members, list(map(_type_of, results)), sources, depth))
        return row


def _origins(op: nn.GroupOp | Call) -> tuple[Hashable, ...]:
    """The model's nodes that a group or a call computes, or else its place in the text."""
    if isinstance(op, nn.GroupOp):
        names = [node_name(x) for x in op.body.block.ops if not kinds.is_operand_form(x)]
    else:
        names = nodes_of(op)
    return tuple(dict.fromkeys(filter(None, names))) or (op.location,)


def _type_of(value: SSAValue) -> str:
    return describe_type(*decode_type(value.type)) if is_tensor(value) else str(value.type)
