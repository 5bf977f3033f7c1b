"""The function that a module runs, and the attributes that give its signature."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    ShapedType,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..core.index import Index, symbol
from ..core.index_syntax import symbol_name
from ..core.shapes import Shape
from ..errors import InvalidModelError
from ..runtime.signature import Signature, TensorSpec
from . import upstream
from .common.array_syntax import DataAttr
from .common.arrays import Array
from .common.diagnostics import place_of
from .common.syntax import IndicesAttr
from .common.types import decode_type
from .nn.regions import yielded

NAME, DEFAULT, GUARDS, STATE = "nn.name", "nn.default", "nn.guards", "nn.state"
SHAPE = "nn.shape"
"""An argument's whole shape, where its type has a ``?`` without a name."""

UPSTREAM_DIALECTS = frozenset((*upstream.DIALECTS, "func", "ub"))
"""Those that ``upstream-to-nn`` takes."""

MEMREFS = "nn.memrefs"
"""On a function whose written inputs were memrefs, which even the interpreter writes."""

Entries = dict[str, Attribute]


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


def is_upstream(function: func.FuncOp) -> bool:
    """Whether it needs ``upstream-to-nn`` to become a graph."""
    if len(function.body.blocks) > 1 or not all(map(_is_graph_type, function.function_type.inputs)):
        return True
    pending = list(function.body.block.ops)[:-1]
    for op in pending:
        if op.name.partition(".")[0] in UPSTREAM_DIALECTS:
            return True
        if op.name in ("nn.if", "nn.loop"):
            pending += (inner for region in op.regions for inner in region.block.ops)
    return False


def _is_graph_type(type: Attribute) -> bool:
    try:
        return isinstance(type, TensorType) and bool(decode_type(type))
    except VerifyException:
        return False


def guards_of(op: Operation) -> tuple[Index, ...]:
    guards = op.attributes.get(GUARDS)
    return guards.data if isinstance(guards, IndicesAttr) else ()


def add_guards(op: Operation, guards: Sequence[Index]) -> None:
    if guards:
        op.attributes[GUARDS] = IndicesAttr(tuple(dict.fromkeys([*guards_of(op), *guards])))


def entries_of(attributes: ArrayAttr[DictionaryAttr] | None, n: int) -> Mapping[str, Attribute]:
    return attributes.data[n].data if attributes and n < len(attributes) else {}


def _name(entries: Mapping[str, Attribute], fallback: str) -> str:
    name = entries.get(NAME)
    return name.data if isinstance(name, StringAttr) else fallback


def input_name(function: func.FuncOp, number: int) -> str:
    if isinstance(name := entries_of(function.arg_attrs, number).get(NAME), StringAttr):
        return name.data
    hint = function.args[number].name_hint
    unique = [arg.name_hint for arg in function.args].count(hint) == 1
    return hint if hint and unique else f"arg{number}"


def input_shape(function: func.FuncOp, number: int) -> Shape:
    """Of an argument of any type. Axis 1 of ``%x``, if it is open and unnamed, is ``x_dim1``."""
    type, name = function.args[number].type, input_name(function, number)
    sizes = type.get_shape() if isinstance(type, ShapedType) else ()
    if isinstance(given := entries_of(function.arg_attrs, number).get(SHAPE), IndicesAttr):
        pairs = zip(sizes, given.data, strict=False)
        if len(sizes) != len(given.data) or any(a not in (b, DYNAMIC_INDEX) for a, b in pairs):
            raise InvalidModelError(
                f"{place_of(function)}: input '{name}': {given} does not fit {type}"
            )
        return given.data
    if _is_graph_type(type):
        return decode_type(type)[0]
    return tuple(
        symbol(symbol_name(f"{name}_dim{axis}")) if size == DYNAMIC_INDEX else size
        for axis, size in enumerate(sizes)
    )


def input_default(function: func.FuncOp, number: int) -> DataAttr | None:
    default = entries_of(function.arg_attrs, number).get(DEFAULT)
    return default if isinstance(default, DataAttr) else None


def output_name(function: func.FuncOp, number: int) -> str:
    return _name(entries_of(function.res_attrs, number), f"out{number}")


def output_names(function: func.FuncOp) -> list[str]:
    """Without those of the state."""
    numbers = range(len(function.function_type.outputs))
    attributes = function.res_attrs
    return [output_name(function, n) for n in numbers if STATE not in entries_of(attributes, n)]


def takes_memrefs(function: func.FuncOp) -> bool:
    """Or did, before they became tensors."""
    return MEMREFS in function.attributes or any(x.type.name == "memref" for x in function.args)


def function_signature(function: func.FuncOp) -> Signature:
    block = function.body.block
    inputs = []
    for number, argument in enumerate(block.args):
        if STATE in entries_of(function.arg_attrs, number):
            continue
        default = input_default(function, number)
        data = default.data.read().copy() if default else None
        inputs.append(TensorSpec(input_name(function, number), *decode_type(argument.type), data))
    outputs = [
        TensorSpec(output_name(function, number), *decode_type(value.type))
        for number, value in enumerate(yielded(block))
        if STATE not in entries_of(function.res_attrs, number)
    ]
    return Signature(tuple(inputs), tuple(outputs), guards_of(function))


def attributes_of(function: func.FuncOp) -> tuple[list[Entries], list[Entries]]:
    """The attributes of each argument and result. Each has its name, so that it may be moved."""
    block = function.body.block
    arguments = [dict(entries_of(function.arg_attrs, n)) for n in range(len(block.args))]
    results = [dict(entries_of(function.res_attrs, n)) for n in range(len(yielded(block)))]
    for side, name_of in ((arguments, input_name), (results, output_name)):
        for number, entry in enumerate(side):
            if NAME not in entry:
                entry[NAME] = StringAttr(name_of(function, number))
    return arguments, results


def set_signature(
    function: func.FuncOp,
    arguments: Sequence[Entries],
    results: Sequence[Entries],
    values: Sequence[SSAValue],
) -> None:
    end = function.body.block.last_op
    assert end is not None
    end.operands = list(values)
    function.arg_attrs = ArrayAttr(map(DictionaryAttr, arguments)) if arguments else None
    function.res_attrs = ArrayAttr(map(DictionaryAttr, results)) if results else None
    function.update_function_type()


def add_outputs(function: func.FuncOp, outputs: Mapping[str, SSAValue]) -> None:
    """After the other outputs, and before the results that are state."""
    arguments, results = attributes_of(function)
    values, place = list(yielded(function.body.block)), sum(STATE not in x for x in results)
    results[place:place] = [{NAME: StringAttr(name)} for name in outputs]
    values[place:place] = outputs.values()
    set_signature(function, arguments, results, values)
