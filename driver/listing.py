"""The code of a module's kernels, as text for a person to read."""

from __future__ import annotations

from ..core.index_syntax import symbol_name
from ..dialects.settings import STAGES, cpu_target_of, gpu_target_of
from ..errors import OptionError
from .pass_manager import PassManager

DEVICE_OF_LANGUAGE = {
    "linalg": "cpu",
    "llvm": "cpu",
    "asm": "cpu",
    "cuda": "cuda",
    "ptx": "cuda",
    "hip": "rocm",
    "hlsl": "hlsl",
}


def list_code(manager: PassManager, language: str) -> str:
    """A module that has no kernels yet is compiled first."""
    module, device = manager.module, manager.options.default_device
    if device != DEVICE_OF_LANGUAGE[language]:
        raise OptionError(f"the device '{device}' has no code in '{language}'")
    if language == "linalg":
        from ..lowering.linalg import emit_linalg

        manager.run_through("kernels")
        return emit_linalg(module)
    if manager.pending or not any(op.name.endswith(".kernel") for op in module.ops):
        manager.run_through(STAGES[-1])
    if gpu := gpu_target_of(module):
        from ..lowering.gpu import emit_source, kernels_of
        from ..runtime.gpu.cuda.nvrtc import compile_cuda

        # Names are prefixed, since one may be a C function's.
        named = {f"lamina_{symbol_name(x.sym_name.data)}": x for x in kernels_of(module)}
        source = emit_source(named, gpu)
        return compile_cuda(source, gpu.arch).ptx if language == "ptx" else source
    from ..lowering.cpu.llvm import Kernel, emit_assembly, emit_llvm

    emit = emit_llvm if language == "llvm" else emit_assembly
    return emit([op for op in module.ops if isinstance(op, Kernel)], cpu_target_of(module))
