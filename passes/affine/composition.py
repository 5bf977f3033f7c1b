"""Follows index values back through the arithmetic that defines them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from xdsl.dialects.builtin import IndexType, i64
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import plan, upstream
from .expressions import Affine, Atom, Function, apply_map, constant_of, definition
from .loops import ALLOCATIONS, is_induction_variable, ranges_of, segments, shape_of

_DIVISIONS = ("arith.floordivsi", "arith.divsi", "arith.divui", "arith.remsi", "arith.remui")
_CASTS = ("arith.index_cast", "arith.index_castui")

_MAX_DEPTH = 40
"""Of the definitions that are followed. A longer chain ends in a value that is taken as given."""


class Composer:
    """Expresses values in terms of those for which ``is_operand`` holds."""

    def __init__(self, is_operand: Callable[[SSAValue], bool]) -> None:
        self.is_operand = is_operand
        self._known: dict[SSAValue, Affine] = {}
        self._depth = 0

    def __call__(self, x: Affine | SSAValue) -> Affine | None:
        """``None`` unless it is affine in such values."""
        composed = Affine.of(x).substitute(self._value)
        return composed if self._is_valid(composed) else None

    def each(self, xs: Iterable[Affine]) -> list[Affine] | None:
        composed = list(map(self, xs))
        return None if None in composed else [x for x in composed if x is not None]

    def bounds(self, xs: Iterable[Affine], kind: str) -> list[Affine] | None:
        """The same least (``min``) or largest (``max``) value, with nested ones taken apart."""
        found: list[Affine] = []
        for x in xs:
            atom, *others = x.terms or [None]
            op: Any = atom.owner if isinstance(atom, SSAValue) and x.terms[atom] == 1 else None
            name, parts = "" if others else getattr(op, "name", ""), None
            if name == f"affine.{kind}":
                parts = apply_map(op.map.data, op.operands)
            elif name == f"arith.{kind}si":
                parts = list(map(Affine.of, op.operands))
            inner = parts and self.bounds((part + x.constant for part in parts), kind)
            if (inner := inner or self.each([x])) is None:
                return None
            found += inner
        return list(dict.fromkeys(found))

    def _is_valid(self, x: Affine) -> bool:
        is_index = all(isinstance(v.type, IndexType) and self.is_operand(v) for v in x.values())
        return is_index and x.is_affine

    def _value(self, value: SSAValue) -> Affine:
        if value not in self._known:
            self._depth += 1
            op, itself = value.owner, Affine.of(value)
            is_followed = isinstance(op, Operation) and self._depth < _MAX_DEPTH
            found = self._definition(op) if is_followed and isinstance(op, Operation) else None
            is_better = found is not None and (self._is_valid(found) or not self._is_valid(itself))
            self._known[value] = found if found is not None and is_better else itself
            self._depth -= 1
        return self._known[value]

    def _definition(self, op: Operation) -> Affine | None:
        types = [*op.operand_types, *op.result_types]
        if op.name == "memref.dim" and (axis := constant_of(op.operands[1])) is not None:
            found = stated_extent(op.operands[0], axis)
        elif not all(x in (IndexType(), i64) for x in types):
            found = _round_trip(op)
        elif op.name in _CASTS:
            found = Affine.of(op.operands[0])
        elif op.name in _DIVISIONS and (constant_of(op.operands[1]) or 0) > 0:
            x, divisor = (Affine.of(x).substitute(self._value) for x in op.operands)
            if op.name != "arith.floordivsi" and not _is_nonnegative(x):
                return None
            return x % divisor if "rem" in op.name else x // divisor
        else:
            found = definition(op)
        return None if found is None else found.substitute(self._value)


def _round_trip(op: Operation) -> Affine | None:
    """A constant, or the variable of a raised loop over narrower integers, as an index again."""
    if op.name != "arith.index_cast" or not isinstance(op.results[0].type, IndexType):
        return None
    if isinstance(inner := op.operands[0].owner, Operation) and NARROWED in inner.attributes:
        return Affine.of(inner.operands[0])
    return None if constant_of(op.operands[0]) is None else Affine.of(op.operands[0])


NARROWED = "lamina.exact"
"""On an ``arith.index_cast`` that loses no bit."""


def _is_nonnegative(x: Affine) -> bool:
    def holds(atom: Atom) -> bool:
        if isinstance(atom, Function):
            return atom.kind == "mod" or all(map(_is_nonnegative, (atom.lhs, atom.rhs)))
        if isinstance(owner := atom.owner, Block) and is_induction_variable(atom):
            own = next(r for r in ranges_of(owner.parent_op()) if r.variable is atom)
            return any(map(_is_nonnegative, own.lower))
        return getattr(owner, "name", "") == "memref.dim"

    return x.constant >= 0 and all(n > 0 and holds(atom) for atom, n in x.terms.items())


def stated_extent(memref: SSAValue, axis: int) -> Affine | None:
    """From its type, or from the operands of the operation that gives it."""
    shape, op = shape_of(memref), memref.owner
    if axis not in range(len(shape)):
        return None
    if shape[axis] >= 0:
        return Affine.of(shape[axis])
    dynamic = sum(n < 0 for n in shape[:axis])
    if isinstance(op, Operation) and op.name in ALLOCATIONS:
        return Affine.of(op.operands[dynamic])
    if isinstance(op, Operation) and op.name == "memref.subview":
        return Affine.of(segments(op)[2][dynamic])
    if isinstance(op, Operation) and op.name == "memref.cast":
        return stated_extent(op.operands[0], axis)
    return None


def extent_key(memref: SSAValue, axis: int) -> Hashable:
    """Equal for axes whose extents are."""
    while isinstance(op := memref.owner, Operation) and op.name == "memref.cast":
        memref = op.operands[0]
    kernel = op.parent_op() if isinstance(op, Block) else None
    if plan.is_loop_kernel(kernel) and memref in kernel.args:
        return plan.argument_shape(kernel, kernel.args.index(memref))[axis]
    return memref, axis


def dimension_key(value: SSAValue) -> Hashable | None:
    """The ``extent_key`` of the result of a ``memref.dim``."""
    if not isinstance(op := value.owner, Operation) or op.name != "memref.dim":
        return None
    axis = constant_of(op.operands[1])
    is_valid = axis is not None and axis in range(len(shape_of(op.operands[0])))
    return extent_key(op.operands[0], axis or 0) if is_valid else None


def through_views(
    memref: SSAValue, subscripts: list[Affine | None], compose: Composer
) -> tuple[SSAValue, list[Affine | None]]:
    """The same element, in the memref that this one is a cast or a subview of."""
    while isinstance(op := memref.owner, Operation) and op.name in (
        "memref.cast",
        "memref.subview",
    ):
        if op.name == "memref.subview":
            (offsets, _, steps), own = (
                layout_of(op),
                dict(zip(kept_axes(op), subscripts, strict=True)),
            )
            given = (own.get(axis, Affine()) for axis in range(len(offsets)))
            subscripts = [
                x and compose(x * n + at) for x, at, n in zip(given, offsets, steps, strict=True)
            ]
        memref = op.operands[0]
    return memref, subscripts


def layout_of(view: Operation) -> list[list[Affine]]:
    """Its offsets, sizes and strides."""
    static: Any = (view.properties[f"static_{x}"] for x in ("offsets", "sizes", "strides"))
    return [list(map(Affine.of, x)) for x in map(upstream.mixed, static, segments(view)[1:])]


def kept_axes(subview: Any) -> list[int]:
    """A subview may drop axes of one element. Which of several it drops changes no address."""
    kept, wanted = list[int](), shape_of(subview.results[0])
    for axis, size in enumerate(sizes := subview.static_sizes.get_values()):
        if (
            size != 1
            or wanted[len(kept) : len(kept) + 1] == (1,)
            or len(sizes) - axis == len(wanted) - len(kept)
        ):
            kept.append(axis)
    return kept
