"""``nn-apply-optimizer``: spends the gradients on updating the weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...core.dtypes import F32, F64
from ...dialects import nn
from ...dialects.common.arrays import Array
from ...dialects.common.syntax import node_location
from ...dialects.common.types import dtype_of, shape_of
from ...dialects.entry import (
    attributes_of,
    input_default,
    input_name,
    main_function,
    output_name,
    set_signature,
)
from ...dialects.nn import Graph
from ...dialects.nn.regions import yielded
from ...dialects.state import StateEditor, editing_state
from ...dialects.weights import TRAINABLE
from ...errors import InvalidModelError
from ..nn.axes import pick, sorting_order
from ..nn.rewriting import building_before, erase_unused, ready_places
from .optimizers import Optimizer, Step


@dataclass(frozen=True)
class ApplyOptimizerPass(Optimizer, ModulePass):
    """Makes each trainable input state, and replaces its output ``<name>.grad`` by an update.

    An update stands right after its gradient, so that the two fuse, unless clipping makes it wait
    for all the others. A weight that the model first transposes is held transposed.
    """

    name = "nn-apply-optimizer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        block, weights = function.body.block, _weights(function)
        ops = list(block.ops)  # As they stood, since the updates then come between them.
        places = {made: number for number, made in enumerate(ops)}
        ready = ready_places(block)
        with editing_state(function) as state:
            with building_before(ops[0]) as graph:
                is_double = any(dtype_of(x.argument) == F64 for x in weights)
                step = Step(self, state, graph, F64 if is_double else F32)
                orders = [_held_axes(weight.argument, places) for weight in weights]
                states = [_hold(*pair, state, graph) for pair in zip(weights, orders, strict=True)]
            waiting, squares = [], []
            for weight, axes, held in zip(weights, orders, states, strict=True):
                given = yielded(block)[weight.gradient]
                with building_before(ops[ready.get(given, 0)]) as graph:
                    graph.location = node_location(f"{weight.name}.update")
                    gradient = step.accumulated(weight.name, graph(given).transpose(axes), axes)
                    if self.max_grad_norm is None:
                        step.update(weight.name, graph(held), gradient, axes)
                    else:
                        waiting.append((weight.name, held, gradient.value, axes))
                        squares.append(step.squared_norm(gradient).value)
            if waiting:
                with building_before(ops[-1]) as graph:
                    graph.location = node_location("gradient_norm")
                    step.clip(list(map(graph, squares)))
                    for name, held, value, axes in waiting:
                        graph.location = node_location(f"{name}.update")
                        step.update(name, graph(held), graph(value), axes)
        _remove(function, weights)


@dataclass(frozen=True)
class _Weight:
    name: str
    argument: SSAValue
    initial: Array
    gradient: int
    """Which output it is."""


def _weights(function: func.FuncOp) -> list[_Weight]:
    block, (arguments, results) = function.body.block, attributes_of(function)
    outputs = {output_name(function, number): number for number in range(len(results))}
    weights = []
    for number in (n for n, entries in enumerate(arguments) if TRAINABLE in entries):
        name, default = input_name(function, number), input_default(function, number)
        if default is None or f"{name}.grad" not in outputs:
            raise InvalidModelError(f"weight '{name}' needs a default, and an output '{name}.grad'")
        weights.append(_Weight(name, block.args[number], default.data, outputs[f"{name}.grad"]))
    if not weights:
        raise InvalidModelError("there is nothing to train: the loss depends on no named weight")
    return weights


def _held_axes(weight: SSAValue, places: Mapping[Operation, int]) -> tuple[int, ...]:
    readers = (use.operation for use in weight.uses if use.operation in places)
    first = min(readers, key=places.__getitem__, default=None)
    rank = len(shape_of(weight))
    return first.perm.ints if isinstance(first, nn.TransposeOp) else tuple(range(rank))


def _hold(weight: _Weight, axes: tuple[int, ...], state: StateEditor, graph: Graph) -> SSAValue:
    """The state that takes the weight's place."""
    held = state.add(weight.name, weight.initial, pick(weight.initial.shape, axes), axes)
    weight.argument.replace_all_uses_with(graph(held).transpose(sorting_order(axes)).value)
    return held


def _remove(function: func.FuncOp, weights: list[_Weight]) -> None:
    block, (arguments, results) = function.body.block, attributes_of(function)
    spent = {weight.gradient for weight in weights}
    kept = [number for number in range(len(results)) if number not in spent]
    for argument in reversed(block.args):
        if TRAINABLE in arguments[argument.index]:
            del arguments[argument.index]
            block.erase_arg(argument)
    values = yielded(block)
    set_signature(function, arguments, [results[n] for n in kept], [values[n] for n in kept])
    erase_unused(block.ops)
