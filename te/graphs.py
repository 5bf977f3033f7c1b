"""Puts expressions into graphs of ``nn``, where the compiler treats them as it treats a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ..core.index import as_atom, free_names
from ..dialects import nn
from ..dialects.common.syntax import node_location
from ..dialects.common.types import tensor_type
from ..dialects.entry import make_main
from ..dialects.settings import record_version
from ..dialects.te import terms
from ..dialects.te.compute import Values, emit_stages
from ..dialects.te.stage_graph import Stage
from ..errors import InvalidModelError
from .checks import with_checks
from .tensors import Operation, Tensor, in_order, placeholder, require_tensors
from .variables import public_shape

Emit = Callable[[nn.Graph, Sequence[Operation], Values], None]
"""Adds to a graph what computes these operations, which are in order, and notes their values."""


def placeholders_of(outputs: Tensor | Sequence[Tensor]) -> list[Tensor]:
    """The inputs that these tensors are computed from, in the order of their first use."""
    ops = in_order(x.op for x in require_tensors(outputs, "placeholders_of"))
    return [op.outputs[0] for op in ops if op.is_placeholder]


def checked_stage(graph: nn.Graph, op: Operation, *, check_all: bool = False) -> Stage:
    """The expressions of ``op``, made safe to run. The graph takes on their guards."""
    shape = op.stage.shape
    totals = terms.reductions(*op.expressions)
    guards = [*op.guards, *shape, *(extent for total in totals for _, extent in total.axes)]
    expressions: list[terms.Term] = []
    for expression in op.expressions:
        if 0 in shape:
            expression = terms.constant(0, expression.dtype)
        safe, needed = with_checks(expression, everywhere=check_all)
        expressions.append(safe)
        guards += needed
    for guard in guards:
        graph.assume(guard)
    return Stage(op.stage.results, tuple(expressions))


def locate(graph: nn.Graph, op: Operation) -> None:
    """So that errors and profiles name the tensor."""
    graph.location = node_location(op.name)


def emit_expressions(
    graph: nn.Graph, ops: Sequence[Operation], values: Values, *, check_all: bool = False
) -> None:
    for op in ops:
        locate(graph, op)
        emit_operation(graph, op, values, check_all=check_all)


def emit_operation(
    graph: nn.Graph, op: Operation, values: Values, *, check_all: bool = False
) -> None:
    if op.expressions:
        emit_stages(graph, [checked_stage(graph, op, check_all=check_all)], values)
    else:
        op.emit(graph, values, check_all=check_all)


def _emit_from(graph: nn.Graph, outputs: Sequence[Tensor], values: Values, emit: Emit) -> None:
    ops = in_order(x.op for x in outputs)
    for op in ops:
        if op.data is not None:
            values[op.outputs[0].node] = graph.constant(op.data)
        elif op.is_placeholder and op.outputs[0].node not in values:
            raise InvalidModelError(f"{op.outputs[0]!r} is read, but it is not one of the inputs")
    emit(graph, [op for op in ops if not op.is_input], values)


def distinct_names(wanted: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for stem in wanted:
        candidates = (f"{stem}_{n}" if n else stem for n in range(len(wanted) + 1))
        names[next(name for name in candidates if name not in names)] = None
    return list(names)


def bare_dimensions(tensors: Sequence[terms.TensorRef]) -> set[str]:
    """Those that a call can read off the shapes."""
    atoms = (as_atom(extent) for tensor in tensors for extent in tensor.shape)
    return {atom.text for atom in atoms if atom and atom.is_name}


def symbolic_dimensions(
    outputs: Sequence[Tensor], arguments: Sequence[terms.TensorRef]
) -> set[str]:
    names = free_names(*(extent for x in arguments for extent in x.shape))
    return names.union(*(op.symbolic_dimensions for op in in_order(x.op for x in outputs)))


def make_module(
    inputs: Mapping[str, tuple[Tensor, terms.TensorRef]],
    outputs: Mapping[str, tuple[Tensor, terms.TensorRef]],
    emit: Emit,
) -> ModuleOp:
    """Each argument is a tensor, and the shape and type in which the caller holds it."""
    block = Block(arg_types=[tensor_type(held.shape, held.dtype) for _, held in inputs.values()])
    graph = nn.Graph(block.add_op)
    pairs = zip(inputs.values(), block.args, strict=True)
    values: Values = {x.node: graph(value).reshape(x.node.shape) for (x, _), value in pairs}
    _emit_from(graph, [x for x, _ in outputs.values()], values, emit)
    results = [
        (name, values[x.node].reshape(held.shape).value) for name, (x, held) in outputs.items()
    ]
    module = ModuleOp([make_main(block, list(inputs), results, graph.guards)])
    record_version(module)
    return module


def to_module(inputs: Sequence[Tensor], outputs: Tensor | Sequence[Tensor]) -> ModuleOp:
    """A module that computes ``outputs``, for ``lamina.compile``, ``interpret`` or ``grad``."""
    given, wanted = (require_tensors(x, "to_module") for x in (inputs, outputs))
    for tensor in given:
        if not tensor.op.is_placeholder:
            raise InvalidModelError(f"to_module: the input {tensor!r} is not a placeholder")
    nodes = [x.node for x in given]
    if unknown := symbolic_dimensions(wanted, nodes) - bare_dimensions(nodes):
        raise InvalidModelError(
            f"to_module: the symbolic dimension '{min(unknown)}' is the extent of no input's axis"
        )
    names = distinct_names([x.name for x in given + wanted])
    arguments = [(name, (x, x.node)) for name, x in zip(names, given + wanted, strict=True)]
    return make_module(
        dict(arguments[: len(given)]), dict(arguments[len(given) :]), emit_expressions
    )


def on_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of ``te`` tensors one of ``nn.Tensor``s, such as a ``decompose`` method."""

    @wraps(function)
    def rule(*args: Any, **kwargs: Any) -> Any:
        values: Values = {}

        def stand_in(x: Any) -> Any:
            if isinstance(x, list):
                return list(map(stand_in, x))
            if not isinstance(x, nn.Tensor):
                return x
            tensor = placeholder(public_shape(x.shape), x.dtype, f"input{len(values)}")
            values[tensor.node] = x
            return tensor

        given = function(*map(stand_in, args), **{k: stand_in(x) for k, x in kwargs.items()})
        place = getattr(function, "__name__", "the expression")
        outputs = require_tensors(given, f"the result of {place}")
        if not values:
            raise InvalidModelError(f"{place}: an operator needs a tensor among its inputs")
        graph = next(iter(values.values())).graph
        _emit_from(graph, outputs, values, _emit_in_place)
        results = tuple(values[x.node] for x in outputs)
        return results[0] if isinstance(given, Tensor) else results

    return rule


def emit_constant(graph: nn.Graph, tensor: Tensor) -> nn.Tensor:
    """A tensor that reads no placeholder, as a value of the graph."""
    values: Values = {}
    _emit_from(graph, [tensor], values, _emit_in_place)
    return values[tensor.node]


def _emit_in_place(graph: nn.Graph, ops: Sequence[Operation], values: Values) -> None:
    """With the location of the node that they define."""
    for op in ops:
        emit_operation(graph, op, values)
