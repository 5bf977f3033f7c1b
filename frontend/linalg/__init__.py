"""Imports upstream MLIR: ``linalg`` on tensors, with ``tensor``, ``arith`` and ``math``."""

from __future__ import annotations

from collections import ChainMap

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import Block

from ...core.index import symbol
from ...core.index_syntax import symbol_name
from ...dialects import nn
from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import tensor_type
from ...dialects.entry import input_name, main_function, make_main, output_name
from ...dialects.settings import record_version
from ...dialects.te import terms
from ...dialects.verification import verify
from ...errors import UnsupportedError
from .syntax import upstream_dialect
from .translator import Translator
from .values import Value, Values, element_type

__all__ = ["import_linalg", "upstream_dialect"]


def import_linalg(module: ModuleOp) -> ModuleOp:
    """A new module with the main function. Axis 1 of ``%x``, if it is open, is ``x_dim1``."""
    function, body = main_function(module), Block()
    if len(function.body.blocks) != 1:
        raise UnsupportedError(f"{place_of(function)}: the function must have one block")
    values = Values(nn.Graph(body.add_op, function.location))
    names = [input_name(function, n) for n in range(len(function.body.block.args))]
    arguments = [_argument(values, body, function, n, name) for n, name in enumerate(names)]
    results = Translator(values, ChainMap()).function(function.body.block, arguments)
    outputs = [(output_name(function, n), values.tensor(x).value) for n, x in enumerate(results)]
    imported = ModuleOp([make_main(body, names, outputs, values.graph.guards)])
    record_version(imported)
    verify(imported)
    return imported


def _argument(values: Values, body: Block, function: func.FuncOp, number: int, name: str) -> Value:
    type = function.body.block.args[number].type
    try:
        dtype = element_type(type)
    except UnsupportedError as error:
        raise UnsupportedError(f"{place_of(function)}: input '{name}': {error}") from None
    sizes = enumerate(type.get_shape() if isinstance(type, TensorType) else ())
    shape = [symbol(symbol_name(f"{name}_dim{a}")) if n == DYNAMIC_INDEX else n for a, n in sizes]
    x = values.of(values.graph(body.insert_arg(tensor_type(shape, dtype), number)))
    return x if isinstance(type, TensorType) else terms.load(x, ())
