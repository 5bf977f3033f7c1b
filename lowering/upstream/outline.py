"""Makes a loop kernel of some operations of the main function, and calls it from the graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import builtin, func
from xdsl.dialects.builtin import DYNAMIC_INDEX, LocationAttr, MemRefType, UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ...core.dtypes import DType
from ...core.index import symbol
from ...core.shapes import Shape
from ...dialects import nn, plan
from ...dialects.common.syntax import IndicesAttr
from ...dialects.common.types import element_dtype, is_tensor, tensor_type
from ...dialects.entry import SHAPE
from ...dialects.interpreter import splat_value
from ...dialects.interpreter.known import names_used
from ...dialects.plan.kernels import LOOP_KERNEL
from ..linalg.scalars import Scalars
from .builder import INDEX, Builder
from .legality import is_graph_operation
from .operations import (
    element_of,
    is_memref,
    is_scalar,
    memref_like,
    reached,
    sizes_of,
    used_values,
)
from .scope import Scope


@dataclass(eq=False)
class _Argument:
    stand_in: SSAValue
    shape: Shape
    dtype: DType
    given: nn.Tensor | None
    is_output: bool
    becomes: SSAValue | None = None
    """The value of the main function that its result stands for."""


class Outliner:
    def __init__(self, scope: Scope, ops: Sequence[Operation], location: LocationAttr) -> None:
        self._scope, self._location = scope, location
        self._body, self._stand_ins = Block(), Block()
        self._b = Builder(self._body.add_op, location)
        self._arguments: list[_Argument] = []
        self._copies: dict[SSAValue, SSAValue] = {}
        self._scalars = Scalars(self._body, {}, self._dimension)
        self._written = scope.aliases.writers(ops)
        inside = set(ops)
        # The arguments first, so that sizes are read from them.
        used = (x for op in ops for x in used_values(op) if x.owner not in inside)
        self._provide(x for x in used if _is_argument(scope, x))
        for op in ops:
            self._provide(used_values(op))
            self._body.add_op(op.clone(self._copies))
        graph_ops = filter(is_graph_operation, reached(ops, scope.functions))
        names = {name for op in graph_ops for name in names_used(op)}
        for name in sorted(names - scope.shapes.local_names):
            self._carrier(name)

    def export(self, value: SSAValue, shape: Shape) -> None:
        """Adds a result for ``value``."""
        self._provide([value])
        x, b = self._copies[value], self._b
        memref = self._argument(_travelling_type(x), shape, None, is_output=True, becomes=value)
        if is_tensor(x):
            b.op("bufferization.materialize_in_destination", [x, memref], writable=UnitAttr())
        elif is_memref(x):
            b.op("memref.copy", [x, memref])
        elif is_scalar(x):
            b.store(self._index_cast(x, element_of(memref.type)), memref, ())
        else:
            b.op("vector.store", [x, memref, *(b.index(0) for _ in shape)])

    def export_extents(self, axes: Sequence[tuple[SSAValue, int]]) -> None:
        """Adds a last result, with the extent of each of these values' axes."""
        self._provide(value for value, _ in axes)
        type, b = MemRefType(builtin.i64, [len(axes)]), self._b
        sizes = self._argument(type, (len(axes),), None, is_output=True)
        for number, (value, axis) in enumerate(axes):
            size = b.index(b.dim(self._copies[value], axis))
            b.store(self._index_cast(size, builtin.i64), sizes, [number])

    def finish(self, name: str) -> tuple[func.FuncOp, list[tuple[SSAValue | None, nn.Tensor]]]:
        """The kernel, and each result of its call with the value that it stands for."""
        graph = self._scope.values.graph
        arguments = sorted(self._arguments, key=lambda x: (x.is_output, x.given is None))
        for number, argument in enumerate(arguments):
            new = self._body.insert_arg(argument.stand_in.type, number)
            new.name_hint = argument.stand_in.name_hint
            argument.stand_in.replace_all_uses_with(new)
        self._b.op("func.return")
        signature = self._body.arg_types, ()
        kernel = func.FuncOp(name, signature, Region(self._body), "private")
        kernel.attributes[LOOP_KERNEL], kernel.location = UnitAttr(), self._location
        entries = list(map(_attributes, arguments))
        if any(entries):
            kernel.arg_attrs = builtin.ArrayAttr(map(builtin.DictionaryAttr, entries))
        outputs = [x for x in arguments if x.is_output]
        call = plan.CallOp.of(
            [x.given.value for x in arguments if x.given],
            *(tensor_type(x.shape, x.dtype) for x in outputs),
            callee=builtin.SymbolRefAttr(name),
            tied=sum(x.given is not None for x in outputs) or None,
        )
        call.location = self._location
        graph.insert(call)
        return kernel, [(x.becomes, graph(y)) for x, y in zip(outputs, call.results, strict=True)]

    def _provide(self, values: Iterable[SSAValue]) -> None:
        """Makes each of ``values`` an argument, or computes it again."""
        scope, pending, repeated = self._scope, list(values), set[Operation]()
        for value in pending:
            op = value.owner
            if value in self._copies or op in repeated:
                continue
            if isinstance(op, Operation) and op in scope.rebuilt:
                if op.name.endswith(".dim") and (extent := scope.index(value)) is not None:
                    self._copies[value] = self._scalars.index(extent)
                else:
                    repeated.add(op)
                    pending += op.operands
            elif is_memref(value):
                self._copies[value] = self._memref(value)
            else:
                self._copies[value] = self._loaded(value)
        for op in sorted(repeated, key=scope.rebuilt.__getitem__):
            self._body.add_op(op.clone(self._copies))

    def _memref(self, root: SSAValue) -> SSAValue:
        shape, contents = self._scope.shapes.get(root), self._scope.contents[root]
        assert shape is not None
        is_output = contents is None or root in self._written
        type = memref_like(root.type)
        memref = self._argument(type, shape, contents, is_output=is_output, becomes=root)
        if isinstance(root.type, MemRefType) and root.type.memory_space != type.memory_space:
            spaced = MemRefType(type.element_type, type.shape, memory_space=root.type.memory_space)
            memref = self._b.value("memref.memory_space_cast", [memref], spaced)
        return self._b.cast(memref, root.type)

    def _loaded(self, value: SSAValue) -> SSAValue:
        scope, b = self._scope, self._b
        x = scope.contents.get(value) or scope.values.tensor(scope.known[value])
        number = splat_value(x.value)
        if number is not None and is_tensor(value) and x.dtype.kind != "u":  # As arith can say it.
            pairs = zip(sizes_of(value.type), x.shape, strict=True)
            sizes = [self._scalars.index(extent) for size, extent in pairs if size == DYNAMIC_INDEX]
            element = b.constant(np.array(number), element_of(value.type))
            return b.value("tensor.splat", [element, *sizes], value.type)
        memref = self._argument(_travelling_type(value), x.shape, x, is_output=False, becomes=value)
        if is_tensor(value):
            return b.value("bufferization.to_tensor", [memref], value.type, restrict=UnitAttr())
        if is_scalar(value):
            return self._index_cast(b.load(memref, ()), value.type)
        return b.value("vector.load", [memref, *(b.index(0) for _ in x.shape)], value.type)

    def _index_cast(self, x: SSAValue, type: Attribute) -> SSAValue:
        return x if x.type == type else self._b.value("arith.index_cast", [x], type)

    def _argument(
        self, type: MemRefType, shape: Shape, given: nn.Tensor | None, **details: Any
    ) -> SSAValue:
        stand_in = self._stand_ins.insert_arg(type, len(self._stand_ins.args))
        self._arguments.append(
            new := _Argument(stand_in, shape, element_dtype(type), given, **details)
        )
        stand_in.name_hint = new.becomes.name_hint if new.becomes else None
        return stand_in

    def _dimension(self, name: str) -> SSAValue:
        memref, axis = self._carrier(name)
        return self._b.index(self._b.dim(memref, axis))

    def _carrier(self, name: str) -> tuple[SSAValue, int]:
        """An argument and its axis that have this extent. An empty one is added if none has."""
        extent = symbol(name)
        for argument in self._arguments:
            if extent in argument.shape:
                return argument.stand_in, argument.shape.index(extent)
        type = MemRefType(builtin.i1, [DYNAMIC_INDEX, 0])
        return self._argument(type, (extent, 0), None, is_output=True), 0


def _is_argument(scope: Scope, value: SSAValue) -> bool:
    return value in scope.contents or (value in scope.known and value.owner not in scope.rebuilt)


def _travelling_type(value: SSAValue) -> MemRefType:
    return MemRefType(builtin.i64, []) if value.type == INDEX else memref_like(value.type)


def _attributes(argument: _Argument) -> dict[str, Attribute]:
    is_dynamic = DYNAMIC_INDEX in sizes_of(argument.stand_in.type)
    return {SHAPE: IndicesAttr(tuple(argument.shape))} if is_dynamic else {}
