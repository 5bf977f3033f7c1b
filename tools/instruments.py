"""What ``lamina-opt`` can report about the passes as they run."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from time import perf_counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.text import print_module
from ..driver.observer import Observer

ALL = "all"


@dataclass
class IrDumps(Observer):
    """Prints the IR around the named passes to standard error."""

    before: Collection[str]
    after: Collection[str]
    only_changes: bool
    generic: bool
    _old_text: str = ""

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if _names(self.before, step):
            _dump("before", step, print_module(module, generic=self.generic))
        if self.only_changes and _names(self.after, step):
            self._old_text = print_module(module, generic=self.generic)

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if _names(self.after, step):
            text = print_module(module, generic=self.generic)
            if text != self._old_text:
                _dump("after", step, text)


def _names(names: Collection[str], step: ModulePass) -> bool:
    return ALL in names or step.name in names


def _dump(side: str, step: ModulePass, text: str) -> None:
    sys.stderr.write(f"// ----- IR {side} {step.spec()}\n{text}")


@dataclass
class Timer(Observer):
    times: list[tuple[str, float]] = field(default_factory=list)
    _start: float = 0.0

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._start = perf_counter()

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.times.append((str(step.spec()), perf_counter() - self._start))

    def __str__(self) -> str:
        total = sum(seconds for _, seconds in self.times)
        return "".join(
            f"{seconds * 1e3:10.1f} ms {seconds / (total or 1):6.1%}  {name}\n"
            for name, seconds in [*self.times, ("total", total)]
        )


@dataclass
class Statistics(Observer):
    """How many operations of each kind every pass adds and removes."""

    lines: list[str] = field(default_factory=list)
    _before: Counter[str] = field(default_factory=Counter)

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._before = Counter(op.name for op in module.walk())

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        before, after = self._before, Counter(op.name for op in module.walk())
        self.lines.append(f"{step.spec()}: {before.total()} -> {after.total()} operations")
        self.lines += (
            f"{after[name] - before[name]:+8}  {name}"
            for name in sorted(before | after)
            if after[name] != before[name]
        )

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)
