"""The memory, streams and graphs that one call at a time may use."""

from __future__ import annotations

import ctypes
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.dtypes import I64, DType, bytes_of
from ...errors import InputError
from ..gpu_kernel import STATUS_WORDS
from ..kernel import filled
from ..program import Commit, Launch, Region
from ..system.memory import with_headroom
from .binding import STATUS, STATUS_BYTES, Binding, status_key
from .device import DeviceMemory, PinnedMemory, Stream
from .graph import Graph
from .loaded_program import LoadedProgram
from .schedule import BOUNCE, Batch, Span
from .streams import Streams

_GRAPHS = 16
_ALIGNMENT = 256  # As cuMemAlloc's, which keeps a warp's vector loads inside whole cache lines.


class Argument(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType

    @property
    def size(self) -> int:
        return bytes_of(self.shape, self.dtype)


@dataclass(frozen=True, eq=False)
class GpuCall:
    """What follows from the shapes of the inputs, and from the extents measured so far."""

    symbols: Mapping[str, int]
    arguments: tuple[Argument, ...]
    """The inputs, and then the outputs."""
    arena_bytes: int
    bounce_bytes: int
    batches: tuple[Batch | Commit, ...] | None = None
    """Those of its phase. Nothing, where the data decide what runs."""
    bounded: frozenset[str] = frozenset()
    """The extents that are measured next, and of which the launches need only an upper bound."""
    following: dict[tuple[int, ...], GpuCall] = field(default_factory=dict)
    """The next phase, for the extents that were measured lately."""

    @cached_property
    def sizes(self) -> dict[int, int]:
        """The bytes of each argument's region."""
        return dict(enumerate((x.size for x in self.arguments), Region.FIRST_ARGUMENT))

    @cached_property
    def staging(self) -> tuple[dict[int, int], int]:
        return _lay_out(self.sizes)

    def argument(self, region: int) -> Argument:
        return self.arguments[region - Region.FIRST_ARGUMENT]


def _lay_out(sizes: Mapping[int, int]) -> tuple[dict[int, int], int]:
    offsets, end = {}, 0
    for region, size in sizes.items():
        offsets[region], end = end, end + size + -size % _ALIGNMENT
    return offsets, end


class Workspace:
    """Its methods need the first GPU to be current."""

    def __init__(
        self, loaded_programs: Sequence[LoadedProgram], checked: Sequence[Launch], main: Stream
    ) -> None:
        self._checked = checked
        self._devices = [loaded_program.device for loaded_program in loaded_programs]
        self.streams, self._main = Streams(self._devices, main), main
        kernels = {name: x.kernel for r in loaded_programs for name, x in r.functions.items()}
        loops = [n for n, launch in enumerate(checked) if kernels[launch.kernel].is_loop_kernel]
        shared = dict.fromkeys(loops, min(loops, default=0))
        self._messages = loaded_programs[0].messages
        self.binding = Binding(
            loaded_programs,
            [{Region.STATE: r.state.address} for r in loaded_programs],
            {status_key(launch): shared.get(n, n) for n, launch in enumerate(checked)},
        )
        self._call: GpuCall | None = None
        self._prepared: GpuCall | None = None
        """The first phase of the last call."""
        self._memory = [DeviceMemory(device, 0, "") for device in self._devices]
        self._addresses: list[tuple[dict[int, int], dict[int, int]]] = []
        self._staging = PinnedMemory(main.device, 0)
        self._status_bytes = len(checked) * STATUS_BYTES
        self._reports = PinnedMemory(main.device, self._status_bytes * len(loaded_programs))
        self._no_reports = bytes(self._reports.size)
        self._numbers = PinnedMemory(main.device, 0)
        self._later: dict[int, list[DeviceMemory]] = {}
        self._graphs: OrderedDict[GpuCall, dict[int, Graph]] = OrderedDict()
        self._default_done = main.device.new_event()

    def prepare(self, call: GpuCall) -> None:
        """Points every region at this workspace's own memory."""
        if call is not self._prepared:
            self._prepared = None
            own = {STATUS: self._status_bytes, Region.ARENA: call.arena_bytes}
            offsets, size = _lay_out(own | {BOUNCE: call.bounce_bytes} | call.sizes)
            if size > self._memory[0].size:
                self._grow(with_headroom(size))
            self._addresses, self._prepared = self._placed(offsets, self._memory), call
        self._call = call
        for bases, addresses in self._addresses:
            bases.update(addresses)

    def extend(self, call: GpuCall, arena: int, outputs: Sequence[int]) -> None:
        """Adds the regions of a later phase, while the GPUs are idle. The others stay."""
        sizes = {region: call.sizes[region] for region in outputs}
        offsets, size = _lay_out({arena: call.arena_bytes, BOUNCE: call.bounce_bytes} | sizes)
        if arena not in self._later or size > self._later[arena][0].size:
            self._graphs.clear()
            self._later.pop(arena, None)  # Frees first.
            self._later[arena] = self._allocate(with_headroom(size))
        for bases, addresses in self._placed(offsets, self._later[arena]):
            bases.update(addresses)
        self._call = call

    def _placed(
        self, offsets: Mapping[int, int], memories: Sequence[DeviceMemory]
    ) -> list[tuple[dict[int, int], dict[int, int]]]:
        """For each GPU, its bases and what they become."""
        return [
            (bases, {int(region): memory.address + at for region, at in offsets.items()})
            for bases, memory in zip(self.binding.bases, memories, strict=True)
        ]

    def _allocate(self, size: int) -> list[DeviceMemory]:
        return [DeviceMemory(device, size, "a call's arena") for device in self._devices]

    def _grow(self, size: int) -> None:
        self._graphs.clear()
        self._memory = self._allocate(0)  # Frees first.
        self._memory = self._allocate(size)
        self._clear_statuses()

    def _staged(self, region: int) -> tuple[np.ndarray, int]:
        """An argument's place in pinned memory, which only calls with host arrays allocate."""
        assert self._call is not None
        offsets, size = self._call.staging
        if size > self._staging.size:
            self._staging = PinnedMemory(self._main.device, with_headroom(size))
        (shape, dtype), offset = self._call.argument(region), offsets[region]
        return self._staging.array(shape, dtype, offset), self._staging.address + offset

    def upload(self, region: int, array: np.ndarray) -> None:
        staged, address = self._staged(region)
        np.copyto(staged, array)
        self._main.upload(self.binding.bases[0][region], address, array.nbytes)

    def download(self, region: int) -> np.ndarray:
        """Holds the output once the call has finished, until the next call."""
        staged, address = self._staged(region)
        self._main.download(address, self.binding.bases[0][region], staged.nbytes)
        return staged

    def follow_default_stream(self) -> None:
        if not self._main.is_default:
            self._main.device.new_stream(is_default=True).record(self._default_done)
            self._main.wait_for(self._default_done)

    def has_met(self, call: GpuCall) -> bool:
        """Whether it has run that call, or has been asked about it, lately."""
        is_known = call in self._graphs
        self._graphs_of(call)
        return is_known

    def launch_graph(self, call: GpuCall, number: int, batch: Batch) -> None:
        """Launches the call's batch of that number."""
        if number not in (graphs := self._graphs_of(call)):
            graphs[number] = Graph(batch, self.binding)
        graphs[number].launch(self._main)

    def _graphs_of(self, call: GpuCall) -> dict[int, Graph]:
        if (graphs := self._graphs.get(call)) is None:
            graphs = self._graphs[call] = {}
            if len(self._graphs) > _GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(call)
        return graphs

    def read(self, span: Span, numbers: Argument) -> np.ndarray:
        """A flag or some extents, once the work so far is over."""
        if span.size > self._numbers.size:
            self._numbers = PinnedMemory(self._main.device, span.size)
        self._main.download(self._numbers.address, self.binding.address(span), span.size)
        self.finish()  # A flag that a bad index has spoilt could keep a loop going for ever.
        return self._numbers.array(*numbers, 0)

    def finish(self) -> None:
        """Waits for the GPUs, and raises for the first launch that met a bad index."""
        if not (size := self._status_bytes):
            self._main.synchronize()
            return
        self._main.download(self._reports.address, self._memory[0].address, size)
        self._main.synchronize()
        for number, memory in enumerate(self._memory[1:], 1):
            with memory.device:
                stream = memory.device.new_stream(is_default=True)
                stream.download(self._reports.address + number * size, memory.address, size)
                stream.synchronize()
        if ctypes.string_at(self._reports.address, self._reports.size) == self._no_reports:
            return
        shape = (len(self._memory), len(self._checked), STATUS_WORDS)
        statuses = self._reports.array(shape, I64, 0).swapaxes(0, 1)
        for number, device in np.argwhere(statuses[..., 0])[:1]:
            code, index, extent = statuses[number, device].tolist()
            self._clear_statuses()
            if message := self._messages.get(code):
                raise InputError(filled(message, [index, extent]))
            raise InputError(
                f"{self._checked[number].origin}: index {index} is out of range for an axis of "
                f"{extent}"
            )

    def _clear_statuses(self) -> None:
        for memory in self._memory if self._checked else ():
            with memory.device:
                is_main = memory.device is self._main.device
                stream = self._main if is_main else memory.device.new_stream(is_default=True)
                stream.clear(memory.address, self._status_bytes)
                stream.synchronize()
