"""``nn-apply-optimizer``: spends the gradients on updating the weights."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import nn
from ...dialects.arrays import Array
from ...dialects.entry import (
    attributes_of,
    input_default,
    input_name,
    main_function,
    output_name,
    set_signature,
)
from ...dialects.nn import Graph, Tensor
from ...dialects.nn.regions import yielded
from ...dialects.state import StateEditor, editing_state
from ...dialects.types import dtype_of, shape_of
from ...dialects.weights import TRAINABLE
from ...errors import InvalidModelError, OptionError, did_you_mean
from ...runtime.dtypes import F32, F64, I64, DType, working_type
from ...runtime.shapes import concrete
from ...runtime.training import INTERNAL, LEARNING_RATE, STEPS
from .axes import pick, sorting_order
from .rewriting import building_before, erase_unused

_SGD = {"learning_rate": 0.01, "weight_decay": 0.0, "momentum": 0.0, "nesterov": False}
_ADAM = {"learning_rate": 1e-3, "weight_decay": 0.0, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "SGD": _SGD,
    "Momentum": _SGD | {"momentum": 0.9},
    "Adam": _ADAM,
    "AdamW": _ADAM | {"weight_decay": 0.01},
}
_FRACTIONS = ("momentum", "beta1", "beta2")


@dataclass(frozen=True)
class ApplyOptimizerPass(ModulePass):
    """Makes each trainable input state, and replaces its output ``<name>.grad`` by an update.

    An update stands right after its gradient, so that the two fuse. A weight that the model first
    transposes is held transposed. The formulas are PyTorch's.
    """

    name = "nn-apply-optimizer"
    optimizer: str = "SGD"
    learning_rate: float = 0.01
    weight_decay: float = 0.0
    momentum: float = 0.0
    nesterov: bool = False
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    @classmethod
    def from_json(cls, text: str) -> Self:
        """From the option ``training_optimizer``."""
        try:
            given = json.loads(text)
        except ValueError as error:
            raise OptionError(f"the optimizer must be JSON, got {text!r}: {error}") from None
        if not isinstance(given, dict):
            raise OptionError(f'the optimizer must be like {{"optimizer": "SGD"}}, got {text}')
        kind = _kind(given.pop("optimizer", None))
        for name, value in given.items():
            if name not in (known := _DEFAULTS[kind]):
                hint = did_you_mean(name, known)
                raise OptionError(f"{kind} takes {', '.join(known)}, got '{name}'{hint}")
            check_setting(name, value)
        return cls(kind, **{**_DEFAULTS[kind], **given})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for setting in fields(self)[1:]:
            check_setting(setting.name, getattr(self, setting.name))
        function = main_function(op)
        block, weights = function.body.block, _weights(function)
        assert block.first_op is not None
        # Taken first, since the updates then stand between these operations.
        following = {x: made.next_op for made in block.ops for x in made.results}
        first, places = block.first_op, {made: n for n, made in enumerate(block.ops)}
        with editing_state(function) as state:
            with building_before(first) as graph:
                is_double = any(dtype_of(x.argument) == F64 for x in weights)
                step = _Step(self, state, graph, F64 if is_double else F32)
                orders = [_held_axes(weight.argument, places) for weight in weights]
                states = [_hold(*pair, state, graph) for pair in zip(weights, orders, strict=True)]
            for weight, axes, held in zip(weights, orders, states, strict=True):
                gradient = yielded(block)[weight.gradient]
                with building_before(following.get(gradient) or first) as graph:
                    graph.location = NameLoc(StringAttr(f"{weight.name}.update"), NoneAttr())
                    step.update(weight.name, graph(held), graph(gradient).transpose(axes), axes)
        _remove(function, weights)


def _kind(name: object) -> str:
    if (kind := {kind.lower(): kind for kind in _DEFAULTS}.get(str(name).lower())) is None:
        raise OptionError(f"'optimizer' must be one of {', '.join(_DEFAULTS)}, got {name!r}")
    return kind


def check_setting(name: str, value: Any) -> None:
    if name == "nesterov":
        if not isinstance(value, bool):
            raise OptionError(f"nesterov must be true or false, got {value!r}")
        return
    limit, bound = (1, "below 1") if name in _FRACTIONS else (math.inf, "finite")
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < limit:
        raise OptionError(f"{name} must be a number that is 0 or more and {bound}, got {value!r}")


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


class _Step:
    """Builds what all the updates of a step share, and then each of them."""

    def __init__(
        self, settings: ApplyOptimizerPass, state: StateEditor, graph: Graph, dtype: DType
    ) -> None:
        self.settings, self.state, self.kind = settings, state, _kind(settings.optimizer)
        self._advance(STEPS, graph.full((), 0, I64), lambda steps: steps + 1)
        rate = Array.of(np.array(settings.learning_rate, dtype))
        self.rate = graph(state.add(LEARNING_RATE, rate, ()))
        if self.kind.startswith("Adam"):
            # Averages of ones. They equal 1 - beta ** steps, which would lose its digits at first.
            one = graph.full((), 1, dtype)
            self.adam_rate = self.rate / self._average(f"{INTERNAL}bias1", one, settings.beta1)
            bias = self._average(f"{INTERNAL}bias2", one, settings.beta2)
            self.adam_scale = 1 / bias.apply("sqrt")

    def update(self, name: str, held: Tensor, gradient: Tensor, axes: tuple[int, ...]) -> None:
        settings, wide = self.settings, working_type(held.dtype)
        weight, gradient = held.astype(wide), gradient.astype(wide)

        def shared(scalar: Tensor) -> Tensor:
            return held.graph(scalar.value).astype(wide)

        if settings.weight_decay and self.kind == "AdamW":
            weight = weight * (1 - shared(self.rate) * settings.weight_decay)
        elif settings.weight_decay:
            gradient = gradient + settings.weight_decay * weight
        if self.kind.startswith("Adam"):
            mean = self._average(f"{INTERNAL}mean.{name}", gradient, settings.beta1, axes)
            squares = gradient * gradient
            square = self._average(f"{INTERNAL}square.{name}", squares, settings.beta2, axes)
            size = square.apply("sqrt") * shared(self.adam_scale) + settings.epsilon
            change = shared(self.adam_rate) * (mean / size)
        else:
            change = shared(self.rate) * self._with_momentum(name, gradient, axes)
        self.state.update(held.value, (weight - change).astype(held.dtype).value)

    def _with_momentum(self, name: str, gradient: Tensor, axes: tuple[int, ...]) -> Tensor:
        if not (momentum := self.settings.momentum):
            return gradient
        velocity = self._advance(
            f"{INTERNAL}velocity.{name}", gradient, lambda old: momentum * old + gradient, axes
        )
        return gradient + momentum * velocity if self.settings.nesterov else velocity

    def _average(self, name: str, x: Tensor, beta: float, axes: tuple[int, ...] = ()) -> Tensor:
        return self._advance(name, x, lambda old: beta * old + (1 - beta) * x, axes)

    def _advance(
        self, name: str, like: Tensor, rule: Callable[[Tensor], Tensor], axes: tuple[int, ...] = ()
    ) -> Tensor:
        """Adds a state that starts at zero, and gives its next value."""
        old = self.state.add(name, Array.of(np.zeros((), like.dtype)), concrete(like.shape), axes)
        self.state.update(old, (new := rule(like.graph(old))).value)
        return new
