"""What ``lamina-opt`` can report about the passes as they run."""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from time import perf_counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.text import print_module
from ..driver.observer import Observer

ALL = "all"


@dataclass
class Instruments(Observer):
    """Times every pass, and prints the IR around the named ones to standard error."""

    print_before: Collection[str]
    print_after: Collection[str]
    generic: bool
    times: list[tuple[str, float]] = field(default_factory=list)
    _start: float = 0.0

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._dump("before", self.print_before, step, module)
        self._start = perf_counter()

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.times.append((str(step.spec()), perf_counter() - self._start))
        self._dump("after", self.print_after, step, module)

    def print_times(self) -> None:
        total = sum(seconds for _, seconds in self.times)
        for name, seconds in [*self.times, ("total", total)]:
            print(
                f"{seconds * 1e3:10.1f} ms {seconds / (total or 1):6.1%}  {name}", file=sys.stderr
            )

    def _dump(self, side: str, names: Collection[str], step: ModulePass, module: ModuleOp) -> None:
        if ALL in names or step.name in names:
            print(f"// ----- IR {side} {step.spec()}", file=sys.stderr)
            sys.stderr.write(print_module(module, generic=self.generic))
