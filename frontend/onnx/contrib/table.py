"""Rules for operators that ONNX has no schemas for. A rule's own annotations stand in."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ..rules import F, RuleTable

_KINDS: dict[str, Any] = {
    "Tensor": Tensor,
    "Tensor | None": Tensor | None,
    "float": float,
    "int": int,
    "str": str,
}


class ContribTable(RuleTable):
    """Its operators are in the domain ``com.microsoft``, unless their names start with ``::``."""

    def __call__(
        self, *names: str, since: int = 1, ignores: Collection[str] = ()
    ) -> Callable[[F], F]:
        full = [name[2:] if name.startswith("::") else f"com.microsoft::{name}" for name in names]
        add = super().__call__(*full, since=since, ignores=ignores)

        def add_checked(function: F) -> F:
            add(_checked(function))
            return function

        return add_checked


def _is_of_kind(value: Any, annotation: str) -> bool:
    if element := re.fullmatch(r"Sequence\[(\w+)\]", annotation):
        return isinstance(value, list) and all(_is_of_kind(x, element[1]) for x in value)
    return isinstance(value, _KINDS.get(annotation, object))


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def rule(*inputs: Any, **attributes: Any) -> Any:
        signature = inspect.signature(function)
        for name, given in signature.bind(*inputs, **attributes).arguments.items():
            parameter = signature.parameters[name]
            values = given if parameter.kind == parameter.VAR_POSITIONAL else [given]
            fits = all(_is_of_kind(x, parameter.annotation) for x in values)
            require(fits, f"'{name}' is missing, or is not a {parameter.annotation}")
        return function(*inputs, **attributes)

    return rule
