"""Makes C functions of the simulator's entry points."""

from __future__ import annotations

import ctypes
import gc
import threading
from collections.abc import Callable, Iterable
from typing import Any

from ....errors import LaminaError


class Callbacks:
    """They run one at a time, and return a status in place of raising."""

    def __init__(self, status_of: Callable[[BaseException], int]) -> None:
        self._status_of = status_of
        self._lock, self._thread = threading.RLock(), threading.local()

    def make(self, function: Callable[..., None], parameters: Iterable[Any]) -> Any:
        def call(*arguments: int) -> int:
            with self._lock:
                # A collection would run finalizers, which call the driver, in the middle of this.
                was_collecting = gc.isenabled()
                gc.disable()
                try:
                    function(*arguments)
                except BaseException as error:  # It cannot cross the caller's native frames.
                    message = str(error) if isinstance(error, LaminaError) else repr(error)
                    self._thread.message = ctypes.create_string_buffer(message.encode())
                    return self._status_of(error)
                finally:
                    if was_collecting:
                        gc.enable()
            return 0

        return ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(call)

    def last_message(self) -> int:
        """The address of what last went wrong on this thread, or 0."""
        message = getattr(self._thread, "message", None)
        return ctypes.addressof(message) if message else 0
