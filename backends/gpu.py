"""What the GPUs share: one pipeline to ``simt``, whose kernels are printed as source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar

from xdsl.passes import ModulePass

from ..core.index import Index, product, symbol
from ..core.index_syntax import symbol_name
from ..core.targets import GpuTarget
from ..dialects import plan, te
from ..errors import InvalidModelError
from ..lowering.gpu import generate
from ..lowering.gpu.load_extents import GpuLoadExtentsPass
from ..lowering.gpu.pack_launches import GpuPackLaunchesPass
from ..lowering.gpu.partition import GpuPartitionPass
from ..lowering.gpu.schedule import GpuSchedulePass
from ..lowering.gpu.search_space import GpuSearchSpace
from ..lowering.gpu.te_to_simt import TeToSimtPass
from ..lowering.nn_to_routines import NnToRoutinesPass
from ..passes.nn.fusion.fuse import FusePass
from ..passes.nn.fusion.multiversion import MultiversionPass
from ..passes.nn.layout.hoist_constants import HoistConstantsPass
from ..passes.nn.precision.block_products import BlockProductsPass
from ..passes.nn.precision.lower_quantization import LowerQuantizationPass
from ..passes.nn.precision.mixed_precision import MixedPrecisionPass
from ..passes.nn.precision.quantize_weights import QuantizeWeightsPass
from ..passes.nn.simplify.decompose import DecomposePass
from ..runtime.gpu_kernel import GpuCode, GpuKernel
from ..runtime.system.cache import Store, make_key
from ..runtime.system.threads import thread_pool
from .hand_written.building import building
from .hand_written.gpu import adapted
from .kernel_workers import Helpers
from .kernels import Job, Kernel, blamed_on
from .options import PipelineOptions
from .protocol import Backend, Stage

PANEL = 16
"""Columns of packed weights. Four threads read a row of words, and a block streams one panel."""


@dataclass(frozen=True)
class GpuBackend(Backend):
    """A kernel stays source until it is loaded, since only then is the GPU known."""

    target: GpuTarget
    suffix: ClassVar[str]
    """Of a source file."""

    @property
    def decodes(self) -> bool:
        """Whether it has packed weights, a cache that is written in place, and their kernels."""
        return self.target.device != "hlsl"

    def passes(self, stage: Stage, options: PipelineOptions) -> Iterator[ModulePass]:
        if options.has_loops:
            yield from _loop_passes(stage, options)
        match stage:
            case "layout":
                if options.weight_bits:
                    yield QuantizeWeightsPass(options.weight_bits)
                if self.decodes and options.fold_constants and not options.plain:
                    yield BlockProductsPass(
                        options.fast_math and self.target.has_tensor_cores, PANEL
                    )
                yield LowerQuantizationPass(options.patterns)
                yield MixedPrecisionPass()  # Before a widened weight is stored.
                if options.fold_constants:
                    yield HoistConstantsPass(masks=False, widening=not self.decodes)
            case "fuse":
                yield DecomposePass(sequential=True, attention=True, keep_tied=self.decodes)
                fusion = options.fusion_level, options.fuse_reductions, options.patterns
                yield FusePass(*fusion, operand_tiles=True)
                if self.decodes and not options.plain:
                    yield MultiversionPass(for_gpu=True)
            case "kernels":
                yield NnToRoutinesPass(fuse=options.fusion_level >= 2)
            case "schedule":
                yield GpuPartitionPass(options.plain, options.fast_math)
                yield GpuSchedulePass(options.plain, options.fast_math, options.preset_schedules)
            case "after:schedule" if options.fusion_level in (1, 2):  # They join independent work.
                yield GpuPackLaunchesPass()
            case "after:plan-build" if self.decodes:
                yield GpuLoadExtentsPass()
            case "loops":
                yield TeToSimtPass()

    def search_space(self, kernel: te.KernelOp, threads: int) -> GpuSearchSpace:
        return GpuSearchSpace(kernel, self.target, self.compile_source)

    def cache_key(self, text: str, optimise: bool) -> str:
        return make_key(text, asdict(self.target))

    def cached_code(self, key: str) -> GpuCode | None:
        if not (entry := Store.for_kernel(key).read(key, self.suffix)):
            return None
        source, metadata = entry
        return GpuCode(GpuKernel.described_by(metadata, source.decode()))

    def compile_source(self, kernel: GpuKernel, key: str = "") -> GpuCode:
        """With a ``key``, the code is cached."""
        if key:
            metadata = kernel.description() | {"arch": self.target.arch}
            Store.for_kernel(key).write(key, self.suffix, kernel.source.encode(), metadata)
        return GpuCode(kernel)

    def compile_kernels(
        self, kernels: Mapping[Job, Kernel], helpers: Helpers, optimise: bool
    ) -> Iterator[tuple[Job, GpuCode]]:
        """A toolchain works on other threads while this one generates source."""
        with thread_pool() as pool:
            futures = {}
            for job, kernel in kernels.items():
                with blamed_on(kernel):
                    source = self.describe(kernel).kernel
                futures[job] = pool.submit(self.compile_source, source, job.key)
            for job, future in futures.items():
                with blamed_on(kernels[job]):
                    code = future.result()
                yield job, code

    def describe(self, kernel: Kernel) -> GpuCode:
        return GpuCode(generate.generate_kernel(_own(kernel), self.target))

    def emit(self, kernels: Sequence[Kernel], form: str) -> str:
        # Names are prefixed, since one may be a C function's.
        named = {f"lamina_{symbol_name(x.sym_name.data)}": _own(x) for x in kernels}
        return generate.emit_source(named, self.target)

    def build_hand_written(self, op: plan.HandWrittenOp) -> tuple[GpuCode, tuple[Index, ...]]:
        with building(op, for_gpu=True) as (entry, node):
            kernel = adapted(entry, node, self.target)
            key = self.cache_key(repr(kernel), optimise=True)
            code = self.cached_code(key) or self.compile_source(kernel, key)
        return code, (product(node.outputs[0].extents), *map(symbol, kernel.extents[1:]))


def _loop_passes(stage: Stage, options: PipelineOptions) -> Iterator[ModulePass]:
    from ..lowering.gpu.upstream.schedule_tiles import GpuScheduleTilesPass
    from ..lowering.gpu.upstream.split import GpuSplitLoopsPass
    from ..lowering.gpu.upstream.to_simt import LoopsToSimtPass

    if stage == "schedule":
        yield GpuScheduleTilesPass(options.plain, options.fast_math)
    elif stage == "after:plan-build":
        yield GpuSplitLoopsPass()
    elif stage == "loops":
        yield LoopsToSimtPass()


def _own(kernel: Kernel) -> generate.Kernel:
    if not isinstance(kernel, generate.Kernel):
        raise InvalidModelError("it is a CPU kernel, so compile it with device='cpu'")
    return kernel
