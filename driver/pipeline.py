"""The passes of each stage, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

from ..autotune.tune import TunePass
from ..lowering.cpu.nn_to_routines import NnToRoutinesPass
from ..lowering.cpu.schedule import SchedulePass
from ..lowering.cpu.share_stages import ShareStagesPass
from ..lowering.cpu.te_to_loops import TeToLoopsPass
from ..lowering.graph.nn_to_te import NnToTePass
from ..lowering.plan.build import PlanBuildPass
from ..passes.nn.fusion.fuse import FusePass
from ..passes.nn.layout.hoist_constants import HoistConstantsPass
from ..passes.nn.layout.layout import LayoutPass
from ..passes.nn.layout.pack_weights import PackWeightsPass
from ..passes.nn.layout.split_reductions import SplitReductionsPass
from ..passes.nn.layout.transpose_vecdot import TransposeVecdotPass
from ..passes.nn.layout.widen_groups import WidenGroupsPass
from ..passes.nn.layout.winograd import WinogradPass
from ..passes.nn.precision.bf16_products import Bf16ProductsPass
from ..passes.nn.precision.integer_products import IntegerProductsPass
from ..passes.nn.precision.mixed_precision import MixedPrecisionPass
from ..passes.nn.raising.raise_formulas import RaiseFormulasPass
from ..passes.nn.simplify.canonicalize import CanonicalizePass
from ..passes.nn.simplify.decompose import DecomposePass
from ..passes.nn.simplify.fold_constants import FoldConstantsPass
from ..passes.nn.simplify.fold_scales import FoldScalesPass
from ..passes.nn.simplify.merge_matmuls import MergeMatmulsPass
from ..passes.nn.simplify.recognize_composites import RecognizeCompositesPass
from ..passes.nn.simplify.simplify_control import SimplifyControlPass
from ..passes.plan.assign_memory import AssignMemoryPass
from ..passes.plan.assign_streams import AssignStreamsPass
from ..passes.plan.select_candidates import SelectCandidatesPass
from ..passes.plan.select_kernels import SelectKernelsPass
from ..passes.plan.update_in_place import UpdateInPlacePass
from ..passes.simd.expand_math import ExpandMathPass
from ..passes.te.inline import InlinePass
from ..passes.training.repeat_padding import RepeatPaddingPass
from . import training
from .extensions import registry
from .options import Options
from .tuning.time_kernels import TimeKernelsPass
from .tuning.tune_graph import TuneLayoutPass, TuneWinogradPass


def simplify(options: Options) -> Iterator[ModulePass]:
    hand_written = options.kernel_selection and not options.antares_mode
    backward = list(training.backward(options)) if options.autodiff else []
    yield from training.before_rewrites(options)
    if hand_written and not backward:  # A hand-written kernel has no gradient.
        yield SelectKernelsPass()  # While the operations are still those that the user named.
    yield from canonical(options)
    if backward:
        yield from differentiated(options, *backward)
    if hand_written and (options.pattern_substitution or backward):
        yield SelectKernelsPass()  # For the composites that were spelled out.
    if options.pattern_substitution:
        yield FoldScalesPass()  # After the composites are recognised by their scale factors.
        yield MergeMatmulsPass()


def canonical(options: Options) -> Iterator[ModulePass]:
    # Early, so that every rewrite sees inside a user's operations.
    yield DecomposePass(keep_vjp=options.autodiff)
    yield from _tidied(options)
    if options.pattern_substitution:
        yield RecognizeCompositesPass()  # After CSE, since it compares operands.


def differentiated(
    options: Options, *backward: ModulePass, is_final: bool = True
) -> Iterator[ModulePass]:
    """Unless it ``is_final``, the result may be differentiated again."""
    yield LayoutPass()  # First, or the backward graph would mirror each transpose.
    yield from backward
    yield DecomposePass(keep_stop_gradient=not is_final)
    yield from _tidied(options)


def _tidied(options: Options) -> Iterator[ModulePass]:
    yield RaiseFormulasPass()  # First, so that the rewrites see an expression as they see a model.
    # Before the rewrites, which look for weights in an operation's own block.
    yield SimplifyControlPass(weights=bool(options.const_folding_backend))
    yield FoldConstantsPass(shapes_only=not options.const_folding_backend)
    yield CanonicalizePass(fold_reshapes=options.fold_reshape_op)
    if options.cse:
        yield CommonSubexpressionElimination()


def layout(options: Options) -> Iterator[ModulePass]:
    # A server's schedules would suit no other client, if each chose its own kernels.
    tunes_here = options.kernel_tuning and not options.antares_codegen_server
    tuning = tunes_here or options.layout_tuning, options.thread_num_per_node, options.numa_node_num
    if not (options.autodiff or options.training_optimizer):  # Their layout is already settled.
        yield TuneLayoutPass(*tuning)
    yield LayoutPass()
    if options.transpose_vecdot:
        yield TransposeVecdotPass()
    if options.kernel_selection and not _is_for_gpu(options):
        yield WidenGroupsPass()
        yield SplitReductionsPass()
        yield IntegerProductsPass()
    yield MixedPrecisionPass()  # Before a widened weight is transformed or stored.
    if options.winograd and options.const_folding_backend and not _is_for_gpu(options):
        yield TuneWinogradPass(*tuning)
        yield WinogradPass(variable_weights=True)
    if options.fast_math and options.const_folding_backend and not _is_for_gpu(options):
        yield Bf16ProductsPass()
    if options.const_folding_backend:
        yield HoistConstantsPass()  # After the passes that put operations on weights.
    if options.kernel_selection and not _is_for_gpu(options):
        yield PackWeightsPass()
    if options.autodiff:
        yield RepeatPaddingPass()  # After the last CSE, which would undo it.


def fuse(options: Options) -> Iterator[ModulePass]:
    # Again, since a user's pass may have added operations of their own.
    yield DecomposePass(sequential=_is_for_gpu(options))
    yield FusePass(
        level=options.kernel_fusion_level,
        reductions=options.fuse_reductions,
        patterns=options.pattern_substitution,
        operand_tiles=_is_for_gpu(options),
    )


def kernels(options: Options) -> Iterator[ModulePass]:
    candidates = options.default_device == "rocm" and options.rocm_candidate_kernels
    if candidates and options.kernel_selection and not options.antares_mode:
        yield SelectCandidatesPass()  # After fusion, which a hand-written kernel would hinder.
    yield NnToRoutinesPass()
    yield NnToTePass()
    yield InlinePass()


def schedule(options: Options) -> Iterator[ModulePass]:
    yield from _default_schedules(options)
    yield tuning_pass(options)  # Last, to measure the kernels that will run.


def tuning_pass(options: Options) -> ModulePass:
    return TunePass(
        measure=options.kernel_tuning and options.kernel_tuning_steps > 0,
        threads=options.thread_num_per_node,
        nodes=options.numa_node_num,
        steps=options.kernel_tuning_steps,
        seconds=options.kernel_tuning_seconds,
        server=options.antares_codegen_server,
    )


def _default_schedules(options: Options) -> Iterator[ModulePass]:
    plain = not options.kernel_selection
    if not _is_for_gpu(options):
        if not plain:
            yield ShareStagesPass()
        yield SchedulePass(plain)
        yield from _user_schedules()
        return
    from ..lowering.gpu.pack_launches import GpuPackLaunchesPass
    from ..lowering.gpu.partition import GpuPartitionPass
    from ..lowering.gpu.schedule import GpuSchedulePass

    yield GpuPartitionPass(plain, options.fast_math)
    yield GpuSchedulePass(plain, options.fast_math, options.rocm_fixed_kernels)
    yield from _user_schedules()
    if options.kernel_fusion_level in (1, 2):  # The levels that join independent work.
        yield GpuPackLaunchesPass()


def _user_schedules() -> Iterator[ModulePass]:
    if registry().schedules:
        from .tuning.user_schedules import UserSchedulesPass

        yield UserSchedulesPass()


def plan(options: Options) -> Iterator[ModulePass]:
    yield PlanBuildPass(fold_constants=options.rt_const_folding)
    yield UpdateInPlacePass()  # While the launches still stand in one line.
    by_time = options.num_stream > 1 and options.stream_assign_policy == "kernel_prof_based"
    if options.enable_kernel_profiling or by_time:
        yield TimeKernelsPass(merge=options.merge_prof_compiling)
    if options.num_stream > 1:
        yield AssignStreamsPass(options.num_stream, options.stream_assign_policy)
    # Last, since what runs at once cannot share memory.
    yield AssignMemoryPass(log_path=options.mem_log_path if options.mem_trace else "")


def loops(options: Options) -> Iterator[ModulePass]:
    if _is_for_gpu(options):
        from ..lowering.gpu.te_to_simt import TeToSimtPass

        yield TeToSimtPass()
        return
    yield TeToLoopsPass()
    yield ExpandMathPass()


def _is_for_gpu(options: Options) -> bool:
    """The GPU's passes are imported only then, to spare a compilation for the CPU the time."""
    return options.default_device != "cpu"


PIPELINE: Mapping[str, Callable[[Options], Iterator[ModulePass]]] = {
    stage.__name__: stage for stage in (simplify, layout, fuse, kernels, schedule, plan, loops)
}
