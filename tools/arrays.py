"""The arrays that ``lamina-run`` reads, makes up, prints, compares and writes."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ..core.accuracy import relative_error as relative_error
from ..core.accuracy import tolerance as tolerance
from ..core.dtypes import is_float, is_integer, portable_type
from ..core.index import evaluate
from ..core.shapes import format_shape
from ..errors import InputError
from ..runtime.signature import TensorSpec
from ..runtime.system.files import write_atomically
from ..runtime.system.memory import require_memory

_PRINTED_ELEMENTS = 6


def read_archive(path: Path) -> dict[str, np.ndarray]:
    loaded = _read(path)
    if not isinstance(loaded, dict):
        raise InputError(f"{path}: this is a single array; give it as --input NAME={path}")
    return loaded


def read_array(path: Path) -> np.ndarray:
    loaded = _read(path)
    if isinstance(loaded, dict):
        raise InputError(f"{path}: this is an archive of arrays; give it as --inputs {path}")
    return loaded


def _read(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
                raise InputError(f"{path}: this is not a .npy or .npz file")
            file.seek(0)
            loaded = np.load(file)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from None
    except (EOFError, SyntaxError, TokenError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot read the arrays: {error}") from None


def write_archive(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As ``np.savez``, which cannot store an array named ``file`` and adds its own suffix."""
    with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            is_portable = portable_type(array.dtype) == array.dtype
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array if is_portable else array.astype(np.float32))


def random_feeds(
    inputs: Sequence[TensorSpec], dims: Mapping[str, int], *, scalars_are_sizes: bool = False
) -> dict[str, np.ndarray]:
    """Seeded. Integers are 0 or 1, which suits masks and indices. Unbound dimensions are 1.

    If ``scalars_are_sizes``, an integer scalar is the last index of the shortest axis, which suits
    a loop's bound as well as an index.
    """
    random, sizes = np.random.default_rng(0), defaultdict(lambda: 1, dims)
    feeds = {}
    for spec in inputs:
        if not spec.is_ranked:
            raise InputError(f"input '{spec.name}' has no rank to make up a shape from: give it")
        if spec.default is None:
            shape = [evaluate(extent, sizes) for extent in spec.extents]
            require_memory(8 * math.prod(shape))
            drawn = (
                random.normal(size=shape) if is_float(spec.dtype) else random.integers(0, 2, shape)
            )
            feeds[spec.name] = np.asarray(drawn).astype(spec.dtype)
    extents = [extent for array in feeds.values() for extent in array.shape]
    for array in feeds.values() if scalars_are_sizes and extents else ():
        if not array.ndim and is_integer(array.dtype):
            array[...] = np.clip(min(extents) - 1, 0, np.iinfo(array.dtype).max)
    return feeds


def summary(name: str, array: np.ndarray) -> str:
    values = ", ".join(map(str, array.flat[:_PRINTED_ELEMENTS]))
    more = ", ..." if array.size > _PRINTED_ELEMENTS else ""
    return f"{name}: {array.dtype}{format_shape(array.shape)} = [{values}{more}]"
