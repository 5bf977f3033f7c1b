"""``lamina-serve``: tunes kernels on this machine for many clients."""

from __future__ import annotations

import asyncio
import signal
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from importlib.util import find_spec

from ..autotune.protocol import DEFAULT_PORT, TOKEN_VARIABLE, token_for
from ..autotune.server.child import Limits
from ..autotune.server.tune_job import machines
from ..core.log import logging_at
from ..errors import LaminaError
from .command_line import report

_JOBS = "lamina.tools.server_jobs"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        token = token_for(arguments.host)
        if not find_spec("aiohttp"):
            raise LaminaError("lamina-serve needs aiohttp: pip install 'lamina[serve]'")
        with logging_at(1):
            asyncio.run(_serve(arguments, token))
    except LaminaError as error:
        return report(error)
    return 0


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        "lamina-serve",
        description="Tunes kernels on this machine for many clients.",
        formatter_class=ArgumentDefaultsHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--host", default="127.0.0.1", help=f"Any but loopback needs {TOKEN_VARIABLE}")
    add("--port", type=_port, default=DEFAULT_PORT, help="0 takes a free one")
    add(
        "--device",
        type=str.lower,
        choices=("auto", "cpu", "cuda", "rocm"),
        default="auto",
        help="What Antares' requests are for. auto is the GPU, if there is one",
    )
    add("--max-request-kb", type=_positive, default=256, metavar="N", help="The largest request")
    add("--max-queue", type=_positive, default=32, metavar="N", help="The most unfinished jobs")
    add("--job-seconds", type=_positive, default=300, metavar="N", help="The time for one job")
    add("--job-memory-mb", type=_positive, default=8192, metavar="N", help="The memory for one job")
    return parser


def _positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 10**9):
        raise ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 16):
        raise ArgumentTypeError(f"expected a port from 0 to 65535, got '{text}'")
    return int(text)


async def _serve(arguments: Namespace, token: str) -> None:
    from aiohttp import web

    from ..autotune.server.routes import Server

    present = machines()
    device = arguments.device
    if device == "auto":
        device = present[min(1, len(present) - 1)].target.device  # The first GPU, or else the CPU.
    sizes = arguments.max_request_kb << 10, arguments.max_queue
    limits = Limits(*sizes, arguments.job_seconds, arguments.job_memory_mb << 20)
    runner, stop = Server(_JOBS, device, limits, token).runner(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await runner.setup()
    try:
        await (site := web.TCPSite(runner, arguments.host, arguments.port)).start()
        names = " and ".join(machine.name for machine in present)
        print(f"Serving {names} on {site.name}", flush=True)
        await stop.wait()
    except OSError as error:
        place = f"{arguments.host}:{arguments.port}"
        raise LaminaError(f"cannot listen on {place}: {error.strerror}") from None
    finally:
        await runner.cleanup()
