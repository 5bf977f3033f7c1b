"""A view of a compilation as it runs, for progress displays, timers and IR dumps."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass


class Observer:
    """Ignores everything. Subclasses override what they want to see."""

    def working_on(self, activity: str, done: int = 0, total: int | None = None) -> None:
        pass

    def starting_on(self, module: ModuleOp) -> None:
        pass

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        pass

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        pass


class Observers(Observer):
    """Tells several. The last is nearest to each pass, so that a timer there times nothing else."""

    def __init__(self, *observers: Observer) -> None:
        self.observers = observers

    def working_on(self, activity: str, done: int = 0, total: int | None = None) -> None:
        for observer in self.observers:
            observer.working_on(activity, done, total)

    def starting_on(self, module: ModuleOp) -> None:
        for observer in self.observers:
            observer.starting_on(module)

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        for observer in self.observers:
            observer.before_pass(step, module)

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        for observer in reversed(self.observers):
            observer.after_pass(step, module)
