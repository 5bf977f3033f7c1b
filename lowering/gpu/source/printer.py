"""A ``simt.kernel`` as a function."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, MemRefType, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ....core.dtypes import I64
from ....core.index import Index, free_names
from ....dialects import nn, simt
from ....dialects.common.diagnostics import place_of
from ....dialects.common.syntax import IndexAttr
from ....dialects.common.types import dtype_of
from ....dialects.simt.ops import PRIVATE, SHARED, UNROLL, WIDEST_ACCESS, element_of, space_of
from ....dialects.te.ops import IN_PLACE, is_variable
from ....errors import UnsupportedError
from ....runtime.gpu_kernel import failure_code
from .expressions import Expressions, bare
from .language import Language

LONGEST_INLINED = 60
"""Characters. A longer expression gets a name, even if it is used only once."""


@dataclass(frozen=True)
class Function:
    text: str
    extents: tuple[str, ...]
    dynamic_shared_bytes: Index


def print_function(kernel: simt.KernelOp, name: str, language: Language) -> Function:
    return (language.printer or Printer)(language).function(kernel, name)


def print_source(functions: Sequence[Function], language: Language) -> str:
    """The functions, after the helpers that they need."""
    parts = [function.text for function in functions]
    words = set(re.findall(r"\w+", "".join(parts)))
    for name, definition in reversed(list(language.helpers.items())):
        if name in words:
            parts.insert(0, definition + "\n")
            words.update(re.findall(r"\w+", definition))
    return "\n".join(filter(None, [language.preamble, *parts]))


def extents_of(kernel: simt.KernelOp) -> tuple[str, ...]:
    indices = [op.value.data for op in kernel.walk() if isinstance(op, simt.IndexOp)]
    indices += (op.offset.data for op in kernel.body.block.ops if isinstance(op, simt.SharedOp))
    return tuple(sorted(x for x in free_names(*indices) if not is_variable(x)))


def shared_offsets(kernel: simt.KernelOp, narrowest: int = 1) -> tuple[dict[SSAValue, int], int]:
    """The byte at which each shared array starts, and the last one ends.

    An element takes at least ``narrowest`` bytes.
    """
    offsets, end = dict[SSAValue, int](), 0
    for op in kernel.body.block.ops:
        if isinstance(op, simt.AllocOp) and space_of(op.result) == SHARED:
            offsets[op.result] = end
            size = op.size * max(element_of(op.result).itemsize, narrowest)
            end += -(-size // WIDEST_ACCESS) * WIDEST_ACCESS
    return offsets, end


def is_written(array: SSAValue) -> bool:
    """A pointer that crosses a branch may be."""
    return any(
        is_written(op.result)
        if isinstance(op := use.operation, simt.PointerOp)
        else isinstance(op, simt.StoreOp) or op.dialect_name() == "scf"
        for use in array.uses
    )


class Printer:
    def __init__(self, language: Language) -> None:
        self.language, self.syntax = language, language.syntax
        self.expressions = Expressions(language)
        self.lines: list[str] = []
        self.depth = 0
        self.texts: dict[SSAValue, str] = {}
        self.counts = Counter[str]()
        self.arena: dict[SSAValue, int] = {}

    def function(self, kernel: simt.KernelOp, name: str) -> Function:
        extents, extent_type = extents_of(kernel), self.language.types[self.language.extent_type]
        parameters = [
            *(self.parameter(x, IN_PLACE in kernel.attributes) for x in kernel.body.block.args),
            self.syntax["status"],
            *(f"{extent_type} {extent_name(extent)}" for extent in extents),
        ]
        head = self.syntax["kernel"].format(
            threads=kernel.threads.int,
            name=name,
            parameters=",".join(f"\n    {parameter}" for parameter in parameters),
        )
        offsets, size = shared_offsets(kernel)
        dynamic = kernel.shared_bytes.data if kernel.shared_bytes else 0
        if size > self.language.static_shared_bytes:
            self.arena, dynamic = offsets, size
        with self.braces(head):
            if dynamic:
                self.line(self.syntax["arena"])
            self.block(kernel.body.block)
        return Function("\n".join(self.lines) + "\n", extents, dynamic)

    def parameter(self, array: SSAValue, may_alias: bool) -> str:
        role, name = self.name_parameter(array)
        apart = "" if may_alias else self.syntax["apart"]
        element = self.language.types[element_of(array)]
        return self.syntax[role].format(T=element, apart=apart, name=name)

    def name_parameter(self, array: SSAValue) -> tuple[str, str]:
        """Its role and its name."""
        self.texts[array] = self.fresh(role := "output" if is_written(array) else "input")
        return role, self.texts[array]

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def fresh(self, hint: str | None) -> str:
        """Every name ends in a number, which keeps it apart from the language's own."""
        stem = hint if hint and re.fullmatch(r"[a-z][a-z_]*", hint) else "t"
        self.counts[stem] += 1
        return f"{stem}_{self.counts[stem] - 1}"

    def type_of(self, value: SSAValue) -> str:
        if isinstance(value.type, MemRefType):
            return self.syntax["pointer"].format(T=self.language.types[element_of(value)])
        return self.language.types[dtype_of(value)]

    def define(self, results: Sequence[SSAValue], text: str) -> None:
        name, type = self.fresh(results[0].name_hint), self.type_of(results[0])
        if len(results) > 1:
            type = self.syntax["pack"].format(T=type, count=len(results))
        self.line(f"const {type} {name} = {bare(text)};")
        for number, value in enumerate(results):
            is_packed = len(results) > 1
            self.texts[value] = self.syntax["packed"].format(name, number) if is_packed else name

    def pure(self, value: SSAValue, text: str) -> None:
        user = value.get_user_of_unique_use()
        is_near = user is not None and user.parent_block() is value.owner.parent
        if is_near and len(text) <= LONGEST_INLINED and not value.name_hint:
            self.texts[value] = text
        else:
            self.define([value], text)

    def block(self, block: Block, targets: Sequence[SSAValue] = ()) -> None:
        """Prints its operations, and assigns what it yields to the variables of ``targets``."""
        for op in block.ops:
            if isinstance(op, scf.YieldOp):
                self.assign(targets, [self.texts[x] for x in op.operands], op)
            elif isinstance(op, scf.ConditionOp):
                self.assign(targets, [self.texts[x] for x in op.args], op)
                self.line(f"if (!{self.texts[op.condition]}) break;")
            else:
                self.operation(op, [self.texts[x] for x in op.operands])

    def assign(self, targets: Sequence[SSAValue], values: Sequence[str], op: Operation) -> None:
        if isinstance(op.parent_op(), scf.ForOp) and len(targets) > 1:  # All change at once.
            names = [self.fresh("next") for _ in targets]
            for target, name, value in zip(targets, names, values, strict=True):
                self.line(f"const {self.type_of(target)} {name} = {bare(value)};")
            values = names
        for target, value in zip(targets, values, strict=True):
            self.line(f"{self.texts[target]} = {bare(value)};")

    def operation(self, op: Operation, operands: list[str]) -> None:
        expressions = self.expressions
        match op:
            case nn.ConstantOp():
                self.texts[op.result] = expressions.literal(op.value.data.read())
            case nn.CastOp():
                self.pure(
                    op.result, expressions.cast(operands[0], dtype_of(op.inputs[0]), op.dtype)
                )
            case nn.BitcastOp():
                self.pure(op.result, expressions.bitcast(operands[0], dtype_of(op.input), op.dtype))
            case nn.ElementwiseOp() if op.function_name in self.language.functions:
                dtype = dtype_of(op.inputs[-1])
                self.pure(
                    op.result, expressions.function(op.function_name, operands, dtype, op.dtype)
                )
            case simt.MathOp() if (name := f"math.{op.function.data}") in self.language.functions:
                dtype = dtype_of(op.result)
                self.pure(op.result, expressions.function(name, operands, dtype, dtype))
            case simt.IndexOp():
                self.pure(op.result, self.index(op))
            case simt.SharedOp() if "in_arena" in self.syntax:
                name = self.texts[op.result] = self.fresh(op.result.name_hint)
                element = self.language.types[element_of(op.result)]
                offset = (
                    expressions.index(op.offset.data, I64, extent_name) if op.offset.data else 0
                )
                self.line(self.syntax["in_arena"].format(T=element, name=name, offset=offset))
            case simt.ReportOp(message=StringAttr(data=message)) if "failure" in self.syntax:
                code = expressions.literal(np.array(failure_code(message), I64))
                self.line(self.syntax["failure"].format(code, *map(bare, operands)))
            case simt.AllocOp():
                self.allocate(op)
            case simt.LoadOp() | simt.StoreOp():
                self.access(op, *map(bare, operands))
            case scf.ForOp():
                self.loop(op)
            case scf.WhileOp():
                self.repeat(op)
            case scf.IfOp():
                self.branch(op)
            case _ if op.name in self.syntax:
                self.builtin(op, list(map(bare, operands)))
            case _:
                raise UnsupportedError(
                    f"{place_of(op)}: {self.language.name} has no such operation"
                )

    def index(self, op: simt.IndexOp) -> str:
        dtype = dtype_of(op.result)

        def name(text: str) -> str:
            if not is_variable(text):
                return self.expressions.cast(extent_name(text), self.language.extent_type, dtype)
            value = op.variables[int(text[1:])]
            return self.expressions.cast(self.texts[value], dtype_of(value), dtype)

        if isinstance(op.value.data, int):
            return self.expressions.literal(np.array(op.value.data, dtype))
        return self.expressions.index(op.value.data, dtype, name)

    def allocate(self, op: simt.AllocOp) -> None:
        array = op.result
        name = self.texts[array] = self.fresh(array.name_hint)
        form = (
            "in_arena" if array in self.arena else PRIVATE if space_of(array) == PRIVATE else SHARED
        )
        element, offset = self.language.types[element_of(array)], self.arena.get(array)
        self.line(self.syntax[form].format(T=element, name=name, size=op.size, offset=offset))

    def access(self, op: simt.LoadOp | simt.StoreOp, array: str, offset: str, *values: str) -> None:
        pack = self.syntax["pack"].format(T=self.type_of(op.values[0]), count=len(op.values))
        parts = {"P": pack, "array": array, "offset": offset, "values": ", ".join(values)}
        is_packed = len(op.values) > 1
        if isinstance(op, simt.StoreOp):
            template = self.syntax["store_pack"] if is_packed else "{array}[{offset}] = {values};"
            self.line(template.format(**parts))
        else:
            template = self.syntax["load_pack"] if is_packed else "{array}[{offset}]"
            self.define(op.values, template.format(**parts))

    def builtin(self, op: Operation, operands: Sequence[str]) -> None:
        named = {
            k: v.data for k, v in op.properties.items() if isinstance(v, IndexAttr | StringAttr)
        }
        type = self.type_of(op.results[0]) if op.results else ""
        text = self.syntax[op.name].format(*operands, operands=", ".join(operands), T=type, **named)
        if op.results:
            self.define(op.results, text)
        else:
            self.line(f"{text};")

    def loop(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        for inside, initial, result in zip(carried, op.iter_args, op.results, strict=True):
            name = self.texts[inside] = self.texts[result] = self.fresh("total")
            self.line(f"{self.type_of(result)} {name} = {bare(self.texts[initial])};")
        if isinstance(unroll := op.attributes.get(UNROLL), IntegerAttr):
            self.unroll(unroll.value.data)
        name = self.texts[counter] = self.fresh(counter.name_hint)
        start, stop, step = (self.texts[x] for x in op.operands[:3])
        head = f"for ({self.type_of(counter)} {name} = {start}; {name} < {stop}; {name} += {step})"
        with self.braces(head):
            self.block(op.body.block, op.results)

    def repeat(self, op: scf.WhileOp) -> None:
        before, after = op.before_region.block, op.after_region.block
        for inside, initial in zip(before.args, op.operands, strict=True):
            name = self.texts[inside] = self.fresh("state")
            self.line(f"{self.type_of(inside)} {name} = {bare(self.texts[initial])};")
        for inside, result in zip(after.args, op.results, strict=True):
            name = self.texts[inside] = self.texts[result] = self.fresh("passed")
            self.line(f"{self.type_of(result)} {name};")
        with self.braces("while (true)"):
            self.block(before, op.results)
            self.block(after, before.args)

    def unroll(self, count: int) -> None:
        self.line(self.syntax["unroll"].format(count=count or "").rstrip())

    def branch(self, op: scf.IfOp) -> None:
        for result in op.results:
            self.texts[result] = self.fresh(result.name_hint)
            self.line(f"{self.type_of(result)} {self.texts[result]};")
        with self.braces(f"if ({bare(self.texts[op.cond])})"):
            self.block(op.true_region.block, op.results)
        if op.false_region.blocks:
            self.lines.pop()
            with self.braces("} else"):
                self.block(op.false_region.block, op.results)


def extent_name(extent: str) -> str:
    return f"{extent}_extent"
