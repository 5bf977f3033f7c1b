"""Measures one model on every engine, side by side."""

from __future__ import annotations

import json
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from lamina.core.accuracy import relative_error

SETTLE_SECONDS = 0.25
"""Long enough for the previous engine's threads to stop spinning."""
_POLL_SECONDS = 0.05


class EngineError(Exception):
    pass


@dataclass
class Result:
    first_result_seconds: float
    """From the start of the process, imports included. For Lamina, with an empty cache."""
    warm_first_result_seconds: float | None = None
    peak_bytes: int = 0
    error: float = 0.0
    rounds: list[float] = field(default_factory=list)
    limits: list[float] = field(default_factory=list)
    """For Lamina: the FMA limit in FLOP/s, just after each round."""

    @property
    def seconds(self) -> float:
        return median(self.rounds)


class Engine:
    """A running ``engines.py``."""

    def __init__(self, name: str, model: Path, folder: Path, settings: Mapping[str, Any]) -> None:
        self.name, self.log, self.peak_bytes = name, folder / f"{name}.log", 0
        script = Path(__file__).with_name("engines.py")
        start = time.perf_counter()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, script, name, model, folder, json.dumps(settings)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | {"LAMINA_CACHE_DIR": str(folder / "cache")},
            )
        while not select.select([self.process.stdout], [], [], _POLL_SECONDS)[0]:
            self._note_memory()
        self.first_call_seconds = self._answer()
        self.first_result_seconds = time.perf_counter() - start

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def time(self, seconds: float) -> float:
        return self._ask(seconds)

    def time_once(self, inputs: str) -> float:
        """One call on another file of inputs in the folder."""
        return self._ask(inputs)

    def _ask(self, request: object) -> float:
        time.sleep(SETTLE_SECONDS)
        print(request, file=self.process.stdin, flush=True)
        answer = self._answer()
        self._note_memory()
        return answer

    def _answer(self) -> float:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return float(line)
        status = self.process.wait()
        lines = self.log.read_text().strip().splitlines() or [f"exit status {status}"]
        raise EngineError(f"{self.name}: {' '.join(lines[-2:])}")

    def _note_memory(self) -> None:
        """The process's own peak, or its present size with its helpers', if that is more."""
        pid = str(self.process.pid)
        with suppress(OSError):
            helpers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            together = sum(_status_bytes(each, "VmRSS") for each in (pid, *helpers))
            self.peak_bytes = max(self.peak_bytes, together)
        self.peak_bytes = max(self.peak_bytes, _status_bytes(pid, "VmHWM"))


def _status_bytes(pid: str, name: str) -> int:
    with suppress(OSError):
        if found := re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


@contextmanager
def busy_neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def measure(
    model: Path,
    folder: Path,
    settings: Mapping[str, Mapping[str, Any]],
    rounds: int,
    seconds: float,
    limit: Callable[[], float],
    new_tokens: int = 0,
    original: Path | None = None,
) -> dict[str, Result]:
    """``folder`` holds ``inputs.npz``, and ``settings`` has an entry for each engine to run.

    With ``new_tokens``, the model is one step of a generator, and a run is that many steps.
    Errors are from the ``original``, if the model was quantised from one.
    """
    task = {"new_tokens": new_tokens}
    settings = {name: {**keywords, **task} for name, keywords in settings.items()}
    with Engine("reference", original or model, folder, {"threads": 0, **task}):
        pass
    results, engines = {}, []
    with ExitStack() as stack:
        for name, keywords in settings.items():
            engines.append(engine := stack.enter_context(Engine(name, model, folder, keywords)))
            results[name] = Result(engine.first_result_seconds)
            engine.time(seconds)
            time.sleep(SETTLE_SECONDS)
        for _ in range(rounds):
            for engine in engines:
                results[engine.name].rounds.append(engine.time(seconds))
                if engine.name == "lamina":
                    results["lamina"].limits.append(limit())
    expected = np.load(folder / "reference.npz").values()
    for engine in engines:
        outputs = np.load(folder / f"{engine.name}.npz").values()
        results[engine.name].error = max(map(relative_error, outputs, expected))
        results[engine.name].peak_bytes = engine.peak_bytes
    with Engine("lamina", model, folder, settings["lamina"]) as warm:
        results["lamina"].warm_first_result_seconds = warm.first_result_seconds
    return results
