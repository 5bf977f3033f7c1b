"""Prints a function of loops over memrefs as the C that a person would write, and calls it."""

from __future__ import annotations

import ctypes
import math
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_TYPES = {"f32": "float", "f64": "double", "i1": "int", "i8": "signed char", "i32": "int"}
_TYPES |= {"i64": "long", "index": "long"}
_INFIX = {"add": "+", "sub": "-", "mul": "*"}
_EXPRESSIONS = {
    **{f"arith.{name}{kind}": f"({{0}} {x} {{1}})" for name, x in _INFIX.items() for kind in "fi"},
    "arith.divf": "({0} / {1})",
    "arith.divsi": "({0} / {1})",
    "arith.remsi": "({0} % {1})",
    "arith.andi": "({0} & {1})",
    "arith.xori": "({0} ^ {1})",
    "arith.negf": "(-{0})",
    "arith.select": "({0} ? {1} : {2})",
    **dict.fromkeys(("arith.minsi", "arith.minimumf"), "MIN({0}, {1})"),
    **dict.fromkeys(("arith.maxsi", "arith.maximumf"), "MAX({0}, {1})"),
    **dict.fromkeys(("arith.extsi", "arith.index_cast", "arith.sitofp"), "(({type}){0})"),
    **{f"math.{name}": f"{name}{{suffix}}({{0}})" for name in ("sqrt", "exp")},
    "math.absf": "fabs{suffix}({0})",
    "math.powf": "pow{suffix}({0}, {1})",
}
_PREDICATES = {
    "arith.cmpi": dict(enumerate(["==", "!=", "<", "<=", ">", ">="])),
    "arith.cmpf": dict(enumerate(["==", ">", ">=", "<", "<="], 1)),
}
_AFFINE = {
    "Add": "({} + {})",
    "Mul": "({} * {})",
    "Mod": "MOD({}, {})",
    "FloorDiv": "FLOORDIV({}, {})",
    "CeilDiv": "(-FLOORDIV(-{}, {}))",
}
_PRELUDE = """#include <math.h>
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MOD(a, b) (((a) % (b) + (b)) % (b))
#define FLOORDIV(a, b) (((a) - MOD(a, b)) / (b))
"""


def c_source(text: str) -> str:
    """``kernel`` takes the extents of each memref, and then the function's arguments."""
    from lamina.dialects.text import parse_module

    (function,) = parse_module(text).ops
    return _Printer().function(function.regions[0].block)


def build(source: str, compiler: Sequence[str], library: Path) -> Path:
    """Raises ``CalledProcessError``, with the compiler's messages."""
    (path := library.with_suffix(".c")).write_text(source)
    command = [compiler[0], path, *compiler[1:], "-shared", "-fPIC", "-lm", "-o", library]
    subprocess.run(command, check=True, capture_output=True, text=True)
    return library


def load(library: Path) -> Callable[..., None]:
    kernel = ctypes.CDLL(str(library)).kernel

    def passed(x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return ctypes.c_void_p(x.ctypes.data)
        return np.ctypeslib.as_ctypes_type(x.dtype)(x.item())

    def call(*arguments: Any) -> None:
        kernel(*(ctypes.c_long(n) for x in arguments for n in x.shape), *map(passed, arguments))

    return call


def _type(value: Any) -> str:
    return _TYPES[str(getattr(value.type, "element_type", value.type))]


def _extreme(macro: str, options: Sequence[str]) -> str:
    first, *rest = options
    return f"{macro}({first}, {_extreme(macro, rest)})" if rest else first


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 1
        self.text: dict[Any, str] = {}
        self.extents: dict[Any, list[str]] = {}

    def function(self, block: Any) -> str:
        sizes, parameters = [], []
        for argument in block.args:
            name, brackets = self.name(argument), ""
            if argument.type.name == "memref":
                given = [f"{name}_{axis}" for axis in range(argument.type.get_num_dims())]
                sizes += [f"long {size}" for size in given]
                pairs = zip(argument.type.get_shape(), given, strict=True)
                self.extents[argument] = [str(n) if n >= 0 else size for n, size in pairs]
                brackets = "[restrict]" + "".join(f"[{n}]" for n in self.extents[argument][1:])
                self.text[argument] += "" if given else "[0]"
            parameters.append(f"{_type(argument)} {name}{brackets}")
        self.block(block, [])
        head = f"void kernel({', '.join([*sizes, *parameters])}) {{"
        return "\n".join([_PRELUDE, head, *self.lines, "}\n"])

    def name(self, value: Any) -> str:
        self.text[value] = f"{value.name_hint or 'v'}_{len(self.text)}"
        return self.text[value]

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def define(self, value: Any, expression: str) -> None:
        self.line(f"{_type(value)} {self.name(value)} = {expression};")

    def nested(self, head: str, block: Any, yields_to: Sequence[Any]) -> None:
        self.line(f"{head} {{")
        self.depth += 1
        self.block(block, yields_to)
        self.depth -= 1
        self.line("}")

    def block(self, block: Any, yields_to: Sequence[Any]) -> None:
        *body, end = block.ops
        for op in body:
            self.op(op)
        for n, value in enumerate(end.operands):
            self.line(f"{_type(value)} next{n} = {self.text[value]};")
        for n, value in enumerate(yields_to):
            self.line(f"{self.text[value]} = next{n};")

    def affine(self, expression: Any, dims: int, operands: Sequence[Any]) -> str:
        if hasattr(expression, "kind"):
            sides = (self.affine(x, dims, operands) for x in (expression.lhs, expression.rhs))
            return _AFFINE[expression.kind.name].format(*sides)
        if hasattr(expression, "value"):
            return f"({expression.value})" if expression.value < 0 else str(expression.value)
        is_symbol = type(expression).__name__ == "AffineSymExpr"
        return self.text[operands[expression.position + dims * is_symbol]]

    def results(self, op: Any, name: str, operands: Sequence[Any]) -> list[str]:
        function = op.properties[name].data
        return [self.affine(x, function.num_dims, operands) for x in function.results]

    def element(self, op: Any, memref: Any, *indices: Any) -> str:
        if op.dialect_name() == "affine":
            subscripts: Iterable[str] = self.results(op, "map", indices)
        else:
            subscripts = (self.text[x] for x in indices)
        return self.text[memref] + "".join(f"[{x}]" for x in subscripts)

    def loop(self, op: Any, low: str, high: str, step: object) -> None:
        counter, *carried = op.body.block.args
        firsts = op.operands[len(op.operands) - len(carried) :]
        for argument, first, result in zip(carried, firsts, op.results, strict=True):
            self.define(argument, self.text[first])
            self.text[result] = self.text[argument]
        i = self.name(counter)
        self.nested(f"for (long {i} = {low}; {i} < {high}; {i} += {step})", op.body.block, carried)

    def branch(self, op: Any, condition: str) -> None:
        for result in op.results:
            self.line(f"{_type(result)} {self.name(result)};")
        for head, region in zip((f"if ({condition})", "else"), op.regions, strict=True):
            if region.blocks:
                self.nested(head, region.block, op.results)

    def op(self, op: Any) -> None:
        operands = [self.text[x] for x in op.operands]
        match op.name:
            case "affine.for":
                lows = _extreme("MAX", self.results(op, "lowerBoundMap", op.lowerBoundOperands))
                highs = _extreme("MIN", self.results(op, "upperBoundMap", op.upperBoundOperands))
                self.loop(op, lows, highs, op.step.value.data)
            case "scf.for":
                self.loop(op, *operands[:3])
            case "affine.if":
                within = op.properties["condition"].data
                tests = (
                    f"{self.affine(x.lhs - x.rhs, within.num_dims, op.operands)} {x.kind.value} 0"
                    for x in within.constraints
                )
                self.branch(op, " && ".join(tests))
            case "scf.if":
                self.branch(op, operands[0])
            case "affine.load" | "memref.load":
                self.define(op.results[0], self.element(op, *op.operands))
            case "affine.store" | "memref.store":
                self.line(f"{self.element(op, *op.operands[1:])} = {operands[0]};")
            case "memref.alloc" | "memref.alloca":
                (array,), sizes = op.results, iter(operands)
                shape = [str(n) if n >= 0 else next(sizes) for n in array.type.get_shape()]
                self.extents[array] = shape
                self.line(f"{_type(array)} {self.name(array)}{''.join(f'[{n}]' for n in shape)};")
            case "memref.dealloc":
                pass
            case "memref.dim":
                self.text[op.results[0]] = self.extents[op.operands[0]][int(operands[1])]
            case "arith.constant":
                self.text[op.results[0]] = _literal(op.value.value.data, _type(op.results[0]))
            case _:
                (result,), expression = op.results, self.expression(op, operands)
                user = result.get_user_of_unique_use()
                # Clang fuses a multiply and an add only within one expression.
                if user and user.parent is op.parent and not user.regions and len(expression) < 300:
                    self.text[result] = expression
                else:
                    self.define(result, expression)

    def expression(self, op: Any, operands: Sequence[str]) -> str:
        if op.name in ("affine.apply", "affine.min", "affine.max"):
            return _extreme(op.name[-3:].upper(), self.results(op, "map", op.operands))
        if op.name in _PREDICATES:
            return f"({operands[0]} {_PREDICATES[op.name][op.predicate.value.data]} {operands[1]})"
        kind = _type(op.results[0])
        return _EXPRESSIONS[op.name].format(*operands, type=kind, suffix="f" * (kind == "float"))


def _literal(number: float, kind: str) -> str:
    if math.isinf(number):
        text = "-" * (number < 0) + "INFINITY"
    else:
        text = repr(number) + "f" * (kind == "float")
    return f"({text})" if text[0] == "-" else text
