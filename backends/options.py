"""What steers the pipeline. ``driver/pipeline_options.py`` derives it from the flags."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class PipelineOptions:
    loop_kernels: bool
    """Whether what no graph can express may become loops, which HLSL lacks and have no gradient."""
    cse: bool
    fold_constants: bool
    fold_reshapes: bool
    patterns: bool
    """Whether composites, epilogues and attention are recognised."""
    online_attention: bool
    """Whether attention stays one operation, which needs a CPU and has no gradient of its own."""
    transpose_vecdot: bool
    winograd: bool
    fast_math: bool
    fusion_level: int
    fuse_reductions: bool
    kv_cache: int
    weight_bits: int
    """That the weights of float matmuls are rounded to, if not 0."""

    autodiff: bool
    lift_weights: bool
    trained_weights: tuple[str, ...]
    loss: Literal["", "cross_entropy", "mse", "first_output"]
    optimizer: str
    all_reduce: bool
    random_seed: int

    plain: bool
    """Whether each kernel takes the simplest schedule, with no packing or splitting."""
    polyhedral: bool
    has_loops: bool
    """Whether the module has a loop kernel. Any other is spared the passes on those, and isl."""
    hand_written: bool
    builtin_kernels: bool
    """Whether a back end may use hand-written kernels of its own."""
    preset_schedules: bool

    tune_graph: bool
    tune_kernels: bool
    tuning_steps: int
    tuning_seconds: int
    tuning_server: str
    threads_per_node: int
    nodes: int

    setup_launches: bool
    """Whether launches that read only constants run once, when the model is loaded."""
    time_kernels: bool
    time_together: bool
    streams: int
    stream_policy: Literal["naive", "kernel_prof_based"]
    memory_log: str
