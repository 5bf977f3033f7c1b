"""What llvmlite's builder lacks: intrinsics, vectors in memory, and counted loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from ...dialects.simd.ops import element_of, lanes_of
from ...errors import UnsupportedError

I1: Any = ir.IntType(1)
I32: Any = ir.IntType(32)
I64: Any = ir.IntType(64)
POINTER: Any = ir.PointerType()
_FIRST_LANE = I32(0)


class _BFloatType(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


BFLOAT: Any = _BFloatType()

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}


def element_type(type: Attribute) -> Any:
    element = element_of(type)
    if isinstance(element, builtin.IntegerType):
        return ir.IntType(element.bitwidth)
    known = {builtin.f32: ir.FloatType(), builtin.f64: ir.DoubleType(), builtin.IndexType(): I64}
    if element not in known:
        raise UnsupportedError(f"the type {type} has no translation to LLVM")
    return known[element]  # pyright: ignore[reportArgumentType]


@cache
def llvm_type(type: Attribute) -> Any:
    return (
        ir.VectorType(element_type(type), lanes_of(type)) if lanes_of(type) else element_type(type)
    )


@cache
def _zeros(type: Any) -> Any:
    return type(None)


@cache
def _mask(picks: tuple[int, ...]) -> Any:
    return ir.VectorType(I32, len(picks))(list(picks))


def _element(type: Any) -> Any:
    return type.element if isinstance(type, ir.VectorType) else type


def _like(type: Any, element: Any) -> Any:
    return ir.VectorType(element, type.count) if isinstance(type, ir.VectorType) else element


def _suffix(type: Any) -> str:
    if isinstance(type, ir.VectorType):
        return f"v{type.count}{_suffix(type.element)}"
    return "p0" if isinstance(type, ir.PointerType) else type.intrinsic_name


def _alignment(type: Any) -> int:
    """A buffer promises only its element's."""
    element = _element(type)
    return {"f32": 4, "f64": 8, "p0": 8}.get(_suffix(element)) or element.width // 8


_Builder: Any = ir.IRBuilder
"""Its methods have no annotations, and the types that are inferred for them are wrong."""


class Instructions(_Builder):
    def external(self, name: str, result: Any, operands: Sequence[Any]) -> Any:
        function = self.module.globals.get(name)
        if function is None:
            signature = ir.FunctionType(result, [x.type for x in operands])
            function = ir.Function(self.module, signature, name)
        return self.call(function, operands)

    def intrinsic(self, name: str, result: Any, operands: Sequence[Any], types: list[Any]) -> Any:
        return self.external(".".join(["llvm", name, *map(_suffix, types)]), result, operands)

    def library_call(self, name: str, operands: Sequence[Any]) -> Any:
        """A function of C's, lane by lane."""
        type = operands[0].type
        if not isinstance(type, ir.VectorType):
            return self.external(name + "f" * isinstance(type, ir.FloatType), type, operands)
        result = type(None)
        for lane in map(I32, range(type.count)):
            scalar = self.library_call(name, [self.extract_element(x, lane) for x in operands])
            result = self.insert_element(result, scalar, lane)
        return result

    def splat(self, x: Any, lanes: int) -> Any:
        type = ir.VectorType(x.type, lanes)
        if isinstance(x, ir.Constant):
            return type([x] * lanes)
        first = self.insert_element(_zeros(type), x, _FIRST_LANE)
        return self.shuffle_vector(first, first, _mask((0,) * lanes))

    def shuffle(self, x: Any, y: Any, picks: Sequence[int]) -> Any:
        return self.shuffle_vector(x, y, _mask(tuple(picks)))

    def compare(self, predicate: str, x: Any, y: Any) -> Any:
        if predicate == "uno":
            return self.fcmp_unordered("uno", x, y)
        if isinstance(_element(x.type), ir.IntType):
            method = self.icmp_signed if predicate[0] == "s" else self.icmp_unsigned
        else:
            method = self.fcmp_ordered if predicate[0] == "o" else self.fcmp_unordered
        return method(_COMPARISONS[predicate[-2:]], x, y)

    def any(self, mask: Any) -> Any:
        return self.intrinsic("vector.reduce.or", I1, [mask], [mask.type])

    def first_set(self, mask: Any) -> Any:
        bits = self.bitcast(mask, ir.IntType(mask.type.count))
        return self.cttz(bits, I1(0))

    def convert(self, kind: str, x: Any, type: Any) -> Any:
        if kind == "fptosi" and isinstance(type, ir.VectorType):
            return self._saturate(x, type)
        if kind in ("fptosi", "fptoui"):
            return self.intrinsic(f"{kind}.sat", type, [x], [type, x.type])
        if kind == "from_half":
            return self.fpext(self.bitcast(x, _like(type, ir.HalfType())), type)
        if kind == "to_half":
            return self.bitcast(self.fptrunc(x, _like(type, ir.HalfType())), type)
        return getattr(self, kind)(x, type)

    def _saturate(self, x: Any, type: Any) -> Any:
        """``fptosi.sat``, which LLVM would take lane by lane on x86."""
        limit = 1 << (type.element.width - 1)
        low, zero, high = (self._constant(x.type, n) for n in (-limit, 0, limit))
        x = self.select(self.compare("uno", x, x), zero, x)
        inside = self.fptosi(self.select(self.compare("olt", x, low), low, x), type)
        return self.select(self.compare("olt", x, high), inside, self._constant(type, limit - 1))

    def _constant(self, type: Any, number: int) -> Any:
        scalar = _element(type)(number)
        return self.splat(scalar, type.count) if isinstance(type, ir.VectorType) else scalar

    def dot_pairs_by_halves(self, a: Any, b: Any, total: Any) -> Any:
        shift = self._constant(a.type, 16)
        for pairs in ((a, b), (self.lshr(a, shift), self.lshr(b, shift))):
            factors = [self.bitcast(self.shl(x, shift), total.type) for x in pairs]
            total = self.intrinsic("fmuladd", total.type, [*factors, total], [total.type])
        return total

    def dot_integer_pairs_by_halves(self, a: Any, b: Any, total: Any) -> Any:
        shift = self._constant(a.type, 16)
        for pairs in ((a, b), (self.shl(a, shift), self.shl(b, shift))):
            total = self.add(total, self.mul(*(self.ashr(x, shift) for x in pairs)))
        return self.arithmetic_fence(total)

    def arithmetic_fence(self, total: Any) -> Any:
        """Keeps LLVM from regrouping a sum of i32, which would spill a tile's accumulators."""
        floats = _like(total.type, ir.FloatType())
        fenced = self.intrinsic("arithmetic.fence", floats, [self.bitcast(total, floats)], [floats])
        return self.bitcast(fenced, total.type)

    def address(self, element: Any, base: Any, offset: Any) -> Any:
        pointer = self.gep(base, [offset], source_etype=element)
        pointer.type = _like(offset.type, POINTER)  # llvmlite overlooks a vector of offsets.
        return pointer

    def read(self, type: Any, base: Any, offset: Any, mask: Any = None) -> Any:
        pointer, alignment = self.address(_element(type), base, offset), _alignment(type)
        if mask is None and pointer.type is POINTER:
            return self.load(pointer, typ=type, align=alignment)
        name = "masked.load" if pointer.type is POINTER else "masked.gather"
        operands = [pointer, I32(alignment), mask or self.splat(I1(1), type.count), type(None)]
        return self.intrinsic(name, type, operands, [type, pointer.type])

    def write(self, value: Any, base: Any, offset: Any, mask: Any = None) -> None:
        type = value.type
        pointer, alignment = self.address(_element(type), base, offset), _alignment(type)
        if mask is None and pointer.type is POINTER:
            self.store(value, pointer, align=alignment)
            return
        name = "masked.store" if pointer.type is POINTER else "masked.scatter"
        operands = [value, pointer, I32(alignment), mask or self.splat(I1(1), type.count)]
        self.intrinsic(name, ir.VoidType(), operands, [type, pointer.type])

    def prefetch(self, element: Any, base: Any, offset: Any) -> None:
        for_reading, into_l2, data = I32(0), I32(2), I32(1)
        operands = [self.address(element, base, offset), for_reading, into_l2, data]
        self.intrinsic("prefetch", ir.VoidType(), operands, [POINTER])

    def merge(self, ends: Sequence[tuple[Sequence[Any], Any]]) -> list[Any]:
        """The values that arrive from each of several blocks."""
        merged = [self.phi(x.type) for x in ends[0][0]]
        for values, block in ends:
            for phi, value in zip(merged, values, strict=True):
                phi.add_incoming(value, block)
        return merged

    def loop(
        self,
        first: Any,
        end: Any,
        step: Any,
        carried: Sequence[Any],
        body: Callable[[Any, Sequence[Any]], Sequence[Any]],
    ) -> list[Any]:
        """Tested at the bottom, with a guard in front, as LLVM would make it."""
        before, top, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.cbranch(self.icmp_signed("<", first, end), top, after)
        self.position_at_end(top)
        counter, *inside = self.merge([([first, *carried], before)])
        updated = body(counter, inside)
        following = self.add(counter, step, flags=["nsw"])
        for phi, value in zip([counter, *inside], [following, *updated], strict=True):
            phi.add_incoming(value, self.block)
        bottom = self.block
        self.cbranch(self.icmp_signed("<", following, end), top, after)
        self.position_at_end(after)
        return self.merge([(carried, before), (updated, bottom)])
