"""What takes several instructions, or an intrinsic: vectors in memory, conversions and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from ....dialects.simd.ops import element_of, lanes_of
from ....errors import UnsupportedError
from . import ir
from .ir import DOUBLE, FLOAT, HALF, I1, I8, I32, I64, POINTER, VOID, Type, Value, constant, zeros

_FIRST_LANE = constant(I64, 0)
_PREFETCH_FLAGS = [constant(I32, n) for n in (0, 2, 1)]
"""For reading, into the second-level cache, as data."""


def element_type(type: Attribute) -> Type:
    element = element_of(type)
    if isinstance(element, builtin.IntegerType):
        return ir.integer(element.bitwidth)
    known: dict[Attribute, Type] = {builtin.f32: FLOAT, builtin.f64: DOUBLE}
    known[builtin.IndexType()] = I64
    if element not in known:
        raise UnsupportedError(f"the type {type} has no translation to LLVM")
    return known[element]


def llvm_type(type: Attribute) -> Type:
    if isinstance(type, builtin.MemRefType):
        return POINTER
    element = element_type(type)
    return ir.vector(element, lanes_of(type)) if lanes_of(type) else element


@cache
def _intrinsic_name(name: str, *types: Type) -> str:
    return ".".join(["llvm", name, *(x.suffix for x in types)])


def _alignment(type: Type) -> int:
    """An output promises only its element's. An input, such as a weight in a mapped file, none."""
    return type.bits // 8


class Instructions(ir.Function):
    def intrinsic(self, name: str, result: Type, operands: Sequence[Value], *types: Type) -> Value:
        return self.call(_intrinsic_name(name, *types), result, operands)

    def library_call(self, name: str, operands: Sequence[Value]) -> Value:
        """A function of C's, lane by lane."""
        type = operands[0].type
        if not type.lanes:
            callee = name + "f" * (type is FLOAT)
            if name == "lgamma":  # The plain one would write a sign to the global ``signgam``.
                return self.call(f"{callee}_r", type, [*operands, self.alloca(4)])
            return self.call(callee, type, operands)
        result = zeros(type)
        for lane in (constant(I32, n) for n in range(type.lanes)):
            scalar = self.library_call(name, [self.extract_element(x, lane) for x in operands])
            result = self.insert_element(result, scalar, lane)
        return result

    def splat(self, x: Value, lanes: int) -> Value:
        if x.is_constant:
            return ir.splat_constant(x, lanes)
        unused = ir.poison(ir.vector(x.type, lanes))
        return self.shuffle(self.insert_element(unused, x, _FIRST_LANE), unused, (0,) * lanes)

    def bitcast(self, x: Value, type: Type) -> Value:
        return self.cast("bitcast", x, type)

    def any(self, mask: Value) -> Value:
        return self.intrinsic("vector.reduce.or", I1, [mask], mask.type)

    def first_set(self, mask: Value) -> Value:
        bits = self.bitcast(mask, ir.integer(mask.type.lanes))
        return self.intrinsic("cttz", bits.type, [bits, constant(I1, 0)], bits.type)

    def convert(self, kind: str, x: Value, type: Type) -> Value:
        if kind == "fptosi" and type.lanes:
            return self._saturate(x, type)
        if kind in ("fptosi", "fptoui"):
            return self.intrinsic(f"{kind}.sat", type, [x], type, x.type)
        if kind == "from_half":
            return self.cast("fpext", self.bitcast(x, type.of(HALF)), type)
        if kind == "to_half":
            return self.bitcast(self.cast("fptrunc", x, type.of(HALF)), type)
        return self.cast(kind, x, type)

    def _saturate(self, x: Value, type: Type) -> Value:
        """``fptosi.sat``, which LLVM would take lane by lane on x86."""
        limit = 1 << (type.bits - 1)
        low, zero, high = (constant(x.type, n) for n in (-limit, 0, limit))
        x = self.select(self.compare("uno", x, x), zero, x)
        inside = self.cast("fptosi", self.select(self.compare("olt", x, low), low, x), type)
        return self.select(self.compare("olt", x, high), inside, constant(type, limit - 1))

    def read(self, type: Type, base: Value, offset: Value, mask: Value | None = None) -> Value:
        pointer = self.address(type.element, base, offset)
        if mask is None and pointer.type is POINTER:
            return self.load(type, pointer, 1)
        name = "masked.load" if pointer.type is POINTER else "masked.gather"
        operands = [pointer, constant(I32, 1), _mask(type, mask), zeros(type)]
        return self.intrinsic(name, type, operands, type, pointer.type)

    def write(self, value: Value, base: Value, offset: Value, mask: Value | None = None) -> None:
        type = value.type
        pointer = self.address(type.element, base, offset)
        if mask is None and pointer.type is POINTER:
            self.store(value, pointer, _alignment(type))
            return
        name = "masked.store" if pointer.type is POINTER else "masked.scatter"
        operands = [value, pointer, constant(I32, _alignment(type)), _mask(type, mask)]
        self.intrinsic(name, VOID, operands, type, pointer.type)

    def record(self, types: Sequence[Type]) -> Value:
        """Room on the stack for one value of each type."""
        return self.alloca(_offsets(types)[-1])

    def pack(self, values: Sequence[Value], record: Value) -> None:
        for x, offset in zip(values, _offsets([x.type for x in values]), strict=False):
            self.store(x, self.address(I8, record, constant(I64, offset)), 1)

    def unpack(self, types: Sequence[Type], record: Value) -> list[Value]:
        places = (self.address(I8, record, constant(I64, offset)) for offset in _offsets(types))
        return [self.load(type, place, 1) for type, place in zip(types, places, strict=False)]

    def prefetch(self, element: Type, base: Value, offset: Value) -> None:
        operands = [self.address(element, base, offset), *_PREFETCH_FLAGS]
        self.intrinsic("prefetch", VOID, operands, POINTER)

    def loop(
        self,
        first: Value,
        end: Value,
        step: Value,
        carried: Sequence[Value],
        body: Callable[[Value, Sequence[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Tested at the bottom, with a guard in front, as LLVM would make it."""
        before, top, after = self.block, self.new_block(), self.new_block()
        self.branch(self.compare("slt", first, end), top, after)
        self.block = top
        counter, *inside = self.merge([([first, *carried], before)])
        updated = body(counter, inside)
        following, bottom = self.binary("add nsw", counter, step), self.block
        for phi, value in zip(top.phis, [following, *updated], strict=True):
            phi.incoming.append((value, bottom))
        self.branch(self.compare("slt", following, end), top, after)
        self.block = after
        return self.merge([(carried, before), (updated, bottom)])

    def while_loop(
        self,
        carried: Sequence[Value],
        before: Callable[[Sequence[Value]], Sequence[Value]],
        after: Callable[[Sequence[Value]], Sequence[Value]],
    ) -> list[Value]:
        """``before`` gives whether to go on, and then what ``after`` takes or the loop gives."""
        start, top, body, end = self.block, *(self.new_block() for _ in range(3))
        self.jump(top)
        self.block = top
        condition, *passed = before(self.merge([(carried, start)]))
        self.branch(condition, body, end)
        self.block = body
        for phi, value in zip(top.phis, after(passed), strict=True):
            phi.incoming.append((value, self.block))
        self.jump(top)
        self.block = end
        return passed

    def if_else(
        self, condition: Value, *sides: Callable[[], Sequence[Value]], is_unlikely: bool = False
    ) -> list[Value]:
        *starts, after = (self.new_block() for _ in range(3))
        self.branch(condition, *starts, is_unlikely=is_unlikely)
        ends = []
        for start, side in zip(starts, sides, strict=True):
            self.block = start
            ends.append((side(), self.block))
            self.jump(after)
        self.block = after
        return self.merge(ends)


def _offsets(types: Sequence[Type]) -> list[int]:
    """Of each value in a record, and then its size."""
    return list(accumulate((8 * max(x.lanes, 1) for x in types), initial=0))


def _mask(type: Type, mask: Value | None) -> Value:
    return mask or constant(type.of(I1), 1)
