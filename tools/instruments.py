"""What ``lamina-opt`` can report about the passes as they run."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from time import perf_counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..driver.nested_pass import pipeline_text
from ..driver.observer import Observer
from ..errors import LaminaError
from ..runtime.system.files import write_atomically

ALL = "all"


@dataclass
class IrDumps(Observer):
    """Prints the IR around the named passes to standard error, or to files in ``folder``."""

    before: Collection[str]
    after: Collection[str]
    only_changes: bool
    text_of: Callable[[ModuleOp], str]
    folder: Path | None
    _numbers: Iterator[int] = field(default_factory=count)
    _old_text: str = ""

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if _names(self.before, step):
            self._dump("before", step, self.text_of(module))
        if self.only_changes and _names(self.after, step):
            self._old_text = self.text_of(module)

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if _names(self.after, step):
            text = self.text_of(module)
            if text != self._old_text:
                self._dump("after", step, text)

    def _dump(self, side: str, step: ModulePass, text: str) -> None:
        text = f"// ----- IR {side} {step.spec()}\n{text}"
        if self.folder is None:
            sys.stderr.write(text)
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LaminaError(f"{self.folder}: cannot make the folder: {error.strerror}") from None
        name = re.sub(r"[^\w-]", "_", f"{next(self._numbers):03}_{side}_{step.name}")
        with write_atomically(self.folder / f"{name}.mlir") as file:
            file.write(text.encode())


def _names(names: Collection[str], step: ModulePass) -> bool:
    return ALL in names or step.name in names


@dataclass
class PipelineDump(Observer):
    """The passes that ran, which for a stage depend on the module."""

    steps: list[ModulePass] = field(default_factory=list)

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.steps.append(step)

    def __str__(self) -> str:
        return f"Pass Manager with {len(self.steps)} passes:\n{pipeline_text(self.steps)}\n"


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
