"""Builds loops and vector code from expressions that read like the code they generate.

An operation that was already built is reused, and index arithmetic goes to the outermost loop
that has its operands.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import (
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    UnitAttr,
    VectorType,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ...core.dtypes import BOOL, F32, F64, I64, DType
from ..common.syntax import to_attribute
from ..common.xdsl_workarounds import append_new, create_op, result_of
from . import ops

Operand: TypeAlias = "Value | float"


@cache
def value_type(dtype: DType, lanes: int = 0) -> Attribute:
    element = {F32: f32, F64: f64, BOOL: i1}.get(dtype) or IntegerType(dtype.itemsize * 8)
    return VectorType(element, [lanes]) if lanes else element


@lru_cache(1 << 12)
def _number_attr(number: Any, dtype: DType) -> Attribute:
    type = value_type(dtype)
    if isinstance(type, IntegerType):
        return IntegerAttr(number, type, truncate_bits=True)
    return FloatAttr(number, f32 if dtype == F32 else f64)


_ARITHMETIC: dict[str, tuple[type[Operation] | None, type[Operation], type[Operation]]] = {
    # For floats, signed integers and unsigned ones.
    "add": (arith.AddfOp, arith.AddiOp, arith.AddiOp),
    "sub": (arith.SubfOp, arith.SubiOp, arith.SubiOp),
    "mul": (arith.MulfOp, arith.MuliOp, arith.MuliOp),
    "div": (arith.DivfOp, arith.DivSIOp, arith.DivUIOp),
    "rem": (ops.RemOp, arith.RemSIOp, arith.RemUIOp),
    "min": (None, arith.MinSIOp, arith.MinUIOp),
    "max": (None, arith.MaxSIOp, arith.MaxUIOp),
    "and": (None, arith.AndIOp, arith.AndIOp),
    "or": (None, arith.OrIOp, arith.OrIOp),
    "xor": (None, arith.XOrIOp, arith.XOrIOp),
    "shl": (None, arith.ShLIOp, arith.ShLIOp),
    "shr": (None, arith.ShRSIOp, arith.ShRUIOp),
}

_PREDICATES = {
    "eq": ("oeq", "eq", "eq"),
    "ne": ("une", "ne", "ne"),
    "lt": ("olt", "slt", "ult"),
    "le": ("ole", "sle", "ule"),
}
_COLUMNS = {"f": 0, "i": 1}


def _operator(name: str, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        lhs, rhs = (other, self) if swapped else (self, other)
        return self.builder.binary(name, lhs, rhs)

    return method


@dataclass(eq=False, slots=True)
class Value:
    """A scalar, or a vector of ``lanes``. A scalar is broadcast where it meets a vector."""

    builder: Builder
    ssa: SSAValue
    dtype: DType
    lanes: int
    depth: int

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    equals, differs = _operator("eq"), _operator("ne")

    def __invert__(self) -> Value:
        return self ^ -1

    def apply(self, kind: type[Operation], *others: Operand, **properties: Any) -> Value:
        """An operation whose operands and result have one type."""
        operands = self.builder.match(self, *others)
        return self.builder.emit(kind, operands, self.dtype, operands[0].lanes, **properties)

    def muladd(self, factor: Operand, addend: Operand) -> Value:
        return self.apply(ops.MulAddOp, factor, addend)

    def select(self, chosen: Operand, other: Operand) -> Value:
        a, b = self.builder.match(chosen, other, lanes=self.lanes)
        return self.builder.emit(ops.SelectOp, [self.spread(a.lanes), a, b], a.dtype, a.lanes)

    def convert(self, kind: str, dtype: DType) -> Value:
        return self.builder.emit(ops.ConvertOp, [self], dtype, self.lanes, kind=kind)

    def view(self, dtype: DType) -> Value:
        """The same bits as another type."""
        if "f" in (self.dtype.kind, dtype.kind):
            return self.convert("bitcast", dtype)
        return Value(self.builder, self.ssa, dtype, self.lanes, self.depth)

    def spread(self, lanes: int) -> Value:
        if self.lanes or not lanes:
            return self
        return self.builder.emit(vector.BroadcastOp, [self], self.dtype, lanes)

    def any(self) -> Value:
        return self.builder.emit(ops.AnyOp, [self], BOOL, 0) if self.lanes else self

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        mask = DenseArrayBase.from_list(i64, list(picks))
        return self.builder.emit(vector.ShuffleOp, [self, other], self.dtype, len(picks), mask=mask)

    def extract(self, lane: int) -> Value:
        at = DenseArrayBase.from_list(i64, [lane])
        return self.builder.emit(vector.ExtractOp, [self], self.dtype, 0, static_position=at)

    def insert(self, element: Value, lane: int) -> Value:
        at, operands = DenseArrayBase.from_list(i64, [lane]), [element, self]
        return self.builder.emit(
            vector.InsertOp, operands, self.dtype, self.lanes, static_position=at
        )


@dataclass
class _Scope:
    block: Block
    floor: int
    """The outermost scope that arithmetic may move to: nothing leaves a branch."""
    keys: list[Hashable] = field(default_factory=list)
    """Of the values that end with it."""


class Builder:
    def __init__(self, block: Block) -> None:
        self._scopes = [_Scope(block, 0)]
        self._built: dict[Hashable, Value] = {}
        self._numbers: dict[tuple[float, DType], Value] = {}

    def known(self, key: Hashable) -> Value | None:
        """The value that was remembered by ``key``, if it is available here."""
        value = self._built.get(key)
        return value if value and value.depth < len(self._scopes) else None

    def remember(self, key: Hashable, value: Value) -> Value:
        self._built[key] = value
        self._scopes[value.depth].keys.append(key)
        return value

    def wrap(self, ssa: SSAValue, dtype: DType) -> Value:
        """A value that is available from here on."""
        return Value(self, ssa, dtype, ops.lanes_of(ssa.type), len(self._scopes) - 1)

    def insert(self, op: Operation) -> None:
        append_new(self._scopes[-1].block, op)

    def emit(
        self,
        op_type: type[Operation],
        operands: Sequence[Value],
        dtype: DType,
        lanes: int,
        /,
        **properties: Any,
    ) -> Value:
        inputs, depth, innermost = [], 0, len(self._scopes) - 1
        for x in operands:
            inputs.append(x.ssa)
            depth = x.depth if x.depth > depth else depth
        key = (op_type, dtype, lanes, *map(id, inputs), *properties.values())
        if (known := self._built.get(key)) is not None and known.depth <= innermost:
            return known
        is_broadcast = op_type is vector.BroadcastOp
        if op_type is ops.LoadOp or (dtype.kind == "f" and not is_broadcast):
            depth = innermost if inputs else 0
        elif depth if is_broadcast else inputs:
            depth = max(depth, self._scopes[-1].floor)
        if properties:
            properties = {name: to_attribute(value) for name, value in properties.items()}
        return self.remember(key, self._add(op_type, inputs, dtype, lanes, depth, properties))

    def _add(
        self,
        op_type: type[Operation],
        inputs: Sequence[SSAValue],
        dtype: DType,
        lanes: int,
        depth: int,
        properties: Mapping[str, Attribute],
    ) -> Value:
        op = create_op(op_type, inputs, (value_type(dtype, lanes),), properties)
        append_new(self._scopes[depth].block, op)
        return Value(self, result_of(op), dtype, lanes, depth)

    def forget_loads(self) -> None:
        """Makes later loads read memory again, for code that writes what it reads."""
        for key in [key for key, x in self._built.items() if isinstance(x.ssa.owner, ops.LoadOp)]:
            del self._built[key]

    def constant(self, number: Any, dtype: DType, lanes: int = 0) -> Value:
        if dtype.kind != "f":
            return self._number(int(number), dtype).spread(lanes)
        data = np.array(number, dtype)
        if not math.isfinite(number := float(data)) or (not number and np.signbit(data)):
            # By its bits, which Python's floats and xDSL's text would not all keep.
            bits = np.dtype(f"i{dtype.itemsize}")
            return self._number(int(data.view(bits)), bits).spread(lanes).view(dtype)
        return self._number(number, dtype).spread(lanes)

    def _number(self, number: float, dtype: DType) -> Value:
        if (known := self._numbers.get((number, dtype))) is None:
            properties = {"value": _number_attr(number, dtype)}
            known = self._add(arith.ConstantOp, (), dtype, 0, 0, properties)
            self._numbers[number, dtype] = known
        return known

    def match(self, *operands: Operand, lanes: int = 0) -> list[Value]:
        """Brings operands to one length. Numbers take the type of the first value."""
        dtype: Any = None
        for x in reversed(operands):
            if isinstance(x, Value):
                dtype, lanes = x.dtype, x.lanes if x.lanes > lanes else lanes
        return [
            x.spread(lanes) if isinstance(x, Value) else self.constant(x, dtype, lanes)
            for x in operands
        ]

    def binary(self, name: str, lhs: Operand, rhs: Operand) -> Value:
        a, _ = operands = self.match(lhs, rhs)
        column = _COLUMNS.get(a.dtype.kind, 2)
        if name in _PREDICATES:
            predicate = _PREDICATES[name][column]
            return self.emit(ops.CompareOp, operands, BOOL, a.lanes, predicate=predicate)
        op_type = _ARITHMETIC[name][column]
        assert op_type is not None
        return self.emit(op_type, operands, a.dtype, a.lanes)

    def loop(
        self,
        count: Value,
        body: Callable[[Value, Sequence[Value]], Sequence[Value]],
        carried: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """Runs ``carried = body(counter, carried)``, ``count`` times."""
        block = Block(arg_types=[i64, *(x.ssa.type for x in carried)])

        def fill() -> Sequence[Value]:
            counter, *inside = map(self.wrap, block.args, [I64, *(x.dtype for x in carried)])
            return [x.spread(y.lanes) for x, y in zip(body(counter, inside), inside, strict=True)]

        self._fill(block, self._scopes[-1].floor, fill)
        zero, one = (self.constant(n, I64).ssa for n in (0, 1))
        self.insert(op := scf.ForOp(zero, count.ssa, one, [x.ssa for x in carried], block))
        return [self.wrap(new, old.dtype) for new, old in zip(op.results, carried, strict=True)]

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
        *,
        is_unlikely: bool = False,
    ) -> Sequence[Value]:
        """Runs one side. Both must give values of the same types."""
        blocks = Block(), Block()
        results = self._fill(blocks[0], len(self._scopes), then)
        self._fill(blocks[1], len(self._scopes), otherwise)
        types = [x.ssa.type for x in results]
        op = scf.IfOp(condition.ssa, types, Region(blocks[0]), Region(blocks[1]))
        if is_unlikely:
            op.attributes[ops.UNLIKELY] = UnitAttr()
        self.insert(op)
        return [self.wrap(new, old.dtype) for new, old in zip(op.results, results, strict=True)]

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Builds in ``block``, which the caller ends and places. Only constants leave it."""
        self._scopes.append(_Scope(block, len(self._scopes)))
        yield
        self._leave()

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """Builds before every loop and branch that is open, so that any later code may use it."""
        scopes, self._scopes = self._scopes, self._scopes[:1]
        try:
            yield
        finally:
            self._scopes = scopes

    def aside(
        self, function: Callable[[Value], Value], x: SSAValue, dtype: DType
    ) -> tuple[list[Operation], Value]:
        """Builds ``function(x)`` for the caller to place. Constants go to the outermost block."""
        with self.inside(block := Block()):
            result = function(self.wrap(x, dtype))
        return [block.detach_op(op) for op in list(block.ops)], result

    def _fill(
        self, block: Block, floor: int, build: Callable[[], Sequence[Value]]
    ) -> Sequence[Value]:
        self._scopes.append(_Scope(block, floor))
        results = build()
        append_new(block, create_op(scf.YieldOp, [x.ssa for x in results], (), {}))
        self._leave()
        return results

    def _leave(self) -> None:
        for key in self._scopes.pop().keys:
            self._built.pop(key, None)
