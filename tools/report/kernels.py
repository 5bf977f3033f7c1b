"""Each kernel's expressions, schedule and code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...backends import DEVICES, backend_for
from ...backends.kernels import blamed_on, kernels_of
from ...core.dtypes import bytes_of
from ...core.index import Index, evaluate, free_names, product
from ...dialects import plan, te
from ...dialects.common.types import dtype_of, shape_of
from ...dialects.nn.regions import yielded
from ...dialects.settings import target_of
from ...errors import LaminaError
from .calls import Call, nodes_of
from .printing import text_of
from .schedules import outline


@dataclass(frozen=True)
class ComputeExpressions:
    """What only a ``te.kernel`` can tell, kept from before it is lowered to loops."""

    text: str
    schedule: str
    operands: list[tuple[Index, Index]]
    """The bytes of each, and the bytes of all the accesses to it."""

    @staticmethod
    def of(kernel: te.KernelOp) -> ComputeExpressions:
        block = kernel.body.block
        operands = [(plan.bytes_of(x), _loaded_bytes(x)) for x in block.args]
        operands += [(plan.bytes_of(x), plan.bytes_of(x)) for x in yielded(block)]
        return ComputeExpressions(text_of(kernel), outline(kernel), operands)

    def traffic(self, sizes: Mapping[str, int]) -> int | None:
        """The bytes that a launch must move: each operand once, or the part that a gather reads."""
        if free_names(*(x for operand in self.operands for x in operand)) - sizes.keys():
            return None
        return sum(min(evaluate(x, sizes) for x in operand) for operand in self.operands)


@dataclass
class KernelRecord:
    name: str
    text: str
    schedule: str = ""
    code: str = ""
    llvm: str = ""
    why_no_code: str = ""
    calls: list[list[str]] = field(default_factory=list)
    """The model's nodes that each call computes."""


def expressions_in(module: ModuleOp) -> dict[str, ComputeExpressions]:
    return {
        x.sym_name.data: ComputeExpressions.of(x) for x in module.ops if isinstance(x, te.KernelOp)
    }


def loops_in(module: ModuleOp) -> dict[str, str]:
    """The loops that the schedules of each loop kernel stand for, in the manner of C."""
    if not (kernels := list(filter(plan.is_loop_kernel, module.ops))):
        return {}
    from ...passes.polyhedral.print_schedule import scheduled_loops

    return {x.sym_name.data: scheduled_loops(x) for x in kernels}


def describe_kernels(
    module: ModuleOp, expressions: Mapping[str, ComputeExpressions], loops: Mapping[str, str]
) -> list[KernelRecord]:
    records: dict[str, KernelRecord] = {}
    forms = DEVICES[(target := target_of(module)).device].forms
    form = "asm" if "asm" in forms else forms[0]
    for kernel in kernels_of(module):
        name = kernel.sym_name.data
        is_loop_kernel = name in loops or plan.is_loop_kernel(kernel)
        known = expressions.get(name) or ComputeExpressions(
            text_of(kernel), loops.get(name, ""), []
        )
        record = records[name] = KernelRecord(name, known.text, known.schedule)
        if isinstance(kernel, te.KernelOp) and not known.schedule:
            record.why_no_code = "It has no schedule yet."
            continue
        try:
            with blamed_on(kernel):
                record.code = backend_for(target).emit([kernel], form)
                if is_loop_kernel and "llvm" in forms:
                    record.llvm = backend_for(target).emit([kernel], "llvm")
        except LaminaError as error:
            record.why_no_code = str(error)
    for op in module.ops:
        if isinstance(op, plan.HandWrittenOp):
            name = op.sym_name.data
            records[name] = KernelRecord(name, text_of(op), why_no_code="It is hand-written.")
    for op in module.walk():
        if isinstance(op, Call) and (record := records.get(op.callee.string_value())):
            record.calls.append(nodes_of(op))
    return list(records.values())


def _loaded_bytes(tensor: SSAValue) -> Index:
    total: Index = 0
    for use in tensor.uses:
        times: Index = 1
        op = use.operation
        while (op := op.parent_op()) is not None:
            if isinstance(op, te.ReduceOp):
                times *= product(op.extents.data)
            elif isinstance(op, te.StageOp):
                times *= product(shape_of(op.outputs[0]))
        total += times
    return bytes_of([total], dtype_of(tensor))
