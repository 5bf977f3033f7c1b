"""``te-tune``: gives kernels the schedules that measuring has found."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..core.log import logger
from ..dialects import te
from ..dialects.settings import target_of
from ..runtime.settings import RunSettings
from .benchmark import MeasureContext
from .machine import Machine
from .records import DEFAULT_STEPS, Budget, Record, Records
from .report import reporting
from .session import recorded, tune_here
from .workload import Workload, workloads_of


@dataclass(frozen=True)
class TuningPass(ModulePass):
    """Follows the records, and with ``measure`` first makes those that are missing.

    ``threads`` and ``nodes`` are the options ``thread_num_per_node`` and ``numa_node_num``.
    """

    measure: bool = False
    threads: int = 0
    nodes: int = 1

    def machine(self, module: ModuleOp) -> Machine:
        settings = RunSettings(numa_node_num=self.nodes, thread_num_per_node=self.threads)
        return Machine(target_of(module), settings)


@dataclass(frozen=True)
class TunePass(TuningPass):
    """Replaces each kernel's schedule by the one in its tuning record.

    Records that are missing come from ``server``, or with ``measure`` from at most ``steps``
    trials for each kernel and about ``seconds`` in all.
    """

    name = "te-tune"
    steps: int = DEFAULT_STEPS
    seconds: int = 0
    server: str = ""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        machine = self.machine(op)
        records = Records(machine.name)
        if not (self.measure or self.server) and records.is_empty():
            return
        found = {x: recorded(x, records) for x in workloads_of(op, machine)}
        logger.info(
            "%d of %d kernels have tuning records", sum(map(bool, found.values())), len(found)
        )
        if (self.measure or self.server) and self._wanting(found):
            self._complete(found, machine)
        for workload, record in found.items():
            if record and record.choice:
                workload.space.attach(workload.space.kernel, workload.space.decode(record.choice))

    def _wanting(self, found: dict[Workload, Record | None]) -> list[Workload]:
        budget = Budget(self.steps, self.seconds) if self.measure else Budget(0)
        return [x for x, record in found.items() if not (record and record.budget.covers(budget))]

    def _complete(self, found: dict[Workload, Record | None], machine: Machine) -> None:
        from .client import Client  # HTTP is slow to import.

        context, budget = MeasureContext(machine), Budget(self.steps, self.seconds)
        client = Client(self.server, context) if self.server else None
        if client:
            found |= client.fetch(self._wanting(found))
        if not (self.measure and self._wanting(found)):
            return
        with reporting() as report:
            # A server takes only expressions, since it would have to run any loops that it is sent.
            sent = [x for x in self._wanting(found) if isinstance(x.space.kernel, te.KernelOp)]
            remote = client.tune(sent, budget, report) if client else {}
            found |= remote
            if rest := [x for x in self._wanting(found) if x not in remote]:
                if machine.why_absent:
                    logger.warning("the kernels are not tuned: %s", machine.why_absent)
                else:
                    found |= tune_here(rest, context, budget, report)
