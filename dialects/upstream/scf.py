"""``scf``, with the custom forms of its parallel loops, and checks of what regions yield."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    TensorType,
    i1,
    i64,
)
from xdsl.dialects.utils import parse_assignment, split_dynamic_index_list
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, NoTerminator, RecursiveMemoryEffect

from ..common.syntax import require, segment_sizes
from . import forms
from .checks import INDEX, require_body, require_branches, require_types
from .definition import amends, extended_dialect
from .slices import mixed


@amends
class IfOp(scf.IfOp):
    def verify_(self) -> None:
        super().verify_()
        require_branches(self, "scf.yield")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_operand(i1)
        return cls.create(operands=[condition], **forms.parse_branches(parser, scf.YieldOp))

    def print(self, printer: Printer) -> None:
        forms.print_operands(printer, self.operands)
        forms.print_branches(printer, self)


@amends
class ForOp(scf.ForOp):
    def verify_(self) -> None:
        super().verify_()
        require_types("the results", self.result_types, self.iter_args.types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable, bounds = parser.parse_argument(expect_type=False), []
        for word in ("=", "to", "step"):
            parser.parse_characters(word)
            bounds.append(parser.parse_unresolved_operand())
        arguments, initial = forms.parse_carried(parser, "iter_args")
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else INDEX
        return cls.create(
            operands=[*(parser.resolve_operand(x, type) for x in bounds), *initial],
            result_types=[x.type for x in initial],
            regions=[forms.parse_body(parser, scf.YieldOp, [variable.resolve(type), *arguments])],
            attributes=parser.parse_optional_attr_dict(),
        )


@amends
class WhileOp(scf.WhileOp):
    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        carried, results = self.operand_types, self.result_types
        require_body(self.before_region, carried, "scf.condition", [i1, *results])
        require_body(self.after_region, results, "scf.yield", carried)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, parens = parser.pos, parser.Delimiter.PAREN
        given = parser.parse_optional_comma_separated_list(parens, lambda: parse_assignment(parser))
        names, values = zip(*given, strict=True) if given else ((), ())
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        initial = parser.resolve_operands(values, type.inputs.data, position)
        arguments = [name.resolve(x.type) for name, x in zip(names, initial, strict=True)]
        before = parser.parse_region(arguments or None)
        parser.parse_keyword("do")
        op = cls(initial, type.outputs.data, before, parser.parse_region())
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            op.attributes |= attributes.data
        return op


@amends
class ExecuteRegionOp(scf.ExecuteRegionOp):
    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        super().verify_()
        require_types("the region's arguments", self.region.blocks[0].arg_types, ())
        for block in self.region.blocks:
            if isinstance(last := block.last_op, scf.YieldOp):
                require_types("the operands of scf.yield", last.operand_types, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            result_types=forms.parse_result_types(parser),
            regions=[parser.parse_region()],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        """Its terminators are never implicit."""
        forms.print_result_types(printer, self)
        printer.print_string(" ")
        printer.print_region(self.region)
        printer.print_op_attributes(self.attributes)


@amends
class IndexSwitchOp(scf.IndexSwitchOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        argument, attributes = parser.parse_operand(INDEX), parser.parse_optional_attr_dict()
        has_results = parser.parse_optional_punctuation("->")
        types = forms.parse_bare_list(parser, parser.parse_type) if has_results else []
        cases, regions = [], []
        while parser.parse_optional_keyword("case"):
            cases.append(parser.parse_integer())
            regions.append(forms.parse_body(parser, scf.YieldOp))
        parser.parse_keyword("default")
        default = forms.parse_body(parser, scf.YieldOp)
        return cls(
            argument, DenseArrayBase.from_list(i64, cases), default, regions, types, attributes
        )


_RANGE = ("=", "to", "step")


def _print_mixed(printer: Printer, word: str, values: Sequence[int | SSAValue]) -> None:
    def print_value(x: int | SSAValue) -> None:
        printer.print_int(x) if isinstance(x, int) else printer.print_operand(x)

    printer.print_string(f" {word} ")
    forms.print_in_parens(printer, values, print_value)


@amends
class ParallelOp(scf.ParallelOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables, groups = forms.parse_induction_variables(parser), []
        for word in _RANGE:
            parser.parse_characters(word)
            groups.append(forms.parse_indices(parser, parser.Delimiter.PAREN))
        position, has_init = parser.pos, parser.parse_optional_keyword("init")
        initial = parser.parse_op_args_list() if has_init else []
        types = forms.parse_result_types(parser)
        groups.append(parser.resolve_operands(initial, types, position))
        return cls.build(
            operands=groups,
            result_types=[types],
            regions=[forms.parse_body(parser, scf.ReduceOp.create, variables)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operands(self.body.block.args)
        for word, values in zip(_RANGE, (self.lowerBound, self.upperBound, self.step), strict=True):
            _print_mixed(printer, word, values)
        if self.initVals:
            _print_mixed(printer, "init", self.initVals)
        forms.print_result_types(printer, self)
        forms.print_body(printer, self.body)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class InParallelOp(IRDLOperation):
    """Its ``tensor.parallel_insert_slice``s give an iteration's parts of the shared outputs."""

    name = "scf.forall.in_parallel"
    region = region_def("single_block")
    traits = lazy_traits_def(lambda: (IsTerminator(), NoTerminator(), HasParent(ForallOp)))

    def verify_(self) -> None:
        for op in self.region.block.ops:
            require(op.name == "tensor.parallel_insert_slice", f"it cannot hold {op.name}")
            is_shared = op.operands[1].owner is self.parent
            require(is_shared, "it may insert only into the loop's shared_outs")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        region = parser.parse_region([])
        return cls.create(regions=[region], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.region, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ForallOp(IRDLOperation):
    name = "scf.forall"
    dynamicLowerBound = var_operand_def(IndexType)
    dynamicUpperBound = var_operand_def(IndexType)
    dynamicStep = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType)
    staticLowerBound = prop_def(DenseArrayBase.constr(i64))
    staticUpperBound = prop_def(DenseArrayBase.constr(i64))
    staticStep = prop_def(DenseArrayBase.constr(i64))
    mapping = opt_prop_def(ArrayAttr)
    res = var_result_def()
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(RecursiveMemoryEffect())

    def ranges(self) -> list[list[int | SSAValue]]:
        """The lower bounds, the upper bounds and the steps."""
        return [mixed(getattr(self, f"static{x}"), getattr(self, f"dynamic{x}")) for x in _PARTS]

    def verify_(self) -> None:
        lower, upper, steps = self.ranges()
        require(len(lower) == len(upper) == len(steps), "each loop needs two bounds and a step")
        require(all(x > 0 for x in steps if isinstance(x, int)), "each step must be positive")
        require_types("the results", self.result_types, self.outputs.types)
        require_body(self.body, [INDEX] * len(steps) + [*self.outputs.types], InParallelOp.name, ())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_mixed(word: str | None = None) -> list[int | SSAValue]:
            if word:
                parser.parse_characters(word)
            return forms.parse_in_parens(
                parser, lambda: parser.parse_optional_operand(INDEX) or parser.parse_integer()
            )

        variables = forms.parse_induction_variables(parser)
        if parser.parse_optional_keyword("in"):
            ranges = [[0] * len(variables), parse_mixed(), [1] * len(variables)]
        else:
            ranges = [parse_mixed(word) for word in _RANGE]
        arguments, outputs = forms.parse_carried(parser, "shared_outs")
        body = forms.parse_body(
            parser, lambda: InParallelOp.create(regions=[Region(Block())]), variables + arguments
        )
        entries: dict[str, Attribute] = parser.parse_optional_attr_dict()
        groups = []
        for part, values in zip(_PARTS, ranges, strict=True):
            static, dynamic = split_dynamic_index_list(values, DYNAMIC_INDEX)
            entries[f"static{part}"] = DenseArrayBase.from_list(i64, static)
            groups.append(dynamic)
        entries["operandSegmentSizes"] = segment_sizes(*map(len, groups), len(outputs))
        return cls.create(
            operands=[x for group in (*groups, outputs) for x in group],
            result_types=[x.type for x in outputs],
            regions=[body],
            **forms.split_entries(cls, entries),
        )

    def print(self, printer: Printer) -> None:
        lower, upper, steps = ranges = self.ranges()
        arguments = self.body.block.args
        printer.print_string(" ")
        printer.print_operands(arguments[: len(steps)])
        is_normal = set(lower) <= {0} and set(steps) <= {1}
        for word, values in [("in", upper)] if is_normal else zip(_RANGE, ranges, strict=True):
            _print_mixed(printer, word, values)
        if self.outputs:
            printer.print_string(" shared_outs")
            forms.print_assignments(printer, arguments[len(steps) :], self.outputs)
        forms.print_result_types(printer, self)
        forms.print_body(printer, self.body)
        mapping = {} if self.mapping is None else {"mapping": self.mapping}
        printer.print_op_attributes(mapping | self.attributes)


_PARTS = ("LowerBound", "UpperBound", "Step")

SCF = extended_dialect(scf.Scf, globals())
