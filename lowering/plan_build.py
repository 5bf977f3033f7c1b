"""From calls on tensors to launches on buffers."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ..dialects import nn, plan, te
from ..dialects.diagnostics import place_of
from ..dialects.entry import functions
from ..dialects.syntax import IndexAttr, IndicesAttr, KeywordOp
from ..dialects.te.ops import is_variable
from ..dialects.types import shape_of
from ..errors import UnsupportedError
from ..runtime.index import Index, free_names
from ..runtime.shapes import is_static


@dataclass(frozen=True)
class PlanBuildPass(ModulePass):
    """Gives every tensor a buffer, and turns calls into launches.

        %y = te.call @k(%x) : tensor<4xf32>      %0 = plan.bind %x : !plan.buffer<f32[4]>
        func.return %y                      ->   %1 = plan.output : !plan.buffer<f32[4]>
                                                 plan.launch @k(%0) into (%1)
                                                 %y = plan.result %1 : tensor<4xf32>

    With ``fold_constants``, a call that depends only on constants runs once, at loading.
    """

    name = "plan-build"
    fold_constants: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        foldable = set()
        if self.fold_constants:
            kernels = (k for k in op.ops if isinstance(k, te.KernelOp | plan.HandWrittenOp))
            foldable = {kernel.sym_name for kernel in kernels if _is_closed(kernel)}
        for function in functions(op):
            block = function.body.block
            if not any(isinstance(child, plan.ResultOp) for child in block.ops):
                _Builder(block, foldable).build()


def _is_closed(kernel: Operation) -> bool:
    """Whether it names no open dimension, in a type or in a formula."""
    indices: list[Index] = []
    for op in kernel.walk():
        indices += (extent for result in op.results for extent in shape_of(result))
        for value in op.properties.values():
            if isinstance(value, IndicesAttr | IndexAttr):
                indices += value.data if isinstance(value, IndicesAttr) else [value.data]
    return all(map(is_variable, free_names(*indices)))


class _Builder:
    def __init__(self, block: Block, foldable: set[StringAttr]) -> None:
        assert isinstance(block.last_op, func.ReturnOp)
        self.block, self.end, self.foldable = block, block.last_op, foldable
        self.buffers: dict[SSAValue, SSAValue] = {}
        self.wholes: dict[SSAValue, SSAValue] = {}
        """For the result of a reshape, the tensor that it is a view of."""
        self.outputs: dict[int, SSAValue] = {}
        self.homes: dict[SSAValue, int] = {}
        """For a tensor that is returned, the first output that it is."""
        self.anchor: Operation = self.end

    def build(self) -> None:
        body = [op for op in self.block.ops if op is not self.end]
        for op in body:
            if isinstance(op, nn.ReshapeOp):
                self.wholes[op.result] = self.whole(op.input)
        for number, value in enumerate(self.end.operands):
            self.homes.setdefault(self.whole(value), number)
        for op in body:
            self.anchor = op
            if isinstance(op, te.CallOp | plan.CallOp):
                self.lower_call(op)
            elif not isinstance(op, nn.ConstantOp | nn.InitOp | nn.ReshapeOp):
                raise UnsupportedError(
                    f"{place_of(op)}: cannot be launched: it is not a call of a kernel. Give it a "
                    "decompose method, or a kernel with lamina.register_kernel"
                )
        self.anchor = self.end
        self.end.operands = [self.result(*pair) for pair in enumerate(self.end.operands)]
        for op in reversed(body):
            if all(result.first_use is None for result in op.results):
                self.block.erase_op(op)

    def whole(self, tensor: SSAValue) -> SSAValue:
        return self.wholes.get(tensor, tensor)

    def emit(self, op: Operation) -> Operation:
        op.location = self.anchor.location if isinstance(op, plan.WorkOp) else op.location
        self.block.insert_op_before(op, self.anchor)
        return op

    def new(self, kind: type[KeywordOp], like: SSAValue, *operands: SSAValue) -> SSAValue:
        return self.emit(kind.of(operands, plan.buffer_like(like))).results[0]

    def view(self, buffer: SSAValue, like: SSAValue) -> SSAValue:
        fits = buffer.type == plan.buffer_like(like)
        return buffer if fits else self.new(plan.ViewOp, like, buffer)

    def buffer(self, tensor: SSAValue) -> SSAValue:
        """Where a tensor can be read."""
        if tensor not in self.buffers:
            source = tensor.owner
            if tensor in self.wholes:
                self.buffers[tensor] = self.view(self.buffer(self.wholes[tensor]), tensor)
            elif isinstance(source, nn.ConstantOp) and not is_static(shape_of(tensor)):
                self.emit(plan.FillOp.of([self.destination(tensor)], value=source.value))
            else:
                self.buffers[tensor] = self.new(plan.BindOp, tensor, tensor)
        return self.buffers[tensor]

    def destination(self, tensor: SSAValue) -> SSAValue:
        """Where a tensor is to be written: straight into an output, if it is returned."""
        if (number := self.homes.get(tensor)) is None:
            self.buffers[tensor] = self.new(plan.AllocOp, tensor)
        else:
            self.outputs[number] = self.new(plan.OutputOp, self.end.operands[number])
            self.buffers[tensor] = self.view(self.outputs[number], tensor)
        return self.buffers[tensor]

    def lower_call(self, call: te.CallOp | plan.CallOp) -> None:
        inputs = list(map(self.buffer, call.sources))
        if call.callee.root_reference in self.foldable and all(map(plan.is_fixed, inputs)):
            kind, outputs = plan.SetupOp, [self.new(plan.StateOp, x) for x in call.outputs]
            self.buffers.update(zip(call.outputs, outputs, strict=True))
        else:
            kind, outputs = plan.LaunchOp, list(map(self.destination, call.outputs))
        self.emit(
            kind.on(inputs, outputs, callee=call.callee, covers=call.properties.get("covers"))
        )

    def result(self, number: int, tensor: SSAValue) -> SSAValue:
        if number not in self.outputs:
            source = self.buffer(tensor)  # A fill may take this output for its destination.
            if number not in self.outputs:
                self.outputs[number] = self.new(plan.OutputOp, tensor)
                self.emit(plan.CopyOp.of([source, self.outputs[number]]))
        return self.emit(plan.ResultOp.of([self.outputs[number]], tensor.type)).results[0]
