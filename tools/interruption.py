"""Lets Ctrl-C end a tool even inside native code, which never returns to Python's handler."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 1.0
"""For Python to stop in the usual way, with its cleaning up."""


@contextmanager
def exiting_on_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # No other gets signals.
        yield
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    finished = threading.Event()

    def watch() -> None:
        with receiver:
            while numbers := receiver.recv(64):
                if signal.SIGINT in numbers and not finished.wait(GRACE_SECONDS):
                    try:
                        sys.stdout.flush()
                    finally:
                        os._exit(128 + signal.SIGINT)

    threading.Thread(target=watch, name="lamina-interrupt", daemon=True).start()
    previous = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    try:
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(previous)
        sender.close()
