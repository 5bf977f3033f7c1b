"""Gets the code of a module's kernels, from the cache or by compiling them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from ...backends import backend_for
from ...backends.kernel_workers import Helpers
from ...backends.kernels import Job, Kernel, anonymous_text, kernels_of
from ...core.log import logger
from ...dialects import te
from ...dialects.settings import target_of
from ...dialects.simt.ops import LOADED_EXTENTS
from ...runtime.kernel import KernelCode
from ..observer import Observer


@dataclass(frozen=True)
class CompiledKernels:
    codes: dict[str, KernelCode]
    """By the kernel's symbol."""
    cache_hits: int
    cache_misses: int


@dataclass(frozen=True)
class EarlyStart(Observer):
    """Lets helpers do their imports while the passes run."""

    helpers: Helpers

    def starting_on(self, module: ModuleOp) -> None:
        backend_for(target_of(module)).start_helpers(module, self.helpers)


def compile_kernels(
    module: ModuleOp,
    observer: Observer | None = None,
    helpers: Helpers | None = None,
    *,
    optimise: bool = True,
) -> CompiledKernels:
    observer, backend = observer or Observer(), backend_for(target_of(module))
    jobs: dict[Kernel, Job] = {}
    codes: dict[Job, KernelCode] = {}
    missing: dict[Job, Kernel] = {}
    for kernel in kernels_of(module):
        text = anonymous_text(kernel)
        job = jobs[kernel] = Job(backend.cache_key(text, optimise), text)
        if code := backend.cached_code(job.key):
            codes[job] = code
        else:
            missing[job] = kernel
    hits = sum(job in codes for job in jobs.values())
    logger.info("%d of %d kernels are in the cache", hits, len(jobs))
    observer.working_on("Compiling kernels", 0, len(missing))
    compiled = backend.compile_kernels(missing, helpers or Helpers(), optimise)
    for done, (job, code) in enumerate(compiled, 1):
        observer.working_on("Compiling kernels", done, len(missing))
        logger.debug("compiled @%s", missing[job].sym_name.data)
        codes[job] = code
    named = {
        x.sym_name.data: replace(codes[job], text=job.text if _can_be_tuned(x) else "")
        for x, job in jobs.items()
    }
    return CompiledKernels(named, hits, len(jobs) - hits)


def _can_be_tuned(kernel: Kernel) -> bool:
    """Made-up data would not give a kernel the extents that it loads."""
    return isinstance(kernel, te.KernelOp) and LOADED_EXTENTS not in kernel.attributes
