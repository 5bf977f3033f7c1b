"""Each kernel's time, beside what the machine could do at best."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...runtime.model import Model
from ...runtime.pool import pool_for
from ...runtime.reports import Profile
from ...runtime.roofline import bandwidth_limit, fma_limit


@dataclass(frozen=True)
class Limits:
    threads: int
    flops_per_second: float
    bytes_per_second: float

    @staticmethod
    def measure(model: Model) -> Limits | None:
        """With the model's own threads and instructions. Nothing, for a GPU."""
        build = model._build
        if build.program.gpu:
            return None
        threads = pool_for(build.settings).threads
        return Limits(threads, fma_limit(build.program.target, threads), bandwidth_limit(threads))


@dataclass(frozen=True)
class Timing:
    """Summed over a kernel's launches."""

    kernel: str
    launches: int
    seconds: float
    flops: int
    bytes: int | None
    nodes: tuple[str, ...]


def describe_profile(profile: Profile, traffic: Mapping[str, int]) -> list[Timing]:
    """``traffic`` has the bytes that one launch moves, for the kernels where that is known."""
    moved = {x.kernel: traffic[x.kernel] * x.launches for x in profile if x.kernel in traffic}
    return [
        Timing(x.kernel, x.launches, x.seconds, x.flops, moved.get(x.kernel), x.nodes)
        for x in profile
    ]
