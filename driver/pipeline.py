"""The passes of each stage, in order. A back end adds those of its device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination, cse

from ..autotune.tune import TunePass
from ..backends.options import PipelineOptions
from ..backends.protocol import Backend
from ..core.training import LOSS
from ..dialects.entry import functions
from ..frontend.stablehlo.to_nn import StablehloToNnPass
from ..lowering.graph.nn_to_te import NnToTePass
from ..lowering.plan.build import PlanBuildPass
from ..lowering.upstream.inline import FuncInlinePass
from ..lowering.upstream.kernel_passes import BufferizePass, LinalgToAffinePass, NnToInlinePass
from ..lowering.upstream.to_nn import UpstreamToNnPass
from ..passes.nn.kv_cache import KvCachePass
from ..passes.nn.layout.layout import LayoutPass
from ..passes.nn.layout.transpose_vecdot import TransposeVecdotPass
from ..passes.nn.layout.winograd import WinogradPass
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
from ..passes.plan.select_kernels import SelectKernelsPass
from ..passes.plan.update_in_place import UpdateInPlacePass
from ..passes.te.inline import InlinePass
from ..passes.training.add_all_reduce import AddAllReducePass
from ..passes.training.add_loss import AddLossPass
from ..passes.training.apply_optimizer import ApplyOptimizerPass
from ..passes.training.autodiff import AutodiffPass
from ..passes.training.lift_weights import LiftWeightsPass
from ..passes.training.repeat_padding import RepeatPaddingPass
from ..passes.training.seed_random import SeedRandomPass
from .extensions import registry
from .tuning.time_kernels import TimeKernelsPass
from .tuning.tune_graph import TuneLayoutPass, TuneWinogradPass
from .tuning.user_schedules import UserSchedulesPass


class _GraphCse(CommonSubexpressionElimination):
    """Leaves loop kernels alone, where it would drop a load that is out of bounds and unused."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            cse(function)


def simplify(options: PipelineOptions, backend: Backend) -> Iterator[ModulePass]:
    yield from converted(loop_kernels=options.loop_kernels)
    # These three must see the weights before anything folds them.
    if options.random_seed:
        yield SeedRandomPass(options.random_seed)
    if options.loss:
        yield AddLossPass(options.loss)  # First, since it may leave weights unused.
    if options.lift_weights:
        yield LiftWeightsPass(options.trained_weights)
    if options.hand_written and not options.autodiff:  # A hand-written kernel has no gradient.
        yield SelectKernelsPass()  # While the operations are still those that the user named.
    yield from canonical(options)
    yield KvCachePass(options.kv_cache)  # In canonical form, a present output is a plain concat.
    if options.autodiff:
        yield from differentiated(options, *_backward(options))
    if options.hand_written and (options.patterns or options.autodiff):
        yield SelectKernelsPass()  # For the composites that were spelled out.
    if options.patterns:
        yield FoldScalesPass()  # After the composites are recognised by their scale factors.
        yield MergeMatmulsPass()


def converted(*, loop_kernels: bool) -> Iterator[ModulePass]:
    yield StablehloToNnPass()
    yield FuncInlinePass()
    yield UpstreamToNnPass(loop_kernels)


def canonical(options: PipelineOptions) -> Iterator[ModulePass]:
    # Early, so that every rewrite sees inside a user's operations.
    yield DecomposePass(attention=not options.online_attention, keep_vjp=options.autodiff)
    yield UpstreamToNnPass(options.loop_kernels)  # A decomposition may call a Python kernel.
    yield from _tidied(options)
    if options.patterns:
        yield RecognizeCompositesPass()  # After CSE, since it compares operands.


def differentiated(
    options: PipelineOptions, *backward: ModulePass, is_final: bool = True
) -> Iterator[ModulePass]:
    """Unless it ``is_final``, the result may be differentiated again."""
    yield LayoutPass()  # First, or the backward graph would mirror each transpose.
    yield from backward
    yield DecomposePass(keep_stop_gradient=not is_final)
    yield from _tidied(options)


def _backward(options: PipelineOptions) -> Iterator[ModulePass]:
    yield AutodiffPass(of=(LOSS,) if options.loss in ("cross_entropy", "mse") else ())
    if options.all_reduce:
        yield AddAllReducePass()
    if options.optimizer:
        yield ApplyOptimizerPass.from_json(options.optimizer)


def _tidied(options: PipelineOptions) -> Iterator[ModulePass]:
    yield RaiseFormulasPass()  # First, so that the rewrites see an expression as they see a model.
    # Before the rewrites, which look for weights in an operation's own block.
    yield SimplifyControlPass(weights=options.fold_constants)
    yield FoldConstantsPass(shapes_only=not options.fold_constants)
    yield CanonicalizePass(fold_reshapes=options.fold_reshapes)
    if options.cse:
        yield _GraphCse()


def layout(options: PipelineOptions, backend: Backend) -> Iterator[ModulePass]:
    tuning = options.tune_graph, options.threads_per_node, options.nodes
    yield UpstreamToNnPass(options.loop_kernels)  # So may a user's pass, here and before fusion.
    if not options.autodiff:  # Its layout is already settled.
        yield TuneLayoutPass(*tuning)
    yield LayoutPass()
    if options.transpose_vecdot:
        yield TransposeVecdotPass()
    for step in backend.passes("layout", options):
        if isinstance(step, WinogradPass):
            yield TuneWinogradPass(*tuning)  # It writes the attribute that the step obeys.
        yield step
    if options.autodiff:
        yield RepeatPaddingPass()  # After the last CSE, which would undo it.


def fuse(options: PipelineOptions, backend: Backend) -> Iterator[ModulePass]:
    yield UpstreamToNnPass(options.loop_kernels)
    yield from backend.passes("fuse", options)


def kernels(options: PipelineOptions, backend: Backend) -> Iterator[ModulePass]:
    yield NnToInlinePass()  # These three leave only loops on memrefs, for the back end's passes.
    yield BufferizePass()
    yield LinalgToAffinePass()
    yield from backend.passes(
        "kernels", options
    )  # Before nn-to-te, to take what it has other code for.
    yield NnToTePass()
    yield InlinePass()


def schedule(options: PipelineOptions, backend: Backend) -> Iterator[ModulePass]:
    yield from backend.passes("schedule", options)
    if registry().schedules:
        yield UserSchedulesPass()
    yield from backend.passes("after:schedule", options)
    yield tuning_pass(options)  # Last, to measure the kernels that will run.


def tuning_pass(options: PipelineOptions) -> ModulePass:
    where = options.tune_kernels, options.threads_per_node, options.nodes
    return TunePass(*where, options.tuning_steps, options.tuning_seconds, options.tuning_server)


def plan(options: PipelineOptions, backend: Backend) -> Iterator[ModulePass]:
    yield from backend.passes("plan", options)
    yield PlanBuildPass(fold_constants=options.setup_launches)
    yield UpdateInPlacePass()  # While the launches still stand in one line.
    yield from backend.passes("after:plan-build", options)
    if options.time_kernels:
        yield TimeKernelsPass(merge=options.time_together)
    if options.streams > 1:
        yield AssignStreamsPass(options.streams, options.stream_policy)
    # Last, since what runs at once cannot share memory.
    yield AssignMemoryPass(log_path=options.memory_log)


def loops(options: PipelineOptions, backend: Backend) -> Iterator[ModulePass]:
    return backend.passes("loops", options)


PIPELINE: Mapping[str, Callable[[PipelineOptions, Backend], Iterator[ModulePass]]] = {
    stage.__name__: stage for stage in (simplify, layout, fuse, kernels, schedule, plan, loops)
}
