"""The CPU: packed weights and register tiles, compiled by LLVM."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ..core.index import Index
from ..core.targets import CpuTarget
from ..dialects import plan, simd, te
from ..errors import InvalidModelError
from ..lowering.cpu import llvm
from ..lowering.cpu.schedule import SchedulePass
from ..lowering.cpu.search_space.space import CpuSearchSpace
from ..lowering.cpu.share_stages import ShareStagesPass
from ..lowering.cpu.te_to_loops import TeToLoopsPass
from ..lowering.nn_to_routines import NnToRoutinesPass
from ..lowering.search_space import SearchSpace
from ..passes.nn.fusion.fuse import FusePass
from ..passes.nn.fusion.multiversion import MultiversionPass
from ..passes.nn.layout.channels_first import ChannelsFirstPass
from ..passes.nn.layout.hoist_constants import HoistConstantsPass
from ..passes.nn.layout.pack_weights import PackWeightsPass
from ..passes.nn.layout.split_reductions import SplitReductionsPass
from ..passes.nn.layout.widen_groups import WidenGroupsPass
from ..passes.nn.layout.winograd import WinogradPass
from ..passes.nn.precision.bf16_products import Bf16ProductsPass
from ..passes.nn.precision.block_products import BlockProductsPass
from ..passes.nn.precision.integer_products import IntegerProductsPass
from ..passes.nn.precision.lower_quantization import LowerQuantizationPass
from ..passes.nn.precision.mixed_precision import MixedPrecisionPass
from ..passes.nn.precision.quantize_weights import QuantizeWeightsPass
from ..passes.nn.simplify.decompose import DecomposePass
from ..passes.nn.simplify.recognize_attention import RecognizeAttentionPass
from ..passes.simd.expand_math import ExpandMathPass
from ..runtime.kernel import CpuCode
from ..runtime.system.cache import Store, make_key
from .hand_written.cpu import build_for_cpu
from .kernel_workers import Helpers, code_from_entry, code_to_entry
from .kernels import Job, Kernel, blamed_on
from .options import PipelineOptions
from .protocol import Backend, Stage


@dataclass(frozen=True)
class CpuBackend(Backend):
    target: CpuTarget

    def passes(self, stage: Stage, options: PipelineOptions) -> Iterator[ModulePass]:
        if options.has_loops:
            from .loop_kernels import loop_passes

            yield from loop_passes(stage, options)
        match stage:
            case "layout":
                yield from _layout(options)
            case "fuse":
                yield DecomposePass()  # Again, since a user's pass may have added operations.
                yield FusePass(options.fusion_level, options.fuse_reductions, options.patterns)
                if not options.plain:
                    yield MultiversionPass()
            case "kernels":
                yield NnToRoutinesPass()
            case "schedule":
                if not options.plain:
                    yield ShareStagesPass()
                yield SchedulePass(options.plain)
            case "loops":
                yield TeToLoopsPass()
                yield ExpandMathPass()

    def search_space(self, kernel: te.KernelOp, threads: int) -> CpuSearchSpace:
        return CpuSearchSpace(kernel, self.target, threads)

    def loop_search_space(self, kernel: FuncOp, inputs: int) -> SearchSpace[Any] | None:
        from .loop_search_space import LoopSearchSpace, can_run_alone

        return LoopSearchSpace(kernel, inputs, self.target) if can_run_alone(kernel) else None

    def start_helpers(self, module: ModuleOp, helpers: Helpers) -> None:
        # A graph has about a kernel for every two types in it.
        helpers.expect(len({x.type for op in module.walk() for x in op.results}) // 2)

    def cache_key(self, text: str, optimise: bool) -> str:
        return make_key(text, asdict(self.target), optimise)

    def cached_code(self, key: str) -> CpuCode | None:
        entry = Store.for_kernel(key).read(key, ".o")
        return code_from_entry(*entry) if entry else None

    def compile_kernels(
        self, kernels: Mapping[Job, Kernel], helpers: Helpers, optimise: bool
    ) -> Iterator[tuple[Job, CpuCode]]:
        def compile_here(job: Job) -> CpuCode:
            with blamed_on(kernel := kernels[job]):
                return llvm.compile_kernel(_own(kernel), self.target, optimise=optimise)

        # The text of a loop kernel lacks the locations that its messages show.
        own = [job for job, kernel in kernels.items() if plan.is_loop_kernel(kernel)]
        with helpers:
            shared = [job for job in kernels if job not in own]
            compiled = helpers.run(shared, self.target, optimise, compile_here)
            for job, code in chain(compiled, zip(own, map(compile_here, own), strict=True)):
                Store.for_kernel(job.key).write(job.key, ".o", *code_to_entry(code))
                yield job, code

    def describe(self, kernel: Kernel) -> CpuCode:
        assert isinstance(kernel, simd.KernelOp)
        return llvm.describe_kernel(kernel, b"")

    def emit(self, kernels: Sequence[Kernel], form: str) -> str:
        emit = llvm.emit_assembly if form == "asm" else llvm.emit_llvm
        return emit(map(_own, kernels), self.target)

    def build_hand_written(self, op: plan.HandWrittenOp) -> tuple[CpuCode, tuple[Index, ...]]:
        return build_for_cpu(op, self.target)


def _layout(options: PipelineOptions) -> Iterator[ModulePass]:
    if options.online_attention:
        yield RecognizeAttentionPass()
    if options.weight_bits:
        yield QuantizeWeightsPass(options.weight_bits)
    if not options.plain:
        yield IntegerProductsPass()
        if options.fold_constants:  # Or each call would pack the weights.
            yield BlockProductsPass(options.fast_math)
        yield WidenGroupsPass()
        yield SplitReductionsPass()
    yield LowerQuantizationPass(options.patterns)
    yield MixedPrecisionPass()  # Before a widened weight is transformed or stored.
    if not options.plain:
        yield ChannelsFirstPass()  # Once it is known which convolutions are in float32.
    if options.fold_constants:
        if options.winograd:
            yield WinogradPass(variable_weights=True, bf16=options.fast_math)
        if options.fast_math:
            yield Bf16ProductsPass()
        yield HoistConstantsPass()  # After the passes that put operations on weights.
    if not options.plain:
        yield PackWeightsPass()


def _own(kernel: Kernel) -> llvm.Kernel:
    if not isinstance(kernel, llvm.Kernel):
        raise InvalidModelError("it is a GPU kernel, so compile it with device='cuda'")
    return kernel
