"""The server's HTTP side. It parses nothing but JSON, and leaves kernels to its children."""

from __future__ import annotations

import asyncio
import hmac
from http import HTTPStatus
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from ...core.log import logger
from ..protocol import ERROR_PREFIX, MOST_KEYS, RECORDS_ROUTE, TOKEN_VARIABLE, TUNE_ROUTE
from ..records import HARDWARE_NAME, KEY, Records
from .child import Child, Limits, RefusalError

QUEUED = "[Async Task Has Been Put in Background ..]"
"""Antares' own words, which its clients look for."""
MOST_STEPS = 100_000


class Server:
    """``device`` is what Antares' requests are for. ``jobs`` is the module that children run."""

    def __init__(self, jobs: str, device: str, limits: Limits, token: str) -> None:
        self._device, self._limits, self._token = device, limits, token
        # One measures, so that no job disturbs another. A source need not wait behind those.
        self._measurer, self._generator = Child(jobs, limits), Child(jobs, limits)

    def runner(self) -> web.AppRunner:
        size = self._limits.request_bytes
        application = web.Application(middlewares=[self._guard], client_max_size=size)
        application.router.add_get("/", self._antares)
        application.router.add_post(RECORDS_ROUTE, self._records)
        application.router.add_post(TUNE_ROUTE, self._tune)
        application.on_shutdown.append(self._close)
        # A header gets room beyond the limit, so that `_antares` can refuse it in its own words.
        return web.AppRunner(application, max_field_size=2 * size, max_headers=32, access_log=None)

    async def _close(self, _: web.Application) -> None:
        await self._measurer.close()
        await self._generator.close()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if self._token and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                reason = f"the request needs the server's {TOKEN_VARIABLE}, as a bearer token"
                raise RefusalError(HTTPStatus.UNAUTHORIZED, reason)
            return await handler(request)
        except RefusalError as error:
            status, reason = error.status, str(error)
        except web.HTTPException as error:
            status, reason = error.status, error.text
        logger.info(
            "%s %r from %s: %d %s", request.method, request.path, request.remote, status, reason
        )
        return web.Response(status=status, text=f"{ERROR_PREFIX} {ascii(reason)[1:-1]}\n")

    async def _records(self, request: web.Request) -> web.Response:
        match await _json_of(request):
            case {"hardware": str(hardware), "keys": list(keys)} if (
                HARDWARE_NAME.fullmatch(hardware)
                and len(keys) <= MOST_KEYS
                and all(isinstance(key, str) and KEY.fullmatch(key) for key in keys)
            ):
                found = await asyncio.to_thread(list, map(Records(hardware).get, keys))
                return web.json_response([record and record.to_json() for record in found])
            case _:
                reason = f"expected the name of some hardware, and up to {MOST_KEYS} keys"
                raise RefusalError(HTTPStatus.BAD_REQUEST, reason)

    async def _tune(self, request: web.Request) -> web.Response:
        return web.json_response(await self._measurer.result({"tune": await _json_of(request)}))

    async def _antares(self, request: web.Request) -> web.Response:
        expression, steps = (
            request.headers.get("COMPUTE_V1"),
            request.headers.get("STEP", "").strip(),
        )
        if expression is None:
            raise RefusalError(HTTPStatus.BAD_REQUEST, "the header COMPUTE_V1 is missing")
        if len(expression) > self._limits.request_bytes:
            reason = f"COMPUTE_V1 is longer than {self._limits.request_bytes} bytes"
            raise RefusalError(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, reason)
        if steps and not (steps.isdecimal() and len(steps) < 9 and int(steps) <= MOST_STEPS):
            reason = f"STEP must be a whole number up to {MOST_STEPS}, got {steps[:20]!r}"
            raise RefusalError(HTTPStatus.BAD_REQUEST, reason)
        job = {"antares": expression, "device": self._device, "steps": 0}
        source = await self._generator.result(job)  # So a bad expression is refused, not queued.
        if not int(steps or 0):
            return web.Response(text=source)
        self._measurer.submit(job | {"steps": int(steps)}).add_done_callback(_log_failure)
        return web.Response(text=f"{QUEUED}\n")


async def _json_of(request: web.Request) -> dict[str, Any]:
    if request.content_type != "application/json":  # Which no web page can send across sites.
        raise RefusalError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the body must be application/json")
    try:
        body = await request.json()
    except (LookupError, RecursionError, ValueError) as error:
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise RefusalError(HTTPStatus.BAD_REQUEST, "the body must be a JSON object")
    return body


def _log_failure(job: asyncio.Task[Any]) -> None:
    if not job.cancelled() and (error := job.exception()):
        logger.warning("a queued job failed: %s", error)
