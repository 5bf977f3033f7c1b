"""The constants that a model's file named, and how one becomes an input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, get_args

from xdsl.dialects import func
from xdsl.dialects.builtin import NameLoc, StringAttr
from xdsl.ir import Attribute, BlockArgument, Operation

from .common.syntax import node_location
from .entry import DEFAULT, NAME, STATE, Entries, attributes_of, set_signature
from .nn import ConstantOp
from .nn.regions import yielded

TRAINABLE = "nn.trainable"
"""Marks the inputs that ``nn-autodiff`` differentiates by, unless it is given names."""

Role = Literal["weight", "parameter", "frozen"]
"""The source says that a parameter is trained, and that a frozen one is not. Of a weight it says
nothing."""
_ROLES: Mapping[Attribute, Role] = {node_location(role): role for role in get_args(Role)}


def weight_location(name: str, role: Role = "weight") -> NameLoc:
    """``loc("fc.bias"("weight"))``. An attribute would keep CSE from merging equal weights."""
    return NameLoc(StringAttr(name), node_location(role))


def role_of(op: Operation) -> Role | None:
    at = op.location
    return (
        _ROLES.get(at.location) if isinstance(op, ConstantOp) and isinstance(at, NameLoc) else None
    )


def is_expression_number(op: ConstantOp) -> bool:
    """ONNX's exporters store the numbers in formulas as scalar weights."""
    return role_of(op) == "weight" and not op.shape


def weights_of(function: func.FuncOp) -> dict[str, ConstantOp]:
    """By name, in their order. Rewrites may fold any of them, so ask before those run."""
    return {
        at.desc.data: op
        for op in function.body.block.ops
        if isinstance(op, ConstantOp) and isinstance(at := op.location, NameLoc) and role_of(op)
    }


def make_inputs(function: func.FuncOp, constants: Mapping[str, ConstantOp]) -> list[BlockArgument]:
    """Replaces each constant by an input of that name, whose default is the constant's value."""
    block, (arguments, results) = function.body.block, attributes_of(function)
    first, made = sum(STATE not in entries for entries in arguments), []
    for number, (name, constant) in enumerate(constants.items(), first):
        is_whole = constant.value.data.shape == constant.shape  # A splat has just one number.
        default: Entries = {DEFAULT: constant.value} if is_whole else {}
        arguments.insert(number, {NAME: StringAttr(name), **default})
        made.append(block.insert_arg(constant.result.type, number))
        constant.result.replace_all_uses_with(made[-1])
        block.detach_op(constant)
    set_signature(function, arguments, results, yielded(block))
    return made


@contextmanager
def as_inputs(function: func.FuncOp, constants: Mapping[str, ConstantOp]) -> Iterator[None]:
    """Makes the constants inputs for a while, so that no rewrite folds them."""
    block, made = function.body.block, make_inputs(function, constants)
    yield
    arguments, results = attributes_of(function)
    for argument, constant in reversed(list(zip(made, constants.values(), strict=True))):
        assert block.first_op is not None
        block.insert_op_before(constant, block.first_op)
        argument.replace_all_uses_with(constant.result)
        del arguments[argument.index]
        block.erase_arg(argument)
    set_signature(function, arguments, results, yielded(block))
