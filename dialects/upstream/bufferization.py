"""``bufferization``. xDSL's operations take only memrefs with the identity layout."""

from __future__ import annotations

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import (
    MemRefType,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    UnrankedTensorType,
)
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    opt_result_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect

from .checks import Compatible, require_compatible, require_dynamic_sizes, require_types
from .definition import amends, extended_dialect, redefines

_TENSOR = TensorType | UnrankedTensorType
_MEMREF = MemRefType | UnrankedMemRefType


@amends
class AllocTensorOp(bufferization.AllocTensorOp):
    traits = traits_def(MemoryAllocEffect())

    def verify_(self) -> None:
        super().verify_()
        if self.copy is None:
            require_dynamic_sizes(self.tensor.type, self.dynamic_sizes)


@redefines(bufferization.CloneOp)
class CloneOp(IRDLOperation):
    input = operand_def(_MEMREF)
    output = result_def(_MEMREF)
    traits = traits_def(Compatible(), MemoryReadEffect(), MemoryAllocEffect())
    assembly_format = bufferization.CloneOp.assembly_format


@redefines(bufferization.ToTensorOp)
class ToTensorOp(IRDLOperation):
    memref = operand_def(_MEMREF)
    tensor = result_def(_TENSOR)
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)
    traits = traits_def(Compatible(), MemoryReadEffect())
    assembly_format = bufferization.ToTensorOp.assembly_format


@redefines(bufferization.ToBufferOp)
class ToBufferOp(IRDLOperation):
    tensor = operand_def(_TENSOR)
    memref = result_def(_MEMREF)
    read_only = opt_prop_def(UnitAttr)
    traits = traits_def(Compatible(), MemoryAllocEffect())
    assembly_format = (
        "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($memref)"
    )


@redefines(bufferization.MaterializeInDestinationOp)
class MaterializeInDestinationOp(IRDLOperation):
    source = operand_def(_TENSOR)
    dest = operand_def(_TENSOR | _MEMREF)
    result = opt_result_def(_TENSOR)
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)
    assembly_format = bufferization.MaterializeInDestinationOp.assembly_format

    def verify_(self) -> None:
        require_compatible(self.source.type, type := self.dest.type)
        require_types("the results", self.result_types, [type] if isinstance(type, _TENSOR) else [])


BUFFERIZATION = extended_dialect(bufferization.Bufferization, globals())
