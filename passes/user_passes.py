"""Makes a pass of whatever a user gives as one: a function, a pattern, or one of xDSL's."""

from __future__ import annotations

import inspect
from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.utils.arg_spec import ArgSpec

from ..errors import OptionError
from .greedy import apply_greedily
from .nn.pattern_signature import describe_function, roots_of
from .nn.rewriting import Pattern, graph_blocks, rewrite

_FORMS = "(module), (ctx, module) or, as a pattern, (op: nn.MatmulOp, graph)"


class RunsUserCode:
    """Marks a pass whose result is always verified, though its class is Lamina's."""


@dataclass(frozen=True)
class UserPass(ModulePass, RunsUserCode, ABC):
    """One whose name belongs to the instance, and which has no options."""

    name: str  # pyright: ignore[reportIncompatibleVariableOverride]

    def spec(self, *, include_default: bool = False) -> ArgSpec:
        return ArgSpec(self.name, {})


@dataclass(frozen=True)
class _FunctionPass(UserPass):
    function: Callable[[Context, ModuleOp], object]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if isinstance(result := self.function(ctx, op), ModuleOp) and result is not op:
            raise OptionError(f"the pass '{self.name}' must change its module, not return another")


def as_pass(given: Any) -> ModulePass:
    if isinstance(given, ModulePass):
        return given
    if isinstance(given, RewritePattern):
        patterns = {f"'{(name := type(given).__name__)}'": given}
        return _FunctionPass(name, lambda _, module: apply_greedily(module, patterns))
    if isinstance(given, type) or not callable(given):
        hint = f": write {given.__name__}()" if isinstance(given, type) else ""
        raise OptionError(
            f"expected a pipeline's text or instances of passes, rules or functions, got {given!r}"
            + hint
        )
    return _function_pass(given)


def _function_pass(given: Callable[..., Any]) -> ModulePass:
    inner = given.func if isinstance(given, partial) else given
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>_").replace("_", "-")
    parameters = inspect.signature(given).parameters.values()
    match [x for x in parameters if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD]:
        case [only] if not _is_annotated_op(only):
            return _FunctionPass(name, lambda _, module: given(module))
        case [first, second] if _is_context(first) or second.name == "module":
            return _FunctionPass(name, given)
        case [_] | [_, _]:
            roots_of(given)  # A mistake should not wait for a model to be read.
            return _FunctionPass(name, lambda _, module: apply_pattern(module, given))
        case _:
            raise OptionError(f"the pass {describe_function(given)} must take {_FORMS}")


def _is_annotated_op(parameter: inspect.Parameter) -> bool:
    text = str(parameter.annotation)
    return "Op" in text and "ModuleOp" not in text and "Operation" not in text


def _is_context(parameter: inspect.Parameter) -> bool:
    names = ("ctx", "context", "")
    return parameter.name.strip("_") in names or parameter.annotation in (Context, "Context")


def apply_pattern(module: ModuleOp, pattern: Pattern) -> None:
    for block in graph_blocks(module):
        rewrite(block, [pattern])


def pass_class(given: Any) -> type[ModulePass]:
    """What a registry holds, so that a pipeline's text can make the pass."""
    if isinstance(given, type) and issubclass(given, ModulePass):
        if not isinstance(getattr(given, "name", None), str):
            raise OptionError(f'the pass {given.__name__} needs a name, as in name = "my-pass"')
        return given
    step = as_pass(given)

    @dataclass(frozen=True)
    class Registered(ModulePass, RunsUserCode):
        name = step.name

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            step.apply(ctx, op)

    Registered.__doc__ = given.__doc__ or step.name
    return Registered
