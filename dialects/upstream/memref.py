"""``memref``, with the custom forms and the checks that xDSL lacks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar, Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    SymbolNameConstraint,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
)
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, SymbolTable

from ..common.syntax import require
from ..common.xdsl_workarounds import parse_elements, print_elements
from . import forms
from .arith import ATOMIC_KINDS, require_atomic_kind
from .checks import (
    Compatible,
    Reassociates,
    Subscripted,
    element_of,
    may_be_equal,
    require_compatible,
    require_types,
    shape_of,
)
from .definition import amended, amends, extended_dialect, redefines
from .slices import verify_slice

ANY_MEMREF = MemRefType | UnrankedMemRefType


@amends
class AllocOp(memref.AllocOp):
    """xDSL's form drops an attribute whose name is part of the word ``operandSegmentSizes``."""

    def print(self: Any, printer: Printer) -> None:
        memref.AllocaOp.print(self, printer)


@amends
class AtomicRMWOp(memref.AtomicRMWOp):
    traits = traits_def(Subscripted("memref"))
    custom_directives = (forms.numbered_keyword("Kind", ATOMIC_KINDS),)
    assembly_format = (
        "custom<Kind>($kind) $value `,` $memref `[` $indices `]` attr-dict "
        "`:` `(` type($value) `,` type($memref) `)` `->` type($result)"
    )

    def verify_(self) -> None:
        require_atomic_kind(self.kind.value.data, self.value.type)


@redefines(memref.CopyOp)
class CopyOp(IRDLOperation):
    source = operand_def(ANY_MEMREF)
    destination = operand_def(ANY_MEMREF)
    traits = traits_def(*memref.CopyOp.traits, Compatible())
    assembly_format = "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"


@redefines(memref.GlobalOp)
class GlobalOp(IRDLOperation):
    """Without ``initial_value`` it is external, and with a unit it is ``uninitialized``."""

    sym_name = prop_def(SymbolNameConstraint())
    sym_visibility = opt_prop_def(StringAttr)
    type = prop_def(MemRefType)
    initial_value = opt_prop_def(UnitAttr | DenseIntOrFPElementsAttr | DenseResourceAttr)
    constant = opt_prop_def(UnitAttr)
    alignment = opt_prop_def(IntegerAttr[I64])
    traits = memref.GlobalOp.traits

    SPELLED: ClassVar = ("sym_name", "sym_visibility", "type", "initial_value", "constant")

    def verify_(self) -> None:
        require(self.type.has_static_shape(), f"the shape must be static, got {self.type}")
        if isinstance(value := self.initial_value, DenseIntOrFPElementsAttr | DenseResourceAttr):
            require_compatible(value.type, self.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries: dict[str, Attribute] = {}
        if visibility := parser.parse_optional_str_literal():
            entries["sym_visibility"] = StringAttr(visibility)
        if parser.parse_optional_keyword("constant"):
            entries["constant"] = UnitAttr()
        entries["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        position, type = parser.pos, parser.parse_type()
        if not isinstance(type, MemRefType):
            parser.raise_error(f"expected a memref type, got {type}", position)
        if parser.parse_optional_punctuation("="):
            is_bare = parser.parse_optional_keyword("uninitialized")
            tensor = TensorType(type.element_type, type.shape)
            entries["initial_value"] = UnitAttr() if is_bare else parse_elements(parser, tensor)
        entries |= parser.parse_optional_attr_dict() | {"type": type}
        return cls.create(**forms.split_entries(cls, entries))

    def print(self, printer: Printer) -> None:
        if self.sym_visibility:
            printer.print_string(" ")
            printer.print_attribute(self.sym_visibility)
        printer.print_string(" constant " if self.constant else " ")
        printer.print_symbol_name(self.sym_name)
        printer.print_string(" : ")
        printer.print_attribute(self.type)
        if isinstance(value := self.initial_value, UnitAttr):
            printer.print_string(" = uninitialized")
        elif value is not None:
            printer.print_string(" = ")
            print_elements(printer, value)
        entries = self.properties | self.attributes
        printer.print_op_attributes(entries, reserved_attr_names=self.SPELLED)


@amends
class GetGlobalOp(memref.GetGlobalOp):
    def verify_(self) -> None:
        super().verify_()
        if isinstance(self.get_toplevel_object(), ModuleOp):
            found: Any = SymbolTable.lookup_symbol(self, self.name_)
            require(isinstance(found, memref.GlobalOp), f"there is no memref.global {self.name_}")
            require_types("the result", self.result_types, [found.type])


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    name = "memref.reshape"
    source = operand_def(ANY_MEMREF)
    shape = operand_def(MemRefType)
    result = result_def(ANY_MEMREF)
    traits = traits_def(*memref.LoadOp.traits)
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        require_compatible(element_of(self.source.type), element_of(type := self.result.type))
        rank = type.get_num_dims() if isinstance(type, MemRefType) else DYNAMIC_INDEX
        is_listed = may_be_equal(shape_of(self.shape.type), [rank])
        require(is_listed, f"{self.shape.type} does not hold the shape of {type}")


def _layout(type: Any) -> list[int | None] | None:
    """The offset and the strides, of which a dynamic one is None. None if it has no such form."""
    strides = type.get_strides() if isinstance(type, MemRefType) else None
    if strides is None:
        return None
    require(len(strides) == type.get_num_dims(), f"{type} needs a stride for each axis")
    return [type.get_offset(), *strides]


def _product(a: int | None, b: int | None) -> int | None:
    if a == 0 or b == 0:
        return 0
    return None if a is None or b is None or DYNAMIC_INDEX in (a, b) else a * b


@amends
class SubviewOp(memref.SubviewOp):
    def verify_(self) -> None:
        super().verify_()
        verify_slice(self, self.source.type, self.result.type)
        if (source := _layout(self.source.type)) is not None:
            start, *strides = source
            terms: list[Any] = [start, *map(_product, self.static_offsets.get_values(), strides)]
            strides = map(_product, self.static_strides.get_values(), strides)
            _require_layout(self, None if None in terms else sum(terms), strides)


@amends
class ReinterpretCastOp(memref.ReinterpretCastOp):
    def verify_(self) -> None:
        super().verify_()
        require_compatible(element_of(self.source.type), element_of(self.result.type))
        counts = len(self.static_offsets), len(self.static_strides)
        require(counts == (1, len(self.static_sizes)), "it takes one offset, and a stride per size")
        given = *self.static_offsets.get_values(), *self.static_strides.get_values()
        offset, *strides = (None if x == DYNAMIC_INDEX else x for x in given)
        _require_layout(self, offset, strides)


def _require_layout(op: Any, offset: int | None, strides: Iterable[int | None]) -> None:
    """The result's type may say less than this, but nothing else."""
    if (claimed := _layout(type := op.result.type)) is None:
        return
    axes = list(zip(op.static_sizes.get_values(), strides, strict=True))
    # An axis of one element has no stride to speak of, and may have been dropped.
    actual = [offset, *(stride for size, stride in axes if size != 1)]
    kept = zip(type.get_shape(), claimed[1:], strict=True)
    stated = [claimed[0], *(stride for size, stride in kept if size != 1)]
    first, *rest = ("?" if x is None else str(x) for x in (offset, *(x for _, x in axes)))
    layout = f"strided<[{', '.join(rest)}], offset: {first}>"
    is_true = all(a is None or a == b for a, b in zip(stated, actual, strict=True))
    require(is_true, f"the layout is {layout}, not that of {type}")


@amends
class CastOp(memref.CastOp):
    traits = traits_def(Compatible())
    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"

    def verify_(self) -> None:
        source, target = self.source.type, self.dest.type
        pairs = zip(_layout(source) or (), _layout(target) or (), strict=False)
        sizes = [0, *source.get_shape()] if isinstance(source, MemRefType) else []
        for (a, b), size in zip(pairs, sizes, strict=False):
            is_possible = a == b or None in (a, b) or size == 1
            require(is_possible, f"{source} and {target} differ in layout")


MEMREF = extended_dialect(
    memref.MemRef,
    globals(),
    [
        amended(memref.AllocaScopeReturnOp, Pure()),
        amended(memref.CollapseShapeOp, Reassociates()),
        amended(memref.DimOp, assembly_format="attr-dict $source `,` $index `:` type($source)"),
        amended(memref.ExpandShapeOp, Reassociates()),
        amended(
            memref.ExtractAlignedPointerAsIndexOp,
            assembly_format="$source `:` type($source) `->` type(results) attr-dict",
        ),
        amended(memref.LoadOp, Subscripted("memref")),
        amended(memref.MemorySpaceCastOp, assembly_format=CastOp.assembly_format),
        amended(memref.RankOp, assembly_format="$source attr-dict `:` type($source)"),
        amended(memref.StoreOp, Subscripted("memref")),
    ],
)
