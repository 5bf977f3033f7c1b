"""Runs a block by applying a rule to each operation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...core.dtypes import DType, bytes_of
from ...core.guards import BrokenGuardError
from ...core.shapes import concrete
from ...errors import DeviceError, InputError, UnsupportedError
from ...runtime.system.memory import require_memory
from ..common.diagnostics import place_of
from ..common.types import shape_of
from ..nn import BroadcastOp, ConstantOp, Graph, InitOp, SliceOp, TransposeOp, ValueOp, YieldOp
from ..nn.decomposition import decompose, is_decomposable
from ..nn.regions import captured

Rule = Callable[..., Any]
"""Takes the interpreter, the operation and its operands, and gives an array or a list of them."""

Watcher = Callable[[Operation, Sequence[np.ndarray]], None]
"""Is shown each operation of a block that runs, with its results."""

UNWRITTEN = 0xFF

_VIEWS = BroadcastOp | ConstantOp | SliceOp | TransposeOp


class PlacedInputError(InputError):
    """An error whose message already names the operation."""


class TooMuchWorkError(Exception):
    """Loops would run more operations than the ``Budget`` allows."""


@dataclass
class Budget:
    """How many more scalar operations loops may run."""

    operations: float

    def spend(self, operations: float) -> None:
        self.operations -= operations
        if self.operations < 0:
            raise TooMuchWorkError


def unwritten(shape: Sequence[int], dtype: DType) -> np.ndarray:
    """Fresh memory, in which every float is NaN."""
    return np.full(bytes_of(shape, dtype), UNWRITTEN, np.uint8).view(dtype).reshape(shape)


@dataclass(frozen=True)
class Interpreter:
    rules: Mapping[Any, Rule]
    """By the class of an operation, or else by the name of its dialect."""
    symbols: Mapping[str, int]
    given: Mapping[SSAValue, np.ndarray] = field(default_factory=dict)
    """Values from outside the block to be run, and those of its own that are already known."""
    watch: Watcher | None = None
    budget: Budget | None = None
    kept: dict[Any, Any] = field(default_factory=dict)
    """What rules make once for a whole run: the translations of loops, and globals."""

    def shape(self, op: Operation) -> tuple[int, ...]:
        return concrete(shape_of(op.results[0]), self.symbols)

    def block(self, block: Block, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What the block's terminator is given. Each value is dropped after its last use."""
        values: dict[SSAValue, np.ndarray] = dict(zip(block.args, arguments, strict=True))
        values.update(self.given)
        reads = {op: [*op.operands, *captured(op)] for op in block.ops}
        uses = Counter(value for read in reads.values() for value in read)
        for op, read in reads.items():
            if op is block.last_op and op.has_trait(IsTerminator):
                return [values[operand] for operand in op.operands]
            if not op.results or op.results[0] not in self.given:
                run = (
                    replace(self, given={x: values[x] for x in captured(op)})
                    if op.regions
                    else self
                )
                self._require_memory(op)
                results = run.op(op, [values[operand] for operand in op.operands])
                values.update(zip(op.results, results, strict=True))
                if self.watch:
                    self.watch(op, results)
            for value in read:
                uses[value] -= 1
                if not uses[value]:
                    del values[value]
        return []

    def _require_memory(self, op: Operation) -> None:
        if isinstance(op, ValueOp) and not isinstance(op, _VIEWS):
            try:
                require_memory(bytes_of(self.shape(op), op.dtype))
            except DeviceError as error:
                raise DeviceError(f"{place_of(op)}: {error}") from None

    def repeating(self, block: Block) -> Interpreter:
        """An interpreter for a loop's body, which has computed the constants there once."""
        known = dict(self.given)
        for op in block.ops:
            if isinstance(op, ValueOp | InitOp) and all(x in known for x in op.operands):
                (known[op.result],) = self.op(op, [known[x] for x in op.operands])
        return replace(self, given=known)

    def op(self, op: Operation, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        kinds = (*type(op).__mro__, op.dialect_name())
        rule = next((self.rules[kind] for kind in kinds if kind in self.rules), None)
        if rule is None:
            return self.block(_decomposed(op), operands)
        try:
            with np.errstate(all="ignore"):
                results = rule(self, op, *operands)
        except (PlacedInputError, BrokenGuardError):
            raise
        except MemoryError as error:
            raise DeviceError(f"{place_of(op)}: out of memory: {error}") from None
        except InputError as error:
            raise PlacedInputError(f"{place_of(op)}: {error}") from None
        return results if isinstance(results, list) else [np.asarray(results)]


def _decomposed(op: Operation) -> Block:
    if not is_decomposable(op):
        raise UnsupportedError(f"{place_of(op)}: cannot interpret it: it has no decompose method")
    block = Block(arg_types=op.operand_types)
    block.add_op(YieldOp.of(decompose(op, Graph(block.add_op, op.location), block.args)))
    return block
