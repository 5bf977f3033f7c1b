"""Builds the simulator's C++ with the host's compiler, and loads it."""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from ....core.targets.cpu import CpuTarget
from ....errors import DeviceError, UnsupportedError
from ...system.cache import Store, make_key

NATIVE = Path(__file__).with_name("native")


def compiler_command() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "g++")


def has_compiler() -> bool:
    return which(compiler_command()[0]) is not None


def load_library(source: str, flags: Sequence[str], mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    host = CpuTarget.host()
    command = [*compiler_command(), "-std=c++20", "-shared", "-fPIC", "-pipe", "-w", *flags]
    if "fma" in host.features:
        command.append("-mfma")
    key = make_key("simulator", _native_sources(), source, command, host.triple)
    with TemporaryDirectory() as folder:
        path = Path(folder, "library.so")
        if entry := Store.for_kernel(key).read(key, ".so"):
            path.write_bytes(entry[0])
        else:
            _run([*command, f"-I{NATIVE}", "-x", "c++", "-", "-o", str(path)], source)
            Store.for_kernel(key).write(key, ".so", path.read_bytes(), {})
        try:
            return ctypes.CDLL(str(path), mode)
        except OSError as error:
            raise UnsupportedError(f"the GPU simulator cannot load this code: {error}") from None


@cache
def _native_sources() -> str:
    return make_key([path.read_text() for path in sorted(NATIVE.iterdir())])


def _run(command: Sequence[str], source: str) -> None:
    try:
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as error:
        raise DeviceError(
            f"the GPU simulator needs a C++ compiler, and cannot run '{command[0]}': "
            f"{error.strerror}; install g++ 11 or later, or set CXX"
        ) from None
    if done.returncode:
        raise UnsupportedError(f"the GPU simulator cannot compile this code:\n{done.stderr[:4000]}")
