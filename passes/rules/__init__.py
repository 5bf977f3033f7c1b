"""``lamina.rule``: a rewrite that is written as two expressions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...core import accuracy
from ...core.dtypes import is_float
from ...dialects.common.types import describe
from ...dialects.entry import make_main
from ...dialects.interpreter import interpret_module
from ...dialects.nn import Graph, Tensor
from ...errors import InputError, InvalidModelError, LaminaError, OptionError
from ..nn.matching import users
from ..nn.rewriting import remark
from ..user_passes import UserPass, apply_pattern
from .matching import ADAPTERS, computes, has_usual_meaning, proposals, through_adapters
from .samples import samples_like
from .tracing import Side, Trace, Types, arity, as_replacement, guessed_types, trace, types_of

_EXTENTS = (5040, 4)
"""For placeholders. A slice of the first is seldom the whole, and most numbers divide it."""

_WRONG_TYPES = (VerifyException, LaminaError, IndexError, TypeError, ValueError)
"""What a side may raise for operands that do not suit it."""

_CHECKS = 24


def rule(
    lhs: Side,
    rhs: Side,
    *,
    where: Callable[..., Any] | None = None,
    name: str = "rule",
    example: Sequence[Any] | None = None,
) -> Rule:
    """A pass that replaces what ``lhs`` computes by what ``rhs`` does, from the same tensors.

    ``where`` is a predicate on those tensors. ``example`` gives arrays that ``lhs`` accepts, if it
    needs certain shapes.
    """
    count = arity(lhs) if callable(lhs) else 0
    for role, side in {"left side": lhs, "right side": rhs, "'where'": where or rhs}.items():
        if not callable(side):
            raise OptionError(f"rule '{name}': its {role} must be a function, got {side!r}")
        try:
            inspect.signature(side).bind(*range(count))
        except TypeError:
            raise OptionError(
                f"rule '{name}': its {role} must take the left side's {count} tensors"
            ) from None
    if not count:
        raise OptionError(f"rule '{name}': its left side must name its tensors as parameters")
    try:
        shape = _first_trace(lhs, example)
        _require_whole(lhs, rhs if where is None else None, shape)
    except (LaminaError, VerifyException) as error:
        raise OptionError(f"rule '{name}': {error}") from None
    return Rule(name, lhs, rhs, where, shape, example)


def _first_trace(lhs: Side, example: Sequence[Any] | None) -> Trace:
    guesses = chain(*(guessed_types(arity(lhs), extent) for extent in _EXTENTS))
    reasons = []
    for types in guesses if example is None else [types_of(example)]:
        try:
            return trace(lhs, types)
        except OptionError:
            raise
        except _WRONG_TYPES as error:
            reasons.append(str(error))
    hint = "; if it needs certain shapes, give arrays of them as example=" * (example is None)
    raise OptionError(f"its left side fails: {reasons[0]}{hint}")


def _require_whole(lhs: Side, rhs: Side | None, shape: Trace) -> None:
    if not isinstance(shape.result, OpResult):
        raise OptionError("its left side computes nothing")
    for argument, name in zip(shape.block.args, inspect.signature(lhs).parameters, strict=False):
        if not argument.first_use:
            raise OptionError(f"its left side does not use '{name}', so nothing would match that")
    if rhs is not None:  # Under a 'where', it may need more than placeholders.
        graph = Graph(lambda op: None)
        new = rhs(*map(graph, shape.block.args))
        old = graph(shape.result)
        if isinstance(new, Tensor) and (new.rank, new.dtype) != (old.rank, old.dtype):
            raise OptionError(
                f"its left side gives {old.dtype} of rank {old.rank}, and its right side "
                f"{new.dtype} of rank {new.rank}"
            )


@dataclass(frozen=True, eq=False)
class Rule(UserPass):
    """Replaces what one expression computes by another. It is a pattern as well as a pass."""

    lhs: Side
    rhs: Side
    where: Callable[..., Any] | None
    shape: Trace = field(repr=False)
    """The left side, on some types that it accepts."""
    example: Sequence[Any] | None = field(repr=False)
    _traces: dict[Types, Trace | None] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        code = getattr(self.lhs, "__code__", None)
        return f"'{self.name}'" + (f" ({code.co_filename}:{code.co_firstlineno})" if code else "")

    @property
    def roots(self) -> tuple[type[Operation], ...]:
        root = through_adapters(self.shape.result)[-1]
        return (*ADAPTERS, type(root.op)) if isinstance(root, OpResult) else ADAPTERS

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_pattern(op, self)

    def __call__(self, op: Operation, graph: Graph) -> Tensor | None:
        old, reason = graph(op.results[0]), ""
        for operands in self._proposals(old.value):
            if self._computes(old.value, operands):
                if isinstance(new := self._replacement(list(map(graph, operands)), old), Tensor):
                    return new
                reason = new
                graph.guards.clear()
            elif not any(isinstance(x, ADAPTERS) for x in (op, *users(old.value))):
                reason = reason or "its constants, axes or shapes are not these"
        if reason:
            remark(op, f"rule '{self.name}' not applied: {reason}")
        return None

    def _proposals(self, value: SSAValue) -> Iterable[tuple[SSAValue, ...]]:
        numbers = range(len(self.shape.block.args))
        whole = (x for x in proposals(self.shape.result, value, {}) if len(x) == len(numbers))
        return dict.fromkeys(tuple(bound[n] for n in numbers) for bound in whole)

    def _trace(self, types: Types) -> Trace | None:
        if types not in self._traces:
            self._traces[types] = None
            with suppress(*_WRONG_TYPES):
                traced = trace(self.lhs, types)
                if has_usual_meaning(traced.block) or not has_usual_meaning(self.shape.block):
                    self._traces[types] = traced
        return self._traces[types]

    def _computes(self, value: SSAValue, operands: Sequence[SSAValue]) -> bool:
        traced = None if value in operands else self._trace(tuple(x.type for x in operands))
        return traced is not None and computes(traced.result, value, operands)

    def _replacement(self, tensors: Sequence[Tensor], old: Tensor) -> Tensor | str:
        """Or the reason why there is none."""
        if self.where and not self.where(*tensors):
            return "its 'where' is false"
        try:
            new = as_replacement(self.rhs(*tensors), old)
        except OptionError as error:
            raise OptionError(f"rule {self}: {error}") from None
        except (VerifyException, InvalidModelError) as error:
            return f"its right side fails: {error}"
        if new.value.type != old.value.type:
            return f"it would give {describe(new.value)} for {describe(old.value)}"
        return new

    def check(self, *inputs: Any, tolerance: float | None = None) -> None:
        """Raises unless both sides agree in the interpreter, on ``inputs`` or on random ones.

        ``tolerance`` is a share of the largest value. By default it is that of ``--check``.
        """
        if inputs and len(inputs) != len(self.shape.block.args):
            raise InputError(f"rule {self} takes {len(self.shape.block.args)} inputs")
        samples = [list(map(np.asarray, inputs))] if inputs else self._samples()
        outcomes = ((x, sides) for x in samples if (sides := self._both_sides(x)))
        checked = list(islice(outcomes, _CHECKS))
        # Of all samples, since every value of a small one may be near zero.
        largest = max((_largest(left) for _, (left, _) in checked), default=0)
        for arrays, (left, right) in checked:
            error = accuracy.relative_error(right, left)
            if np.isfinite(error) and largest:
                error *= (_largest(left) or 1) / largest
            if error > (limit := accuracy.tolerance(left) if tolerance is None else tolerance):
                raise LaminaError(self._disagreement(arrays, left, right, error, limit))
        if not checked:
            hint = "these inputs" if inputs else "any random inputs: give some, as in check(a, b)"
            raise LaminaError(f"rule {self} does not apply to {hint}")

    def _samples(self) -> Iterator[list[np.ndarray]]:
        if self.example is not None:
            yield list(map(np.asarray, self.example))
        yield from samples_like(tuple(self.shape.block.arg_types))

    def _both_sides(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """Nothing, unless the rule applies. The inputs are constants, in case it needs weights."""
        if not self._trace(types_of(arrays)):
            return None
        graph = Graph((block := Block()).add_op)
        old = self.lhs(*map(graph.constant, arrays))
        op = old.value.owner
        if not isinstance(op, self.roots) or (new := self(op, graph)) is None:
            return None
        module = ModuleOp([make_main(block, [], [("left", old.value), ("right", new.value)])])
        try:
            return interpret_module(module, {})
        except InputError:
            return None  # A random index is out of range.

    def _disagreement(
        self, arrays: Sequence[np.ndarray], left: Any, right: Any, error: float, limit: float
    ) -> str:
        names = inspect.signature(self.lhs).parameters
        given = (f"{n}: {x.dtype}{list(x.shape)}" for n, x in zip(names, arrays, strict=False))
        a, b = left.astype(np.float64).ravel(), right.astype(np.float64).ravel()
        with np.errstate(invalid="ignore"):
            gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
        worst = np.argmax(gaps)  # The first NaN, if there is one.
        size = f" by {error:.1e} of the largest value, and the limit is {limit:.0e}"
        return (
            f"rule {self}: the sides differ{size * bool(np.isfinite(error))}\n"
            f"  for {', '.join(given)}, the left gives {left.flat[worst]!s} where the right gives "
            f"{right.flat[worst]!s}"
        )


def _largest(array: np.ndarray) -> float:
    values = np.abs(array.astype(np.float64)) if is_float(array.dtype) else np.zeros(0)
    return float(values[np.isfinite(values)].max(initial=0))
