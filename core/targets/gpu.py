"""The GPU that code is generated for."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ...errors import DeviceError, UnsupportedError, did_you_mean

DEFAULT_ARCHS = {"cuda": "sm_80", "rocm": "gfx90a", "hlsl": "cs_6_0"}
"""By device."""

SIMULATOR_VARIABLE = "LAMINA_GPU_SIMULATOR"


@dataclass(frozen=True)
class GpuTarget:
    """Everything follows from ``arch``, so that all cards of one kind share their kernels."""

    arch: str
    shared_bytes: int
    """The most that one block's arrays can have."""
    multiprocessors: int
    """Those of a typical card: a guide for heuristics. Correctness never depends on it."""
    wave_width: int = 32
    """The threads that a shuffle spans."""
    max_threads: int = 1024
    max_grid: tuple[int, int, int] = (2**31 - 1, 65535, 65535)
    device: str = "cuda"
    narrowest_shared: int = 1
    """The fewest bytes that an element of a shared array takes."""

    @staticmethod
    def named(arch: str = DEFAULT_ARCHS["cuda"]) -> GpuTarget:
        if arch not in _TARGETS:
            hint = did_you_mean(arch, ARCHS) or f"; the GPUs are {', '.join(ARCHS)}"
            raise UnsupportedError(f"unknown GPU '{arch}'{hint}")
        return _TARGETS[arch]

    @property
    def name(self) -> str:
        return self.arch

    @property
    def capability(self) -> tuple[int, int]:
        """NVIDIA's compute capability. Other GPUs have none of what it stands for."""
        return divmod(int(self.arch.removeprefix("sm_")), 10) if self.device == "cuda" else (0, 0)

    @property
    def portable_shared_bytes(self) -> int:
        """The most that a block can have on every GPU that loads this one's code."""
        later = (x for x in targets_for(self.device) if x.capability >= self.capability)
        return min([self.shared_bytes, *(x.shared_bytes for x in later)])

    def largest_grid(self, block: tuple[int, int, int]) -> tuple[int, ...]:
        """HIP also counts the threads along each axis in 32 bits."""
        if self.device != "rocm":
            return self.max_grid
        pairs = zip(self.max_grid, block, strict=True)
        return tuple(min(blocks, (2**32 - 1) // max(threads, 1)) for blocks, threads in pairs)

    @property
    def has_async_copy(self) -> bool:
        return self.capability >= (8, 0)

    @property
    def has_tensor_cores(self) -> bool:
        """Whether it has ``mma.sync`` as m16n8k16 for f16 and bf16, and as m16n8k8 for tf32."""
        return self.capability >= (8, 0)


def _amd(arch: str, compute_units: int, wave_width: int) -> GpuTarget:
    return GpuTarget(arch, 64 << 10, compute_units, wave_width, device="rocm")


_TARGETS = {
    target.arch: target
    for target in (
        GpuTarget("sm_75", 64 << 10, 40),
        GpuTarget("sm_80", 163 << 10, 108),
        GpuTarget("sm_86", 99 << 10, 82),
        GpuTarget("sm_87", 163 << 10, 16),
        GpuTarget("sm_89", 99 << 10, 128),
        GpuTarget("sm_90", 227 << 10, 132),
        GpuTarget("sm_100", 227 << 10, 148),
        GpuTarget("sm_103", 227 << 10, 148),
        GpuTarget("sm_110", 227 << 10, 20),
        GpuTarget("sm_120", 99 << 10, 170),
        GpuTarget("sm_121", 99 << 10, 48),
        _amd("gfx906", 60, 64),
        _amd("gfx908", 120, 64),
        _amd("gfx90a", 104, 64),
        _amd("gfx942", 304, 64),
        _amd("gfx950", 256, 64),
        _amd("gfx1030", 72, 32),
        _amd("gfx1100", 96, 32),
        _amd("gfx1201", 64, 32),
        # Direct3D gives a group 32 KiB, and shuffles take up to 8 KiB of them.
        GpuTarget("cs_6_0", 24 << 10, 40, device="hlsl", narrowest_shared=4),
    )
}
ARCHS = tuple(_TARGETS)


def targets_for(device: str) -> list[GpuTarget]:
    """From the oldest."""
    return [target for target in _TARGETS.values() if target.device == device]


def simulated_arch(device: str = "cuda") -> str | None:
    """The kind of GPU that the environment asks to simulate, if any."""
    value = os.environ.get(SIMULATOR_VARIABLE, "").strip() or "0"
    known = {x.arch: x.device for x in (*targets_for("cuda"), *targets_for("rocm"))}
    if value not in ("0", "1", *known):
        raise DeviceError(
            f"{SIMULATOR_VARIABLE} must be 0, 1 or one of {', '.join(known)}, got '{value}'"
        )
    if value == "0":
        return None
    return value if known.get(value) == device else DEFAULT_ARCHS[device]
