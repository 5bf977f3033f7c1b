"""The operations of ``simd``. Each takes scalars or vectors alike, and an offset is an i64."""

from __future__ import annotations

import re
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    AnyFloat,
    IntegerType,
    MemRefType,
    StringAttr,
    VectorType,
    f32,
    f64,
    i1,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import (
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    SymbolOpInterface,
)

from ...core.index import as_atom
from ..common.scalar import FUNCTIONS
from ..common.syntax import IndexAttr, KeywordOp, NamedRegionOp, require

MAX_ALLOCA_BYTES = 4096

FLOAT_PREDICATES = ("oeq", "olt", "ole", "une", "uno")
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "ult", "ule")

LIBRARY = {x.upstream.name: x.c_name for x in FUNCTIONS.values() if x.upstream and x.c_name} | {
    f"math.{name}": name
    for name in (
        *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cosh", "sinh", "tan"),
        *("cbrt", "erfc", "exp2", "expm1", "log10", "log1p", "log2", "round"),
    )
}
"""The function in C's maths library for each operation of ``math`` that has one."""

UNLIKELY = "simd.unlikely"
"""Marks an ``scf.if`` whose condition seldom holds."""

OPTIMIZE = "simd.optimize"
"""Marks a kernel of loops that a user wrote, which needs LLVM's scalar optimisations."""


def element_of(type: Attribute) -> Attribute:
    return type.element_type if isinstance(type, VectorType | MemRefType) else type


def lanes_of(type: Attribute) -> int:
    """Zero for a scalar."""
    return type.get_shape()[0] if isinstance(type, VectorType) else 0


def _require_mask(mask: SSAValue, like: SSAValue) -> None:
    fits = element_of(mask.type) == i1 and lanes_of(mask.type) == lanes_of(like.type)
    require(fits, f"{mask.type} is no mask for {like.type}")


@irdl_op_definition
class KernelOp(NamedRegionOp):
    """One task of a kernel. The arguments are the task's number, the inputs and the outputs."""

    name = "simd.kernel"
    tasks = prop_def(IndexAttr)
    scratch_bytes = prop_def(IndexAttr)
    flops = prop_def(IndexAttr)
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolOpInterface())

    def verify_(self) -> None:
        task, *buffers = self.body.block.arg_types or [None]
        require(task == i64, "the first argument must be the task's number, an i64")
        require(all(isinstance(x, MemRefType) for x in buffers), "buffers must be memrefs")


@irdl_op_definition
class FuncOp(NamedRegionOp):
    """A function inside a kernel, for ``simd.invoke``. It ends with ``simd.return``."""

    name = "simd.func"
    traits = traits_def(IsolatedFromAbove(), HasParent(KernelOp))

    @property
    def returned(self) -> Sequence[Attribute]:
        end = self.body.block.last_op
        require(isinstance(end, ReturnOp), "it must end with simd.return")
        return end.operand_types if end else ()


@irdl_op_definition
class ReturnOp(KeywordOp):
    """Gives the results of a ``simd.func``."""

    name = "simd.return"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), HasParent(FuncOp))


@irdl_op_definition
class InvokeOp(KeywordOp):
    """Calls a ``simd.func`` of the same kernel. If that fails, so does the caller."""

    name = "simd.invoke"
    arguments = var_operand_def()
    callee = prop_def(StringAttr)
    outputs = var_result_def()

    def verify_(self) -> None:
        kernel: Operation | None = self
        while kernel is not None and not isinstance(kernel, KernelOp):
            kernel = kernel.parent_op()
        signatures = (
            (x.sym_name, tuple(x.body.block.arg_types), tuple(x.returned))
            for x in (kernel.body.block.ops if kernel else ())
            if isinstance(x, FuncOp)
        )
        wanted = self.callee, tuple(self.operand_types), tuple(self.result_types)
        require(wanted in signatures, f"the kernel has no function {self.callee} of these types")


class PureOp(KeywordOp, ABC):
    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class ExtentOp(PureOp):
    """The value of a symbolic dimension."""

    name = "simd.extent"
    of_symbol = prop_def(IndexAttr, prop_name="symbol")

    def verify_(self) -> None:
        atom = as_atom(self.of_symbol.data)
        require(atom and atom.is_name and self.result.type == i64, "gives one dimension as an i64")


@irdl_op_definition
class ScratchOp(PureOp):
    """The thread's scratch memory, from an offset in bytes."""

    name = "simd.scratch"
    offset = operand_def(i64)

    def verify_(self) -> None:
        require(isinstance(self.result.type, MemRefType), "gives a memref")


@irdl_op_definition
class LanesOp(PureOp):
    """The vector 0, 1, 2, ..."""

    name = "simd.lanes"

    def verify_(self) -> None:
        type = self.result.type
        require(lanes_of(type) and isinstance(element_of(type), IntegerType), "gives integers")


def _verify_access(
    value: SSAValue, buffer: SSAValue, offset: SSAValue, mask: SSAValue | None
) -> None:
    require(element_of(buffer.type) == element_of(value.type), "the element types must match")
    require(element_of(offset.type) == i64, "an offset is an i64")
    require(lanes_of(offset.type) in (0, lanes_of(value.type)), "needs one offset, or one per lane")
    if mask is not None:
        require(lanes_of(value.type), "only a vector can be masked")
        _require_mask(mask, value)


@irdl_op_definition
class LoadOp(KeywordOp):
    """Reads from one offset on, or from an offset per lane. Masked-off lanes give zero."""

    name = "simd.load"
    buffer = operand_def(MemRefType)
    offset = operand_def()
    mask = opt_operand_def()
    result = result_def()
    traits = traits_def(MemoryReadEffect())

    def verify_(self) -> None:
        _verify_access(self.result, self.buffer, self.offset, self.mask)


@irdl_op_definition
class StoreOp(KeywordOp):
    """Writes from one offset on, or to an offset per lane."""

    name = "simd.store"
    value = operand_def()
    buffer = operand_def(MemRefType)
    offset = operand_def()
    mask = opt_operand_def()
    traits = traits_def(MemoryWriteEffect())

    def verify_(self) -> None:
        _verify_access(self.value, self.buffer, self.offset, self.mask)


@irdl_op_definition
class PrefetchOp(KeywordOp):
    """Asks for an element to be brought into the second-level cache. Any offset is safe."""

    name = "simd.prefetch"
    buffer = operand_def(MemRefType)
    offset = operand_def(i64)


@irdl_op_definition
class CheckOp(KeywordOp):
    """Ends the kernel with "index out of range" if any lane of ``failed`` is set."""

    name = "simd.check"
    failed = operand_def()
    index = operand_def()
    extent = operand_def(i64)

    def verify_(self) -> None:
        require(element_of(self.index.type) == i64, "an index is an i64")
        _require_mask(self.failed, self.index)


@irdl_op_definition
class AssertOp(KeywordOp):
    """Ends the kernel with ``message`` if any lane of ``failed`` is set.

    As in C, each ``%lld`` shows one of ``values``, and ``%%`` is a percent sign.
    """

    name = "simd.assert"
    failed = operand_def()
    values = var_operand_def()
    message = prop_def(StringAttr)

    def verify_(self) -> None:
        require(element_of(self.failed.type) == i1, "the condition must be an i1")
        for x in self.values:
            fits = element_of(x.type) == i64 and lanes_of(x.type) in (0, lanes_of(self.failed.type))
            require(fits, "a value is an i64, or one for each lane")
        require(len(self.values) <= 2, "it can show two values at most")
        _require_fields(self.message.data, ["%lld"] * len(self.values))


def _require_fields(template: str, fields: Sequence[str]) -> None:
    found = [x for x in re.findall("%(?:%|lld|llu|g|)", template) if x != "%%"]
    require(found == list(fields), f"the text's fields must be [{', '.join(fields)}]")


@irdl_op_definition
class PrintOp(KeywordOp):
    """Writes to standard output, with ``%lld`` or ``%llu`` for an i64 and ``%g`` for an f64."""

    name = "simd.print"
    values = var_operand_def()
    format = prop_def(StringAttr)

    def verify_(self) -> None:
        require(all(x.type in (i64, f64) for x in self.values), "it takes i64 and f64")
        fields = ["%g" if x.type == f64 else "%lld" for x in self.values]
        _require_fields(self.format.data.replace("%llu", "%lld"), fields)


@irdl_op_definition
class AllocaOp(KeywordOp):
    """Memory on the stack, which is the same each time that the operation runs."""

    name = "simd.alloca"
    size = prop_def(IndexAttr, prop_name="bytes")
    result = result_def(MemRefType)

    def verify_(self) -> None:
        require(0 <= self.size.int <= MAX_ALLOCA_BYTES, f"it gives up to {MAX_ALLOCA_BYTES} bytes")


@irdl_op_definition
class AllocOp(KeywordOp):
    """So many bytes of the heap, which last until ``simd.free`` or the end of the task.

    The second result says whether there was room.
    """

    name = "simd.alloc"
    size = operand_def(i64)
    memory = result_def(MemRefType)
    succeeded = result_def(i1)


@irdl_op_definition
class FreeOp(KeywordOp):
    """Frees the memory of a ``simd.alloc`` of the same task. On any other, it does nothing."""

    name = "simd.free"
    memory = operand_def(MemRefType)


@irdl_op_definition
class ParallelOp(KeywordOp):
    """Runs its region for each number below ``tasks``, on all the threads that are idle."""

    name = "simd.parallel"
    tasks = operand_def(i64)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        require(list(self.body.block.arg_types) == [i64], "the region takes the task's number")


@irdl_op_definition
class CompareOp(PureOp):
    """Compares by one of LLVM's predicates."""

    name = "simd.compare"
    lhs = operand_def()
    rhs = operand_def()
    predicate = prop_def(StringAttr)

    def verify_(self) -> None:
        is_float = isinstance(element_of(self.lhs.type), AnyFloat)
        known = FLOAT_PREDICATES if is_float else INTEGER_PREDICATES
        require(self.predicate.data in known, f"the predicate must be one of {', '.join(known)}")
        require(self.lhs.type == self.rhs.type, "the operands must have one type")
        _require_mask(self.result, self.lhs)


@irdl_op_definition
class SelectOp(PureOp):
    """The second operand where the first is set, and the third elsewhere."""

    name = "simd.select"
    condition = operand_def()
    chosen = operand_def()
    other = operand_def()

    def verify_(self) -> None:
        require(self.chosen.type == self.other.type == self.result.type, "the types must match")
        _require_mask(self.condition, self.result)


@irdl_op_definition
class AnyOp(PureOp):
    """Whether any lane is set."""

    name = "simd.any"
    mask = operand_def(VectorType)

    def verify_(self) -> None:
        require(element_of(self.mask.type) == self.result.type == i1, "takes and gives i1")


class FloatOp(PureOp, ABC):
    def verify_(self) -> None:
        type = self.result.type
        require(isinstance(element_of(type), AnyFloat), "is defined on floats")
        require(all(x.type == type for x in self.operands), "the types must match")


@irdl_op_definition
class MulAddOp(FloatOp):
    """``a * b + c``, rounded once on a CPU that can."""

    name = "simd.muladd"
    a = operand_def()
    b = operand_def()
    c = operand_def()


@irdl_op_definition
class LdexpOp(PureOp):
    """``x * 2**exponent``, rounded once. It is one instruction with AVX-512, and otherwise slow."""

    name = "simd.ldexp"
    x = operand_def()
    exponent = operand_def()

    def verify_(self) -> None:
        type, exponent = self.result.type, self.exponent.type
        require(isinstance(element_of(type), AnyFloat), "is defined on floats")
        require(self.x.type == type, "the types must match")
        fits = element_of(exponent) == i32 and lanes_of(exponent) == lanes_of(type)
        require(fits, "needs an i32 exponent for each lane")


@irdl_op_definition
class CallOp(FloatOp):
    """A function of C's maths library for which ``math`` has no operation, lane by lane."""

    name = "simd.call"
    inputs = var_operand_def()
    callee = prop_def(StringAttr)

    def verify_(self) -> None:
        super().verify_()
        known = {(x.c_name, x.arity) for x in FUNCTIONS.values() if x.c_name}
        name, count = self.callee.data, len(self.inputs)
        require((name, count) in known, f"there is no function '{name}' of {count} operands")


@irdl_op_definition
class RemOp(FloatOp):
    """C's ``fmod``."""

    name = "simd.remf"
    lhs = operand_def()
    rhs = operand_def()


class DotOp(PureOp, ABC):
    a = operand_def()
    b = operand_def()
    total = operand_def()
    TOTALS: ClassVar[tuple[Attribute, ...]] = (i32,)

    def verify_(self) -> None:
        types = [*self.operand_types, self.result.type]
        fits = list(map(element_of, types)) in ([i32, i32, x, x] for x in self.TOTALS)
        fits &= len(set(map(lanes_of, types))) == 1
        require(fits, f"takes two i32, and an {' or an '.join(map(str, self.TOTALS))}, per lane")


@irdl_op_definition
class DotPairsOp(DotOp):
    """``total`` plus ``nn.dot_pairs`` of ``a`` and ``b``, which hold integers if it is one."""

    name = "simd.dot_pairs"
    TOTALS: ClassVar[tuple[Attribute, ...]] = (f32, i32)


@irdl_op_definition
class SdotOp(DotOp):
    """``total`` plus ``nn.sdot`` of ``a`` and ``b``."""

    name = "simd.sdot"


@irdl_op_definition
class UsdotOp(DotOp):
    """``total`` plus ``nn.usdot`` of ``a`` and ``b``."""

    name = "simd.usdot"


MULTIPLY_ADDS: dict[str, type[PureOp]] = {
    "mul": MulAddOp,
    "dot_pairs": DotPairsOp,
    "sdot": SdotOp,
    "usdot": UsdotOp,
}
"""``total + function(a, b)``, by the function."""

CONVERSIONS: dict[str, tuple[type | object, type | object]] = {
    **dict.fromkeys(("sext", "zext", "trunc"), (IntegerType, IntegerType)),
    **dict.fromkeys(("fpext", "fptrunc"), (AnyFloat, AnyFloat)),
    **dict.fromkeys(("sitofp", "uitofp"), (IntegerType, AnyFloat)),
    **dict.fromkeys(("fptosi", "fptoui"), (AnyFloat, IntegerType)),
    "bitcast": (IntegerType | AnyFloat, IntegerType | AnyFloat),
    "from_half": (i16, f32),
    "to_half": (f32, i16),
}
"""What each takes and gives. Floats saturate into integers, and an i16 holds the bits of an f16."""


@irdl_op_definition
class ConvertOp(PureOp):
    """Converts each lane, by one of ``CONVERSIONS``."""

    name = "simd.convert"
    input = operand_def()
    kind = prop_def(StringAttr)

    def verify_(self) -> None:
        kind, source, result = self.kind.data, self.input.type, self.result.type
        require(kind in CONVERSIONS, f"the kind must be one of {', '.join(CONVERSIONS)}")
        elements = element_of(source), element_of(result)
        fits = lanes_of(source) == lanes_of(result) and all(map(_is, elements, CONVERSIONS[kind]))
        if fits and kind.endswith(("ext", "trunc", "bitcast")):
            before, after = (getattr(x, "bitwidth") for x in elements)  # noqa: B009
            fits = (after > before, after < before) == ("ext" in kind, "trunc" in kind)
        require(fits, f"{kind} cannot give {result} from {source}")


def _is(element: Attribute, wanted: object) -> bool:
    return element == wanted if isinstance(wanted, Attribute) else isinstance(element, wanted)  # pyright: ignore[reportArgumentType]
