"""Exports kernels and their calls as upstream MLIR: ``linalg`` on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from io import StringIO
from typing import Any

import numpy as np
from xdsl.dialects import arith, builtin, func, tensor
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.printer import Printer

from ...core.index import free_names, is_nonnegative, symbol
from ...core.shapes import is_static, reshape_indices
from ...dialects import nn, te
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import find_symbol
from ...dialects.common.types import decode_type, shape_of
from ...dialects.entry import function_signature, main_function
from ...dialects.interpreter import RULES, Interpreter
from ...dialects.nn.regions import yielded
from ...dialects.state import states_of
from ...dialects.te import terms
from ...dialects.te.stage_graph import axis_variables, read_kernel
from ...errors import UnsupportedError
from ...runtime.signature import Signature
from .scalars import Scalars
from .stages import StageWriter, upstream_type


def emit_linalg(module: builtin.ModuleOp) -> str:
    """Of a module that has kernels and no plan yet. The text holds the weights."""
    main = main_function(module)
    if states_of(main):
        raise UnsupportedError("linalg has no state, such as trained weights or random numbers")
    old = main.body.block
    exporter, signature = _Exporter(old.args), function_signature(main)
    for argument, spec in zip(exporter.block.args, signature.inputs, strict=True):
        argument.name_hint = spec.name if SSAValue.is_valid_name(spec.name) else None
    exporter.check(signature)
    for op in list(old.ops)[:-1]:
        try:
            exporter.values.update(zip(op.results, exporter.results(op), strict=True))
        except UnsupportedError as error:
            raise UnsupportedError(f"{place_of(op)}: {error}") from None
    exporter.block.add_op(end := func.ReturnOp(*(exporter.values[x] for x in yielded(old))))
    types = exporter.block.arg_types, end.operand_types
    text = StringIO()
    _ExactPrinter(text).print_op(
        builtin.ModuleOp([func.FuncOp("main", types, Region(exporter.block))])
    )
    return text.getvalue() + "\n"


class _Exporter:
    def __init__(self, arguments: Sequence[SSAValue]) -> None:
        self.arguments = arguments
        self.block = Block(arg_types=[upstream_type(*decode_type(x.type)) for x in arguments])
        self.values: dict[SSAValue, SSAValue] = dict(zip(arguments, self.block.args, strict=True))
        self.scalars = Scalars(self.block, {}, self._dimension)

    def check(self, signature: Signature) -> None:
        """Asserts what the runtime checks before a call."""
        scalars, named = self.scalars, set[str]()
        for argument, spec in zip(self.block.args, signature.inputs, strict=True):
            for axis, extent in enumerate(spec.extents):
                if any(extent == symbol(name) for name in free_names(extent) - named):
                    named |= free_names(extent)  # This axis defines the dimension.
                elif not isinstance(extent, int):
                    size = scalars.emit(tensor.DimOp(argument, scalars.index(axis)))
                    message = f"axis {axis} of input '{spec.name}' must have extent {extent}"
                    scalars.require(size, "eq", extent, message)
        sizes = (extent for spec in signature.outputs for extent in spec.extents)
        for guard in dict.fromkeys([*signature.guards, *sizes]):
            if not is_nonnegative(guard):
                message = f"the model was compiled for {guard} >= 0"
                scalars.require(scalars.index(guard), "sge", 0, message)

    def results(self, op: Operation) -> Sequence[SSAValue]:
        match op:
            case nn.ConstantOp() if op.is_splat:
                number = terms.constant(op.value.data.read(), op.dtype)
                return [StageWriter(self.scalars).filled(op.shape, number)]
            case nn.ConstantOp() | nn.InitOp():
                return [self._constant(*Interpreter(RULES, {}).op(op, []))]
            case nn.ReshapeOp():
                return [self._reshape(self.values[op.input], op)]
            case te.CallOp() if isinstance(kernel := find_symbol(op, op.callee), te.KernelOp):
                return self._call(kernel, [self.values[x] for x in op.operands])
        raise UnsupportedError("only te kernels, constants and reshapes have a linalg form")

    def _dimension(self, name: str) -> SSAValue:
        for argument in self.arguments:
            if symbol(name) in (shape := shape_of(argument)):
                axis = self.scalars.index(shape.index(symbol(name)))
                return self.scalars.emit(tensor.DimOp(self.values[argument], axis))
        raise UnsupportedError(f"'{name}' must be the extent of an input by itself")

    def _constant(self, array: np.ndarray) -> SSAValue:
        type = upstream_type(array.shape, array.dtype)
        data = builtin.DenseIntOrFPElementsAttr(type, builtin.BytesAttr(array.tobytes()))
        return self.scalars.emit(arith.ConstantOp(data))

    def _reshape(self, x: SSAValue, op: nn.ReshapeOp) -> SSAValue:
        emit, type, source = (
            self.scalars.emit,
            upstream_type(op.shape, op.dtype),
            shape_of(op.input),
        )
        if not is_static((*source, *op.shape)):
            # xDSL's verifier miscounts the elements of a tensor.reshape with symbolic dimensions.
            whole = terms.TensorRef(source, op.dtype)
            element = terms.load(whole, reshape_indices(axis_variables(op.shape), op.shape, source))
            return StageWriter(self.scalars, {whole: x}).stage(op.shape, element)
        # By way of one axis, which every shape can be regrouped from and to.
        flat = upstream_type([type.element_count()], op.dtype)
        for rank, is_input in ((len(source), True), (len(op.shape), False)):
            if rank != 1:
                x = emit(_regroup(x, flat if is_input else type, rank, is_input == (rank > 1)))
        return x

    def _call(self, kernel: te.KernelOp, operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
        graph = read_kernel(kernel)
        writer = StageWriter(self.scalars, dict(zip(graph.inputs, operands, strict=True)))
        for stage in graph.stages:
            for result, expression in zip(stage.results, stage.expressions, strict=True):
                writer.tensors[result] = writer.stage(stage.shape, expression)
        return [writer.tensors[output] for output in graph.outputs]


def _regroup(x: SSAValue, type: builtin.TensorType, rank: int, collapses: bool) -> Operation:
    axes = builtin.ArrayAttr(builtin.IntegerAttr(axis, 64) for axis in range(rank))
    groups: Any = builtin.ArrayAttr([axes] if rank else [])
    if collapses:
        return tensor.CollapseShapeOp.build(
            operands=[x], result_types=[type], properties={"reassociation": groups}
        )
    return tensor.ExpandShapeOp(x, [], groups, type.get_shape(), type)


class _ExactPrinter(Printer):
    """xDSL would print ``[0.0, -0.0]`` as one number."""

    def print_attribute(self, attribute: Attribute) -> None:
        is_dense = isinstance(attribute, builtin.DenseIntOrFPElementsAttr)
        if is_dense and attribute.type.element_type != builtin.i1:
            self.print_string(f'dense<"0x{attribute.data.data.hex().upper()}"> : ')
            attribute = attribute.type
        super().print_attribute(attribute)
