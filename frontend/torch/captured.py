"""A graph that ``torch.compile`` captured, as an ``ExportedProgram`` of tensors alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from ...errors import UnsupportedError
from ..converters import recording, reported_as, require

_LEAST_OPEN = 2
"""PyTorch would take a smaller extent for a constant."""


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Rewrites of the operators that a capture has, and that the exporter gets wrong."""
    attention = require("torch", "torch").ops.aten._scaled_dot_product_flash_attention_for_cpu

    def with_a_key_for_each_head(query: Any, key: Any, value: Any, *args: Any, **how: Any) -> Any:
        if (group := query.shape[1] // key.shape[1]) == 1:
            return NotImplemented
        key, value = (
            x[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2) for x in (key, value)
        )
        return attention(query, key, value, *args, **how)

    return {attention.default: with_a_key_for_each_head}


class CapturedGraph:
    """A functional ATen graph, whose arguments and results are tensors and symbolic numbers.

    The arguments at the positions ``frozen`` become constants.
    """

    def __init__(self, graph: Any, frozen: Collection[int]) -> None:
        self._torch, self._graph = require("torch", "torch"), graph
        nodes = graph.graph.find_nodes(op="placeholder")
        traced = {n: node.meta["val"] for n, node in enumerate(nodes) if node.users}
        tensors = {n: x for n, x in traced.items() if self._torch.is_tensor(x)}
        self.frozen = [n for n in tensors if n in frozen]
        self._open_axes = {
            n: [axis for axis, extent in enumerate(x.shape) if not isinstance(extent, int)]
            for n, x in tensors.items()
            if n not in frozen
        }
        places = {str(tensors[n].shape[a]): (n, a) for n, x in self._open_axes.items() for a in x}
        numbers = {n: places.get(str(x)) for n, x in traced.items() if n not in tensors}
        self._extents = {n: place for n, place in numbers.items() if place}
        """The numbers that can be read off a tensor's shape: its position, and the axis."""
        self._numbers = [n for n, place in numbers.items() if not place]
        results = graph.graph.output_node().args[0]
        self._results = [x.meta["val"] if hasattr(x, "meta") else x for x in results]

    def fixed_numbers(self, args: Sequence[Any]) -> dict[int, Any]:
        """The arguments whose values a program is made for, by position."""
        numbers = {n: args[n] for n in self._numbers}
        return {n: x for n, x in numbers.items() if type(x) is not int or x < _LEAST_OPEN}

    def inputs(self, args: Sequence[Any]) -> dict[int, Any]:
        """The program's, by position. A number travels as the length of an empty tensor."""
        fixed = self.fixed_numbers(args)
        lengths = {n: self._torch.empty(args[n], 0) for n in self._numbers if n not in fixed}
        return {n: args[n].detach() for n in self._open_axes} | lengths

    def open_axes(self, position: int) -> list[int]:
        return self._open_axes.get(position, [0])

    def export(self, args: Sequence[Any]) -> Any:
        torch, inputs, captured = self._torch, self.inputs(args), self
        constants = [x.detach() if torch.is_tensor(x) else x for x in args]

        class Program(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.captured = captured._graph

            def forward(self, tensors: list[Any]) -> list[Any]:
                given = dict(zip(inputs, tensors, strict=True))
                results = self.captured(*captured._arguments(constants, given))
                return captured._as_tensors(results)

        shapes = [dict.fromkeys(self.open_axes(n), torch.export.Dim.AUTO) for n in inputs]
        with recording("torch.export"), reported_as(UnsupportedError, "PyTorch cannot export it"):
            return torch.export.export(Program(), ([*inputs.values()],), dynamic_shapes=[shapes])

    def _arguments(self, constants: Sequence[Any], inputs: dict[int, Any]) -> list[Any]:
        extents = self._extents | {n: (n, 0) for n in self._numbers if n in inputs}
        given = inputs | {n: inputs[tensor].shape[axis] for n, (tensor, axis) in extents.items()}
        return [given.get(n, constant) for n, constant in enumerate(constants)]

    def _as_tensors(self, results: Sequence[Any]) -> list[Any]:
        torch = self._torch
        types = {
            torch.SymInt: torch.int64,
            torch.SymFloat: torch.float64,
            torch.SymBool: torch.bool,
        }
        return [
            torch.scalar_tensor(x, dtype=types[type(traced)]) if type(traced) in types else x
            for x, traced in zip(results, self._results, strict=True)
            if torch.is_tensor(traced) or type(traced) in types
        ]

    def results(self, outputs: Sequence[Any]) -> list[Any]:
        """The graph's results, from the program's tensors."""
        torch, remaining = self._torch, iter(outputs)

        def result(traced: Any) -> Any:
            if torch.is_tensor(traced):
                return next(remaining)
            is_symbolic = isinstance(traced, torch.SymInt | torch.SymFloat | torch.SymBool)
            return next(remaining).item() if is_symbolic else traced

        return [result(traced) for traced in self._results]
