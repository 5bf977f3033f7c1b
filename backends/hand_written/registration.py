"""``lamina.register_kernel``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.dtypes import DTYPE_NAMES, DTYPES, DType
from ...dialects import nn
from ...errors import DeviceError, OptionError, did_you_mean
from ...runtime.registry import KERNELS, Node, RegisteredKernel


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
