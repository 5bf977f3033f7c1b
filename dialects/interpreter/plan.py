"""The meaning of ``plan``. Views share memory as they do in a model, so a bad plan goes wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ...core.shapes import concrete
from ...errors import UnsupportedError
from .. import nn, plan, te
from ..common.diagnostics import place_of
from ..common.syntax import find_symbol
from ..common.types import dtype_of, is_tensor, shape_of
from ..state import first_value
from .core import UNWRITTEN, Interpreter, Rule, unwritten
from .te import run_kernel


def new_buffer(run: Interpreter, op: Operation) -> np.ndarray:
    shape, dtype = plan.layout_of(op.results[0])
    return unwritten(concrete(shape, run.symbols), dtype)


def variable(run: Interpreter, op: plan.VariableOp) -> np.ndarray:
    shape = concrete(plan.layout_of(op.buffer)[0])
    return np.array(first_value(op.initial, op.axes, shape), order="C")


def view(run: Interpreter, op: plan.ViewOp, source: np.ndarray) -> np.ndarray:
    shape, dtype = plan.layout_of(op.buffer)
    start, size = concrete((op.start, plan.bytes_of(op.buffer)), run.symbols)
    memory = source.reshape(-1).view(np.uint8)[start : start + size]
    return memory.view(dtype).reshape(concrete(shape, run.symbols))


def call(
    run: Interpreter, op: Operation, callee: SymbolRefAttr, inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    kernel = find_symbol(op, callee)
    if isinstance(kernel, plan.OutlinedOp):
        return run.block(kernel.body.block, inputs)
    if not isinstance(kernel, te.KernelOp):
        raise UnsupportedError(f"{place_of(op)}: cannot interpret {callee}: it is not a te.kernel")
    return run_kernel(run, kernel, inputs)


def call_on_tensors(run: Interpreter, op: plan.CallOp, *inputs: np.ndarray) -> list[np.ndarray]:
    if not plan.is_loop_kernel(kernel := find_symbol(op, op.callee)):
        return call(run, op, op.callee, inputs)
    read = len(op.inputs)
    outputs = [np.array(x, order="C") for x in inputs[read:]]
    for result in op.results[len(outputs) :]:
        outputs.append(unwritten(concrete(shape_of(result), run.symbols), dtype_of(result)))
    _run_loops(run, kernel, [*inputs[:read], *outputs])
    return outputs


def _run_loops(run: Interpreter, kernel: FuncOp, buffers: Sequence[np.ndarray]) -> None:
    from .upstream.entry import run_loop_kernel

    run_loop_kernel(run, kernel, buffers)


def launch(run: Interpreter, op: plan.KernelWorkOp, *buffers: np.ndarray) -> list[np.ndarray]:
    if plan.is_loop_kernel(kernel := find_symbol(op, op.callee)):
        _run_loops(run, kernel, buffers)
        return []
    inputs, outputs = buffers[: len(op.inputs)], buffers[len(op.inputs) :]
    inputs += outputs[: plan.tied_results(kernel)]
    if op.is_in_place or plan.tied_results(kernel):
        inputs = [array.copy() for array in inputs]
    for output in outputs:  # A real kernel may write before it has read everything.
        output.reshape(-1).view(np.uint8).fill(UNWRITTEN)
    for output, result in zip(outputs, call(run, op, op.callee, inputs), strict=True):
        store(output, result)
    return []


def store(destination: np.ndarray, value: np.ndarray) -> list[np.ndarray]:
    destination[...] = value
    return []


def inline(run: Interpreter, op: plan.InlineOp, *operands: np.ndarray) -> list[np.ndarray]:
    given = dict(zip(op.operands, operands, strict=True))
    run = replace(run, symbols={**run.symbols, **{k: int(given[x]) for k, x in op.sizes.items()}})
    pairs = zip(op.inputs, op.kernel.body.block.args, strict=True)
    values = run_kernel(run, op.kernel, [given[x].view(dtype_of(y)) for x, y in pairs])
    results = []
    for output, value in zip(op.outputs, list(map(np.array, values)), strict=True):
        if is_tensor(output):
            results.append(value.view(given[output].dtype))
        else:
            store(given[output], value.view(given[output].dtype))
    return results


RULES: dict[type, Rule] = {
    plan.BindOp: lambda run, op, tensor: np.asarray(tensor, order="C"),
    plan.AllocOp: new_buffer,
    plan.StateOp: new_buffer,
    plan.VariableOp: variable,
    plan.OutputOp: new_buffer,
    plan.ResultOp: lambda run, op, buffer: buffer,
    plan.ViewOp: view,
    plan.KernelWorkOp: launch,
    plan.CopyOp: lambda run, op, source, destination: store(destination, source),
    plan.FillOp: lambda run, op, destination: store(destination, op.value.data.read()),
    nn.AllReduceOp: lambda run, op, *inputs: list(inputs),  # The interpreter is the only rank.
    plan.AllReduceOp: lambda run, op, bucket: [],
    plan.BarrierOp: lambda run, op: [],
    plan.InlineOp: inline,
    plan.CallOp: call_on_tensors,
    te.CallOp: lambda run, op, *inputs: call(run, op, op.callee, inputs),
}
