"""From calls on tensors to launches on buffers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from ...core.index import free_names
from ...core.shapes import is_static
from ...dialects import nn, plan, te
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import IndexAttr, KeywordOp
from ...dialects.common.types import shape_of
from ...dialects.entry import functions
from ...dialects.nn.control import TAKEN
from ...dialects.state import states_of
from ...errors import UnsupportedError
from ..dimensions import dimensions_in
from .buckets import lower_all_reduce
from .loop_memory import LoopMemory
from .state_memory import lower_state


@dataclass(frozen=True)
class PlanBuildPass(ModulePass):
    """Gives every tensor a buffer, and turns calls into launches.

        %y = te.call @k(%x) : tensor<4xf32>      %0 = plan.bind %x : !plan.buffer<f32[4]>
        func.return %y                      ->   %1 = plan.output : !plan.buffer<f32[4]>
                                                 plan.launch @k(%0) into (%1)
                                                 %y = plan.result %1 : tensor<4xf32>

    A kernel updates a tied operand in place if nothing reads it later, and otherwise a copy.
    With ``fold_constants``, a call that depends only on constants runs once, at loading.
    """

    name = "plan-build"
    fold_constants: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        foldable = set()
        if self.fold_constants:
            kernels = (k for k in op.ops if isinstance(k, te.KernelOp | plan.OutlinedOp))
            foldable = {kernel.sym_name for kernel in kernels if not dimensions_in(kernel)}
        for function in functions(op):
            block = function.body.block
            if not any(isinstance(child, plan.ResultOp) for child in block.ops):
                builder = _Builder(block, foldable)
                builder.writable.update(x.argument for x in states_of(function) if x.is_appended)
                builder.build_function()
                lower_state(function)


def _is_view(op: Operation) -> bool:
    return isinstance(op, nn.ReshapeOp) or (isinstance(op, nn.BitcastOp) and op.changes_width)


def _is_needless_condition(op: Operation) -> bool:
    uses = [use for result in op.results for use in result.uses]
    are_known = all(TAKEN in use.operation.attributes and not use.index for use in uses)
    return isinstance(op, te.CallOp) and bool(uses) and are_known


class _Builder:
    def __init__(self, block: Block, foldable: set[StringAttr]) -> None:
        assert block.last_op is not None
        self.block, self.end, self.foldable = block, block.last_op, foldable
        self.buffers: dict[SSAValue, SSAValue] = {}
        self.wholes: dict[SSAValue, SSAValue] = {}
        """For the result of a reshape, the tensor that it is a view of."""
        self.outputs: dict[int, SSAValue] = {}
        """The buffer for each operand of the terminator."""
        self.written: set[int] = set()
        self.homes: dict[SSAValue, int] = {}
        """For a tensor that is returned, the first output that it is."""
        self.anchor: Operation = self.end
        self.body = [op for op in self.block.ops if op is not self.end]
        self.unmeasured = {x for op in self.body if isinstance(op, nn.MeasureOp) for x in op.bound}
        for op in self.body:
            if _is_view(op):
                self.wholes[op.results[0]] = self.whole(op.operands[0])
        for number, value in enumerate(self.end.operands):
            self.homes.setdefault(self.whole(value), number)
        self.writable: set[SSAValue] = set()
        """The tensors that have memory of their own."""
        self.donated: set[SSAValue] = set()
        """The tied results whose first values nothing else reads, then or later."""
        if any(isinstance(op, plan.CallOp) and op.tied for op in self.body):
            self.find_donations()

    def find_donations(self) -> None:
        """A tensor that becomes an output by updates in place is computed in that output."""
        read_later = set(map(self.whole, self.end.operands))
        for op in reversed(self.body):
            if _is_view(op):
                continue
            read = Counter(map(self.whole, op.operands))
            firsts = map(self.whole, op.initial if isinstance(op, plan.CallOp) else ())
            for first, result in zip(firsts, op.results, strict=False):
                if first not in read_later and read[first] == 1:
                    self.donated.add(result)
                    if result in self.homes:
                        self.homes[first] = self.homes[result]
            read_later.update(read)

    def build_function(self) -> None:
        self.lower_body()
        self.end.operands = [self.result(*pair) for pair in enumerate(self.end.operands)]
        self.erase_tensor_ops()

    def build_region(
        self, arguments: Sequence[SSAValue], outputs: Mapping[int, SSAValue], into: Block
    ) -> None:
        """Adds to ``into`` the work that reads the buffers ``arguments`` and writes ``outputs``."""
        self.buffers.update(zip(self.block.args, arguments, strict=True))
        self.outputs.update(outputs)
        self.lower_body()
        for number in outputs:
            self.write(number)
        self.block.erase_op(self.end)
        self.erase_tensor_ops()
        into.add_ops([self.block.detach_op(op) for op in list(self.block.ops)])

    def lower_body(self) -> None:
        for op in self.body:
            self.anchor = op
            if _is_view(op) or _is_needless_condition(op):
                continue
            if isinstance(op, te.CallOp | plan.CallOp):
                self.lower_call(op)
            elif isinstance(op, nn.LoopOp):
                self.lower_loop(op)
            elif isinstance(op, nn.AllReduceOp):
                parts = lower_all_reduce(op, list(map(self.buffer, op.inputs)), self.emit)
                self.buffers.update(zip(op.outputs, parts, strict=True))
            elif isinstance(op, nn.IfOp):
                self.lower_if(op)
            elif isinstance(op, nn.MeasureOp):
                self.emit(plan.MeasureOp.of([self.buffer(op.sizes)], names=op.names))
                self.unmeasured.difference_update(op.bound)
            elif isinstance(op, nn.BitcastOp):
                bits = self.view(self.buffer(op.input), op.result)
                self.emit(plan.CopyOp.of([bits, self.destination(op.result)]))
            elif not isinstance(op, nn.ConstantOp | nn.InitOp):
                raise UnsupportedError(
                    f"{place_of(op)}: cannot be launched: it is not a call of a kernel. Give it a "
                    "decompose method, or a kernel with lamina.register_kernel"
                )
        self.anchor = self.end

    def erase_tensor_ops(self) -> None:
        for op in reversed(self.body):
            if all(result.first_use is None for result in op.results):
                self.block.erase_op(op)

    def whole(self, tensor: SSAValue) -> SSAValue:
        return self.wholes.get(tensor, tensor)

    def emit(self, op: Operation) -> Operation:
        if isinstance(op, plan.WorkOp | plan.ControlOp):
            op.location = self.anchor.location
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
        number = self.homes.get(tensor)
        self.writable.add(tensor)
        # A later reshape may give the output a shape that is not known yet.
        if number is None or self.unmeasured & free_names(*shape_of(self.end.operands[number])):
            self.buffers[tensor] = self.new(plan.AllocOp, tensor)
        else:
            self.buffers[tensor] = self.view(self.output(number), tensor)
        return self.buffers[tensor]

    def output(self, number: int) -> SSAValue:
        """The buffer of an output, which the caller is about to write."""
        self.written.add(number)
        if number not in self.outputs:
            self.outputs[number] = self.new(plan.OutputOp, self.end.operands[number])
        return self.outputs[number]

    def lower_call(self, call: te.CallOp | plan.CallOp) -> None:
        firsts = call.initial if isinstance(call, plan.CallOp) else ()
        inputs = list(map(self.buffer, call.sources[: len(call.sources) - len(firsts)]))
        is_foldable = call.callee.root_reference in self.foldable and not firsts
        if is_foldable and all(map(plan.is_fixed, inputs)):
            kind, outputs = plan.SetupOp, [self.new(plan.StateOp, x) for x in call.outputs]
            self.buffers.update(zip(call.outputs, outputs, strict=True))
        else:
            kind, outputs = plan.LaunchOp, list(map(self.tied_destination, firsts, call.outputs))
            outputs += map(self.destination, call.outputs[len(firsts) :])
        self.emit(
            kind.on(inputs, outputs, callee=call.callee, covers=call.properties.get("covers"))
        )

    def tied_destination(self, first: SSAValue, result: SSAValue) -> SSAValue:
        """Where ``result`` is to be written, which holds ``first``."""
        source = self.buffer(first)
        if result in self.donated and self.whole(first) in self.writable:
            self.writable.add(result)
            self.buffers[result] = source
        else:
            self.emit(plan.CopyOp.of([source, self.destination(result)]))
        return self.buffers[result]

    def lower_loop(self, op: nn.LoopOp) -> None:
        inner, memory = _Builder(op.body.block, self.foldable), LoopMemory(op, self.emit)
        carried = len(op.initial)
        firsts = [inner.homes[inner.whole(value)] for value in inner.end.operands]
        states = [
            memory.state(self.buffer(x), is_stacked=number in firsts[carried:])
            for number, x in enumerate(op.initial)
        ]
        scanned = [memory.rows(self.buffer(x)) for x in op.scanned]
        arguments = memory.at_each_step(states + scanned) + list(map(self.buffer, op.read))
        if op.conditional:
            memory.body.add_op(plan.BreakUnlessOp.of(arguments[:1]))
        outputs = dict(enumerate(memory.at_each_step(states, ahead=1)))
        for number, stack in enumerate(op.stacks, carried):
            if firsts[number] < carried:
                self.buffers[stack] = memory.stack(states[firsts[number]], stack)
            else:
                (outputs[number],) = memory.at_each_step([memory.rows(self.destination(stack))])
        inner.build_region(arguments, outputs, memory.body)
        self.emit(memory.loop)
        for result, state in zip(op.results, states, strict=False):
            if result.first_use:
                self.buffers[result] = memory.last(state)

    def lower_if(self, op: nn.IfOp) -> None:
        """If the extents tell the branch, each is a loop of one step or none, and needs no flag."""
        taken = op.attributes.get(TAKEN)
        flags = [] if taken else [self.buffer(op.condition)]
        outputs = dict(enumerate(map(self.destination, op.results)))
        regions = [Region(Block(arg_types=[IndexType()] if taken else [])) for _ in range(2)]
        for (block, inputs), region in zip(op.branches, regions, strict=True):
            arguments = list(map(self.buffer, inputs))
            _Builder(block, self.foldable).build_region(arguments, outputs, region.block)
        if not isinstance(taken, IndexAttr):
            self.emit(plan.IfOp.create(operands=flags, regions=regions))
            return
        for count, region in zip((taken.data, 1 - taken.data), regions, strict=True):
            self.emit(plan.LoopOp.of([], IndexType(), count=count, body=region.detach_block(0)))

    def write(self, number: int) -> None:
        """Copies an output, unless it was computed in place."""
        if number not in self.written:
            source = self.buffer(self.end.operands[number])  # A fill may take this output.
            if number not in self.written:
                self.emit(plan.CopyOp.of([source, self.output(number)]))

    def result(self, number: int, tensor: SSAValue) -> SSAValue:
        self.write(number)
        return self.emit(plan.ResultOp.of([self.outputs[number]], tensor.type)).results[0]
