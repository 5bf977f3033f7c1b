"""Which operations of a loop kernel the grid shares, the host runs, or any thread may repeat."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ....core.index import Index, product
from ....dialects import plan
from ....dialects.te import terms
from ....dialects.te.stage_graph import read_kernel
from ....passes.affine.functions import is_pure
from ....passes.affine.loops import (
    ALLOCATIONS,
    LOADS,
    LOOPS,
    PARALLEL_LOOPS,
    STORES,
    ancestors,
    is_inside,
    memref_of,
    ranges_of,
)
from ....passes.affine.reductions import reducers_of
from ...upstream.aliases import VIEWS, Aliases
from ...upstream.operations import flows, is_memref
from .sizes import Sizes, rounded_up

ON_TILES = ("plan.inline", "memref.copy")
SEQUENTIAL_LOOPS = ("scf.for", "affine.for", "scf.while")
CONTROL = (*SEQUENTIAL_LOOPS, "scf.if", "affine.if")

MEASURED = "lamina.measured"
"""On the operation that gives a size which the host must read before the kernel goes on."""

MOST_FOR_A_BLOCK = 1 << 14
"""Elements. One block is through them in about the time of a launch."""
MOST_FOR_A_THREAD = 8
"""Elements of an axis that is not worth sharing."""


def why_not_on_the_grid(loop: Operation) -> str | None:
    if loop.results and reducers_of(loop) is None:
        return "a reduction is not one operation of arith"
    if any(x.name == "memref.atomic_rmw" for x in loop.walk()):
        return "it has an atomic operation"
    return None


class Structure:
    """Valid until the function changes."""

    def __init__(self, function: FuncOp) -> None:
        self.function, self.sizes = function, Sizes(function)
        self.aliases = Aliases(function, {})
        self.written = self.aliases.writers([function])
        self.is_cut = cache(self._is_cut)

    def is_repeatable(self, op: Operation) -> bool:
        """Whether any thread of any launch can run it again, with the same outcome."""
        if op.name in LOADS:
            return self.written.keys().isdisjoint(self.aliases.roots([memref_of(op)]))
        return is_pure(op) or op.name in (*VIEWS, "memref.rank", "cf.assert")

    def is_for_the_grid(self, op: Operation) -> bool:
        if op.name in ON_TILES:
            return not all(map(self._is_small, filter(is_memref, op.operands)))
        return op.name in PARALLEL_LOOPS and not why_not_on_the_grid(op)

    def is_for_a_block(self, op: Operation) -> bool:
        """Whether its tiles are most of its work, to judge by how deep their loops would lie.

        All of a block's threads repeat its scalar code, and wait at each store.
        """
        depths = [(x, _depth(x)) for x in op.walk() if x.name in (*STORES, "plan.inline")]
        deepest = max((depth for x, depth in depths if x.name in STORES), default=0)
        tiles = ((_long_axes(x), depth) for x, depth in depths if isinstance(x, plan.InlineOp))
        return any(axes and axes + depth >= deepest for axes, depth in tiles)

    def _is_small(self, memref: SSAValue) -> bool:
        most = self.sizes.most_extents(memref)
        size = None if most is None else product(map(rounded_up, most))
        return isinstance(size, int) and size <= MOST_FOR_A_BLOCK

    def _is_cut(self, op: Operation) -> bool:
        """Whether the host runs it, because it has work for the grid and can be cut around it."""
        blocks = [block for region in op.regions for block in region.blocks]
        is_plain = op.name in CONTROL or (op is self.function and len(blocks) == 1)
        inner = [x for block in blocks for x in block.ops] if is_plain else []
        has_launches = any(
            self.is_for_the_grid(x) or self.is_cut(x) or MEASURED in x.attributes for x in inner
        )
        return has_launches and all(map(self._crosses_launches, inner)) and _has_choices(op)

    def _crosses_launches(self, op: Operation) -> bool:
        """Whether a later launch can have its results. A pointer cannot be kept in a buffer."""
        is_known = self.is_repeatable(op) or op.name in ALLOCATIONS or self.is_cut(op)
        return is_known or not any(map(is_memref, op.results))

    def host_operations(self, op: Operation) -> Iterator[Operation]:
        """Those that stand in the blocks that are cut."""
        for region in op.regions if self.is_cut(op) else ():
            for inner in (x for block in region.blocks for x in block.ops):
                yield inner
                yield from self.host_operations(inner)

    def carried_allocations(self) -> Iterator[Operation]:
        """Those whose memory may still be in use when they run again."""
        for op in (x for x in self.function.walk() if x.name in ALLOCATIONS):
            for holder in ancestors(op):
                blocks = [x for region in holder.regions for x in region.blocks]
                carried = [x for block in blocks for x in block.args]
                may_repeat = holder.name in SEQUENTIAL_LOOPS or not blocks[0].is_ancestor(op)
                if may_repeat and op.results[0] in self.aliases.roots(carried):
                    yield op


def _depth(op: Operation) -> int:
    around = list(ancestors(op))
    counted = sum(len(ranges_of(x)) for x in around if x.name in LOOPS)
    return counted + sum(x.name == "scf.while" for x in around)


def _long_axes(op: plan.InlineOp) -> int:
    """Of the stage that has the most, with those of its reductions."""

    def count(extents: Iterable[Index]) -> int:
        return sum(not isinstance(x, int) or x > MOST_FOR_A_THREAD for x in extents)

    return max(
        count(stage.shape)
        + max(
            (count(dict(x.axes).values()) for x in terms.reductions(*stage.expressions)), default=0
        )
        for stage in read_kernel(op.kernel).stages
    )


def passed_memrefs(op: Operation) -> list[SSAValue]:
    """Those that become the arguments of its blocks, or its results."""
    ends = (block.last_op for region in op.regions for block in region.blocks)
    passed = (x for user in (op, *ends) if user for x, _ in flows(user, {}))
    return list(dict.fromkeys(filter(is_memref, passed)))


def is_own_argument(value: SSAValue, op: Operation) -> bool:
    return isinstance(value.owner, Block) and value.owner.parent_op() is op


def _has_choices(op: Operation) -> bool:
    """Whether each memref that it passes on is one from outside, so that a number can say which."""
    return all(is_own_argument(x, op) or not is_inside(x, op) for x in passed_memrefs(op))
