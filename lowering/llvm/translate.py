"""Translates a ``simd.kernel`` into LLVM IR, operation by operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from xdsl.dialects import arith, math, scf, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import simd
from ...dialects.diagnostics import place_of
from ...dialects.simd.ops import lanes_of
from ...dialects.te.ops import IN_PLACE
from ...dialects.xdsl_workarounds import every_op
from ...errors import UnsupportedError
from ...runtime.kernel import INDEX_OUT_OF_RANGE
from ...runtime.target import Target
from .instructions import BFLOAT, I32, I64, POINTER, Instructions, element_type, llvm_type

_MULTIPLY_PAIRS = {
    128: ("x86.sse2.pmadd.wd", "sse2"),
    256: ("x86.avx2.pmadd.wd", "avx2"),
    512: ("x86.avx512.pmaddw.d.512", "avx512bw"),
}
"""By a vector's bits: the intrinsic, and the feature that it needs."""

_BINARY = {
    arith.AddfOp: "fadd",
    arith.SubfOp: "fsub",
    arith.MulfOp: "fmul",
    arith.DivfOp: "fdiv",
    arith.NegfOp: "fneg",
    simd.RemOp: "frem",
    arith.AddiOp: "add",
    arith.SubiOp: "sub",
    arith.MuliOp: "mul",
    arith.DivSIOp: "sdiv",
    arith.DivUIOp: "udiv",
    arith.RemSIOp: "srem",
    arith.RemUIOp: "urem",
    arith.AndIOp: "and_",
    arith.OrIOp: "or_",
    arith.XOrIOp: "xor",
    arith.ShLIOp: "shl",
    arith.ShRSIOp: "ashr",
    arith.ShRUIOp: "lshr",
    simd.SelectOp: "select",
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
    simd.MulAddOp: "fmuladd",
}
_LIBRARY = {
    math.ExpOp: "exp",
    math.LogOp: "log",
    math.TanhOp: "tanh",
    math.ErfOp: "erf",
    math.SinOp: "sin",
    math.CosOp: "cos",
    math.PowFOp: "pow",
}


def extents_of(kernel: simd.KernelOp) -> tuple[str, ...]:
    """The open dimensions that the kernel reads, in the order that it takes them."""
    ops = (op for op in every_op(kernel) if type(op) is simd.ExtentOp)
    return tuple(sorted({str(op.of_symbol.data) for op in ops}))


def add_kernel(module: ir.Module, kernel: simd.KernelOp, symbol: str, target: Target) -> None:
    """Defines ``symbol`` as ``runtime.kernel`` describes it: a loop that calls the task."""
    translator = _Translator(module, kernel, f"{symbol}.task", target)
    task, extents = translator.function, translator.extents
    entry = ir.Function(module, ir.FunctionType(I32, [POINTER] * 3 + [I64] * 2), symbol)
    entry.attributes.add("nounwind")
    buffers, sizes, scratch, first, last = entry.args
    b = Instructions(entry.append_basic_block())
    count = len(kernel.body.block.args) - 1
    arguments = [b.read(POINTER, buffers, I64(n)) for n in range(count)]
    arguments += [scratch, *(b.read(I64, sizes, I64(n)) for n in range(len(extents)))]

    def run(number: Any, _: Sequence[Any]) -> Sequence[Any]:
        status = b.call(task, [number, *arguments])
        with b.if_then(b.icmp_unsigned("!=", status, I32(0)), likely=False):
            b.ret(status)
        return []

    b.loop(first, last, I64(1), [], run)
    b.ret(I32(0))


class _Translator:
    def __init__(self, module: ir.Module, kernel: simd.KernelOp, name: str, target: Target) -> None:
        block, extents, self.target = kernel.body.block, extents_of(kernel), target
        types = [I64, *[POINTER] * len(block.args), *[I64] * len(extents)]
        self.function = ir.Function(module, ir.FunctionType(I32, types), name)
        self.function.linkage = "internal"
        self.function.attributes.add("nounwind")
        first_apart = len(block.args) if IN_PLACE in kernel.attributes else 1  # The scratch is.
        for argument in self.function.args[first_apart : len(block.args) + 1]:
            argument.add_attribute("noalias")
        self.values: dict[SSAValue, Any] = dict(zip(block.args, self.function.args, strict=False))
        self.scratch, *sizes = self.function.args[len(block.args) :]
        self.extents = dict(zip(extents, sizes, strict=True))
        self.b = Instructions(self.function.append_basic_block())
        self.block(block)
        self.b.ret(I32(0))

    def block(self, block: Block) -> list[Any]:
        """What the block yields."""
        for op in block.ops:
            operands = [self.values[operand] for operand in op.operands]
            if type(op) is scf.YieldOp:
                return operands
            if isinstance(results := self.operation(op, *operands), list):
                self.values.update(zip(op.results, results, strict=True))
            else:
                self.values.update(dict.fromkeys(op.results, results))
        return []

    def operation(self, op: Operation, *operands: Any) -> Any:
        kind, b = type(op), self.b
        if kind in _BINARY:
            return getattr(b, _BINARY[kind])(*operands)
        if kind in _INTRINSICS:
            return b.intrinsic(_INTRINSICS[kind], operands[0].type, operands, [operands[0].type])
        if kind in _LIBRARY:
            return b.library_call(_LIBRARY[kind], operands)
        if kind not in _RULES:
            raise UnsupportedError(f"{place_of(op)}: it has no translation to LLVM")
        return _RULES[kind](self, op, *operands)

    def constant(self, op: arith.ConstantOp) -> Any:
        if not isinstance(op.value, IntegerAttr | FloatAttr):
            raise UnsupportedError(f"{place_of(op)}: only a scalar constant can be translated")
        return llvm_type(op.result.type)(op.value.value.data)

    def for_loop(self, op: scf.ForOp, first: Any, end: Any, step: Any, *carried: Any) -> list[Any]:
        def body(counter: Any, values: Sequence[Any]) -> Sequence[Any]:
            self.values.update(zip(op.body.block.args, [counter, *values], strict=True))
            return self.block(op.body.block)

        return self.b.loop(first, end, step, carried, body)

    def branch(self, op: scf.IfOp, condition: Any) -> list[Any]:
        ends = []
        with self.b.if_else(condition) as sides:
            for side, region in zip(sides, op.regions, strict=True):
                with side:
                    ends.append((self.block(region.block) if region.blocks else [], self.b.block))
        return self.b.merge(ends)

    def check(self, op: simd.CheckOp, failed: Any, index: Any, extent: Any) -> None:
        b, is_vector = self.b, isinstance(failed.type, ir.VectorType)
        with b.if_then(b.any(failed) if is_vector else failed, likely=False):
            culprit = b.extract_element(index, b.first_set(failed)) if is_vector else index
            for n, value in enumerate((culprit, extent)):
                b.write(value, self.scratch, I64(n))
            b.ret(I32(INDEX_OUT_OF_RANGE))

    def dot_pairs(self, op: simd.DotPairsOp, a: Any, b: Any, total: Any) -> Any:
        bits, target = 32 * lanes_of(op.result.type), self.target
        if element_type(op.result.type) == I32:
            return self._dot_integer_pairs(a, b, total, bits)
        if not (target.has_bf16_dot and 128 <= bits <= 8 * target.vector_bytes):
            return self.b.dot_pairs_by_halves(a, b, total)
        is_arm = target.architecture == "aarch64"
        name = "aarch64.neon.bfdot.v4f32.v8bf16" if is_arm else f"x86.avx512bf16.dpbf16ps.{bits}"
        halves = ir.VectorType(BFLOAT, bits // 16)
        operands = [total, *(self.b.bitcast(x, halves) for x in (a, b))]
        return self.b.intrinsic(name, total.type, operands, [])

    def _dot_integer_pairs(self, a: Any, b: Any, total: Any, bits: int) -> Any:
        """Where there is VNNI, LLVM makes one instruction of the product and the sum."""
        name, feature = _MULTIPLY_PAIRS.get(bits, ("", ""))
        if self.target.architecture != "x86_64" or feature not in ("sse2", *self.target.features):
            return self.b.dot_integer_pairs_by_halves(a, b, total)
        halves = [self.b.bitcast(x, ir.VectorType(ir.IntType(16), bits // 16)) for x in (a, b)]
        products = self.b.intrinsic(name, total.type, halves, [])
        return self.b.arithmetic_fence(self.b.add(total, products))

    def extract(self, op: vector.ExtractOp, x: Any, *dynamic: Any) -> Any:
        position = dynamic[0] if dynamic else I32(op.static_position.get_values()[0])
        return self.b.extract_element(x, position)


def _result(op: Operation) -> Any:
    return llvm_type(op.results[0].type)


_RULES: dict[type, Callable[..., Any]] = {
    arith.ConstantOp: _Translator.constant,
    scf.ForOp: _Translator.for_loop,
    scf.IfOp: _Translator.branch,
    simd.CheckOp: _Translator.check,
    simd.DotPairsOp: _Translator.dot_pairs,
    vector.ExtractOp: _Translator.extract,
    vector.BroadcastOp: lambda t, op, x: t.b.splat(x, _result(op).count),
    vector.ShuffleOp: lambda t, op, x, y: t.b.shuffle(x, y, op.mask.get_values()),
    simd.ExtentOp: lambda t, op: t.extents[str(op.of_symbol.data)],
    simd.ScratchOp: lambda t, op, offset: t.b.address(ir.IntType(8), t.scratch, offset),
    simd.LanesOp: lambda t, op: _result(op)(list(range(_result(op).count))),
    simd.LoadOp: lambda t, op, *operands: t.b.read(_result(op), *operands),
    simd.StoreOp: lambda t, op, *operands: t.b.write(*operands),
    simd.PrefetchOp: lambda t, op, *at: t.b.prefetch(element_type(op.buffer.type), *at),
    simd.CompareOp: lambda t, op, x, y: t.b.compare(op.predicate.data, x, y),
    simd.AnyOp: lambda t, op, mask: t.b.any(mask),
    simd.ConvertOp: lambda t, op, x: t.b.convert(op.kind.data, x, _result(op)),
}
