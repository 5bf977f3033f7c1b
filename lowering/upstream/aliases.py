"""Which memory a memref may refer to, and which an operation may write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import plan
from ...dialects.upstream.linalg import structured
from .operations import Functions, flows, is_memref, reached

VIEWS = {
    "arith.select",
    *("memref.assume_alignment", "memref.cast", "memref.collapse_shape", "memref.expand_shape"),
    *("memref.extract_strided_metadata", "memref.memory_space_cast", "memref.reinterpret_cast"),
    *("memref.reshape", "memref.subview", "memref.transpose", "memref.view", "vector.type_cast"),
}
"""They give a memref that refers to the memory of an operand."""

_READERS = VIEWS | {
    *("affine.load", "affine.prefetch", "affine.vector_load"),
    *("bufferization.clone", "bufferization.to_tensor", "func.return"),
    *("memref.dealloc", "memref.dim", "memref.load", "memref.prefetch", "memref.rank"),
    *("vector.expandload", "vector.gather", "vector.load", "vector.maskedload"),
    "vector.transfer_read",
}


class Aliases:
    """A *root* is an argument of the function, or a memref that an operation makes anew."""

    def __init__(self, function: FuncOp, functions: Functions) -> None:
        self._functions = functions
        self._roots: dict[SSAValue, set[SSAValue]] = defaultdict(set)
        self.deallocs: dict[SSAValue, list[Operation]] = defaultdict(list)
        """For each root, those that may free it."""
        followers: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        ops, roots = list(reached([function], functions)), [*filter(is_memref, function.args)]
        for op in ops:
            for source, target in flows(op, functions):
                followers[source].append(target)
            made = [x for x in op.results if is_memref(x)]
            if op.name in VIEWS:
                for source in op.operands[: 3 if op.name == "arith.select" else 1]:
                    followers[source] += made
            elif not op.regions and op.name != "func.call":
                roots += made
        pending: list[tuple[SSAValue, SSAValue]] = [(root, root) for root in roots]
        for value, root in pending:
            if root not in self._roots[value]:
                self._roots[value].add(root)
                pending += ((follower, root) for follower in followers[value])
        for op in ops:
            for root in self.roots(op.operands) if op.name == "memref.dealloc" else ():
                self.deallocs[root].append(op)

    def roots(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return {root for x in values for root in self._roots.get(x, ())}

    def writers(self, ops: Iterable[Operation]) -> dict[SSAValue, Operation]:
        """The roots that ``ops`` may write, each with an operation that does."""
        inside = reached(ops, self._functions)
        return {root: op for op in inside for root in self.roots(self._written(op))}

    def _written(self, op: Operation) -> Sequence[SSAValue]:
        if op.name in _READERS or not any(map(is_memref, op.operands)):
            return ()
        if op.name in ("linalg.softmax", "memref.copy"):
            return op.operands[1:]
        if isinstance(op, plan.InlineOp):
            return op.outputs
        if parts := structured(op):
            return parts.outputs
        return () if any(flows(op, self._functions)) else op.operands
