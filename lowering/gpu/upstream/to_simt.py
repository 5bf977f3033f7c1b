"""``loops-to-simt``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....core.dtypes import BOOL, I32
from ....core.index import Index, ceildiv, maximum, minimum, product, substitute
from ....core.targets.gpu import GpuTarget
from ....dialects import plan, simt
from ....dialects.common.diagnostics import place_of
from ....dialects.common.types import element_dtype
from ....dialects.simt.builder import Array
from ....dialects.simt.ops import SHARED, memref_type
from ....dialects.te.ops import IN_PLACE
from ....errors import UnsupportedError
from ....passes.affine.loops import PARALLEL_LOOPS, ranges_of
from ..heuristics.contractions import THREADS
from ..parts import target_or_default
from ..te_to_simt import erase_unused
from . import control, loops, memrefs, scalars, tiles
from .emitter import Emitter, MemRef, Worker
from .shared_memory import ArenaBuilder
from .structure import ON_TILES, Structure
from .temporaries import require_fixed_places

RULES = reduce(dict.__or__, (x.RULES for x in (scalars, memrefs, control, loops, tiles)))

MOST_BLOCKS = 1 << 20
"""Far more than run at once, and few enough that a thread's number has 32 bits."""


@dataclass(frozen=True)
class LoopsToSimtPass(ModulePass):
    """Replaces each loop kernel by a ``simt.kernel``.

    If its only work is a parallel loop, each iteration is a thread, or a block if tiles are
    most of it.
    If it is one operation on large tiles, the blocks share that. Any other kernel runs on one
    thread, or on one block.
    """

    name = "loops-to-simt"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in list(filter(plan.is_loop_kernel, op.ops)):
            Rewriter.replace_op(kernel, function_to_simt(kernel, target_or_default(op)))


def function_to_simt(function: FuncOp, target: GpuTarget) -> simt.KernelOp:
    if target.device == "hlsl":
        raise UnsupportedError(f"{place_of(function)}: HLSL cannot run a loop kernel")
    structure = Structure(function)
    require_fixed_places(structure)
    shared = _shared_operation(structure)
    is_team = structure.is_for_a_block(function) or (shared is not None and shared.name in ON_TILES)
    threads = THREADS if is_team or shared else 1
    wanted = _blocks(structure, shared, target) if shared else 1
    blocks = minimum(maximum(wanted, 1), MOST_BLOCKS)  # Even an empty loop checks its step.
    body = Block(arg_types=[memref_type(element_dtype(x.type)) for x in function.args])
    b = ArenaBuilder(body, structure)
    block = Worker(b.bind("block", b.emit(simt.BlockOp, [], I32)[0], blocks), blocks)
    thread = Worker(b.bind("thread", b.emit(simt.ThreadOp, [], I32)[0], threads), threads)
    e = Emitter(target, RULES, structure, b, thread if is_team else Worker())
    _exit_after_a_failure(e)
    for number, (x, array) in enumerate(zip(function.args, body.args, strict=True)):
        e.items[x] = MemRef.row_major(Array(b, array), plan.argument_shape(function, number))
    if shared is None:
        control.run_region(e, function.body, (), ())
    else:
        for op in list(function.body.block.ops)[:-2]:
            e.operation(op)
        if shared.name in PARALLEL_LOOPS:
            each = Worker(block.number * threads + thread.number, blocks * threads)
            loops.on_the_grid(e, loops.grid_nest(structure, shared), block if is_team else each)
        else:
            e.block = block
            e.operation(shared)
    shared_bytes = b.finish()
    if isinstance(shared_bytes, int) and shared_bytes > target.shared_bytes:
        raise UnsupportedError(
            f"{place_of(shared or function)}: its tiles need {shared_bytes} bytes of shared "
            f"memory, and {target.arch} allows {target.shared_bytes}: make the tiles smaller"
        )
    sizes = {"blocks": blocks, "threads": threads, "flops": 0, "shared_bytes": shared_bytes}
    kernel = simt.KernelOp.of(body=body, sym_name=function.sym_name, **sizes)
    kernel.location = function.location
    if is_team:  # With ``__restrict__``, a thread could keep a value across a barrier.
        kernel.attributes[IN_PLACE] = UnitAttr()
    erase_unused(kernel)
    return kernel


def _shared_operation(structure: Structure) -> Operation | None:
    """The last, if the grid can share it, and every thread can do the others."""
    blocks = structure.function.body.blocks
    if len(blocks) > 1 or len(ops := list(blocks[0].ops)) < 2:
        return None
    *before, last, _ = ops
    is_shared = structure.is_for_the_grid(last) and not last.results
    return last if is_shared and all(map(structure.is_repeatable, before)) else None


def _blocks(structure: Structure, op: Operation, target: GpuTarget) -> Index:
    """A guess at how many have work. What data decides is taken to be as long as any axis."""
    function, sizes = structure.function, structure.sizes
    shapes = (plan.argument_shape(function, n) for n in range(len(function.args)))
    longest = reduce(maximum, (x for shape in shapes for x in shape), 1)
    if isinstance(op, plan.InlineOp):
        most = {name: sizes[x].most or longest for name, x in op.sizes.items()}
        return substitute(tiles.tile_launch(op, target, THREADS)[1].blocks, most)
    if op.name == "memref.copy":
        return ceildiv(product(sizes.most_extents(op.operands[0]) or [longest]), THREADS)
    ranges = (x for loop in loops.grid_nest(structure, op) for x in ranges_of(loop))
    trips = product(sizes.most_trips(x, longest) for x in ranges)
    return trips if structure.is_for_a_block(op) else ceildiv(trips, THREADS)


def _exit_after_a_failure(e: Emitter) -> None:
    """An earlier launch may have left bounds unwritten. One thread asks for all of a block."""
    b = e.b
    if e.is_team:
        flag = b.allocate("failed", BOOL, 1, SHARED)
        with e.once():
            flag[0] = b.emit(simt.HasFailedOp, [], BOOL)[0]
        b.emit(simt.BarrierOp)
        has_failed = flag[0]
    else:
        (has_failed,) = b.emit(simt.HasFailedOp, [], BOOL)
    with b.only_if(has_failed):
        b.emit(simt.ExitOp)
