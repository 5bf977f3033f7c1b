"""The adapters that make C source, a ctypes function or a Python function a kernel."""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...core.index import Index, symbol
from ...core.shapes import format_shape
from ...core.targets.cpu import CpuTarget
from ...dialects import plan
from ...errors import LaminaError
from ...runtime.callbacks import Body, as_callback
from ...runtime.kernel import KERNEL_SYMBOL, CpuCode
from ...runtime.registry import Node
from ...runtime.system.memory import address_of
from .building import building, dimensions_of

_C_DEFINITION = re.compile(r"\bvoid\s+(\w+)\s*\([^;{}]*\)\s*\{")

# The user's function is renamed if it has the name of the entry point.
_C_ADAPTER = """\
#define {entry} lamina_user_{entry}
#line 1 "<kernel>"
{source}
static __typeof__({function}) *const lamina_function = {function};
#undef {entry}
int {entry}(void **buffers, long long *extents, void *scratch, long long first, long long last) {{
    lamina_function({arguments});
    return 0;
}}
"""


def build_for_cpu(op: plan.HandWrittenOp, target: CpuTarget) -> tuple[CpuCode, tuple[Index, ...]]:
    """The code, and the extents to launch it with."""
    with building(op, for_gpu=False) as (entry, node):
        buffers, symbols = node.inputs + node.outputs, dimensions_of(node)
        function = entry.kernel(node) if isinstance(entry.kernel, type) else entry.kernel
        if isinstance(function, str):
            code = _compile_c(function, len(buffers), len(symbols), target)
        else:
            is_c = hasattr(function, "argtypes")
            body = _adapt_c(function, node, symbols) if is_c else _adapt_python(function, node)
            code = as_callback(body, buffers, symbols)
    return CpuCode(code, tuple(symbols)), tuple(map(symbol, symbols))


def _adapt_python(function: Callable[..., Any], node: Node) -> Body:
    def body(arrays: list[np.ndarray], extents: list[int]) -> None:
        inputs, outputs = arrays[: len(node.inputs)], arrays[len(node.inputs) :]
        for array in inputs:
            array.flags.writeable = False
        returned = function(*inputs)
        results = returned if isinstance(returned, tuple | list) else [returned]
        wanted, given = (
            ", ".join("None" if x is None else format_shape(np.shape(x)) for x in values)
            for values in (outputs, results)
        )
        if given != wanted:
            raise ValueError(f"it must return arrays of shape {wanted}, got {given}")
        for output, result in zip(outputs, results, strict=True):
            np.copyto(output, result, casting="same_kind")

    return body


def _adapt_c(function: Any, node: Node, symbols: Sequence[str]) -> Body:
    """Calls it by a prototype of our own, whatever types it was declared to ctypes with."""
    pointers = [ctypes.c_void_p] * (len(node.inputs) + len(node.outputs))
    prototype = ctypes.CFUNCTYPE(None, *pointers, *[ctypes.c_int64] * len(symbols))
    native = ctypes.cast(function, prototype)
    return lambda arrays, extents: native(*map(address_of, arrays), *extents)


@lru_cache(64)
def _compile_c(source: str, buffers: int, extents: int, target: CpuTarget) -> bytes:
    if not (functions := _C_DEFINITION.findall(source)):
        raise LaminaError("the C source defines no function that returns void")
    if target.triple != CpuTarget.host().triple:
        raise LaminaError(f"C source can be compiled only for this platform, not {target.triple}")
    arguments = [f"buffers[{n}]" for n in range(buffers)] + [
        f"extents[{n}]" for n in range(extents)
    ]
    text = _C_ADAPTER.format(
        entry=KERNEL_SYMBOL, source=source, function=functions[-1], arguments=", ".join(arguments)
    )
    compiler = shlex.split(os.environ.get("CC", "cc"))
    # Only the target's features, so that the check on loading covers this code too.
    features = [f"-m{name}" for name in target.features if target.architecture == "x86_64"]
    with TemporaryDirectory() as folder:
        output = Path(folder, "kernel.o")
        command = [*compiler, "-O3", "-fPIC", *features, "-c", "-x", "c", "-", "-o", output]
        try:
            done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        except OSError as error:
            raise LaminaError(f"cannot run '{compiler[0]}': {error.strerror}; set CC") from None
        if done.returncode:
            raise LaminaError(f"the C compiler failed:\n{done.stderr.rstrip()}")
        return output.read_bytes()
