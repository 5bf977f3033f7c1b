"""A linked model: its code, its weights and the order of its launches."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

from .index import Index
from .memory import Memory
from .signature import Signature
from .target import Target


class Region(IntEnum):
    """The blocks of memory that buffers lie in. Each input and then each output is one more."""

    WEIGHTS = 0
    STATE = 1
    """Written by the setup steps, and kept between calls."""
    ARENA = 2
    FIRST_ARGUMENT = 3


class Place(NamedTuple):
    region: int
    offset: Index = 0


@dataclass(frozen=True)
class Kernel:
    """Code that is called as ``KERNEL_SYMBOL`` describes."""

    code: bytes
    """An object file, or nothing if ``callback`` stands in for it."""
    is_hand_written: bool = False
    callback: Any = None
    """A ctypes function. It exists only in this process, so it cannot be saved."""


@dataclass(frozen=True)
class Launch:
    kernel: str
    buffers: tuple[Place, ...]
    extents: tuple[Index, ...]
    tasks: Index
    scratch_bytes: Index = 0
    flops: Index = 0
    nodes: tuple[str, ...] = ()
    """The model's nodes that it computes."""

    @property
    def origin(self) -> str:
        """How a message names it."""
        if not self.nodes:
            return f"kernel '{self.kernel}'"
        names = ", ".join(f"'{node}'" for node in self.nodes)
        return f"node {names}" if len(self.nodes) == 1 else f"nodes {names}"


Step: TypeAlias = tuple[Launch, ...]
"""Launches that run at once."""


@dataclass(frozen=True)
class Program:
    target: Target
    signature: Signature
    kernels: Mapping[str, Kernel]
    weights: Memory
    steps: tuple[Step, ...]
    arena_bytes: Index
    setup: tuple[Step, ...] = ()
    """Runs once, when the program is loaded."""
    state_bytes: int = 0

    @property
    def launches(self) -> list[Launch]:
        return [launch for step in self.steps for launch in step]
