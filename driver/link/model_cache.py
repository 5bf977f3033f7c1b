"""Whole compiled models in the cache. A hit imports neither xDSL nor onnx."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any
from weakref import WeakValueDictionary

import xxhash

from ...autotune.records import NO_RECORDS, Consulted, Records
from ...core.log import logger
from ...errors import InvalidModelError, LaminaError
from ...runtime.formats.model_file import read_model, write_model
from ...runtime.program import Program
from ...runtime.settings import RunSettings
from ...runtime.system.cache import Store, make_key
from ...runtime.system.files import protect

_SUFFIX, _LIST_SUFFIX = ".lamina", ".records"
_CHUNK_BYTES = 1 << 19  # Stays in the L2 cache between being read and being hashed.
_LEAST_BACKGROUND_BYTES = 32 << 20

_writers = WeakValueDictionary[str, Thread]()
"""By the keys of the models that they are writing."""


def finish_writing() -> None:
    """Waits for the cache's writers, so that they disturb no measurement."""
    for writer in list(_writers.values()):
        writer.join()


@dataclass(frozen=True)
class Contents:
    """Stands for every byte of a model's file and of its external data."""

    digests: tuple[str, ...]
    total_bytes: int
    format: str

    @staticmethod
    def of(path: Path, format: str = "onnx") -> Contents:
        main = _digest(path)
        names = external_names(path, format, main[0])
        files = [main, *(_digest(path.parent / name) for name in names)]
        digests, sizes = zip(*files, strict=True)
        return Contents(digests, sum(sizes), format)


def _digest(path: Path) -> tuple[str, int]:
    digest, chunk = xxhash.xxh3_128(), memoryview(bytearray(_CHUNK_BYTES))
    protect(path)
    try:
        with path.open("rb", buffering=0) as file:
            while count := file.readinto(chunk):
                digest.update(chunk[:count])
            return digest.hexdigest(), file.tell()
    except OSError as error:
        raise InvalidModelError(f"{path}: cannot read: {error.strerror}") from None


def external_names(path: Path, format: str, digest: str) -> list[str]:
    """The model's data files. Finding them takes onnx, so the list is cached too."""
    if format != "onnx":
        return []
    store, key = Store.for_models(), make_key("external files", path.name, digest)
    if entry := store.read(key, ".files"):
        return json.loads(entry[0])
    from ...frontend.onnx import external_files

    names = [os.path.relpath(file, path.parent) for file in external_files(path)]
    store.write(key, ".files", json.dumps(names).encode(), {})
    return names


@dataclass(frozen=True)
class CachedModel:
    """The place in the cache for one model compiled one way."""

    contents: Contents
    key: str
    records: Records
    """The tuning records that it may have used. What they said completes its key."""

    @staticmethod
    def of(contents: Contents, how: Mapping[str, Any], hardware: str) -> CachedModel:
        key = make_key(contents.digests, contents.format, how)
        return CachedModel(contents, key, Records(hardware))

    def load(self) -> Program | None:
        store = Store.for_models()
        if writer := _writers.get(self.key):
            writer.join()
        if not store.max_bytes or (consulted := self._consulted(store)) is None:
            return None
        key = make_key(self.key, consulted)
        if not os.path.isfile(path := store.path(key, _SUFFIX)):
            return None
        store.mark_used(key, _SUFFIX)
        try:
            program, _ = read_model(path)
        except LaminaError as error:
            logger.info("cannot use the cached model: %s", error)
            return None
        logger.info("the whole model is in the cache")
        return program

    def save(self, program: Program, consulted: Consulted) -> None:
        """A large model is written while its caller goes on. Python waits for that at exit."""
        store = Store.for_models()
        if self.contents.total_bytes >= store.max_bytes:
            return
        if program.weights.size < _LEAST_BACKGROUND_BYTES:
            self._write(store, program, consulted)
            return
        writer = Thread(
            None, self._write, "lamina-cache", (store, program, consulted), daemon=False
        )
        with suppress(RuntimeError):  # No more threads, which costs only a recompilation.
            writer.start()
            _writers[self.key] = writer

    def _write(self, store: Store, program: Program, consulted: Consulted) -> None:
        try:
            store.folder.mkdir(parents=True, exist_ok=True)
            path = store.path(make_key(self.key, consulted), _SUFFIX)
            write_model(path, program, RunSettings(), disposable=True)
        except (LaminaError, OSError) as error:
            logger.info("not cached: %s", error)
        if consulted != NO_RECORDS:
            store.write(self._list_key, _LIST_SUFFIX, json.dumps(consulted).encode(), {})
        store.trim()

    @property
    def _list_key(self) -> str:
        return make_key(self.key, self.records.hardware)

    def _consulted(self, store: Store) -> Consulted | None:
        """The records that its last compilation looked for, if none has changed since."""
        if self.records.is_empty():
            return NO_RECORDS
        entry = store.read(self._list_key, _LIST_SUFFIX)
        return seen if entry and self.records.still_give(seen := json.loads(entry[0])) else None
