"""Lets a kernel that runs inline read and write memrefs themselves, in place of copies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import plan
from ...dialects.te.stage_graph import StageGraph, read_kernel
from ...passes.plan.update_in_place import reads_in_place
from .aliases import Aliases
from .builder import Builder
from .dimensions import require_same_sizes, stated_sizes
from .operations import (
    constant_index,
    functions_by_name,
    is_memref,
    outer_ops,
    sizes_of,
    tensors_among,
)

_MATERIALIZE = "bufferization.materialize_in_destination"


def forward_memrefs(function: FuncOp, module: ModuleOp) -> None:
    """The function's arguments must not overlap."""
    forwarder, ops = _Forwarder(Aliases(function, functions_by_name(module))), outer_ops(function)
    kernels = [forwarder.write_in_place(x) for x in list(ops) if isinstance(x, plan.InlineOp)]
    for op in kernels:
        for number, x in enumerate(op.inputs):
            op.operands[number] = forwarder.unchanged_source(x, op) or x
    for op in list(outer_ops(function)):
        if op.name == _MATERIALIZE and not op.results:
            forwarder.copy_directly(op)
    for op in reversed(list(outer_ops(function))):
        if op.name in ("bufferization.to_tensor", "tensor.cast", "tensor.empty"):
            _erase_if_only_measured(op)


def _source(tensor: SSAValue) -> Operation | None:
    """The ``to_tensor`` that gives it."""
    while isinstance(op := tensor.owner, Operation) and op.name == "tensor.cast":
        tensor = op.operands[0]
    return op if isinstance(op, Operation) and op.name == "bufferization.to_tensor" else None


def _between(first: Operation, last: Operation) -> Iterator[Operation]:
    op = first.next_op
    while op is not None and op is not last:
        yield op
        op = op.next_op


class _Forwarder:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases

    def roots(self, values: Sequence[SSAValue]) -> set[SSAValue]:
        """A tensor stands for the memref that it may come to be read from."""
        sources = (op.operands[0] for x in tensors_among(values) if (op := _source(x)))
        return self.aliases.roots([*values, *sources])

    def touches(self, op: Operation, roots: set[SSAValue]) -> bool:
        users = (x for x in outer_ops(op) if not x.name.endswith(".dim"))
        return any(roots & self.roots(x.operands) for x in users)

    def changes(self, op: Operation, roots: set[SSAValue]) -> bool:
        freed = (y for x in outer_ops(op) if x.name == "memref.dealloc" for y in x.operands)
        return not roots.isdisjoint([*self.aliases.writers([op]), *self.aliases.roots(freed)])

    def unchanged_source(self, tensor: SSAValue, user: Operation) -> SSAValue | None:
        if (source := _source(tensor)) is None or source.parent is None:
            return None
        if (end := source.parent.find_ancestor_op_in_block(user)) is None:
            return None
        ops, roots = (
            [*_between(source, end), *[end] * (end is not user)],
            self.roots(source.operands),
        )
        return None if any(self.changes(op, roots) for op in ops) else source.operands[0]

    def write_in_place(self, op: plan.InlineOp) -> plan.InlineOp:
        """Gives the operation that takes its place."""
        graph, kept = read_kernel(op.kernel), list[SSAValue]()
        numbers = [n for n, x in enumerate(op.outputs) if not is_memref(x)]
        for number, result in zip(numbers, op.results, strict=True):
            if not self._redirect(op, graph, number, result):
                kept.append(result)
        if len(kept) == len(op.results):
            return op
        new = plan.InlineOp.of(
            op.operands, *(x.type for x in kept), body=op.body.detach_block(0), names=op.names
        )
        Builder.before(op).add(new)
        for old, result in zip(kept, new.results, strict=True):
            old.replace_all_uses_with(result)
        Rewriter.erase_op(op)
        return new

    def _redirect(
        self, op: plan.InlineOp, graph: StageGraph, number: int, result: SSAValue
    ) -> bool:
        """The kernel moves down past whatever else uses the memref before the result is stored."""
        store = result.get_user_of_unique_use()
        if (
            not store
            or store.name != _MATERIALIZE
            or store.results
            or store.parent is not op.parent
        ):
            return False
        memref = store.operands[1]
        roots, between = self.roots([memref]), list(_between(op, store))
        old = [
            (x, y) for x, y in zip(op.inputs, graph.inputs, strict=True) if roots & self.roots([x])
        ]
        is_same = all((source := _source(x)) and source.operands[0] is memref for x, _ in old)
        if roots & self.roots(op.outputs) or not is_same:
            return False
        if old and not reads_in_place(graph, [y for _, y in old], graph.outputs[number]):
            return False
        last = max(
            (n for n, x in enumerate(between, 1) if x is memref.owner or self.touches(x, roots)),
            default=0,
        )
        own, given = self.roots([*filter(is_memref, op.operands)]), set[SSAValue](op.results)
        for passed in between[:last]:
            uses = (y for x in outer_ops(passed) for y in x.operands)
            if self.touches(passed, own) or not given.isdisjoint(uses):
                return False
        if last:
            op.detach()
            Rewriter.insert_op(op, InsertPoint.after(between[last - 1]))
        b, empty = Builder.before(op), op.outputs[number]
        require_same_sizes(
            b, stated_sizes(b, empty), stated_sizes(b, memref), "the source and the destination"
        )
        op.operands[len(op.inputs) + number] = memref
        Rewriter.erase_op(store)
        return True

    def copy_directly(self, op: Operation) -> None:
        tensor, destination = op.operands
        source = self.unchanged_source(tensor, op)
        if source and not self.roots([source]) & self.roots([destination]):
            Builder.before(op).op("memref.copy", [source, destination])
            Rewriter.erase_op(op)


def _erase_if_only_measured(op: Operation) -> None:
    (result,) = op.results
    users = [use.operation for use in result.uses]
    axes = [constant_index(x.operands[1]) if x.name == "tensor.dim" else None for x in users]
    if all(axis in range(len(sizes_of(result.type))) for axis in axes):
        b = Builder.before(op)
        sizes = stated_sizes(b, result) if users else []
        for user, axis in zip(users, axes, strict=True):
            Rewriter.replace_op(user, [], [b.index(sizes[axis or 0])])
        Rewriter.erase_op(op)
