"""What users add to Lamina, from a file or an entry point with a ``register(registry)``."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..errors import OptionError

if TYPE_CHECKING:
    from xdsl.context import Context
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

ENTRY_POINT_GROUP = "lamina.extensions"


class Registry:
    """The argument of an extension's ``register``. Adding a name again replaces it."""

    def __init__(self) -> None:
        self.passes: dict[str, type[ModulePass]] = {}
        self.dialects: dict[str, Dialect] = {}
        self.onnx_rules: dict[str, Callable[..., Any]] = {}
        self.schedules: list[Callable[..., Any]] = []
        self.extensions: list[str] = []

    def add_pass(self, kind: Any) -> None:
        """Lets pipelines and ``--insert-pass`` use a pass, a rule or a function by its name."""
        from ..passes.user_passes import pass_class

        kind = pass_class(kind)
        self.passes[kind.name] = kind

    def add_dialect(self, dialect: Dialect) -> None:
        self.dialects[dialect.name] = dialect

    def add_onnx_rule(self, operator: str, rule: Callable[..., Any]) -> None:
        """Imports ``Name`` or ``domain::Name`` as ``rule(*tensors, **attributes)``."""
        self.onnx_rules[operator] = rule

    def add_op(self, operator: str, formula: Callable[..., Any]) -> None:
        """Takes the arguments of ``lamina.register_op``."""
        from ..te import on_graph

        if not (isinstance(operator, str) and all(operator.split("::")) and callable(formula)):
            raise OptionError(
                f"expected an operator such as 'my.domain::Name' and a function, got {operator!r} "
                f"and {formula!r}"
            )
        self.add_onnx_rule(operator.removeprefix("ai.onnx::"), on_graph(formula))

    def add_schedule(self, rule: Callable[..., Any]) -> None:
        """Lets ``rule(kernel, schedules, target)`` replace the schedules of a ``te.KernelOp``.

        It gets a list with those that the heuristics chose, and returns another, or ``None``.
        """
        self.schedules.append(rule)

    def add_kernel(self, *args: Any, **kwargs: Any) -> None:
        """Takes the arguments of ``lamina.register_kernel``."""
        from ..backends.hand_written.registration import register_kernel

        register_kernel(*args, **kwargs)


@cache
def registry() -> Registry:
    """The process's registry, which starts with the installed extensions."""
    found = Registry()
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        _register(found, f"extension '{point.name}'", point.load)
    return found


def register_op(operator: str, formula: Callable[..., Any]) -> None:
    """Defines an ONNX operator as ``formula(*inputs, **attributes)``, on ``te`` tensors."""
    registry().add_op(operator, formula)
    registry().extensions.append(operator)  # No cached model may hide an edit to the formula.


def load_extension(path: str | os.PathLike[str]) -> None:
    """Runs a Python file, and calls its ``register(registry)``."""
    path = Path(path)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise OptionError(f"{path}: cannot read the extension: {error.strerror}") from None

    def run() -> ModuleType:
        # Compiled afresh, since Python's own cache can miss a quick edit.
        module = ModuleType(f"lamina_extension_{len(registry().extensions)}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        return module

    _register(registry(), str(path), run)


def _register(into: Registry, name: str, load: Callable[[], Any]) -> None:
    into.extensions.append(name)
    try:
        loaded = load()
        register = getattr(loaded, "register", loaded)
        if not callable(register):
            raise OptionError(f"{name}: an extension must define register(registry)")
        register(into)
    except OptionError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == name]
        place = name + "".join(lines[-1:])
        raise OptionError(f"{place}: {type(error).__name__}: {error}") from error


def extended_context(*replacements: Dialect) -> Context:
    """Lamina's dialects, xDSL's, and the extensions'."""
    from ..dialects.context import make_context

    context = make_context(*replacements)
    for dialect in registry().dialects.values():
        if dialect.name in context.registered_dialect_names:
            raise OptionError(f"an extension adds the dialect '{dialect.name}', which exists")
        context.load_dialect(dialect)
    return context
