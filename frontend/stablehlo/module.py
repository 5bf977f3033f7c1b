"""Converts the main function, operation by operation."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    ModuleOp,
    SymbolRefAttr,
    TensorType,
    TupleType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ...core.limits import MAX_NODES
from ...dialects import nn
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import require
from ...dialects.common.types import describe, element_dtype, tensor_type
from ...dialects.entry import input_name, main_function, make_main, output_name
from ...dialects.settings import record_version
from ...errors import InputError, InvalidModelError, UnsupportedError
from ...passes.nn.rewriting import erase_unused
from . import contractions, control, elementwise, indexing, movement, reductions, windows
from .dimensions import argument_shapes
from .node import HloGraph, Node, plain

RULES = {
    name: rule
    for module in (contractions, control, elementwise, indexing, movement, reductions, windows)
    for name, rule in module.rule.items()
}

_MAX_DEPTH = 64
"""Of calls and regions inside each other."""


class _PlacedError(Exception):
    """Carries an error out through the operations around the one that it names."""


def convert_module(module: ModuleOp) -> None:
    main = main_function(module)
    functions = {x.sym_name.data: x for x in module.ops if isinstance(x, FuncOp) and x.body.blocks}
    _require_supported(main, functions)
    body = Block()
    graph = HloGraph(body.add_op)
    for argument, shape in zip(main.args, argument_shapes(main, functions, graph), strict=True):
        body.insert_arg(tensor_type(shape, element_dtype(argument.type)), len(body.args))
    try:
        results = _Converter(graph, functions).run(main.body, list(map(graph, body.args)))
    except _PlacedError as error:
        raise error.args[0] from None
    inputs = [input_name(main, number) for number in range(len(main.args))]
    outputs = [(output_name(main, n), x.value) for n, x in enumerate(_flattened(results))]
    new = make_main(body, inputs, outputs, graph.guards)
    new.location = main.location
    erase_unused(op for op in new.walk() if isinstance(op, nn.ValueOp))
    Rewriter.replace_op(main, new)
    for function in functions.values():
        if function is not main:
            Rewriter.erase_op(function)
    record_version(module)


def _flattened(values: Sequence[Any]) -> Iterator[nn.Tensor]:
    for value in values:
        yield from _flattened(value) if isinstance(value, tuple) else [value]


def _key(op: Operation) -> str:
    if op.name == "stablehlo.custom_call":
        return f"@{plain(op.properties['call_target_name'])}"
    return op.name.removeprefix("stablehlo.")


def _callees(op: Operation) -> Iterator[str]:
    if _key(op) == "composite" and plain(op.properties["name"]) in control.NAMED:
        return
    for value in op.properties.values():
        symbols = value.data if isinstance(value, ArrayAttr) else [value]
        yield from (x.string_value() for x in symbols if isinstance(x, SymbolRefAttr))


def _why_unsupported(type: Attribute) -> str | None:
    if isinstance(type, TupleType):
        return next(filter(None, map(_why_unsupported, type.types)), None)
    try:
        require(isinstance(type, TensorType), "")
        element_dtype(type)
    except VerifyException:
        return f"the type {getattr(type, 'element_type', type)} is not supported"
    return None


def _require_supported(main: FuncOp, functions: dict[str, FuncOp]) -> None:
    """Lists each reason once, with the first place that has it."""
    places, reached = dict[str, str](), [main]
    for argument in main.args:
        reason = "an argument cannot be a tuple" if isinstance(argument.type, TupleType) else None
        if reason := reason or _why_unsupported(argument.type):
            places.setdefault(reason, place_of(main))
    for function in reached:
        for op in function.body.walk():
            is_known = _key(op) in RULES or op.name in ("func.return", "stablehlo.return")
            if not is_known and not isinstance(op, nn.ValueOp):
                name = f"the custom call {_key(op)}" if _key(op)[0] == "@" else op.name
                places.setdefault(f"{name} is not supported", place_of(op))
            for reason in filter(None, map(_why_unsupported, op.result_types)):
                places.setdefault(reason, place_of(op))
            for name in _callees(op):
                if name not in functions:
                    places.setdefault(f"@{name} has no body in this module", place_of(op))
                elif functions[name] not in reached:
                    reached.append(functions[name])
    if lines := [f"{place}: {reason}" for reason, place in places.items()]:
        heading = [f"{len(lines)} parts of the model are not supported:"] * (len(lines) > 1)
        raise UnsupportedError("\n  ".join(heading + lines))


class _Converter:
    def __init__(self, graph: HloGraph, functions: dict[str, FuncOp]) -> None:
        self.graph, self.functions, self.count = graph, functions, 0
        self.values = ChainMap[SSAValue, Any]()

    def region_of(self, callee: Attribute) -> Region:
        if not isinstance(callee, SymbolRefAttr):
            raise VerifyException(f"{callee} is not the name of a function")
        return self.functions[callee.string_value()].body

    def run(
        self,
        body: Region | Attribute,
        arguments: Sequence[Any],
        *,
        wanted: Sequence[SSAValue] = (),
        is_scalar: bool = False,
    ) -> list[Any]:
        blocks = (body if isinstance(body, Region) else self.region_of(body)).blocks
        require(len(blocks) == 1, "a function must have one block")
        (block,), outside, location = blocks, self.values, self.graph.location
        require(len(block.args) == len(arguments), f"its region must take {len(arguments)} values")
        if len(outside.maps) > _MAX_DEPTH:
            raise UnsupportedError(f"calls and regions nest more than {_MAX_DEPTH} deep")
        self.values = outside.new_child(dict(zip(block.args, arguments, strict=True)))
        try:
            *ops, end = block.ops
            for op in ops:
                self.convert(op, is_scalar)
            return [self.values[x] for x in wanted or end.operands]
        finally:
            self.values, self.graph.location = outside, location

    def convert(self, op: Operation, is_scalar: bool) -> None:
        self.count += 1
        self.graph.location = op.location
        try:
            if self.count > MAX_NODES:
                raise UnsupportedError(f"inlined, the calls make over {MAX_NODES:,} operations")
            results = self.results(op, [self.values[x] for x in op.operands], is_scalar)
            require(len(results) == len(op.results), f"it must have {len(results)} results")
            for old, new in zip(op.results, results, strict=True):
                self.values[old] = new if is_scalar else _declared(new, old.type)
        except (InputError, UnsupportedError, VerifyException) as error:
            kind = UnsupportedError if isinstance(error, UnsupportedError) else InvalidModelError
            raise _PlacedError(kind(f"{place_of(op)}: {error}")) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # The rules trust axis numbers and lengths, which the specification constrains.
            message = f"{place_of(op)}: its operands and attributes do not fit together"
            raise _PlacedError(InvalidModelError(f"{message} ({error})")) from None

    def results(self, op: Operation, operands: Sequence[Any], is_scalar: bool) -> list[Any]:
        if isinstance(op, nn.ValueOp):
            values = {old: new.value for old, new in zip(op.operands, operands, strict=True)}
            self.graph.insert(copy := op.clone(values))
            copy.verify_()
            return [self.graph(copy.result)]
        run, apply = partial(self.run, is_scalar=is_scalar), partial(self.run, is_scalar=True)
        made = RULES[_key(op)](Node(op, self.graph, run, apply, self.region_of), *operands)
        return made if isinstance(made, list) else [made]


def _declared(x: Any, type: Attribute) -> Any:
    """``x``, if it has that type. Where the type has a number, so does the result."""
    if not isinstance(type, TensorType):
        return x
    sizes = type.get_shape()
    fits = x.dtype == element_dtype(type) and x.rank == len(sizes)
    require(fits, f"it gives {describe(x.value)}, and not {type}")
    pairs = zip(x.shape, sizes, strict=True)
    return x.assume_shape([own if size == DYNAMIC_INDEX else size for own, size in pairs])
