"""Runs one kernel on the simulator and on NumPy arrays, with no driver in between."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

import numpy as np
from lamina.core.index import evaluate
from lamina.core.targets.gpu import GpuTarget
from lamina.errors import InputError
from lamina.runtime.gpu.simulator.hardware import poisoned_memory
from lamina.runtime.gpu.simulator.native_kernel import Buffer, Counts, Geometry, NativeKernel
from lamina.runtime.gpu_kernel import STATUS_WORDS, GpuKernel
from lamina.runtime.system.memory import address_of


def run_kernel(
    kernel: GpuKernel,
    inputs: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    symbols: Mapping[str, int] | None = None,
    target: GpuTarget | None = None,
) -> Counts:
    """Writes ``outputs`` in place, or raises ``KernelFault``."""
    symbols, target = symbols or {}, target or GpuTarget.named()
    x, y, z = (evaluate(extent, symbols) for extent in kernel.grid)
    if min(x, y, z) <= 0:
        return Counts()
    arrays = [poisoned_memory(x.nbytes).array(x.shape, x.dtype) for x in (*inputs, *outputs)]
    for array, given in zip(arrays, inputs, strict=False):
        array[...] = given
    status = np.zeros(STATUS_WORDS * kernel.checks_indices, np.int64)
    arrays.append(status)
    starts = [address_of(array) if array.size else 0 for array in arrays]
    buffers = (Buffer * len(arrays))()
    for number, (start, array) in enumerate(zip(starts, arrays, strict=True)):
        buffers[number] = Buffer(start, start + array.nbytes, number, number >= len(inputs))
    arguments = [struct.pack("q", n) for n in (*starts, *(symbols[e] for e in kernel.extents))]
    geometry = Geometry((x, y, z), kernel.block, kernel.shared_bytes)
    native = NativeKernel(kernel.source, kernel.name)
    counts = native.run(geometry, arguments, buffers, target, counts_accesses=True)
    if status.any():
        raise InputError(f"index {status[1]} is out of range for an axis of {status[2]}")
    for output, array in zip(outputs, arrays[len(inputs) :], strict=False):
        output[...] = array
    return counts
