"""The operations of ``linalg`` that each have a form of their own."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import I64, DenseArrayBase, IndexType, IntegerAttr, TensorType, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure
from xdsl.utils.exceptions import VerifyException

from ...common.syntax import require, segment_sizes
from .. import forms
from ..checks import require_compatible, require_types
from ..definition import amended, amends, derive, redefines
from . import base
from .base import ARRAY, StructuredOp, projection, rank_of

YieldOp = amended(linalg.YieldOp, Pure())


@redefines(linalg.IndexOp)
class IndexOp(IRDLOperation):
    """It counts as a read, so that ``cse`` never takes it for that of an enclosing nest."""

    dim = prop_def(IntegerAttr[I64])
    result = result_def(IndexType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = linalg.IndexOp.assembly_format

    def verify_(self) -> None:
        if not isinstance(parent := self.parent_op(), LinalgStructuredOperation):
            raise VerifyException("it must stand directly in a structured operation of linalg")
        if parent.get_indexing_maps():
            loop, loops = self.dim.value.data, parent.get_num_loops()
            require(0 <= loop < loops, f"there is no loop {loop} among {loops}")


@amends
class GenericOp(linalg.GenericOp):
    traits = traits_def(*base.EFFECTS)

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        base.verify_structure(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries = forms.parse_trait(parser, lambda word: IteratorTypeAttr(IteratorType(word)))
        inputs, outputs = base.parse_operands(parser)
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            entries |= parser.parse_optional_attr_dict()
        entries["operandSegmentSizes"] = segment_sizes(len(inputs), len(outputs))
        return cls.create(
            operands=inputs + outputs,
            regions=[parser.parse_region()],
            result_types=base.parse_results(parser, outputs),
            **forms.split_entries(cls, entries),
        )

    def print(self, printer: Printer) -> None:
        forms.print_trait(printer, self)
        base.print_operands(printer, self)
        if self.attributes:
            printer.print_string(" attrs =")
            printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_region(self.body)
        base.print_results(printer, self)


class _ListingOp(StructuredOp, ABC):
    """``name [{ payload }] ins(...) outs(...) [axes = [...]] [(%arguments) { region }]``."""

    AXES: ClassVar[str | None] = None
    """The property that lists axes."""
    HAS_REGION: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.regions and not self.HAS_REGION and self.operands:
            self.add_region(base.implicit_region(self.operands, lambda block: block.args[0]))

    @classmethod
    def shown(cls, arguments: Sequence[Any]) -> Sequence[Any]:
        """The arguments that the text of the region names."""
        return arguments

    @classmethod
    def payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return cls.shown(arguments)

    def axes(self) -> list[int]:
        listed: Any = self.properties[self.AXES or ""]
        return list(listed.get_values())

    def other_axes(self, rank: int) -> list[int]:
        others = [axis for axis in range(rank) if axis not in self.axes()]
        is_valid = len(others) + len(self.axes()) == rank
        require(is_valid, f"{self.axes()} are not distinct axes among {rank}")
        return others

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        payload = _parse_payload(parser) if cls.HAS_REGION else None
        entries = parser.parse_optional_attr_dict()
        position, (inputs, outputs) = parser.pos, base.parse_operands(parser)
        if not outputs:
            parser.raise_error("expected 'outs'", position)
        if cls.AXES:
            parser.parse_keyword(cls.AXES)
            parser.parse_punctuation("=")
            axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            entries[cls.AXES] = DenseArrayBase.from_list(i64, axes)
        entries |= parser.parse_optional_attr_dict()
        regions = []
        if payload:
            kind, parts = payload

            def compute(block: Block) -> SSAValue:
                operands, types = cls.payload_operands(block.args), block.arg_types[-1:]
                block.add_op(op := kind.create(operands=operands, result_types=types, **parts))
                return op.results[0]

            regions.append(base.implicit_region(inputs + outputs, compute))
        elif cls.HAS_REGION:
            arguments = forms.parse_in_parens(parser, lambda: _parse_argument(parser))
            regions.append(parser.parse_region(arguments))
        return cls.create(
            operands=inputs + outputs,
            result_types=base.parse_results(parser, outputs),
            regions=regions,
            **forms.split_entries(cls, entries),
        )

    def print(self, printer: Printer) -> None:
        payload = self._payload() if self.HAS_REGION else None
        if payload is not None:
            with printer.delimited(f" {{ {payload.name}", " }"):
                printer.print_op_attributes(_telling_entries(payload))
        base.print_operands(printer, self)
        if self.AXES:
            printer.print_string(f" {self.AXES} = {self.axes()}")
        printer.print_op_attributes(self.attributes)
        if self.HAS_REGION and payload is None:
            printer.print_string(" ")
            arguments = self.shown(self.body.block.args)
            forms.print_in_parens(printer, arguments, printer.print_block_argument)
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False)

    def _payload(self) -> IRDLOperation | None:
        """The body's one operation, if the short form would build the same body."""
        match list(self.body.block.ops):
            case [IRDLOperation(regions=(), results=[result]) as op, last]:
                operands = tuple(self.payload_operands(self.body.block.args))
                is_short = tuple(op.operands) == operands and tuple(last.operands) == (result,)
                return op if is_short and operands else None
        return None


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


def _parse_payload(parser: Parser) -> tuple[type[Operation], dict[str, Any]] | None:
    if not parser.parse_optional_punctuation("{"):
        return None
    position, name = parser.pos, parser.parse_identifier_or_str_literal()
    kind = parser.ctx.get_optional_op(name)
    if kind is None or not issubclass(kind, IRDLOperation):
        parser.raise_error(f"unknown operation '{name}'", position)
    parts = forms.split_entries(kind, parser.parse_optional_attr_dict())
    parser.parse_punctuation("}")
    return kind, parts


def _telling_entries(op: IRDLOperation) -> dict[str, Attribute]:
    known = op.get_irdl_definition().properties
    changed = {key: x for key, x in op.properties.items() if x != known[key].default_value}
    return changed | op.attributes


@irdl_op_definition
class _MapOp(_ListingOp):
    """Its block has a last argument for the output, as all others have, which no text shows."""

    name = "map"
    HAS_REGION: ClassVar = True
    inputs = var_operand_def(ARRAY)
    init = operand_def(ARRAY)

    def __post_init__(self) -> None:
        super().__post_init__()
        block = self.regions[0].first_block if self.regions else None
        if block is not None and len(block.args) == len(self.operands) - 1:
            block.insert_arg(base.scalar_of(self.operands[-1]), len(block.args))

    @property
    def outputs(self) -> tuple[SSAValue]:
        return (self.init,)

    @classmethod
    def shown(cls, arguments: Sequence[Any]) -> Sequence[Any]:
        return arguments[:-1]

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        return base.identities(self.operands)

    def verify_(self) -> None:
        super().verify_()
        require(not self.body.block.args[-1].uses, "the region takes no argument for the output")


@irdl_op_definition
class _ReduceOp(_ListingOp):
    name = "reduce"
    AXES: ClassVar = "dimensions"
    HAS_REGION: ClassVar = True
    inputs = var_operand_def(ARRAY)
    outputs = var_operand_def(ARRAY)
    dimensions = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return [arguments[-1], *arguments[:-1]]

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        require(self.inputs, "it needs an input")
        rank = rank_of(self.inputs[0])
        sides = range(rank), self.other_axes(rank)
        return [projection(rank, axes) for axes in sides for _ in self.inputs]


class _MovingOp(_ListingOp, ABC):
    inputs = var_operand_def(ARRAY)
    outputs = var_operand_def(ARRAY)
    irdl_options = (SameVariadicOperandSize(),)

    def verify_(self) -> None:
        require(len(self.inputs) == 1, "it takes one input and one output")
        super().verify_()


@irdl_op_definition
class _TransposeOp(_MovingOp):
    name = "transpose"
    AXES: ClassVar = "permutation"
    permutation = prop_def(DenseArrayBase.constr(i64))

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        order, rank = self.axes(), rank_of(self.outputs[0])
        require(sorted(order) == list(range(rank)), f"{order} does not permute {rank} axes")
        return [projection(rank, map(order.index, range(rank))), AffineMap.identity(rank)]


@irdl_op_definition
class _BroadcastOp(_MovingOp):
    name = "broadcast"
    AXES: ClassVar = "dimensions"
    dimensions = prop_def(DenseArrayBase.constr(i64))

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        rank = rank_of(self.outputs[0])
        return [projection(rank, self.other_axes(rank)), AffineMap.identity(rank)]


MapOp = derive("linalg.map", _MapOp, LinalgStructuredOperation)
ReduceOp = derive("linalg.reduce", _ReduceOp, linalg.ReduceOp, LinalgStructuredOperation)
TransposeOp = derive("linalg.transpose", _TransposeOp, linalg.TransposeOp)
BroadcastOp = derive(
    "linalg.broadcast", _BroadcastOp, linalg.BroadcastOp, LinalgStructuredOperation
)


@irdl_op_definition
class SoftmaxOp(IRDLOperation):
    name = "linalg.softmax"
    input = operand_def(ARRAY)
    output = operand_def(ARRAY)
    dimension = prop_def(IntegerAttr[I64])
    result = var_result_def(TensorType)
    traits = traits_def(*base.EFFECTS)
    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)` "
        "`outs` `(` $output `:` type($output) `)` (`->` type($result)^)?"
    )

    def verify_(self) -> None:
        require_compatible(self.input.type, self.output.type)
        require_types("the results", self.result_types, base.tensor_types([self.output]))
        axis, rank = self.dimension.value.data, rank_of(self.input)
        require(0 <= axis < rank, f"there is no axis {axis} among {rank}")
