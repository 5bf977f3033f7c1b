"""Calls a function whose arguments only upstream's dialects know, such as memrefs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.func import FuncOp

from ....errors import InputError
from ....runtime.signature import Signature, TensorSpec
from ....runtime.written_inputs import WRITTEN, destinations
from ...entry import (
    STATE,
    entries_of,
    guards_of,
    input_default,
    input_name,
    input_shape,
    output_name,
)
from ..core import Interpreter
from .control import run_function
from .shaped import Array, as_allocation
from .values import element_dtype


def signature_of(main: FuncOp, feeds: Mapping[str, Any]) -> Signature:
    """Each memref that can be written is also a hidden output. Outputs' shapes are left open."""
    inputs, written = [], []
    for number, argument in enumerate(main.args):
        if STATE not in entries_of(main.arg_attrs, number):
            name, default = input_name(main, number), input_default(main, number)
            data = default.data.read() if default else None
            spec = TensorSpec(name, input_shape(main, number), element_dtype(argument.type), data)
            inputs.append(spec)
            hidden = replace(spec, name=WRITTEN + name)
            if isinstance(argument.type, MemRefType) and _is_writable(spec, hidden, feeds):
                written.append(hidden)
    outputs = [
        TensorSpec(output_name(main, number), (), element_dtype(type), is_ranked=False)
        for number, type in enumerate(main.function_type.outputs)
        if STATE not in entries_of(main.res_attrs, number)
    ]
    return Signature(tuple(inputs), (*outputs, *written), guards_of(main))


def _is_writable(spec: TensorSpec, written: TensorSpec, feeds: Mapping[str, Any]) -> bool:
    try:
        return isinstance(feeds, Mapping) and bool(
            destinations(Signature((spec,), (written,)), feeds)
        )
    except InputError:
        return False


def own_memory(signature: Signature, inputs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    """The arguments, and those of them that are hidden outputs. The inputs cannot be changed."""
    outputs, arguments, written = {x.name for x in signature.outputs}, [], []
    for spec, x in zip(signature.inputs, inputs, strict=True):
        if WRITTEN + spec.name in outputs:
            written.append(x := x.copy())
        else:
            (x := x.view()).flags.writeable = False
        arguments.append(as_allocation(x))
    return arguments, written


def run_loop_kernel(run: Interpreter, kernel: FuncOp, buffers: Sequence[Array]) -> None:
    """Its integers are signless, whatever the buffers' are."""
    pairs = zip(buffers, kernel.function_type.inputs, strict=True)
    run_function(run, kernel, [as_allocation(x).view(element_dtype(type)) for x, type in pairs])
