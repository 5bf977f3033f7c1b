"""Which operations a pattern sees, from its annotation, and what to call it in a message."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import UnionType
from typing import Any, Union, get_args, get_origin

from xdsl.ir import Operation

from ...errors import OptionError

_EXAMPLE = "as in 'def pattern(op: nn.MatmulOp, graph)'"


def describe_function(function: Callable[..., Any]) -> str:
    """Its name and where it is defined."""
    if (code := getattr(function, "__code__", None)) is None:
        return str(function)
    return f"'{function.__name__}' ({code.co_filename}:{code.co_firstlineno})"


def roots_of(pattern: Callable[..., Any]) -> tuple[type[Operation], ...]:
    """The classes in the annotation of its first parameter, unless it has them as ``roots``."""
    if roots := getattr(pattern, "roots", None):
        return roots
    place = f"the pattern {describe_function(pattern)}"
    try:
        (signature := inspect.signature(pattern)).bind("op", "graph")
    except TypeError:
        raise OptionError(f"{place} must take an operation and a graph, {_EXAMPLE}") from None
    first = next(iter(signature.parameters.values()))
    if (annotation := first.annotation) is first.empty:
        raise OptionError(
            f"{place}: annotate '{first.name}' with the operations that it matches, {_EXAMPLE}"
        )
    if isinstance(annotation, str):  # Alone, since the others may name what only a checker sees.
        try:
            annotation = eval(annotation, getattr(inspect.unwrap(pattern), "__globals__", {}))
        except (AttributeError, NameError) as error:
            raise OptionError(f"{place}: the annotation of '{first.name}': {error}") from None
    roots = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if not all(isinstance(x, type) and issubclass(x, Operation) for x in roots):
        raise OptionError(
            f"{place}: annotate '{first.name}' with classes of operations, {_EXAMPLE}, "
            f"and not with {inspect.formatannotation(annotation)}"
        )
    return roots
