"""A progress display for compilations that take long enough to want one."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from ..driver.observer import Observer

if TYPE_CHECKING:
    from rich.progress import Progress
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

QUIET_SECONDS = 1.0


class _Display(Observer):
    def __init__(self) -> None:
        self.start = monotonic()
        self.bar: Progress | None = None

    def working_on(self, activity: str, done: int = 0, total: int | None = None) -> None:
        if self.bar is None:
            if monotonic() - self.start < QUIET_SECONDS:
                return
            self.bar = _open_bar()
        count = "" if total is None else f" {done}/{total}"
        self.bar.update(self.bar.task_ids[0], description=activity + count)

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if self.bar and getattr(step, "measure", False):  # Tuning draws a bar of its own.
            self.bar.stop()
            self.bar = None


def _open_bar() -> Progress:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=8)
    bar.add_task("", total=None)
    bar.start()
    return bar


@contextmanager
def progress_display() -> Iterator[Observer]:
    """Shows nothing unless standard error is a terminal, and clears its line at the end."""
    if not sys.stderr.isatty():
        yield Observer()
        return
    display = _Display()
    try:
        yield display
    finally:
        if display.bar:
            display.bar.stop()
