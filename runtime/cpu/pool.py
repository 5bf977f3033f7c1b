"""The threads that run kernels. ``pool.ll`` is what they do."""

from __future__ import annotations

import ctypes
import os
import threading
from ctypes import CFUNCTYPE, c_int64, c_void_p
from functools import cache
from pathlib import Path

from ...core.log import logger
from ...core.targets.cpu import CpuTarget
from ...errors import DeviceError
from ..settings import RunSettings
from ..system.float_state import float_state_source
from ..system.jit import Loader, assemble
from ..system.memory import Memory
from ..system.topology import allowed_cpus, cpus_by_node, move_to, usable_cores

PAUSED = -1
"""The status of a job that has run for a while, and can go on from its ``next_step``."""

_SOURCES = ("pool.ll", "control.ll", "pauses.ll", "fork.ll")
_SPIN_HINTS = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.isb(i32 15)"}
_FUNCTIONS = {
    "lamina_pool_bytes": CFUNCTYPE(c_int64, c_int64),
    "lamina_pool_init": CFUNCTYPE(None, c_void_p, c_int64),
    "lamina_pool_work": CFUNCTYPE(None, c_void_p, c_int64),
    "lamina_run_job": CFUNCTYPE(c_int64, c_void_p, c_void_p),
    "lamina_control": CFUNCTYPE(c_int64, c_void_p, c_void_p),
}


class Job(ctypes.Structure):
    """``%Job`` in pool.ll."""

    _fields_ = (
        ("first_step", c_void_p),
        ("end_step", c_void_p),
        ("bases", c_void_p),
        ("scratch", c_void_p),
        ("scratch_stride", c_int64),
        ("status", c_int64),
        ("failed_launch", c_void_p),
        ("details", c_int64 * 3),
        ("end_of_pauses", c_void_p),
        ("next_step", c_void_p),
        ("first_task", c_int64),
        ("slice_tasks", c_int64),
        ("clock", c_int64 * 2),
        ("sharing", c_int64 * 4),
    )


def pool_source(target: CpuTarget) -> str:
    hint = _SPIN_HINTS[target.architecture]
    relax = f"define internal void @relax() {{ call void {hint} ret void }}"
    parts = (Path(__file__).with_name(name).read_text() for name in _SOURCES)
    return "".join(parts) + float_state_source(target) + relax


class _Library:
    def __init__(self) -> None:
        self._loader = Loader()
        code = assemble(pool_source(CpuTarget.host()), CpuTarget.host())
        addresses = self._loader.load(code, list(_FUNCTIONS))
        self.bytes, self.init, self.work, self.run, self.control = (
            prototype(address)
            for prototype, address in zip(_FUNCTIONS.values(), addresses, strict=True)
        )


_library = cache(_Library)


class Pool:
    """Workers, which every model with the same settings shares and which sleep when idle."""

    def __init__(self, placement: tuple[tuple[int, ...], ...]) -> None:
        self.placement = placement
        """The CPUs that each thread may use. The first thread is the caller, which is not moved."""
        self.threads = len(placement)
        self._library = _library()
        self._memory = Memory(self._library.bytes(self.threads))
        self.address = self._memory.address
        self.run = self._library.run
        """Takes the pool's address and a ``Job``'s, and returns the job's status."""
        self.control = self._library.control
        """Takes a job's bases and a ``%Control``, and returns how many steps to move on by."""
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._library.init(self.address, self.threads)
        self._starting = threading.Lock()
        self._workers = 0
        self.is_started = self.threads == 1

    def start(self) -> None:
        with self._starting:
            for number in range(self._workers + 1, self.threads):
                name = f"lamina-worker-{number}"
                try:
                    threading.Thread(None, self._work, name, (number,), daemon=True).start()
                except RuntimeError as error:
                    raise DeviceError(
                        f"cannot start {self.threads} threads ({error}): lower thread_num_per_node"
                    ) from error
                self._workers = number
            self.is_started = True

    def _work(self, number: int) -> None:
        move_to(self.placement[number])
        # This frame never ends, so the pool's code and memory outlive the interpreter's shutdown.
        self._library.work(self.address, number)


_shared_pool = cache(Pool)


def pool_for(settings: RunSettings) -> Pool:
    cpus, count = allowed_cpus(), settings.numa_node_num
    nodes = [cpus] if count == 1 else cpus_by_node(cpus, count)
    cores = usable_cores([cpu for node in nodes for cpu in node])
    threads = settings.thread_num_per_node or max(cores // count, 1)
    for number, node in enumerate(nodes):
        logger.info("node %d: %d threads on CPUs %s", number, threads, node)
    # A node's threads are neighbours, so they get adjoining tasks and steal from each other first.
    return _shared_pool(tuple(tuple(node) for node in nodes for _ in range(threads)))
