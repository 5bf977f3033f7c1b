"""A kernel as a module of its own, or as a part of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import builtin, func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from ...core.index import Index, symbol
from ...core.index_syntax import symbol_name
from ...dialects import nn
from ...dialects.common.syntax import IndicesAttr
from ...dialects.common.types import SCALAR_TYPES, is_tensor, tensor_type
from ...dialects.entry import NAME, SHAPE
from ...errors import UnsupportedError
from ...lowering.linalg.scalars import scalar_type
from ...lowering.upstream.builder import INDEX, Builder
from ...lowering.upstream.preparation import SPLICED
from . import integers, scalars
from .arrays import Array, Outside, RestartError, Storage, View, memref_type
from .code import BODY, ENTRY, Code
from .frames import Frame
from .integers import Int
from .kinds import describe
from .scalars import Scalar
from .source import Source
from .translation import Findings, Translation

T = TypeVar("T")

LARGEST_INTEGER = 1 << 60
"""Of an argument that is a Python integer, so that sums of a few need no check."""


@dataclass(frozen=True)
class Translated:
    module: ModuleOp
    results: Any
    """As JSON: what the function returns, in terms of its arguments and the module's results."""
    broadcasts: bool
    """Whether an axis of one element could need another translation."""


class _Attempt:
    def __init__(self, function: FunctionType, findings: Findings, names: Iterator[str]) -> None:
        self.function, self.source = function, Source.of(function)
        line = IntAttr(self.source.tree.lineno)
        location = builtin.FileLineColLoc(StringAttr(self.source.file), line, IntAttr(1))
        self.code = Code(Block(), location)
        self.entry, self.dimensions = self.code.scopes[ENTRY].block, dict[str, Int]()
        self.translation = Translation(self.code, findings, self._dimension, names)
        self.arrays = self.translation.arrays
        self.views: dict[str, View] = {}
        self.leaving: list[SSAValue] = []
        """The values of the function's body that are used after it."""

    def _dimension(self, name: str) -> Int:
        """Of a graph, where no argument has it as an extent by itself."""
        if name not in self.dimensions:
            with self.code.inside(self.code.scopes[ENTRY]):
                x = self.arrays.scalar(self.arrays.graph.extents([symbol(name)], ()))
            value = self.code.pure("arith.index_cast", [x.value], INDEX)
            self.dimensions[name] = Int(self.code, value, symbol(name))
        return self.dimensions[name]

    def add_arrays(self, memrefs: Mapping[str, tuple[SSAValue, Sequence[Index]]]) -> None:
        code = self.code
        known = code.scopes[ENTRY].known
        for name, (memref, shape) in memrefs.items():
            for axis, extent in enumerate(shape):
                if not isinstance(extent, int) and ("size", extent) not in known:
                    size = code.pure("memref.dim", [memref, integers.value_of(code, axis)], INDEX)
                    known["size", extent] = Int(code, size, extent)
            sizes = list(map(self.arrays.graph.size, shape))
            self.views[name] = View.of(memref, sizes, Storage(frozenset([Outside(name)])))

    def run(self, arguments: Mapping[str, Any]) -> Any:
        positional = self.source.code.co_varnames[: self.source.code.co_posonlyargcount]
        named = {name: x for name, x in arguments.items() if name not in positional}
        frame = Frame(self.translation, self.function, None)
        return frame.run([arguments[name] for name in positional], named)

    def result(self, x: Any) -> SSAValue:
        """An array is a memref of the plan, if its shape is known before the kernel runs."""
        arrays, code = self.arrays, self.code
        if scalars.is_number(x):
            value = scalars.value_of(code, x)
            is_index = value.type == INDEX
            value = (
                value
                if is_index
                else scalars.with_type(code, value, SCALAR_TYPES[scalars.dtype_of(x)])
            )
        elif not isinstance(x, Array):
            raise UnsupportedError(f"{self.place}: a kernel cannot return {describe(x)}")
        elif isinstance(x, View) and x.is_contiguous and code.depth_of(x.memref) == ENTRY:
            return x.memref
        elif arrays.graph.is_known_outside((tensor := arrays.tensor(x)).shape):
            view = arrays.allocate(tensor.shape, x.dtype, Storage(frozenset()))
            arrays.write(view, tensor)
            return view.memref
        else:
            type = builtin.TensorType(
                SCALAR_TYPES[x.dtype], memref_type(tensor.shape, x.dtype).shape
            )
            value = code.builder().value("tensor.cast", [tensor.value], type)
        self.leaving.append(value)
        return value

    @property
    def place(self) -> str:
        return f"{self.source.file}:{self.source.tree.lineno}: {self.function.__name__}"

    def finish(self, values: Sequence[SSAValue], *, is_region: bool = False) -> list[SSAValue]:
        """Tiles go in a region, which keeps their work in one loop kernel."""
        code, body = self.code, self.code.scopes[BODY].block
        code.end("scf.yield", self.leaving)
        code.scopes.pop()
        if not is_region and not any(is_tensor(x) for op in body.walk() for x in op.results):
            *ops, end = body.ops
            self.entry.add_ops(list(map(body.detach_op, ops)))
            body.erase_op(end)
            return list(values)
        types = [x.type for x in self.leaving]
        region = code.builder().op("scf.execute_region", [], types, [Region(body)])
        outside = dict(zip(self.leaving, region.results, strict=True))
        return [outside.get(x, x) for x in values]


def _translated(function: FunctionType, build: Callable[[_Attempt], T]) -> T:
    findings = Findings()
    while True:
        attempt = _Attempt(function, findings, (f"tile{n}" for n in count()))
        try:
            return build(attempt)
        except BaseException as error:
            for block in attempt.code.blocks:  # Or a graph's values would seem to be in use.
                for op in block.walk():
                    op.operands = []
            if not isinstance(error, RestartError):
                raise


def as_module(
    function: FunctionType, types: Mapping[str, Any], constants: Mapping[str, Any]
) -> Translated:
    """A type is ``int``, ``float``, ``bool``, a dtype, or a dtype and extents of 1 or ``None``."""

    def build(attempt: _Attempt) -> Translated:
        code, entry, attributes = attempt.code, attempt.entry, list[DictionaryAttr]()
        memrefs, numbers = dict[str, tuple[SSAValue, Sequence[Index]]](), dict[str, Any]()
        for name, type in types.items():
            entries: dict[str, Attribute] = {NAME: StringAttr(name)}
            if isinstance(type, tuple):
                names = (symbol(symbol_name(f"{name}_dim{n}")) for n in count())
                shape = tuple(x or y for x, y in zip(type[1], names, strict=False))
                value = entry.insert_arg(
                    memref_type(shape, scalars.supported(type[0])), len(entry.args)
                )
                memrefs[name], entries[SHAPE] = (value, shape), IndicesAttr(shape)
            else:
                dtype = type if isinstance(type, np.dtype) else np.dtype(type)
                own = INDEX if type is int else SCALAR_TYPES[scalars.supported(dtype)]
                value = entry.insert_arg(own, len(entry.args))
                numbers[name] = _number(code, name, value, dtype, type is not dtype)
            value.name_hint = name if name.isascii() else None
            attributes.append(DictionaryAttr(entries))
        attempt.add_arrays(memrefs)
        values: list[SSAValue] = []

        def described(x: Any) -> Any:
            if x is None or isinstance(x, tuple):
                return x and list(map(described, x))
            for name, view in attempt.views.items():
                if isinstance(x, View) and x == view:
                    return {"argument": name}
            values.append(attempt.result(x))
            return "array" if isinstance(x, Array) else "python" if scalars.is_weak(x) else "numpy"

        results = described(attempt.run({**constants, **numbers, **attempt.views}))
        values = attempt.finish(values)
        code.builder().op("func.return", values)
        signature = entry.arg_types, [x.type for x in values]
        main = func.FuncOp(
            "main", signature, Region(entry), arg_attrs=ArrayAttr(attributes) or None
        )
        main.location = code.location
        return Translated(ModuleOp([main]), results, attempt.arrays.graph.broadcasts)

    return _translated(function, build)


def _number(code: Code, name: str, value: SSAValue, dtype: Any, is_weak: bool) -> Any:
    if value.type != INDEX:
        return Scalar(scalars.with_type(code, value, scalar_type(dtype)), dtype, is_weak)
    message = f"'{name}' must lie within 2**60 of zero, or be one of NumPy's integers"
    unchecked = integers.within(code, value)
    code.require(integers.compare(unchecked, "sge", -LARGEST_INTEGER), message)
    code.require(integers.compare(unchecked, "sle", LARGEST_INTEGER), message)
    return integers.within(code, value, -LARGEST_INTEGER, LARGEST_INTEGER)


def in_graph(function: FunctionType, arguments: Mapping[str, Any]) -> Any:
    """The function's results, and then the new value of each tensor that it writes."""
    tensors = {name: x for name, x in arguments.items() if isinstance(x, nn.Tensor)}
    graph = next(iter(tensors.values())).graph

    def build(attempt: _Attempt) -> list[SSAValue]:
        code, arrays = attempt.code, attempt.arrays
        with code.inside(code.scopes[ENTRY]):
            memrefs = {name: (arrays.buffer_of(x), x.shape) for name, x in tensors.items()}
        attempt.add_arrays(memrefs)
        given = attempt.run({**arguments, **attempt.views})
        results = [] if given is None else list(given) if isinstance(given, tuple) else [given]
        results += (x for name, x in attempt.views.items() if Outside(name) in arrays.written)
        types, memrefs = [], []
        for x in results:
            if scalars.is_number(x):
                x = arrays.new(arrays.tensor(scalars.convert(code, x, scalars.dtype_of(x))))
            memrefs.append(attempt.result(x))
            if attempt.leaving:
                raise UnsupportedError(
                    f"{attempt.place}: in a graph, the shapes of its arguments must decide those "
                    "of its results"
                )
            types.append(tensor_type(arrays.graph.shape(arrays.shape(x)), x.dtype))
        attempt.finish([], is_region=True)
        pairs = zip(memrefs, types, strict=True)
        values = [code.builder().value("bufferization.to_tensor", [x], type) for x, type in pairs]
        code.builder().op("scf.yield", values)
        whole = Builder(graph.insert, graph.location).op(
            "scf.execute_region", [], types, [Region(attempt.entry)]
        )
        whole.attributes[SPLICED] = builtin.UnitAttr()
        return list(whole.results)

    results = list(map(graph, _translated(function, build)))
    return results[0] if len(results) == 1 else tuple(results)
