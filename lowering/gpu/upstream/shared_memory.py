"""Places a loop kernel's tiles and panels in shared memory, which those not live together share."""

from __future__ import annotations

from xdsl.ir import Block, Operation

from ....core.dtypes import DType
from ....core.index import Index, ceildiv
from ....dialects import simt
from ....dialects.common.syntax import IndexAttr
from ....dialects.simt.builder import Array, Builder
from ....dialects.simt.ops import PRIVATE, SHARED, WIDEST_ACCESS, memref_type
from ....passes.affine.loops import ancestors
from ....passes.plan.packing import Lifetime, pack
from .structure import Structure


class ArenaBuilder(Builder):
    """A builder whose shared arrays live as long as the operation that asks for them."""

    def __init__(self, block: Block, structure: Structure) -> None:
        super().__init__(block)
        self.user: Operation = structure.function
        """The operation whose code is being built."""
        self.arrays: dict[simt.SharedOp, Lifetime] = {}
        ops = list(structure.function.walk())
        self._first = {op: number for number, op in enumerate(ops)}
        self._last = {x: self._first[op] for op in ops for x in (op, *ancestors(op))}
        for op in (x for x in ops if x.name != "memref.dealloc"):
            for root in structure.aliases.roots(op.operands):
                if isinstance(root.owner, Operation):
                    self._extend(root.owner, op)

    def _extend(self, allocation: Operation, user: Operation) -> None:
        """A loop that starts after the allocation may use it again at its next step."""
        holders = [user, *ancestors(user)]
        later = [x for x in holders if not x.is_ancestor(allocation)]
        jumping = [x for x in holders if any(len(r.blocks) > 1 for r in x.regions)]
        for x in (*later, *jumping):
            self._first[allocation] = min(self._first[allocation], self._first[x])
            self._last[allocation] = max(self._last[allocation], self._last[x])

    def allocate(self, name: str, dtype: DType, size: Index, space: str = PRIVATE) -> Array:
        if space != SHARED:
            assert isinstance(size, int)
            return super().allocate(name, dtype, size, space)
        op = simt.SharedOp.of([], memref_type(dtype, space=SHARED), offset=0)
        units = ceildiv(size * dtype.itemsize, WIDEST_ACCESS)
        self.arrays[op] = Lifetime(units, self._first[self.user], self._last[self.user])
        return self.declare(name, op)

    def finish(self) -> Index | None:
        """Gives each array its offset. Returns the bytes that they take, if there are any."""
        offsets, units = pack(list(self.arrays.values()))
        for op, offset in zip(self.arrays, offsets, strict=True):
            op.offset = IndexAttr(offset * WIDEST_ACCESS)
        return units * WIDEST_ACCESS if self.arrays else None
