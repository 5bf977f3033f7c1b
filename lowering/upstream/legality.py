"""Refuses what neither a graph nor a loop kernel can do, at the operation that asks for it."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import element_dtype, is_tensor
from ...dialects.entry import UPSTREAM_DIALECTS, input_name
from ...errors import UnsupportedError
from .operations import SIGN_CAST, Functions, callee_name, element_of, reached

_UNRANKED = builtin.UnrankedMemRefType | builtin.UnrankedTensorType
_IN_LOOPS = ("nn.bind_dim", "plan.inline", SIGN_CAST)


def require_supported(main: FuncOp, functions: Functions) -> None:
    for number, argument in enumerate(main.args):
        if reason := _why_no_argument(argument.type):
            name = input_name(main, number)
            raise UnsupportedError(f"{place_of(main)}: input '{name}': {reason}")
    for op in reached([main], functions):
        if reason := next(_faults(op, functions), None):
            raise UnsupportedError(f"{place_of(op)}: {reason}")


def is_graph_operation(op: Operation) -> bool:
    """Whether it is of ``nn``, or of any other dialect that works on whole tensors."""
    values = (*op.operands, *op.results)
    is_foreign = op.dialect_name() not in UPSTREAM_DIALECTS and op.name not in _IN_LOOPS
    return is_foreign and bool(values) and all(map(is_tensor, values))


def _faults(op: Operation, functions: Functions) -> Iterator[str]:
    dialect = op.dialect_name()
    if isinstance(op, builtin.UnregisteredOp):
        yield f"'{op.op_name.data}' is not an operation that Lamina knows"
    if op.name == SIGN_CAST and not _changes_only_sign(op):
        yield "it can only make an integer signed, unsigned or signless"
    is_known = dialect in (*UPSTREAM_DIALECTS, "nn", "te") or op.name in _IN_LOOPS
    if not is_known and not is_graph_operation(op):
        yield f"the dialect '{dialect}' cannot be compiled"
    if (name := callee_name(op)) and not (name in functions and functions[name].body.blocks):
        yield f"@{name} has no body, and an external function cannot be called"
    if op.name in ("func.call_indirect", "func.constant"):
        yield "a function cannot be a value"
    values: list[SSAValue] = [x for r in op.regions for block in r.blocks for x in block.args]
    yield from filter(None, (_why_unsupported(x.type) for x in (*op.results, *values)))


def _changes_only_sign(op: Operation) -> bool:
    match (*op.operand_types, *op.result_types):
        case builtin.IntegerType() as a, builtin.IntegerType() as b:
            return len(op.results) == 1 and a.bitwidth == b.bitwidth
        case _:
            return False


def _why_unsupported(type: Attribute) -> str | None:
    if isinstance(type, _UNRANKED):
        return f"the type {type} is not supported: it must have a rank"
    element = element_of(element_of(type))
    try:
        element_dtype(element)
    except VerifyException:
        hint = ": an integer has 1, 8, 16, 32 or 64 bits" * isinstance(element, builtin.IntegerType)
        return f"the type {type} is not supported{hint}"
    return None


def _why_no_argument(type: Attribute) -> str | None:
    if isinstance(type, builtin.MemRefType) and not isinstance(type.layout, builtin.NoneAttr):
        return f"the type {type} is not supported: it must have the identity layout"
    if isinstance(element_of(type), builtin.VectorType):
        return f"the type {type} is not supported: its elements must be scalars"
    return _why_unsupported(type)
