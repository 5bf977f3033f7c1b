"""Which cores and how much memory this process may use, and how the cores are grouped."""

from __future__ import annotations

import ctypes
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

ROOT = Path("/")
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def allowed_cpus() -> list[int]:
    """This thread's CPUs or, if OpenMP has bound it to one of its places, those of them all."""
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1))
    own, places = os.sched_getaffinity(0), _openmp_places()
    return sorted(own.union(*places) if own in places else own)


def move_to(cpus: Iterable[int], process: int = 0) -> None:
    """A new thread or process has the CPUs of its creator, which OpenMP may have bound to one."""
    with suppress(AttributeError, OSError):  # Placement is only ever a matter of speed.
        os.sched_setaffinity(process, cpus)


def _openmp_places() -> list[set[int]]:
    """Asked to bind threads, OpenMP binds the one that loads it, as by importing PyTorch."""
    if not any(map(os.environ.get, _BINDING_VARIABLES)):
        return []
    places = []
    for path in set(re.findall(r"/.*/lib[gi]?omp[^/\n]*", _read(ROOT / "proc/self/maps"))):
        with suppress(AttributeError, OSError):
            library = ctypes.CDLL(path, os.RTLD_NOLOAD)
            for place in range(library.omp_get_num_places()):
                cpus = (ctypes.c_int * library.omp_get_place_num_procs(place))()
                library.omp_get_place_proc_ids(place, cpus)
                places.append(set(cpus))
    return places


def usable_cores(cpus: list[int], root: Path = ROOT) -> int:
    """How many threads can compute at once: the physical cores of ``cpus``, within any quota."""
    # Sibling hardware threads share one set of vector units, which one kernel already fills.
    cores = set()
    for cpu in cpus:
        siblings = _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings or str(cpu))
    return min([len(cores), *(max(math.ceil(quota), 1) for quota in _quotas(root))])


def cpus_by_node(cpus: list[int], count: int, root: Path = ROOT) -> list[list[int]]:
    """The CPUs of ``count`` NUMA nodes. With fewer nodes, equal parts of ``cpus`` stand in."""
    folders = (root / "sys/devices/system/node").glob("node[0-9]*")
    nodes = sorted(sorted(_cpu_list(_read(folder / "cpulist")) & set(cpus)) for folder in folders)
    nodes = [node for node in nodes if node]
    if len(nodes) >= count:
        return nodes[:count]
    cpus = [cpu for node in nodes for cpu in node] or cpus
    cuts = [len(cpus) * part // count for part in range(count + 1)]
    return [cpus[cuts[part] : max(cuts[part + 1], cuts[part] + 1)] for part in range(count)]


def available_bytes(root: Path = ROOT) -> float:
    """The most that this process could still fill: free memory and swap, within any limit."""
    kib = dict(re.findall(r"(\w+):\s+(\d+) kB", _read(root / "proc/meminfo")))
    swap = int(kib.get("SwapFree", 0)) << 10
    sizes = [int(kib["MemAvailable"]) << 10] if "MemAvailable" in kib else []
    for folder in _control_groups(root, "memory"):
        if (
            limit := _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        ).isdigit():
            sizes.append(int(limit))
    return min(sizes, default=math.inf) + swap


def _quotas(root: Path) -> Iterator[float]:
    """The CPU limits, in cores."""
    for folder in _control_groups(root, "cpu"):
        version1 = [_read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(folder / "cpu.max").split() or version1
        if quota.isdigit() and period.isdigit():
            yield int(quota) / int(period)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's, and those above them."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / x for x in (group, *group.parents))


def _cpu_list(text: str) -> set[int]:
    """Parses ``0-3,8``."""
    spans = [span.split("-") for span in text.split(",") if span]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""
