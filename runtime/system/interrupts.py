"""Holds back Ctrl-C while Python does something that must be done whole."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
"""Those whose handlers are apt to raise: to interrupt, to exit, and to time out."""


@contextmanager
def deferred_interrupts() -> Iterator[None]:
    """A signal that arrives meanwhile reaches its own handler afterwards."""
    with ExitStack() as handlers, ExitStack() as restorers:
        if threading.current_thread() is threading.main_thread():  # No other runs handlers.
            for number in _SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    restorers.callback(signal.signal, number, handler)
                    signal.signal(number, partial(handlers.callback, handler))
        yield
