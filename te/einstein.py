"""Antares' notation for formulas: ``out[B, J] +=! x[B, K] * w[J, K]``.

Python's parser reads the text into a tree, which is only walked, never run.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..core.dtypes import is_float
from ..core.index import Index
from ..errors import InvalidModelError, did_you_mean
from . import functions, reductions
from .expressions import Expr, IndexExpr, as_expr, power, promoted, show_index
from .tensors import Tensor, define, placeholder
from .variables import Axis, as_extent, unique

_STATEMENT = re.compile(
    r"\s*(?P<name>[A-Za-z_]\w*)\s*\[(?P<axes>[^\]]*)\]\s*(?P<sign>[+<>]=!|=(?!=))"
    r"(?P<value>.*?)(?:\bwhere\b(?P<extents>.*))?",
    re.DOTALL | re.ASCII,
)
_EXTENT = re.compile(r"\s*([A-Za-z_]\w*)\s+in\s+(\d{1,18})\s*", re.ASCII)
_REDUCTIONS = {"+=!": reductions.sum, ">=!": reductions.max, "<=!": reductions.min}


def _divide(a: Expr, b: Expr) -> Expr:
    """Integers divide as in C. Indices round down, so that the quotient is an index too."""
    if isinstance(as_expr(a), IndexExpr) and isinstance(as_expr(b), IndexExpr):
        return as_expr(a) // b
    return as_expr(a) / b if is_float(promoted(a, b)[0].dtype) else functions.truncdiv(a, b)


_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: functions.floordiv,
    ast.Mod: functions.floormod,
    ast.Pow: power,
    ast.BitAnd: lambda a, b: as_expr(a) & b,
    ast.BitOr: lambda a, b: as_expr(a) | b,
    ast.BitXor: lambda a, b: as_expr(a) ^ b,
    ast.USub: operator.neg,
    ast.Invert: lambda a: ~as_expr(a),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}

_UNARY = functions.UNARY | {x: getattr(functions, x) for x in ("abs", "rsqrt", "sigmoid", "tan")}
_CALLS: Mapping[str, Callable[..., Expr]] = _UNARY | {
    "max": functions.maximum,
    "min": functions.minimum,
    "pow": power,
    "fmod": functions.fmod,
}


def einstein(text: str, inputs: Mapping[str, Any]) -> Tensor:
    """The tensor that the last of the statements in ``text`` defines.

    An input is a tensor, or a description such as ``{"dtype": "float32", "shape": [4, 8]}``.
    """
    if not isinstance(text, str) or not isinstance(inputs, Mapping):
        raise InvalidModelError("einstein takes a string, and a dict of the tensors that it names")
    tensors = {name: _as_tensor(name, given) for name, given in inputs.items()}
    result = None
    for statement in filter(str.strip, text.split(";")):
        try:
            result = _Statement(statement, tensors).tensor()
        except InvalidModelError as error:
            raise InvalidModelError(f"einstein: '{statement.strip()}': {error}") from None
        except RecursionError:
            raise InvalidModelError("einstein: a statement is nested too deeply") from None
        tensors[result.name] = result
    if result is None:
        raise InvalidModelError("einstein: the text has no statement")
    return result


def _as_tensor(name: str, given: Any) -> Tensor:
    if isinstance(given, Mapping) and given.keys() == {"dtype", "shape"}:
        return placeholder(given["shape"], given["dtype"], name)
    if not isinstance(given, Tensor):
        raise InvalidModelError(
            f"einstein: input '{name}' must be a tensor, or a dtype and a shape, got {given!r}"
        )
    return given


def _parse(text: str) -> ast.expr:
    text = re.sub(r"(?<=\w)\s*\[\s*\]", "[()]", text.replace("`", "'"))
    try:
        return ast.parse(f"({text})", mode="eval").body
    except (SyntaxError, ValueError, MemoryError) as error:
        raise InvalidModelError(f"cannot parse it: {getattr(error, 'msg', error)}") from None


def _subscripts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


class _Statement:
    def __init__(self, text: str, tensors: Mapping[str, Tensor]) -> None:
        if not (parts := _STATEMENT.fullmatch(text)):
            raise InvalidModelError("expected name[indices], one of = +=! >=! <=!, and a value")
        self.tensors, self.name, self.sign = tensors, parts["name"], parts["sign"]
        self.tree = _parse(parts["value"])
        self.own = [x.strip() for x in parts["axes"].split(",")] if parts["axes"].strip() else []
        if not all(map(str.isidentifier, self.own)) or len(set(self.own)) != len(self.own):
            raise InvalidModelError("the indices on the left must be distinct names")
        if self.name in tensors:
            raise InvalidModelError(f"'{self.name}' is already defined")
        extents = self.extents(parts["extents"])
        self.axes = {
            name: Axis(unique(name), extent, is_reduction=name not in self.own)
            for name, extent in extents.items()
        }

    def extents(self, clause: str | None) -> dict[str, Index]:
        """From the ``where`` clause, and else from each axis that a bare index runs along."""
        given: dict[str, Index] = {}
        for item in clause.split(",") if clause is not None else ():
            if not (found := _EXTENT.fullmatch(item)):
                raise InvalidModelError(
                    f"expected 'index in extent' after where, got '{item.strip()}'"
                )
            given[found[1]] = as_extent(int(found[2]), found[1])
        seen: dict[str, Index] = {}
        nodes = (x for x in ast.walk(self.tree) if isinstance(x, ast.Subscript))
        for node in sorted(nodes, key=lambda x: (x.lineno, x.col_offset)):
            for index, extent in zip(
                _subscripts(node), self.named(node.value).node.shape, strict=False
            ):
                if not isinstance(index, ast.Name) or index.id in given:
                    continue
                if (other := seen.setdefault(index.id, extent)) != extent:
                    raise InvalidModelError(
                        f"{index.id} runs along axes of {show_index(other)} and {extent}: "
                        f"choose by 'where {index.id} in ...'"
                    )
        return seen | given

    def named(self, node: ast.expr) -> Tensor:
        if (name := ast.unparse(node)) not in self.tensors:
            raise InvalidModelError(
                f"there is no tensor '{name}'{did_you_mean(name, self.tensors)}"
            )
        return self.tensors[name]

    def axis(self, name: str) -> Axis:
        if name not in self.axes:
            raise InvalidModelError(f"the extent of {name} is unknown: add 'where {name} in ...'")
        return self.axes[name]

    def tensor(self) -> Tensor:
        value, own = as_expr(self.value(self.tree)), list(map(self.axis, self.own))
        reduced = [axis for axis in self.axes.values() if axis.is_reduction]
        if self.sign != "=":
            value = _REDUCTIONS[self.sign](value, reduced)
        elif reduced:
            raise InvalidModelError(
                f"{reduced[0].name} is not on the left, so it needs +=!, >=! or <=!"
            )
        return define(self.name, own, [value.term]).outputs[0]

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name):
                return self.axis(name)
            case ast.Subscript():
                return as_expr(self.named(node.value)[tuple(map(self.value, _subscripts(node)))])
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.value(operand))
            case ast.BinOp(a, sign, b) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.value(a), self.value(b))
            case ast.Compare(first, signs, rest) if all(type(x) in _OPERATORS for x in signs):
                sides = list(map(self.value, [first, *rest]))
                pairs = zip(signs, sides, sides[1:], strict=False)
                return functions.all(*(_OPERATORS[type(sign)](a, b) for sign, a, b in pairs))
            case ast.Call(ast.Name("const"), [number], []):
                return self.value(number)
            case ast.Call(ast.Name("const"), [number, dtype], []):
                return functions.const(self.value(number), self.type_of(dtype))
            case ast.Call(ast.Attribute(receiver, method), arguments, keywords):
                return self.method(self.value(receiver), method, arguments, keywords)
            case _:
                raise InvalidModelError(f"'{ast.unparse(node)}' is not part of the notation")

    def method(
        self, x: Any, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]
    ) -> Any:
        match name, arguments, keywords:
            case "cast", [dtype], []:
                return functions.const(x, self.type_of(dtype))
            case "call", [ast.Constant(str(function)), *rest], [] if len(rest) < 2:
                return _call(function, [x, *(y for given in rest for y in self.values(given))])
            case "when", [conditions, other], [] | [
                ast.keyword("merge_op", ast.Constant("all" | "any"))
            ]:
                is_any = any(ast.literal_eval(keyword.value) == "any" for keyword in keywords)
                merge = functions.any if is_any else functions.all
                return functions.if_then_else(merge(*self.values(conditions)), x, self.value(other))
            case _:
                raise InvalidModelError(
                    f"cannot call .{name} so: there are .cast(type), .call(name, [others]) "
                    "and .when([conditions], other)"
                )

    def values(self, node: ast.expr) -> list[Any]:
        return list(map(self.value, node.elts if isinstance(node, ast.List) else [node]))

    def type_of(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(name)):
                return name
            case ast.Call(ast.Attribute(receiver, "dtype"), [], []):
                return as_expr(self.value(receiver)).dtype
            case _:
                raise InvalidModelError(
                    f"expected a type such as `float32`, got {ast.unparse(node)}"
                )


def _call(name: str, operands: list[Any]) -> Expr:
    if name not in _CALLS:
        raise InvalidModelError(f"there is no function '{name}'{did_you_mean(name, _CALLS)}")
    if len(operands) != (arity := 1 if name in _UNARY else 2):
        raise InvalidModelError(f"{name} takes {arity} operands, got {len(operands)}")
    return _CALLS[name](*operands)
