"""What each operation on tensors does to memrefs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import arith, builtin
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ....dialects import plan, upstream
from ....dialects.upstream.linalg import Structured, structured
from ....errors import UnsupportedError
from ..builder import Builder, Size
from ..graph.values import array_of
from ..linalg_to_affine import FASTMATH
from ..operations import (
    element_of,
    integers,
    is_memref,
    kept_axes,
    memref_like,
    mixed,
    padding,
    setting,
    sizes_of,
    tensors_among,
    window,
)
from ..preparation import is_table
from .buffers import Buffers

_MOST_LISTED = 4096
"""Elements of a constant that is written by a store for each. Most are arguments instead."""

_REORDERED = arith.FastMathFlagsAttr([FastMathFlag.REASSOC, FastMathFlag.ALLOW_CONTRACT])


@dataclass(frozen=True)
class Site:
    """An operation, with what its rule needs. A rule defines or replaces each result."""

    op: Operation
    b: Builder
    buffers: Buffers
    inputs: frozenset[SSAValue]
    """The memrefs that nothing writes while the function runs."""

    @property
    def operands(self) -> list[SSAValue]:
        return [self.buffers[x] for x in self.op.operands]

    @property
    def type(self) -> builtin.MemRefType:
        return memref_like(self.op.results[0].type)

    def new_result(self, sizes: Sequence[Size]) -> SSAValue:
        return self.give(self.buffers.allocate(self.b, self.type, sizes))

    def sized_result(self, dynamic: Sequence[SSAValue]) -> tuple[SSAValue, list[Size]]:
        sizes = mixed(sizes_of(self.type), dynamic)
        return self.new_result(sizes), sizes

    def updated(self, operand: int) -> SSAValue:
        return self.give(self.buffers.to_update(self.b, self.op.operands[operand], self.op))

    def give(self, memref: SSAValue) -> SSAValue:
        self.buffers.define(self.op.results[0], memref)
        return memref

    def replace(self, value: SSAValue) -> None:
        self.op.results[0].replace_all_uses_with(value)


def _fill(b: Builder, memref: SSAValue, sizes: Sequence[Size], element: SSAValue) -> None:
    with b.nest(sizes) as (inner, at):
        inner.store(element, memref, at)


def _empty(s: Site, dynamic: Sequence[SSAValue]) -> None:
    """It holds zeros, as it does in a graph, unless nothing could tell."""
    memref, sizes = s.sized_result(dynamic)
    if not all(_ignores(use.operation, use.index) for use in s.op.results[0].uses):
        _fill(s.b, memref, sizes, s.b.constant(np.array(0), element_of(s.type)))


def _ignores(op: Operation, operand: int) -> bool:
    """Whether no result of ``op`` depends on the elements of that operand."""
    if isinstance(op, plan.InlineOp):
        return operand >= len(op.inputs)
    if (parts := structured(op)) is None:
        return op.name in ("tensor.dim", "tensor.rank")
    is_covered = operand < len(parts.inputs) or _is_one_to_one(parts.maps[operand])
    return is_covered and not parts.body.args[operand].first_use


def _is_one_to_one(at: Any) -> bool:
    return len(at.results) == at.num_dims and at.is_projected_permutation()


def _alloc_tensor(s: Site) -> None:
    if tensors_among(s.op.operands):
        s.give(s.b.cast(s.buffers.copy_of(s.b, s.operands[0]), s.type))
    else:
        _empty(s, s.operands)


def _constant(s: Site) -> None:
    data, element = array_of(setting(s.op, "value")), element_of(s.type)
    if not is_table(s.op):
        _fill(s.b, s.new_result(data.shape), data.shape, s.b.constant(data.flat[0], element))
    elif data.size <= _MOST_LISTED:
        _list(s, [s.b.constant(x, element) for x in data.flat])
    else:
        raise UnsupportedError(f"a constant here may have up to {_MOST_LISTED:,} elements")


def _list(s: Site, elements: Sequence[SSAValue]) -> None:
    memref, _ = s.sized_result(())
    for x, at in zip(elements, np.ndindex(*sizes_of(s.type)), strict=True):
        s.b.store(x, memref, at)


def _view(s: Site) -> None:
    name, source = s.op.name.replace("tensor.", "memref."), s.operands[0]
    if name == "memref.cast":
        view = s.b.cast(source, s.type)
    else:
        view = s.b.value(name, s.operands, s.type, **s.op.properties)
    s.buffers.memrefs[s.op.results[0]] = view


def _moved(b: Builder, block: Block, at: Sequence[SSAValue]) -> SSAValue:
    """Moves the operations that give the element at a position."""
    for argument, index in zip(block.args, at, strict=True):
        argument.replace_all_uses_with(index)
    *ops, end = block.ops
    for op in ops:
        b.insert(block.detach_op(op))
    return end.operands[0]


def _generate(s: Site) -> None:
    _fill_by_region(s, *s.sized_result(s.operands))


def _fill_by_region(s: Site, memref: SSAValue, sizes: Sequence[Size]) -> None:
    with s.b.nest(sizes) as (inner, at):
        inner.store(_moved(inner, s.op.regions[0].block, at), memref, at)


def _copy_into(b: Builder, part: SSAValue, whole: SSAValue, offsets: Sequence[Size]) -> None:
    with b.nest(b.dims(part)) as (inner, at):
        inner.store(inner.load(part, at), whole, list(map(inner.plus, offsets, at)))


def _pad(s: Site) -> None:
    b, source, (low, high) = s.b, s.operands[0], padding(s.op, s.operands)
    for amount in (x for x in (*low, *high) if not isinstance(x, int) or x < 0):
        b.require(amount, "sge", 0, "the padding cannot be negative")
    sizes = [b.plus(b.plus(x, y), z) for x, y, z in zip(low, b.dims(source), high, strict=True)]
    _fill_by_region(s, memref := _result_of_size(s, sizes), sizes)
    _copy_into(b, source, memref, low)


def _result_of_size(s: Site, sizes: Sequence[Size]) -> SSAValue:
    """The result's type may know more than its operands' do."""
    stated = [size if n < 0 else n for n, size in zip(sizes_of(s.type), sizes, strict=True)]
    s.b.require_equal(stated, sizes, "the result and its type")
    return s.new_result(sizes)


def _concat(s: Site) -> None:
    b, (axis,), parts = s.b, integers(s.op, "dim"), s.operands
    shapes, starts = list(map(b.dims, parts)), list[Size]([0])
    for shape in shapes:
        starts.append(b.plus(starts[-1], shape[axis]))
    sizes = [*shapes[0][:axis], starts[-1], *shapes[0][axis + 1 :]]
    memref = _result_of_size(s, sizes)
    for part, shape, start in zip(parts, shapes, starts, strict=False):
        b.require_equal([*shape[:axis], sizes[axis], *shape[axis + 1 :]], sizes, "the operands")
        _copy_into(b, part, memref, [start if a == axis else 0 for a in range(len(sizes))])


def _in_whole(b: Builder, op: Operation, part: SSAValue, at: Sequence[SSAValue]) -> list[Size]:
    """From a position in a slice to the one in the tensor that it is a slice of."""
    offsets, _, strides = window(op, op.operands)
    steps = dict(zip(kept_axes(op, part), at, strict=True))
    return [
        b.plus(offset, b.times(steps[axis], strides[axis])) if axis in steps else offset
        for axis, offset in enumerate(offsets)
    ]


def _slice_sizes(op: Operation, part: SSAValue) -> list[Size]:
    sizes = window(op, op.operands)[1]
    return [sizes[axis] for axis in kept_axes(op, part)]


def _extract_slice(s: Site) -> None:
    sizes = _slice_sizes(s.op, s.op.results[0])
    memref = s.new_result(sizes)
    with s.b.nest(sizes) as (inner, at):
        inner.store(inner.load(s.operands[0], _in_whole(inner, s.op, memref, at)), memref, at)


def insert_slice(b: Builder, op: Operation, part: SSAValue, whole: SSAValue) -> None:
    b.require_equal(b.dims(part), sizes := _slice_sizes(op, part), "the source and the slice")
    with b.nest(sizes) as (inner, at):
        inner.store(inner.load(part, at), whole, _in_whole(inner, op, part, at))


def _elementwise(s: Site) -> None:
    b, op, tensors = s.b, s.op, tensors_among(s.op.operands)
    sizes = b.dims(s.buffers[tensors[0]])
    for x in tensors[1:]:
        b.require_equal(sizes, b.dims(s.buffers[x]), "the operands")
    spare = [x for x in dict.fromkeys(tensors) if s.buffers.can_overwrite(x, op, tensors.count(x))]
    outputs = []
    for result in op.results:
        if (dead := next((x for x in spare if x.type == result.type), None)) is not None:
            spare.remove(dead)
        outputs.append(s.buffers[dead] if dead else s.buffers.allocate(b, result.type, sizes))
        s.buffers.define(result, outputs[-1])
    with b.nest(sizes) as (inner, at):
        elements = [inner.load(x, at) if is_memref(x) else x for x in s.operands]
        name, types = op.name.replace("tensor.", "arith."), map(element_of, op.result_types)
        values = inner.add(upstream.create(name, elements, list(types), op.properties)).results
        for value, output in zip(values, outputs, strict=True):
            inner.store(value, output, at)


def _structured(s: Site, parts: Structured) -> None:
    operands, results = s.operands, iter(s.op.results)
    for number, x in enumerate(parts.outputs, len(parts.inputs)):
        if not tensors_among([x]):
            continue
        at, reads = parts.maps[number], 1
        if _is_one_to_one(at):  # An input may be read at the element that is about to be replaced.
            reads += sum(y is x and m == at for y, m in zip(parts.inputs, parts.maps, strict=False))
        if s.buffers.can_overwrite(x, s.op, reads):
            pass
        elif _ignores(s.op, number):
            operands[number] = s.buffers.allocate(s.b, x.type, s.b.dims(s.buffers[x]))
        else:
            operands[number] = s.buffers.copy_of(s.b, s.buffers[x])
        s.buffers.define(next(results), operands[number])
    new = s.b.like(s.op, operands, ())
    if s.op.results and any(parts.is_reduction):  # As in a graph, which may reorder a reduction.
        new.attributes[FASTMATH] = _REORDERED


def _inline(s: Site) -> None:
    op, operands, results = s.op, s.operands, iter(s.op.results)
    assert isinstance(op, plan.InlineOp)
    for number, x in enumerate(op.outputs, len(op.inputs)):
        if tensors_among([x]):
            if not s.buffers.can_overwrite(x, op):
                operands[number] = s.buffers.allocate(s.b, x.type, s.b.dims(s.buffers[x]))
            s.buffers.define(next(results), operands[number])
    body = op.body.detach_block(0)
    s.b.add(plan.InlineOp.of(operands, body=body, names=op.names))


def _to_tensor(s: Site) -> None:
    """It is a copy, since the memref may change while the tensor is alive."""
    (memref,) = s.operands
    if memref in s.inputs:
        s.buffers.memrefs[s.op.results[0]] = s.b.cast(memref, s.type)
    else:
        s.give(s.b.cast(s.buffers.copy_of(s.b, memref), s.type))


def _to_buffer(s: Site) -> None:
    """Like the program's own allocations, it is freed unless it leaves its block."""
    memref = s.buffers.given_up(s.buffers.copy_of(s.b, s.operands[0]))
    s.replace(s.b.cast(memref, s.op.results[0].type))


def _materialize(s: Site) -> None:
    source, destination = s.operands
    if s.op.results:
        s.b.require_equal(s.b.dims(source), s.b.dims(destination), "the operands")
        s.give(s.b.cast(s.buffers.to_update(s.b, s.op.operands[0], s.op), s.type))
    elif not _computes_in(s, source, destination):
        s.b.op("memref.copy", [source, destination])


def _computes_in(s: Site, source: SSAValue, output: SSAValue) -> bool:
    """Puts a kernel's output, which nothing else touches, in the place of a temporary."""
    alloc, kernel = source.owner, s.op.parent_op()
    is_output = (
        plan.is_loop_kernel(kernel) and output in kernel.args and output.owner is s.op.parent
    )
    users = {use.operation for use in output.uses if use.operation.name != "memref.dim"}
    is_temporary = isinstance(alloc, Operation) and alloc.name == "memref.alloc"
    if not (is_output and is_temporary and users == {s.op} and source.type == output.type):
        return False
    if source not in s.buffers.owned or not s.buffers.dies_at(s.op.operands[0], s.op):
        return False
    assert isinstance(alloc, Operation)
    b, sizes = Builder.before(alloc), mixed(sizes_of(source.type), alloc.operands)
    b.require_equal(sizes, b.dims(output), "the source and the destination")
    s.buffers.given_up(source).name_hint = None
    s.buffers.memrefs.update({x: output for x, y in s.buffers.memrefs.items() if y is source})
    Rewriter.replace_op(alloc, [], [output])
    return True


def _on_memref(s: Site, name: str = "") -> None:
    """An operation that only reads its tensor, and takes a memref as well."""
    s.replace(s.b.value(name or s.op.name, s.operands, s.op.results[0].type, **s.op.properties))


def _transfer_write(s: Site) -> None:
    vector, _, *others = s.operands
    s.b.like(s.op, [vector, s.updated(1), *others], ())


RULES: dict[str, Callable[[Site], object]] = {
    "arith.constant": _constant,
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.dealloc_tensor": lambda s: None,
    "bufferization.materialize_in_destination": _materialize,
    "bufferization.to_buffer": _to_buffer,
    "bufferization.to_tensor": _to_tensor,
    "plan.inline": _inline,
    "tensor.bitcast": _elementwise,
    "tensor.cast": _view,
    "tensor.collapse_shape": _view,
    "tensor.concat": _concat,
    "tensor.dim": lambda s: _on_memref(s, "memref.dim"),
    "tensor.empty": lambda s: _empty(s, s.operands),
    "tensor.expand_shape": _view,
    "tensor.extract": lambda s: _on_memref(s, "memref.load"),
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": lambda s: _list(s, s.operands),
    "tensor.generate": _generate,
    "tensor.insert": lambda s: s.b.store(s.operands[0], s.updated(1), s.operands[2:]),
    "tensor.insert_slice": lambda s: insert_slice(s.b, s.op, s.operands[0], s.updated(1)),
    "tensor.pad": _pad,
    "tensor.rank": lambda s: _on_memref(s, "memref.rank"),
    "tensor.reshape": _view,
    "tensor.splat": lambda s: _fill(s.b, *s.sized_result(s.operands[1:]), s.operands[0]),
    "vector.gather": _on_memref,
    "vector.transfer_read": _on_memref,
    "vector.transfer_write": _transfer_write,
}


def apply_rule(s: Site) -> None:
    if rule := RULES.get(s.op.name):
        rule(s)
    elif parts := structured(s.op):
        _structured(s, parts)
    elif s.op.dialect_name() in ("arith", "math"):
        _elementwise(s)
    else:
        raise UnsupportedError("it cannot work on tensors inside a loop kernel")
