"""The operations of ``simt``.

Arithmetic is ``nn``'s, on scalars, and control flow is ``scf``'s. Memory is flat: a ``memref`` of
one axis, which is global unless its memory space is ``"shared"`` or ``"private"``, or
``"generic"`` where it may be any of the three.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StringAttr, f32, i1, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import (
    IsolatedFromAbove,
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    SymbolOpInterface,
)

from ...core.dtypes import BF16, F16, F32, U32, DType
from ...core.index import free_names
from ..common.syntax import IndexAttr, KeywordOp, NamedRegionOp, require
from ..common.types import SCALAR_TYPES, decode_type, is_tensor
from ..te.ops import is_variable, picked

GLOBAL, SHARED, PRIVATE, GENERIC = "global", "shared", "private", "generic"

WIDEST_ACCESS = 16
"""Bytes. Global and shared arrays start at a multiple of it."""

UNROLL = "simt.unroll"
"""An attribute of ``scf.for``: how many iterations to unroll, or 0 for all."""

LOADED_EXTENTS = "simt.loaded_extents"
"""An attribute of a kernel: the symbolic dimensions that its last input holds.

The values that it is launched with are then only their upper bounds."""

TIED = "simt.tied"
"""An attribute of a kernel whose output keeps the elements that it does not write."""


def memref_type(dtype: DType, size: int = DYNAMIC_INDEX, space: str = GLOBAL) -> MemRefType:
    memory_space = NoneAttr() if space == GLOBAL else StringAttr(space)
    return MemRefType(SCALAR_TYPES[dtype], [size], memory_space=memory_space)


def space_of(array: SSAValue) -> str:
    assert isinstance(array.type, MemRefType)
    space = array.type.memory_space
    return space.data if isinstance(space, StringAttr) else GLOBAL


def element_of(array: SSAValue) -> DType:
    assert isinstance(array.type, MemRefType)
    return decode_type(array.type.element_type)[1]


def _require_indices(*values: SSAValue) -> None:
    require(all(x.type in (i32, i64) for x in values), "an index is an i32 or an i64")


@irdl_op_definition
class KernelOp(NamedRegionOp):
    """What each thread of ``blocks`` blocks does. The arguments are the inputs and the outputs."""

    name = "simt.kernel"
    blocks = prop_def(IndexAttr)
    threads = prop_def(IndexAttr)
    flops = prop_def(IndexAttr)
    shared_bytes = opt_prop_def(IndexAttr)
    """Of the memory that ``simt.shared`` points into."""
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolOpInterface())

    def verify_(self) -> None:
        require(self.threads.int > 0, "a block needs a thread")
        for x in self.body.block.args:
            is_global = isinstance(x.type, MemRefType) and space_of(x) == GLOBAL
            require(is_global, "the arguments must be memrefs in global memory")
        for op in self.body.block.ops if self.shared_bytes else ():
            is_shared = isinstance(op, AllocOp) and space_of(op.result) == SHARED
            require(not is_shared, "with shared_bytes, each shared array must be a simt.shared")


@irdl_op_definition
class ThreadOp(KeywordOp):
    """The thread's number in its block. Consecutive threads form a warp."""

    name = "simt.thread"
    result = result_def(i32)
    traits = traits_def(Pure())


@irdl_op_definition
class BlockOp(KeywordOp):
    """The block's number."""

    name = "simt.block"
    result = result_def(i32)
    traits = traits_def(Pure())


@irdl_op_definition
class IndexOp(KeywordOp):
    """An expression in the symbolic dimensions and in ``v0``, ``v1``, ..., which are the operands.

    No operand may be negative, and every step must fit the result's type.
    """

    name = "simt.index"
    variables = var_operand_def()
    value = prop_def(IndexAttr)
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _require_indices(*self.variables, self.result)
        given = {str(picked(number)) for number in range(len(self.variables))}
        for name in sorted(free_names(self.value.data)):
            require(name in given or not is_variable(name), f"no operand gives {name}")


@irdl_op_definition
class AllocOp(KeywordOp):
    """An array of the block, or of the thread. The latter is registers if its loops unroll."""

    name = "simt.alloc"
    result = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())

    @property
    def size(self) -> int:
        return self.result.type.element_count()

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), KernelOp), "belongs at the top of a simt.kernel")
        require(space_of(self.result) in (SHARED, PRIVATE), "must be in shared or private memory")
        require(self.size > 0, "needs a fixed size")


@irdl_op_definition
class SharedOp(KeywordOp):
    """An array of the block, from a byte ``offset`` into the kernel's ``shared_bytes``."""

    name = "simt.shared"
    offset = prop_def(IndexAttr)
    result = result_def(MemRefType)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        kernel = self.parent_op()
        has_room = isinstance(kernel, KernelOp) and kernel.shared_bytes is not None
        require(has_room, "belongs at the top of a simt.kernel that has shared_bytes")
        require(space_of(self.result) == SHARED, "must be in shared memory")
        is_aligned = self.offset.data % WIDEST_ACCESS == 0
        require(is_aligned, f"the offset must be a multiple of {WIDEST_ACCESS}")


@irdl_op_definition
class PointerOp(KeywordOp):
    """The same memory with another element type, or as generic memory."""

    name = "simt.pointer"
    array = operand_def(MemRefType)
    result = result_def(MemRefType)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        is_kept = space_of(self.result) in (space_of(self.array), GENERIC)
        require(is_kept, "the result must be in the same memory space, or generic")


@irdl_op_definition
class MathOp(KeywordOp):
    """A function that ``nn`` lacks, by its name in the language's table."""

    name = "simt.math"
    inputs = var_operand_def()
    function = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require(set(self.inputs.types) == {self.result.type}, "gives the type that it takes")


def _verify_access(array: SSAValue, offset: SSAValue, types: Sequence[Attribute]) -> None:
    dtype, count = element_of(array), len(types)
    _require_indices(offset)
    require(set(types) == {SCALAR_TYPES[dtype]}, "the values must have the array's element type")
    most = WIDEST_ACCESS // dtype.itemsize if space_of(array) in (GLOBAL, SHARED) else 1
    require(count <= most and count.bit_count() == 1, f"cannot move {count} elements at once")


@irdl_op_definition
class LoadOp(KeywordOp):
    """Reads neighbouring elements in one access. The offset must be a multiple of their number."""

    name = "simt.load"
    array = operand_def(MemRefType)
    offset = operand_def()
    values = var_result_def()
    traits = traits_def(MemoryReadEffect())

    def verify_(self) -> None:
        _verify_access(self.array, self.offset, self.values.types)


@irdl_op_definition
class StoreOp(KeywordOp):
    """Writes neighbouring elements in one access. The offset must be a multiple of their number."""

    name = "simt.store"
    array = operand_def(MemRefType)
    offset = operand_def()
    values = var_operand_def()
    traits = traits_def(MemoryWriteEffect())

    def verify_(self) -> None:
        _verify_access(self.array, self.offset, self.values.types)


@irdl_op_definition
class CopyAsyncOp(KeywordOp):
    """Starts a copy from global to shared memory. Unless ``is_inside``, it writes zeros instead."""

    name = "simt.copy_async"
    target = operand_def(MemRefType)
    target_offset = operand_def()
    source = operand_def(MemRefType)
    source_offset = operand_def()
    is_inside = operand_def(i1)
    bytes = prop_def(IndexAttr)

    def verify_(self) -> None:
        _require_indices(self.target_offset, self.source_offset)
        spaces = space_of(self.source), space_of(self.target)
        require(spaces == (GLOBAL, SHARED), "copies from global to shared memory")
        require(element_of(self.source) == element_of(self.target), "the element types must match")
        require(self.bytes.int in (4, 8, 16), "copies 4, 8 or 16 bytes")


@irdl_op_definition
class CommitOp(KeywordOp):
    """Makes a group of the copies that the thread has started since the last one."""

    name = "simt.commit"


@irdl_op_definition
class WaitOp(KeywordOp):
    """Waits until at most ``pending`` of the thread's groups of copies are unfinished."""

    name = "simt.wait"
    pending = prop_def(IndexAttr)

    def verify_(self) -> None:
        require(self.pending.int >= 0, "pending cannot be negative")


@irdl_op_definition
class BarrierOp(KeywordOp):
    """Waits for every thread of the block, and makes their writes to shared memory visible."""

    name = "simt.barrier"


class WarpOp(KeywordOp, ABC):
    """Every thread of a warp must reach it together, so no pass may move or merge it."""


@irdl_op_definition
class ShuffleOp(WarpOp):
    """The value of the thread whose number differs from this one's in the bits of ``mask``."""

    name = "simt.shuffle"
    value = operand_def()
    mask = prop_def(IndexAttr)
    result = result_def()

    def verify_(self) -> None:
        require(self.result.type == self.value.type, "gives the type that it takes")
        require(not is_tensor(self.value) and self.mask.int > 0, "takes a scalar and a mask")


MATRIX_ELEMENTS = {"f16": F16, "bf16": BF16, "tf32": F32}
"""What the matrix instruction multiplies, and the type that holds it in memory."""


def matrix_element_name(dtype: DType) -> str:
    return next(name for name, held in MATRIX_ELEMENTS.items() if held == dtype)


def fragment_type(element: DType) -> DType:
    """What holds 32 bits of a matrix: two narrow elements, or one wide one."""
    return F32 if element == F32 else U32


@irdl_op_definition
class PackOp(KeywordOp):
    """Rounds two neighbours to ``element``, and makes a fragment of them."""

    name = "simt.pack"
    first = operand_def(f32)
    second = operand_def(f32)
    element = prop_def(StringAttr)
    fragment = result_def(SCALAR_TYPES[U32])
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require(self.element.data in ("f16", "bf16"), "element must be f16 or bf16")


@irdl_op_definition
class LoadMatricesOp(WarpOp):
    """PTX's ``ldmatrix.x4``: thread ``8 * m + r`` points at row ``r`` of matrix ``m``."""

    name = "simt.load_matrices"
    array = operand_def(MemRefType)
    offset = operand_def()
    layout = prop_def(StringAttr)
    fragments = var_result_def()

    def verify_(self) -> None:
        dtype = element_of(self.array)
        _require_indices(self.offset)
        require(space_of(self.array) == SHARED, "reads shared memory")
        require(dtype in MATRIX_ELEMENTS.values(), "reads f16, bf16 or f32")
        layouts = ("rows", "columns") if dtype != F32 else ("rows",)
        require(self.layout.data in layouts, f"layout must be {' or '.join(layouts)}")
        wanted = SCALAR_TYPES[fragment_type(dtype)]
        require(self.fragments.types == (wanted,) * 4, f"gives four of {wanted}")


@irdl_op_definition
class MmaOp(WarpOp):
    """PTX's ``mma.sync``: four fragments of A and two of B, added to four sums of a 16 x 8 tile."""

    name = "simt.mma"
    fragments = var_operand_def()
    element = prop_def(StringAttr)
    sums = var_result_def(f32)

    def verify_(self) -> None:
        known = ", ".join(MATRIX_ELEMENTS)
        require(self.element.data in MATRIX_ELEMENTS, f"element must be one of {known}")
        fragment = SCALAR_TYPES[fragment_type(MATRIX_ELEMENTS[self.element.data])]
        fits = self.fragments.types == (fragment,) * 6 + (f32,) * 4 and len(self.sums) == 4
        require(fits, f"takes six of {fragment} and four of f32, and gives four of f32")


@irdl_op_definition
class ReportOp(KeywordOp):
    """Makes the launch fail with "index out of range". The thread goes on.

    A ``message`` replaces those words. It is a format for ``printf``, with up to two ``%lld``.
    """

    name = "simt.report"
    index = operand_def(i64)
    extent = operand_def(i64)
    message = opt_prop_def(StringAttr)


@irdl_op_definition
class HasFailedOp(KeywordOp):
    """Whether a loop kernel of this call has reported a failure. It marks its kernel as one."""

    name = "simt.has_failed"
    result = result_def(i1)


@irdl_op_definition
class ExitOp(KeywordOp):
    """Ends the thread. If a barrier follows, every thread of the block must end here."""

    name = "simt.exit"
