"""Puts a project in its folder whole or not at all, and touches only files that we wrote."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

import xxhash

from ..errors import LaminaError
from ..runtime.system.files import copy_permissions, staging_in, sync_folder, write_atomically
from .project import Chunk, Content

MANIFEST = ".lamina-project.json"
"""The files that we wrote, each with a digest of what it held."""
_VERSION = 1
_CHUNK_BYTES = 1 << 20


def replace_project(
    folder: Path, files: Mapping[str, Content], outside: Mapping[Path, str]
) -> None:
    """``outside`` holds files that the user wants elsewhere. They are written only on success."""
    try:
        ours = _files_to_replace(folder, files)
        with ExitStack() as undo:
            _make_folders(folder, undo)
            with staging_in(folder) as staging, ExitStack() as moves:
                _swap(folder, files, ours, staging, moves)
                for place, text in outside.items():
                    _make_folders(place.parent, undo)
                    with write_atomically(place) as file:
                        file.write(text.encode())
                moves.pop_all()
            undo.pop_all()
    except OSError as error:
        raise LaminaError(f"{folder}: cannot write the project: {error.strerror}") from error
    for parent in {(folder / path).parent for path in ours}:
        _remove_if_empty(parent)


def _swap(
    folder: Path, files: Mapping[str, Content], ours: Iterable[str], staging: Path, undo: ExitStack
) -> None:
    new, old = staging / "new", staging / "old"
    digests = {path: _write(new / path, data, folder / path) for path, data in files.items()}
    manifest = json.dumps({"version": _VERSION, "files": digests}, indent=1) + "\n"
    _write(new / MANIFEST, manifest, folder / MANIFEST)
    for path in ours:
        _move(folder / path, old / path, undo)
    for path in (MANIFEST, *files):
        _move(new / path, folder / path, undo)
    for level in {folder / parent for path in files for parent in PurePosixPath(path).parents}:
        sync_folder(level)
    sync_folder(folder.parent)


def _files_to_replace(folder: Path, wanted: Iterable[str]) -> list[str]:
    """An earlier project's files. One that has been edited since is the user's."""
    written = _read_manifest(folder / MANIFEST)
    ours = [path for path, digest in written.items() if _digest_of(folder, path) == digest]
    for path in sorted(set(wanted).difference(ours)):
        if os.path.lexists(folder / path):
            why = "it has been edited" if path in written else "it is not one of ours"
            raise LaminaError(
                f"{folder / path}: the project needs this file's place, and {why}: "
                "move or remove it, or choose another -o"
            )
    return [*ours, MANIFEST] if written else []


def _read_manifest(path: Path) -> dict[str, str]:
    if not os.path.lexists(path):
        return {}
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        manifest = json.loads(path.read_bytes())
        if manifest["version"] == _VERSION and manifest["files"].keys():
            return manifest["files"]
    raise LaminaError(
        f"{path}: it is damaged or from a later release, so the project's files cannot be told "
        "from yours: remove the project, or choose another -o"
    )


def _digest_of(folder: Path, path: str) -> str | None:
    """Nothing, unless it is a plain file that lies in the folder itself."""
    file, relative = folder / path, PurePosixPath(path)
    if relative.is_absolute() or file.resolve() != folder.resolve() / path or not file.is_file():
        return None
    digest = xxhash.xxh3_128()
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _write(path: Path, content: Content, replaces: Path) -> str:
    """Returns the digest."""
    data = content.encode() if isinstance(content, str) else content
    chunks: list[Chunk] = data if isinstance(data, list) else [data]
    digest = xxhash.xxh3_128()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        for chunk in chunks:
            file.write(chunk)
            digest.update(chunk)
        file.flush()
        copy_permissions(replaces, file.fileno())
        os.fsync(file.fileno())
    return digest.hexdigest()


def _move(source: Path, destination: Path, undo: ExitStack) -> None:
    _make_folders(destination.parent, undo)
    source.rename(destination)
    undo.callback(destination.rename, source)


def _make_folders(folder: Path, undo: ExitStack) -> None:
    for level in reversed([folder, *folder.parents]):
        if not level.exists():
            level.mkdir()
            undo.callback(_remove_if_empty, level)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
