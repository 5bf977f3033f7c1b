"""From a kernel to source code, and how to launch it."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp

from ...dialects import simt, te
from ...errors import InvalidModelError
from ...runtime.gpu import GpuKernel, GpuTarget
from ...runtime.index_syntax import symbol_name
from ...runtime.kernel import KERNEL_SYMBOL
from .source.cuda import CUDA
from .source.printer import print_function, print_source, shared_offsets
from .te_to_simt import kernel_to_simt

Kernel = te.KernelOp | simt.KernelOp


def kernels_of(module: ModuleOp) -> list[Kernel]:
    return [op for op in module.ops if isinstance(op, Kernel)]


def generate_kernel(kernel: Kernel, target: GpuTarget) -> GpuKernel:
    """CUDA C for ``kernel``, which is left as it is. Its name makes no difference."""
    program = _as_simt(kernel, target)
    function = print_function(program, KERNEL_SYMBOL, CUDA)
    return GpuKernel(
        print_source([function], CUDA),
        KERNEL_SYMBOL,
        grid=(program.blocks.data, 1, 1),
        block=(program.threads.int, 1, 1),
        shared_bytes=function.dynamic_shared_bytes,
        extents=function.extents,
        flops=program.flops.data,
        checks_indices=any(isinstance(op, simt.ReportOp) for op in program.walk()),
    )


def emit_cuda(kernels: Iterable[Kernel], target: GpuTarget) -> str:
    """One source for all the kernels. Names are prefixed, since one may be a C function's."""
    named = {f"lamina_{symbol_name(x.sym_name.data)}": _as_simt(x, target) for x in kernels}
    return print_source([print_function(x, name, CUDA) for name, x in named.items()], CUDA)


def _as_simt(kernel: Kernel, target: GpuTarget) -> simt.KernelOp:
    program = kernel if isinstance(kernel, simt.KernelOp) else kernel_to_simt(kernel, target)
    needs = {
        "threads": (program.threads.int, target.max_threads),
        "bytes of shared memory": (shared_offsets(program)[1], target.shared_bytes),
    }
    for what, (needed, most) in needs.items():
        if needed > most:
            raise InvalidModelError(
                f"@{kernel.sym_name.data}: a block needs {needed} {what}, "
                f"and {target.arch} allows {most}"
            )
    return program
