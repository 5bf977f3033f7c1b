"""Compiles CUDA C with NVRTC, which needs neither a GPU nor its driver."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from ....errors import DeviceError, LaminaError
from ...system.files import cache_dir
from .bindings import INSTALL_ADVICE, import_bindings


class CudaSourceError(LaminaError):
    """NVRTC rejected the source. The message is its log."""


@dataclass(frozen=True)
class Resources:
    """What one function needs of a multiprocessor, as ptxas reports it."""

    registers: int
    spilled_bytes: int
    stack_bytes: int
    static_shared_bytes: int


@dataclass(frozen=True)
class CudaBinary:
    cubin: bytes
    ptx: str
    resources: dict[str, Resources]
    """By the function's name."""


_OPTIONS = (
    "--std=c++17",
    "--fmad=false",  # Fused, x * x - x * x is not zero. A contraction calls fma itself.
    "--ptxas-options=-v",
    "--no-cache",  # A hit in the driver's cache would have no report from ptxas.
)


@cache
def nvrtc_version() -> tuple[int, int]:
    try:
        _, major, minor = import_bindings("nvrtc").nvrtcVersion()
    except (OSError, RuntimeError) as error:
        raise DeviceError(f"CUDA needs the NVRTC library: {INSTALL_ADVICE}") from error
    return major, minor


def compile_cuda(source: str, arch: str) -> CudaBinary:
    """Several threads may call it at once, and it releases Python's lock while it works."""
    binary = _compile(source, arch)
    if any(used.spilled_bytes for used in binary.resources.values()):
        # Left to itself, ptxas spills to fit one more block on a multiprocessor.
        return _compile(source, arch, "--ptxas-options=--minnctapersm=1")
    return binary


def _compile(source: str, arch: str, *extra: str) -> CudaBinary:
    nvrtc_version()
    nvrtc = import_bindings("nvrtc")
    options = [f"--gpu-architecture={arch}", *_OPTIONS, *extra]
    if "#include" in source:
        options += _header_options()
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = _text(_fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if status:
            raise CudaSourceError(f"NVRTC failed for {arch}:\n{log.strip() or status.name}")
        cubin = _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        ptx = _text(_fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
    finally:
        _checked(nvrtc.nvrtcDestroyProgram(program))
    return CudaBinary(cubin, ptx, _resources(log))


def _header_options() -> list[str]:
    """Before 13.3, the headers come with CUDA's runtime, which PyTorch also installs."""
    if nvrtc_version() >= (13, 3):
        return [f"--use-bundled-headers={cache_dir() / 'cuda-headers'}"]
    if folder := import_module("cuda.pathfinder").find_nvidia_header_directory("cudart"):
        return [f"--include-path={folder}"]
    raise DeviceError(
        "the source has an #include, and NVRTC {}.{} comes without headers: install "
        "nvidia-cuda-runtime, or NVRTC 13.3 or later".format(*nvrtc_version())
    )


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    if result[0]:
        raise DeviceError(f"NVRTC failed with {result[0].name}")
    return result[1:]


def _fetch(program: Any, get_size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
    data = bytearray(*_checked(get_size(program)))
    _checked(get(program, data))
    return bytes(data)


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")


def _resources(log: str) -> dict[str, Resources]:
    def number(report: str, what: str) -> int:
        return int(found[1]) if (found := re.search(rf"(\d+) {what}", report)) else 0

    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {
        name: Resources(
            number(report, "registers"),
            number(report, "bytes spill stores"),
            number(report, "bytes stack frame"),
            number(report, "bytes smem"),
        )
        for name, report in zip(parts[::2], parts[1::2], strict=True)
    }
