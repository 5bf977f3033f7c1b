"""Rules, which express operators in ``nn``, and the tables that hold them."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from onnx import GraphProto

from ...dialects.common.syntax import require
from ...dialects.nn import Graph, Tensor
from ...errors import InvalidModelError, UnsupportedError

Value: TypeAlias = "Tensor | list[Tensor] | None"
"""A tensor, a sequence, or an input or optional that is absent."""

F = TypeVar("F", bound=Callable[..., Any])

_KINDS = {"Tensor": Tensor, "Tensor | None": Tensor | None, "float": float, "int": int, "str": str}


@dataclass(frozen=True)
class Node:
    """What a rule gets, beside inputs and attributes, if it has a keyword named ``node``."""

    graph: Graph
    opset: int
    outputs: int
    inline: Callable[[GraphProto, Sequence[Value]], list[Value]]
    """Imports a subgraph on these arguments, and gives its outputs."""
    unrolls: bool = False
    """Whether to unroll loops where possible, so that their steps may differ in shape."""


@dataclass(frozen=True)
class Rule:
    """``function(*inputs, **attributes)`` gives a value, or a tuple of them.

    An attribute that became an input in a later opset arrives in the same parameter.
    """

    function: Callable[..., Any]
    since: int = 1
    ignores: Collection[str] = ()
    """Attributes that cannot change the result."""
    checks_types: bool = False
    """For an operator that ONNX has no schema for. The function's own annotations stand in."""

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def _takes(self, name: str) -> bool:
        parameters = self._signature.parameters
        return name in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())

    def __call__(
        self,
        node: Node,
        inputs: Sequence[Value],
        attributes: Mapping[str, Any],
        defaults: Mapping[str, Any],
    ) -> tuple[Value, ...]:
        keywords: dict[str, Any] = {"node": node} if "node" in self._signature.parameters else {}
        for name, value in {**defaults, **attributes}.items():
            if self._takes(name):
                keywords[name] = value
            elif name not in self.ignores and value != defaults.get(name):
                raise UnsupportedError(f"attribute {name}={reprlib.repr(value)} is not supported")
        try:
            call = self._signature.bind(*inputs, **keywords)
        except TypeError as error:
            raise InvalidModelError(f"its inputs and attributes do not suit it: {error}") from None
        if self.checks_types:
            _check_types(call)
        results = self.function(*inputs, **keywords)
        return results if isinstance(results, tuple) else (results,)


def _check_types(call: inspect.BoundArguments) -> None:
    for name, given in call.arguments.items():
        parameter = call.signature.parameters[name]
        values = given if parameter.kind == parameter.VAR_POSITIONAL else [given]
        fits = all(_is_of_kind(x, parameter.annotation) for x in values)
        require(fits, f"'{name}' is missing, or is not a {parameter.annotation}")


def _is_of_kind(value: Any, annotation: str) -> bool:
    if element := re.fullmatch(r"Sequence\[(\w+)\]", annotation):
        return isinstance(value, list) and all(_is_of_kind(x, element[1]) for x in value)
    return isinstance(value, _KINDS.get(annotation, object))


class RuleTable:
    """The rules of each operator, of which the newest that the model's opset allows applies."""

    def __init__(self, *parts: RuleTable, domain: str = "", checks_types: bool = False) -> None:
        self._prefix, self._checks_types = f"{domain}::" if domain else "", checks_types
        self.rules: dict[str, list[Rule]] = {}
        for part in parts:
            for name, rules in part.rules.items():
                self.rules.setdefault(name, []).extend(rules)

    def __call__(
        self, *names: str, since: int = 1, ignores: Collection[str] = ()
    ) -> Callable[[F], F]:
        def add(function: F) -> F:
            for name in names:
                rules = self.rules.setdefault(self._prefix + name, [])
                rules.append(Rule(function, since, ignores, self._checks_types))
            return function

        return add

    def find(self, name: str, opset: int) -> Rule | None:
        usable = (rule for rule in self.rules.get(name, ()) if rule.since <= opset)
        return max(usable, key=lambda rule: rule.since, default=None)
