"""Stops an MPI job when one rank fails before it has met the others. They would wait for ever."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import time

_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")

_DRAIN_SECONDS = 1.0
"""A launcher drops the output that it has not forwarded when a rank aborts."""


def watch_for_failure() -> None:
    """Does nothing, unless a launcher has started several ranks."""
    if any(os.environ.get(name, "1") != "1" for name in _SIZES):
        atexit.register(_stop_job_if_failed)


def stop_job() -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_finalized():
        return
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(_DRAIN_SECONDS)
    if mpi and mpi.Is_initialized():
        mpi.COMM_WORLD.Abort(1)
    signal.raise_signal(signal.SIGTERM)  # MPICH's launchers heed a signal, but not an exit status.


def _stop_job_if_failed() -> None:
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):  # An exception ended a script.
        stop_job()
