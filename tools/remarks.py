"""Collects what passes say about the rewrites that they decline."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..passes.nn.rewriting import REMARKS


class _Forwarder(logging.Handler):
    def __init__(self, receive: Callable[[str], None]) -> None:
        super().__init__()
        self.receive = receive

    def emit(self, record: logging.LogRecord) -> None:
        self.receive(record.getMessage())


@contextmanager
def remarks_to(receive: Callable[[str], None]) -> Iterator[None]:
    """Hands over each remark, as ``place: message``, in place of logging it."""
    handler, level, propagates = _Forwarder(receive), REMARKS.level, REMARKS.propagate
    REMARKS.addHandler(handler)
    REMARKS.setLevel(logging.DEBUG)
    REMARKS.propagate = False
    try:
        yield
    finally:
        REMARKS.removeHandler(handler)
        REMARKS.setLevel(level)
        REMARKS.propagate = propagates
