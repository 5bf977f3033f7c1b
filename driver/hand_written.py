"""``register_kernel``, and the adapters that make a user's function a kernel."""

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

from ..dialects import nn, plan
from ..dialects.diagnostics import place_of
from ..errors import DeviceError, LaminaError, OptionError, UnsupportedError, did_you_mean
from ..passes.plan.select_kernels import describe_node, registered_kernel
from ..runtime.callbacks import Body, as_callback
from ..runtime.dtypes import DTYPE_NAMES, DTYPES, DType
from ..runtime.index import Index, free_names, symbol
from ..runtime.kernel import KERNEL_SYMBOL
from ..runtime.memory import address_of
from ..runtime.program import Kernel
from ..runtime.registry import KERNELS, Node, RegisteredKernel
from ..runtime.shapes import format_shape
from ..runtime.target import Target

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


def register_kernel(
    op: str | type,
    device: str,
    dtypes: Any,
    kernel: Any,
    *,
    when: Callable[[Node], object] | None = None,
    grid: Any = None,
    block: Any = None,
) -> None:
    """Makes later compilations use ``kernel`` for ``op``, if the types and ``when`` agree.

    ``kernel`` is C source or a ctypes function that takes a pointer per input and then per output,
    or a Python function from input arrays to output arrays. A class is constructed once per node,
    with the node, and its instance is the function.

    For ``cuda`` or ``rocm``, it is CUDA or HIP source with those pointers. ``grid`` and ``block``
    are each up to three sizes, or a function from the node to them. They default to blocks of 256,
    with a thread for each element of the first output.
    """
    if (device := str(device).lower()) not in ("cpu", "cuda", "rocm"):
        raise DeviceError(
            f"register_kernel: the devices are 'cpu', 'cuda' and 'rocm', got {device!r}"
        )
    if device != "cpu" and not isinstance(kernel, str):
        raise OptionError(
            f"register_kernel: a kernel for '{device}' must be source, got {kernel!r}"
        )
    if device == "cpu" and (grid, block) != (None, None):
        raise OptionError(
            "register_kernel: only a kernel for 'cuda' or 'rocm' has a grid and a block"
        )
    if not (isinstance(kernel, str) or callable(kernel)):
        raise OptionError(
            f"register_kernel: the kernel must be C source or a function, got {kernel!r}"
        )
    listed = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    types = tuple(map(_dtype, listed))
    KERNELS.append(RegisteredKernel(_op_name(op), device, types, kernel, when, grid, block))


def _op_name(op: str | type) -> str:
    """An operation of ``nn`` may leave the dialect out, and be in any case, as ``MatMul`` is."""
    name = str(getattr(op, "name", op))
    if "." in name and not name.startswith("nn."):
        return name
    name = "nn." + name.removeprefix("nn.").lower()
    known = [kind.name for kind in nn.NN.operations if issubclass(kind, nn.ValueOp)]
    if name not in known:
        hint = did_you_mean(name, known)
        raise OptionError(
            f"register_kernel: '{op}' is not an operation as lamina-opt prints them{hint}"
        )
    return name


def _dtype(given: Any) -> DType:
    try:
        dtype = DTYPES[given] if isinstance(given, str) and given in DTYPES else np.dtype(given)
    except TypeError:
        dtype = None
    if dtype is None or dtype not in DTYPE_NAMES:
        raise OptionError(f"register_kernel: {given!r} is not an element type such as 'float32'")
    return dtype


def build_hand_written(op: plan.HandWrittenOp, target: Target) -> tuple[Kernel, tuple[Index, ...]]:
    """The kernel, and the extents to launch it with."""
    original = op.body.block.first_op
    assert original is not None
    if (entry := registered_kernel(original)) is None:
        raise UnsupportedError(f"{place_of(original)}: its hand-written kernel is not registered")
    node = describe_node(original)
    buffers = node.inputs + node.outputs
    symbols = sorted(free_names(*(extent for spec in buffers for extent in spec.extents)))
    try:
        function = entry.kernel(node) if isinstance(entry.kernel, type) else entry.kernel
        if isinstance(function, str):
            kernel = Kernel(_compile_c(function, len(buffers), len(symbols), target), True)
        else:
            is_c = hasattr(function, "argtypes")
            body = _adapt_c(function, node, symbols) if is_c else _adapt_python(function, node)
            kernel = Kernel(b"", True, as_callback(body, buffers, symbols))
    except Exception as error:
        kind = "" if isinstance(error, LaminaError) else f"{type(error).__name__}: "
        raise LaminaError(
            f"{place_of(original)}: cannot build its hand-written kernel: {kind}{error}"
        ) from error
    return kernel, tuple(map(symbol, symbols))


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
def _compile_c(source: str, buffers: int, extents: int, target: Target) -> bytes:
    if not (functions := _C_DEFINITION.findall(source)):
        raise LaminaError("the C source defines no function that returns void")
    if target.triple != Target.host().triple:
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
