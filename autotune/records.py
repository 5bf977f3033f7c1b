"""What tuning has found, one small file for each subject: see docs/reference/formats.md."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import time_ns
from typing import Any

from ..core.log import logger
from ..errors import InvalidModelError, LaminaError, require_known_version
from ..runtime.system.files import cache_dir, write_atomically

FORMAT_VERSION = 1
DEFAULT_STEPS = 32

HARDWARE_NAME = re.compile(r"\w[\w.+-]{0,127}", re.ASCII)
KEY = re.compile(r"[0-9a-f]{32}")

Choice = tuple[str, ...]
"""A schedule as the text of its attributes, or the name of a graph's alternative."""

Consulted = dict[str, Any]
"""By key, the choice that each lookup gave."""
NO_RECORDS: Consulted = {"": True}

_consulted: ContextVar[Consulted | None] = ContextVar("consulted", default=None)


def key_of(subject: str, sizes: Mapping[str, int]) -> str:
    """Lamina's own source has no part in it, so records outlive an upgrade."""
    return hashlib.sha256(json.dumps([subject, sorted(sizes.items())]).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Budget:
    steps: int
    """The most trials for one kernel."""
    seconds: float = 0
    """For all the kernels together. Zero is no limit."""

    def covers(self, other: Budget) -> bool:
        is_as_long = not self.seconds or 0 < other.seconds <= self.seconds
        return self.steps >= other.steps and is_as_long


@dataclass(frozen=True)
class Record:
    hardware: str
    subject: str
    """The IR that was tuned."""
    choice: Choice | None
    """Nothing, if no candidate beat what the subject had."""
    before: float
    after: float
    """Seconds for one launch."""
    budget: Budget
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The symbolic dimensions that it holds for. With none, it holds for all."""

    @property
    def key(self) -> str:
        return key_of(self.subject, self.sizes)

    def to_json(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, **asdict(self)}

    @staticmethod
    def from_json(entry: Any) -> Record:
        if isinstance(entry, dict) and isinstance(version := entry.get("version"), int):
            require_known_version("the tuning record", version, FORMAT_VERSION)
        match entry:
            case {
                "version": 1,
                "hardware": str(hardware),
                "subject": str(subject),
                "choice": list() | None as choice,
                "before": int() | float() as before,
                "after": int() | float() as after,
                "budget": {"steps": int(steps), "seconds": int() | float() as seconds},
                "sizes": dict(sizes),
            } if (
                HARDWARE_NAME.fullmatch(hardware)
                and all(isinstance(text, str) for text in choice or ())
                and all(isinstance(size, int) for size in sizes.values())
                and all(0 <= time < math.inf for time in (before, after))
            ):
                chosen = None if choice is None else tuple(choice)
                budget = Budget(steps, seconds)
                return Record(hardware, subject, chosen, before, after, budget, sizes)
            case _:
                raise InvalidModelError("not a tuning record")


def read_record(path: Path) -> Record:
    try:
        return Record.from_json(json.loads(path.read_bytes()))
    except OSError as error:
        raise InvalidModelError(f"{path}: cannot read: {error.strerror}") from None
    except (RecursionError, ValueError):
        raise InvalidModelError(f"{path}: the tuning record is damaged") from None
    except LaminaError as error:
        raise type(error)(f"{path}: {error}") from None


class Records:
    """Those of one kind of hardware. A file appears whole or not at all, so it needs no lock."""

    limit: int | None = None
    """The most that this process leaves for each kind of hardware."""

    def __init__(self, hardware: str) -> None:
        self.hardware, self.folder = hardware, cache_dir() / "tuning" / hardware

    def is_empty(self) -> bool:
        """Spares a compilation the making of keys."""
        if is_empty := not os.path.isdir(self.folder):
            _note(NO_RECORDS)
        return is_empty

    def get(self, key: str) -> Record | None:
        record = None
        if os.path.exists(path := self._path(key)):
            try:
                record = read_record(path)
                if (record.hardware, record.key) != (self.hardware, key):
                    raise InvalidModelError(f"{path}: the tuning record belongs elsewhere")
                self.mark_used(key)
            except LaminaError as error:
                logger.warning("%s; it is ignored", error)
                record = None
        _note({key: _choice_in(record)})
        return record

    def put(self, record: Record) -> None:
        """A record of a later Lamina is left as it is, and so is a folder that is read-only."""
        _note({record.key: _choice_in(record)})
        try:
            self.write(record)
        except LaminaError as error:
            logger.warning("a tuning record is not kept: %s", error)

    def write(self, record: Record) -> None:
        path = self._path(record.key)
        with suppress(InvalidModelError):
            read_record(path)  # Raises for a later Lamina's record, which must stay.
        with write_atomically(path, make_folder=True) as file:
            file.write(json.dumps(record.to_json(), indent=1).encode())
        self.mark_used(record.key)
        self.trim()

    def mark_used(self, key: str) -> None:
        now = time_ns()  # The file system's own clock ticks too slowly to order two uses.
        with suppress(OSError):
            os.utime(self._path(key), ns=(now, now))

    def trim(self) -> None:
        if Records.limit is None:
            return
        used: dict[Path, int] = {}
        for path in self.folder.glob("*.json"):
            with suppress(OSError):  # Another process may be trimming too.
                used[path] = path.stat().st_mtime_ns
        for path in sorted(used, key=used.__getitem__, reverse=True)[Records.limit :]:
            with suppress(OSError):
                path.unlink()

    def still_give(self, consulted: Consulted) -> bool:
        """Whether a compilation that saw these answers would see them again."""
        now = {key: _choice_in(self.get(key)) if key else self.is_empty() for key in consulted}
        return now == consulted

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.json"


@contextmanager
def watching_lookups() -> Iterator[Consulted]:
    consulted: Consulted = {}
    token = _consulted.set(consulted)
    try:
        yield consulted
    finally:
        _consulted.reset(token)


def _note(answers: Consulted) -> None:
    if (consulted := _consulted.get()) is not None:
        consulted.update(answers)


def _choice_in(record: Record | None) -> list[str] | None:
    return list(record.choice) if record and record.choice else None


def merge_records(source: str | os.PathLike[str]) -> int:
    """Adds a record's file, or all those under a folder, and returns how many were taken.

    Of two for one kernel the faster stays. If any file cannot be read, nothing changes.
    """
    source = Path(source)
    source = source / "tuning" if (source / "tuning").is_dir() else source
    paths = sorted(source.rglob("*.json")) if source.is_dir() else [source]
    taken = 0
    for record in list(map(read_record, paths)):
        records = Records(record.hardware)
        if (own := records.get(record.key)) is None or record.after < own.after:
            records.write(record)
            taken += 1
    return taken
