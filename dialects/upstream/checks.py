"""The traits and constraints that the dialects share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from math import prod
from typing import Any, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    MemRefType,
    ShapedType,
    TensorType,
    UnrankedTensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import AttrConstraint
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, OpTrait
from xdsl.utils.exceptions import VerifyException

from ..common.syntax import require

INDEX = IndexType()


def shape_of(type: Attribute) -> tuple[int, ...]:
    return type.get_shape() if isinstance(type, ShapedType) else ()


def element_of(type: Attribute) -> Attribute:
    return getattr(type, "element_type", type)


def with_element(type: Any, element: Attribute) -> Attribute:
    """A vector or tensor like ``type``, or else a scalar."""
    if isinstance(type, VectorType):
        return VectorType(element, type.shape, type.scalable_dims)
    if isinstance(type, TensorType):
        return TensorType(element, type.shape, type.encoding)
    return UnrankedTensorType(element) if isinstance(type, UnrankedTensorType) else element


def mask_for(type: Attribute) -> Attribute:
    return with_element(type, i1)


def require_types(what: str, actual: Iterable[Attribute], expected: Iterable[Attribute]) -> None:
    if (actual := tuple(actual)) != (expected := tuple(expected)):
        wanted, got = (", ".join(map(str, types)) for types in (expected, actual))
        raise VerifyException(f"{what} must be ({wanted}), got ({got})")


def require_body(
    region: Region,
    arguments: Iterable[Attribute],
    terminator: str,
    yielded: Iterable[Attribute],
) -> None:
    """One block, which takes ``arguments`` and ends by passing ``yielded`` to ``terminator``."""
    require(len(region.blocks) == 1, f"expected one block, got {len(region.blocks)}")
    require_types("the block's arguments", region.block.arg_types, arguments)
    if (last := region.block.last_op) is None or last.name != terminator:
        raise VerifyException(f"the block must end with {terminator}")
    require_types(f"the operands of {terminator}", last.operand_types, yielded)


def require_branches(op: Operation, terminator: str) -> None:
    """Of an ``if``, whose second region may be empty unless it has results."""
    then, otherwise = op.regions
    require(otherwise.blocks or not op.results, "it has results, so it needs an else region")
    for region in op.regions if otherwise.blocks else [then]:
        require_body(region, (), terminator, op.result_types)


def require_dynamic_sizes(type: Attribute, sizes: Sequence[object]) -> None:
    if (count := shape_of(type).count(DYNAMIC_INDEX)) != len(sizes):
        raise VerifyException(f"{type} needs {count} dynamic sizes, got {len(sizes)}")


def require_subscripts(type: Attribute, count: int) -> None:
    if (rank := len(shape_of(type))) != count:
        raise VerifyException(f"{type} needs {rank} subscripts, got {count}")


def may_be_equal(first: Sequence[int], second: Sequence[int]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b or DYNAMIC_INDEX in (a, b) for a, b in pairs)


def require_compatible(first: Attribute, second: Attribute) -> None:
    """Equal element types, and equal extents wherever both types give them."""
    is_ranked = isinstance(first, ShapedType) and isinstance(second, ShapedType)
    if element_of(first) != element_of(second):
        raise VerifyException(f"{first} and {second} differ in element type")
    if is_ranked and not may_be_equal(shape_of(first), shape_of(second)):
        raise VerifyException(f"{first} and {second} differ in shape")


class Compatible(OpTrait):
    """The operation's two values, operands or results, may be the same array."""

    def verify(self, op: Operation) -> None:
        require_compatible(*op.operand_types, *op.result_types)


@dataclass(frozen=True)
class Subscripted(OpTrait):
    """``indices`` has one value for each axis of the operand named ``operand``."""

    operand: str

    def verify(self, op: Any) -> None:
        require_subscripts(getattr(op, self.operand).type, len(op.indices))


class Reassociates(OpTrait):
    """Each axis of the type of lower rank stands for a group of the other's axes."""

    def verify(self, op: Any) -> None:
        types = op.src.type, op.result.type
        narrow, wide = types if op.name.endswith("expand_shape") else types[::-1]
        groups = [[axis.value.data for axis in group] for group in op.reassociation]
        shape, axes = shape_of(wide), [axis for group in groups for axis in group]
        is_whole = (
            axes == list(range(len(shape))) if groups else may_be_equal(shape, [1] * len(shape))
        )
        require(is_whole, f"the groups {groups} do not cover the axes of {wide}")
        parts = [[shape[axis] for axis in group] for group in groups]
        merged = [DYNAMIC_INDEX if DYNAMIC_INDEX in sizes else prod(sizes) for sizes in parts]
        require_compatible(element_of(narrow), element_of(wide))
        require(may_be_equal(merged, shape_of(narrow)), f"{wide} does not collapse to {narrow}")


class ReadsMemrefs(MemoryEffect):
    """For an operation that also takes tensors, on which it has no effect."""

    KIND = MemoryEffectKind.READ

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        has_memref = any(isinstance(type, MemRefType) for type in op.operand_types)
        return {EffectInstance(cls.KIND)} if has_memref else set()


class WritesMemrefs(ReadsMemrefs):
    KIND = MemoryEffectKind.WRITE


@dataclass(frozen=True)
class MaskFor(AttrConstraint):
    """Booleans, in the shape of the type that the constraint variable ``variable`` holds."""

    variable: str

    def verify(self, attr: Attribute, constraint_context: Any) -> None:
        require_types("the type of the booleans", [attr], [self.infer(constraint_context)])

    def can_infer(self, var_constraint_names: Set[str]) -> bool:
        return self.variable in var_constraint_names

    def infer(self, context: Any) -> Attribute:
        return mask_for(context.get_variable(self.variable))

    def mapping_type_vars(self, type_var_mapping: object) -> Self:
        return self
