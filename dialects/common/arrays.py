"""Constant data. Small arrays are written in the text; large ones stay in files."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np
import xxhash

from ...core.dtypes import DType, bytes_of, native
from ...errors import InvalidModelError
from ...runtime.system.files import cache_dir, write_atomically

INLINE_ELEMENTS = 64
"""Arrays of up to this many elements are written out in the text."""
_SLAB_BYTES = 32 << 20


@dataclass(unsafe_hash=True)
class Array:
    """An immutable array, in memory or in a file. Arrays with the same bits are equal."""

    dtype: DType
    shape: tuple[int, ...]
    fingerprint: str
    place: tuple[Path, int] | None = field(default=None, compare=False)
    """The file and the offset in it."""
    _data: np.ndarray | None = field(default=None, compare=False, repr=False)
    load: Callable[[], np.ndarray] | None = field(default=None, compare=False, repr=False)
    """Gives a copy that a model keeps, and then ``place`` serves only for printing."""

    @staticmethod
    def of(data: np.ndarray) -> Array:
        data = np.array(data, native(data.dtype), order="C")
        data.flags.writeable = False
        return Array(data.dtype, data.shape, _fingerprint(data), None, data)

    @staticmethod
    def in_file(path: Path, offset: int, shape: tuple[int, ...], dtype: DType) -> Array:
        """The little-endian, row-major array at ``offset``. It is read again when needed."""
        data = _map(path, offset, shape, dtype)
        if data.size <= INLINE_ELEMENTS:
            return Array.of(data)
        return Array(dtype, shape, _fingerprint(data), (path.absolute(), offset))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return bytes_of(self.shape, self.dtype)

    def read(self) -> np.ndarray:
        """The data, read-only. A file's pages are released when the result is dropped."""
        if self._data is not None:
            return self._data
        if self.load is not None:
            if _fingerprint(data := self.load()) != self.fingerprint:
                raise InvalidModelError("the model's copy of its source is damaged")
            return data
        if self.place is None:
            raise InvalidModelError("a weight of its source was missing when it was compiled")
        path, offset = self.place
        data = _map(path, offset, self.shape, self.dtype)
        if _fingerprint(data) != self.fingerprint:
            raise InvalidModelError(
                f"{path}: the weight at offset {offset} has changed since the IR was made"
            )
        return data

    def locate(self) -> tuple[Path, int]:
        """Where the data is on disk, after writing it to the cache if it was only in memory."""
        if self.place is not None:
            return self.place
        path = cache_dir() / "arrays" / self.fingerprint
        data = self.read()
        if not path.is_file() or path.stat().st_size != data.nbytes:
            with write_atomically(path, make_folder=True) as file:
                file.write(as_bytes(data))
        return path, 0


def as_bytes(data: np.ndarray) -> memoryview:
    return data.reshape(-1).view(np.uint8).data


def copy_into(destination: np.ndarray, source: np.ndarray) -> None:
    """As ``np.copyto``, but a view of a file is never in memory all at once."""
    source = np.broadcast_to(source, destination.shape)
    for slab in _slabs(source):
        np.copyto(destination[slab], source[slab])


def slabs_of(data: np.ndarray) -> Iterator[np.ndarray]:
    """Its elements in order, in parts."""
    flat = data.reshape(-1)
    return (flat[slab] for slab in _slabs(flat))


def _slabs(data: np.ndarray) -> Iterator[tuple[slice | EllipsisType, ...]]:
    """Subscripts that cover ``data``. If it lies in a file, its pages are dropped after each."""
    spans = [stride * (extent - 1) for stride, extent in zip(data.strides, data.shape, strict=True)]
    if max(spans, default=0) <= _SLAB_BYTES or (pages := _mapping_of(data)) is None:
        yield (...,)
        return
    axis = spans.index(max(spans))
    step = max(1, _SLAB_BYTES // data.strides[axis])
    for start in range(0, data.shape[axis], step):
        yield *[slice(None)] * axis, slice(start, start + step)
        pages.madvise(mmap.MADV_DONTNEED)


def _mapping_of(data: Any) -> mmap.mmap | None:
    """The read-only mapping that ``data`` is a view of. Dropping its pages loses nothing."""
    while isinstance(data, np.ndarray):
        data = data.base
    owner = data.obj if isinstance(data, memoryview) and data.readonly else None
    return owner if isinstance(owner, mmap.mmap) else None


def _fingerprint(data: np.ndarray) -> str:
    digest = xxhash.xxh3_128()
    for slab in slabs_of(data):
        digest.update(as_bytes(slab))
    return digest.hexdigest()


def _map(path: Path, offset: int, shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    count = math.prod(shape)
    end = offset + bytes_of(shape, dtype)
    if count == 0:
        return np.empty(shape, dtype)
    try:
        with path.open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) < end:
                raise InvalidModelError(
                    f"{path}: the file is truncated: a weight ends at byte {end}, "
                    f"but the file has {size}"
                )
            start = offset - offset % mmap.ALLOCATIONGRANULARITY
            pages = mmap.mmap(file.fileno(), end - start, access=mmap.ACCESS_READ, offset=start)
    except OSError as error:
        raise InvalidModelError(f"{path}: cannot read weights: {error.strerror}") from error
    return np.frombuffer(pages, dtype, count, offset - start).reshape(shape)
