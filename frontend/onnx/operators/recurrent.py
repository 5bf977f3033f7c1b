"""RNN, GRU and LSTM, as a loop over inputs that one product has projected."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ....core.dtypes import I64, working_type
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor, tracing
from ....dialects.nn.axes import insert_axis, move_axis, positions, stack, take
from ....dialects.nn.helpers.functions import clamp, where
from ..operands import fixed, require_choice, require_rank
from ..rules import RuleTable
from . import activations as functions
from .slicing import pieces

rule = RuleTable()

Activation = Callable[[Tensor], Tensor]

_ACTIVATIONS: Mapping[str, tuple[Callable[..., Tensor], Mapping[str, float]]] = {
    "relu": (functions.relu, {}),
    "tanh": (lambda x: x.apply("tanh"), {}),
    "sigmoid": (functions.sigmoid, {}),
    "affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1, "beta": 0}),
    "leakyrelu": (functions.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (functions.thresholded_relu, {"alpha": 1}),
    "scaledtanh": (
        lambda x, alpha, beta: alpha * (beta * x).apply("tanh"),
        {"alpha": 1, "beta": 1},
    ),
    "hardsigmoid": (functions.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "elu": (functions.elu, {"alpha": 1}),
    "softsign": (functions.softsign, {}),
    "softplus": (functions.softplus, {}),
}
"""Each function, and the defaults of the parameters that it takes."""

_LSTM_INPUTS = 8
"""Those of ``_recurrence``, the initial cell state and the peepholes."""


@dataclass(frozen=True)
class _Direction:
    """What a cell needs of one direction's weights."""

    number: int
    recurrence: Tensor
    """``[hidden, gates * hidden]``."""
    recurrence_bias: Tensor
    activations: Sequence[Activation]
    bound: float | None
    before_contraction: Activation

    def gates(self, joined: Tensor) -> list[Tensor]:
        hidden = fixed(self.recurrence.shape[0], "hidden_size")
        count = fixed(joined.shape[-1] // hidden, "hidden_size")
        return pieces(joined, joined.rank - 1, [hidden] * count)

    def recur(self, hidden: Tensor, gates: range) -> Tensor:
        columns = gates.start * hidden.shape[1], len(gates) * hidden.shape[1]
        weight = self.recurrence.narrow(1, *columns)
        return self.before_contraction(hidden) @ weight + self.recurrence_bias.narrow(0, *columns)

    def activate(self, which: int, x: Tensor) -> Tensor:
        bounded = x if self.bound is None else clamp(x, -self.bound, self.bound)
        return self.activations[which](bounded)


Cell = Callable[..., Sequence[Tensor]]
"""Takes a direction, one step's projected input and the states, and gives the next states."""


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Activation]:
    given = {"alpha": iter(alphas), "beta": iter(betas)}
    for name in names:
        require_choice("an activation", name.lower(), _ACTIVATIONS)
        function, defaults = _ACTIVATIONS[name.lower()]
        yield partial(function, **{key: next(given[key], defaults[key]) for key in defaults})


def _recurrence(
    cell: Cell,
    gates: int,
    usual_activations: Sequence[str],
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *other_states: Tensor | None,
    direction: str,
    hidden_size: int | None = None,
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[str] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    before_contraction: Activation = lambda x: x,
) -> tuple[Tensor, ...]:
    """Every step's hidden state, followed by each final state.

    A quantised layer rounds what it multiplies by its weights, with ``before_contraction``.
    """
    initial = (initial_h, *other_states)
    require_choice("direction", direction, ("forward", "reverse", "bidirectional"))
    require_rank(x, "X", 3)
    require_rank(recurrence, "R", 3)
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    sides, hidden = len(backwards), hidden_size or fixed(recurrence.shape[2], "hidden_size")
    require(hidden > 0, f"hidden_size must be positive, got {hidden}")
    width, each = gates * hidden, len(usual_activations)
    names = activations or [*usual_activations] * sides
    require(len(names) >= each * sides, f"it needs {each * sides} activations, got {len(names)}")
    chosen = list(_activations(names, activation_alpha, activation_beta))

    def widened(tensor: Tensor | None, *shape: Any) -> Tensor:
        given = x.graph.full(shape, 0, x.dtype) if tensor is None else tensor.assume_shape(shape)
        return given.astype(working_type(x.dtype))

    def swap_batch(tensor: Tensor) -> Tensor:
        require_rank(tensor, "a state", 3)
        return move_axis(tensor, 0, 1) if layout else tensor

    count, batch, features = swap_batch(x).shape
    sequence = widened(swap_batch(x), count, batch, features)
    weight = widened(weight, sides, width, features).transpose([0, 2, 1])
    recurrence = widened(recurrence, sides, width, hidden).transpose([0, 2, 1])
    bias = widened(bias, sides, 2 * width)
    starts = [widened(state and swap_batch(state), sides, batch, hidden) for state in initial]
    lengths = lengths and insert_axis(lengths.assume_shape([batch]), 1)

    results = []
    for side, is_backward in enumerate(backwards):
        input_bias, recurrence_bias = pieces(take(bias, 0, side), 0, [width, width])
        matrix = take(recurrence, 0, side)
        own = _Direction(
            side, matrix, recurrence_bias, chosen[side * each :], clip, before_contraction
        )
        projected = before_contraction(sequence) @ take(weight, 0, side) + input_bias
        states = [take(state, 0, side) for state in starts]
        results.append(_run(partial(cell, own), projected, states, lengths, is_backward))
    every_step, *finals = (stack(parts, 0).astype(x.dtype) for parts in zip(*results, strict=True))
    return every_step.transpose([2, 1, 0, 3] if layout else [1, 0, 2, 3]), *map(swap_batch, finals)


def _run(
    cell: Cell, inputs: Tensor, initial: Sequence[Tensor], lengths: Tensor | None, backward: bool
) -> list[Tensor]:
    """Every step's hidden state, and then the last states."""
    graph, count, carried = inputs.graph, inputs.shape[0], len(initial)

    def step(*arguments: Tensor) -> list[Tensor]:
        states, (projected, *mask) = arguments[:carried], arguments[carried:]
        following = cell(projected, *states)
        if not mask:
            return [*following, following[0]]
        kept = [where(mask[0], new, old) for new, old in zip(following, states, strict=True)]
        return [*kept, where(mask[0], following[0], 0)]

    scanned = [inputs]
    if lengths is not None:
        scanned.append(positions(graph, (count, *lengths.shape), 0) < lengths.astype(I64))
    *last, every_step = tracing.loop(graph, step, count, initial, scanned, backward=backward)
    return [every_step, *last]


@rule("RNN", since=7)
def rnn(*inputs: Any, **attributes: Any) -> tuple[Tensor, ...]:
    def cell(own: _Direction, projected: Tensor, h: Tensor) -> list[Tensor]:
        return [own.activate(0, projected + own.recur(h, range(1)))]

    return _recurrence(cell, 1, ["Tanh"], *inputs, **attributes)


@rule("GRU", since=7)
def gru(*inputs: Any, linear_before_reset: int, **attributes: Any) -> tuple[Tensor, ...]:
    def cell(own: _Direction, projected: Tensor, h: Tensor) -> list[Tensor]:
        xz, xr, xh = own.gates(projected)
        hz, hr, *hh = own.gates(own.recur(h, range(3 if linear_before_reset else 2)))
        update, reset = own.activate(0, xz + hz), own.activate(0, xr + hr)
        recurred = reset * hh[0] if linear_before_reset else own.recur(reset * h, range(2, 3))
        return [(1 - update) * own.activate(1, xh + recurred) + update * h]

    return _recurrence(cell, 3, ["Sigmoid", "Tanh"], *inputs, **attributes)


@rule("LSTM", since=7)
def lstm(*given: Any, input_forget: int, **attributes: Any) -> tuple[Tensor, ...]:
    *inputs, peepholes = given + (None,) * (_LSTM_INPUTS - len(given))

    def cell(own: _Direction, projected: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        gates = own.gates(projected + own.recur(h, range(4)))

        def gate(number: int, memory: Tensor) -> Tensor:
            if peepholes is None:
                return own.activate(0, gates[number])
            weights = take(peepholes.reshape((peepholes.shape[0], 3, c.shape[1])), 0, own.number)
            return own.activate(
                0, gates[number] + take(weights, 0, number).astype(c.dtype) * memory
            )

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * own.activate(1, gates[3])
        return [gate(1, c) * own.activations[2](c), c]

    if peepholes is not None:
        require_rank(peepholes, "P", 2)
    return _recurrence(cell, 4, ["Sigmoid", "Tanh", "Tanh"], *inputs, **attributes)
