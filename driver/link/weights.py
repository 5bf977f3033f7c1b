"""Evaluates a module's constants into the one block of memory that its kernels read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue

from ...core.dtypes import DType, bytes_of, dtype_name
from ...core.index import Index
from ...core.shapes import concrete, is_static
from ...dialects import nn
from ...dialects.common.arrays import Array, copy_into
from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import decode_type
from ...dialects.interpreter import RULES
from ...dialects.interpreter.core import Interpreter
from ...dialects.nn.regions import yielded
from ...dialects.text import fingerprint_of
from ...errors import InputError, InvalidModelError
from ...runtime.shared_weights import borrowed_offset
from ...runtime.system.memory import ALIGNMENT, Memory
from ...runtime.system.threads import thread_pool

_CONSTANTS = Interpreter(RULES, {})
_LEAST_THREADED_BYTES = 16 << 20
_MOST_THREADS = 4
"""Each holds a tensor's intermediates, and more would only wait for memory."""
_LEAST_SHARED_BYTES = 1024

Store = Callable[[np.ndarray], None]
Fold = Callable[[Block], np.ndarray]
"""Gives the one value that a block of constants yields. It may change the block."""


def interpret_block(block: Block) -> np.ndarray:
    return _CONSTANTS.block(block, [])[0]


class Weights:
    """Hands out offsets first. Then ``evaluate`` reads the tensors, one at a time on each thread.

    A model that has specialisations, or is one, is given the keys of the weights that it can
    borrow.
    """

    def __init__(
        self, fold: Fold = interpret_block, on_loan: Collection[str] | None = None
    ) -> None:
        self._fold, self._on_loan = fold, on_loan
        self._size = 0
        self._tensors: list[tuple[tuple[int, ...], DType, int, Store]] = []
        self._constants: dict[tuple[Array, tuple[int, ...]], int] = {}
        self._values: list[tuple[SSAValue, int]] = []
        self.offsets: dict[str, int] = {}
        self.borrowed: set[str] = set()

    def add(self, op: nn.ConstantOp | nn.InitOp) -> Index:
        extents, dtype = decode_type(op.result.type)
        if not is_static(extents):
            raise InvalidModelError(f"{place_of(op)}: a weight cannot have a symbolic dimension")
        shape, key = concrete(extents), None
        if self._on_loan is not None and bytes_of(shape, dtype) >= _LEAST_SHARED_BYTES:
            key = f"w{fingerprint_of([op])}"
            if key in self._on_loan:
                self.borrowed.add(key)
                return borrowed_offset(key)
        if isinstance(op, nn.ConstantOp):
            offset = self.add_array(op.value.data, shape)
        else:
            offset = self._reserve(shape, dtype, partial(_store_init, op, self._fold))
        self._values.append((op.result, offset))
        if key:
            self.offsets[key] = offset
        return offset

    def add_array(self, array: Array, shape: tuple[int, ...]) -> int:
        """Stores ``array``, broadcast to ``shape``. Equal constants are stored once."""
        if (array, shape) not in self._constants:
            self._constants[array, shape] = self._reserve(
                shape, array.dtype, lambda destination: copy_into(destination, array.read())
            )
        return self._constants[array, shape]

    def _reserve(self, shape: tuple[int, ...], dtype: DType, store: Store) -> int:
        offset = self._size + -self._size % ALIGNMENT
        self._size = offset + bytes_of(shape, dtype)
        self._tensors.append((shape, dtype, offset, store))
        return offset

    def evaluate(self) -> Memory:
        memory = Memory(self._size)

        def fill(tensor: tuple[tuple[int, ...], DType, int, Store]) -> None:
            shape, dtype, offset, store = tensor
            store(memory.array(shape, dtype, offset))

        if self._size < _LEAST_THREADED_BYTES or self._fold is not interpret_block:
            list(map(fill, self._tensors))
        else:
            with thread_pool(_MOST_THREADS) as threads:
                list(threads.map(fill, self._tensors))
        return memory

    def source_places(self) -> dict[str, dict[str, Any]]:
        """How to read back each constant that has only been rearranged."""
        places = {}
        for value, offset in self._values:
            shape, dtype = decode_type(value.type)
            for array, steps in _rearranged(value, []):
                place = {"offset": offset, "shape": shape, "type": dtype_name(dtype)}
                places[array.fingerprint] = place | {"steps": steps}
        return places


def _rearranged(value: SSAValue, steps: list[Any]) -> Iterator[tuple[Array, list[Any]]]:
    """The constants that ``value`` holds whole, and the steps that lead back to each."""

    def undone(operand: SSAValue, *more: Any) -> Iterator[tuple[Array, list[Any]]]:
        return _rearranged(operand, [*steps, *more])

    def shape_of(operand: SSAValue) -> tuple[int, ...]:
        return concrete(decode_type(operand.type)[0])

    match op := value.owner:
        case nn.ConstantOp() if op.value.data.shape == op.shape:
            yield op.value.data, steps
        case nn.InitOp():
            yield from undone(yielded(op.body.block)[0])
        case nn.ReshapeOp():
            yield from undone(op.input, ("reshape", shape_of(op.input)))
        case nn.TransposeOp():
            yield from undone(op.input, ("transpose", np.argsort(op.perm.ints).tolist()))
        case nn.PadOp():
            yield from undone(op.input, ("slice", op.low.ints, shape_of(op.input)))
        case nn.ConcatOp():
            starts = [0] * len(op.shape)
            for part in op.inputs:
                yield from undone(part, ("slice", tuple(starts), shape_of(part)))
                starts[op.axis.int] += shape_of(part)[op.axis.int]
        case nn.PackOp():
            panels, *rows, width = shape_of(value)
            yield from undone(
                op.input,
                ("transpose", (*range(1, len(rows) + 1), 0, len(rows) + 1)),
                ("reshape", (*rows, panels * width)),
                ("slice", (0,) * (len(rows) + 1), shape_of(op.input)),
            )


def _store_init(init: nn.InitOp, fold: Fold, destination: np.ndarray) -> None:
    """Like interpreting it, but a final ``nn.pack`` writes in place, which saves a whole copy."""
    block = init.body.clone().block
    (value,) = yielded(block)
    store = copy_into
    if isinstance(pack := value.owner, nn.PackOp) and value.has_one_use():
        value.replace_all_uses_with(pack.input)
        block.erase_op(pack)
        store = _pack
    try:
        store(destination, fold(block))
    except InputError as error:  # No input is involved, so the fault is the model's.
        raise InvalidModelError(str(error)) from None


def _pack(panels: np.ndarray, source: np.ndarray) -> None:
    """``nn.pack`` into zeroed memory."""
    width, columns = panels.shape[-1], source.shape[-1]
    whole = columns // width
    if rest := columns % width:
        copy_into(panels[whole, ..., :rest], source[..., -rest:])
    cut = source[..., : whole * width].reshape(*source.shape[:-1], whole, width)
    if source.strides[-1] == source.itemsize and cut.size:
        # NumPy then moves a panel's row as one element, and not with a loop of its own.
        row = np.dtype((np.void, width * source.itemsize))
        panels, cut = panels.view(row), cut.view(row)
    copy_into(panels[:whole], np.moveaxis(cut, -2, 0))
