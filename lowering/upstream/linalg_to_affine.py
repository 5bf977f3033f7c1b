"""A structured operation on memrefs as a nest of loops."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import AffineMapAttr, UnknownLoc
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.rewriter import Rewriter

from ...core.index import Index
from ...dialects import plan
from ...dialects.common.diagnostics import place_of
from ...dialects.upstream.linalg import Structured, structured
from ...errors import UnsupportedError
from .builder import INDEX, Builder, Size, is_symbol
from .operations import element_of, integers, is_memref, tensors_among

FASTMATH = "fastmath"
"""On a structured operation, it applies to the steps of its sums and products."""


def lower_to_loops(op: Operation) -> None:
    """Leaves alone what is not structured, or is on tensors."""
    if (parts := structured(op)) is None or tensors_among(op.operands):
        return
    if isinstance(flags := op.attributes.get(FASTMATH), arith.FastMathFlagsAttr):
        _mark_reductions(parts, flags)
    extents = _extents(op, parts, outer := Builder.before(op))
    with outer.nest(extents) as (b, loops):
        access = _Accesses(b, loops, is_affine=all(map(is_symbol, extents)))
        *ops, end = parts.body.ops
        for argument, x, at in zip(parts.body.args, op.operands, parts.maps, strict=True):
            if argument.first_use:
                argument.name_hint = None
                argument.replace_all_uses_with(access.load(x, at) if is_memref(x) else x)
        for inner in [x for x in parts.body.walk() if x.name == "linalg.index"]:
            Rewriter.replace_op(inner, [], [loops[integers(inner, "dim")[0]]])
        for inner in (x for x in ops if x.parent):
            inner.detach()
            (b.add if isinstance(inner.location, UnknownLoc) else b.insert)(inner)
        stores = zip(end.operands, parts.outputs, parts.maps[len(parts.inputs) :], strict=True)
        for value, output, at in stores:
            access.store(value, output, at)
    Rewriter.erase_op(op)


def _extents(op: Operation, parts: Structured, b: Builder) -> list[Size]:
    """Each loop's, from an axis that it alone indexes. All such axes must agree."""
    axes: list[list[tuple[int, int]]] = [[] for _ in parts.is_reduction]
    for number, at in enumerate(parts.maps):
        for axis, index in enumerate(at.results):
            if isinstance(index, AffineDimExpr):
                axes[index.position].append((number, axis))
    if not all(axes):
        raise UnsupportedError(f"{place_of(op)}: each loop must index an axis by itself")
    extents = []
    for places in axes:
        distinct = {_identity(op.operands[n], axis): (n, axis) for n, axis in reversed(places)}
        sizes = [(b.dim(op.operands[n], axis), n, axis) for n, axis in sorted(distinct.values())]
        extent, number, axis = min(sizes, key=lambda entry: not isinstance(entry[0], int))
        for size, other, other_axis in sizes:
            if size != extent:
                pair = f"axis {axis} of operand {number} and axis {other_axis} of operand {other}"
                b.require(extent, "eq", size, f"{op.name} needs one extent for {pair}")
        extents.append(extent)
    return extents


def _identity(memref: SSAValue, axis: int) -> Index | tuple[SSAValue, int]:
    """Equal for axes that are known to have one extent."""
    function = memref.owner.parent_op()
    if plan.is_loop_kernel(function) and memref in function.args:
        return plan.argument_shape(function, function.args.index(memref))[axis]
    return memref, axis


def _mark_reductions(parts: Structured, flags: arith.FastMathFlagsAttr) -> None:
    body: Block = parts.body
    assert body.last_op is not None
    for total, following in zip(body.args[len(parts.inputs) :], body.last_op.operands, strict=True):
        step = total.get_user_of_unique_use()
        if step is not following.owner or not following.has_one_use() or step is None:
            continue
        if step.name in ("arith.addf", "arith.mulf"):
            terms = (x.owner for x in step.operands if x.owner.parent is body)
            products = (x for x in terms if isinstance(x, Operation) and x.name == "arith.mulf")
            for marked in (step, *products):
                marked.properties[FASTMATH] = flags


class _Accesses:
    def __init__(self, b: Builder, loops: Sequence[SSAValue], *, is_affine: bool) -> None:
        self._b, self._loops, self._is_affine = b, loops, is_affine

    def load(self, memref: SSAValue, at: AffineMap) -> SSAValue:
        if not self._is_affine:
            return self._b.load(memref, self._subscripts(at))
        operands = [memref, *self._loops]
        return self._b.value(
            "affine.load", operands, element_of(memref.type), map=AffineMapAttr(at)
        )

    def store(self, value: SSAValue, memref: SSAValue, at: AffineMap) -> None:
        if self._is_affine:
            self._b.op("affine.store", [value, memref, *self._loops], map=AffineMapAttr(at))
        else:
            self._b.store(value, memref, self._subscripts(at))

    def _subscripts(self, at: AffineMap) -> list[SSAValue]:
        def applied(index: AffineExpr) -> SSAValue:
            single = AffineMapAttr(AffineMap(at.num_dims, 0, (index,)))
            return self._b.value("affine.apply", self._loops, INDEX, map=single)

        return [
            self._loops[x.position] if isinstance(x, AffineDimExpr) else applied(x)
            for x in at.results
        ]
