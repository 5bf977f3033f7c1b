"""Joins a plan, the code of its kernels and its weights into a model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...backends import backend_for
from ...core.dtypes import bytes_of
from ...core.index import Index, as_atom, evaluate, free_names, product
from ...core.shapes import concrete
from ...core.targets import GpuTarget
from ...core.targets.gpu import DEFAULT_ARCHS
from ...dialects import nn, plan
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import node_name
from ...dialects.entry import function_signature, main_function
from ...dialects.nn.regions import yielded
from ...dialects.settings import recorded_options, target_of
from ...dialects.state import first_value
from ...dialects.verification import verify_measures
from ...errors import InvalidModelError, UnsupportedError
from ...runtime.copy_kernel import BLOCK_BYTES, COPY_KERNEL, copy_kernel, copy_launch
from ...runtime.kernel import KernelCode
from ...runtime.launches import launch_of
from ...runtime.program import (
    ALL_REDUCE,
    Branch,
    Break,
    Command,
    Commit,
    Kernel,
    Launch,
    Loop,
    Measure,
    Place,
    Program,
    Region,
    Slot,
    Variable,
    launches_in,
)
from ...runtime.signature import Signature
from ...runtime.system.memory import Memory, aligned
from ..compiler import Compiler
from ..devices import device_count
from .gpu_folding import fold_on_gpu
from .placement import place_on_gpus
from .weights import Weights


def weights_for(
    module: ModuleOp, compiler: Compiler, on_loan: Collection[str] | None = None
) -> Weights:
    device = recorded_options(module).get("const_folding_backend")
    if device in DEFAULT_ARCHS:
        return Weights(partial(fold_on_gpu, compiler, device), on_loan)
    return Weights(on_loan=on_loan)


def link_program(module: ModuleOp, codes: Mapping[str, KernelCode], weights: Weights) -> Program:
    """``module`` must have been through ``plan-build``, and ``codes`` holds its kernels by name."""
    program, asked = _Linker(module, codes, weights).program(), recorded_options(module)
    return place_on_gpus(program, device_count(program.target, asked.get("num_non_cpu", 1)))


class _Linker:
    def __init__(self, module: ModuleOp, codes: Mapping[str, KernelCode], weights: Weights) -> None:
        self.main, self.codes, self.target = main_function(module), codes, target_of(module)
        self.block = self.main.body.block
        self.hand_written = {
            op.sym_name.data: op for op in module.ops if isinstance(op, plan.HandWrittenOp)
        }
        self.kernels: dict[str, Kernel] = {}
        self.weights = weights
        self.sizes: dict[int, Index] = {Region.ARENA: 0, Region.STATE: 0}
        self.arenas: dict[Operation | None, int] = {None: Region.ARENA}
        """The first, and then that of each measure so far."""
        self.places: dict[SSAValue, Place] = {}
        self.counters: dict[SSAValue, int] = {}
        self.registers = count(
            Region.FIRST_ARGUMENT + len(self.block.args) + len(yielded(self.block))
        )

    def program(self) -> Program:
        verify_measures(self.main)  # Or a kernel could write an output that is yet to be made.
        self.place_arguments()
        ops = list(plan.walk(self.block))
        for op in ops:
            self.place_results(op)
        steps = self.commands(self.block)
        setup = tuple((self.launch(op),) for op in ops if isinstance(op, plan.SetupOp))
        signature = function_signature(self.main)
        _require_bound(signature, ops, steps)
        return Program(
            self.target,
            signature,
            self.kernels,
            self.weights.evaluate(),
            steps,
            self.sizes[Region.ARENA],
            setup,
            evaluate(self.sizes[Region.STATE], {}),
            variables=tuple(self.variable(op) for op in ops if isinstance(op, plan.VariableOp)),
            weight_offsets=self.weights.offsets,
            borrowed=tuple(sorted(self.weights.borrowed)),
        )

    def variable(self, op: plan.VariableOp) -> Variable:
        extents, dtype = plan.layout_of(op.buffer)
        shape, offset = concrete(extents), evaluate(self.places[op.buffer].offset, {})
        initial = None
        if op.initial.data.shape or any(op.initial.data.read().tobytes()):
            # Unlike the heap's, these pages go back to the system after the first call.
            initial = Memory(bytes_of(shape, dtype)).array(shape, dtype)
            initial[...] = first_value(op.initial, op.axes, shape)
        axes = op.axes.ints if op.axes else tuple(range(len(shape)))
        return Variable(op.called.data, shape, dtype, offset, initial, axes)

    def place_arguments(self) -> None:
        arguments: list[SSAValue] = list(self.block.args)
        for number, value in enumerate(yielded(self.block)):
            result = value.owner
            if not isinstance(result, plan.ResultOp) or result.buffer in arguments:
                raise InvalidModelError(
                    f"{place_of(self.main)}: output {number} needs a plan.output of its own, "
                    "such as plan-build gives it"
                )
            arguments.append(result.buffer)
        for region, value in enumerate(arguments, Region.FIRST_ARGUMENT):
            self.places[value] = Place(region)

    def place_results(self, op: Operation) -> None:
        match op:
            case nn.ConstantOp() | nn.InitOp():
                if op.result.first_use is not None:
                    self.places[op.result] = Place(Region.WEIGHTS, self.weights.add(op))
            case plan.BindOp() if op.tensor in self.places:
                self.places[op.buffer] = self.places[op.tensor]
            case plan.ViewOp():
                region, offset = self.places[op.source]
                self.places[op.buffer] = Place(region, offset + op.start)
            case plan.AllocOp() | plan.StateOp() | plan.VariableOp() | plan.OutputOp():
                if op.buffer not in self.places:
                    arena = next(reversed(self.arenas.values()))
                    lasts = isinstance(op, plan.StateOp | plan.VariableOp)
                    region = Region.STATE if lasts else arena
                    self.places[op.buffer] = Place(region, self.sizes[region])
                    self.sizes[region] += aligned(plan.bytes_of(op.buffer))
            case plan.MeasureOp():
                self.arenas[op] = next(self.registers)
                self.sizes[self.arenas[op]] = 0
            case plan.SlotOp():
                self.places[op.buffer] = Place(next(self.registers))
            case plan.LoopOp():
                self.counters[op.body.block.args[0]] = self.counters[op.done] = next(self.registers)
            case plan.WorkOp() | plan.ControlOp() | plan.BarrierOp() | plan.ResultOp():
                pass
            case func.ReturnOp():
                pass
            case _:
                raise UnsupportedError(f"{place_of(op)}: it cannot be part of a plan")

    def commands(self, block: Block) -> tuple[Command, ...]:
        return tuple(map(self.command, plan.commands(block)))

    def command(self, op: list[plan.WorkOp] | Operation) -> Command:
        match op:
            case plan.LoopOp():
                limit = op.count.data if op.count else None
                return Loop(self.counters[op.done], limit, self.commands(op.body.block))
            case plan.SlotOp():
                region, source = self.places[op.buffer].region, self.places[op.source]
                rows, size = plan.layout_of(op.source)[0][0], plan.bytes_of(op.buffer)
                return Slot(
                    region, source, self.counters[op.counter], op.first, op.step, rows, size
                )
            case plan.MeasureOp():
                origin = f"node '{name}'" if (name := node_name(op)) else place_of(op)
                arena = self.arenas[op]
                return Measure(op.bound, self.places[op.sizes], arena, self.sizes[arena], origin)
            case plan.CommitOp():
                return Commit()
            case plan.BreakUnlessOp():
                return Break(self.places[op.condition])
            case plan.IfOp():
                then, otherwise = (self.commands(region.block) for region in op.regions)
                return Branch(self.places[op.condition], then, otherwise)
            case _:
                assert isinstance(op, list)
                return tuple(map(self.launch, op))

    def launch(self, op: plan.WorkOp) -> Launch:
        launch, has_streams = self.work(op), isinstance(self.target, GpuTarget)
        return replace(launch, stream=op.stream.int) if has_streams and op.stream else launch

    def work(self, op: plan.WorkOp) -> Launch:
        buffers = tuple(self.places[buffer] for buffer in op.operands)
        if isinstance(op, plan.KernelWorkOp):
            return self.kernel_launch(op, buffers)
        if isinstance(op, plan.AllReduceOp):
            self.kernels[ALL_REDUCE] = Kernel(None)
            shape, dtype = plan.layout_of(op.bucket)
            return Launch(ALL_REDUCE, buffers, (product(shape), dtype.itemsize), tasks=1)
        self.kernels[COPY_KERNEL] = copy_kernel(self.target)
        size = plan.bytes_of(op.writes[0])
        if isinstance(op, plan.FillOp):
            number = op.value.data
            block = self.weights.add_array(number, (BLOCK_BYTES // number.dtype.itemsize,))
            return copy_launch(Place(Region.WEIGHTS, block), buffers[0], size, repeat=True)
        return copy_launch(buffers[0], buffers[1], size)

    def kernel_launch(self, op: plan.KernelWorkOp, buffers: tuple[Place, ...]) -> Launch:
        name = op.callee.string_value()
        if name in self.hand_written:
            code, extents = backend_for(self.target).build_hand_written(self.hand_written[name])
        elif name in self.codes:
            code, extents = self.codes[name], None
        else:
            raise InvalidModelError(f"{place_of(op)}: {op.callee} is not a kernel")
        sizes = list(map(plan.bytes_of, op.operands))
        kernel, launch = launch_of(name, code, buffers, len(op.inputs), sizes)
        self.kernels[name] = replace(kernel, is_hand_written=name in self.hand_written)
        nodes = tuple(op.nodes or filter(None, [node_name(op)]))
        return replace(launch, nodes=nodes, extents=extents or launch.extents)


def _require_bound(
    signature: Signature, ops: Sequence[Operation], steps: Sequence[Command]
) -> None:
    """Every symbolic dimension must be the extent of some input's axis, or else be measured."""
    atoms = (as_atom(extent) for spec in signature.inputs for extent in spec.extents)
    bound = {atom.text for atom in atoms if atom and atom.is_name}
    bound.update(name for op in ops if isinstance(op, plan.MeasureOp) for name in op.bound)
    used = {extent for launch in launches_in(steps) for extent in launch.extents}
    used.update(signature.guards, *(spec.extents for spec in signature.inputs))
    results = (x for op in ops if not isinstance(op, plan.LoopOp) for x in op.results)
    used.update(extent for x in results for extent in plan.layout_of(x)[0])
    used.update(op.count.data for op in ops if isinstance(op, plan.LoopOp) and op.count)
    used.update(op.first for op in ops if isinstance(op, plan.SlotOp))
    if unbound := free_names(*used) - bound:
        raise InvalidModelError(
            f"the symbolic dimension '{min(unbound)}' is not the extent of any input's axis"
        )
