"""Calls a function whose arguments only upstream's dialects know, such as memrefs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.dialects.func import FuncOp

from ....core.index import symbol
from ....errors import InputError
from ....runtime.signature import Signature, TensorSpec
from ....runtime.written_inputs import WRITTEN, destinations
from ...common.syntax import IndicesAttr
from ...common.types import shape_of
from ...entry import guards_of, input_name, output_name
from ..core import Interpreter
from .control import run_function
from .shaped import as_allocation
from .values import element_dtype, static_shape


def signature_of(main: FuncOp, feeds: Mapping[str, Any]) -> Signature:
    """Each memref that can be written is also a hidden output. Outputs' shapes are left open."""
    inputs = []
    for number, argument in enumerate(main.args):
        name = input_name(main, number)
        if isinstance(getattr(argument.type, "encoding", None), IndicesAttr):
            shape = shape_of(argument)
        else:
            sizes = enumerate(static_shape(argument))
            shape = tuple(
                symbol(f"arg{number}_dim{k}") if n == DYNAMIC_INDEX else n for k, n in sizes
            )
        inputs.append(TensorSpec(name, shape, element_dtype(argument.type)))
    outputs = [
        TensorSpec(output_name(main, number), (), element_dtype(type), is_ranked=False)
        for number, type in enumerate(main.function_type.outputs)
    ]
    for spec, argument in zip(inputs, main.args, strict=True):
        written = replace(spec, name=WRITTEN + spec.name)
        if isinstance(argument.type, MemRefType) and _is_writable(spec, written, feeds):
            outputs.append(written)
    return Signature(tuple(inputs), tuple(outputs), guards_of(main))


def _is_writable(spec: TensorSpec, written: TensorSpec, feeds: Mapping[str, Any]) -> bool:
    try:
        return isinstance(feeds, Mapping) and bool(
            destinations(Signature((spec,), (written,)), feeds)
        )
    except InputError:
        return False


def run_main(
    run: Interpreter, main: FuncOp, signature: Signature, inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The outputs of ``signature_of``. The inputs stay as they are."""
    outputs, arguments, written = {x.name for x in signature.outputs}, [], []
    for spec, x in zip(signature.inputs, inputs, strict=True):
        if WRITTEN + spec.name in outputs:
            written.append(x := x.copy())
        else:
            (x := x.view()).flags.writeable = False
        arguments.append(as_allocation(x))
    return [*run_function(run, main, arguments), *written]


def run_loop_kernel(run: Interpreter, kernel: FuncOp, buffers: Sequence[np.ndarray]) -> None:
    """Its integers are signless, whatever the buffers' are."""
    pairs = zip(buffers, kernel.function_type.inputs, strict=True)
    run_function(run, kernel, [as_allocation(x).view(element_dtype(type)) for x, type in pairs])
