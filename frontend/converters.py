"""What the converters from other frameworks to ONNX share.

The frameworks are optional, so they are imported by name, and a type checker sees them as ``Any``.
"""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ..core.log import logger
from ..errors import LaminaError, UnsupportedError

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_REASON_CHARACTERS = 400


@dataclass(frozen=True)
class InputType:
    """What a user says of an input whose file does not."""

    shape: tuple[int | str, ...]
    """A string names a symbolic dimension."""
    dtype: str
    """As NumPy, PyTorch and TensorFlow all name it."""

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"this model needs Lamina's '{extra}' extra (pip install '.[{extra}]'): {error}"
        ) from None


@contextmanager
def reported_as(kind: type[LaminaError], what: str) -> Iterator[None]:
    """A framework raises any type for a bad model, so all of them become the user's to read."""
    try:
        yield
    except (LaminaError, MemoryError):
        raise
    except Exception as error:
        raise kind(f"{what}: {reason(error)}") from error


def reason(error: BaseException) -> str:
    """The first cause, on one line. The exceptions that wrap it hold pages of advice."""
    while error.__cause__:
        error = error.__cause__
    text = _COLOUR.sub("", str(error)).strip()
    if "Traceback of TorchScript" in text:
        text = text.splitlines()[-1]
    line = " ".join(text.partition("\n\n")[0].split()) or type(error).__name__
    return line if len(line) <= _REASON_CHARACTERS else f"{line[:_REASON_CHARACTERS]}..."


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)
        logger.debug("%s: %s", record.name, record.getMessage())


@contextmanager
def recording(*names: str) -> Iterator[list[logging.LogRecord]]:
    """Sends these loggers' chatter to Lamina's debug log, and drops Python's warnings."""
    recorder, loggers = _Recorder(), [logging.getLogger(name) for name in names]
    before = [(each.handlers, each.propagate) for each in loggers]
    for each in loggers:
        each.handlers, each.propagate = [recorder], False
    try:
        with warnings.catch_warnings(action="ignore"):
            yield recorder.records
    finally:
        for each, (handlers, propagate) in zip(loggers, before, strict=True):
            each.handlers, each.propagate = handlers, propagate
