"""Which memref holds each tensor of a block, when it may be overwritten, and who frees it."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from copy import copy

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..builder import Builder, Size
from ..operations import memref_like, tensors_among, used_values

VIEWS = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
"""Their result lies in the memory of their first operand."""


class Buffers:
    """A tensor and its views share a *base*, which is dead once none of them is read again."""

    def __init__(self, block: Block, outer: Buffers | None, kept: Iterable[SSAValue] = ()) -> None:
        """The block's successors read ``kept``."""
        self.memrefs: ChainMap[SSAValue, SSAValue] = (
            outer.memrefs.new_child() if outer else ChainMap()
        )
        self._bases: ChainMap[SSAValue, SSAValue] = (
            outer._bases.new_child() if outer else ChainMap()
        )
        self.writable: set[SSAValue] = set()
        """The bases whose memory this block may overwrite once they are dead."""
        self.owned: list[SSAValue] = []
        """The memrefs that this block must free, or else pass on."""
        self._last_readers: dict[SSAValue, Operation | None] = {}
        self._reads: dict[Operation, Counter[SSAValue]] = {}
        for op in block.ops:
            if op.name in VIEWS:
                self._bases[op.results[0]] = self.base(op.operands[0])
            if op.name not in ("tensor.dim", "tensor.rank"):
                self._reads[op] = Counter(map(self.base, tensors_among(used_values(op))))
                self._last_readers.update(dict.fromkeys(self._reads[op], op))
        self._last_readers.update(dict.fromkeys(map(self.base, kept)))

    def __getitem__(self, value: SSAValue) -> SSAValue:
        """What is not a tensor stands for itself."""
        return self.memrefs[value] if tensors_among([value]) else value

    def base(self, tensor: SSAValue) -> SSAValue:
        return self._bases.get(tensor, tensor)

    def define(self, tensor: SSAValue, memref: SSAValue) -> None:
        """Nothing else that is alive lies in ``memref``."""
        self.memrefs[tensor] = memref
        self.writable.add(tensor)
        memref.name_hint = memref.name_hint or tensor.name_hint

    def adopt(self, tensor: SSAValue, memref: SSAValue) -> None:
        self.define(tensor, memref)
        self.owned.append(memref)

    def dies_at(self, tensor: SSAValue, op: Operation) -> bool:
        base = self.base(tensor)
        return base in self.writable and self._last_readers.get(base) is op

    def can_overwrite(self, tensor: SSAValue, op: Operation, harmless_reads: int = 1) -> bool:
        return self.dies_at(tensor, op) and self._reads[op][self.base(tensor)] <= harmless_reads

    def allocate(self, b: Builder, type: Attribute, sizes: Iterable[Size]) -> SSAValue:
        self.owned.append(memref := b.alloc(memref_like(type), sizes))
        return memref

    def copy_of(self, b: Builder, memref: SSAValue) -> SSAValue:
        b.op("memref.copy", [memref, new := self.allocate(b, memref.type, b.dims(memref))])
        return new

    def to_update(self, b: Builder, tensor: SSAValue, op: Operation) -> SSAValue:
        """A memref that holds ``tensor``, and that ``op`` may overwrite."""
        return self[tensor] if self.can_overwrite(tensor, op) else self.copy_of(b, self[tensor])

    def to_pass_on(self, b: Builder, value: SSAValue) -> SSAValue:
        """At the end of the block: a memref that holds ``value``, and that its receiver frees."""
        if not tensors_among([value]):
            return value
        return self.given_up(
            self[value] if self[value] in self.owned else self.copy_of(b, self[value])
        )

    def given_up(self, memref: SSAValue) -> SSAValue:
        self.owned.remove(memref)
        return memref

    def leave(self, b: Builder, values: Sequence[SSAValue]) -> list[SSAValue]:
        """Passes ``values`` on, and frees the rest."""
        passed = [self.to_pass_on(b, x) for x in values]
        self.free(b)
        return passed

    def free(self, b: Builder) -> None:
        for memref in reversed(self.owned):
            b.op("memref.dealloc", [memref])
        self.owned = []

    def forked(self) -> Buffers:
        """For one of several ways out of the block."""
        other = copy(self)
        other.owned = list(self.owned)
        return other
