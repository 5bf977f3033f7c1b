"""What a model tells about itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..core.index import evaluate
from .program import Launch


@dataclass(frozen=True, eq=False)
class Stats(Mapping[str, int]):
    """Counts, which read both as attributes and as items."""

    launches: int
    """In the plan, where a loop's body and both sides of a conditional count once."""
    kernels: int
    """The distinct ones."""
    library_kernels: int
    """Those of them that are hand-written."""
    arena_bytes: int
    """With symbolic dimensions: for the newest shapes met, or for extents of 1 before any call."""
    cache_hits: int
    cache_misses: int

    def __getitem__(self, name: str) -> int:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@dataclass(frozen=True)
class KernelProfile:
    """One kernel's share of a call, summed over its launches."""

    kernel: str
    launches: int
    seconds: float
    flops: int
    nodes: tuple[str, ...]

    @property
    def flops_per_second(self) -> float:
        return self.flops / self.seconds if self.seconds else 0.0


class Profile(tuple[KernelProfile, ...]):
    """The kernels, slowest first. Prints as a table."""

    @staticmethod
    def of(timings: Sequence[tuple[Launch, float]], symbols: Mapping[str, int]) -> Profile:
        by_kernel: dict[str, list[tuple[Launch, float]]] = {}
        for launch, taken in timings:
            by_kernel.setdefault(launch.kernel, []).append((launch, taken))
        rows = (
            KernelProfile(
                kernel,
                len(timed),
                sum(taken for _, taken in timed),
                sum(evaluate(launch.flops, symbols) for launch, _ in timed),
                tuple(dict.fromkeys(node for launch, _ in timed for node in launch.nodes)),
            )
            for kernel, timed in by_kernel.items()
        )
        return Profile(sorted(rows, key=lambda row: -row.seconds))

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self)

    def __str__(self) -> str:
        launches, flops = sum(row.launches for row in self), sum(row.flops for row in self)
        total = KernelProfile("total", launches, self.seconds, flops, ())
        width = max(len(name) for name in ("kernel", *(row.kernel for row in self)))
        lines = [f"{'kernel':{width}}  launches         ms   share  GFLOP/s  nodes"]
        for row in (*self, total):
            share = row.seconds / total.seconds if total.seconds else 0.0
            more = f" and {len(row.nodes) - 3} more" if len(row.nodes) > 3 else ""
            lines.append(
                f"{row.kernel:{width}}  {row.launches:8}  {row.seconds * 1e3:9.3f}  {share:6.1%}  "
                f"{row.flops_per_second / 1e9:7.1f}  {', '.join(row.nodes[:3])}{more}".rstrip()
            )
        return "\n".join(lines)
