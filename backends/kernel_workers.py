"""Compiles kernels in helper processes, since Python and llvmlite each hold one global lock.

A helper runs this file, so a user's script needs no ``__main__`` guard. It reads one line of JSON
for each kernel and answers with one. Helpers only save time: whatever one fails to do, for any
reason, the parent does itself, and so it is the parent that reports errors.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from queue import SimpleQueue
from threading import Thread
from typing import Any

from ..core.garbage import rare_collections
from ..core.index_syntax import parse_index
from ..core.log import logger
from ..core.targets.cpu import CpuTarget
from ..dialects.common.xdsl_workarounds import LocatingParser
from ..dialects.context import make_context
from ..lowering.cpu.llvm import compile_kernel
from ..runtime.kernel import CpuCode
from ..runtime.system.cache import compiler_fingerprint
from ..runtime.system.topology import allowed_cpus, move_to, usable_cores
from .kernels import Job

KERNELS_PER_HELPER = 6
"""About as many as the parent compiles while a helper starts."""

_SIZES = ("tasks", "scratch_bytes", "flops")


def code_to_entry(code: CpuCode) -> tuple[bytes, dict[str, Any]]:
    """The object file, and the rest in a form that JSON holds."""
    assert isinstance(code.code, bytes)
    sizes = {name: str(getattr(code, name)) for name in _SIZES}
    return code.code, {"extents": list(code.extents), "forks": code.forks} | sizes


def code_from_entry(data: bytes, metadata: Mapping[str, Any]) -> CpuCode:
    sizes: dict[str, Any] = {name: parse_index(metadata[name])[0] for name in _SIZES}
    return CpuCode(data, tuple(metadata["extents"]), **sizes, forks=metadata["forks"])


class Helpers(ExitStack):
    """The helper processes of one compilation, which end with it."""

    def __init__(self) -> None:
        super().__init__()
        self._processes: list[subprocess.Popen[str]] = []

    def expect(self, kernels: int) -> None:
        """Starts as many as so many kernels are worth, if they are not running yet."""
        can_start = sys.executable and not getattr(sys, "frozen", False)
        wanted = kernels // KERNELS_PER_HELPER if can_start else 0
        spare_cores = usable_cores(allowed_cpus()) - 1 if wanted else 0
        for _ in range(min(wanted, spare_cores) - len(self._processes)):
            with suppress(OSError):
                self._processes.append(helper := _start_helper())
                self.callback(_stop, helper)
                move_to(allowed_cpus(), helper.pid)

    def run(
        self,
        jobs: Sequence[Job],
        target: CpuTarget,
        optimise: bool,
        compile_here: Callable[[Job], CpuCode],
    ) -> Iterator[tuple[Job, CpuCode]]:
        """Each job with its code, as they finish."""
        # Short ones even out the end.
        waiting = deque(sorted(jobs, key=lambda job: -len(job.text)))
        answers: SimpleQueue[tuple[Job, CpuCode | None]] = SimpleQueue()
        self.expect(len(jobs))
        for helper in self._processes:
            work = helper, [asdict(target), optimise], waiting, answers
            (feeder := Thread(target=_feed, args=work, daemon=True)).start()
            self.callback(feeder.join)
            self.callback(helper.kill)
        for _ in jobs:
            job = _take(waiting) if answers.empty() else None
            job, code = (job, None) if job else answers.get()
            yield job, code or compile_here(job)


def _take(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _start_helper() -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )


def _stop(helper: subprocess.Popen[str]) -> None:
    with suppress(OSError), helper:
        helper.kill()


def _feed(
    helper: subprocess.Popen[str],
    settings: Sequence[Any],
    waiting: deque[Job],
    answers: SimpleQueue[tuple[Job, CpuCode | None]],
) -> None:
    """Hands jobs to a helper once it has started, until none is left or it fails."""
    with suppress(OSError, TypeError, ValueError):
        assert helper.stdin and helper.stdout
        if helper.stdout.readline().strip() != compiler_fingerprint():
            return
        while job := _take(waiting):
            code = None
            try:
                print(json.dumps([job.text, *settings]), file=helper.stdin, flush=True)
                data, metadata = json.loads(helper.stdout.readline())
                code = code_from_entry(b64decode(data), metadata)
                logger.debug("helper %d compiled a kernel", helper.pid)
            finally:
                answers.put((job, code))


@rare_collections()
def _serve() -> None:
    context = make_context()
    print(compiler_fingerprint(), flush=True)
    for line in sys.stdin:
        text, fields, optimise = json.loads(line)
        target = CpuTarget(features=tuple(fields.pop("features")), **fields)
        # Unverified, like the kernels that the parent compiles.
        kernel: Any = LocatingParser(context, text, "<kernel>").parse_operation()
        data, metadata = code_to_entry(compile_kernel(kernel, target, optimise=optimise))
        print(json.dumps([b64encode(data).decode(), metadata]), flush=True)


if __name__ == "__main__":
    _serve()
