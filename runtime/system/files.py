"""Where Lamina keeps files, and how it writes them without losing or exposing any."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, TypeAlias

from ...errors import LaminaError

Role: TypeAlias = Literal["source", "IR text", "IR weights"]
"""What a file is to a model that was read from it."""

_PARTIAL = re.compile(r"\.[0-9a-f]{16}\.partial")
_LOCKED_WITHIN_SECONDS = 60
_DESCRIPTORS = "/proc/self/fd"
_ACL = "system.posix_acl_access"

_sources: dict[str | tuple[int, ...], Role] = {}
"""The files that this process has read models from, by their paths and by their identities."""


def cache_dir() -> Path:
    if folder := os.environ.get("LAMINA_CACHE_DIR"):
        return Path(folder).absolute()
    from platformdirs import user_cache_path

    default = user_cache_path("lamina")
    with suppress(OSError):  # It holds the weights of models whose own files may be private.
        default.mkdir(0o700, parents=True)
    return default


def protect(path: Path, role: Role = "source") -> None:
    """Keeps every writer from replacing a model's file, except by another of the same role."""
    for name in _names_of(path):
        if _sources.get(name) != "source":
            _sources[name] = role


def _names_of(path: Path) -> list[str | tuple[int, ...]]:
    """The identity finds a file that was moved or linked. An inode alone may have been reused."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
            return [os.path.realpath(path), identity]
    return []


def _require_replaceable(path: Path, role: Role | None) -> None:
    if not (names := _names_of(path)):
        _sources.pop(os.path.realpath(path), None)
    for name in names:
        if (held := _sources.get(name, role)) != role:
            raise LaminaError(
                f"{path}: refusing to overwrite the model's {held}: choose another path"
            )


@contextmanager
def write_atomically(
    path: Path, *, make_folder: bool = False, role: Role | None = None, disposable: bool = False
) -> Iterator[BinaryIO]:
    """A file that takes the place and the permissions of ``path`` once it is whole on the disk.

    A ``disposable`` one is a cache entry. Its checksums catch a write that a power cut has lost,
    so no compilation waits for the disk.
    """
    target = Path(os.path.realpath(path))
    try:
        _require_replaceable(path, role)
        if make_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            with path.open("wb") as file:
                yield file
            return
        if not disposable:
            _remove_abandoned(target.parent)
        mode = 0o600 if target.exists() else 0o666
        with _partial(target.parent, lambda at: _new_file(at, mode)) as (partial, descriptor):
            with open(descriptor, "wb", closefd=False) as file:
                yield file
            copy_permissions(target, descriptor)
            if not disposable:
                os.fsync(descriptor)
            if not partial.exists():  # Only with a descriptor does Python call linkat.
                os.link(f"{_DESCRIPTORS}/{descriptor}", partial, src_dir_fd=descriptor)
            partial.replace(target)
        if not disposable:
            sync_folder(target.parent)
    except OSError as error:
        raise LaminaError(f"{path}: cannot write: {error.strerror}") from error


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """A hidden folder. If its writer is killed, the next one in ``folder`` removes it."""
    _remove_abandoned(folder)
    with _partial(folder, _new_folder) as (path, _):
        yield path


@contextmanager
def _partial(folder: Path, create: Callable[[Path], int]) -> Iterator[tuple[Path, int]]:
    """A hidden name and a descriptor, whose lock shows that the writer lives."""
    path = folder / f".{os.urandom(8).hex()}.partial"
    descriptor = create(path)
    try:
        with suppress(OSError):  # Where nothing can be locked, nothing counts as abandoned.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield path, descriptor
    finally:
        _remove(path)
        os.close(descriptor)


def _new_file(path: Path, mode: int) -> int:
    """Without a name where the file system allows that, so that a killed writer leaves nothing."""
    if os.path.isdir(_DESCRIPTORS):
        with suppress(AttributeError, OSError):
            return os.open(path.parent, os.O_WRONLY | os.O_TMPFILE, mode)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)


def _new_folder(path: Path) -> int:
    path.mkdir(0o700)
    return os.open(path, os.O_RDONLY)


def _remove_abandoned(folder: Path) -> None:
    """Removes what killed writers have left."""
    names = []
    with suppress(OSError):
        names = os.listdir(folder)
    for path in (folder / name for name in names if _PARTIAL.fullmatch(name)):
        with suppress(OSError), _opened(path, os.O_NOFOLLOW | os.O_NONBLOCK) as descriptor:
            # A writer locks before it writes, so an empty one may be about to be locked.
            if _has_content(path) or time.time() - path.stat().st_mtime > _LOCKED_WITHIN_SECONDS:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                _remove(path)


def _has_content(path: Path) -> bool:
    return bool(os.listdir(path) if path.is_dir() else path.stat().st_size)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def copy_permissions(old: Path, descriptor: int) -> None:
    """Gives a new file those of ``old``, if that exists, with its owner and group if it may."""
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, *owner)
    mode = stat.S_IMODE(status.st_mode)
    with suppress(AttributeError, OSError):
        os.removexattr(descriptor, _ACL)  # The folder's default may admit more users.
    if os.fstat(descriptor).st_gid == status.st_gid:
        with suppress(AttributeError, OSError):
            os.setxattr(descriptor, _ACL, os.getxattr(old, _ACL))
    else:  # Members of another group get no more than everyone had.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(PermissionError):  # FAT has no modes.
        os.fchmod(descriptor, mode)


def sync_folder(folder: Path) -> None:
    """Makes a rename outlast a power cut, where the folder can be read and synced."""
    with suppress(OSError), _opened(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(path: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
