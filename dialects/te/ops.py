"""The operations of ``te``.

Inside a stage, ``i0``, ``i1``, ... are the position of the element that is being computed, and
arithmetic is ``nn``'s, on scalars.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    opt_region_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, OpTrait, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import I64
from ...core.index import Index, bounds, free_names, substitute, symbol, terms_of, var
from .. import nn
from ..common.syntax import (
    IndexAttr,
    IndicesAttr,
    KeywordOp,
    NamedRegionOp,
    find_symbol,
    parse_expression,
    parse_value,
    parse_values,
    require,
)
from ..common.types import SCALAR_TYPES, describe, dtype_of, is_tensor, shape_of
from ..common.xdsl_workarounds import parse_optional_value
from ..nn.reductions import require_reducer
from ..nn.regions import require_combiner, require_yield, yielded
from .nest import NestAttr

IN_PLACE = "in_place"
"""On a kernel of any level: an output may lie on the input whose elements it replaces."""

SCOPES = SCRATCH, GLOBAL = "scratch", "global"

UNLIKELY = "unlikely"
"""On an ``nn.select`` in an expression: compute its second operand only where it is needed."""


def in_place_mark(kernel: Operation) -> dict[str, Attribute]:
    """The attribute that whatever takes the place of ``kernel`` must carry on."""
    return {name: value for name, value in kernel.attributes.items() if name == IN_PLACE}


def is_variable(name: str) -> bool:
    """Whether a stage or a reduction binds this name. Any other is a symbolic dimension."""
    return re.fullmatch(r"[irv]\d+", name) is not None


def picked(number: int) -> Index:
    """Stands, among a load's indices, for one that an operand gives."""
    return symbol(f"v{number}")


class DefinesElements(OpTrait):
    """Its region is an expression, in which ``i0``, ``i1``, ... are a position in its result."""


@irdl_op_definition
class YieldOp(KeywordOp):
    """Ends a region with its results."""

    name = "te.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class KernelOp(NamedRegionOp):
    """Stages that run as one launch. It holds no weights, so equal kernels can be shared."""

    name = "te.kernel"
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @property
    def stages(self) -> list[StageOp]:
        return [op for op in self.body.block.ops if isinstance(op, StageOp)]

    @property
    def output_types(self) -> tuple[Attribute, ...]:
        return tuple(value.type for value in yielded(self.body.block))

    def verify_(self) -> None:
        block, stages = self.body.block, self.stages
        require(isinstance(block.last_op, YieldOp), "the region must end with te.yield")
        require(len(stages) == len(block.ops) - 1, "a kernel holds nothing but stages")
        require(all(map(is_tensor, block.args)), "the arguments must be tensors")
        outputs = yielded(block)
        require(outputs and len(set(outputs)) == len(outputs), "needs distinct outputs")
        require(not set(outputs) & set(block.args), "each output must come from a stage")
        for number, stage in enumerate(stages):
            if stage.nest and stage.nest.data.at:
                host, depth = stage.nest.data.at
                nest = stages[host].nest if number < host < len(stages) else None
                require(
                    nest and nest.data.parallel <= depth <= len(nest.data.order),
                    f"stage {number} cannot run inside {depth} loops of stage {host}, "
                    f"as its 'at' in @{self.sym_name.data} says",
                )
                require(not set(stage.results) & set(outputs), "an output is at the top level")


@irdl_op_definition
class CallOp(KeywordOp):
    """Runs a kernel: ``te.call @matmul(%a, %b) : types``."""

    name = "te.call"
    callee = prop_def(SymbolRefAttr)
    covers = opt_prop_def(ArrayAttr[StringAttr])
    sources = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(Pure())

    @property
    def nodes(self) -> list[str]:
        """The nodes of the model whose work the call does."""
        return [name.data for name in self.covers or ()]

    def verify_(self) -> None:
        name = self.callee.string_value()
        kernel = find_symbol(self, self.callee)
        require(kernel is not None, f"there is no kernel @{name}")
        if isinstance(kernel, KernelOp):
            takes = tuple(kernel.body.block.arg_types) == tuple(self.operand_types)
            gives = kernel.output_types == tuple(self.result_types)
            require(takes and gives, f"the operands and results must have the types of @{name}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.callee)
        with printer.in_parens():
            printer.print_list(self.sources, printer.print_operand)
        self.print_properties(printer, skip=["callee"])
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = SymbolRefAttr(parser.parse_symbol_name())
        sources = parse_values(parser)
        return cls.parse_tail(parser, sources, {"callee": callee, **cls.parse_properties(parser)})


@irdl_op_definition
class StageOp(KeywordOp):
    """Tensors of one shape, given by an expression for their elements.

    A stage with a ``scope`` is never inlined. It is kept in a task's ``scratch`` memory, or it is
    ``global``: a kernel of its own computes it first, for all the tasks.
    """

    name = "te.stage"
    scope = opt_prop_def(StringAttr)
    nest = opt_prop_def(NestAttr)
    body = region_def("single_block")
    outputs = var_result_def()
    traits = traits_def(Pure(), DefinesElements())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), KernelOp), "a stage belongs in a te.kernel")
        require(self.outputs and all(map(is_tensor, self.outputs)), "must give tensors")
        require(len(set(map(shape_of, self.outputs))) == 1, "the results must have one shape")
        require(not self.scope or self.scope.data in SCOPES, f"scope must be one of {SCOPES}")
        require_expression(self.body.block, [SCALAR_TYPES[dtype_of(x)] for x in self.outputs])
        if self.nest:
            self.nest.data.verify(len(shape_of(self.outputs[0])))


def require_expression(block: Block, types: Sequence[Attribute], arguments: int = 0) -> None:
    require(len(block.args) == arguments, "the region takes no arguments")
    require_yield(block, YieldOp, types)
    for op in block.ops:
        if not isinstance(op, _IN_EXPRESSIONS) or any(map(is_tensor, op.results)):
            raise VerifyException(f"{op.name} is not a scalar operation")


def _enclosing(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def _bind(op: Operation, indices: Sequence[Index]) -> list[Index]:
    """``indices``, knowing the range of each variable. Every variable must be in scope."""
    scope: dict[str, Index] = {}
    for parent in _enclosing(op):
        if isinstance(parent, ReduceOp) and parent.body.is_ancestor(op):
            names = map(str, parent.axes.data)
            scope = dict(zip(names, parent.extents.data, strict=False)) | scope
        elif parent.has_trait(DefinesElements):
            scope |= {f"i{n}": e for x in parent.results[:1] for n, e in enumerate(shape_of(x))}
            break
    else:
        raise VerifyException("belongs in a te.stage")
    for name in sorted(free_names(*indices)):
        require(name in scope or not is_variable(name), f"no enclosing operation binds {name}")
    variables = {name: var(name, extent) for name, extent in scope.items()}
    return [substitute(index, variables) for index in indices]


@irdl_op_definition
class IndexOp(nn.ValueOp):
    """An index expression as a number."""

    name = "te.index"
    value = prop_def(IndexAttr)

    def verify_(self) -> None:
        self.require_result((), I64)
        _bind(self, [self.value.data])


@irdl_op_definition
class ChooseOp(nn.ValueOp):
    """The operand whose number is ``index``. Unlike ``te.if``, it may compute them all."""

    name = "te.choose"
    options = var_operand_def()
    index = prop_def(IndexAttr)

    def verify_(self) -> None:
        require(
            set(self.operand_types) == {self.result.type}, "needs operands of the result's type"
        )
        _require_inside(_bind(self, [self.index.data])[0], len(self.options))


@irdl_op_definition
class LoadOp(nn.ValueOp):
    """An element: ``te.load %x[i0 + 1, %j]``.

    An index that is a value counts from the end if negative, and fails the call if out of range.
    """

    name = "te.load"
    tensor = operand_def()
    picks = var_operand_def()
    indices = prop_def(IndicesAttr)

    @property
    def subscripts(self) -> list[Index | SSAValue]:
        values = {picked(number): value for number, value in enumerate(self.picks)}
        return [values.get(index, index) for index in self.indices.data]

    def verify_(self) -> None:
        shape = shape_of(self.tensor)
        require(is_tensor(self.tensor), "can only load from a tensor")
        if len(shape) != (given := len(self.subscripts)):
            raise VerifyException(
                f"{describe(self.tensor)} needs {len(shape)} indices, got {given}"
            )
        self.require_result((), dtype_of(self.tensor))
        require(all(x.type == SCALAR_TYPES[I64] for x in self.picks), "an index must be i64")
        indices = _bind(self, [0 if isinstance(x, SSAValue) else x for x in self.subscripts])
        if not any(isinstance(parent, IfOp) for parent in _enclosing(self)):
            for index, extent in zip(indices, shape, strict=True):
                _require_inside(index, extent)

    def print(self, printer: Printer) -> None:
        def print_subscript(x: Index | SSAValue) -> None:
            if isinstance(x, SSAValue):
                printer.print_operand(x)
            else:
                printer.print_string(str(x))

        printer.print_string(" ")
        printer.print_operand(self.tensor)
        with printer.in_square_brackets():
            printer.print_list(self.subscripts, print_subscript)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_subscript() -> Index:
            if (value := parse_optional_value(parser)) is None:
                return parse_expression(parser)
            operands.append(value)
            return picked(len(operands) - 2)

        operands = [parse_value(parser)]
        indices = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_subscript)
        return cls.parse_tail(parser, operands, {"indices": IndicesAttr(tuple(indices))})


def _require_inside(index: Index, extent: Index) -> None:
    """Bounds are exact only for an affine index, so any other is taken on trust."""
    is_affine = all(len(m) <= 1 and all(atom.is_name for atom in m) for m in terms_of(index))
    low, high = (is_affine and bounds(index)) or (0, -1)
    if isinstance(low, int) and isinstance(high, int) and isinstance(extent, int) and extent:
        require(low >= 0 and high < extent, f"index {index} leaves an axis of {extent}")


@irdl_op_definition
class ReduceOp(KeywordOp):
    """Combines the region's values over every position of ``axes``.

    One value may be combined by a ``kind``, in any order. Otherwise the operands are the identity,
    and the region after ``combine`` joins earlier values with later ones. It must be associative.
    """

    name = "te.reduce"
    identity = var_operand_def()
    kind = opt_prop_def(StringAttr)
    axes = prop_def(IndicesAttr)
    extents = prop_def(IndicesAttr)
    body = region_def("single_block")
    combiner = opt_region_def("single_block")
    outputs = var_result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        types = tuple(self.result_types)
        require(bool(self.kind) != bool(self.combiner), "needs either a kind or a combiner")
        if self.kind:
            require(len(types) == 1 and not self.identity, "a kind has one result and no operands")
            require_reducer(self.kind.data, dtype_of(self.outputs[0]))
        elif self.combiner:
            require(tuple(self.operand_types) == types, "needs an identity for each result")
            require_combiner(self.combiner.block, YieldOp, types)
            require_expression(self.combiner.block, types, arguments=2 * len(types))
            is_straight = not any(op.regions for op in self.combiner.ops)
            require(is_straight, "a combiner cannot hold a reduction or a te.if")
        names = [str(axis) for axis in self.axes.data]
        require(all(re.fullmatch(r"r\d+", name) for name in names), "axes are named r0, r1, ...")
        require(len(set(names)) == len(self.extents.data) == len(names), "needs an extent per axis")
        require(not any(map(is_variable, free_names(*self.extents.data))), "extents cannot vary")
        require_expression(self.body.block, types)

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_operand)
        self.print_properties(printer)
        for keyword, region in zip((" ", " combine "), self.regions, strict=False):
            printer.print_string(keyword)
            printer.print_region(region)
        self.print_tail(printer)

    @classmethod
    def parse_regions(cls, parser: Parser) -> list[Region]:
        body = parser.parse_region()
        return [body, parser.parse_region()] if parser.parse_optional_keyword("combine") else [body]


@irdl_op_definition
class DynamicReduceOp(nn.ValueOp):
    """Combines the region's value over ``count`` steps. The region's argument is the step."""

    name = "te.dynamic_reduce"
    count = operand_def(SCALAR_TYPES[I64])
    kind = prop_def(StringAttr)
    body = region_def("single_block")

    def verify_(self) -> None:
        require_reducer(self.kind.data, self.dtype)
        require(self.body.block.arg_types == (self.count.type,), "the region takes one i64")
        require_expression(self.body.block, self.result_types, arguments=1)


@irdl_op_definition
class IfOp(nn.ValueOp):
    """The first region where no condition is negative, else the second. Only that one runs."""

    name = "te.if"
    nonnegative = prop_def(IndicesAttr)
    then = region_def("single_block")
    otherwise = region_def("single_block")

    def verify_(self) -> None:
        _bind(self, self.nonnegative.data)
        for region in self.regions:
            require_expression(region.block, self.result_types)


_IN_EXPRESSIONS = (
    nn.ElementwiseOp,
    nn.BitcastOp,
    nn.ConstantOp,
    IndexOp,
    ChooseOp,
    LoadOp,
    ReduceOp,
    DynamicReduceOp,
    IfOp,
    YieldOp,
)
