"""Gets records from a ``lamina-serve``. They are data, and each is checked before it is kept."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any

from ..core.log import logger
from ..errors import InputError, InvalidModelError, LaminaError
from .benchmark import KernelBenchmark, MeasureContext
from .protocol import ERROR_PREFIX, MOST_KEYS, RECORDS_ROUTE, TUNE_ROUTE, parse_address, token_for
from .records import Budget, Record, Records
from .report import Report
from .session import allot
from .workload import Workload

CONNECT_SECONDS, FETCH_SECONDS, TUNE_SECONDS = 3, 10, 1800
MOST_ANSWER_BYTES = 64 << 20


class _KernelRefusedError(LaminaError):
    """The server could not do this kernel, and may still do the next."""


class Client:
    """After the first failure it warns, and asks no more."""

    def __init__(self, address: str, context: MeasureContext) -> None:
        self._address, (self._host, self._port) = address, parse_address(address)
        self._context, self._records = context, Records(context.machine.name)
        self._has_failed = False

    def fetch(self, workloads: Sequence[Workload]) -> dict[Workload, Record]:
        found: dict[Workload, Record] = {}
        with self._carrying_on():
            for start in range(0, len(workloads), MOST_KEYS):
                some = workloads[start : start + MOST_KEYS]
                request = {"hardware": self._records.hardware, "keys": [x.key for x in some]}
                entries = self._post(RECORDS_ROUTE, request, FETCH_SECONDS)
                if not isinstance(entries, list) or len(entries) != len(some):
                    raise LaminaError("its answer is not a record for each kernel")
                for workload, entry in zip(some, entries, strict=True):
                    if entry is not None and (record := self._accepted(workload, entry)):
                        found[workload] = record
            logger.info(
                "%s has records for %d of %d kernels", self._address, len(found), len(workloads)
            )
        return found

    def tune(
        self, workloads: Sequence[Workload], budget: Budget, report: Report
    ) -> dict[Workload, Record]:
        """Nothing is timed here, so the cost model shares out the budget."""
        found: dict[Workload, Record] = {}
        times = {
            x: x.usage.launches * x.space.cycles(x.space.start, x.usage.sizes[0]) for x in workloads
        }
        with self._carrying_on():
            for workload, share in () if self._has_failed else allot(times, budget):
                report.tuning(workload, times)
                try:
                    entry = self._post(TUNE_ROUTE, self._job(workload, budget, share), TUNE_SECONDS)
                except _KernelRefusedError as error:
                    logger.warning("%s did not tune @%s: %s", self._address, workload.name, error)
                    continue
                if record := self._accepted(workload, entry):
                    found[workload] = record
                    report.add(workload.name, workload.usage.launches, record)
        return found

    def _job(self, workload: Workload, budget: Budget, share: Budget) -> dict[str, Any]:
        return {
            "hardware": self._records.hardware,
            "threads": self._context.machine.threads,
            "kernel": workload.space.expressions,
            "schedule": workload.space.encode(workload.space.start),
            "usage": asdict(workload.usage),
            "budget": asdict(budget),
            "share": asdict(share),
        }

    def _accepted(self, workload: Workload, entry: Any) -> Record | None:
        try:
            record = Record.from_json(entry)
            if record.hardware != self._records.hardware:
                raise LaminaError(f"it is for {record.hardware}, not {self._records.hardware}")
            if record.key != workload.key:
                raise LaminaError("it is for another kernel")
            if record.choice is not None:
                self._check(workload, record)
        except LaminaError as error:
            logger.warning(
                "%s: its schedule for @%s is ignored: %s", self._address, workload.name, error
            )
            return None
        self._records.put(record)
        return record

    def _check(self, workload: Workload, record: Record) -> None:
        space = workload.space
        schedule = space.decode(record.choice)
        try:
            code = space.compile(schedule)
        except Exception as error:  # Whatever a stranger's schedule causes, the default remains.
            raise InvalidModelError(f"it does not compile: {error}") from error
        if not self._context.machine.why_absent:
            reference = space.compile(space.start)
            benchmarks = (
                KernelBenchmark(self._context, workload, sizes, reference)
                for sizes in workload.usage.sizes
            )
            if not all(benchmark.is_right(code) for benchmark in benchmarks):
                raise InputError("it gives wrong outputs")

    def _post(self, route: str, request: dict[str, Any], seconds: float) -> Any:
        headers = {"Content-Type": "application/json"}
        if token := token_for(self._host):
            headers["Authorization"] = f"Bearer {token}"
        # Not urllib, which would hand the token to a proxy or follow a redirection with it.
        with closing(HTTPConnection(self._host, self._port, timeout=CONNECT_SECONDS)) as connection:
            connection.connect()
            connection.sock.settimeout(seconds)
            connection.request("POST", route, json.dumps(request), headers)
            response = connection.getresponse()
            body = response.read(MOST_ANSWER_BYTES)
        if response.status == HTTPStatus.OK:
            return json.loads(body)
        text = body[:300].decode(errors="replace").removeprefix(ERROR_PREFIX).strip()
        reason = f"{response.status} {''.join(filter(str.isprintable, text))}"
        about_kernel = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY
        raise (_KernelRefusedError if response.status in about_kernel else LaminaError)(reason)

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        try:
            yield
        except (HTTPException, LaminaError, OSError, RecursionError, ValueError) as error:
            self._has_failed = True
            logger.warning("carrying on without the tuning server %s: %s", self._address, error)
