"""Tuning's progress bar, and its table of times before and after."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from ..core.log import logger
from .records import Record

if TYPE_CHECKING:
    from rich.progress import Progress

    from .workload import Workload


class _Row(NamedTuple):
    name: str
    uses: int
    before: float
    after: float


class Report:
    def __init__(self, bar: Progress | None = None) -> None:
        self._bar = bar
        self._rows: list[_Row] = []

    def working_on(self, activity: str, fraction: float) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=activity, completed=fraction)

    def tuning(
        self, workload: Workload, times: Mapping[Workload, float]
    ) -> Callable[[float], None]:
        """What moves the bar through one kernel's part of it. The slower ones are done."""
        total, done = sum(times.values()) or 1, len(self._rows)
        start, length = sum(sorted(times.values())[::-1][:done]) / total, times[workload] / total
        activity = f"Tuning @{workload.name}, {done + 1}/{len(times)}"
        self.working_on(activity, start)
        return lambda fraction: self.working_on(activity, start + fraction * length)

    def add(self, name: str, uses: int, record: Record) -> None:
        self._rows.append(_Row(name, uses, uses * record.before, uses * record.after))

    def print_table(self, heading: str) -> None:
        """Times are for all of a row's uses in one call."""
        if not self._rows:
            return
        rows = sorted(self._rows, key=lambda row: -row.before)
        _, uses, before, after = zip(*rows, strict=True)
        rows += [_Row("total", sum(uses), sum(before), sum(after))] * (len(rows) > 1)
        width = max(len(name) for name in (heading, *(row.name for row in rows)))
        lines = [f"{heading:{width}}  uses  before, ms  after, ms  speed-up"]
        for row in rows:
            ratio = row.before / row.after if row.after else 1
            times = f"{row.before * 1e3:10.3f}  {row.after * 1e3:9.3f}  {ratio:8.2f}"
            lines.append(f"{row.name:{width}}  {row.uses:4}  {times}")
        print("\n".join(lines), file=sys.stderr)


@contextmanager
def reporting(heading: str = "kernel") -> Iterator[Report]:
    """To standard error, unless warnings are off. The bar needs that to be a terminal."""
    is_wanted = logger.isEnabledFor(logging.WARNING)
    bar = _make_bar() if is_wanted and sys.stderr.isatty() else None
    report = Report(bar)
    try:
        with bar or nullcontext():
            yield report
    finally:  # After an interrupt too, since those records are kept.
        if is_wanted:
            report.print_table(heading)


def _make_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), text
    # It redraws seldom, since that takes a core from the kernel being timed.
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2)
    bar.add_task("", total=1)
    return bar
