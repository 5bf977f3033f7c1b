"""Where Lamina keeps files, and how it writes them without leaving half of one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import LaminaError


def cache_dir() -> Path:
    if folder := os.environ.get("LAMINA_CACHE_DIR"):
        return Path(folder).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("lamina")


@contextmanager
def write_atomically(path: Path, *, make_folder: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is whole."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        if make_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            with path.open("wb") as file:
                yield file
            return
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise LaminaError(f"{path}: cannot write: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
