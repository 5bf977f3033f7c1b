"""Everything that the simulated driver knows."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, TypeVar

from ....core.targets.gpu import GpuTarget
from ...gpu_kernel import GpuCode
from .hardware import AddressSpace, Gpu, Refusal
from .native_kernel import Counts
from .ordering import Clock, Timeline
from .work import Module, Operation

T = TypeVar("T")

GPUS = 4
_DEFAULT_STREAMS = (0, 1)  # The null stream, and CU_STREAM_LEGACY.


class Stream(NamedTuple):
    gpu: Gpu
    timeline: Timeline


@dataclass
class Event:
    gpu: Gpu
    is_timed: bool
    clock: Clock = field(default_factory=dict)
    seconds: float | None = None


@dataclass(eq=False)
class Node:
    operation: Operation
    after: list[Node]


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    handles: list[int] = field(default_factory=list)


class ExecutableGraph:
    def __init__(self, graph: Graph) -> None:
        self.operations = {node: node.operation for node in graph.nodes}
        self.chains: dict[Node, Timeline] = {}
        ends: dict[Node, Timeline] = {}
        for number, node in enumerate(graph.nodes):
            previous = next((earlier for earlier in reversed(node.after) if earlier in ends), None)
            chain = ends.pop(previous) if previous else Timeline(f"the graph from node {number}")
            self.chains[node] = ends[node] = chain


class Record(NamedTuple):
    """Something that a simulated GPU did."""

    what: str
    gpu: int
    stream: str
    in_graph: bool
    counts: Counts


class Simulation:
    def __init__(self, target: GpuTarget) -> None:
        self.gpus = [Gpu(ordinal, target, target.capability) for ordinal in range(GPUS)]
        self.driver_version = 13000
        self.memory = AddressSpace()
        self.objects: dict[int, Any] = {}
        self._handles = count(0x1000, 0x10)
        self._thread = threading.local()
        self._records: list[Record] | None = None

    def attach_source(self, module: int, code: GpuCode) -> None:
        self.find(module, Module).code = code

    @contextmanager
    def recording(self) -> Iterator[list[Record]]:
        """Lists what the GPUs do meanwhile. Only then are memory transactions counted."""
        self._records = records = []
        try:
            yield records
        finally:
            self._records = None

    def new_handle(self, thing: Any) -> int:
        self.objects[handle := next(self._handles)] = thing
        return handle

    def find(self, handle: int, kind: type[T]) -> T:
        if not isinstance(thing := self.objects.get(handle), kind):
            raise Refusal("INVALID_HANDLE", f"{handle:#x} is not the handle of a {kind.__name__}")
        return thing

    def destroy(self, handle: int, kind: type) -> None:
        self.find(handle, kind)
        del self.objects[handle]

    def gpu(self, ordinal: int) -> Gpu:
        if not 0 <= ordinal < len(self.gpus):
            raise Refusal("INVALID_DEVICE", f"there is no GPU {ordinal}")
        return self.gpus[ordinal]

    @property
    def contexts(self) -> list[int]:
        """The calling thread's stack."""
        return vars(self._thread).setdefault("contexts", [])

    @property
    def current(self) -> Gpu:
        if not self.contexts:
            raise Refusal("INVALID_CONTEXT", "the thread has no current context")
        return self.find(self.contexts[-1], Gpu)

    def stream(self, handle: int) -> Stream:
        """Stricter than the driver: work goes only to the streams of the current context."""
        gpu = self.current
        if handle in _DEFAULT_STREAMS:
            return Stream(gpu, gpu.default_stream)
        if (stream := self.find(handle, Stream)).gpu is not gpu:
            raise Refusal("INVALID_HANDLE", "the stream belongs to another context")
        return stream

    def enqueue(self, operation: Operation, handle: int) -> None:
        gpu, timeline = self.stream(handle)
        if operation.gpu is not gpu:
            raise Refusal("INVALID_HANDLE", f"{operation.name} belongs to another context")
        self._run(operation, timeline, in_graph=False)

    def launch_graph(self, graph: ExecutableGraph, handle: int) -> None:
        stream = self.stream(handle).timeline
        start, ends = stream.now(), dict[Node, Clock]()
        for node, operation in graph.operations.items():
            chain = graph.chains[node]
            for clock in [ends[earlier] for earlier in node.after] or [start]:
                chain.follow(clock)
            self._run(operation, chain, in_graph=True)
            ends[node] = chain.now()
        for chain in set(graph.chains.values()):
            stream.follow(chain.now())

    def _run(self, operation: Operation, timeline: Timeline, *, in_graph: bool) -> None:
        records = self._records
        counts = operation.run(self.memory, timeline, records is not None)
        if records is not None:
            gpu = operation.gpu.ordinal
            records.append(Record(operation.name, gpu, timeline.name, in_graph, counts))
