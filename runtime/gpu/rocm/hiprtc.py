"""Compiles HIP with hiprtc, which needs no GPU."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any

from ....errors import DeviceError
from ...system.cache import Store, make_key
from ..device import DriverError
from .library import find_library

_SUFFIX = ".hsaco"


@cache
def _library() -> ctypes.CDLL | None:
    """Early releases have hiprtc inside the runtime's library."""
    libraries = map(find_library, ("hiprtc", "amdhip64"))
    return next((x for x in libraries if hasattr(x, "hiprtcCompileProgram")), None)


def has_hiprtc() -> bool:
    return _library() is not None


def compile_hip(source: str, arch: str) -> bytes:
    """A code object, from the kernel cache if it is there."""
    if (hiprtc := _library()) is None:
        raise DeviceError("ROCm needs hiprtc (libhiprtc.so): install it, or set ROCM_PATH")
    major, minor = c_int(), c_int()
    _check(hiprtc.hiprtcVersion(byref(major), byref(minor)))
    key = make_key(source, arch, major.value, minor.value)
    if entry := Store.for_kernel(key).read(key, _SUFFIX):
        return entry[0]
    code = _compile(hiprtc, source, arch)
    Store.for_kernel(key).write(key, _SUFFIX, code, {"arch": arch})
    return code


def _compile(hiprtc: ctypes.CDLL, source: str, arch: str) -> bytes:
    options = [f"--gpu-architecture={arch}".encode(), b"-std=c++17", b"-O3"]
    program = c_void_p()
    _check(
        hiprtc.hiprtcCreateProgram(byref(program), source.encode(), b"kernel.hip", 0, None, None)
    )
    try:
        if hiprtc.hiprtcCompileProgram(program, len(options), (c_char_p * len(options))(*options)):
            log = _fetch(program, hiprtc.hiprtcGetProgramLogSize, hiprtc.hiprtcGetProgramLog)
            text = log.rstrip(b"\0").decode(errors="replace").strip()
            raise DriverError(f"hiprtc failed for {arch}:\n{text}")
        return _fetch(program, hiprtc.hiprtcGetCodeSize, hiprtc.hiprtcGetCode)
    finally:
        hiprtc.hiprtcDestroyProgram(byref(program))


def _fetch(program: c_void_p, get_size: Any, get: Any) -> bytes:
    size = c_size_t()
    _check(get_size(program, byref(size)))
    data = ctypes.create_string_buffer(size.value + 1)
    if size.value:
        _check(get(program, data))
    return data.raw[: size.value]


def _check(status: int) -> None:
    if status:
        raise DeviceError(f"hiprtc failed with status {status}")
