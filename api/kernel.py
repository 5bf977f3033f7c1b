"""``lamina.kernel``. A call that the cache serves does not import the compiler."""

from __future__ import annotations

import functools
import inspect
import json
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..core.dtypes import native
from ..core.garbage import rare_collections
from ..driver.compilation import Compilation
from ..driver.generated import GeneratedCompilation
from ..errors import InputError, UnsupportedError
from ..frontend.kernel.source import Compiled, Dependencies, Source, is_library, is_users_function
from ..runtime.gpu.array import shape_and_dtype
from ..runtime.model import Model
from ..runtime.system.cache import Store, make_key
from .models import compilation_of

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ..frontend.kernel.entry import Translated

_SUFFIX = ".kernel"
_NUMBERS = (int, float, np.generic)
_CONVERSIONS: dict[str, Callable[[np.ndarray], Any]] = {
    "array": lambda x: x,
    "numpy": lambda x: np.asarray(x)[()],
    "python": lambda x: np.asarray(x).item(),
}


@dataclass(frozen=True)
class _Variant:
    """The compilation for one list of types."""

    model: Model
    results: Any
    broadcasts: bool
    dependencies: Dependencies
    inputs: Sequence[int] | None
    """The numbers of the arguments that the model takes, unless it takes all."""


class Kernel(Compiled):
    """A function on NumPy arrays, compiled for the types and ranks of each call's arguments."""

    def __init__(self, function: FunctionType, how: Compilation) -> None:
        functools.update_wrapper(self, function)
        self.function, self._how = function, how
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._names = tuple(self._signature.parameters)
        self._variants: dict[tuple[Any, ...], _Variant] = {}
        self._lock = threading.Lock()
        Source.of(function)  # While its file still holds what Python compiled.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """On ``nn.Tensor``s it adds itself to their graph, and gives what it writes as results."""
        if kwargs or len(args) != len(self._names):
            args = self._bound(args, kwargs)
        key = tuple([(x.dtype, x.ndim) if type(x) is np.ndarray else _key_of(x) for x in args])
        variant = self._variants.get(key)
        if (
            variant is None
            or variant.dependencies.have_changed()
            or (variant.broadcasts and any(1 in x.shape for x in args if hasattr(x, "__dlpack__")))
        ):
            if any(map(_is_graph_tensor, args)):
                from ..frontend.kernel.entry import in_graph

                return in_graph(self.function, dict(zip(self._names, args, strict=True)))
            variant = self._variant(args)
        outputs = variant.model(
            *(args if variant.inputs is None else [args[n] for n in variant.inputs])
        )
        if variant.results is None:
            return None
        return self._result(
            variant.results, iter(outputs if type(outputs) is tuple else [outputs]), args
        )

    def module(self, /, *args: Any, **kwargs: Any) -> ModuleOp:
        """Its IR for arguments of these types, which ``lamina.compile`` takes."""
        args = self._bound(args, kwargs)
        translated = _translate(self.function, *self._split(args, keeps_ones=False))
        if translated.broadcasts and _ones(args):
            translated = _translate(self.function, *self._split(args, keeps_ones=True))
        return translated.module

    def compile(self, /, *args: Any, **kwargs: Any) -> Model:
        """The model that serves arguments of these types. It can be saved and profiled."""
        return self._variant(self._bound(args, kwargs)).model

    def __repr__(self) -> str:
        return f"<kernel {self.function.__qualname__}>"

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        try:
            given = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"{self.function.__name__}: {error}") from None
        given.apply_defaults()
        return tuple(given.arguments.values())

    def _result(self, form: Any, outputs: Iterator[np.ndarray], args: Sequence[Any]) -> Any:
        if isinstance(form, list):
            return tuple(self._result(x, outputs, args) for x in form)
        if isinstance(form, dict):
            return args[self._names.index(form["argument"])]
        return form and _CONVERSIONS[form](next(outputs))

    def _variant(self, args: Sequence[Any]) -> _Variant:
        """NumPy lets an axis of one element stand beside a longer one, so its code differs."""
        key = tuple(map(_key_of, args))
        variant = self._remembered(key, args, keeps_ones=False)
        if variant.broadcasts and (ones := _ones(args)):
            return self._remembered((*key, ones), args, keeps_ones=True)
        return variant

    def _remembered(
        self, key: tuple[Any, ...], args: Sequence[Any], *, keeps_ones: bool
    ) -> _Variant:
        with self._lock:
            variant = self._variants.get(key)
            if variant is None or variant.dependencies.have_changed():
                variant = self._variants[key] = self._load_or_build(args, keeps_ones=keeps_ones)
            return variant

    def _split(
        self, args: Sequence[Any], *, keeps_ones: bool
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The types of the arguments that the model takes, and the values of the others."""
        types, constants = {}, {}
        for name, x in zip(self._names, args, strict=True):
            if _is_constant(x):
                constants[name] = x
            elif isinstance(x, _NUMBERS):
                types[name] = x.dtype if isinstance(x, np.generic) else _python_type(x)
            elif isinstance(x, np.ndarray) or hasattr(x, "__dlpack__"):
                sizes, dtype = shape_and_dtype(name, x)
                shape = tuple(1 if keeps_ones and n == 1 else None for n in sizes)
                types[name] = native(dtype), shape
            else:
                raise InputError(
                    f"{self.function.__name__}: '{name}' must be an array or a number, "
                    f"got a {type(x).__name__}"
                )
        return types, constants

    def _load_or_build(self, args: Sequence[Any], *, keeps_ones: bool) -> _Variant:
        types, constants = self._split(args, keeps_ones=keeps_ones)
        dependencies = Dependencies([self.function, *constants.items()])
        key = make_key(dependencies.digest, repr(types)) if dependencies.is_complete else ""
        translate = functools.cache(functools.partial(_translate, self.function, types, constants))
        if entry := key and Store.for_models().read(key, _SUFFIX):
            results, broadcasts = json.loads(entry[0])
        else:
            results, broadcasts = translate().results, translate().broadcasts
            if key:
                Store.for_models().write(
                    key, _SUFFIX, json.dumps([results, broadcasts]).encode(), {}
                )
        model = GeneratedCompilation.of(self._how, lambda: translate().module, key).run()
        numbers = [self._names.index(name) for name in types] if constants else None
        return _Variant(model, results, broadcasts, dependencies, numbers)


@overload
def kernel(function: Callable[..., Any], /, **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compiles a function on NumPy arrays when it is called, with the options of ``compile``."""
    if function is None:
        return functools.partial(kernel, **options)
    function = function.function if isinstance(function, Kernel) else function
    if not isinstance(function, FunctionType):
        raise UnsupportedError(
            f"a kernel must be a Python function, got a {type(function).__name__}"
        )
    code = function.__code__
    place = f"{code.co_filename}:{code.co_firstlineno}: {function.__name__}"
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        raise UnsupportedError(f"{place}: a kernel cannot take *args or **kwargs")
    return Kernel(function, compilation_of(None, **options))


@rare_collections()
def _translate(
    function: FunctionType, types: dict[str, Any], constants: dict[str, Any]
) -> Translated:
    from ..frontend.kernel.entry import as_module

    return as_module(function, types, constants)


def _is_constant(x: Any) -> bool:
    """Whether the kernel is compiled for this very argument."""
    if isinstance(x, tuple):
        return all(isinstance(part, int | float) or _is_constant(part) for part in x)
    return x is None or isinstance(x, str | np.dtype) or is_users_function(x) or is_library(x)


def _python_type(x: float) -> type:
    return bool if isinstance(x, bool) else int if isinstance(x, int) else float


def _key_of(x: Any) -> Any:
    if isinstance(x, _NUMBERS):
        return type(x)
    if isinstance(x, np.ndarray):
        return x.dtype, x.ndim
    if _is_constant(x):
        return repr(x), x  # (1,) == (1.0,)
    if hasattr(x, "__dlpack__"):
        shape, dtype = shape_and_dtype("", x)
        return dtype, len(shape)
    return type(x)


def _ones(args: Sequence[Any]) -> tuple[tuple[int, int], ...]:
    """Each argument's number and axis, where that has one element."""
    shapes = enumerate(getattr(x, "shape", ()) if hasattr(x, "__dlpack__") else () for x in args)
    return tuple(
        (number, axis) for number, shape in shapes for axis, n in enumerate(shape) if n == 1
    )


def _is_graph_tensor(x: Any) -> bool:
    builder = sys.modules.get("lamina.dialects.nn.builder")
    return builder is not None and isinstance(x, builder.Tensor)
