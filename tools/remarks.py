"""Collects what passes say: their warnings, and remarks on the rewrites that they decline."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ..core.log import logger
from ..passes.nn.rewriting import REMARKS


class _Forwarder(logging.Handler):
    def __init__(self, receive: Callable[[str], None]) -> None:
        super().__init__()
        self.receive = receive

    def emit(self, record: logging.LogRecord) -> None:
        self.receive(record.getMessage())


def print_remark(text: str) -> None:
    print(f"remark: {text}", file=sys.stderr)


def remarks_to(receive: Callable[[str], None]) -> AbstractContextManager[None]:
    """Hands over each remark, as ``place: message``, in place of logging it."""
    return _forwarding(REMARKS, logging.DEBUG, receive)


def warnings_to(receive: Callable[[str], None]) -> AbstractContextManager[None]:
    return _forwarding(logger, logging.WARNING, receive)


@contextmanager
def _forwarding(
    source: logging.Logger, level: int, receive: Callable[[str], None]
) -> Iterator[None]:
    handler, old_level, propagates = _Forwarder(receive), source.level, source.propagate
    handler.addFilter(lambda record: record.levelno == level)
    source.addHandler(handler)
    source.setLevel(min(level, source.getEffectiveLevel()))
    source.propagate = False
    try:
        yield
    finally:
        source.removeHandler(handler)
        source.setLevel(old_level)
        source.propagate = propagates
