"""From the flags to what steers the pipeline. The names that other compilers gave them end here."""

from __future__ import annotations

from ..backends.options import PipelineOptions
from ..errors import OptionError
from .options import Options, names_in


def pipeline_options(flags: Options, *, has_loops: bool = False) -> PipelineOptions:
    for name in ("training_optimizer", "add_allreduce"):
        if getattr(flags, name) and not flags.autodiff:
            raise OptionError(f"{name} works on gradients, so it needs autodiff")
    trains = flags.training_optimizer or flags.training_weights
    hand_written = flags.kernel_selection and not flags.antares_mode
    # A server's schedules would suit no other client, if each chose its own kernels.
    tunes_here = flags.kernel_tuning and not flags.antares_codegen_server
    by_time = flags.num_stream > 1 and flags.stream_assign_policy == "kernel_prof_based"
    names_attention = flags.pattern_substitution and flags.kernel_selection
    return PipelineOptions(
        loop_kernels=flags.default_device != "hlsl" and not flags.autodiff,
        cse=flags.cse,
        fold_constants=bool(flags.const_folding_backend),
        fold_reshapes=flags.fold_reshape_op,
        patterns=flags.pattern_substitution,
        online_attention=names_attention and flags.default_device == "cpu" and not flags.autodiff,
        transpose_vecdot=flags.transpose_vecdot,
        winograd=flags.winograd,
        fast_math=flags.fast_math,
        fusion_level=flags.kernel_fusion_level,
        fuse_reductions=flags.fuse_reductions,
        kv_cache=flags.kv_cache,
        weight_bits=int(flags.weight_format.removeprefix("int") or 0),
        autodiff=flags.autodiff,
        lift_weights=flags.training_mode or bool(trains),
        trained_weights=names_in(flags.training_weights),
        loss=flags.training_loss,
        optimizer=flags.training_optimizer,
        all_reduce=flags.add_allreduce,
        random_seed=flags.random_seed,
        plain=not flags.kernel_selection,
        polyhedral=flags.polyhedral_scheduling,
        has_loops=has_loops,
        hand_written=hand_written,
        builtin_kernels=hand_written and flags.rocm_candidate_kernels,
        preset_schedules=flags.rocm_fixed_kernels,
        tune_graph=tunes_here or flags.layout_tuning,
        tune_kernels=flags.kernel_tuning and flags.kernel_tuning_steps > 0,
        tuning_steps=flags.kernel_tuning_steps,
        tuning_seconds=flags.kernel_tuning_seconds,
        tuning_server=flags.antares_codegen_server,
        threads_per_node=flags.thread_num_per_node,
        nodes=flags.numa_node_num,
        setup_launches=flags.rt_const_folding,
        time_kernels=flags.enable_kernel_profiling or by_time,
        time_together=flags.merge_prof_compiling,
        streams=flags.num_stream,
        stream_policy=flags.stream_assign_policy,
        memory_log=flags.mem_log_path if flags.mem_trace else "",
    )
