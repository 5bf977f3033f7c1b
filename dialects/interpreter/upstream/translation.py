"""Translates operations on scalars to Python, so that a loop's body is dispatched only once.

Any other operation becomes a call of its rule. ``control.py`` translates loops and branches.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation, Region, SSAValue

from ....core.dtypes import DType, is_float
from ....errors import UnsupportedError
from ...common.diagnostics import place_of
from ...nn.regions import captured
from ..core import Interpreter
from . import scalars
from .source import Source, affine_source, listed
from .values import constant_array, element_dtype, is_scalar, require_indices, static_shape, unboxed

Emitter = Callable[["Translator", Any], None]

_MAX_DEPTH = 12
"""Python allows 20 loops in one another, so a deeper operation gets a function of its own."""


class Translator(Source):
    def __init__(
        self, run: Interpreter, scope: Operation | Region | Block, control: Mapping[str, Emitter]
    ) -> None:
        super().__init__(scope)
        self.run, self._control = run, control

    def body(self, block: Block) -> list[str]:
        """Translates all but the terminator, and gives the operands of that."""
        *ops, end = block.ops
        for op in ops:
            self.operation(op)
        return self.names(end.operands)

    def operation(self, op: Operation) -> None:
        outer, self.op = self.op, op
        is_too_deep = op.regions and self.depth > _MAX_DEPTH
        emit = None if is_too_deep else self._control.get(op.name) or emitter_for(op)
        try:
            (emit or _by_rule)(self, op)
        except UnsupportedError as error:
            if op.regions:
                raise
            raise UnsupportedError(f"{place_of(op)}: {error}") from None
        self.op = outer

    def spend(self, operations: str) -> None:
        if self.run.budget:
            self.line(f"{self.constant(self.run.budget.spend)}({operations})")

    def affine(self, function: Any, operands: Sequence[SSAValue]) -> list[str]:
        names = self.names(operands)
        return [affine_source(x, names, function.data.num_dims) for x in function.data.results]

    def checked(self, array: SSAValue, subscripts: Sequence[str]) -> str:
        """Makes sure that the subscripts are in range, and gives them as a tuple."""
        name, indices, tests = self.name(array), [], []
        for axis, (index, extent) in enumerate(zip(subscripts, static_shape(array), strict=True)):
            if not index.isidentifier():
                self.line(f"i{axis} = {index}")
            indices.append(index if index.isidentifier() else f"i{axis}")
            limit = f"{name}.shape[{axis}]" if extent == DYNAMIC_INDEX else extent
            tests.append(f"0 <= {indices[-1]} < {limit}")
        if tests:
            failure = f"{self.constant(require_indices)}({listed(indices)}, {name}.shape)"
            self.line(f"if not ({' and '.join(tests)}): {failure}")
        return listed(indices)

    def subscripts(self, op: Operation, first: int) -> list[str]:
        if op.dialect_name() == "affine":
            return self.affine(op.properties["map"], op.operands[first:])
        return self.names(op.operands[first:])

    def element(self, array: SSAValue, indices: str) -> str:
        is_number = is_float(element_dtype(array.type))
        return self.name(array) + (f"[{indices}]" if is_number else f".item({indices})")

    def combined(self, name: str, dtype: DType, a: str, b: str) -> str:
        (template,) = scalars.templates(scalars.combining_row(name), (dtype, dtype), (dtype,))
        return template.format(a, b)


def boxed(values: Sequence[SSAValue], held: Sequence[Any]) -> list[np.ndarray]:
    pairs = zip(values, held, strict=True)
    return [np.array(x, element_dtype(v.type)) if is_scalar(v) else x for v, x in pairs]


def held(values: Sequence[SSAValue], arrays: Sequence[np.ndarray]) -> list[Any]:
    pairs = zip(values, arrays, strict=True)
    return [unboxed(np.asarray(x)) if is_scalar(v) else x for v, x in pairs]


def _by_rule(code: Translator, op: Operation) -> None:
    outside = captured(op)
    values, count = [*op.operands, *outside], len(op.operands)

    def apply(run: Interpreter, *given: Any) -> list[Any]:
        arrays = boxed(values, given)
        if outside or (op.regions and run.given):
            run = replace(run, given=dict(zip(outside, arrays[count:], strict=True)))
        if run.budget:
            run.budget.spend(_RULE_COST)
        return held(op.results, run.op(op, arrays[:count]))

    call = f"{code.constant(apply)}(run, {', '.join(code.names(values))})"
    code.line(f"{listed(code.names(op.results))} = {call}")


_RULE_COST = 100
"""Roughly how many scalar operations take as long as the dispatch of one rule."""


def _arithmetic(code: Translator, op: Operation) -> None:
    types = (tuple(map(element_dtype, side)) for side in (op.operand_types, op.result_types))
    templates = scalars.templates(scalars.meaning(op), *types)
    code.assign(op.results, [f"({x.format(*code.names(op.operands))})" for x in templates])


def _constant(code: Translator, op: Operation) -> None:
    (value,) = held(op.results, [constant_array(op.properties["value"])])
    code.assign(op.results, [code.constant(value)])


def _select(code: Translator, op: Operation) -> None:
    code.assign(op.results, ["{1} if {0} else {2}".format(*code.names(op.operands))])


def _load(code: Translator, op: Operation) -> None:
    indices = code.checked(array := op.operands[0], code.subscripts(op, 1))
    code.assign(op.results, [code.element(array, indices)])


def _store(code: Translator, op: Operation) -> None:
    value, array = op.operands[:2]
    indices = code.checked(array, code.subscripts(op, 2))
    code.line(f"{code.name(array)}[{indices}] = {code.name(value)}")


def _atomic(code: Translator, op: Operation) -> None:
    value, array = op.operands[:2]
    indices, dtype = code.checked(array, code.subscripts(op, 2)), element_dtype(value.type)
    code.assign(op.results, [code.element(array, indices)])
    name = scalars.combiner(op.properties["kind"], dtype)
    new = code.combined(name, dtype, *code.names([op.results[0], value]))
    code.line(f"{code.name(array)}[{indices}] = {new}")


def _affine_function(code: Translator, op: Operation) -> None:
    results = code.affine(op.properties["map"], op.operands)
    extreme = f"{op.name.removeprefix('affine.')}({listed(results)})"
    code.assign(op.results, results if op.name == "affine.apply" else [extreme])


def _dim(code: Translator, op: Operation) -> None:
    array, axis = code.names(op.operands)
    code.line(f"{code.constant(require_indices)}(({axis},), ({array}.ndim,))")
    code.assign(op.results, [f"{array}.shape[{axis}]"])


def _position(code: Translator, op: Any) -> None:
    code.assign(op.results, [f"position[{op.properties['dim'].value.data}]"])


_EMITTERS: dict[str, Emitter] = {
    "arith.constant": _constant,
    **dict.fromkeys(("affine.load", "memref.load", "tensor.extract"), _load),
    **dict.fromkeys(("affine.store", "memref.store"), _store),
    "memref.atomic_rmw": _atomic,
    **dict.fromkeys(("affine.apply", "affine.min", "affine.max"), _affine_function),
    **dict.fromkeys(("memref.dim", "tensor.dim"), _dim),
    "linalg.index": _position,
}


def emitter_for(op: Operation) -> Emitter | None:
    if op.operands and is_scalar(op.operands[0]):
        if op.name == "arith.select":
            return _select
        if scalars.meaning(op):
            return _arithmetic
    return _EMITTERS.get(op.name)
