"""``gpu-split-loops``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ....core.dtypes import I8, I64
from ....core.index import Index, free_names, maximum, symbol
from ....core.index_syntax import symbol_name
from ....dialects import plan
from ....dialects.common.syntax import find_symbol
from ....passes.affine.functions import is_pure
from ....passes.affine.loops import (
    LOADS,
    PARALLEL_LOOPS,
    Range,
    ancestors,
    body_of,
    constraints_of,
    initial_values,
    make_apply,
    memref_of,
    ranges_of,
    shape_of,
    terminator,
)
from ....passes.nn.rewriting import remark
from ...kernel_names import KernelNames
from ...upstream.builder import INDEX, Builder
from ...upstream.operations import is_memref
from .pieces import Piece, Values
from .structure import MEASURED, Structure, is_own_argument, passed_memrefs, why_not_on_the_grid
from .temporaries import measure_sizes, place_temporaries
from .workers import bounds_of, check_steps

_FOR_LOOPS = ("scf.for", "affine.for")


@dataclass(frozen=True)
class GpuSplitLoopsPass(ModulePass):
    """Gives each outermost parallel loop a launch of its own, since blocks cannot wait for others.

        plan.launch @loops(...)                   plan.loop %t count 9 {
        scf.for %t = 0 to 9 {                ->     plan.launch @loops(...)
          scf.parallel ... scf.parallel ...         plan.launch @loops_1(...)
        }                                         }

    The loops and conditionals around it become the plan's, and the code between becomes launches
    too. A value crosses in a buffer, unless it can be computed again. Allocations that no thread
    or block can hold become buffers as well.
    """

    name = "gpu-split-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names, callees = KernelNames(op), dict[FuncOp, list[FuncOp]]()
        for launch in [x for x in op.walk() if isinstance(x, plan.LaunchOp)]:
            if plan.is_loop_kernel(kernel := find_symbol(launch, launch.callee)):
                kernels = callees.setdefault(kernel, [])
                kernels += _Splitter(launch, kernel.clone(), names).split(is_first=not kernels)
        for kernel, pieces in callees.items():
            Rewriter.replace_op(kernel, pieces, [])


class _Splitter:
    def __init__(self, launch: plan.LaunchOp, function: FuncOp, names: KernelNames) -> None:
        self.launch, self.function, self.names = launch, function, names
        self.unplaced: list[plan.AllocOp] = []
        stem = f"{symbol_name(function.sym_name.data)}_size"
        can_measure = isinstance(launch.parent_op(), FuncOp)
        shapes = measure_sizes(function, map(names.fresh, repeat(stem))) if can_measure else []
        self.unmeasured = free_names(*(x for shape in shapes for x in shape))
        shapes += place_temporaries(function)
        buffers = [*launch.inputs, *launch.outputs]
        buffers += (self.allocate(plan.BufferType((x, I8))) for x in shapes)
        self._compute_controls()
        self.structure = Structure(function)
        arguments = dict[SSAValue, SSAValue](zip(function.args, buffers, strict=True))
        self.values = Values(self.structure, self.allocate, arguments)
        self.piece, self.into = Piece(self.values), Block()
        self.places: list[tuple[Piece, Operation]] = []
        """Each piece, and what stands for its launch until its buffers are known."""

    def allocate(self, type: plan.BufferType) -> SSAValue:
        op = plan.AllocOp.of([], type)
        if self.unmeasured & free_names(*type.data[0]):
            self.unplaced.append(op)
        else:
            Rewriter.insert_op(op, InsertPoint.before(self.launch))
        return op.buffer

    def measure(self, size: SSAValue, name: str) -> None:
        self.piece.store(self.piece[size], cell := self.values.new_cell(INDEX))
        self.close()
        self.into.add_op(sizes := plan.ViewOp.of([cell], plan.BufferType(((1,), I64))))
        self.control(plan.MeasureOp.of([sizes.buffer], names=[symbol(name)]))
        self.unmeasured.remove(name)
        for op in (x for x in self.unplaced if x.parent is None):
            if not self.unmeasured & free_names(*plan.layout_of(op.buffer)[0]):
                self.into.add_op(op)

    def _compute_controls(self) -> None:
        """So that each bound and each condition of what the host runs is one value."""
        structure = Structure(self.function)
        self.bounds: dict[Operation, list[SSAValue]] = {}
        for op in list(filter(structure.is_cut, structure.host_operations(self.function))):
            if op.name in _FOR_LOOPS:
                check_steps(op)
                self.bounds[op] = bounds_of(Builder.before(op), ranges_of(op)[0])
            elif op.name == "affine.if":
                self.bounds[op] = [_condition_of(op)]

    def split(self, *, is_first: bool) -> list[FuncOp]:
        function, launch, kernels = self.function, self.launch, list[FuncOp]()
        self._explain()
        if not self.structure.is_cut(function):
            outputs = list(self.values.buffers.values())[len(launch.inputs) :]
            self.into.add_op(place := plan.BarrierOp.of())
            made = [(function, launch.inputs, outputs, place)]
        else:
            self.block(body_of(function))
            self.close()
            made = [(*piece.finish(launch.inputs), place) for piece, place in self.places]
        for kernel, inputs, outputs, place in made:
            stem = launch.callee.string_value()
            kernel.sym_name = StringAttr(
                stem if is_first and not kernels else self.names.fresh(stem)
            )
            callee = SymbolRefAttr(kernel.sym_name)
            new = plan.LaunchOp.on(inputs, outputs, callee=callee, covers=launch.covers)
            new.location = launch.location
            Rewriter.replace_op(place, new)
            kernels.append(kernel)
        Rewriter.replace_op(launch, [self.into.detach_op(x) for x in list(self.into.ops)], [])
        return kernels

    def _explain(self) -> None:
        on_host = set(self.structure.host_operations(self.function))
        for op in (x for x in self.function.walk() if x.name in PARALLEL_LOOPS):
            reason = why_not_on_the_grid(op)
            if not any(x.name in PARALLEL_LOOPS for x in ancestors(op)) and (
                reason or op not in on_host
            ):
                remark(op, f"not on the grid: {reason or 'the code around it cannot be cut'}")

    def close(self) -> None:
        """Launches the current piece, if it does anything."""
        if self.piece.body.first_op:
            self.into.add_op(place := plan.BarrierOp.of())
            self.places.append((self.piece, place))
        self.piece = Piece(self.values)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        self.close()
        outside, self.into = self.into, block
        yield
        self.close()
        self.into = outside

    def control(self, op: Operation) -> None:
        op.location = self.launch.location
        self.into.add_op(op)

    def block(self, block: Block) -> None:
        structure = self.structure
        for op in list(block.ops)[:-1]:
            if structure.is_cut(op):
                self.choose_among(op)
                rules = {"scf.while": self.repeat} | dict.fromkeys(_FOR_LOOPS, self.counted)
                rules.get(op.name, self.branch)(op)
            elif isinstance(name := op.attributes.get(MEASURED), StringAttr):
                self.measure(op.results[0], name.data)
            elif structure.is_for_the_grid(op):
                if self.piece.has_work:
                    self.close()
                self.piece.take(op)
                self.close()
            elif not structure.is_repeatable(op) or _may_fail(op):
                self.piece.take(op)

    def choose_among(self, op: Operation) -> None:
        choices = [x for x in passed_memrefs(op) if not is_own_argument(x, op)]
        arguments = (x for region in op.regions for block in region.blocks for x in block.args)
        for x in filter(is_memref, (*arguments, *op.results)):
            self.values.choices[x] = choices

    def share_cells(self, *groups: Sequence[SSAValue]) -> None:
        for same in zip(*groups, strict=True):
            self.values.cells.update(dict.fromkeys(same, self.values.new_cell(same[0].type)))

    def assign(self, op: Operation, targets: Sequence[SSAValue], given: Sequence[SSAValue]) -> None:
        """All at once, since one of the values may come from a cell that another replaces."""
        piece, values = self.piece, self.values

        def stored(target: SSAValue, x: SSAValue) -> SSAValue:
            if not is_memref(x):
                return piece[x]
            if is_own_argument(x, op):
                return piece.load(values.cells[x], x.type)
            return piece.b.index(values.choices[target].index(x))

        for target, value in zip(targets, list(map(stored, targets, given)), strict=True):
            piece.store(value, values.cells[target])

    def flag(self, condition: SSAValue) -> SSAValue:
        self.piece.store(self.piece[condition], cell := self.values.new_cell(i1))
        return cell

    def counted(self, op: Operation) -> None:
        """The host reads a flag at each step, unless the shapes give the number of steps."""
        (variable, *carried), (first, end, step) = body_of(op).args, self.bounds[op]
        count, counter = self._count(ranges_of(op)[0]), self.values.new_cell(INDEX)
        self.values.cells[variable], self.values.ranges[variable] = counter, (first, end)
        self.share_cells(carried, op.results)
        flag = self.values.new_cell(i1) if count is None else None

        def enter(given: Sequence[SSAValue], *, is_first: bool) -> None:
            self.assign(op, carried, given)
            if not (flag or variable.first_use):
                return
            piece = self.piece
            now = (
                piece[first] if is_first else piece.b.plus(piece.load(counter, INDEX), piece[step])
            )
            if flag:
                piece.store(piece.b.compare(now, "slt", piece[end]), flag)
            piece.store(piece.b.index(now), counter)

        enter(initial_values(op), is_first=True)
        with self.inside(body := Block(arg_types=[INDEX])):
            if flag:
                self.control(plan.BreakUnlessOp.of([flag]))
            self.block(body_of(op))
            enter(terminator(body_of(op)).operands, is_first=False)
        self.control(plan.LoopOp.of([], INDEX, body=body, count=count))

    def _count(self, loop: Range) -> Index | None:
        count = self.structure.sizes.counts.get(loop.variable)
        counters = {x.counter for x in self.structure.sizes.counts.values()}
        return maximum(count.trips, 0) if count and not free_names(count.trips) & counters else None

    def repeat(self, op: Operation) -> None:
        before, after = (region.block for region in op.regions)
        self.share_cells(before.args)
        self.share_cells(after.args, op.results)
        self.assign(op, before.args, op.operands)
        with self.inside(body := Block(arg_types=[INDEX])):
            self.block(before)
            condition, *passed = terminator(before).operands
            flag = self.flag(condition)
            self.assign(op, after.args, passed)
            self.close()
            self.control(plan.BreakUnlessOp.of([flag]))
            self.block(after)
            self.assign(op, before.args, terminator(after).operands)
        self.control(plan.LoopOp.of([], INDEX, body=body))

    def branch(self, op: Operation) -> None:
        flag = self.flag(self.bounds.get(op, op.operands)[0])
        self.share_cells(op.results)
        sides = [Block() for _ in op.regions]
        for region, side in zip(op.regions, sides, strict=True):
            with self.inside(side):
                for block in region.blocks:
                    self.block(block)
                    self.assign(op, op.results, terminator(block).operands)
        self.control(plan.IfOp.create(operands=[flag], regions=list(map(Region, sides))))


def _may_fail(op: Operation) -> bool:
    """Of one that can be repeated. If it may, it also runs in its own place."""
    if op.name in LOADS:
        return bool(shape_of(memref_of(op)))
    return not is_pure(op) and op.name != "arith.select"


def _condition_of(op: Operation) -> SSAValue:
    """Of an ``affine.if``."""
    b = Builder.before(op)
    holds = b.constant(np.array(1), i1)
    for x, is_equality in constraints_of(op):
        test = b.compare(b.add(make_apply([x])).results[0], "eq" if is_equality else "sge", 0)
        holds = b.value("arith.andi", [holds, test], i1)
    return holds
