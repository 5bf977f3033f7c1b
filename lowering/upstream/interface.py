"""The arguments, the results and the state of the graph that replaces the main function."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...core.index import Index
from ...dialects import nn
from ...dialects.common.array_syntax import DataAttr
from ...dialects.common.arrays import Array
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import find_symbol
from ...dialects.common.types import element_dtype, tensor_type
from ...dialects.entry import (
    MEMREFS,
    NAME,
    SHAPE,
    STATE,
    add_guards,
    add_outputs,
    attributes_of,
    input_name,
    input_shape,
    make_main,
    set_signature,
)
from ...errors import InvalidModelError, UnsupportedError
from ...runtime.written_inputs import WRITTEN
from .graph.values import array_of
from .operations import is_memref, setting, sizes_of
from .scope import Scope


class Interface:
    def __init__(self, main: FuncOp, body: Block, scope: Scope) -> None:
        self._main, self._body, self._scope = main, body, scope
        self._writers = scope.aliases.writers([main])
        self._states: list[tuple[SSAValue, StringAttr, Array]] = []
        self._arguments, self._results = attributes_of(main)
        for number, argument in enumerate(main.args):
            self._arguments[number].pop(SHAPE, None)
            self._add_argument(argument, input_shape(main, number))

    def _add_argument(self, value: SSAValue, shape: Sequence[Index]) -> None:
        type = tensor_type(shape, element_dtype(value.type))
        argument = self._body.insert_arg(type, len(self._body.args))
        argument.name_hint = value.name_hint
        self._scope.define_as(value, self._scope.values.graph(argument))

    def add_global(self, op: Operation) -> None:
        """One that is only read is a weight. One that is written keeps its value between calls."""
        (root,), name, graph = op.results, setting(op, "name"), self._scope.values.graph
        definition = find_symbol(op, name)
        if definition is None or (given := setting(definition, "initial_value")) is None:
            raise UnsupportedError(f"{place_of(op)}: {name} must be defined in this module")
        shape, writer = sizes_of(root.type), self._writers.get(root)
        if writer and setting(definition, "constant") is not None:
            raise InvalidModelError(f"{place_of(writer)}: it may write {name}, which is constant")
        try:
            zero = np.zeros((), element_dtype(root.type))
            data = zero if isinstance(given, UnitAttr) else array_of(given)
        except (UnsupportedError, VerifyException) as error:
            raise UnsupportedError(f"{place_of(definition)}: {error}") from None
        if writer:
            self._add_argument(root, shape)
            self._states.append((root, name.root_reference, Array.of(data)))
        else:
            x = graph.constant(data) if data.ndim else graph.full(shape, data, data.dtype)
            self._scope.define_as(root, x)

    def finish(self, results: Sequence[nn.Tensor]) -> FuncOp:
        old, values = self._main, [x.value for x in results]
        for root, name, initial in self._states:
            self._arguments.append({NAME: name, STATE: DataAttr(initial)})
            self._results.append({NAME: name, STATE: UnitAttr()})
            values.append(self._last_value(root))
        main = make_main(self._body, [], [])
        main.location = old.location
        main.attributes.update(old.attributes)
        add_guards(main, self._scope.values.graph.guards)
        set_signature(main, self._arguments, self._results, values)
        written = {
            WRITTEN + input_name(old, number): self._last_value(x)
            for number, x in enumerate(old.args)
            if is_memref(x) and x in self._writers
        }
        add_outputs(main, written)
        if written:
            main.attributes[MEMREFS] = UnitAttr()
        return main

    def _last_value(self, root: SSAValue) -> SSAValue:
        contents = self._scope.contents[root]
        assert contents is not None
        return contents.value
