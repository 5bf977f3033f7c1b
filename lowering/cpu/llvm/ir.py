"""Builds LLVM IR as the text that LLVM parses.

Each instruction is a line from the start. ``llvmlite.ir`` keeps an object for each, and takes half
as long as LLVM needs to compile them.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count


@dataclass(frozen=True, eq=False)
class Type:
    """Interned, so compared by identity."""

    text: str
    suffix: str
    """What stands for it in the name of an intrinsic."""
    bits: int
    """Of one element."""
    lanes: int = 0
    scalar: Type | None = None

    @property
    def element(self) -> Type:
        return self.scalar or self

    @property
    def is_integer(self) -> bool:
        return self.element.text[0] == "i"

    def of(self, element: Type) -> Type:
        """The same number of other elements."""
        return vector(element, self.lanes) if self.lanes else element


@cache
def integer(bits: int) -> Type:
    return Type(f"i{bits}", f"i{bits}", bits)


@cache
def vector(element: Type, lanes: int) -> Type:
    text = f"<{lanes} x {element.text}>"
    return Type(text, f"v{lanes}{element.suffix}", element.bits, lanes, element)


I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
HALF, BFLOAT = Type("half", "f16", 16), Type("bfloat", "bf16", 16)
FLOAT, DOUBLE = Type("float", "f32", 32), Type("double", "f64", 64)
POINTER, VOID = Type("ptr", "p0", 64), Type("void", "", 0)


class Value:
    """A register or a constant."""

    __slots__ = ("name", "type", "typed")

    def __init__(self, type: Type, name: str) -> None:
        self.type, self.name, self.typed = type, name, f"{type.text} {name}"

    @property
    def is_constant(self) -> bool:
        return self.name[0] != "%"


def constant(type: Type, number: float) -> Value:
    """In every lane, for a vector."""
    if type.scalar:
        return splat_constant(constant(type.scalar, number), type.lanes)
    if type.is_integer:
        return Value(type, str(number))
    if type is FLOAT:  # Written as the double that equals it.
        (number,) = struct.unpack("f", struct.pack("f", number))
    return Value(type, f"0x{struct.pack('>d', number).hex()}")


def splat_constant(x: Value, lanes: int) -> Value:
    return Value(vector(x.type, lanes), f"splat ({x.typed})")


@cache
def integers(element: Type, numbers: tuple[int, ...]) -> Value:
    if not any(numbers):
        return zeros(vector(element, len(numbers)))
    items = _listed(constant(element, number) for number in numbers)
    return Value(vector(element, len(numbers)), f"<{items}>")


@cache
def zeros(type: Type) -> Value:
    return Value(type, "zeroinitializer")


@cache
def poison(type: Type) -> Value:
    return Value(type, "poison")


def _listed(values: Iterable[Value]) -> str:
    return ", ".join([x.typed for x in values])


def _escaped(data: bytes) -> str:
    return re.sub(rb"[^\w.]", lambda match: b"\\%02X" % ord(match[0]), data).decode()


@cache
def _global(name: str) -> str:
    return f'@"{_escaped(name.encode())}"'


def address_of(name: str) -> Value:
    return Value(POINTER, _global(name))


@dataclass(eq=False)
class Block:
    name: str
    lines: list[str] = field(default_factory=list)
    phis: list[Phi] = field(default_factory=list)


@dataclass
class Phi:
    result: Value
    incoming: list[tuple[Value, Block]]

    def __str__(self) -> str:
        sources = ", ".join([f"[{x.name}, %{block.name}]" for x, block in self.incoming])
        return f"{self.result.name} = phi {self.result.type.text} {sources}"


class Module:
    def __init__(self, triple: str, data_layout: str) -> None:
        self.header = f'target triple = "{triple}"', f'target datalayout = "{data_layout}"'
        self.globals: dict[str, Function | str] = {}
        """By name: a definition, or the line of a declaration."""

    def string(self, text: str) -> Value:
        """The address of a constant string of C's."""
        name, data = f"string.{len(self.globals)}", text.encode() + b"\0"
        constant = f'private constant [{len(data)} x i8] c"{_escaped(data)}"'
        self.globals[name] = f"{_global(name)} = {constant}"
        return address_of(name)

    def __str__(self) -> str:
        return "\n".join([*self.header, *map(str, self.globals.values()), ""])


class Function:
    """A definition that never unwinds. Instructions go to the end of ``block``."""

    def __init__(
        self, module: Module, name: str, result: Type, types: Sequence[Type], linkage: str = ""
    ) -> None:
        self.module, self.name, self.result, self.linkage = module, name, result, linkage
        self._numbers = count()
        self.arguments = list(map(self._register, types))
        self.noalias: Sequence[Value] = ()
        self.blocks: list[Block] = []
        self.block = self.new_block()
        module.globals[name] = self

    def __str__(self) -> str:
        arguments = ", ".join(
            f"{x.type.text} noalias {x.name}" if x in self.noalias else x.typed
            for x in self.arguments
        )
        signature = f"{self.result.text} {_global(self.name)}({arguments})"
        lines = [f"define {self.linkage} {signature} nounwind {{"]
        for block in self.blocks:
            lines += (f"{block.name}:", *map(str, block.phis), *block.lines)
        return "\n".join([*lines, "}"])

    def _register(self, type: Type) -> Value:
        return Value(type, f"%v{next(self._numbers)}")

    def _emit(self, type: Type, instruction: str) -> Value:
        result = Value(type, f"%v{next(self._numbers)}")
        self.block.lines.append(f"{result.name} = {instruction}")
        return result

    def binary(self, opcode: str, x: Value, y: Value) -> Value:
        return self._emit(x.type, f"{opcode} {x.typed}, {y.name}")

    def fneg(self, x: Value) -> Value:
        return self._emit(x.type, f"fneg {x.typed}")

    def compare(self, predicate: str, x: Value, y: Value) -> Value:
        opcode = "icmp" if x.type.is_integer or x.type is POINTER else "fcmp"
        return self._emit(x.type.of(I1), f"{opcode} {predicate} {x.typed}, {y.name}")

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self._emit(x.type, f"select {condition.typed}, {x.typed}, {y.typed}")

    def cast(self, opcode: str, x: Value, type: Type) -> Value:
        return x if x.type is type else self._emit(type, f"{opcode} {x.typed} to {type.text}")

    def extract_element(self, x: Value, lane: Value) -> Value:
        return self._emit(x.type.element, f"extractelement {x.typed}, {lane.typed}")

    def insert_element(self, x: Value, element: Value, lane: Value) -> Value:
        return self._emit(x.type, f"insertelement {x.typed}, {element.typed}, {lane.typed}")

    def shuffle(self, x: Value, y: Value, picks: Sequence[int]) -> Value:
        type, mask = vector(x.type.element, len(picks)), integers(I32, tuple(picks))
        return self._emit(type, f"shufflevector {x.typed}, {y.typed}, {mask.typed}")

    def address(self, element: Type, base: Value, offset: Value) -> Value:
        instruction = f"getelementptr {element.text}, {base.typed}, {offset.typed}"
        return self._emit(offset.type.of(POINTER), instruction)

    def alloca(self, size: int, alignment: int = 8) -> Value:
        """In the first block, so that a loop does not grow the stack."""
        result = self._register(POINTER)
        self.blocks[0].lines.insert(0, f"{result.name} = alloca [{size} x i8], align {alignment}")
        return result

    def load(self, type: Type, pointer: Value, alignment: int) -> Value:
        return self._emit(type, f"load {type.text}, {pointer.typed}, align {alignment}")

    def store(self, x: Value, pointer: Value, alignment: int) -> None:
        self.block.lines.append(f"store {x.typed}, {pointer.typed}, align {alignment}")

    def call(self, name: str, result: Type, operands: Sequence[Value]) -> Value:
        """Declares the function, unless the module has it."""
        callee = f"{result.text} {_global(name)}"
        if name not in self.module.globals:
            types = ", ".join(x.type.text for x in operands)
            self.module.globals[name] = f"declare {callee}({types})"
        if result is not VOID:
            return self._emit(result, f"call {callee}({_listed(operands)})")
        self.block.lines.append(f"call {callee}({_listed(operands)})")
        return Value(VOID, "")

    def call_through(self, callee: Value, type: str, operands: Sequence[Value]) -> Value:
        """A call by address, of a function that gives an i32 and may take any operands."""
        return self._emit(I32, f"call {type} {callee.name}({_listed(operands)})")

    def new_block(self) -> Block:
        self.blocks.append(block := Block(f"b{len(self.blocks)}"))
        return block

    def merge(self, ends: Sequence[tuple[Sequence[Value], Block]]) -> list[Value]:
        """The values that arrive from each of several blocks."""
        columns = zip(*([(x, block) for x in values] for values, block in ends), strict=True)
        phis = [Phi(self._register(column[0][0].type), list(column)) for column in columns]
        self.block.phis += phis
        return [phi.result for phi in phis]

    def phis(self, types: Sequence[Type]) -> list[Value]:
        """Values that will arrive from blocks that are yet to be built."""
        self.block.phis += (phis := [Phi(self._register(type), []) for type in types])
        return [phi.result for phi in phis]

    def jump(self, target: Block) -> None:
        self.block.lines.append(f"br label %{target.name}")

    def branch(
        self, condition: Value, then: Block, otherwise: Block, *, is_unlikely: bool = False
    ) -> None:
        targets = f"label %{then.name}, label %{otherwise.name}"
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' * is_unlikely
        self.block.lines.append(f"br {condition.typed}, {targets}{weights}")

    @contextmanager
    def rarely(self, condition: Value) -> Iterator[None]:
        """What is built inside runs if ``condition`` holds, and must return."""
        then, after = self.new_block(), self.new_block()
        self.branch(condition, then, after, is_unlikely=True)
        self.block = then
        yield
        self.block = after

    def ret(self, x: Value) -> None:
        self.block.lines.append(f"ret {x.typed}")
