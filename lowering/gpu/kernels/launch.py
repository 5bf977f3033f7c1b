"""What the programs of all schedules share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ....core.index import Index
from ....core.shapes import Shape, unflatten
from ....core.targets.gpu import GpuTarget
from ....dialects.simt.builder import Builder
from .expressions import Evaluator


@dataclass(frozen=True)
class Thread:
    """The thread whose program is being built."""

    target: GpuTarget
    builder: Builder
    evaluator: Evaluator
    block: Index
    number: Index
    peers: int
    """The threads in its block."""

    def block_in(self, **counts: Index) -> Shape:
        """The block's place in a grid with these axes, of which the last changes fastest."""
        places = unflatten(self.block, list(counts.values()))
        return tuple(map(self.builder.let, counts, places, counts.values()))


@dataclass(frozen=True)
class Launch:
    blocks: Index
    threads: int
    emit: Callable[[Thread], None]


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
