"""What a program keeps on its GPUs between calls: its kernels, its weights and its state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...errors import DeviceError
from ..copy_kernel import BLOCK_BYTES
from ..gpu import GpuTarget
from ..index import evaluate
from ..memory import ALIGNMENT
from ..program import Kernel, Launch, Program, Region, Slot, launches_in, walk
from .device import Device, DeviceMemory, Stream
from .driver import CudaError


class Function:
    """A kernel that is loaded on one GPU."""

    def __init__(self, device: Device, kernel: Kernel, target: GpuTarget) -> None:
        assert kernel.gpu is not None
        self.kernel, cuda = kernel.gpu.kernel, device.cuda
        # A cubin suits one major version. A later GPU's driver compiles the PTX, if new enough.
        is_native = device.capability[0] == target.capability[0]
        with device:
            module = cuda.cuModuleLoadData(
                kernel.gpu.cubin if is_native else kernel.gpu.ptx.encode() + b"\0"
            )
            device.release_with(self, "cuModuleUnload", module)
            if cuda.simulator:
                cuda.simulator.attach_source(int(module), kernel.gpu)
            self.handle: Any = cuda.cuModuleGetFunction(module, self.kernel.name.encode())
            if self.kernel.shared_bytes:
                # Without asking, a block gets 48 KiB for its static and dynamic memory together.
                attributes = cuda.api.CUfunction_attribute
                limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                cuda.cuFuncSetAttribute(self.handle, limit, self.kernel.shared_bytes)


class Residence:
    """One GPU's share of a program."""

    def __init__(self, program: Program, device: Device, stream: Stream) -> None:
        assert program.gpu is not None
        self.device = device
        launches = launches_in(program.setup + program.steps)
        launches = [launch for launch in launches if launch.device == device.ordinal]
        self.functions: dict[str, Function] = {}
        for launch in launches:
            kernel = program.kernels[launch.kernel]
            if kernel.gpu and launch.kernel not in self.functions:
                try:
                    self.functions[launch.kernel] = Function(device, kernel, program.gpu)
                except CudaError as error:
                    raise DeviceError(
                        f"{launch.origin}: {device} cannot load its kernel for {program.gpu.arch}: "
                        f"{error}. Compile the model on this machine, without march"
                    ) from None
        ranges = list(_weight_ranges(program, launches))
        start = min((start for start, _ in ranges), default=0) // ALIGNMENT * ALIGNMENT
        end = max((end for _, end in ranges), default=0)
        self._weights = DeviceMemory(device, end - start, "the model's weights")
        self.weights_base = self._weights.address - start
        self.state = DeviceMemory(device, program.state_bytes, "the model's folded constants")
        with device:
            stream.upload(self._weights.address, program.weights.address + start, end - start)
            stream.synchronize()


def _weight_ranges(program: Program, launches: Sequence[Launch]) -> Iterator[tuple[int, int]]:
    """Weights lie in their order of use, so a run of launches reads about one range of them."""
    for launch in launches:
        code = program.kernels[launch.kernel].gpu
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
