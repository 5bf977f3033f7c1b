"""Shares a budget among kernels, tunes them one by one, and records each as it ends."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from time import monotonic
from typing import TypeVar

from ..core.log import logger
from ..errors import DeviceError, InputError, InvalidModelError
from .benchmark import MeasureContext
from .records import Budget, Record, Records
from .report import Report
from .search import Search
from .workload import Workload

T = TypeVar("T")


def recorded(workload: Workload, records: Records) -> Record | None:
    """Its record, if that holds a schedule which suits it."""
    if (record := records.get(workload.key)) is not None:
        try:
            workload.space.decode(record.choice)
        except InvalidModelError as error:
            logger.warning("the tuning record of @%s is ignored: %s", workload.name, error)
            return None
    return record


def allot(times: Mapping[T, float], budget: Budget) -> Iterator[tuple[T, Budget]]:
    """The slowest first, each with its part of the budget. Unused time goes to the rest."""
    waiting = sorted(times, key=times.__getitem__)
    slowest, end = max(times.values(), default=0), monotonic() + budget.seconds
    while waiting:
        total = sum(times[x] for x in waiting)
        time = times[item := waiting.pop()]
        # Later trials gain less than the first, so a kernel gets more than its share of them.
        steps = math.ceil(budget.steps * math.sqrt(time / slowest)) if time else 0
        seconds = max((end - monotonic()) * time / (total or 1), 1e-3) if budget.seconds else 0
        yield item, Budget(steps, seconds)


def tune_here(
    workloads: Sequence[Workload], context: MeasureContext, budget: Budget, report: Report
) -> dict[Workload, Record]:
    began, searches, times = monotonic(), dict[Workload, Search](), dict[Workload, float]()
    for number, workload in enumerate(workloads):
        report.working_on("Timing kernels", number / len(workloads))
        search = searches[workload] = Search(workload, context)
        times[workload] = _seconds_of(search) * workload.usage.launches
        search.release()
    left = max(budget.seconds - (monotonic() - began), 1e-3) if budget.seconds else 0
    found: dict[Workload, Record] = {}
    for workload, share in allot(times, replace(budget, seconds=left)):
        show = report.tuning(workload, times)
        found[workload] = tune_one(searches.pop(workload), budget, share, show)
        report.add(workload.name, workload.usage.launches, found[workload])
    return found


def tune_one(
    search: Search, budget: Budget, share: Budget, show: Callable[[float], None] | None = None
) -> Record:
    """Spends ``share``, starting from any earlier record. ``show`` is told how much is gone."""
    workload, space = search.workload, search.space
    records, began = Records(search.context.machine.name), monotonic()
    earlier = recorded(workload, records)
    hints = [space.decode(earlier.choice)] if earlier else []
    before, is_cut_short = _seconds_of(search), False
    steps = share.steps if before else 0
    for done, _ in zip(range(1, steps + 1), search.trials(*hints), strict=False):
        elapsed = (monotonic() - began) / (share.seconds or math.inf)
        if show:
            show(min(max(done / steps, elapsed), 1))
        if is_cut_short := elapsed >= 1 and done < steps:
            break
    spent = budget if is_cut_short else Budget(budget.steps)
    record = Record(records.hardware, space.subject, None, before, before, spent, workload.only_for)
    if outcome := search.confirm():
        times = {"before": outcome.seconds, "after": outcome.challenger_seconds}
        record = replace(record, choice=space.encode(search.best), **times)
    records.put(record)
    return record


def _seconds_of(search: Search) -> float:
    """Zero, for a kernel that cannot run alone: on made-up data, or in the memory that is left."""
    try:
        return search.seconds()
    except (DeviceError, InputError, MemoryError) as error:
        logger.info("@%s is not tuned, since it cannot run alone: %s", search.workload.name, error)
        return 0.0
