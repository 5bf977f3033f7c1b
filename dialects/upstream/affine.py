"""``affine``. In a subscript, ``%i`` is a dimension of the map and ``symbol(%n)`` a symbol."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from itertools import islice
from typing import Any, Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntElementsAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap, AffineSet
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    MemoryReadEffect,
    MemoryWriteEffect,
    OpTrait,
    Pure,
    RecursiveMemoryEffect,
)

from ..common.affine_syntax import SubscriptParser, print_expression
from ..common.syntax import require
from . import forms
from .arith import ATOMIC_KINDS, require_atomic_kind
from .checks import INDEX, element_of, require_body, require_branches, require_subscripts
from .definition import amended, amends, derive, extended_dialect, redefines


def _arity(space: AffineMap | AffineSet) -> int:
    return space.num_dims + space.num_symbols


def _require_operands(count: int, operands: Sequence[SSAValue]) -> None:
    require(len(operands) == count, f"the map takes {count} operands, got {len(operands)}")


def _parse_applied(parser: Parser, kind: type[Any]) -> tuple[Any, list[SSAValue]]:
    """``#map(%i)[%n]``, or the same of a set."""
    position, space = parser.pos, parser.parse_attribute()
    if not isinstance(space, AffineMapAttr | AffineSetAttr) or type(space) is not kind:
        parser.raise_error(f"expected an {kind.name}", position)
    dimensions = forms.parse_indices(parser, parser.Delimiter.PAREN)
    symbols = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parser.parse_operand(INDEX)
    )
    takes, given = (space.data.num_dims, space.data.num_symbols), (dimensions, symbols or [])
    for name, count, values in zip(("dimensions", "symbols"), takes, given, strict=True):
        if count != len(values):
            parser.raise_error(f"the {kind.name} has {count} {name}, got {len(values)}", position)
    return space, [*given[0], *given[1]]


def _print_applied(
    printer: Printer, space: AffineMapAttr | AffineSetAttr, operands: Sequence[SSAValue]
) -> None:
    printer.print_string(" ")
    printer.print_attribute(space)
    printer.print_operands(operands[: space.data.num_dims])
    if space.data.num_symbols:
        with printer.in_square_brackets():
            printer.print_list(operands[space.data.num_dims :], printer.print_operand)


def _print_expressions(
    printer: Printer, results: Sequence[AffineExpr], map: AffineMap, operands: Sequence[SSAValue]
) -> None:
    printer.print_list(results, lambda x: print_expression(printer, x, operands, map.num_dims))


class _AppliesMap(IRDLOperation, ABC):
    """``name #map(%i)[%n]``."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        map, operands = _parse_applied(parser, AffineMapAttr)
        entries = forms.split_entries(cls, parser.parse_optional_attr_dict() | {"map": map})
        return cls.create(operands=operands, result_types=[INDEX], **entries)

    def print(self: Any, printer: Printer) -> None:
        _print_applied(printer, self.map, self.operands)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class _Extremum(_AppliesMap):
    name = "extremum"
    arguments = var_operand_def(IndexType)
    result = result_def(IndexType)
    map = prop_def(AffineMapAttr)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _require_operands(_arity(self.map.data), self.arguments)
        require(self.map.data.results, "the map has no result")


class _Access(IRDLOperation, ABC):
    """``name [%value,] %memref[subscripts] : type [, vector type]``."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, named = parser.pos, forms.parse_operands(parser)
        subscripts = SubscriptParser(parser)
        map, indices = subscripts.map_of(
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, subscripts.parse_expression)
        )
        entries = parser.parse_optional_attr_dict() | {"map": AffineMapAttr(map)}
        parser.parse_punctuation(":")
        moved = element_of(memref := parser.parse_type())
        if "vector" in cls.name:
            parser.parse_punctuation(",")
            moved = parser.parse_type()
        stored, loaded = ([moved], []) if cls.name.endswith("store") else ([], [moved])
        operands = [*parser.resolve_operands(named, [*stored, memref], position), *indices]
        entries = forms.split_entries(cls, entries)
        return cls.create(operands=operands, result_types=loaded, **entries)

    def print(self: Any, printer: Printer) -> None:
        forms.print_operands(printer, [self.memref] if self.results else self.operands[:2])
        with printer.in_square_brackets():
            _print_expressions(printer, self.map.data.results, self.map.data, self.indices)
        printer.print_op_attributes(self.attributes)
        moved = (self.results or self.operands)[0]
        forms.print_types(printer, [self.memref, moved] if "vector" in self.name else [self.memref])


class _MapsToSubscripts(OpTrait):
    def verify(self, op: Any) -> None:
        _require_operands(_arity(op.map.data), op.indices)
        require_subscripts(op.memref.type, len(op.map.data.results))


def _access(base: type[IRDLOperation], effect: OpTrait) -> type[Operation]:
    return derive(base.name, _Access, amended(base, effect, _MapsToSubscripts()))


@amends
class ForOp(affine.ForOp):
    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        require_body(self.body, [INDEX, *self.inits.types], "affine.yield", self.inits.types)
        super().verify_()
        require(self.lowerBoundMap.data.results, "the lower bound's map has no result")
        require(self.upperBoundMap.data.results, "the upper bound's map has no result")
        require(self.step.value.data > 0, f"the step must be positive, got {self.step.value.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.parse_argument(expect_type=False).resolve(INDEX)
        parser.parse_punctuation("=")
        lower_map, lower = _parse_bound(parser, "max")
        parser.parse_keyword("to")
        upper_map, upper = _parse_bound(parser, "min")
        step = parser.parse_integer(False) if parser.parse_optional_keyword("step") else 1
        arguments, initial = forms.parse_carried(parser, "iter_args")
        maps = {"lowerBoundMap": lower_map, "upperBoundMap": upper_map}
        return cls.build(
            operands=[lower, upper, initial],
            result_types=[[x.type for x in initial]],
            properties={**maps, "step": IntegerAttr(step, INDEX)},
            regions=[forms.parse_body(parser, YieldOp.create, [variable, *arguments])],
            attributes=parser.parse_optional_attr_dict(),
        )


def _parse_bound(parser: Parser, keyword: str) -> tuple[AffineMapAttr, list[SSAValue]]:
    position, has_keyword = parser.pos, parser.parse_optional_keyword(keyword)
    if (value := parser.parse_optional_operand(INDEX)) is not None:
        return AffineMapAttr(AffineMap(0, 1, (AffineExpr.symbol(0),))), [value]
    if (number := parser.parse_optional_integer(False)) is not None:
        return AffineMapAttr(AffineMap.constant_map(number)), []
    map, operands = _parse_applied(parser, AffineMapAttr)
    if len(map.data.results) > 1 and not has_keyword:
        parser.raise_error(f"a bound with several results needs '{keyword}' before it", position)
    return map, operands


@amends
class IfOp(affine.IfOp):
    def verify_(self) -> None:
        super().verify_()
        _require_operands(_arity(self.condition.data), self.args)
        require_branches(self, "affine.yield")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, operands = _parse_applied(parser, AffineSetAttr)
        rest = forms.parse_branches(parser, YieldOp.create)
        return cls.create(operands=operands, properties={"condition": condition}, **rest)

    def print(self, printer: Printer) -> None:
        _print_applied(printer, self.condition, self.args)
        forms.print_branches(printer, self)


@redefines(affine.ParallelOp)
class ParallelOp(IRDLOperation):
    """The operands are the lower map's and then the upper map's. A group is one loop's bounds."""

    map_operands = var_operand_def(IndexType)
    reductions = prop_def(ArrayAttr[IntegerAttr[I64]])
    lowerBoundsMap = prop_def(AffineMapAttr)
    lowerBoundsGroups = prop_def(DenseIntElementsAttr)
    upperBoundsMap = prop_def(AffineMapAttr)
    upperBoundsGroups = prop_def(DenseIntElementsAttr)
    steps = prop_def(ArrayAttr[IntegerAttr[I64]])
    res = var_result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def bounds(self, side: str) -> tuple[AffineMap, Sequence[SSAValue], list[list[AffineExpr]]]:
        """The map of the ``lower`` or ``upper`` side, its operands, and each loop's results."""
        map, split = getattr(self, f"{side}BoundsMap").data, _arity(self.lowerBoundsMap.data)
        sizes, results = getattr(self, f"{side}BoundsGroups").get_values(), iter(map.results)
        is_split = sum(sizes) == len(map.results) and all(size > 0 for size in sizes)
        require(is_split, f"the groups do not divide the results of the {side} bounds' map")
        operands = self.operands[:split] if side == "lower" else self.operands[split:]
        return map, operands, [list(islice(results, size)) for size in sizes]

    def verify_(self) -> None:
        loops = len(self.body.block.args)
        require_body(self.body, [INDEX] * loops, "affine.yield", self.result_types)
        for side in ("lower", "upper"):
            map, operands, groups = self.bounds(side)
            _require_operands(_arity(map), operands)
            require(len(groups) == loops, f"expected {loops} {side} bounds, got {len(groups)}")
        require(len(self.steps) == loops, f"expected {loops} steps, got {len(self.steps)}")
        require(all(step.value.data > 0 for step in self.steps), "each step must be positive")
        require(len(self.reductions) == len(self.res), "each result needs one reduction")
        for kind, type in zip(self.reductions, self.result_types, strict=True):
            require_atomic_kind(kind.value.data, type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_kind() -> int:
            position = parser.pos
            return forms.number_of(parser, parser.parse_str_literal(), ATOMIC_KINDS, position)

        variables = forms.parse_induction_variables(parser)
        parser.parse_punctuation("=")
        properties, lower = _parse_bounds(parser, "lower", "max")
        parser.parse_keyword("to")
        more, upper = _parse_bounds(parser, "upper", "min")
        for name, keyword, parse, default in (
            ("steps", "step", parser.parse_integer, [1] * len(variables)),
            ("reductions", "reduce", parse_kind, []),
        ):
            is_given = parser.parse_optional_keyword(keyword)
            numbers = forms.parse_in_parens(parser, parse) if is_given else default
            properties[name] = ArrayAttr(IntegerAttr(number, i64) for number in numbers)
        return cls.create(
            operands=[*lower, *upper],
            properties=properties | more,
            result_types=forms.parse_result_types(parser),
            regions=[forms.parse_body(parser, YieldOp.create, variables)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operands(self.body.block.args)
        printer.print_string(" = ")
        _print_bounds(printer, "max", *self.bounds("lower"))
        printer.print_string(" to ")
        _print_bounds(printer, "min", *self.bounds("upper"))
        if any(step.value.data != 1 for step in self.steps):
            printer.print_string(f" step ({', '.join(str(x.value.data) for x in self.steps)})")
        if kinds := ", ".join(f'"{ATOMIC_KINDS[x.value.data]}"' for x in self.reductions):
            printer.print_string(f" reduce ({kinds})")
        forms.print_result_types(printer, self)
        forms.print_body(printer, self.body)
        printer.print_op_attributes(self.attributes)


def _parse_bounds(
    parser: Parser, side: str, keyword: str
) -> tuple[dict[str, Attribute], list[SSAValue]]:
    subscripts = SubscriptParser(parser)

    def parse_group() -> list[AffineExpr]:
        if parser.parse_optional_keyword(keyword):
            return forms.parse_in_parens(parser, subscripts.parse_expression)
        return [subscripts.parse_expression()]

    groups = forms.parse_in_parens(parser, parse_group)
    map, operands = subscripts.map_of([bound for group in groups for bound in group])
    sizes = [len(group) for group in groups]
    grouping = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(sizes)]), sizes)
    return {f"{side}BoundsMap": AffineMapAttr(map), f"{side}BoundsGroups": grouping}, operands


def _print_bounds(
    printer: Printer,
    keyword: str,
    map: AffineMap,
    operands: Sequence[SSAValue],
    groups: list[list[AffineExpr]],
) -> None:
    def print_group(group: list[AffineExpr]) -> None:
        with printer.delimited(*((f"{keyword}(", ")") if len(group) > 1 else ("", ""))):
            _print_expressions(printer, group, map, operands)

    forms.print_in_parens(printer, groups, print_group)


YieldOp = amended(affine.YieldOp, HasParent(affine.ForOp, affine.IfOp, affine.ParallelOp))

AFFINE = extended_dialect(
    affine.Affine,
    globals(),
    [
        derive("affine.apply", _AppliesMap, affine.ApplyOp),
        derive("affine.max", _Extremum),
        derive("affine.min", _Extremum, affine.MinOp),
        _access(affine.LoadOp, MemoryReadEffect()),
        _access(affine.StoreOp, MemoryWriteEffect()),
        _access(affine.VectorLoadOp, MemoryReadEffect()),
        _access(affine.VectorStoreOp, MemoryWriteEffect()),
    ],
)
