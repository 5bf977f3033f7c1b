"""Gets the machine code of a module's kernels, from the cache or by compiling them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from io import StringIO

from xdsl.dialects.builtin import ModuleOp

from ...backends.gpu_kernels import compile_gpu_code, gpu_kernel_key, read_gpu_code
from ...backends.kernel_workers import Helpers, Job, code_from_entry, code_to_entry
from ...core.log import logger
from ...core.targets.cpu import CpuTarget
from ...core.targets.gpu import GpuTarget
from ...dialects import plan, simd, simt, te
from ...dialects.common.array_syntax import WeightPrinter
from ...dialects.common.diagnostics import place_of
from ...dialects.settings import gpu_target_of
from ...errors import InvalidModelError, LaminaError
from ...lowering.cpu.llvm import compile_kernel
from ...runtime.gpu_kernel import GpuCode
from ...runtime.kernel import KERNEL_SYMBOL, KernelCode
from ...runtime.system.cache import Store, make_key
from ...runtime.system.threads import thread_pool
from ..observer import Observer

Kernel = te.KernelOp | plan.RoutineOp | simd.KernelOp | simt.KernelOp
Code = KernelCode | GpuCode
Missing = dict[str, tuple[Kernel, Job]]
"""The kernels to compile, by their keys in the cache."""


@dataclass(frozen=True)
class CompiledKernels:
    codes: dict[str, Code]
    """By the kernel's symbol."""
    cache_hits: int
    cache_misses: int


@dataclass(frozen=True)
class EarlyStart(Observer):
    """Lets helpers do their imports while the passes run."""

    helpers: Helpers

    def starting_on(self, module: ModuleOp) -> None:
        if not gpu_target_of(module):  # A graph has about a kernel for every two types in it.
            self.helpers.expect(len({x.type for op in module.walk() for x in op.results}) // 2)


def kernels_of(module: ModuleOp) -> list[Kernel]:
    return [op for op in module.ops if isinstance(op, Kernel)]


def compile_kernels(
    module: ModuleOp,
    target: CpuTarget,
    observer: Observer | None = None,
    helpers: Helpers | None = None,
    *,
    optimise: bool = True,
) -> CompiledKernels:
    """For the module's GPU if it has one, and otherwise for ``target``."""
    observer, gpu = observer or Observer(), gpu_target_of(module)
    keys: dict[str, str] = {}
    texts: dict[str, str] = {}
    codes: dict[str, Code] = {}
    missing: Missing = {}
    for kernel in kernels_of(module):
        text = anonymous_text(kernel)
        key = gpu_kernel_key(text, gpu) if gpu else make_key(text, asdict(target), optimise)
        keys[kernel.sym_name.data] = key
        texts[key] = text if isinstance(kernel, te.KernelOp) else ""
        if code := read_gpu_code(key, gpu) if gpu else _read_cpu_code(key):
            codes[key] = code
        else:
            missing[key] = kernel, Job(key, text)
    hits = sum(key in codes for key in keys.values())
    logger.info("%d of %d kernels are in the cache", hits, len(keys))
    observer.working_on("Compiling kernels", 0, len(missing))
    if gpu:
        compiled = _compile_for_gpu(missing, gpu)
    else:
        compiled = _compile_for_cpu(missing, target, optimise, helpers or Helpers())
    for done, (key, code) in enumerate(compiled, 1):
        observer.working_on("Compiling kernels", done, len(missing))
        logger.debug("compiled @%s", missing[key][0].sym_name.data)
        codes[key] = code
    named = {name: replace(codes[key], text=texts[key]) for name, key in keys.items()}
    return CompiledKernels(named, hits, len(keys) - hits)


def anonymous_text(kernel: Kernel) -> str:
    """Without its name or its locations, so that models share their equal kernels."""
    text = StringIO()
    WeightPrinter(text).print_op(kernel)
    return text.getvalue().replace(f"@{kernel.sym_name.data}", f"@{KERNEL_SYMBOL}", 1)


def _read_cpu_code(key: str) -> KernelCode | None:
    entry = Store.for_kernel(key).read(key, ".o")
    return code_from_entry(*entry) if entry else None


def _compile_for_cpu(
    missing: Missing, target: CpuTarget, optimise: bool, helpers: Helpers
) -> Iterator[tuple[str, KernelCode]]:
    def compile_here(job: Job) -> KernelCode:
        kernel = missing[job.key][0]
        with blamed_on(kernel):
            if isinstance(kernel, simt.KernelOp):
                raise InvalidModelError("it is a GPU kernel, so compile it with device='cuda'")
            return compile_kernel(kernel, None, target, optimise=optimise)

    jobs = [job for _, job in missing.values()]
    with helpers:
        for job, code in helpers.run(jobs, target, optimise, compile_here):
            Store.for_kernel(job.key).write(job.key, ".o", *code_to_entry(code))
            yield job.key, code


def _compile_for_gpu(missing: Missing, target: GpuTarget) -> Iterator[tuple[str, GpuCode]]:
    """NVRTC works on other threads while this one generates source."""
    from ...lowering.gpu import generate_kernel

    with thread_pool() as pool:
        futures = {}
        for key, (kernel, _) in missing.items():
            with blamed_on(kernel):
                if isinstance(kernel, plan.RoutineOp | simd.KernelOp):
                    raise InvalidModelError("it is a CPU kernel, so compile it with device='cpu'")
                futures[key] = pool.submit(
                    compile_gpu_code, key, generate_kernel(kernel, target), target
                )
        for key, future in futures.items():
            with blamed_on(missing[key][0]):
                code = future.result()
            yield key, code


@contextmanager
def blamed_on(kernel: Kernel) -> Iterator[None]:
    place = f"{place_of(kernel)} @{kernel.sym_name.data}"
    try:
        yield
    except LaminaError as error:
        raise type(error)(f"{_nodes_served_by(kernel)}{place}: {error}") from error
    except Exception as error:
        error.add_note(f"while compiling {place}")
        raise


def _nodes_served_by(kernel: Kernel) -> str:
    """Those of its first call, for a message. Kernels are shared, so they hold no names."""
    for op in kernel.get_toplevel_object().walk():
        is_call = isinstance(op, te.CallOp | plan.KernelWorkOp)
        if is_call and op.callee.root_reference == kernel.sym_name and op.nodes:
            return ", ".join(f"node '{node}'" for node in op.nodes) + ": "
    return ""
