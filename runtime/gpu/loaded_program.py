"""What a program keeps on its GPUs between calls: its kernels, its weights and its state."""

from __future__ import annotations

import copy
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from weakref import WeakKeyDictionary, ref

from ...core.index import evaluate
from ...core.targets import GpuTarget
from ...errors import DeviceError
from ..copy_kernel import BLOCK_BYTES
from ..program import ALL_REDUCE, Launch, Program, Region, Slot, walk
from ..system.memory import ALIGNMENT, Memory
from .device import Device, DeviceMemory, DriverError, Function, Stream


class LoadedProgram:
    """One GPU's share of a program."""

    def __init__(self, program: Program, device: Device, stream: Stream) -> None:
        assert isinstance(program.target, GpuTarget)
        self.device, self._target = device, program.target
        self.messages = program.gpu_messages
        launches = [launch for launch in program.all_launches if launch.device == device.ordinal]
        self.functions: dict[str, Function] = {}
        for launch in launches:
            code = program.gpu_codes.get(launch.kernel)
            if code and launch.kernel not in self.functions:
                try:
                    self.functions[launch.kernel] = device.load(code, self._target)
                except DriverError as error:
                    raise DeviceError(
                        f"{launch.origin}: {device} cannot load its kernel for "
                        f"{self._target.arch}: {error}"
                    ) from None
        ranges = weights_read_by(program, device.ordinal)
        self._starts = [start for start, _ in ranges]
        self._weights = _upload(program, ranges, device, stream)
        self.state = DeviceMemory(device, program.state_bytes, "the model's state")

    def revised(self, old: Program, new: Program) -> LoadedProgram:
        """With the kernels of ``new``, and the same memory."""
        other = copy.copy(self)
        other.functions = dict(self.functions)
        for name in self.functions:
            if (code := new.gpu_codes[name]) is not old.gpu_codes[name]:
                other.functions[name] = self.device.load(code, self._target)
        return other

    def weight_address(self, offset: int) -> int:
        """The GPU holds only the ranges of the weights that it reads."""
        number = bisect_right(self._starts, offset) - 1
        return self._weights[number].address + offset - self._starts[number]


@dataclass(frozen=True, eq=False)
class _Copy:
    """A range of the host's addresses, and where a GPU holds it."""

    source: range
    memory: DeviceMemory
    address: int


_copies = WeakKeyDictionary[Memory, list[ref[_Copy]]]()
"""Of each block of weights, for the specialisations that borrow from it."""


def _upload(
    program: Program, ranges: Sequence[tuple[int, int]], device: Device, stream: Stream
) -> list[_Copy]:
    """Copies the ranges that the GPU does not hold yet, end to end."""
    base = program.weights.address
    sources = [range(base + start, base + end) for start, end in ranges]
    held = [x() for block in program.lenders for x in _copies.get(block, ())]
    copies = {
        source: _Copy(source, whole.memory, whole.address + source.start - whole.source.start)
        for whole in held
        if whole and whole.memory.device is device
        for source in sources
        if whole.source.start <= source.start and source.stop <= whole.source.stop
    }
    missing = [source for source in sources if source not in copies]
    memory = DeviceMemory(device, sum(map(len, missing)), "the model's weights")
    with device:
        for source, offset in zip(missing, accumulate(map(len, missing), initial=0), strict=False):
            copies[source] = _Copy(source, memory, memory.address + offset)
            stream.upload(memory.address + offset, source.start, len(source))
        stream.synchronize()
    for block in (program.weights, *program.lenders):
        inside = (x for x in sources if 0 <= x.start - block.address < block.size)
        living = [x for x in _copies.get(block, ()) if x()]
        _copies[block] = [*living, *(ref(copies[source]) for source in inside)]
    return [copies[source] for source in sources]


def weights_read_by(program: Program, device: int) -> list[tuple[int, int]]:
    """The start and end of each range, in order."""
    launches = [x for x in program.all_launches if x.device == device]
    return _merged(_weight_ranges(program, launches))


def _merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Widened to whole lines, which keeps each weight's alignment and joins neighbours."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        start, end = start - start % ALIGNMENT, end + -end % ALIGNMENT
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _weight_ranges(program: Program, launches: Sequence[Launch]) -> Iterator[tuple[int, int]]:
    for launch in (x for x in launches if x.kernel != ALL_REDUCE):
        code = program.gpu_codes.get(launch.kernel)
        sizes = (
            code.buffer_bytes
            if code
            else (launch.extents[0] if launch.extents[1] else BLOCK_BYTES, 0)
        )
        for (region, offset), size in zip(launch.buffers, sizes, strict=True):
            if region == Region.WEIGHTS:
                yield evaluate(offset, {}), evaluate(offset + size, {})
    for slot in walk(program.steps):
        if isinstance(slot, Slot) and slot.source.region == Region.WEIGHTS:
            start = evaluate(slot.source.offset, {})
            yield start, start + evaluate(slot.slots * slot.slot_bytes, {})
