"""The hardware that a measurement holds for."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from ..core.targets import CpuTarget, Target
from ..core.targets.gpu import GpuTarget, simulated_arch
from ..runtime.executors import why_not_runnable
from ..runtime.settings import RunSettings
from ..runtime.system.topology import allowed_cpus, usable_cores


@dataclass(frozen=True)
class Machine:
    target: Target
    settings: RunSettings = field(default_factory=RunSettings)

    @cached_property
    def threads(self) -> int:
        given = self.settings.thread_num_per_node * self.settings.numa_node_num
        return given or usable_cores(allowed_cpus())

    @cached_property
    def name(self) -> str:
        """Machines of one name share their records. A stand-in is not taken for the real thing."""
        if isinstance(target := self.target, GpuTarget):
            return target.arch + ("-simulated" if simulated_arch(target.device) else "")
        host = CpuTarget.host()
        stand_in = f"-on-{host.cpu}" if target.cpu != host.cpu and not self.why_absent else ""
        vectors = f"{8 * target.vector_bytes}bit"
        return f"{target.architecture}-{target.cpu}{stand_in}-{vectors}-{self.threads}threads"

    @cached_property
    def why_absent(self) -> str | None:
        """Why this process cannot run its code, if it cannot."""
        return why_not_runnable(self.target)
