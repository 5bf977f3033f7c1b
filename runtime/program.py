"""A linked model: its code, its weights and the order of its launches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..core.dtypes import DType
from ..core.index import Index, evaluate
from ..core.targets import Target
from ..errors import UnsupportedError
from .gpu_kernel import GpuCode, failure_code
from .kernel import Callback
from .signature import Signature
from .system.memory import Memory
from .system.spool import Spool

ALL_REDUCE = "plan.all_reduce"
"""The kernel that averages a buffer over the ranks. Its extents are a count and an item's size."""


class Region(IntEnum):
    """The blocks of memory that buffers lie in. Each input and then each output is one more.

    The numbers after those are registers: a ``Loop``'s counter, the region of a ``Slot``, or the
    arena of a ``Measure``.
    """

    WEIGHTS = 0
    STATE = 1
    """Kept between calls: what the setup steps write, and the variables."""
    ARENA = 2
    FIRST_ARGUMENT = 3


class Place(NamedTuple):
    region: int
    offset: Index = 0


@dataclass(frozen=True)
class Kernel:
    code: bytes | Callback | GpuCode | None
    """Nothing, for what the executor does itself: an all-reduce, or a copy on a GPU."""
    is_hand_written: bool = False
    text: str = ""
    """The scheduled ``te.kernel`` that it came from, if any, so that it can be tuned again."""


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
    device: int = 0
    stream: int = 0
    """Which GPU runs it, and on which stream. The CPU uses neither."""
    forks: bool = False
    """As ``CpuCode.forks``."""

    def counted(self, symbols: Mapping[str, int]) -> Launch:
        """With a number for ``flops``, which may depend on extents that only a call can tell."""
        return replace(self, flops=evaluate(self.flops, symbols))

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
class Slot:
    """Points ``region`` at slot ``(start + stride * counter) mod slots`` of ``source``."""

    region: int
    source: Place
    counter: int
    start: Index
    stride: int
    slots: Index
    slot_bytes: Index


@dataclass(frozen=True)
class Loop:
    """Repeats its body. ``counter`` holds the number of whole repeats, then and afterwards."""

    counter: int
    count: Index | None
    body: tuple[Command, ...]


@dataclass(frozen=True)
class Break:
    """Ends the loop whose body it stands directly in, unless a bool is true."""

    unless: Place


@dataclass(frozen=True)
class Branch:
    condition: Place
    then: tuple[Command, ...]
    otherwise: tuple[Command, ...]


@dataclass(frozen=True)
class Measure:
    """Reads extents that the steps so far have computed. It stands in no loop or branch.

    The buffers whose sizes depend on them lie in a further ``arena``.
    """

    names: tuple[str, ...]
    source: Place
    """An int64 for each name."""
    arena: int
    arena_bytes: Index
    origin: str
    """How a message names it."""


@dataclass(frozen=True)
class Commit:
    """No variable is written before it, and after it the call runs to its end.

    It stands in no loop or branch, and follows every ``Measure``.
    """


Command: TypeAlias = Step | Slot | Loop | Break | Branch | Measure | Commit


def walk(commands: Sequence[Command]) -> Iterator[Command]:
    for command in commands:
        yield command
        if isinstance(command, Loop):
            yield from walk(command.body)
        elif isinstance(command, Branch):
            yield from walk(command.then + command.otherwise)


def launches_in(commands: Sequence[Command]) -> list[Launch]:
    return [launch for step in walk(commands) if isinstance(step, tuple) for launch in step]


def map_steps(
    commands: Sequence[Command], change: Callable[[Step], Iterable[Step]]
) -> tuple[Command, ...]:
    """The same loops and conditionals, around what ``change`` makes of each step."""
    changed: list[Command] = []
    for command in commands:
        match command:
            case Loop(counter, count, body):
                changed.append(Loop(counter, count, map_steps(body, change)))
            case Branch(condition, then, otherwise):
                branches = map_steps(then, change), map_steps(otherwise, change)
                changed.append(Branch(condition, *branches))
            case _:
                changed += change(command) if isinstance(command, tuple) else [command]
    return tuple(changed)


@dataclass(frozen=True, eq=False)
class Variable:
    """A tensor in the state, which each call may update."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    offset: int
    initial: np.ndarray | None
    """Nothing stands for zeros."""
    axes: tuple[int, ...]
    """It is held as the transpose, by these axes, of what users are shown."""

    @property
    def first_value(self) -> np.ndarray:
        zeros = np.broadcast_to(np.zeros((), self.dtype), self.shape)
        return zeros if self.initial is None else self.initial

    @property
    def shown_shape(self) -> tuple[int, ...]:
        return self.shown(self.first_value).shape

    def shown(self, held: np.ndarray) -> np.ndarray:
        return held.transpose(np.argsort(self.axes).tolist())

    def held(self, shown: np.ndarray) -> np.ndarray:
        return shown.transpose(self.axes)


class Origin(NamedTuple):
    """The source of a saved model, for the compiler to make specialisations from."""

    recipe: Mapping[str, Any]
    """Its options, and the like. JSON can hold it."""
    files: Mapping[str, bytes]
    """The model's graph. In version 2: its file and those of its data, if they were small."""
    spool: Spool
    """The tensors of the source that cannot be read back from the weights."""


@dataclass(frozen=True)
class Program:
    target: Target
    signature: Signature
    kernels: Mapping[str, Kernel]
    weights: Memory
    steps: tuple[Command, ...]
    arena_bytes: Index
    setup: tuple[Step, ...] = ()
    """Runs once, when the program is loaded."""
    state_bytes: int = 0
    devices: int = 1
    variables: tuple[Variable, ...] = ()
    origin: Origin | None = None
    weight_offsets: Mapping[str, int] = field(default_factory=dict)
    """Of the weights that specialisations may borrow, by a key that tells how each was computed."""
    borrowed: tuple[str, ...] = ()
    """The keys of the weights that a specialisation reads in other programs."""
    lenders: tuple[Memory, ...] = ()
    """Keeps those alive."""

    @property
    def communicates(self) -> bool:
        return ALL_REDUCE in self.kernels

    @property
    def launches(self) -> list[Launch]:
        return launches_in(self.steps)

    @property
    def all_launches(self) -> list[Launch]:
        """With those of the setup."""
        return launches_in(self.setup + self.steps)

    @cached_property
    def gpu_codes(self) -> dict[str, GpuCode]:
        return {name: x.code for name, x in self.kernels.items() if isinstance(x.code, GpuCode)}

    @property
    def gpu_messages(self) -> dict[int, str]:
        """What its loop kernels may report, by the code in their status."""
        codes = self.gpu_codes.values()
        return {failure_code(x): x for code in codes for x in code.kernel.messages}

    def require_storable(self, action: str) -> None:
        for launch in self.all_launches:
            if callable(self.kernels[launch.kernel].code):
                raise UnsupportedError(
                    f"{action} {launch.origin}: its hand-written kernel is a function of this "
                    "process; register C source instead"
                )

    @cached_property
    def regions(self) -> int:
        """How many there are, with the registers."""
        arguments = len(self.signature.inputs) + len(self.signature.outputs)
        registers = sum(isinstance(x, Loop | Slot | Measure) for x in walk(self.steps))
        return Region.FIRST_ARGUMENT + arguments + registers
