"""Tuning's progress bar, and its table of times before and after."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from .records import Record

if TYPE_CHECKING:
    from rich.progress import Progress

    from .workload import Workload

_log = logging.getLogger("lamina")


class Report:
    def __init__(self, bar: Progress | None = None) -> None:
        self._bar = bar
        self._rows: dict[Workload, Record] = {}

    def working_on(self, activity: str, fraction: float) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=activity, completed=fraction)

    def tuning(
        self, workload: Workload, times: Mapping[Workload, float]
    ) -> Callable[[float], None]:
        """What moves the bar through one kernel's part of it."""
        total = sum(times.values()) or 1
        done = [x for x in times if x in self._rows]
        start, length = sum(times[x] for x in done) / total, times[workload] / total
        activity = f"Tuning @{workload.name}, {len(done) + 1}/{len(times)}"
        self.working_on(activity, start)
        return lambda fraction: self.working_on(activity, start + fraction * length)

    def add(self, workload: Workload, record: Record) -> None:
        self._rows[workload] = record

    def table(self) -> str:
        """Times are for all of a kernel's launches."""
        rows = [
            (x.name, (count := x.usage.launches), count * record.before, count * record.after)
            for x, record in self._rows.items()
        ]
        if not rows:
            return ""
        rows.sort(key=lambda row: -row[2])
        rows.append(("total", *(sum(row[n] for row in rows) for n in (1, 2, 3))))
        width = max(len(name) for name in ("kernel", *(row[0] for row in rows)))
        lines = [f"{'kernel':{width}}  launches  before, ms  after, ms  speed-up"]
        for name, launches, before, after in rows:
            times = (
                f"{before * 1e3:10.3f}  {after * 1e3:9.3f}  {before / after if after else 1:8.2f}"
            )
            lines.append(f"{name:{width}}  {launches:8}  {times}")
        return "\n".join(lines)


@contextmanager
def reporting() -> Iterator[Report]:
    """To standard error: the bar if that is a terminal, and the table unless warnings are off."""
    is_wanted = _log.isEnabledFor(logging.WARNING)
    report = Report(_make_bar() if is_wanted and sys.stderr.isatty() else None)
    with ExitStack() as stack:
        stack.callback(lambda: is_wanted and _print(report.table()))  # After an interrupt too.
        if report._bar:
            stack.enter_context(report._bar)
        yield report


def _print(table: str) -> None:
    if table:
        print(table, file=sys.stderr)


def _make_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), text
    # It redraws seldom, since that takes a core from the kernel being timed.
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2)
    bar.add_task("", total=1)
    return bar
