"""The file that ``Trainer.save_checkpoint`` writes. docs/reference/formats.md describes it."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Collection
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib.format import read_array, write_array

from ...core.dtypes import dtype_name, dtype_named, portable_type
from ...core.training import ACCUMULATED, INTERNAL, MASTER, PENDING, RANK
from ...errors import InputError, InvalidModelError, require_known_version
from ..state import State
from ..system.files import write_atomically
from ..system.interrupts import deferred_interrupts

FORMAT_VERSION = 2
_MANIFEST = "checkpoint.json"


def write_checkpoint(path: Path, state: State) -> None:
    """Holds one array at a time in memory."""
    with state.lock, write_atomically(path) as file, ZipFile(file, "w") as archive:
        types = {}
        for name in (name for name in state.names if name != RANK):
            value = state.read(name)
            types[name] = dtype_name(value.dtype)
            with archive.open(ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                write_array(member, value.view(portable_type(value.dtype)))
        manifest = {"version": FORMAT_VERSION, "types": types}
        archive.writestr(ZipInfo(_MANIFEST), json.dumps(manifest))


def read_checkpoint(path: Path, state: State, *, weights_only: bool) -> None:
    """Changes nothing unless the whole file is sound and fits."""

    def is_wanted(name: str) -> bool:
        return not name.startswith(INTERNAL) if weights_only else name != RANK

    version, values = _read_values(path, is_wanted)
    if not values.get(PENDING, np.zeros(())).any():  # Then accumulation may begin or end here.
        values = {name: x for name, x in values.items() if not _is_accumulation(name)}
        sums = (x for x in state.names if _is_accumulation(x) and is_wanted(x))
        values |= {name: state.zeros(name) for name in sums}
    if version == 1:  # It has no scalar parameters of PyTorch's, nor a counter for its dropout.
        scalars = (x for x in state.names if is_wanted(x) and not state.zeros(x).shape)
        values |= {name: state.read(name) for name in scalars if name not in values}
    # Without its float32 copy, a 16-bit weight goes on from its own value.
    for name in (x for x in state.names if x.startswith(MASTER) and x not in values):
        if (weight := values.get(name.removeprefix(MASTER))) is not None:
            values[name] = weight.astype(np.float32)
    _require_same(path, set(filter(is_wanted, values)), set(filter(is_wanted, state.names)))
    try:
        values = {name: state.checked(name, value) for name, value in values.items()}
    except InputError as error:
        raise InputError(f"{path}: it is a checkpoint of another model: {error}") from None
    with state.lock, deferred_interrupts():
        for name, value in values.items():
            state.write(name, value)


def _is_accumulation(name: str) -> bool:
    return name == PENDING or name.startswith(ACCUMULATED)


def _read_values(path: Path, is_wanted: Callable[[str], bool]) -> tuple[int, dict[str, np.ndarray]]:
    try:
        with ZipFile(path) as archive:
            if _MANIFEST not in archive.namelist():
                raise InvalidModelError(f"{path}: not a Lamina checkpoint: it has no {_MANIFEST}")
            manifest = json.loads(archive.read(_MANIFEST))
            require_known_version(f"{path}: the checkpoint", manifest["version"], FORMAT_VERSION)
            types = manifest["types"].items()
            values = {name: _read(archive, name, kind) for name, kind in types if is_wanted(name)}
            return manifest["version"], values
    except OSError as error:
        raise InvalidModelError(f"{path}: cannot read: {error.strerror or error}") from None
    except (
        BadZipFile,
        EOFError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        raise InvalidModelError(f"{path}: not a checkpoint, or a damaged one: {error}") from None


def _read(archive: ZipFile, name: str, type_name: str) -> np.ndarray:
    # Whole, so that its checksum is verified before its header is believed.
    value = read_array(BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
    dtype = dtype_named(type_name)
    return value.view(dtype) if value.dtype == portable_type(dtype) else value


def _require_same(path: Path, stored: Collection[str], needed: Collection[str]) -> None:
    missing, extra = set(needed) - set(stored), set(stored) - set(needed)
    if not (odd := missing | extra):
        return
    weights = {name for name in odd if not name.startswith(INTERNAL)}
    name = min(weights or odd)
    cause = "another model" if weights else "other training options (weights_only=True skips them)"
    fault = "lacks" if name in missing else "also has"
    hint = "; if this model has that weight, name it in training_weights" * (
        name in weights & extra
    )
    raise InputError(f"{path}: it is a checkpoint of {cause}: it {fault} '{name}'{hint}")
