"""Runs a batch as one graph.

The graph is built node by node. Capturing streams would make a ``cudaDeviceSynchronize`` on any
other thread of the process fail meanwhile.
"""

from __future__ import annotations

from typing import Any

from ...errors import DeviceError
from ..program import Region
from .binding import Binding
from .device import DriverError, Stream
from .schedule import Batch, Lane, Task


class Graph:
    def __init__(self, batch: Batch, binding: Binding) -> None:
        self._batch, self._binding = batch, binding
        self._build()

    def _build(self) -> None:
        batch, binding = self._batch, self._binding
        self._graph = binding.device(0).new_graph()
        nodes: list[Any] = []
        last: dict[Lane, int] = {}
        for number, task in enumerate(batch):
            earlier = [*task.after, *([last[task.lane]] if task.lane in last else [])]
            nodes.append(self._add(task, [nodes[n] for n in earlier]))
            last[task.lane] = number
        self._graph.instantiate()
        self._bases = dict(binding.bases[0])
        self._on_arguments = [
            (task, node, regions)
            for task, node in zip(batch, nodes, strict=True)
            if (regions := _argument_regions(task))
        ]

    def launch(self, stream: Stream) -> None:
        if (bases := self._binding.bases[0]) != self._bases:
            moved = {region for region, base in bases.items() if base != self._bases.get(region)}
            try:
                for task, node, regions in self._on_arguments:
                    if not moved.isdisjoint(regions):
                        self._update(task, node)
            except DriverError:  # A copy cannot move to memory of another kind or context.
                self._build()
            self._bases = dict(bases)
        self._graph.launch(stream)

    def _add(self, task: Task, earlier: list[Any]) -> Any:
        device = self._binding.device(task.lane.device)
        try:
            with device:
                return self._graph.add(self._binding.work(task), device, earlier)
        except DriverError as error:
            raise DeviceError(f"{task.launch.origin}: {error}" if task.launch else error) from None

    def _update(self, task: Task, node: Any) -> None:
        device = self._binding.device(task.lane.device)
        with device:
            self._graph.update(node, self._binding.work(task), device)


def _argument_regions(task: Task) -> set[int]:
    """The first GPU's inputs and outputs, which may be the caller's own memory."""
    return {s.region for s in task.buffers if s.device == 0 and s.region >= Region.FIRST_ARGUMENT}
