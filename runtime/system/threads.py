"""Threads for the compiler's work that runs outside Python's lock."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor

from .topology import allowed_cpus, move_to, usable_cores


def thread_pool(most: int = sys.maxsize) -> ThreadPoolExecutor:
    """A thread for each core, even where OpenMP has bound the caller to one."""
    cpus = allowed_cpus()
    return ThreadPoolExecutor(min(usable_cores(cpus), most), initializer=move_to, initargs=(cpus,))
