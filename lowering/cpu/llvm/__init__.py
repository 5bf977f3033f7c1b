"""From kernels to LLVM IR, assembly and object code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm
from xdsl.dialects.func import FuncOp

from ....core.targets.cpu import CpuTarget
from ....dialects import plan, simd, te
from ....dialects.simd.ops import OPTIMIZE
from ....passes.simd.expand_math import expand_math
from ....runtime.kernel import KERNEL_SYMBOL, CpuCode
from ..te_to_loops import lower_kernel
from . import ir
from .translate import add_kernel, extents_of, forks

Kernel = te.KernelOp | plan.RoutineOp | FuncOp | simd.KernelOp

_machine = cache(CpuTarget.machine)
"""Its first kernel fills its tables, which takes longer than a small kernel does."""


def compile_kernel(kernel: Kernel, target: CpuTarget, *, optimise: bool = True) -> CpuCode:
    """Native code for ``kernel``, which is left as it is."""
    loops = _as_loops(kernel, target)
    with _llvm_module({KERNEL_SYMBOL: loops}, target, optimise) as module:
        return describe_kernel(loops, _machine(target, optimise).emit_object(module))


def describe_kernel(loops: simd.KernelOp, code: bytes) -> CpuCode:
    sizes = loops.tasks.data, loops.scratch_bytes.data, loops.flops.data
    return CpuCode(code, extents_of(loops), *sizes, forks(loops))


def compile_together(kernels: Mapping[str, Kernel], target: CpuTarget) -> tuple[str, bytes]:
    """One module that exports the kernels under these names: its LLVM IR, and its object."""
    loops = {name: _as_loops(kernel, target) for name, kernel in kernels.items()}
    with _llvm_module(loops, target) as module:
        return str(module), _machine(target, True).emit_object(module)


def emit_llvm(kernels: Iterable[Kernel], target: CpuTarget) -> str:
    with _llvm_module(_by_name(kernels, target), target) as module:
        return str(module)


def emit_assembly(kernels: Iterable[Kernel], target: CpuTarget) -> str:
    with _llvm_module(_by_name(kernels, target), target) as module:
        return _machine(target, True).emit_assembly(module)


def _by_name(kernels: Iterable[Kernel], target: CpuTarget) -> dict[str, simd.KernelOp]:
    # Prefixed, since a kernel may be named after the C function that it calls.
    return {f"lamina_{x.sym_name.data}": _as_loops(x, target) for x in kernels}


def _as_loops(kernel: Kernel, target: CpuTarget) -> simd.KernelOp:
    if isinstance(kernel, simd.KernelOp):
        return kernel
    expand_math(loops := lower_kernel(kernel, target), target)
    return loops


@contextmanager
def _llvm_module(
    kernels: Mapping[str, simd.KernelOp], target: CpuTarget, optimise: bool = True
) -> Iterator[llvm.ModuleRef]:
    machine = _machine(target, optimise)
    source = ir.Module(target.triple, str(machine.target_data))
    for symbol, kernel in kernels.items():
        add_kernel(source, kernel, symbol, target)
    # The global context only grows. The collector might free this one before its module.
    with llvm.create_context() as context, llvm.parse_assembly(str(source), context) as module:
        if optimise:
            _optimise(module, machine, any(OPTIMIZE in x.attributes for x in kernels.values()))
        yield module


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, fully: bool) -> None:
    """The code is already tiled and vectorised. Only a user's loops gain from the rest of -O2."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    (builder.getModulePassManager() if fully else _tidying_passes()).run(module, builder)


@cache
def _tidying_passes() -> llvm.ModulePassManager:
    """Made once, since llvmlite never frees a pass manager."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes
