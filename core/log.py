"""The ``lamina`` logger, and the effect of ``min_log_level`` on it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)

logger = logging.getLogger("lamina")


@contextmanager
def logging_at(min_log_level: int | None) -> Iterator[None]:
    """With no level, the program's own configuration of ``logging`` decides."""
    if min_log_level is None:
        yield
        return
    previous, handler = logger.level, logging.StreamHandler()
    handler.setFormatter(logging.Formatter("lamina: %(levelname)s: %(message)s"))
    logger.setLevel(_LEVELS[min_log_level])
    if not logger.hasHandlers():
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous)
