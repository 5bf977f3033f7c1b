"""Tunes one kernel that a client has sent. It runs in a child."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from ...core.targets.cpu import CpuTarget
from ...dialects import te
from ...dialects.text import parse_module
from ...errors import DeviceError, InvalidModelError
from ...lowering.search_space import SearchSpace
from ...runtime.gpu.device import first_devices
from ...runtime.settings import RunSettings
from ..benchmark import MeasureContext
from ..machine import Machine
from ..records import Budget, Records
from ..search import Search
from ..session import recorded, tune_one
from ..workload import TRIAL_SIZES, Usage, Workload, space_of
from .child import RefusalError

SEARCH_SHARE = 0.6
"""Of a job's time. The rest is for the trial that is under way, and for confirming the winner."""

_READS_A_FILE = re.compile(r"\bweight\s*[(/]")


def machines(threads: int = 0) -> list[Machine]:
    """What this computer can measure: its CPU, on that many threads if it has them, and its GPU."""
    host = CpuTarget.host()
    settings = RunSettings(thread_num_per_node=min(threads, Machine(host).threads))
    found = [Machine(host, settings)]
    for device in ("cuda", "rocm"):
        with suppress(DeviceError):
            found.append(Machine(first_devices(1, device)[0].best_target()))
    return found


def tune_job(request: Any, seconds: int) -> dict[str, Any]:
    match request:
        case {
            "hardware": str(hardware),
            "threads": int(threads),
            "kernel": str(text),
            "schedule": list(schedule),
            "usage": usage,
            "budget": budget,
            "share": share,
        } if threads > 0 and all(isinstance(entry, str) for entry in schedule):
            machine = _machine(hardware, threads)
            budget, share = _budget(budget), _budget(share)
        case _:
            raise _malformed("hardware, threads, kernel, schedule, usage, budget and share")
    bare = space_of(_kernel(text), machine)
    space = space_of(bare.scheduled(bare.parse(tuple(schedule))), machine)
    space.decode(tuple(schedule))  # Its rounding is the client's choice, but it must be legal.
    workload = Workload(space, _usage(usage, space))
    record = recorded(workload, Records(machine.name))
    if not (record and record.budget.covers(budget)):
        limit = min(share.seconds or math.inf, SEARCH_SHARE * seconds)
        record = tune_one(
            Search(workload, MeasureContext(machine)), budget, Budget(share.steps, limit)
        )
    return record.to_json()


def _machine(name: str, threads: int) -> Machine:
    known = {machine.name: machine for machine in machines(threads)}
    if name not in known:
        reason = f"this server measures {' and '.join(known)}, not {name[:128]}"
        raise RefusalError(HTTPStatus.CONFLICT, reason)
    return known[name]


def _kernel(text: str) -> te.KernelOp:
    if _READS_A_FILE.search(text):
        raise InvalidModelError("a kernel cannot refer to a file of weights")
    match list(parse_module(text, "kernel").ops):
        case [te.KernelOp() as kernel]:
            return kernel
        case _:
            raise InvalidModelError("the text must be one te.kernel")


def _budget(entry: Any) -> Budget:
    match entry:
        case {"steps": int(steps), "seconds": int() | float() as seconds} if (
            steps >= 0 and 0 <= seconds < math.inf
        ):
            return Budget(steps, seconds)
        case _:
            raise _malformed("a budget of steps and seconds")


def _usage(entry: Any, space: SearchSpace[Any]) -> Usage:
    def binds_all(sizes: Any) -> bool:
        is_complete = isinstance(sizes, dict) and sorted(sizes) == space.symbolic_dimensions
        return is_complete and all(isinstance(size, int) and size > 0 for size in sizes.values())

    match entry:
        case {"sizes": list(sizes), "weights": list(weights), "other_bytes": int(others)} if (
            0 < len(sizes) <= len(TRIAL_SIZES) and all(map(binds_all, sizes)) and others >= 0
        ):
            return Usage(sizes, weights, others)
        case _:
            raise _malformed(
                f"a usage with sizes of {space.symbolic_dimensions}, weights, other_bytes"
            )


def _malformed(expected: str) -> RefusalError:
    return RefusalError(HTTPStatus.BAD_REQUEST, f"expected {expected}")
