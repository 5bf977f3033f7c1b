"""What the structured operations share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, MemRefType, TensorType
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import IRDLOperation, region_def, traits_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, get_effects

from .. import forms
from ..checks import ReadsMemrefs, WritesMemrefs, require_body, require_types
from ..loading import create

ARRAY = TensorType | MemRefType


def scalar_of(value: SSAValue) -> Attribute:
    """A vector is one element."""
    return value.type.element_type if isinstance(value.type, ARRAY) else value.type


def rank_of(value: SSAValue) -> int:
    return value.type.get_num_dims() if isinstance(value.type, ARRAY) else 0


def projection(loops: int, kept: Iterable[int]) -> AffineMap:
    return AffineMap(loops, 0, tuple(map(AffineExpr.dimension, kept)))


def identities(operands: Sequence[SSAValue]) -> list[AffineMap]:
    """A scalar is the same at every position."""
    loops = rank_of(operands[-1])
    return [projection(loops, range(loops if isinstance(x.type, ARRAY) else 0)) for x in operands]


def tensor_types(outputs: Iterable[SSAValue]) -> list[Attribute]:
    return [x.type for x in outputs if isinstance(x.type, TensorType)]


def implicit_region(operands: Sequence[SSAValue], compute: Callable[[Block], SSAValue]) -> Region:
    """``compute`` adds its operations to the block, and gives the value to yield."""
    block = Block(arg_types=map(scalar_of, operands))
    block.add_op(create("linalg.yield", [compute(block)]))
    return Region(block)


class BodyEffects(MemoryEffect):
    """Those of the body, apart from the mark that keeps ``linalg.index`` in its own nest."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        inner = (x for region in op.regions for x in region.ops if x.name != "linalg.index")
        found: list[Any] = [get_effects(x) for x in inner]
        return None if None in found else set().union(*found)


EFFECTS = (ReadsMemrefs(), WritesMemrefs(), BodyEffects())


def verify_structure(op: Any) -> None:
    require_types("the results", op.result_types, tensor_types(op.outputs))
    require_body(op.body, map(scalar_of, op.operands), "linalg.yield", map(scalar_of, op.outputs))
    LinalgStructuredOperation.verify_(op)


class StructuredOp(IRDLOperation, ABC):
    """One whose maps follow from its name. A loop that no output follows is a reduction."""

    res = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(*EFFECTS)

    @abstractmethod
    def get_default_indexing_maps(self) -> Sequence[AffineMap]: ...

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        given: Any = self.properties.get("indexing_maps")
        return given or ArrayAttr(map(AffineMapAttr, self.get_default_indexing_maps()))

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        output = self.get_indexing_maps().data[-1].data
        parallel, reduction = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()
        return ArrayAttr(parallel if used else reduction for used in output.used_dims_bit_vector())

    def verify_(self) -> None:
        verify_structure(self)


def parse_operands(parser: Parser) -> tuple[list[SSAValue], list[SSAValue]]:
    """``ins(%a, %b : types) outs(%c : type)``, of which either may be missing."""

    def parse_list(keyword: str) -> list[SSAValue]:
        if not parser.parse_optional_keyword(keyword):
            return []
        position = parser.pos
        parser.parse_punctuation("(")
        if parser.parse_optional_punctuation(")"):
            return []
        operands, types = forms.parse_operands(parser), forms.parse_types(parser)
        parser.parse_punctuation(")")
        return list(parser.resolve_operands(operands, types, position))

    return parse_list("ins"), parse_list("outs")


def print_operands(printer: Printer, op: Any) -> None:
    for keyword, values in (("ins", op.inputs), ("outs", op.outputs)):
        if values:
            with printer.delimited(f" {keyword}(", ")"):
                printer.print_list(values, printer.print_operand)
                forms.print_types(printer, values)


def parse_results(parser: Parser, outputs: Sequence[SSAValue]) -> list[Attribute]:
    """The text need not repeat the outputs' types."""
    types = forms.parse_result_types(parser)
    while types and parser.parse_optional_punctuation(","):
        types.append(parser.parse_type())
    return types or tensor_types(outputs)


def print_results(printer: Printer, op: Operation) -> None:
    if len(op.results) == 1:
        printer.print_string(" -> ")
        printer.print_attribute(op.results[0].type)
    else:
        forms.print_result_types(printer, op)
