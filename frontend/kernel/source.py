"""A function's syntax tree, and the values outside it that its translation depends on."""

from __future__ import annotations

import ast
import dis
import hashlib
import linecache
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from operator import is_
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...errors import UnsupportedError
from . import iterators

MISSING = object()

_STARTED = time.time()
_TELLING = ("BINARY", "COMPARE", "LOAD", "STORE", "UNARY")
_LIBRARIES = ("builtins", "itertools", "math", "ml_dtypes", "numpy", "operator")
_NO_SOURCE = "it must be in a notebook, or in a file that has not changed since its import"
_IMMUTABLE = (type(None), bool, int, float, str, bytes, range, slice, np.generic, np.dtype)
_BY_VALUE = (*_IMMUTABLE, np.ndarray, tuple, list, dict)


class Compiled:
    """The base of a kernel. Inside another kernel, it stands for its ``function``."""

    function: Any


class Source:
    """It keeps the lines that the file had at first, since an editor may change it."""

    def __init__(self, function: FunctionType) -> None:
        self.code, self.file = function.__code__, function.__code__.co_filename
        linecache.checkcache(self.file)
        self.lines = linecache.getlines(self.file, function.__globals__)
        self._is_doubtful = os.path.isfile(self.file) and os.path.getmtime(self.file) > _STARTED
        if self.file == "<string>" and sys.argv[:1] == ["-c"]:
            self.lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
            self._is_doubtful = True  # What exec runs has that name too.

    @staticmethod
    def of(function: FunctionType) -> Source:
        known = _SOURCES.get(function)
        if known is None or known.code is not function.__code__:
            known = _SOURCES[function] = Source(function)
        return known

    @cached_property
    def tree(self) -> ast.FunctionDef | ast.Lambda:
        code = self.code
        found = _definitions("".join(self.lines)).get((code.co_name, code.co_firstlineno), [])
        if self._is_doubtful and not _compiles_to("".join(self.lines), code):
            found = []
        if len(found) != 1:
            reason = "its line has several lambdas" if found else _NO_SOURCE
            raise UnsupportedError(
                f"{self.file}:{code.co_firstlineno}: cannot read the source of {code.co_name}: "
                f"{reason}"
            )
        return found[0]

    @cached_property
    def body(self) -> list[ast.stmt]:
        if isinstance(tree := self.tree, ast.FunctionDef):
            return tree.body
        return [ast.copy_location(ast.Return(tree.body), tree.body)]

    @cached_property
    def local_names(self) -> frozenset[str]:
        return frozenset((*self.code.co_varnames, *self.code.co_cellvars))

    def outer_names(self) -> Iterator[list[str]]:
        """Each name that it does not bind, with the attributes that follow it."""
        pending: list[ast.AST] = list(self.body)
        for node in pending:
            attributes: list[str] = []
            while isinstance(node, ast.Attribute):
                attributes.insert(0, node.attr)
                node = node.value
            if not isinstance(node, ast.Name):
                pending += ast.iter_child_nodes(node)
            elif node.id not in self.local_names:
                yield [node.id, *attributes]


_SOURCES = WeakKeyDictionary[FunctionType, Source]()


@lru_cache(4)
def _definitions(text: str) -> dict[tuple[str, int], list[Any]]:
    found: dict[tuple[str, int], list[Any]] = {}
    try:
        nodes = ast.walk(ast.parse(text))
    except SyntaxError:
        return found
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            line = min(x.lineno for x in (node, *node.decorator_list))
            found.setdefault((node.name, line), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _compiles_to(text: str, code: CodeType) -> bool:
    """By names, constants and operators. Other instructions depend on the code around it."""

    def outline(code: CodeType) -> list[Any]:
        own = (x for x in dis.get_instructions(code) if x.opname.startswith(_TELLING))
        return [code.co_firstlineno, *(x.argval for x in own if type(x.argval) is not CodeType)]

    try:
        pending = [compile(text, code.co_filename, "exec")]
    except SyntaxError:
        return False
    for each in pending:
        pending += (x for x in each.co_consts if isinstance(x, CodeType))
    return any(outline(x) == outline(code) for x in pending if x.co_name == code.co_name)


def reader(function: FunctionType, name: str) -> Callable[[], Any]:
    """What gives the present value of a closure's, a global or a builtin name, or ``MISSING``."""
    if name in (free := function.__code__.co_freevars):
        assert function.__closure__ is not None
        return partial(_contents, function.__closure__[free.index(name)])
    builtin = function.__builtins__.get(name, MISSING)
    return partial(function.__globals__.get, name, builtin)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def is_library(x: Any) -> bool:
    """Whether it is a module, a function or a class that the translation knows by its name."""
    if isinstance(x, np.ufunc) or x is iterators.parallel or x is iterators.tiles:
        return True
    if isinstance(x, ModuleType):
        return x.__name__.partition(".")[0] in _LIBRARIES
    return callable(x) and str(getattr(x, "__module__", "")).lstrip("_").split(".")[0] in _LIBRARIES


def _is_equal(a: Any, b: Any) -> bool:
    """A property may make the same number anew each time."""
    return type(a) is type(b) and isinstance(a, int | float | str) and repr(a) == repr(b)


def is_users_function(x: Any) -> bool:
    return isinstance(x, Compiled) or (isinstance(x, FunctionType) and not is_library(x))


class Dependencies:
    """All that decides the translation of some functions and constants, as it is now."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self._readers: dict[Any, tuple[Callable[[], Any], Any]] = {}
        self._mutable: list[Callable[[], bool]] = []
        """Each says whether an array, a list or a dictionary still holds what it did."""
        self._functions: dict[FunctionType, int] = {}
        self.is_complete = True
        """If not, it holds an object that only its identity describes."""
        self.digest = hashlib.sha256(repr(self._describe(tuple(roots))).encode()).hexdigest()
        self._checks = list(self._readers.values())

    def have_changed(self) -> bool:
        for read, value in self._checks:
            if (now := read()) is not value and not _is_equal(now, value):
                return True
        return bool(self._mutable) and not all(is_same() for is_same in self._mutable)

    def _read(self, key: Any, read: Callable[[], Any]) -> Any:
        return self._readers.setdefault(key, (read, read()))[1]

    def _describe(self, x: Any) -> Any:
        if isinstance(x, _IMMUTABLE):
            return repr(x) if not isinstance(x, np.generic) else (x.dtype.name, x.tobytes())
        if isinstance(x, np.ndarray):
            shape, data = x.shape, x.tobytes()
            self._mutable.append(lambda: x.shape == shape and x.tobytes() == data)
            return repr(x.dtype), x.shape, hashlib.sha256(data).hexdigest()
        if isinstance(x, tuple | list | dict):
            return self._container(x)
        if is_users_function(x):
            return self._function(x.function if isinstance(x, Compiled) else x)
        if is_library(x):
            return getattr(x, "__module__", ""), getattr(x, "__name__", "")
        self.is_complete &= x is MISSING
        return "missing" if x is MISSING else id(x)

    def _container(self, x: Any) -> Any:
        def items() -> list[Any]:
            return [*x, *x.values()] if isinstance(x, dict) else list(x)

        if not isinstance(x, tuple):
            held = items()
            self._mutable.append(
                lambda: len(now := items()) == len(held) and all(map(is_, now, held))
            )
        return type(x).__name__, getattr(x, "_fields", ()), [*map(self._describe, items())]

    def _function(self, function: FunctionType) -> Any:
        if function in self._functions:
            return self._functions[function]
        self._functions[function] = len(self._functions)
        source, constants = Source.of(function), []
        for name, *attributes in source.outer_names():
            value = self._read((function, name), reader(function, name))
            if value is sys.modules["lamina"] and attributes:  # Reading from it is slow.
                value = getattr(value, attributes.pop(0), MISSING)
            while attributes and not (is_library(value) or isinstance(value, _BY_VALUE)):
                key = id(value), attributes[0]
                value = self._read(key, partial(getattr, value, attributes.pop(0), MISSING))
            constants.append((name, self._describe(value)))
        self._read((function, "__code__"), partial(getattr, function, "__code__"))
        defaults = self._describe((function.__defaults__, function.__kwdefaults__))
        text = source.lines[source.tree.lineno - 1 : source.tree.end_lineno]
        return source.file, source.tree.lineno, text, constants, defaults
