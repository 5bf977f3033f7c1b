"""When a pass crashes, saves the IR that it was given and the command that runs it again."""

from __future__ import annotations

import shlex
import traceback
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, TypeVar

from ..driver.observer import Observer, Observers
from ..errors import LaminaError

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

T = TypeVar("T")


class _Position(Observer):
    def __init__(self) -> None:
        self.finished = 0
        self.running: ModulePass | None = None

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.running = step

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.finished, self.running = self.finished + 1, None


class _Reached(Exception):
    pass


class _Stop(_Position):
    def __init__(self, after: int) -> None:
        super().__init__()
        self.after = after

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if self.finished == self.after:
            raise _Reached(module)


def reproducing_crashes(
    job: Callable[[Observer], T], observer: Observer, arguments: Namespace
) -> T:
    """``job(observer)``. After a crash it runs again up to that pass, so no copy need be kept."""
    position = _Position()
    try:
        return job(Observers(position, observer))
    except (BrokenPipeError, LaminaError):
        raise
    except Exception as error:
        if (step := position.running) is None:
            raise
        traceback.print_exc()
        message = f"pass '{step.name}' crashed: {type(error).__name__}: {error}"
    try:
        with suppress(LaminaError):
            job(_Stop(position.finished))
    except _Reached as reached:
        message += f"\nTo reproduce it: {_save(reached.args[0], step, arguments)}"
    raise LaminaError(message)


def _save(module: ModuleOp, step: ModulePass, arguments: Namespace) -> str:
    from ..dialects.text import save_module

    path = arguments.reproducer or Path(mkdtemp(prefix="lamina-")) / f"{step.name}.mlir"
    loads = [word for file in arguments.load for word in ("--load", str(Path(file).absolute()))]
    flags = shlex.join([*loads, "-p", str(step.spec())])
    save_module(module, path, comment=f"RUN: lamina-opt %s {flags}")
    return f"lamina-opt {shlex.quote(str(path))} {flags}"
