"""Keeps the replicas of a model equal, over MPI.

A rank that stops early would leave the others waiting for ever. So every collective starts with
each rank saying what it is about to do, and a rank that exits says that instead.
"""

from __future__ import annotations

import atexit
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import TracebackType
from typing import Any

import numpy as np

from ..core.dtypes import F32, F64
from ..core.index import symbol
from ..errors import DeviceError
from .callbacks import as_callback
from .signature import TensorSpec
from .system.launcher import stop_job

_BYTE = np.dtype(np.uint8)
FLOATS = {dtype.itemsize: dtype for dtype in (F32, F64)}

_EXIT, _AVERAGE, _SHARE = range(3)
_DEEDS = {_AVERAGE: "averages {:,} bytes", _SHARE: "shares {:,} bytes of rank 0's"}


class World:
    """All the ranks, on a communicator of their own, so that no message meets a user's."""

    def __init__(self) -> None:
        try:
            self._mpi: Any = import_module("mpi4py.MPI")
        except (ImportError, RuntimeError) as error:
            raise DeviceError(
                f"add_allreduce needs MPI: pip install 'lamina[mpi]' ({error})"
            ) from None
        self._ranks = self._mpi.COMM_WORLD.Dup()
        self.rank: int = self._ranks.Get_rank()
        self.size: int = self._ranks.Get_size()
        self._failure: str | None = None
        if self.size > 1:
            self._report_exception, sys.excepthook = sys.excepthook, self._abort
            atexit.register(self._exit)

    def average(self, values: np.ndarray) -> None:
        """In place."""
        if self.size > 1:
            self._announce(_AVERAGE, values.nbytes)
            self._ranks.Allreduce(self._mpi.IN_PLACE, values)
            values /= self.size

    def share(self, values: np.ndarray) -> np.ndarray:
        """Overwrites a contiguous array with rank 0's, and returns it."""
        self._announce(_SHARE, values.nbytes)
        self._ranks.Bcast(values.reshape(-1).view(_BYTE))
        return values

    def _announce(self, deed: int, size: int) -> None:
        if self._failure is None:
            plans = np.empty((self.size, 2), np.int64)
            self._ranks.Allgather(np.array([deed, size], np.int64), plans)
            self._failure = _disagreement(plans)
        if self._failure is not None:
            raise DeviceError(self._failure)

    def _exit(self) -> None:
        with suppress(DeviceError):  # The ranks that are still at work report it.
            if not self._mpi.Is_finalized():
                self._announce(_EXIT, 0)

    def _abort(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        error.add_note(f"on rank {self.rank} of {self.size}, which now stops the others")
        self._report_exception(kind, error, traceback)
        stop_job()


def _disagreement(plans: np.ndarray) -> str | None:
    differing = np.flatnonzero((plans != plans[0]).any(axis=1))
    if not differing.size:
        return None
    if (gone := np.flatnonzero(plans[:, 0] == _EXIT)).size:
        return f"rank {gone[0]} has exited: every rank must take the same number of steps"
    first, other = (_DEEDS[deed].format(size) for deed, size in plans[[0, differing[0]]].tolist())
    return (
        f"rank 0 {first} while rank {differing[0]} {other}: every rank must run the same "
        "models, with the same options, in the same order"
    )


world = cache(World)


@cache
def all_reduce_callback() -> Any:
    """The kernel ``ALL_REDUCE``, for the CPU."""

    def average(buffers: list[np.ndarray], extents: list[int]) -> None:
        world().average(buffers[0].view(FLOATS[extents[1]]))

    bucket = TensorSpec("bucket", (symbol("count") * symbol("itemsize"),), _BYTE)
    return as_callback(average, [bucket], ["count", "itemsize"])
