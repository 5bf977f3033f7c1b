"""Gets the machine code of a module's kernels, from the cache or by compiling them."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from io import StringIO

from xdsl.dialects.builtin import ModuleOp

from ..dialects import simd, te
from ..dialects.array_syntax import WeightPrinter
from ..dialects.diagnostics import place_of
from ..errors import LaminaError
from ..lowering import compile_kernel
from ..runtime.cache import Store, make_key
from ..runtime.kernel import KERNEL_SYMBOL, KernelCode
from ..runtime.target import Target
from .kernel_workers import Job, code_from_entry, code_to_entry, run_jobs
from .log import logger
from .observer import Observer

Kernel = te.KernelOp | simd.KernelOp


@dataclass(frozen=True)
class CompiledKernels:
    codes: dict[str, KernelCode]
    """By the kernel's symbol."""
    cache_hits: int
    cache_misses: int


def kernels_of(module: ModuleOp) -> list[Kernel]:
    return [op for op in module.ops if isinstance(op, Kernel)]


def compile_kernels(
    module: ModuleOp, target: Target, observer: Observer | None = None, *, optimise: bool = True
) -> CompiledKernels:
    observer = observer or Observer()
    keys: dict[str, str] = {}
    codes: dict[str, KernelCode] = {}
    missing: dict[str, tuple[Kernel, Job]] = {}
    for kernel in kernels_of(module):
        text = anonymous_text(kernel)
        key = keys[kernel.sym_name.data] = make_key(text, asdict(target), optimise)
        if entry := Store.for_kernel(key).read(key, ".o"):
            codes[key] = code_from_entry(*entry)
        else:
            missing[key] = kernel, Job(key, text)
    hits = sum(key in codes for key in keys.values())
    logger.info("%d of %d kernels are in the cache", hits, len(keys))

    def compile_here(job: Job) -> KernelCode:
        return _compile(missing[job.key][0], target, optimise)

    jobs = [job for _, job in missing.values()]
    observer.working_on("Compiling kernels", 0, len(jobs))
    for done, (job, code) in enumerate(run_jobs(jobs, target, optimise, compile_here), 1):
        observer.working_on("Compiling kernels", done, len(jobs))
        logger.debug("compiled @%s", missing[job.key][0].sym_name.data)
        codes[job.key] = code
        Store.for_kernel(job.key).write(job.key, ".o", *code_to_entry(code))
    return CompiledKernels({name: codes[key] for name, key in keys.items()}, hits, len(keys) - hits)


def anonymous_text(kernel: Kernel) -> str:
    """Without its name or its locations, so that models share their equal kernels."""
    text = StringIO()
    WeightPrinter(text).print_op(kernel)
    return text.getvalue().replace(f"@{kernel.sym_name.data}", f"@{KERNEL_SYMBOL}", 1)


def _compile(kernel: Kernel, target: Target, optimise: bool) -> KernelCode:
    place = f"{place_of(kernel)} @{kernel.sym_name.data}"
    try:
        return compile_kernel(kernel, None, target, optimise=optimise)
    except LaminaError as error:
        raise type(error)(f"{place}: {error}") from error
    except Exception as error:
        error.add_note(f"while compiling {place}")
        raise
