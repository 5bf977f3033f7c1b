"""A call of a function, which is always inlined."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from ...errors import UnsupportedError
from . import scalars
from .kinds import Maybe, Unbound
from .parallel import ParallelLoops
from .statements import CLEAR, RESULT


class Frame(ParallelLoops):
    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Gives the function's result."""
        signature = inspect.signature(self.function, follow_wrapped=False)
        given = scalars.run_python(signature.bind, *args, **kwargs)
        given.apply_defaults()
        self.variables = {k: self.constant(x, ast.Name(k)) for k, x in given.arguments.items()}
        self.variables |= CLEAR
        self.after_exit, body = frozenset([RESULT]), self.source.body
        self.block(body, self.after_exit)
        result = self.variables.get(RESULT)
        if not isinstance(result, Maybe):
            return None if isinstance(result, Unbound) else result
        if result.value is not None:
            with self.at(body[-1]):
                scalars.require(self.code, result.is_bound, "the function ended without a result")
        return result.value

    def inline(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        frame = self
        while frame:
            if frame.function is function:
                raise UnsupportedError(f"{function.__name__} calls itself, which a kernel cannot")
            frame = frame.caller
        return Frame(self.translation, function, self).run(args, kwargs)
