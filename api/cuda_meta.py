"""Writes a CUDA kernel out as the cache holds one, for a host program of the user's own."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..errors import InvalidModelError, did_you_mean
from ..runtime.system.files import write_atomically

_SIZES = tuple(f"{level}Idx.{axis}" for level in ("block", "thread") for axis in "xyz")
_KERNEL = re.compile(r"__global__\s+(?:(?:void|__launch_bounds__\s*\([^)]*\))\s*)+(\w+)\s*\(")


def dump_cuda_meta(
    code: str,
    ptx: str | bytes,
    thread_info: Mapping[str, int],
    directory: str | os.PathLike[str] = "cuda_meta",
) -> None:
    """Writes ``<name>.ptx`` and ``<name>.json`` for the first kernel in ``code``.

    ``thread_info`` has the grid as ``blockIdx.x`` and so on, and the block as ``threadIdx.x``.
    """
    if not (found := _KERNEL.search(code)):
        raise InvalidModelError("dump_cuda_meta: the code has no __global__ function")
    for name, size in thread_info.items():
        if name not in _SIZES:
            raise InvalidModelError(
                f"dump_cuda_meta: no size is '{name}'{did_you_mean(name, _SIZES)}"
            )
        if not hasattr(size, "__index__") or size < 1:
            raise InvalidModelError(f"dump_cuda_meta: {name} must be positive, got {size!r}")
    data = ptx.encode() if isinstance(ptx, str) else bytes(ptx)
    description = {
        "kernelName": found[1],
        **{name: int(thread_info.get(name, 1)) for name in _SIZES},
        "sha256": hashlib.sha256(data).hexdigest(),
    }
    for suffix, content in ((".ptx", data), (".json", json.dumps(description, indent=1).encode())):
        with write_atomically(Path(directory, found[1] + suffix), make_folder=True) as file:
            file.write(content)
