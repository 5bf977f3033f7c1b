"""Recurrent layers, as loops. PyTorch's decompositions would unroll them at one length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ....dialects.nn import Tensor, tracing
from ....dialects.nn.axes import split, stack, take
from ....dialects.nn.helpers.functions import biased, widened
from ....dialects.nn.helpers.transcendental import sigmoid
from ..rules import RuleTable
from .training import dropout

rule = RuleTable()

Cell = Callable[..., list[Tensor]]
"""Takes the input's and the hidden state's shares of the gates, and the states. Gives the next."""


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return split(x, 1, [x.shape[1] // count] * count)


def _lstm(given: Tensor, own: Tensor, _: Tensor, memory: Tensor) -> list[Tensor]:
    admit, keep, news, show = _gates(given + own, 4)
    memory = sigmoid(keep) * memory + sigmoid(admit) * news.apply("tanh")
    return [sigmoid(show) * memory.apply("tanh"), memory]


def _gru(given: Tensor, own: Tensor, hidden: Tensor) -> list[Tensor]:
    (reset, keep, news), (own_reset, own_keep, own_news) = _gates(given, 3), _gates(own, 3)
    news = (news + sigmoid(reset + own_reset) * own_news).apply("tanh")
    return [news + sigmoid(keep + own_keep) * (hidden - news)]


def _linear(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    return biased(x @ matrix.transpose([1, 0]), bias)


def _direction(
    cell: Cell, x: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor], backward: bool
) -> list[Tensor]:
    """The last states, and then every hidden one. An odd weight out is an LSTM's projection."""
    projection = weights[-1] if len(weights) % 2 else None
    pairs = weights[: len(weights) // 2 * 2]
    scanned = [_linear(x, *pairs[::2])]

    def step(*values: Tensor) -> list[Tensor]:
        *current, given = values
        hidden, *others = cell(given, _linear(current[0], *pairs[1::2]), *current)
        hidden = hidden if projection is None else _linear(hidden, projection)
        return [hidden, *others, hidden]

    return tracing.loop(x.graph, step, x.shape[0], states, scanned, backward=backward)


def _layers(cell: Cell, x: Tensor, first: Tensor | Sequence[Tensor], *rest: Any) -> list[Tensor]:
    weights, _, layers, p, trains, is_bidirectional, is_batch_first = rest
    directions, order = 1 + is_bidirectional, [1, 0, 2] if is_batch_first else [0, 1, 2]
    x, each = widened(x).transpose(order), len(weights) // (layers * directions)
    first, last = [first] if isinstance(first, Tensor) else first, []
    for layer in range(layers):
        x, parts = dropout(x, p) if layer and trains else x, []
        for number in range(layer * directions, (layer + 1) * directions):
            states = [widened(take(y, 0, number)) for y in first]
            states = [y.assume_shape((x.shape[1], y.shape[1])) for y in states]
            own = [widened(w) for w in weights[number * each : (number + 1) * each]]
            *states, hidden = _direction(cell, x, states, own, bool(number % directions))
            parts.append(hidden)
            last.append(states)
        x = x.graph.concat(parts, 2)
    return [x.transpose(order), *(stack(states, 0) for states in zip(*last, strict=True))]


_CELLS: dict[str, Cell] = {
    "lstm.input": _lstm,
    "gru.input": _gru,
    "rnn_tanh.input": lambda given, own, _: [(given + own).apply("tanh")],
    "rnn_relu.input": lambda given, own, _: [(given + own).apply("max", 0)],
}
for _name, _cell in _CELLS.items():
    rule(_name)(partial(_layers, _cell))
