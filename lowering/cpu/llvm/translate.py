"""Translates a ``simd.kernel`` into LLVM IR, operation by operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.dialects import arith, math, scf, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ....core.targets.cpu import CpuTarget
from ....dialects import simd
from ....dialects.common.diagnostics import place_of
from ....dialects.common.scalar import FUNCTIONS
from ....dialects.common.xdsl_workarounds import every_op, operands_of, result_of
from ....dialects.simd.ops import MULTIPLY_ADDS
from ....dialects.te.ops import IN_PLACE
from ....errors import UnsupportedError
from ....runtime.kernel import INDEX_OUT_OF_RANGE
from . import ir
from .instructions import Instructions, llvm_type
from .ir import I8, I32, I64, POINTER, Type, Value, constant
from .multiply_add import multiply_add

_SUCCESS = constant(I32, 0)

_MULTIPLY_ADDS: dict[type, str] = {op: function for function, op in MULTIPLY_ADDS.items()}
_BINARY = {
    arith.AddfOp: "fadd",
    arith.SubfOp: "fsub",
    arith.MulfOp: "fmul",
    arith.DivfOp: "fdiv",
    simd.RemOp: "frem",
    arith.AddiOp: "add",
    arith.SubiOp: "sub",
    arith.MuliOp: "mul",
    arith.DivSIOp: "sdiv",
    arith.DivUIOp: "udiv",
    arith.RemSIOp: "srem",
    arith.RemUIOp: "urem",
    arith.AndIOp: "and",
    arith.OrIOp: "or",
    arith.XOrIOp: "xor",
    arith.ShLIOp: "shl",
    arith.ShRSIOp: "ashr",
    arith.ShRUIOp: "lshr",
}
_INTRINSICS = {
    arith.MinSIOp: "smin",
    arith.MaxSIOp: "smax",
    arith.MinUIOp: "umin",
    arith.MaxUIOp: "umax",
    math.AbsFOp: "fabs",
    math.SqrtOp: "sqrt",
    math.FloorOp: "floor",
    math.CeilOp: "ceil",
    math.RoundEvenOp: "rint",
    math.CopySignOp: "copysign",
    math.FmaOp: "fma",
}
_LIBRARY = {x.upstream: x.c_name for x in FUNCTIONS.values() if x.upstream and x.c_name}


def extents_of(kernel: simd.KernelOp) -> tuple[str, ...]:
    """The symbolic dimensions that the kernel reads, in the order that it takes them."""
    ops = (op for op in every_op(kernel) if type(op) is simd.ExtentOp)
    return tuple(sorted({str(op.of_symbol.data) for op in ops}))


def add_kernel(module: ir.Module, kernel: simd.KernelOp, symbol: str, target: CpuTarget) -> None:
    """Defines ``symbol`` as ``runtime.kernel`` describes it: a loop that calls the task."""
    task = f"{symbol}.task"
    extents = _Translator(module, kernel, task, target).extents
    b = Instructions(module, symbol, I32, [POINTER] * 3 + [I64] * 2)
    buffers, sizes, scratch, first, last = b.arguments
    count = len(kernel.body.block.args) - 1
    arguments = [b.read(POINTER, buffers, constant(I64, n)) for n in range(count)]
    arguments += [scratch, *(b.read(I64, sizes, constant(I64, n)) for n in range(len(extents)))]

    def run(number: Value, _: Sequence[Value]) -> Sequence[Value]:
        status = b.call(task, I32, [number, *arguments])
        with b.rarely(b.compare("ne", status, _SUCCESS)):
            b.ret(status)
        return []

    b.loop(first, last, constant(I64, 1), [], run)
    b.ret(_SUCCESS)


class _Translator:
    def __init__(
        self, module: ir.Module, kernel: simd.KernelOp, name: str, target: CpuTarget
    ) -> None:
        block, extents, self.target = kernel.body.block, extents_of(kernel), target
        types = [I64, *[POINTER] * len(block.args), *[I64] * len(extents)]
        self.b = Instructions(module, name, I32, types, "internal")
        arguments = self.b.arguments
        first_apart = len(block.args) if IN_PLACE in kernel.attributes else 1  # The scratch is.
        self.b.noalias = arguments[first_apart : len(block.args) + 1]
        self.values: dict[SSAValue, Value] = dict(zip(block.args, arguments, strict=False))
        self.scratch, *sizes = arguments[len(block.args) :]
        self.extents = dict(zip(extents, sizes, strict=True))
        self._types: dict[int, Type] = {}
        self.block(block)
        self.b.ret(_SUCCESS)

    def type(self, type: Attribute) -> Type:
        """Looked up by identity, since hashing an attribute visits all its parameters."""
        return self._types.get(id(type)) or self._types.setdefault(id(type), llvm_type(type))

    def result(self, op: Operation) -> Type:
        return self.type(result_of(op).type)

    def block(self, block: Block) -> list[Value]:
        """What the block yields."""
        values = self.values
        for op in block.ops:
            operands = [values[operand] for operand in operands_of(op)]
            if type(op) is scf.YieldOp:
                return operands
            if isinstance(results := self.operation(op, *operands), Value):
                values[result_of(op)] = results
            elif results:
                values.update(zip(op.results, results, strict=True))
        return []

    def operation(self, op: Operation, *operands: Value) -> Value | list[Value] | None:
        kind, b = type(op), self.b
        if kind in _RULES:
            return _RULES[kind](self, op, *operands)
        if kind in _MULTIPLY_ADDS:
            return multiply_add(b, self.target, _MULTIPLY_ADDS[kind], *operands)
        if kind in _BINARY:
            return b.binary(_BINARY[kind], *operands)
        if kind in _INTRINSICS:
            return b.intrinsic(_INTRINSICS[kind], operands[0].type, operands, operands[0].type)
        if kind in _LIBRARY:
            return b.library_call(_LIBRARY[kind], operands)
        raise UnsupportedError(f"{place_of(op)}: it has no translation to LLVM")

    def constant(self, op: arith.ConstantOp) -> Value:
        if not isinstance(value := op.value, IntegerAttr | FloatAttr):
            raise UnsupportedError(f"{place_of(op)}: only a scalar constant can be translated")
        return constant(self.result(op), value.value.data)

    def for_loop(
        self, op: scf.ForOp, first: Value, end: Value, step: Value, *carried: Value
    ) -> list[Value]:
        def body(counter: Value, values: Sequence[Value]) -> Sequence[Value]:
            self.values.update(zip(op.body.block.args, [counter, *values], strict=True))
            return self.block(op.body.block)

        return self.b.loop(first, end, step, carried, body)

    def branch(self, op: scf.IfOp, condition: Value) -> list[Value]:
        def side(region: Region) -> list[Value]:
            return self.block(region.block) if region.blocks else []

        return self.b.if_else(condition, *(partial(side, region) for region in op.regions))

    def check(self, op: simd.CheckOp, failed: Value, index: Value, extent: Value) -> None:
        b, is_vector = self.b, failed.type.lanes
        with b.rarely(b.any(failed) if is_vector else failed):
            culprit = b.extract_element(index, b.first_set(failed)) if is_vector else index
            for n, value in enumerate((culprit, extent)):
                b.write(value, self.scratch, constant(I64, n))
            b.ret(constant(I32, INDEX_OUT_OF_RANGE))

    def extract(self, op: vector.ExtractOp, x: Value, *dynamic: Value) -> Value:
        position = dynamic[0] if dynamic else constant(I32, op.static_position.get_values()[0])
        return self.b.extract_element(x, position)

    def lanes(self, op: simd.LanesOp) -> Value:
        type = self.result(op)
        return ir.integers(type.element, tuple(range(type.lanes)))


_RULES: dict[type, Callable[..., Any]] = {
    arith.ConstantOp: _Translator.constant,
    arith.NegfOp: lambda t, op, x: t.b.fneg(x),
    scf.ForOp: _Translator.for_loop,
    scf.IfOp: _Translator.branch,
    simd.CallOp: lambda t, op, *operands: t.b.library_call(op.callee.data, operands),
    simd.CheckOp: _Translator.check,
    simd.LanesOp: _Translator.lanes,
    vector.ExtractOp: _Translator.extract,
    vector.BroadcastOp: lambda t, op, x: t.b.splat(x, t.result(op).lanes),
    vector.ShuffleOp: lambda t, op, x, y: t.b.shuffle(x, y, op.mask.get_values()),
    simd.ExtentOp: lambda t, op: t.extents[str(op.of_symbol.data)],
    simd.ScratchOp: lambda t, op, offset: t.b.address(I8, t.scratch, offset),
    simd.LoadOp: lambda t, op, *operands: t.b.read(t.result(op), *operands),
    simd.StoreOp: lambda t, op, *operands: t.b.write(*operands),
    simd.PrefetchOp: lambda t, op, *at: t.b.prefetch(t.type(op.buffer.type), *at),
    simd.CompareOp: lambda t, op, x, y: t.b.compare(op.predicate.data, x, y),
    simd.SelectOp: lambda t, op, *operands: t.b.select(*operands),
    simd.AnyOp: lambda t, op, mask: t.b.any(mask),
    simd.ConvertOp: lambda t, op, x: t.b.convert(op.kind.data, x, t.result(op)),
}
