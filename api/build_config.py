"""Settings for every ``lower`` and ``build`` in a ``with`` block."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.text import print_module
from ..driver.observer import Observer
from ..driver.options import DECLARATIONS, check_options
from ..errors import OptionError, did_you_mean
from ..passes.te.limit_schedules import LimitSchedulesPass
from ..runtime.system.files import write_atomically

PHASES = ("after:import", "after:kernels", "after:schedule", "after:loops")
"""The places that TVM's numbers stand for."""


@dataclass(frozen=True)
class BuildConfig:
    dump_pass_ir: bool = False
    dump_ir_dir: str | os.PathLike[str] = "."
    add_lower_pass: Sequence[Any] = ()
    auto_unroll_max_step: int | None = None
    disable_vectorize: bool = False
    instrument_bound_checkers: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those of ``lamina.compile``."""

    def __post_init__(self) -> None:
        for name in ("dump_pass_ir", "disable_vectorize", "instrument_bound_checkers"):
            if getattr(self, name) not in (True, False):
                raise OptionError(f"{name} must be true or false, got {getattr(self, name)!r}")
        steps = self.auto_unroll_max_step
        if steps is not None and not (isinstance(steps, int) and steps >= 0):
            raise OptionError(f"auto_unroll_max_step must be an integer from 0, got {steps!r}")
        if not isinstance(self.add_lower_pass, list | tuple):
            raise OptionError(f"add_lower_pass must be a list, got {self.add_lower_pass!r}")

    def passes(self) -> dict[str, list[Any]]:
        """By their places."""
        placed: dict[str, list[Any]] = defaultdict(list)
        if self.disable_vectorize or self.auto_unroll_max_step is not None:
            limit = LimitSchedulesPass(not self.disable_vectorize, self.auto_unroll_max_step)
            placed["after:schedule"].append(limit)
        for entry in self.add_lower_pass:
            place, step = _placed(entry)
            placed[place].append(step)
        if self.dump_pass_ir:  # Or the last stage would run unseen, kernel by kernel.
            placed.setdefault(PHASES[-1], [])
        return dict(placed)

    def observer(self, name: str) -> Observer:
        return _Dumper(Path(self.dump_ir_dir, name)) if self.dump_pass_ir else Observer()


_CURRENT: ContextVar[BuildConfig | None] = ContextVar("build_config", default=None)


def current_config() -> BuildConfig:
    return _CURRENT.get() or BuildConfig()


@contextmanager
def build_config(**settings: Any) -> Iterator[BuildConfig]:
    """Lays these settings, and any of ``lamina.compile``'s options, over the enclosing ones."""
    names = [x.name for x in fields(BuildConfig) if x.name != "options"]
    own = {name: settings.pop(name) for name in names if name in settings}
    for name in settings.keys() - DECLARATIONS.keys():
        hint = did_you_mean(name, [*names, *DECLARATIONS])
        raise OptionError(f"build_config: unknown setting '{name}'{hint}")
    outer = current_config()
    config = replace(outer, **own, options={**outer.options, **check_options(settings)})
    token = _CURRENT.set(config)
    try:
        yield config
    finally:
        _CURRENT.reset(token)


def _placed(entry: Any) -> tuple[Any, Any]:
    """An entry of ``add_lower_pass`` is a pass or a function, perhaps after a place or a phase."""
    place, step = entry if type(entry) is tuple and len(entry) == 2 else (PHASES[-1], entry)
    if isinstance(place, int) and place >= 0:
        place = PHASES[min(place, len(PHASES) - 1)]
    return place, _FunctionPass(step) if callable(step) and not isinstance(step, type) else step


@dataclass(frozen=True)
class _FunctionPass(ModulePass):
    name = "user-function"
    function: Callable[[ModuleOp], Any]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (result := self.function(op)) is not None and result is not op:
            raise OptionError(f"add_lower_pass: {self.function!r} must change the module in place")


class _Dumper(Observer):
    """Writes the module before the first pass and after each, to numbered files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.written = folder, 0

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if not self.written:
            self._write("input", module)

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._write(step.name, module)

    def _write(self, name: str, module: ModuleOp) -> None:
        path = self.folder / f"{self.written:02}_{name}.mlir"
        with write_atomically(path, make_folder=True, role="IR text") as file:
            file.write(print_module(module).encode())
        self.written += 1
