"""Every pass that a pipeline's text can name, and the parser of that text."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes
from xdsl.utils.arg_spec import ArgSpec

from ..dialects.settings import STAGES
from ..errors import OptionError, did_you_mean
from .extensions import registry
from .pipeline_syntax import parse_specs, with_typed_options

PASSES = {
    "affine-interchange": "passes.affine.interchange.InterchangePass",
    "affine-mark-loops": "passes.affine.mark_loops.MarkLoopsPass",
    "affine-raise-loops": "passes.affine.raise_loops.RaiseLoopsPass",
    "affine-scalrep": "passes.affine.scalrep.ScalrepPass",
    "apply-eqsat-pdl": "passes.pdl.apply_eqsat_pdl.ApplyEqsatPdlPass",
    "apply-eqsat-pdl-interp": "passes.pdl.apply_eqsat_pdl.ApplyEqsatPdlInterpPass",
    "apply-pdl": "passes.pdl.apply_pdl.ApplyPdlPass",
    "apply-pdl-interp": "passes.pdl.apply_pdl.ApplyPdlInterpPass",
    "bufferize": "lowering.upstream.kernel_passes.BufferizePass",
    "convert-linalg-to-loops": "lowering.linalg.to_loops.ConvertLinalgToLoopsPass",
    "eqsat-extract": "passes.pdl.eqsat_extract.EqsatExtractPass",
    "func-inline": "lowering.upstream.inline.FuncInlinePass",
    "gpu-load-extents": "lowering.gpu.load_extents.GpuLoadExtentsPass",
    "gpu-pack-launches": "lowering.gpu.pack_launches.GpuPackLaunchesPass",
    "gpu-partition": "lowering.gpu.partition.GpuPartitionPass",
    "gpu-schedule": "lowering.gpu.schedule.GpuSchedulePass",
    "gpu-schedule-tiles": "lowering.gpu.upstream.schedule_tiles.GpuScheduleTilesPass",
    "gpu-split-loops": "lowering.gpu.upstream.split.GpuSplitLoopsPass",
    "loops-to-simt": "lowering.gpu.upstream.to_simt.LoopsToSimtPass",
    "lower-affine": "lowering.lower_affine.LowerAffinePass",
    "linalg-to-affine": "lowering.upstream.kernel_passes.LinalgToAffinePass",
    "nn-add-all-reduce": "passes.training.add_all_reduce.AddAllReducePass",
    "nn-add-loss": "passes.training.add_loss.AddLossPass",
    "nn-apply-optimizer": "passes.training.apply_optimizer.ApplyOptimizerPass",
    "nn-autodiff": "passes.training.autodiff.AutodiffPass",
    "nn-bf16-products": "passes.nn.precision.bf16_products.Bf16ProductsPass",
    "nn-block-products": "passes.nn.precision.block_products.BlockProductsPass",
    "nn-canonicalize": "passes.nn.simplify.canonicalize.CanonicalizePass",
    "nn-channels-first": "passes.nn.layout.channels_first.ChannelsFirstPass",
    "nn-decompose": "passes.nn.simplify.decompose.DecomposePass",
    "nn-fold-constants": "passes.nn.simplify.fold_constants.FoldConstantsPass",
    "nn-fold-scales": "passes.nn.simplify.fold_scales.FoldScalesPass",
    "nn-fuse": "passes.nn.fusion.fuse.FusePass",
    "nn-hoist-constants": "passes.nn.layout.hoist_constants.HoistConstantsPass",
    "nn-integer-products": "passes.nn.precision.integer_products.IntegerProductsPass",
    "nn-kv-cache": "passes.nn.kv_cache.KvCachePass",
    "nn-layout": "passes.nn.layout.layout.LayoutPass",
    "nn-lift-weights": "passes.training.lift_weights.LiftWeightsPass",
    "nn-lower-quantization": "passes.nn.precision.lower_quantization.LowerQuantizationPass",
    "nn-merge-matmuls": "passes.nn.simplify.merge_matmuls.MergeMatmulsPass",
    "nn-mixed-precision": "passes.nn.precision.mixed_precision.MixedPrecisionPass",
    "nn-multiversion": "passes.nn.fusion.multiversion.MultiversionPass",
    "nn-pack-weights": "passes.nn.layout.pack_weights.PackWeightsPass",
    "nn-quantize-weights": "passes.nn.precision.quantize_weights.QuantizeWeightsPass",
    "nn-raise-formulas": "passes.nn.raising.raise_formulas.RaiseFormulasPass",
    "nn-recognize-attention": "passes.nn.simplify.recognize_attention.RecognizeAttentionPass",
    "nn-recognize-composites": "passes.nn.simplify.recognize_composites.RecognizeCompositesPass",
    "nn-repeat-padding": "passes.training.repeat_padding.RepeatPaddingPass",
    "nn-seed-random": "passes.training.seed_random.SeedRandomPass",
    "nn-simplify-control": "passes.nn.simplify.simplify_control.SimplifyControlPass",
    "nn-split-reductions": "passes.nn.layout.split_reductions.SplitReductionsPass",
    "nn-to-inline": "lowering.upstream.kernel_passes.NnToInlinePass",
    "nn-to-routines": "lowering.nn_to_routines.NnToRoutinesPass",
    "nn-to-te": "lowering.graph.nn_to_te.NnToTePass",
    "nn-transpose-vecdot": "passes.nn.layout.transpose_vecdot.TransposeVecdotPass",
    "nn-tune-layout": "driver.tuning.tune_graph.TuneLayoutPass",
    "nn-tune-winograd": "driver.tuning.tune_graph.TuneWinogradPass",
    "nn-widen-groups": "passes.nn.layout.widen_groups.WidenGroupsPass",
    "nn-winograd": "passes.nn.layout.winograd.WinogradPass",
    "plan-assign-memory": "passes.plan.assign_memory.AssignMemoryPass",
    "plan-assign-streams": "passes.plan.assign_streams.AssignStreamsPass",
    "plan-build": "lowering.plan.build.PlanBuildPass",
    "plan-select-candidates": "passes.plan.select_candidates.SelectCandidatesPass",
    "plan-select-kernels": "passes.plan.select_kernels.SelectKernelsPass",
    "plan-time-kernels": "driver.tuning.time_kernels.TimeKernelsPass",
    "plan-update-in-place": "passes.plan.update_in_place.UpdateInPlacePass",
    "polyhedral-codegen": "passes.polyhedral.codegen.CodegenPass",
    "polyhedral-contractions": "passes.polyhedral.contractions.ContractionsPass",
    "polyhedral-detect": "passes.polyhedral.detect.DetectPass",
    "polyhedral-parallelize": "passes.polyhedral.parallelize.ParallelizePass",
    "polyhedral-print": "passes.polyhedral.print_schedule.PrintSchedulePass",
    "polyhedral-schedule": "passes.polyhedral.schedule.SchedulePass",
    "polyhedral-tile": "passes.polyhedral.tile.TilePass",
    "polyhedral-vectorize": "passes.polyhedral.vectorize.VectorizePass",
    "simd-expand-math": "passes.simd.expand_math.ExpandMathPass",
    "stablehlo-to-nn": "frontend.stablehlo.to_nn.StablehloToNnPass",
    "te-inline": "passes.te.inline.InlinePass",
    "te-limit-schedules": "passes.te.limit_schedules.LimitSchedulesPass",
    "te-schedule": "lowering.cpu.schedule.SchedulePass",
    "te-share-stages": "lowering.cpu.share_stages.ShareStagesPass",
    "te-to-loops": "lowering.cpu.te_to_loops.TeToLoopsPass",
    "te-to-simt": "lowering.gpu.te_to_simt.TeToSimtPass",
    "te-tune": "autotune.tune.TunePass",
    "te-user-schedules": "driver.tuning.user_schedules.UserSchedulesPass",
    "upstream-to-nn": "lowering.upstream.to_nn.UpstreamToNnPass",
}

STAGE_PIPELINES = {f"lamina-{stage}": stage for stage in STAGES}

Step = ModulePass | str
"""A pass, or the name of a stage to compile through."""


def available_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    """xDSL's, ours and the extensions'. Each is imported when it is first asked for."""
    added = {name: lambda kind=kind: kind for name, kind in registry().passes.items()}
    return get_all_passes() | our_passes() | added


def our_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    return {name: partial(_load, home) for name, home in PASSES.items()}


def _load(home: str) -> type[ModulePass]:
    module, _, name = home.rpartition(".")
    return getattr(import_module(f"..{module}", __package__), name)


def parse_steps(text: str) -> list[Step]:
    """Parses a pipeline such as ``func.func(cse),nn-fuse{level=2},lamina-plan``."""
    return [_nested(anchors, _step(spec)) for anchors, spec in parse_specs(text)]


def _nested(anchors: tuple[str, ...], step: Step) -> Step:
    if not anchors:
        return step
    if isinstance(step, str):
        raise OptionError(f"lamina-{step} runs on a whole module, so not inside {anchors[-1]}")
    from .nested_pass import NestedPass  # xDSL loads this module in all of its tools.

    return NestedPass(step.name, anchors, step)


def _step(spec: ArgSpec) -> Step:
    if spec.name in STAGE_PIPELINES:
        if spec.parameters:
            raise OptionError(f"{spec.name} takes its options from flags, not from braces")
        return STAGE_PIPELINES[spec.name]
    passes = available_passes()
    if spec.name not in passes:
        hint = did_you_mean(spec.name, [*passes, *STAGE_PIPELINES])
        raise OptionError(f"unknown pass '{spec.name}'{hint}")
    try:
        kind = passes[spec.name]()
        return kind.from_spec(with_typed_options(spec, kind))
    except ValueError as error:
        raise OptionError(f"pass '{spec}': {error}") from None
