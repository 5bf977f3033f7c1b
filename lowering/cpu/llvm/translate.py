"""Translates a ``simd.kernel`` into LLVM IR, operation by operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from xdsl.dialects import arith, cf, math, scf, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ....core.targets.cpu import CpuTarget
from ....dialects import simd
from ....dialects.common.diagnostics import place_of
from ....dialects.common.xdsl_workarounds import every_op, operands_of, result_of
from ....dialects.nn.regions import captured
from ....dialects.simd.ops import LIBRARY, MULTIPLY_ADDS, UNLIKELY
from ....dialects.te.ops import IN_PLACE
from ....errors import UnsupportedError
from ....runtime.kernel import CHECK_FAILED, INDEX_OUT_OF_RANGE
from . import heap, ir
from .instructions import Instructions, element_type, llvm_type
from .ir import I8, I32, I64, POINTER, VOID, Type, Value, constant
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
    arith.MinimumfOp: "minimum",
    arith.MaximumfOp: "maximum",
    arith.MinnumfOp: "minimumnum",
    arith.MaxnumfOp: "maximumnum",
    math.CtPopOp: "ctpop",
    math.TruncOp: "trunc",
    math.AbsFOp: "fabs",
    math.SqrtOp: "sqrt",
    math.FloorOp: "floor",
    math.CeilOp: "ceil",
    math.RoundEvenOp: "rint",
    math.CopySignOp: "copysign",
    math.FmaOp: "fma",
}
_YIELDS = frozenset([scf.YieldOp, scf.ConditionOp, simd.ReturnOp])
_ALLOCATIONS = simd.AllocOp | simd.AllocaOp


def extents_of(kernel: simd.KernelOp) -> tuple[str, ...]:
    """The symbolic dimensions that the kernel reads, in the order that it takes them."""
    ops = (op for op in every_op(kernel) if type(op) is simd.ExtentOp)
    return tuple(sorted({str(op.of_symbol.data) for op in ops}))


def forks(kernel: simd.KernelOp) -> bool:
    return any(type(op) is simd.ParallelOp for op in every_op(kernel))


def add_kernel(module: ir.Module, kernel: simd.KernelOp, symbol: str, target: CpuTarget) -> None:
    """Defines ``symbol`` as ``runtime.kernel`` describes it."""
    kinds = set(map(type, every_op(kernel)))
    unit = _Unit(module, symbol, target, extents_of(kernel), simd.AllocOp in kinds)
    task, *buffers = kernel.body.block.args
    if unit.has_heap:
        heap.define_heap(module)
    for function in kernel.body.block.ops:
        if isinstance(function, simd.FuncOp):
            unit.declare(function)
    body = _Translator(unit, f"{symbol}.task", [task, *buffers], simd.ParallelOp in kinds)
    if IN_PLACE not in kernel.attributes:
        body.b.noalias = [*body.b.noalias, *map(body.values.__getitem__, buffers)]
    body.run(kernel.body.block)

    def arguments(b: Instructions) -> list[Value]:
        addresses, sizes, scratch, _, _, *forker = b.arguments
        given = [b.read(POINTER, addresses, constant(I64, n)) for n in range(len(buffers))]
        extents = (b.read(I64, sizes, constant(I64, n)) for n in range(len(unit.extents)))
        return [*given, scratch, *extents, *forker]

    unit.add_entry(symbol, body, arguments)


@dataclass
class _Unit:
    """What the functions of one kernel share."""

    module: ir.Module
    symbol: str
    target: CpuTarget
    extents: Sequence[str]
    has_heap: bool
    functions: dict[str, _Translator] = field(default_factory=dict)

    def declare(self, function: simd.FuncOp) -> None:
        """Its results go where a last argument points."""
        name, block = function.sym_name.data, function.body.block
        self.functions[name] = _Translator(self, f"{self.symbol}.{name}", block.args, extra=1)

    def add_entry(
        self, name: str, task: _Translator, arguments: Callable[[Instructions], list[Value]]
    ) -> None:
        """Defines a function with a kernel's signature: a loop that calls ``task``."""
        types = [POINTER] * 3 + [I64] * 2 + [POINTER] * (task.forker is not None)
        b = Instructions(self.module, name, I32, types, "" if name == self.symbol else "internal")
        given = arguments(b)
        if self.has_heap:
            given.append(b.alloca(8))
            b.store(ir.zeros(POINTER), given[-1], 8)

        def run(number: Value, _: Sequence[Value]) -> Sequence[Value]:
            status = b.call(task.b.name, I32, [number, *given])
            if self.has_heap:
                b.call(heap.FREE_ALL, VOID, given[-1:])
            _return_failure(b, status)
            return []

        b.loop(b.arguments[3], b.arguments[4], constant(I64, 1), [], run)
        b.ret(_SUCCESS)


def _return_failure(b: Instructions, status: Value) -> None:
    with b.rarely(b.compare("ne", status, _SUCCESS)):
        b.ret(status)


class _Translator:
    """Makes a function of ``inputs``, the scratch and the extents, which gives a status."""

    def __init__(
        self,
        unit: _Unit,
        name: str,
        inputs: Sequence[SSAValue],
        forks: bool = False,
        extra: int = 0,
    ) -> None:
        self.unit, self._types = unit, dict[int, Type]()
        pointers = forks + unit.has_heap + extra
        types = [self.type(x.type) for x in inputs]
        types += [POINTER, *[I64] * len(unit.extents), *[POINTER] * pointers]
        self.b = Instructions(unit.module, name, I32, types, "internal")
        arguments = iter(self.b.arguments)
        self.values: dict[SSAValue, Value] = {x: next(arguments) for x in inputs}
        self.scratch = next(arguments)
        self.extents = {extent: next(arguments) for extent in unit.extents}
        self.forker = next(arguments) if forks else None
        self.heap = [next(arguments)] if unit.has_heap else []
        self.b.noalias = [self.scratch]
        self.starts: dict[Block, ir.Block] = {}

    def run(self, block: Block) -> None:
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
            if type(op) in _YIELDS:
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
            return multiply_add(b, self.unit.target, _MULTIPLY_ADDS[kind], *operands)
        if kind in _BINARY:
            return b.binary(_BINARY[kind], *operands)
        if kind in _INTRINSICS:
            return b.intrinsic(_INTRINSICS[kind], operands[0].type, operands, operands[0].type)
        if op.name in LIBRARY:
            return b.library_call(LIBRARY[op.name], operands)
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

        sides = (partial(side, region) for region in op.regions)
        return self.b.if_else(condition, *sides, is_unlikely=UNLIKELY in op.attributes)

    def check(self, op: simd.CheckOp, failed: Value, index: Value, extent: Value) -> None:
        b, is_vector = self.b, failed.type.lanes
        with b.rarely(b.any(failed) if is_vector else failed):
            culprit = b.extract_element(index, b.first_set(failed)) if is_vector else index
            for n, value in enumerate((culprit, extent)):
                b.write(value, self.scratch, constant(I64, n))
            b.ret(constant(I32, INDEX_OUT_OF_RANGE))

    def assertion(self, op: simd.AssertOp, failed: Value, *shown: Value) -> None:
        b = self.b
        with b.rarely(b.any(failed) if failed.type.lanes else failed):
            for n, x in enumerate(shown):
                x = b.extract_element(x, b.first_set(failed)) if x.type.lanes else x
                b.write(x, self.scratch, constant(I64, n))
            b.write(b.module.string(op.message.data), self.scratch, constant(I64, 2))
            b.ret(constant(I32, CHECK_FAILED))

    def while_loop(self, op: scf.WhileOp, *carried: Value) -> list[Value]:
        return self.b.while_loop(carried, *(partial(self.region, x) for x in op.regions))

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        """What it yields. Each of its blocks must follow those that dominate it."""
        b, (entry, *others) = self.b, region.blocks
        self.values.update(zip(entry.args, arguments, strict=True))
        if not others:
            return self.block(entry)
        self.starts |= {block: b.new_block() for block in others}
        here, ends = b.block, list[tuple[Sequence[Value], ir.Block]]()
        for block in others:
            b.block = self.starts[block]
            phis = b.phis([self.type(x.type) for x in block.args])
            self.values.update(zip(block.args, phis, strict=True))
        after = b.new_block()
        for block in region.blocks:
            b.block = self.starts.get(block, here)
            results = self.block(block)
            if type(block.last_op) in _YIELDS:
                ends.append((results, b.block))
                b.jump(after)
        b.block = after
        return b.merge(ends)

    def jump(self, successor: Block, arguments: Sequence[SSAValue]) -> None:
        for phi, x in zip(self.starts[successor].phis, arguments, strict=True):
            phi.incoming.append((self.values[x], self.b.block))
        self.b.jump(self.starts[successor])

    def conditional_jump(self, op: cf.ConditionalBranchOp, condition: Value, *_: Value) -> None:
        """Each edge has a block, since both may lead to one place with different values."""
        self.b.branch(condition, *(edges := (self.b.new_block(), self.b.new_block())))
        sides = op.then_arguments, op.else_arguments
        for self.b.block, successor, arguments in zip(edges, op.successors, sides, strict=True):
            self.jump(successor, arguments)

    def allocate(self, op: simd.AllocOp, size: Value) -> list[Value]:
        memory = self.b.call(heap.ALLOCATE, POINTER, [*self.heap, size])
        return [memory, self.b.compare("ne", memory, ir.zeros(POINTER))]

    def free(self, op: simd.FreeOp, memory: Value) -> None:
        if self.heap:
            self.b.call(heap.FREE, VOID, [*self.heap, memory])

    def print(self, op: simd.PrintOp, *values: Value) -> None:
        b = self.b
        b.module.globals["printf"] = "declare i32 @printf(ptr, ...)"
        operands = [b.module.string(op.format.data), *values]
        b.call_through(ir.address_of("printf"), "i32 (ptr, ...)", operands)
        b.call("fflush", I32, [ir.zeros(POINTER)])

    def parallel(self, op: simd.ParallelOp, tasks: Value) -> None:
        """Outlines the region, and hands it what it uses from outside in a closure."""
        b, unit, block = self.b, self.unit, op.body.block
        name = f"{unit.symbol}.parallel{len(unit.module.globals)}"
        used = {x: self.values[x] for x in captured(op)}
        inputs = [x for x, value in used.items() if not value.is_constant]
        body = _Translator(unit, f"{name}.task", [*block.args, *inputs])
        body.values = used | body.values
        memrefs = [x for x in inputs if used[x].type is POINTER]
        if all(used[x] in b.noalias or isinstance(x.owner, _ALLOCATIONS) for x in memrefs):
            body.b.noalias = [body.scratch, *map(body.values.__getitem__, memrefs)]
        body.run(block)
        given = [*map(used.__getitem__, inputs), *self.extents.values()]

        def arguments(entry: Instructions) -> list[Value]:
            _, closure, scratch, *_ = entry.arguments
            values = entry.unpack([x.type for x in given], closure)
            return [*values[: len(inputs)], scratch, *values[len(inputs) :]]

        unit.add_entry(name, body, arguments)
        b.pack(given, closure := b.record([x.type for x in given]))
        forker = self.forker or ir.zeros(POINTER)

        def forked() -> list[Value]:
            operands = [forker, ir.address_of(name), closure, tasks, self.scratch]
            return [b.call_through(b.load(POINTER, forker, 8), "i32", operands)]

        def alone() -> list[Value]:
            return [b.call(name, I32, [closure, closure, self.scratch, constant(I64, 0), tasks])]

        can_fork = b.compare("ne", forker, ir.zeros(POINTER))
        is_worth_it = b.binary("and", can_fork, b.compare("sgt", tasks, constant(I64, 1)))
        _return_failure(b, *b.if_else(is_worth_it, forked, alone))

    def function(self, op: simd.FuncOp) -> None:
        inside = self.unit.functions[op.sym_name.data]
        inside.b.pack(inside.block(op.body.block), inside.b.arguments[-1])
        inside.b.ret(_SUCCESS)

    def invoke(self, op: simd.InvokeOp, *operands: Value) -> list[Value]:
        b, types = self.b, list(map(self.type, op.result_types))
        context = [self.scratch, *self.extents.values(), *self.heap, results := b.record(types)]
        callee = self.unit.functions[op.callee.data].b.name
        _return_failure(b, b.call(callee, I32, [*operands, *context]))
        return b.unpack(types, results)

    def insert(self, op: vector.InsertOp, element: Value, x: Value) -> Value:
        return self.b.insert_element(x, element, constant(I32, op.static_position.get_values()[0]))

    def count_zeros(self, op: Operation, x: Value) -> Value:
        name = op.name.removeprefix("math.")
        return self.b.intrinsic(name, x.type, [x, constant(ir.I1, 0)], x.type)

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
    scf.WhileOp: _Translator.while_loop,
    scf.ExecuteRegionOp: lambda t, op: t.region(op.regions[0]),
    cf.BranchOp: lambda t, op, *_: t.jump(op.successor, op.arguments),
    cf.ConditionalBranchOp: _Translator.conditional_jump,
    math.CountLeadingZerosOp: _Translator.count_zeros,
    math.CountTrailingZerosOp: _Translator.count_zeros,
    simd.AllocaOp: lambda t, op: t.b.alloca(op.size.int, 64),
    simd.AllocOp: _Translator.allocate,
    simd.FreeOp: _Translator.free,
    simd.AssertOp: _Translator.assertion,
    simd.PrintOp: _Translator.print,
    simd.ParallelOp: _Translator.parallel,
    simd.FuncOp: _Translator.function,
    simd.InvokeOp: _Translator.invoke,
    vector.InsertOp: _Translator.insert,
    simd.CallOp: lambda t, op, *operands: t.b.library_call(op.callee.data, operands),
    simd.LdexpOp: lambda t, op, x, n: t.b.intrinsic("ldexp", x.type, [x, n], x.type, n.type),
    simd.CheckOp: _Translator.check,
    simd.LanesOp: _Translator.lanes,
    vector.ExtractOp: _Translator.extract,
    vector.BroadcastOp: lambda t, op, x: t.b.splat(x, t.result(op).lanes),
    vector.ShuffleOp: lambda t, op, x, y: t.b.shuffle(x, y, op.mask.get_values()),
    simd.ExtentOp: lambda t, op: t.extents[str(op.of_symbol.data)],
    simd.ScratchOp: lambda t, op, offset: t.b.address(I8, t.scratch, offset),
    simd.LoadOp: lambda t, op, *operands: t.b.read(t.result(op), *operands),
    simd.StoreOp: lambda t, op, *operands: t.b.write(*operands),
    simd.PrefetchOp: lambda t, op, *at: t.b.prefetch(element_type(op.buffer.type), *at),
    simd.CompareOp: lambda t, op, x, y: t.b.compare(op.predicate.data, x, y),
    simd.SelectOp: lambda t, op, *operands: t.b.select(*operands),
    simd.AnyOp: lambda t, op, mask: t.b.any(mask),
    simd.ConvertOp: lambda t, op, x: t.b.convert(op.kind.data, x, t.result(op)),
}
