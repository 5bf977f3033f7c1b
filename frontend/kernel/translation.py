"""What all the functions of one kernel share while they are translated."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from .arrays import Arrays
from .code import Code
from .extents import TileGraph
from .integers import Int
from .kinds import Kind


@dataclass
class Findings:
    """What earlier attempts have learnt. It only grows, so the attempts come to an end."""

    in_memory: set[Hashable] = field(default_factory=set)
    kinds: dict[Hashable, Kind] = field(default_factory=dict)
    """Of the variables that loops carry."""


class Translation:
    def __init__(
        self, code: Code, findings: Findings, dimension: Callable[[str], Int], names: Iterator[str]
    ) -> None:
        self.code, self.findings = code, findings
        self.site: Hashable = ()
        """The node that is being translated, with the calls that led to it."""
        self.arrays = Arrays(
            TileGraph(code, dimension, names), findings.in_memory, lambda: self.site
        )
