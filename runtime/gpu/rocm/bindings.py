"""The part of HIP's header that Lamina uses."""

from __future__ import annotations

from ctypes import Structure, c_float, c_int, c_size_t, c_uint
from typing import Any

from ..driver_device import NON_BLOCKING_STREAM, PORTABLE_HOST_MEMORY, UNTIMED_EVENT

Word = c_size_t
"""A pointer, a handle or a size."""

SIGNATURES: dict[str, tuple[list[Any], list[Any]]] = {
    "hipRuntimeGetVersion": ([c_int], []),
    "hipGetDeviceCount": ([c_int], []),
    "hipGetDevice": ([c_int], []),
    "hipSetDevice": ([], [c_int]),
    "hipGetDeviceProperties": ([], [Word, c_int]),
    "hipDeviceCanAccessPeer": ([c_int], [c_int, c_int]),
    "hipDeviceEnablePeerAccess": ([], [c_int, c_uint]),
    "hipDeviceSynchronize": ([], []),
    "hipMemGetInfo": ([Word, Word], []),
    "hipMalloc": ([Word], [Word]),
    "hipFree": ([], [Word]),
    "hipHostMalloc": ([Word], [Word, c_uint]),
    "hipHostFree": ([], [Word]),
    "hipMemcpyHtoDAsync": ([], [Word] * 4),
    "hipMemcpyDtoHAsync": ([], [Word] * 4),
    "hipMemcpyDtoDAsync": ([], [Word] * 4),
    "hipMemcpyPeerAsync": ([], [Word, c_int, Word, c_int, Word, Word]),
    "hipMemsetAsync": ([], [Word, c_int, Word, Word]),
    "hipModuleLoadData": ([Word], [Word]),
    "hipModuleUnload": ([], [Word]),
    "hipModuleGetFunction": ([Word], [Word, Word]),
    "hipModuleLaunchKernel": ([], [Word, *[c_uint] * 7, Word, Word, Word]),
    "hipStreamCreateWithFlags": ([Word], [c_uint]),
    "hipStreamDestroy": ([], [Word]),
    "hipStreamSynchronize": ([], [Word]),
    "hipStreamWaitEvent": ([], [Word, Word, c_uint]),
    "hipEventCreateWithFlags": ([Word], [c_uint]),
    "hipEventDestroy": ([], [Word]),
    "hipEventRecord": ([], [Word, Word]),
    "hipEventElapsedTime": ([c_float], [Word, Word]),
    "hipGraphCreate": ([Word], [c_uint]),
    "hipGraphDestroy": ([], [Word]),
    "hipGraphAddKernelNode": ([Word], [Word] * 4),
    "hipGraphAddMemcpyNode1D": ([Word], [*[Word] * 6, c_int]),
    "hipGraphInstantiate": ([Word], [Word] * 4),
    "hipGraphExecDestroy": ([], [Word]),
    "hipGraphExecKernelNodeSetParams": ([], [Word] * 3),
    "hipGraphExecMemcpyNodeSetParams1D": ([], [*[Word] * 5, c_int]),
    "hipGraphLaunch": ([], [Word, Word]),
}
"""What each function gives through its first parameters, and then what it takes."""

_RENAMED = {
    "hipGetDeviceCount": "cuDeviceGetCount",
    "hipDeviceSynchronize": "cuCtxSynchronize",
    "hipDeviceEnablePeerAccess": "cuCtxEnablePeerAccess",
    "hipMalloc": "cuMemAlloc",
    "hipFree": "cuMemFree",
    "hipHostMalloc": "cuMemHostAlloc",
    "hipHostFree": "cuMemFreeHost",
    "hipMemsetAsync": "cuMemsetD8Async",
    "hipModuleLaunchKernel": "cuLaunchKernel",
    "hipStreamCreateWithFlags": "cuStreamCreate",
    "hipEventCreateWithFlags": "cuEventCreate",
}
CUDA_NAMES = {name: _RENAMED.get(name, name.replace("hip", "cu", 1)) for name in SIGNATURES}

CONSTANTS = {
    "hipStreamNonBlocking": NON_BLOCKING_STREAM,
    "hipEventDisableTiming": UNTIMED_EVENT,
    "hipHostMallocPortable": PORTABLE_HOST_MEMORY,
    "hipMemcpyDeviceToDevice": 3,
}


class KernelNodeParameters(Structure):
    """``hipKernelNodeParams``."""

    _fields_ = (
        ("blockDim", c_uint * 3),
        ("extra", Word),
        ("func", Word),
        ("gridDim", c_uint * 3),
        ("kernelParams", Word),
        ("sharedMemBytes", c_uint),
    )
