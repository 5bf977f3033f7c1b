"""From a kernel to source code, and how to launch it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from xdsl.dialects.func import FuncOp

from ...core.targets.gpu import GpuTarget
from ...dialects import plan, simt, te
from ...dialects.simt.ops import TIED
from ...errors import InvalidModelError
from ...runtime.gpu_kernel import GpuKernel
from ...runtime.kernel import KERNEL_SYMBOL
from .source.languages import LANGUAGES
from .source.printer import print_function, print_source, shared_offsets
from .te_to_simt import kernel_to_simt, loaded_extents

Kernel = te.KernelOp | plan.RoutineOp | FuncOp | simt.KernelOp


def generate_kernel(kernel: Kernel, target: GpuTarget) -> GpuKernel:
    """The source of ``kernel``, which is left as it is. Its name makes no difference."""
    program, language = _as_simt(kernel, target), LANGUAGES[target.device]
    function = print_function(program, KERNEL_SYMBOL, language)
    reports = [op for op in program.walk() if isinstance(op, simt.ReportOp)]
    is_loop_kernel = any(isinstance(op, simt.HasFailedOp) for op in program.walk())
    return GpuKernel(
        print_source([function], language),
        KERNEL_SYMBOL,
        grid=(program.blocks.data, 1, 1),
        block=(program.threads.int, 1, 1),
        shared_bytes=function.dynamic_shared_bytes,
        extents=function.extents,
        flops=program.flops.data,
        checks_indices=is_loop_kernel or bool(reports),
        is_loop_kernel=is_loop_kernel,
        messages=tuple(dict.fromkeys(op.message.data for op in reports if op.message)),
        is_tied=TIED in program.attributes,
        loaded_extents=loaded_extents(program),
    )


def emit_source(kernels: Mapping[str, Kernel], target: GpuTarget) -> str:
    """One source for all the kernels, under the names that they are given."""
    named = {name: _as_simt(kernel, target) for name, kernel in kernels.items()}
    language = LANGUAGES[target.device]
    functions = [print_function(x, name, language) for name, x in named.items()]
    if target.device == "hlsl" and len(named) > 1:
        functions = [
            replace(x, text=f"#ifdef {shader_macro(name)}\n{x.text}#endif\n")
            for name, x in zip(named, functions, strict=True)
        ]
    return print_source(functions, language)


def shader_macro(name: str) -> str:
    """What picks one shader from a source of several, since each has its buffers as globals."""
    return f"SHADER_{name}"


def _as_simt(kernel: Kernel, target: GpuTarget) -> simt.KernelOp:
    if isinstance(kernel, FuncOp):
        from .upstream.to_simt import function_to_simt  # Few modules need all those dialects.

        kernel = function_to_simt(kernel, target)
    program = kernel if isinstance(kernel, simt.KernelOp) else kernel_to_simt(kernel, target)
    _, shared_bytes = shared_offsets(program, target.narrowest_shared)
    needs = {
        "threads": (program.threads.int, target.max_threads),
        "bytes of shared memory": (shared_bytes, target.shared_bytes),
    }
    for what, (needed, most) in needs.items():
        if needed > most:
            raise InvalidModelError(
                f"@{kernel.sym_name.data}: a block needs {needed} {what}, "
                f"and {target.arch} allows {most}"
            )
    return program
