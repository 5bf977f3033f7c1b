"""The adapter that makes hand-written CUDA or HIP source a kernel."""

from __future__ import annotations

import re
from typing import Any

from ...core.index import Expr, Index, ceildiv, product
from ...core.targets.gpu import GpuTarget
from ...errors import LaminaError
from ...lowering.gpu.source.languages import LANGUAGES
from ...runtime.gpu_kernel import GpuKernel
from ...runtime.registry import Node, RegisteredKernel
from .building import dimensions_of

_DEFAULT_BLOCK = 256
_ENTRY = "lamina_entry"
_ELEMENTS = "first output's elements"
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\([^()]*\)")
_DEFINITION = re.compile(r"__global__\s+void\s+(\w+)\s*\(([^;{}]*)\)\s*\{")

# The user's function becomes a device function, so that the entry takes what every kernel takes.
_ADAPTER = """\
{source}
struct LaminaPointer {{
    void* address;
    template <class T> __device__ operator T*() const {{ return static_cast<T*>(address); }}
}};
extern "C" __global__ void __launch_bounds__({threads}) {entry}({parameters}) {{
    {function}({arguments});
}}
"""


def adapted(entry: RegisteredKernel, node: Node, target: GpuTarget) -> GpuKernel:
    source = LANGUAGES[target.device].preamble + _LAUNCH_BOUNDS.sub("", entry.kernel)
    if not (definitions := _DEFINITION.findall(source)):
        raise LaminaError("the source defines no '__global__ void' function")
    function, declared = definitions[-1]
    x, y, z = _sizes("block", entry.block or _DEFAULT_BLOCK, node)
    if not (isinstance(x, int) and isinstance(y, int) and isinstance(z, int)):
        raise LaminaError("its block cannot depend on a symbolic dimension")
    if not 0 < (threads := x * y * z) <= target.max_threads:
        raise LaminaError(f"a block must have 1 to {target.max_threads} threads, got {threads}")
    specs, elements = node.inputs + node.outputs, product(node.outputs[0].extents)
    grid = _sizes("grid", entry.grid or ceildiv(elements, threads), node)
    symbols = dimensions_of(node)
    pointers = [f"buffer{n}" for n in range(len(specs))]
    sizes = [f"size{n}" for n in range(1 + len(symbols))]
    arguments = [*(f"LaminaPointer{{{name}}}" for name in pointers), *sizes]
    if not len(pointers) <= (count := declared.count(",") + 1) <= len(arguments):
        raise LaminaError(
            f"'{function}' must take {len(pointers)} pointers and then up to {len(sizes)} sizes, "
            f"got {count} parameters"
        )
    parameters = [f"void* {name}" for name in (*pointers, "status")]
    text = _ADAPTER.format(
        source=source.replace("__global__", "__device__"),
        threads=threads,
        entry=_ENTRY,
        parameters=", ".join([*parameters, *(f"long long {name}" for name in sizes)]),
        function=function,
        arguments=", ".join(arguments[:count]),
    )
    return GpuKernel(text, _ENTRY, grid, (x, y, z), extents=(_ELEMENTS, *symbols))


def _sizes(what: str, given: Any, node: Node) -> tuple[Index, Index, Index]:
    value: Any = given(node) if callable(given) else given
    sizes: tuple[Any, ...] = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, int | Expr) for size in sizes):
        raise LaminaError(f"its {what} must be one to three integers, got {value!r}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z
