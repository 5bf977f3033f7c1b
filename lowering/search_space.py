"""What the search needs to know of a device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from xdsl.ir import Data
from xdsl.parser import Parser
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ..core.dtypes import bytes_of
from ..core.index import evaluate, free_names
from ..dialects import te
from ..dialects.common.syntax import require
from ..dialects.context import make_context
from ..dialects.te.stage_graph import Stage, StageGraph, read_kernel, write_kernel
from ..dialects.text import print_module
from ..errors import InvalidModelError
from ..runtime.kernel import KERNEL_SYMBOL, KernelCode

Entry = TypeVar("Entry")
"""The schedule of one stage."""

Schedule: TypeAlias = tuple[Any, ...]


class SearchSpace(ABC, Generic[Entry]):
    """The schedules of one kernel. A schedule has an entry for each stage that takes one."""

    attribute: ClassVar[type[Data[Any]]]
    kernel: Any
    """A ``te.kernel``, unless a subclass serves another kind."""

    def __init__(self, kernel: te.KernelOp) -> None:
        self.kernel, self.graph = kernel, read_kernel(kernel)

    @cached_property
    def start(self) -> tuple[Entry, ...]:
        """What the kernel came with."""
        return self.own() or self.default

    @cached_property
    def default(self) -> tuple[Entry, ...]:
        return self.derive()

    @abstractmethod
    def own(self) -> tuple[Entry, ...] | None: ...

    @abstractmethod
    def derive(self) -> tuple[Entry, ...]:
        """What the heuristics choose."""

    @abstractmethod
    def attach(self, kernel: Any, schedule: tuple[Entry, ...]) -> None:
        """Writes a schedule on the kernel, or on a copy of it."""

    @abstractmethod
    def changes(self, schedule: tuple[Entry, ...]) -> Iterator[tuple[str, tuple[Entry, ...]]]:
        """Schedules that differ in one respect, each with its name. Some may be invalid."""

    @abstractmethod
    def verify(self, schedule: tuple[Entry, ...]) -> None:
        """Refuses what is illegal, rounds differently, or would take too long to compile."""

    @abstractmethod
    def cycles(self, schedule: tuple[Entry, ...], sizes: Mapping[str, int]) -> float:
        """A rough time, which is good for ranking and for no more."""

    @abstractmethod
    def compile(self, schedule: tuple[Entry, ...]) -> KernelCode: ...

    def neighbours(self, schedule: tuple[Entry, ...]) -> dict[tuple[Entry, ...], str]:
        """The valid changes."""
        found: dict[tuple[Entry, ...], str] = {}
        for name, changed in self.changes(schedule):
            try:
                self.verify(changed)
            except (DiagnosticException, InvalidModelError):
                continue
            if changed != schedule:
                found.setdefault(changed, name)
        return found

    def operand_bytes(self, sizes: Mapping[str, int]) -> int:
        tensors = [*self.graph.inputs, *self.graph.outputs]
        return sum(evaluate(bytes_of(x.shape, x.dtype), sizes) for x in tensors)

    @cached_property
    def symbolic_dimensions(self) -> list[str]:
        computed = (x for stage in self.graph.stages for x in stage.results)
        tensors = [*self.graph.inputs, *self.graph.outputs, *computed]
        names = free_names(*(extent for tensor in tensors for extent in tensor.shape))
        for stage in self.graph.stages:
            names.update(name for expression in stage.expressions for name in expression.names)
        return sorted(name for name in names if not te.ops.is_variable(name))

    @cached_property
    def expressions(self) -> str:
        """The kernel's text with no names and no schedule."""
        stages = [Stage(stage.results, stage.expressions) for stage in self.graph.stages]
        bare = StageGraph(self.graph.inputs, stages, self.graph.outputs)
        return print_module(write_kernel(bare, KERNEL_SYMBOL))

    @cached_property
    def subject(self) -> str:
        """What a record is about. It leaves a default out, which a release may change."""
        own = () if self.start == self.default else self.encode(self.start)
        return self.expressions + "".join(f"// from {text}\n" for text in own)

    def scheduled(self, schedule: tuple[Entry, ...]) -> te.KernelOp:
        """A copy of the kernel."""
        self.attach(kernel := self.kernel.clone(), schedule)
        return kernel

    def encode(self, schedule: tuple[Entry, ...]) -> tuple[str, ...]:
        return tuple(str(self.attribute(entry)) for entry in schedule)

    def decode(self, choice: Sequence[str] | None) -> tuple[Entry, ...]:
        """Trusts nothing: the text may come from another machine."""
        if choice is None:
            return self.start
        schedule = self.parse(choice)
        with _refusing():
            self.verify(schedule)
        return schedule

    def parse(self, choice: Sequence[str]) -> tuple[Entry, ...]:
        with _refusing():
            require(len(choice) == len(self.start), f"it needs {len(self.start)} entries")
            parsed = [Parser(make_context(), text).parse_attribute() for text in choice]
            schedule = tuple(x.data for x in parsed if isinstance(x, self.attribute))
            require(len(schedule) == len(choice), f"each entry must be a #{self.attribute.name}")
        return schedule


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (DiagnosticException, ParseError, RecursionError, ValueError) as error:
        reason = error.msg if isinstance(error, ParseError) else error
        raise InvalidModelError(f"the schedule is not valid: {reason}") from None


def with_entry(schedule: tuple[Entry, ...], number: int, entry: Entry) -> tuple[Entry, ...]:
    return (*schedule[:number], entry, *schedule[number + 1 :])
