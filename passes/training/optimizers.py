"""The optimisers: their settings, and their formulas, which are PyTorch's."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ...core.dtypes import I64, DType, working_type
from ...core.shapes import concrete
from ...core.training import ACCUMULATED, INTERNAL, LEARNING_RATE, MASTER, PENDING, STEPS
from ...dialects.common.arrays import Array
from ...dialects.nn import Graph, Tensor
from ...dialects.state import StateEditor
from ...errors import OptionError, did_you_mean

_SGD = {"learning_rate": 0.01, "weight_decay": 0.0, "momentum": 0.0, "nesterov": False}
_ADAM = {"learning_rate": 1e-3, "weight_decay": 0.0, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "SGD": _SGD,
    "Momentum": _SGD | {"momentum": 0.9},
    "Adam": _ADAM,
    "AdamW": _ADAM | {"weight_decay": 0.01},
}
_COMMON = ("max_grad_norm", "accumulation_steps")
_NORM_EPSILON = 1e-6
_FRACTIONS = ("momentum", "beta1", "beta2")


@dataclass(frozen=True)
class Optimizer:
    optimizer: str = "SGD"
    learning_rate: float = 0.01
    weight_decay: float = 0.0
    momentum: float = 0.0
    nesterov: bool = False
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    max_grad_norm: float | None = None
    """The gradients are scaled down together, until their joint 2-norm is no more than this."""
    accumulation_steps: int = 1
    """The weights are updated once in so many calls, by the mean of those calls' gradients."""

    def __post_init__(self) -> None:
        _kind(self.optimizer)
        for setting in fields(Optimizer)[1:]:
            _check(setting.name, getattr(self, setting.name))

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
        for name in given:
            if name not in (known := [*_DEFAULTS[kind], *_COMMON]):
                hint = did_you_mean(name, known)
                raise OptionError(f"{kind} takes {', '.join(known)}, got '{name}'{hint}")
        return cls(kind, **{**_DEFAULTS[kind], **given})


def _kind(name: object) -> str:
    if (kind := {kind.lower(): kind for kind in _DEFAULTS}.get(str(name).lower())) is None:
        raise OptionError(f"'optimizer' must be one of {', '.join(_DEFAULTS)}, got {name!r}")
    return kind


def _check(name: str, value: Any) -> None:
    if name == "nesterov":
        if not isinstance(value, bool):
            raise OptionError(f"nesterov must be true or false, got {value!r}")
        return
    if name == "accumulation_steps":
        if type(value) is not int or not 1 <= value < 2**31:
            raise OptionError(f"{name} must be a whole number from 1 to 2**31 - 1, got {value!r}")
        return
    if name == "max_grad_norm":
        if value is not None and (type(value) not in (int, float) or not 0 < value < math.inf):
            raise OptionError(f"{name} must be a finite number above 0, or None, got {value!r}")
        return
    limit, bound = (1, "below 1") if name in _FRACTIONS else (math.inf, "finite")
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < limit:
        raise OptionError(f"{name} must be a number that is 0 or more and {bound}, got {value!r}")


class Step:
    """Builds what all the updates of a step share, and then each of them."""

    def __init__(self, settings: Optimizer, state: StateEditor, graph: Graph, dtype: DType) -> None:
        self.settings, self.state, self.kind = settings, state, _kind(settings.optimizer)
        self.dtype, self._sums = dtype, dict[str, Tensor]()
        self.is_due: Tensor | None = None
        self._scale: Tensor | None = None
        self._advance(STEPS, graph.full((), 0, I64), lambda steps: steps + 1)
        if settings.accumulation_steps > 1:
            pending = self._zeros(PENDING, graph.full((), 0, I64), ())
            self.batches = pending + 1
            # A checkpoint may bring more than this trainer would have let gather.
            self.is_due = self.batches >= settings.accumulation_steps
            state.update(pending.value, self.is_due.select(0, self.batches).value)
        rate = Array.of(np.array(settings.learning_rate, dtype))
        self.rate = graph(state.add(LEARNING_RATE, rate, ()))
        if self.kind.startswith("Adam"):
            # Averages of ones. They equal 1 - beta ** steps, which would lose its digits at first.
            one = graph.full((), 1, dtype)
            self.adam_rate = self.rate / self._average(f"{INTERNAL}bias1", one, settings.beta1)
            bias = self._average(f"{INTERNAL}bias2", one, settings.beta2)
            self.adam_scale = 1 / bias.apply("sqrt")

    def accumulated(self, name: str, gradient: Tensor, axes: tuple[int, ...]) -> Tensor:
        """The sum of the gradients since the last update, in the working precision."""
        gradient = gradient.astype(working_type(gradient.dtype))
        if self.is_due is None:
            return gradient
        self._sums[name] = self._zeros(f"{ACCUMULATED}{name}", gradient, axes)
        return self._sums[name] + gradient

    def squared_norm(self, total: Tensor) -> Tensor:
        return (total * total).reduce("add", range(total.rank)).astype(self.dtype)

    def clip(self, squared_norms: Sequence[Tensor]) -> None:
        """Scales the gradients of the updates that follow."""
        assert self.settings.max_grad_norm is not None
        squares = squared_norms[0].graph.concat([x.reshape((1,)) for x in squared_norms], 0)
        norm = self._mean(squares.reduce("add", [0]).apply("sqrt"))
        self._scale = (self.settings.max_grad_norm / (norm + _NORM_EPSILON)).apply("min", 1)

    def _mean(self, total: Tensor) -> Tensor:
        if self.is_due is None:
            return total
        return total / total.graph(self.batches.value).astype(total.dtype)

    def update(self, name: str, held: Tensor, total: Tensor, axes: tuple[int, ...]) -> None:
        """``total`` is what ``accumulated`` gave."""
        graph, gradient = held.graph, self._mean(total)
        if self._scale is not None:
            gradient = gradient * graph(self._scale.value).astype(gradient.dtype)
        if self.is_due is not None:
            following = graph.where(graph(self.is_due.value), 0, total)
            self.state.update(self._sums[name].value, following.value)
        settings, wide = self.settings, working_type(held.dtype)
        weight, master = held.astype(wide), None
        if wide != held.dtype:  # Rounding each step to 16 bits would lose the small ones.
            master = self._zeros(f"{MASTER}{name}", weight, axes)
            # It is stale at first, and after the weight has been assigned.
            weight = master.astype(held.dtype).apply("eq", held).select(master, weight)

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
        self._assign(held, (weight := weight - change).astype(held.dtype))
        if master:
            self._assign(master, weight)

    def _assign(self, old: Tensor, new: Tensor) -> None:
        """While gradients only accumulate, the state keeps its value."""
        if self.is_due is not None:
            new = new.graph(self.is_due.value).select(new, old)
        self.state.update(old.value, new.value)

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
        old = self._zeros(name, like, axes)
        self._assign(old, new := rule(old))
        return new

    def _zeros(self, name: str, like: Tensor, axes: tuple[int, ...]) -> Tensor:
        zero = Array.of(np.zeros((), like.dtype))
        return like.graph(self.state.add(name, zero, concrete(like.shape), axes))
