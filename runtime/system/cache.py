"""The disk cache. Whatever goes wrong with it costs a recompilation, never a wrong answer."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import xxhash

from ...core.log import logger
from ...errors import LaminaError, OptionError
from .files import cache_dir, write_atomically

FORMAT_VERSION = 1
DEFAULT_MEGABYTES = 5000

_SHARDS = 16
_ABANDONED_SECONDS = 3600
_BLOCK_BYTES = 4096


@cache
def compiler_fingerprint() -> str:
    """Changes with Lamina's source, so that an edit to a checkout leaves no stale entry in use."""
    digest = xxhash.xxh3_128(llvmlite.__version__.encode())
    for path in sorted(_source_files(Path(__file__).parents[2])):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _source_files(root: Path) -> Iterator[Path]:
    """The modules, and each file of each package. A checkout holds more, such as its tests."""
    yield from root.glob("*.py")
    for package in root.glob("*/__init__.py"):
        for folder, inner, names in os.walk(package.parent):
            inner[:] = (name for name in inner if name != "__pycache__")
            yield from (Path(folder, name) for name in names if not name.startswith("."))


def make_key(*parts: Any) -> str:
    """A key for what depends on the compiler and on ``parts``, which JSON must be able to hold."""
    return _json_sha256([FORMAT_VERSION, compiler_fingerprint(), *parts])


def max_bytes() -> int:
    """The bound on the whole cache. Zero turns it off."""
    text = os.environ.get("LAMINA_CACHE_MAX_MB", "").strip() or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise OptionError(f"LAMINA_CACHE_MAX_MB must be a whole number, got '{text}'")
    return int(text) * 10**6


@dataclass(frozen=True)
class Store:
    """A folder of entries, bounded in size. An entry is the files whose names start with a key."""

    folder: Path
    max_bytes: int

    @staticmethod
    def for_kernel(key: str) -> Store:
        """A sixteenth of the cache, in shards, so that trimming one lists few files."""
        return Store(cache_dir() / "kernels" / key[0], max_bytes() // 16 // _SHARDS)

    @staticmethod
    def for_models() -> Store:
        return Store(cache_dir() / "models", max_bytes() * 15 // 16)

    def path(self, key: str, suffix: str) -> Path:
        return self.folder / f"{key}{suffix}"

    def read(self, key: str, suffix: str) -> tuple[bytes, dict[str, Any]] | None:
        """The data and the metadata that ``write`` was given, if both are whole."""
        if not self.max_bytes:
            return None
        try:
            metadata = json.loads(self.path(key, ".json").read_bytes())
            data = self.path(key, suffix).read_bytes()
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            metadata, data = None, b""
        if not isinstance(metadata, dict) or metadata != _sealed(key, data, metadata):
            logger.info("%s: the cache entry is damaged", self.path(key, suffix))
            return None
        self.mark_used(key, suffix)
        return data, metadata

    def read_companion(self, key: str, suffix: str, metadata: Mapping[str, Any]) -> bytes | None:
        with suppress(OSError):
            data = self.path(key, suffix).read_bytes()
            if hashlib.sha256(data).hexdigest() == metadata.get("companions", {}).get(suffix):
                return data
        return None

    def write(
        self,
        key: str,
        suffix: str,
        data: bytes,
        metadata: Mapping[str, Any],
        companions: Mapping[str, bytes] | None = None,
    ) -> None:
        """``companions`` are more files of the entry, by their suffixes."""
        if len(data) >= self.max_bytes:
            return
        if companions:
            digests = {name: hashlib.sha256(text).hexdigest() for name, text in companions.items()}
            metadata = {**metadata, "companions": digests}
        description = json.dumps(_sealed(key, data, metadata), indent=1).encode()
        files = {**(companions or {}), suffix: data, ".json": description}
        try:
            for ending, content in files.items():
                path = self.path(key, ending)
                with write_atomically(path, make_folder=True, disposable=True) as file:
                    file.write(content)
        except LaminaError as error:
            logger.info("not cached: %s", error)
        _room[self] -= sum(max(len(content), _BLOCK_BYTES) for content in files.values())
        if _room[self] < 0:
            _room[self] = self.max_bytes // 16
            self.trim(spare=_room[self])

    def mark_used(self, key: str, suffix: str) -> None:
        with suppress(OSError):
            os.utime(self.path(key, suffix))

    def trim(self, spare: int = 0) -> None:
        """Removes the least recently used entries that do not fit, and what killed writers left."""
        entries: dict[str, list[tuple[str, os.stat_result]]] = {}
        with suppress(OSError), os.scandir(self.folder) as listing:
            for file in listing:
                with suppress(OSError):
                    if not file.name.endswith(".partial"):
                        key, status = file.name.partition(".")[0], file.stat()  # It may be gone.
                        entries.setdefault(key, []).append((file.path, status))
                    elif time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                        os.unlink(file.path)
        room = self.max_bytes - spare
        for files in sorted(entries.values(), key=lambda e: -max(s.st_mtime_ns for _, s in e)):
            size = sum(max(status.st_size, _BLOCK_BYTES) for _, status in files)
            if size <= room:
                room -= size
                continue
            for path, _ in files:
                with suppress(OSError):
                    os.unlink(path)


_room = Counter[Store]()
"""The bytes that this process may still write to each folder before it lists that again."""


def _sealed(key: str, data: bytes, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """``metadata`` with the checksums that tie it to its key and its data."""
    sealed = {name: value for name, value in metadata.items() if name != "metadata_sha256"}
    sealed |= {"version": FORMAT_VERSION, "key": key, "sha256": hashlib.sha256(data).hexdigest()}
    return sealed | {"metadata_sha256": _json_sha256(sealed)}


def _json_sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
