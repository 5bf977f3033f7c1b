"""Gives tasks their functions and addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..gpu_kernel import STATUS_WORDS
from ..program import Launch, Region
from .device import Arguments, Copy, Device, KernelCall
from .loaded_program import LoadedProgram
from .schedule import Span, Task

STATUS = -2
"""One more region, with a status for each launch that checks indices."""
STATUS_BYTES = 8 * STATUS_WORDS


def status_key(launch: Launch) -> tuple[str, tuple[str, ...]]:
    """The same for every repeat of a loop."""
    return launch.kernel, launch.nodes


@dataclass(frozen=True)
class Binding:
    loaded_programs: Sequence[LoadedProgram]
    bases: Sequence[dict[int, int]]
    """For each GPU, the address of each region. Those of inputs and outputs change by the call."""
    statuses: Mapping[tuple[str, tuple[str, ...]], int]

    def device(self, ordinal: int) -> Device:
        return self.loaded_programs[ordinal].device

    def address(self, span: Span) -> int:
        if not span.size:
            return 0
        if span.region == Region.WEIGHTS:
            return self.loaded_programs[span.device].weight_address(span.start)
        return self.bases[span.device][span.region] + span.start

    def work(self, task: Task) -> KernelCall | Copy:
        if not task.grid:
            source, destination = task.buffers
            addresses = self.address(destination), self.address(source)
            return Copy(*addresses, source.size, self.device(source.device))
        assert task.launch is not None
        function = self.loaded_programs[task.lane.device].functions[task.launch.kernel]
        status = 0
        if function.kernel.checks_indices:
            offset = self.statuses[status_key(task.launch)] * STATUS_BYTES
            status = self.bases[task.lane.device][STATUS] + offset
        arguments = Arguments([*map(self.address, task.buffers), status, *task.extents])
        return KernelCall(function, task.grid, arguments, task.shared_bytes)
