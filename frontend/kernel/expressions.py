"""Evaluates a function's expressions: constants in Python, and the rest by building operations."""

from __future__ import annotations

import ast
import enum
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.utils.exceptions import VerifyException

from ...errors import UnsupportedError
from . import library, scalars, subscripts, tiles
from .arrays import Array, Outside, View
from .branches import Variables, both, choose, label
from .kinds import Maybe, Unbound, arrays_in, describe
from .liveness import Names
from .scalars import Scalar, run_python
from .source import MISSING, Compiled, Source, is_users_function, reader
from .translation import Translation


class PlacedError(UnsupportedError):
    """Its message shows the line. It also holds the last frame that the message names."""

    def __str__(self) -> str:
        return self.args[0]


class Evaluator(ABC):
    """One call of one function."""

    def __init__(
        self, translation: Translation, function: FunctionType, caller: Evaluator | None
    ) -> None:
        self.translation, self.function, self.caller = translation, function, caller
        self.arrays, self.code = translation.arrays, translation.code
        self.source = Source.of(function)
        self.variables: Variables = {}
        self.live: Names = frozenset()
        """Those that may be read after the present statement."""
        self.iterated: list[tuple[str, Array]] = []
        """What the loops around the present statement take their items from."""
        self.path: Hashable = translation.site
        """It tells this copy of the function's nodes from those of other calls."""

    @abstractmethod
    def inline(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The result of a call of the user's own function."""

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Gives operations and errors the node's place."""
        translation, source, line = self.translation, self.source, node.lineno
        outer = self.code.location, translation.site
        position = IntAttr(line), IntAttr(node.col_offset + 1)
        self.code.location = FileLineColLoc(StringAttr(source.file), *position)
        translation.site = self.path, node
        place = f"{source.file}:{line}:{node.col_offset + 1}"
        try:
            yield
        except PlacedError as error:
            if isinstance(node, ast.Call) and error.args[1:] != (self,):
                error.args = f"{error.args[0]}\ncalled at {place}", self
            raise
        except (UnsupportedError, VerifyException) as error:
            text = source.lines[line - 1].strip()
            raise PlacedError(f"{place}: {error}\n    {text}", self) from None
        self.code.location, translation.site = outer

    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> Any:
        arrays = self.arrays
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.read(node.id)
            case ast.Tuple() | ast.List():
                return tuple(self.each(node.elts))
            case ast.Slice():
                parts = (node.lower, node.upper, node.step)
                return slice(*(x and self.evaluate(x) for x in parts))
            case ast.Attribute():
                x = self.evaluate(node.value)
                if library.is_constant(x) or isinstance(x, slice):
                    return self.constant(run_python(getattr, x, node.attr), node)
                return library.attribute(arrays, x, node.attr)
            case ast.Subscript():
                return self.get_item(self.evaluate(node.value), self.evaluate(node.slice), node)
            case ast.UnaryOp(op=ast.Not()):
                return scalars.negated(self.code, self.condition(node.operand))
            case ast.UnaryOp():
                return library.operate(arrays, type(node.op), self.evaluate(node.operand))
            case ast.BinOp():
                return library.operate(arrays, type(node.op), *self.each([node.left, node.right]))
            case ast.BoolOp():
                return self._short_circuit(node.values, isinstance(node.op, ast.And))
            case ast.Compare():
                return self._chain(self.evaluate(node.left), node.ops, node.comparators)
            case ast.IfExp():
                sides = [lambda x=x: self.evaluate(x) for x in (node.body, node.orelse)]
                return choose(arrays, self.condition(node.test), sides, self.translation.site)
            case ast.Call():
                return self._call(node)
            case _:
                raise UnsupportedError(f"{construct_name(node)} is not supported in a kernel")

    def each(self, nodes: Sequence[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
            elif isinstance(parts := self.evaluate(node.value), tuple):
                values += parts
            else:
                raise UnsupportedError(f"* needs a tuple, got {describe(parts)}")
        return values

    def read(self, name: str) -> Any:
        if name.isidentifier() and name not in self.source.local_names:
            if (x := reader(self.function, name)()) is MISSING:
                raise UnsupportedError(f"'{name}' is not defined")
            return self.constant(x, ast.Name(name))
        x = self.variables.get(name, Unbound())
        if isinstance(x, Unbound):
            raise UnsupportedError(f"{label(name)} {x.reason}")
        if isinstance(x, Maybe):
            scalars.require(self.code, x.is_bound, f"{label(name)} has not been assigned")
        return x.value if isinstance(x, Maybe) else x

    def constant(self, x: Any, node: ast.expr) -> Any:
        if isinstance(x, np.ndarray):
            return self.arrays.table(x, ast.unparse(node))
        if isinstance(x, enum.IntEnum | enum.IntFlag):
            return x.value
        if isinstance(x, list) or type(x) is tuple:
            return tuple(self.constant(part, node) for part in x)
        return x

    def get_item(self, x: Any, key: Any, node: ast.expr) -> Any:
        if isinstance(x, Array):
            return subscripts.get_item(self.arrays, x, key)
        if library.is_constant(key) and (isinstance(x, tuple) or library.is_constant(x)):
            return self.constant(run_python(lambda: x[key]), node)
        hint = " at an index that is not a constant: make it an array" * isinstance(x, tuple)
        raise UnsupportedError(f"{describe(x)} cannot be indexed{hint}")

    def set_item(self, x: Any, key: Any, value: Any) -> None:
        if not isinstance(x, Array):
            raise UnsupportedError(f"{describe(x)} cannot be assigned to: make it an array")
        view, items = self._writable(x), subscripts.items_of(self.arrays, x, key)
        if subscripts.is_element(key, items):
            self.arrays.store(view, items, library.number_of(self.arrays, value))
        else:
            tiles.assign(self.arrays, subscripts.sliced(self.code, view, items), value)

    def _writable(self, x: Array) -> View:
        """Where a copy stands for a view, a write to either would not reach the other."""
        own = x.storage
        for root in own.family:
            if isinstance(root, Outside) and root.is_constant:
                raise UnsupportedError(f"{root.name} is a constant: to write to it, pass it in")
            if isinstance(root, Outside) and root in own.copied:
                raise UnsupportedError(_shared(root.name))
        for name, other in self.live_arrays():
            if other.storage.roots != own.roots and (
                other.storage.copied & own.family or other.storage.roots & own.copied
            ):
                raise UnsupportedError(_shared(name))
        self.arrays.written |= own.roots
        return self.arrays.in_memory(x)

    def live_arrays(self, but: str = "") -> Iterator[tuple[str, Array]]:
        """With their variables, here and in the callers."""
        frame, names = self, self.live - {but}
        while frame:
            yield from frame.iterated
            for name in sorted(names & frame.variables.keys()):
                yield from ((name, x) for x in arrays_in(frame.variables[name]))
            frame = frame.caller
            names = frozenset(frame.variables if frame else ())

    def condition(self, node: ast.expr) -> bool | Scalar:
        """Only its truth, so the operands of ``and`` and ``or`` may differ in type."""
        if not isinstance(node, ast.BoolOp):
            with self.at(node):
                return library.truth(self.arrays, self._evaluate(node))

        def flipped(x: bool | Scalar) -> bool | Scalar:
            return scalars.negated(self.code, x) if isinstance(node.op, ast.Or) else x

        result: bool | Scalar = True
        for part in node.values:
            result = both(self.arrays, result, lambda x=part: flipped(self.condition(x)), node)
        return flipped(result)

    def _short_circuit(self, nodes: Sequence[ast.expr], is_and: bool) -> Any:
        first = self.evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        sides = [lambda: self._short_circuit(nodes[1:], is_and), lambda: first]
        condition, site = library.truth(self.arrays, first), (self.path, nodes[0], "or")
        return choose(self.arrays, condition, sides if is_and else sides[::-1], site)

    def _chain(self, left: Any, ops: Sequence[ast.cmpop], nodes: Sequence[ast.expr]) -> Any:
        result = self._compare(ops[0], left, right := self.evaluate(nodes[0]))
        if len(ops) == 1:
            return result

        def rest() -> bool | Scalar:
            return library.truth(self.arrays, self._chain(right, ops[1:], nodes[1:]))

        return both(self.arrays, library.truth(self.arrays, result), rest, nodes[0])

    def _compare(self, op: ast.cmpop, a: Any, b: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            if a is not None and b is not None and not library.is_constant((a, b)):
                raise UnsupportedError("'is' can only compare with None")
            return (a is b) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(b, tuple):
                raise UnsupportedError(f"'in' needs a tuple, got {describe(b)}")
            found: Any = False
            for x in b:
                is_equal = library.truth(self.arrays, library.operate(self.arrays, ast.Eq, a, x))
                found = library.operate(self.arrays, ast.BitOr, found, scalars.weak(is_equal))
            return found if isinstance(op, ast.In) else scalars.negated(self.code, found)
        return library.operate(self.arrays, type(op), a, b)

    def _call(self, node: ast.Call) -> Any:
        function, args = self.evaluate(node.func), self.each(node.args)
        if not all(x.arg for x in node.keywords):
            raise UnsupportedError("** is not supported in a kernel")
        kwargs = {str(x.arg): self.evaluate(x.value) for x in node.keywords}
        if is_users_function(function):
            own = function.function if isinstance(function, Compiled) else function
            return self.inline(own, args, kwargs)
        if isinstance(receiver := getattr(function, "__self__", None), np.generic):
            function = library.Method(receiver, function.__name__)
        if not isinstance(function, library.Method):
            return library.call(self.arrays, function, args, kwargs)
        if function.name != "fill":
            return function.call(self.arrays, args, kwargs)
        x = function.receiver
        return library.call_rule("fill", lambda value: self.set_item(x, ..., value), args, kwargs)


def _shared(name: str) -> str:
    return (
        f"this array may share its memory with {label(name)}, through a reshape or a variable that "
        "a loop or a branch assigns, so it cannot be written: use .copy() where it is assigned"
    )


_CONSTRUCTS: dict[Any, str] = {
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
    **dict.fromkeys((ast.FunctionDef, ast.Lambda), "a nested function"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "'import'"),
    ast.ClassDef: "a class",
    ast.Delete: "'del'",
    ast.Dict: "a dictionary",
    ast.JoinedStr: "an f-string",
    ast.NamedExpr: "':='",
    ast.Set: "a set",
    ast.Starred: "'*'",
}


def construct_name(node: ast.AST) -> str:
    return _CONSTRUCTS.get(type(node), f"'{type(node).__name__.lower()}'")
