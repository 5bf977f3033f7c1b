"""The named operations, whose regions and indexing maps are implicit."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterator, Sequence
from typing import Any, Self

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseIntElementsAttr
from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg.abstract_ops import NamedOperation
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ...common.syntax import require, segment_sizes
from .. import forms
from ..definition import derive
from . import base
from .scalars import FUNCTIONS, Scalars
from .subscripts import POOLS, QUANTIZED, SUBSCRIPTS, maps_of, spatial_rank

_ELEMENTWISE = {
    name.removesuffix("_signed"): name
    for name in FUNCTIONS
    if name not in ("max_unsigned", "min_unsigned")
}


@irdl_attr_definition
class TypeFunctionAttr(forms.KeywordAttr):
    name = "linalg.type_fn"
    KEYWORDS = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class ElementwiseKindAttr(forms.KeywordAttr):
    name = "linalg.elementwise_kind"
    KEYWORDS = tuple(FUNCTIONS)


class _NamedOp(base.StructuredOp, ABC):
    """``name [kind=...] [indexing_maps = ...] [{...}] ins(...) outs(...) [-> type]``."""

    inputs = var_operand_def()
    outputs = var_operand_def(base.ARRAY)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.attributes.pop("linalg.memoized_indexing_maps", None)  # Upstream's cache.
        if not self.operands:  # As when it is being cloned.
            return
        self.properties.setdefault("operandSegmentSizes", segment_sizes(len(self.operands) - 1, 1))
        self._require_operands()
        if "indexing_maps" in self.get_irdl_definition().properties and self.stem != "contract":
            self.properties["indexing_maps"] = self.get_indexing_maps()
        if not self.regions:
            self.add_region(base.implicit_region(self.operands, self._compute))

    @classmethod
    def get_hidden_region(cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        region = (op := cls.create(operands=[*inputs, *outputs])).detach_region(0)
        op.erase()
        return region

    @property
    def stem(self) -> str:
        return self.name.removeprefix("linalg.")

    @property
    def function(self) -> str | None:
        """What an elementwise operation computes."""
        if self.stem != "elementwise":
            return _ELEMENTWISE.get(self.stem)
        kind: Any = self.properties.get("kind")
        require(
            isinstance(kind, ElementwiseKindAttr), "expected kind=#linalg.elementwise_kind<...>"
        )
        return kind.data

    def _require_operands(self) -> None:
        if self.function:
            count = FUNCTIONS[self.function][0]
        else:
            count = SUBSCRIPTS.get(self.stem, "").count(",") + 1
        is_right = self.properties["operandSegmentSizes"] == segment_sizes(count, 1)
        is_right &= len(self.operands) == count + 1
        require(is_right, f"it takes {count} input{'s' * (count > 1)} and one output")

    def _compute(self, block: Block) -> SSAValue:
        scalars, (*inputs, output) = Scalars(block), block.args
        is_unsigned = self.properties.get("cast") == TypeFunctionAttr("cast_unsigned")

        def cast(x: SSAValue) -> SSAValue:
            return scalars.cast(x, output.type, is_unsigned or self.stem.endswith("_unsigned"))

        if self.function:
            return scalars.apply(self.function, *inputs)
        if self.stem in POOLS:
            return scalars.apply(POOLS[self.stem][1], output, cast(inputs[0]))
        if self.stem in QUANTIZED:
            factors = [scalars.apply("sub", cast(inputs[n]), cast(inputs[n + 2])) for n in (0, 1)]
        else:
            factors = [cast(x) for x in inputs]
        if self.stem in SUBSCRIPTS:
            return scalars.apply("add", output, scalars.apply("mul", *factors))
        return factors[0]

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        if self.stem not in SUBSCRIPTS:
            return base.identities(self.operands)
        rank, steps = spatial_rank(self.stem), []
        for name in ("strides", "dilations"):
            given: Any = self.properties.get(name)
            steps.append([1] * rank if given is None else given.get_values())
            require(len(steps[-1]) == rank, f"expected {rank} {name}, got {len(steps[-1])}")
            require(all(step > 0 for step in steps[-1]), f"the {name} must be positive")
        return maps_of(self.stem, *steps)

    def verify_(self) -> None:
        self._require_operands()
        if self.stem == "fill":
            require(not isinstance(self.inputs[0].type, base.ARRAY), "it fills with a scalar")
        super().verify_()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries: dict[str, Attribute] = parser.parse_optional_attr_dict()
        for key in ("kind", "indexing_maps"):
            if parser.parse_optional_keyword(key):
                parser.parse_punctuation("=")
                entries |= {key: parser.parse_attribute()} | parser.parse_optional_attr_dict()
        inputs, outputs = base.parse_operands(parser)
        require(outputs, "expected ins(...) and outs(...)")
        if parser.parse_optional_keyword("attrs"):  # Where xDSL prints them.
            parser.parse_punctuation("=")
        entries |= parser.parse_optional_attr_dict()
        entries["operandSegmentSizes"] = segment_sizes(len(inputs), len(outputs))
        types = base.parse_results(parser, outputs)
        parts = forms.split_entries(cls, entries)
        return cls.create(operands=inputs + outputs, result_types=types, **parts)

    def print(self, printer: Printer) -> None:
        entries = self.properties | self.attributes
        del entries["operandSegmentSizes"]
        if "kind" in self.properties:
            printer.print_string(" kind=")
            printer.print_attribute(entries.pop("kind"))
        if "indexing_maps" in self.properties:
            maps: Any = entries.pop("indexing_maps")
            if (
                self.stem == "contract"
                or [x.data for x in maps] != self.get_default_indexing_maps()
            ):
                printer.print_string(" indexing_maps = ")
                printer.print_attribute(maps)
        printer.print_op_attributes(entries)
        base.print_operands(printer, self)
        base.print_results(printer, self)


@irdl_op_definition
class _PlainOp(_NamedOp):
    name = "plain"


@irdl_op_definition
class _CastingOp(_NamedOp):
    name = "casting"
    cast = opt_prop_def(TypeFunctionAttr)


@irdl_op_definition
class _ContractionOp(_NamedOp):
    name = "contraction"
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    cast = opt_prop_def(TypeFunctionAttr)


@irdl_op_definition
class _WindowedOp(_NamedOp):
    name = "windowed"
    strides = opt_prop_def(DenseIntElementsAttr)
    dilations = opt_prop_def(DenseIntElementsAttr)


@irdl_op_definition
class _ElementwiseOp(_NamedOp):
    name = "elementwise"
    kind = prop_def(ElementwiseKindAttr)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])


_DEFINITIONS: dict[str, type[_NamedOp]] = {
    **dict.fromkeys((*_ELEMENTWISE, "fill"), _PlainOp),
    **{name: _WindowedOp if "_n" in name else _PlainOp for name in SUBSCRIPTS},
    **dict.fromkeys(("copy", "matmul_transpose_a", "matmul_transpose_b"), _CastingOp),
    **dict.fromkeys(("matmul", "batch_matmul", "batch_reduce_matmul", "contract"), _ContractionOp),
    "elementwise": _ElementwiseOp,
}
"""Which properties each takes. A name with a layout, such as ``_nhwc``, has strides."""


def operations() -> Iterator[type[Operation]]:
    theirs = {kind.name: kind for kind in Linalg.operations}
    for stem, definition in _DEFINITIONS.items():
        yield derive(name := f"linalg.{stem}", definition, theirs.get(name, NamedOperation))
