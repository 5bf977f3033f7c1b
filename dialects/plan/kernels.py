"""The kernels that are not expressions, and the check that operands suit a kernel."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence, Set
from typing import Self, TypeGuard

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import EffectInstance, IsolatedFromAbove, MemoryEffect, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import DType
from ...core.shapes import Shape
from .. import nn, te
from ..common.syntax import IndexAttr, IndicesAttr, KeywordOp, NamedRegionOp, find_symbol, require
from ..common.types import describe_type, element_dtype
from ..entry import SHAPE
from ..nn.regions import yielded
from .buffers import layout_of, require_same_layout

LOOP_KERNEL = "plan.kernel"


def is_loop_kernel(op: Operation | None) -> TypeGuard[FuncOp]:
    """Whether it is a function of loops over memrefs, which takes its inputs and its outputs."""
    return isinstance(op, FuncOp) and LOOP_KERNEL in op.attributes


def argument_shape(kernel: FuncOp, number: int) -> Shape:
    """Of a loop kernel's argument, with the symbolic dimensions that its type leaves unnamed."""
    type = kernel.args[number].type
    assert isinstance(type, MemRefType)
    named = kernel.arg_attrs.data[number].data.get(SHAPE) if kernel.arg_attrs else None
    return named.data if isinstance(named, IndicesAttr) else type.get_shape()


class OutlinedOp(NamedRegionOp, ABC):
    """A kernel whose region holds the operation that it stands for."""

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    def verify_(self) -> None:
        block = self.body.block
        require(isinstance(block.last_op, nn.YieldOp), "the region must end with nn.yield")


@irdl_op_definition
class HandWrittenOp(OutlinedOp):
    """A kernel from ``register_kernel``."""

    name = "plan.hand_written"


@irdl_op_definition
class RoutineOp(OutlinedOp):
    """A sequential operation, whose loops the compiler generates.

    On a GPU, elementwise operations before it may compute its first operand.
    """

    name = "plan.routine"

    @property
    def operation(self) -> nn.SequentialOp:
        end = self.body.block.last_op
        op = end and end.prev_op
        require(isinstance(op, nn.SequentialOp), "it must hold a sequential operation")
        assert isinstance(op, nn.SequentialOp)
        return op

    def verify_(self) -> None:
        super().verify_()
        op, block = self.operation, self.body.block
        taken = tuple(op.operands[1:] if op.prev_op else op.operands)
        given = block.args[max(len(block.args) - len(taken), 0) :] if op.prev_op else block.args
        is_whole = taken == given and tuple(yielded(block)) == (op.result,)
        require(is_whole, "its operation must take its arguments and give its result")


def tied_results(kernel: Operation | None) -> int:
    """How many of a routine's last arguments its launch finds in its outputs."""
    return kernel.operation.TIED if isinstance(kernel, RoutineOp) else 0


class _EffectsOfCallee(MemoryEffect):
    """A loop kernel may fail or print, so its call is never dropped or merged with another."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        assert isinstance(op, CallOp)
        # A pass may have taken the region of an nn.loop, which is pure, out of its module.
        is_outermost = isinstance(op.parent_op(), FuncOp)
        return None if is_outermost and is_loop_kernel(find_symbol(op, op.callee)) else frozenset()


class OptionalResultsOp(KeywordOp, ABC):
    @classmethod
    def parse_tail(
        cls,
        parser: Parser,
        operands: Sequence[SSAValue],
        properties: dict[str, Attribute],
        regions: Sequence[Region] = (),
    ) -> Self:
        attributes, types = parser.parse_optional_attr_dict_with_keyword(), []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        op = cls.create(
            operands=operands, result_types=types, properties=properties, regions=regions
        )
        op.attributes.update(attributes.data if attributes else {})
        return op


@irdl_op_definition
class CallOp(OptionalResultsOp):
    """Runs an outlined kernel on tensors, until ``plan-build`` makes it a launch.

    With ``tied N``, the last N operands are the first values of the first N results. Only a loop
    kernel or a routine can have such results. It takes the other operands, and then all results.
    """

    name = "plan.call"
    sources = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    tied = opt_prop_def(IndexAttr)
    outputs = var_result_def()
    traits = traits_def(_EffectsOfCallee())

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.sources[: len(self.sources) - (self.tied.int if self.tied else 0)]

    @property
    def initial(self) -> Sequence[SSAValue]:
        """The first values of the first results."""
        return self.sources[len(self.inputs) :]

    def verify_(self) -> None:
        if self.tied:
            most = min(len(self.sources), len(self.outputs))
            require(0 <= self.tied.int <= most, f"it can tie up to {most}, got {self.tied.int}")
            kernel = find_symbol(self, self.callee)
            can_tie = is_loop_kernel(kernel) or tied_results(kernel) == self.tied.int
            require(can_tie, f"{self.callee} must be a loop kernel, to have tied results")
            for first, result in zip(self.initial, self.outputs, strict=False):
                require_same_layout(first, result)
        require_fit(self, self.callee, self.inputs, self.outputs)


def require_fit(
    op: Operation, callee: SymbolRefAttr, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
) -> None:
    kernel = find_symbol(op, callee)
    require(kernel is not None, f"there is no kernel {callee}")
    if isinstance(kernel, te.KernelOp | OutlinedOp):
        block = kernel.body.block
        for role, given, wanted in (
            ("takes", inputs, block.args[: len(block.args) - tied_results(kernel)]),
            ("gives", outputs, yielded(block)),
        ):
            if list(map(layout_of, given)) != list(map(layout_of, wanted)):
                raise VerifyException(
                    f"{callee} {role} {_describe(wanted)}, got {_describe(given)}"
                )
    elif is_loop_kernel(kernel):
        taken, values = _argument_layouts(kernel), [*inputs, *outputs]
        if list(map(_signless, taken)) != [_signless(layout_of(x)) for x in values]:
            listed = ", ".join(describe_type(*layout) for layout in taken)
            raise VerifyException(f"{callee} takes ({listed}), got {_describe(values)}")


def _argument_layouts(kernel: FuncOp) -> list[tuple[Shape, DType]]:
    name, layouts = f"@{kernel.sym_name.data}", []
    require(kernel.body.blocks, f"{name} must have a body")
    require(not kernel.function_type.outputs.data, f"{name} must have no results")
    for number, type in enumerate(kernel.function_type.inputs):
        if not isinstance(type, MemRefType) or not isinstance(type.layout, NoneAttr):
            raise VerifyException(f"{name} must take memrefs with the identity layout, got {type}")
        shape, sizes = argument_shape(kernel, number), type.get_shape()
        pairs = zip(sizes, shape, strict=False)
        fits = len(shape) == len(sizes) and all(a in (b, DYNAMIC_INDEX) for a, b in pairs)
        require(fits and DYNAMIC_INDEX not in shape, f"{name} needs an {SHAPE} that fits {type}")
        layouts.append((shape, element_dtype(type)))
    return layouts


def _signless(layout: tuple[Shape, DType]) -> tuple[Shape, str]:
    """``arith`` has no unsigned types."""
    return layout[0], layout[1].name.removeprefix("u")


def _describe(values: Sequence[SSAValue]) -> str:
    return f"({', '.join(describe_type(*layout_of(value)) for value in values)})"
