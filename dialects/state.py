"""State: arguments whose value in one call is what the call before gave for them.

    func.func @main(%n: tensor<i64> {nn.name = "n", nn.state = #nn.data<i64[] 0>})
        -> (tensor<i64> {nn.name = "n", nn.state})

The graph stays pure, so no pass has to know. A caller sees neither the argument nor the result.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import BlockArgument, SSAValue

from ..errors import InvalidModelError
from .common.array_syntax import DataAttr
from .common.arrays import Array
from .common.diagnostics import place_of
from .common.syntax import IndicesAttr
from .common.types import decode_type, describe, describe_type, tensor_type
from .entry import NAME, STATE, Entries, attributes_of, input_name, output_name, set_signature
from .nn.regions import yielded

AXES = "nn.axes"
"""The state is held as the transpose, by these axes, of its first value and of what users see."""

APPENDED = "nn.appended"
"""A call writes only elements that mean nothing until it succeeds, so it need not commit first."""

KV_CACHE = "nn.kv_cache"
"""On a module: the capacity of its key-value cache, unless the option gives another."""


@dataclass(frozen=True)
class State:
    name: str
    argument: BlockArgument
    result: int
    """Which operand of the function's return is the next value."""
    initial: DataAttr
    """A single number fills any shape."""
    axes: IndicesAttr | None
    is_appended: bool


def states_of(function: func.FuncOp) -> list[State]:
    arguments, results = attributes_of(function)
    tied = {output_name(function, n): n for n, entry in enumerate(results) if STATE in entry}
    states = []
    for number, entry in enumerate(arguments):
        if STATE not in entry:
            continue
        name, argument = input_name(function, number), function.body.block.args[number]
        initial, axes, result = entry[STATE], entry.get(AXES), tied.pop(name, None)
        if result is None or yielded(function.body.block)[result].type != argument.type:
            raise _invalid(function, name, f"it needs a result of its name and type, with {STATE}")
        if not isinstance(initial, DataAttr) or not isinstance(axes, IndicesAttr | None):
            raise _invalid(function, name, f"{STATE} must be data, and {AXES} indices")
        if reason := why_unfit(initial.data, axes, *decode_type(argument.type)):
            raise _invalid(function, name, f"{reason}, which does not fit {describe(argument)}")
        states.append(State(name, argument, result, initial, axes, APPENDED in entry))
    if tied:
        raise _invalid(function, min(tied), f"no argument of its name has {STATE}")
    return states


def _invalid(function: func.FuncOp, name: str, reason: str) -> InvalidModelError:
    return InvalidModelError(f"{place_of(function)}: state '{name}': {reason}")


def why_unfit(
    initial: Array, axes: IndicesAttr | None, shape: Sequence[object], dtype: np.dtype
) -> str | None:
    order = axes.ints if axes else range(len(shape))
    if sorted(order) != list(range(len(shape))):
        return f"its axes are {list(order)}"
    is_whole = len(initial.shape) == len(shape) and [initial.shape[n] for n in order] == [*shape]
    is_splat = not initial.shape and all(isinstance(extent, int) for extent in shape)
    if initial.dtype != dtype or not (is_whole or is_splat):
        return f"its first value is {describe_type(initial.shape, initial.dtype)}"
    return None


def first_value(initial: DataAttr, axes: IndicesAttr | None, shape: Sequence[int]) -> np.ndarray:
    """A read-only view, in the order in which the state is held."""
    data = initial.data.read()
    return np.broadcast_to(data.transpose(axes.ints) if axes and data.shape else data, shape)


class StateEditor:
    """Adds state to a function. See ``editing_state``."""

    def __init__(self, function: func.FuncOp) -> None:
        self.block = function.body.block
        self._arguments, self._results = attributes_of(function)
        self._next: dict[int, SSAValue] = {}
        self._tied: dict[SSAValue, int]
        self._tied = {state.argument: state.result for state in states_of(function)}

    def add(
        self,
        name: str,
        initial: Array,
        shape: Sequence[int],
        axes: Sequence[int] = (),
        *,
        is_appended: bool = False,
    ) -> SSAValue:
        """A new argument, which keeps its value until it is given to ``update``."""
        argument = self.block.insert_arg(tensor_type(shape, initial.dtype), len(self.block.args))
        entry: Entries = {NAME: StringAttr(name), STATE: DataAttr(initial)}
        if list(axes) != sorted(axes):
            entry[AXES] = IndicesAttr(tuple(axes))
        if is_appended:
            entry[APPENDED] = UnitAttr()
        self._arguments.append(entry)
        self._tied[argument] = len(self._results)
        self._results.append({NAME: StringAttr(name), STATE: UnitAttr()})
        self.update(argument, argument)
        return argument

    def update(self, argument: SSAValue, value: SSAValue) -> None:
        assert value.type == argument.type
        self._next[self._tied[argument]] = value

    def _write(self, function: func.FuncOp) -> None:
        values = dict(enumerate(yielded(self.block))) | self._next
        set_signature(function, self._arguments, self._results, list(values.values()))


@contextmanager
def editing_state(function: func.FuncOp) -> Iterator[StateEditor]:
    """The function's signature is written once, at the end, however many states it gains."""
    editor = StateEditor(function)
    yield editor
    editor._write(function)


def remove_state(function: func.FuncOp) -> None:
    """Takes the states out of the signature. Nothing else may use their arguments."""
    block = function.body.block
    arguments, results = attributes_of(function)
    pairs = zip(results, yielded(block), strict=True)
    kept = [(entry, value) for entry, value in pairs if STATE not in entry]
    assert block.last_op is not None
    block.last_op.operands = [value for _, value in kept]
    for entry, argument in reversed(list(zip(arguments, block.args, strict=True))):
        if STATE in entry:
            block.erase_arg(argument)
    inputs = [entry for entry in arguments if STATE not in entry]
    set_signature(function, inputs, [entry for entry, _ in kept], block.last_op.operands)
