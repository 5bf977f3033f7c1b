"""The CPU that code is generated for."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import llvmlite.binding as llvm

from ...errors import UnsupportedError, did_you_mean
from .cpu_models import CPUS, LINUX_ARM_FEATURES, UNUSED_FEATURES, USED_FEATURES


@dataclass(frozen=True)
class CpuTarget:
    """Code generated for a target uses no optional instruction outside its ``features``."""

    triple: str
    cpu: str
    features: tuple[str, ...]
    """By LLVM's names, sorted."""
    l1_bytes: int
    l2_bytes: int
    """The data caches of one core."""
    device: ClassVar[str] = "cpu"

    @staticmethod
    @cache
    def host() -> CpuTarget:
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        architecture = _architecture(triple)
        cpus = CPUS[architecture]
        typical = cpus.get(cpu) or next(iter(cpus.values()))
        return CpuTarget(
            triple,
            cpu,
            tuple(sorted(_host_features(architecture) & USED_FEATURES[architecture])),
            _host_cache_bytes(1) or typical.l1_kib << 10,
            _host_cache_bytes(2) or typical.l2_kib << 10,
        )

    @staticmethod
    def named(cpu: str | None = None, triple: str | None = None) -> CpuTarget:
        """What ``-mcpu`` and ``-mtriple`` ask for. Either may be left to follow from the other."""
        host = CpuTarget.host()
        if cpu in (None, "", "native") and triple in (None, "", host.triple):
            return host
        if not triple:
            owners = [name for name, cpus in CPUS.items() if cpu in cpus]
            foreign = owners and host.architecture not in owners
            triple = f"{owners[0]}-unknown-linux-gnu" if foreign else host.triple
        cpus = CPUS[_architecture(triple)]
        cpu = cpu or next(iter(cpus))
        if cpu not in cpus:
            hint = did_you_mean(cpu, cpus) or f"; the CPUs are {', '.join(cpus)}"
            raise UnsupportedError(f"unknown CPU '{cpu}' for {triple}{hint}")
        features, l1_kib, l2_kib = cpus[cpu]
        return CpuTarget(triple, cpu, tuple(sorted(features.split())), l1_kib << 10, l2_kib << 10)

    @property
    def name(self) -> str:
        return self.cpu

    @property
    def architecture(self) -> str:
        """``x86_64`` or ``aarch64``."""
        return _architecture(self.triple)

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_masks else 32 if "avx" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 32 if self.has_masks or self.architecture == "aarch64" else 16

    @property
    def has_masks(self) -> bool:
        """Whether it has AVX-512's mask registers."""
        return {"avx512bw", "avx512f", "avx512vl"}.issubset(self.features)

    def machine(self, optimise: bool = True) -> llvm.TargetMachine:
        """LLVM's code generator. Its objects suit both the JIT and a shared library."""
        _initialise_llvm()
        absent = sorted(USED_FEATURES[self.architecture].difference(self.features))
        absent += UNUSED_FEATURES[self.architecture].split()
        if self.has_masks:
            absent.append("prefer-256-bit")
        features = [f"-{name}" for name in absent] + [f"+{name}" for name in self.features]
        # A name that LLVM does not know ends the process. It only steers the scheduling.
        known = CPUS[self.architecture]
        cpu = self.cpu if self.cpu in known or self == CpuTarget.host() else next(iter(known))
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu, ",".join(features), opt=3 if optimise else 0, reloc="pic", codemodel="small"
        )

    def missing_features(self) -> list[str]:
        """What this machine lacks to run the target's code: features, or the whole platform."""
        host = CpuTarget.host()
        if _platform(self.triple) != _platform(host.triple):
            return [self.triple]
        return [name for name in self.features if name not in host.features]

    def why_not_runnable(self) -> str | None:
        if not (missing := self.missing_features()):
            return None
        lack = (
            f"is {CpuTarget.host().triple}"
            if missing == [self.triple]
            else f"lacks {', '.join(missing)}"
        )
        return (
            f"the model was compiled for {self.cpu} on {self.triple}, and this machine {lack}: "
            "compile it here, or for an mcpu that this machine has"
        )


def _architecture(triple: str) -> str:
    name = triple.partition("-")[0]
    name = {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)
    if name not in CPUS:
        raise UnsupportedError(
            f"cannot generate code for '{triple}': the architectures are {' and '.join(CPUS)}"
        )
    return name


def _platform(triple: str) -> tuple[str, bool, str]:
    return _architecture(triple), "linux" in triple, llvm.get_object_format(triple)


@cache
def _initialise_llvm() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _host_features(architecture: str) -> set[str]:
    features = {name for name, present in llvm.get_host_cpu_features().items() if present}
    if architecture == "aarch64":
        features.add("neon")
        with suppress(OSError):
            flags = set(Path("/proc/cpuinfo").read_text().split())
            features.update(name for flag, name in LINUX_ARM_FEATURES.items() if flag in flags)
    return features


def _host_cache_bytes(level: int) -> int | None:
    with suppress(OSError, ValueError):
        for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
            holds_data = (folder / "type").read_text().strip() != "Instruction"
            if holds_data and int((folder / "level").read_text()) == level:
                return int((folder / "size").read_text().strip().removesuffix("K")) << 10
    return None
