"""Makes another library's strided view contiguous, without leaving its GPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from ..gpu_kernel import GpuCode, GpuKernel
from .cuda.nvrtc import compile_cuda
from .device import Arguments, Device, Function, KernelCall, Stream

_THREADS, _MOST_BLOCKS = 256, 1 << 16
_ELEMENTS = {1: "char", 2: "short", 4: "int", 8: "long long"}

_SOURCE = """\
extern "C" __global__ void strided_copy(
    const {element}* from, {element}* to, long long first, long long count, {parameters}) {{
  const long long step = gridDim.x * {threads}ll;
  for (long long n = blockIdx.x * {threads}ll + threadIdx.x; n < count; n += step) {{
    long long rest = n, offset = first;
    {axes}
    to[n] = from[offset];
  }}
}}
"""


def copy_strided(
    stream: Stream,
    destination: int,
    source: int,
    shape: Sequence[int],
    strides: Sequence[int],
    itemsize: int,
) -> None:
    """``strides`` count elements, and may be negative. The view must not be empty."""
    axes = list(zip(shape, strides, strict=True))
    first, count = -sum(min((n - 1) * stride, 0) for n, stride in axes), math.prod(shape)
    sizes = (size for axis in reversed(axes) for size in axis)
    arguments = Arguments([source - first * itemsize, destination, first, count, *sizes])
    grid = (min(-(-count // _THREADS), _MOST_BLOCKS), 1, 1)
    stream.launch(KernelCall(_function(stream.device, len(axes), itemsize), grid, arguments, 0))


@cache
def _function(device: Device, rank: int, itemsize: int) -> Function:
    source = _SOURCE.format(
        element=_ELEMENTS[itemsize],
        threads=_THREADS,
        parameters=", ".join(f"long long n{a}, long long stride{a}" for a in range(rank)),
        axes=" ".join(f"offset += rest % n{a} * stride{a}; rest /= n{a};" for a in range(rank)),
    )
    kernel = GpuKernel(source, "strided_copy", (1, 1, 1), (_THREADS, 1, 1))
    target = device.best_target()
    if device.kind != "cuda":  # HIP's source is compiled as it is loaded.
        return device.load(GpuCode(kernel, inputs=1), target)
    binary = compile_cuda(source, target.arch)
    return device.load(GpuCode(kernel, binary.cubin, binary.ptx, inputs=1), target)
