"""Memory for weights, arenas and outputs."""

from __future__ import annotations

import ctypes
import mmap
import weakref
from collections import deque
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Generic, Protocol, TypeVar

import numpy as np

from ...core.dtypes import DType, bytes_of
from ...core.index import Index, ceildiv
from ...errors import DeviceError
from .topology import available_bytes

ALIGNMENT = 64
"""Of every buffer that Lamina places: a cache line, and the widest vector."""

HUGE_PAGE = 2 << 20
RECYCLED_BYTES = 64 << 10
"""The C library keeps smaller blocks when they are freed, and may give larger ones back."""
_CHECKED_BYTES = 128 << 20

_pointer_at = ctypes.c_void_p.from_address
_DATA_FIELD = object.__basicsize__


@lru_cache(1024)
def aligned(size: Index) -> Index:
    return ceildiv(size, ALIGNMENT) * ALIGNMENT


def address_of(array: np.ndarray) -> int:
    """``array.ctypes.data`` at a fifth of the cost: NumPy's ABI fixes where the pointer is."""
    return _pointer_at(id(array) + _DATA_FIELD).value or 0


def array_at(address: int, shape: tuple[int, ...], dtype: DType, owner: object) -> np.ndarray:
    """A view of memory that lives as long as ``owner`` does. Making it reads nothing."""
    size = bytes_of(shape, dtype)
    if not size:
        return np.empty(shape, dtype)
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    data = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    return data.view(dtype).reshape(shape)


def require_memory(size: int) -> None:
    """The system may promise more than it has, and then end the process that takes it up."""
    if size >= _CHECKED_BYTES and size > (available := available_bytes()):
        raise DeviceError(
            f"out of memory: it needs {size:,} bytes, and {available:,} are available"
        )


class Memory:
    """Zeroed, page-aligned memory, on huge pages where it can fill them."""

    def __init__(self, size: int) -> None:
        self.size = size
        require_memory(size)
        is_huge = size >= HUGE_PAGE // 2
        slack = 2 * HUGE_PAGE if is_huge else 1
        try:
            self._pages = mmap.mmap(-1, size + slack, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError) as error:
            raise DeviceError(f"out of memory: cannot allocate {size:,} bytes") from error
        start = address_of(np.frombuffer(self._pages, np.uint8))
        self._skipped = -start % HUGE_PAGE if is_huge else 0
        self.address = start + self._skipped
        if is_huge:
            with suppress(AttributeError, OSError):
                self._pages.madvise(mmap.MADV_HUGEPAGE)

    def array(self, shape: tuple[int, ...], dtype: DType, offset: int = 0) -> np.ndarray:
        return np.ndarray(shape, dtype, self._pages, self._skipped + offset)

    def bytes(self) -> memoryview:
        return memoryview(self._pages)[self._skipped : self._skipped + self.size]


def with_headroom(size: int) -> int:
    """At most an eighth more, so that a size that creeps up does not reallocate at every call."""
    step = 1 << max(size.bit_length() - 4, 0)
    return -(-size // step) * step


class _Sized(Protocol):
    size: int


Block = TypeVar("Block", bound=_Sized)


class Spares(Generic[Block]):
    """The memory of the last few arrays that their users have dropped."""

    def __init__(self) -> None:
        self._blocks: deque[Block] = deque(maxlen=2)

    def take(self, size: int) -> Block | None:
        """The newest, unless it is too small or far too large."""
        try:
            block = self._blocks.pop()
        except IndexError:
            return None
        return block if size <= block.size <= 4 * size else None

    def add(self, block: Block) -> None:
        self._blocks.append(block)

    def add_after(self, array: object, block: Block) -> None:
        """Every view of ``array`` keeps it alive, so the block comes back after the last."""
        weakref.finalize(array, _give_back, weakref.ref(self._blocks), block).atexit = False


def _give_back(spares: weakref.ref[deque[Block]], block: Block) -> None:
    if (blocks := spares()) is not None:
        blocks.append(block)


class Recycler:
    """Makes the arrays of one large output in the memory of those that the caller has dropped.

    Fresh memory costs a page fault per page, which can take longer than the kernel that fills it.
    """

    def __init__(self) -> None:
        self._spares = Spares[Memory]()

    def empty(self, shape: tuple[int, ...], dtype: DType, size: int) -> np.ndarray:
        memory = self._spares.take(size) or Memory(with_headroom(size))
        array = memory.array(shape, dtype)
        self._spares.add_after(array, memory)
        return array
