"""The function that a schedule and a list of arguments make."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr

from ..core.dtypes import BOOL
from ..core.index import product
from ..core.shapes import format_shape
from ..dialects.entry import main_function
from ..errors import InvalidModelError
from .buffers import Buffer
from .graphs import Emit, bare_dimensions, distinct_names, make_module, symbolic_dimensions
from .scheduling.schedule import Schedule
from .tensors import Tensor, placeholder
from .variables import Var

ARGUMENTS, EXTENTS = "te.arguments", "te.extents"
"""Of the function: the names of its arguments in the caller's order, and of the inputs that only
carry a symbolic dimension. Such an input is an empty tensor of shape ``[dimension, 0]``."""


def outputs_among(args: Sequence[Any], schedule: Schedule) -> list[Tensor]:
    for number, argument in enumerate(args):
        if not isinstance(argument, Tensor | Var):
            raise InvalidModelError(f"args[{number}] must be a te tensor or var, got {argument!r}")
        if isinstance(argument, Tensor) and any(argument is other for other in args[:number]):
            raise InvalidModelError(f"args has {argument!r} twice")
    outputs = [x for x in args if isinstance(x, Tensor) and not x.op.is_placeholder]
    for op in schedule.outputs:
        if not any(tensor.op is op for tensor in outputs):
            raise InvalidModelError(f"args must have the schedule's output {op.outputs[0]!r}")
    for tensor in outputs:
        schedule[tensor]  # Refuses one that the schedule does not compute.
    return outputs


def function_module(
    name: str, args: Sequence[Any], outputs: Sequence[Tensor], binds: Any, emit: Emit
) -> ModuleOp:
    binds = _checked_binds(binds, args)
    held = {x: binds.get(x, x.node) for x in args if isinstance(x, Tensor)}
    given = list(dict.fromkeys(x.name for x in args if isinstance(x, Var)))
    known = bare_dimensions([held[x] for x in held if x not in outputs])
    needed = symbolic_dimensions(outputs, list(held.values()))
    if unknown := needed - bare_dimensions(list(held.values())) - set(given):
        raise InvalidModelError(
            f"{name}: the symbolic dimension '{min(unknown)}' is the extent of no argument's axis: "
            "add its te.var to args or shape_params"
        )
    extents = given + sorted(needed - known - set(given))
    names = distinct_names([*extents, *(x.name for x in held.values())])
    named = dict(zip(held, names[len(extents) :], strict=True))
    carriers = {x: placeholder((Var(x), 0), BOOL, x) for x in extents}
    module = make_module(
        {named[x]: (x, held[x]) for x in held if x not in outputs}
        | {key: (x, x.node) for key, x in carriers.items()},
        {named[x]: (x, held[x]) for x in outputs},
        emit,
    )
    main = main_function(module)
    main.sym_name = StringAttr(name)
    order = [x.name if isinstance(x, Var) else named[x] for x in args]
    main.attributes[ARGUMENTS] = ArrayAttr(map(StringAttr, order))
    main.attributes[EXTENTS] = ArrayAttr(map(StringAttr, extents))
    return module


def listed_names(module: ModuleOp, key: str) -> list[str] | None:
    names = main_function(module).attributes.get(key)
    if not isinstance(names, ArrayAttr):
        return None
    return [name.data for name in names.data if isinstance(name, StringAttr)]


def _checked_binds(binds: Any, args: Sequence[Any]) -> Mapping[Tensor, Buffer]:
    if not isinstance(binds := binds or {}, Mapping):
        raise InvalidModelError(f"binds must map tensors to buffers, got {binds!r}")
    for tensor, buffer in binds.items():
        if not (isinstance(tensor, Tensor) and any(tensor is x for x in args)):
            raise InvalidModelError(f"binds: {tensor!r} is not one of the arguments")
        if not isinstance(buffer, Buffer):
            raise InvalidModelError(f"binds: {tensor!r} needs a te.decl_buffer, got {buffer!r}")
        if (product(buffer.shape), buffer.dtype) != (product(tensor.node.shape), tensor.dtype):
            raise InvalidModelError(
                f"binds: {tensor!r} does not fit '{buffer.name}', which is {buffer.dtype} of shape "
                f"{format_shape(buffer.shape)}"
            )
    return binds
