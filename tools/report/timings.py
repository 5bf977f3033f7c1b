"""Each kernel's time, beside what the machine could do at best."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...core.targets import CpuTarget
from ...runtime.cpu.pool import pool_for
from ...runtime.cpu.roofline import bandwidth_limit, fma_limit
from ...runtime.model import Model
from ...runtime.reports import Profile


@dataclass(frozen=True)
class Limits:
    threads: int
    flops_per_second: float
    bytes_per_second: float

    @staticmethod
    def measure(model: Model) -> Limits | None:
        """With the model's own threads and instructions. Nothing, for a GPU."""
        build = model._build
        if not isinstance(target := build.program.target, CpuTarget):
            return None
        threads = pool_for(build.settings).threads
        return Limits(threads, fma_limit(target, threads), bandwidth_limit(threads))


@dataclass(frozen=True)
class Timing:
    """Summed over a kernel's launches."""

    kernel: str
    launches: int
    seconds: float
    flops: int
    bytes: int | None
    nodes: tuple[str, ...]


def describe_profile(profile: Profile, traffic: Mapping[str, int | None]) -> list[Timing]:
    """``traffic`` has the bytes that one launch moves, for the kernels where that is known."""
    timings = []
    for row in profile:
        moved = (each := traffic.get(row.kernel)) and each * row.launches
        timings.append(Timing(row.kernel, row.launches, row.seconds, row.flops, moved, row.nodes))
    return timings
