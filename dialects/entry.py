"""The function that a module runs, and the attributes that give its signature."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ..errors import InvalidModelError
from ..runtime.index import Index
from ..runtime.signature import Signature, TensorSpec
from .array_syntax import DataAttr
from .arrays import Array
from .nn.regions import yielded
from .syntax import IndicesAttr
from .types import decode_type

NAME, DEFAULT, GUARDS = "nn.name", "nn.default", "nn.guards"


def make_main(
    body: Block,
    input_names: Sequence[str],
    outputs: Sequence[tuple[str, SSAValue]],
    guards: Sequence[Index] = (),
    defaults: Mapping[str, Array] | None = None,
) -> func.FuncOp:
    """Ends ``body`` with its outputs, and wraps it as ``@main``."""

    def named(name: str, default: Array | None = None) -> DictionaryAttr:
        entries: dict[str, Attribute] = {NAME: StringAttr(name)}
        return DictionaryAttr(entries | ({DEFAULT: DataAttr(default)} if default else {}))

    body.add_op(func.ReturnOp(*(value for _, value in outputs)))
    arguments = [named(name, (defaults or {}).get(name)) for name in input_names]
    main = func.FuncOp(
        "main",
        (body.arg_types, [value.type for _, value in outputs]),
        Region(body),
        arg_attrs=ArrayAttr(arguments) if arguments else None,
        res_attrs=ArrayAttr([named(name) for name, _ in outputs]) if outputs else None,
    )
    add_guards(main, guards)
    return main


def functions(module: ModuleOp) -> Iterator[func.FuncOp]:
    """The graphs of a module: its public functions."""
    for op in list(module.ops):
        if isinstance(op, func.FuncOp) and op.body.blocks and not is_private(op):
            yield op


def is_private(function: func.FuncOp) -> bool:
    return function.sym_visibility == StringAttr("private")


def main_function(module: ModuleOp) -> func.FuncOp:
    """``@main``, or the only function."""
    candidates = list(functions(module))
    mains = [f for f in candidates if f.sym_name.data == "main"] or candidates
    if len(mains) != 1:
        raise InvalidModelError(
            f"the module must have one function or one named @main, got {len(candidates)} others"
        )
    return mains[0]


def guards_of(op: Operation) -> tuple[Index, ...]:
    guards = op.attributes.get(GUARDS)
    return guards.data if isinstance(guards, IndicesAttr) else ()


def add_guards(op: Operation, guards: Sequence[Index]) -> None:
    if guards:
        op.attributes[GUARDS] = IndicesAttr(tuple(dict.fromkeys([*guards_of(op), *guards])))


def _entries(attributes: ArrayAttr[DictionaryAttr] | None, n: int) -> Mapping[str, Attribute]:
    return attributes.data[n].data if attributes and n < len(attributes) else {}


def _name(entries: Mapping[str, Attribute], fallback: str) -> str:
    name = entries.get(NAME)
    return name.data if isinstance(name, StringAttr) else fallback


def input_name(function: func.FuncOp, number: int) -> str:
    hint = function.body.block.args[number].name_hint
    unique = [arg.name_hint for arg in function.body.block.args].count(hint) == 1
    return _name(_entries(function.arg_attrs, number), hint if hint and unique else f"arg{number}")


def input_default(function: func.FuncOp, number: int) -> DataAttr | None:
    default = _entries(function.arg_attrs, number).get(DEFAULT)
    return default if isinstance(default, DataAttr) else None


def output_name(function: func.FuncOp, number: int) -> str:
    return _name(_entries(function.res_attrs, number), f"out{number}")


def function_signature(function: func.FuncOp) -> Signature:
    block = function.body.block
    inputs = []
    for number, argument in enumerate(block.args):
        default = input_default(function, number)
        data = default.data.read().copy() if default else None
        inputs.append(TensorSpec(input_name(function, number), *decode_type(argument.type), data))
    outputs = [
        TensorSpec(output_name(function, number), *decode_type(value.type))
        for number, value in enumerate(yielded(block))
    ]
    return Signature(tuple(inputs), tuple(outputs), guards_of(function))
