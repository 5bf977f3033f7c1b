"""AMD's GPUs, through HIP."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.passes import ModulePass

from ..passes.plan.select_candidates import SelectCandidatesPass
from .gpu import GpuBackend
from .options import PipelineOptions
from .protocol import Stage


class RocmBackend(GpuBackend):
    suffix = ".hip"

    def passes(self, stage: Stage, options: PipelineOptions) -> Iterator[ModulePass]:
        if stage == "kernels" and options.builtin_kernels:
            yield SelectCandidatesPass()  # After fusion, which a hand-written kernel would hinder.
        yield from super().passes(stage, options)
