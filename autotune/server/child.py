"""A child process that does one job at a time, within limits. Both of its ends are here.

It reads a line of JSON for each job, and answers with one. Whatever a request can make go wrong,
from a parser's recursion to a kernel's crash, goes wrong in the child.
"""

from __future__ import annotations

import asyncio
import json
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from ...errors import LaminaError
from ..protocol import TOKEN_VARIABLE

_LONGEST_ANSWER = 64 << 20
_START_SECONDS = 120


@dataclass(frozen=True)
class Limits:
    request_bytes: int
    queue: int
    """The jobs that may wait or run."""
    seconds: int
    memory_bytes: int


class RefusalError(LaminaError):
    """A request that gets an error for its answer."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Child:
    """The server's end. ``module`` must call ``serve_jobs`` when it is run."""

    def __init__(self, module: str, limits: Limits) -> None:
        self._module, self._limits = module, limits
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._jobs: set[asyncio.Task[Any]] = set()

    def submit(self, job: dict[str, Any]) -> asyncio.Task[Any]:
        """The job runs to its end, whether or not anyone still waits for it."""
        if len(self._jobs) >= self._limits.queue:
            reason = f"the queue is full, with {len(self._jobs)} jobs: try again later"
            raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, reason)
        self._jobs.add(task := asyncio.create_task(self._run(job)))
        task.add_done_callback(self._jobs.discard)
        return task

    def result(self, job: dict[str, Any]) -> Awaitable[Any]:
        return asyncio.shield(self.submit(job))

    async def close(self) -> None:
        for task in self._jobs:
            task.cancel()
        await self._stop()

    async def _run(self, job: dict[str, Any]) -> Any:
        async with self._turn:
            try:
                process = await asyncio.wait_for(self._started(), _START_SECONDS)
                line = await asyncio.wait_for(_exchange(process, job), self._limits.seconds)
                answer = json.loads(line)
            except TimeoutError:
                await self._stop()
                reason = f"the job took over {self._limits.seconds} s"
                raise RefusalError(HTTPStatus.UNPROCESSABLE_ENTITY, reason) from None
            except (OSError, ValueError):
                reason = f"the job crashed, with {_ending(await self._stop())}"
                raise RefusalError(HTTPStatus.UNPROCESSABLE_ENTITY, reason) from None
            if answer.get("is_spent"):
                await self._stop()
        if "error" in answer:
            raise RefusalError(answer["status"], answer["error"])
        return answer["result"]

    async def _started(self) -> asyncio.subprocess.Process:
        if self._process is None or self._process.returncode is not None:
            environment = {k: v for k, v in os.environ.items() if k != TOKEN_VARIABLE}
            environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
            limits = map(str, (self._limits.seconds, self._limits.memory_bytes))
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", self._module, *limits),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=environment,
                limit=_LONGEST_ANSWER,
                start_new_session=True,
            )
            assert self._process.stdout
            await self._process.stdout.readline()  # Its imports are not the first job's time.
        return self._process

    async def _stop(self) -> int:
        """Also ends what it has started, such as a compiler."""
        process, self._process = self._process, None
        if process is None:
            return 0
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return await process.wait()


async def _exchange(process: asyncio.subprocess.Process, job: dict[str, Any]) -> bytes:
    assert process.stdin and process.stdout
    process.stdin.write(json.dumps(job).encode() + b"\n")
    await process.stdin.drain()
    if not (line := await process.stdout.readline()):
        await process.wait()  # For its own status, rather than that of being killed.
    return line


def _ending(status: int) -> str:
    return f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"


def serve_jobs(do: Callable[[dict[str, Any], int], Any], arguments: Sequence[str]) -> None:
    """The child's end. ``do`` takes a job and the seconds that it has."""
    seconds, memory_bytes = map(int, arguments)
    # Not the address space, of which a GPU's driver reserves terabytes.
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # Nothing else may write among the answers.
        print(file=answers, flush=True)
        for line in sys.stdin:
            signal.alarm(2 * seconds)  # In case the server itself is killed.
            print(json.dumps(_answer(do, json.loads(line), seconds)), file=answers, flush=True)
            signal.alarm(0)


def _answer(do: Callable[[dict[str, Any], int], Any], job: dict[str, Any], seconds: int) -> Any:
    try:
        return {"result": do(job, seconds)}
    except RefusalError as error:
        return {"status": error.status, "error": str(error)}
    except LaminaError as error:
        return {"status": HTTPStatus.UNPROCESSABLE_ENTITY, "error": str(error)}
    except Exception as error:
        reason = "out of memory" if isinstance(error, MemoryError) else f"the job failed: {error!r}"
        return {"status": HTTPStatus.UNPROCESSABLE_ENTITY, "error": reason, "is_spent": True}
