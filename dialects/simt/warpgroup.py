"""Hopper's ``wgmma``: four warps start a product together, and go on while it runs."""

from __future__ import annotations

from xdsl.dialects.builtin import MemRefType, StringAttr, i32
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from ...core.dtypes import BF16, F16, F32, U32, U64
from ..common.syntax import IndexAttr, KeywordOp, require
from ..common.types import SCALAR_TYPES
from .ops import PRIVATE, SHARED, WarpOp, element_of, space_of

WARPS, ROWS, DEPTH = 4, 64, 16
"""Of one instruction."""
COLUMNS = range(16, 257, 16)

SWIZZLES = (32, 64, 128)
"""The bytes that a row of a matrix in shared memory may have."""
SWIZZLE_PERIOD = 1024
"""Bytes. The hardware takes the pattern from the address, so an array starts at a multiple."""


@irdl_op_definition
class DescriptorOp(KeywordOp):
    """PTX's descriptor of a matrix in shared memory. Adding 1 to it moves it on by 16 bytes.

    The matrix is in slabs that lie ``leading`` bytes apart, whose rows have ``swizzle`` bytes.
    """

    name = "simt.descriptor"
    array = operand_def(MemRefType)
    offset = operand_def(i32)
    swizzle = prop_def(IndexAttr)
    leading = prop_def(IndexAttr)
    result = result_def(SCALAR_TYPES[U64])
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require(space_of(self.array) == SHARED, "describes shared memory")
        require(element_of(self.array) in (F16, BF16), "describes f16 or bf16")
        require(self.swizzle.int in SWIZZLES, f"swizzle must be one of {list(SWIZZLES)}")


@irdl_op_definition
class WgmmaOp(WarpOp):
    """Starts a 64 x ``columns`` x 16 product into ``sums``, which it replaces unless ``adds`` is 1.

    ``lhs`` is a descriptor, or the four fragments that ``simt.mma`` takes. An operand is transposed
    if its rows in memory run across the depth.
    """

    name = "simt.wgmma"
    sums = operand_def(MemRefType)
    offset = operand_def(i32)
    rhs = operand_def(SCALAR_TYPES[U64])
    lhs = var_operand_def()
    element = prop_def(StringAttr)
    columns = prop_def(IndexAttr)
    transposes_lhs = prop_def(IndexAttr)
    transposes_rhs = prop_def(IndexAttr)
    adds = prop_def(IndexAttr)

    def verify_(self) -> None:
        is_held = space_of(self.sums) == PRIVATE and element_of(self.sums) == F32
        require(is_held, "the sums must be a private array of f32")
        require(self.element.data in ("f16", "bf16"), "element must be f16 or bf16")
        require(self.columns.int in COLUMNS, "columns must be a multiple of 16, up to 256")
        flags = self.transposes_lhs.int, self.transposes_rhs.int, self.adds.int
        require(set(flags) <= {0, 1}, "transposes_lhs, transposes_rhs and adds must be 0 or 1")
        are_fragments = self.lhs.types == (SCALAR_TYPES[U32],) * 4 and not flags[0]
        is_described = self.lhs.types == (SCALAR_TYPES[U64],)
        require(is_described or are_fragments, "lhs must be a descriptor, or four fragments")


@irdl_op_definition
class WgmmaFenceOp(WarpOp):
    """Orders the thread's earlier writes to registers before its later products."""

    name = "simt.wgmma_fence"


@irdl_op_definition
class WgmmaCommitOp(WarpOp):
    """Makes a group of the products that were started since the last one."""

    name = "simt.wgmma_commit"


@irdl_op_definition
class WgmmaWaitOp(WarpOp):
    """Waits until at most ``pending`` groups of products are unfinished."""

    name = "simt.wgmma_wait"
    pending = prop_def(IndexAttr)

    def verify_(self) -> None:
        require(self.pending.int >= 0, "pending cannot be negative")


@irdl_op_definition
class OperandFenceOp(KeywordOp):
    """Keeps the compiler from moving an access to a private array past this point."""

    name = "simt.operand_fence"
    array = operand_def(MemRefType)

    def verify_(self) -> None:
        is_held = space_of(self.array) == PRIVATE and element_of(self.array) in (F32, U32)
        require(is_held, "takes a private array of sums or of fragments")


@irdl_op_definition
class ProxyFenceOp(KeywordOp):
    """Lets ``simt.wgmma`` see the thread's writes to shared memory, once a barrier has followed."""

    name = "simt.proxy_fence"
