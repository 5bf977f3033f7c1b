"""Runs a batch as one graph.

The graph is built node by node. Capturing streams would make a ``cudaDeviceSynchronize`` on any
other thread of the process fail meanwhile.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...errors import DeviceError
from ..program import Region
from .binding import Binding
from .device import Copy, DeviceGraph, DriverError, KernelCall, Stream
from .schedule import MAIN_LANE, Batch, Lane, Task


class _Node(NamedTuple):
    task: Task
    work: KernelCall | Copy
    handle: Any
    arguments: Sequence[tuple[int, int, int]]
    """The number, the region and the start of each buffer that may be the caller's own memory."""


class Graph:
    """A lone kernel is launched as it is, which is quicker and needs no updates."""

    def __init__(self, batch: Batch, binding: Binding) -> None:
        self._batch, self._binding, self._bases = batch, binding, binding.bases[0]
        self._build()

    def _build(self) -> None:
        batch = self._batch
        is_lone = len(batch) == 1 and batch[0].grid and batch[0].lane == MAIN_LANE
        self._graph: DeviceGraph | None = None if is_lone else self._binding.device(0).new_graph()
        self._nodes: list[_Node] = []
        last: dict[Lane, int] = {}
        for number, task in enumerate(batch):
            earlier = [*task.after, *([last[task.lane]] if task.lane in last else [])]
            self._nodes.append(self._add(task, [self._nodes[n].handle for n in earlier]))
            last[task.lane] = number
        if self._graph:
            self._graph.instantiate()
        self._on_arguments = [node for node in self._nodes if node.arguments]
        regions = (region for node in self._on_arguments for _, region, _ in node.arguments)
        self._known = {region: self._bases[region] for region in regions}

    def launch(self, stream: Stream) -> None:
        if not self._known.items() <= self._bases.items():
            self._follow_arguments()
        if self._graph:
            self._graph.launch(stream)
            return
        task, work, _, _ = self._nodes[0]
        assert isinstance(work, KernelCall)
        try:
            stream.launch(work)
        except DriverError as error:
            raise _blamed(task, error) from None

    def _add(self, task: Task, earlier: list[Any]) -> _Node:
        device, work = self._binding.device(task.lane.device), self._binding.work(task)
        arguments = [
            (number, span.region, span.start)
            for number, span in enumerate(task.buffers)
            if span.device == 0 and span.region >= Region.FIRST_ARGUMENT and span.size
        ]
        try:
            with device:
                handle = self._graph and self._graph.add(work, device, earlier)
        except DriverError as error:
            raise _blamed(task, error) from None
        return _Node(task, work, handle, arguments)

    def _follow_arguments(self) -> None:
        bases, known = self._bases, self._known
        try:
            for node in self._on_arguments:
                for _, region, _ in node.arguments:
                    if bases[region] != known[region]:
                        self._update(node)
                        break
        except DriverError:  # A copy cannot move to memory of another kind or context.
            self._build()
        self._known = {region: bases[region] for region in known}

    def _update(self, node: _Node) -> None:
        task, work, handle, arguments = node
        if isinstance(work, KernelCall):
            for number, region, start in arguments:
                work.arguments.values[number] = self._bases[region] + start
        else:
            work = self._binding.work(task)
        if self._graph:
            with (device := self._binding.device(task.lane.device)):
                self._graph.update(handle, work, device)


def _blamed(task: Task, error: DriverError) -> DeviceError:
    return DeviceError(f"{task.launch.origin}: {error}" if task.launch else error)
