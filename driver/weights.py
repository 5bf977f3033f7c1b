"""Evaluates a module's constants into the one block of memory that its kernels read."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.ir import Block

from ..dialects import nn
from ..dialects.arrays import Array, copy_into
from ..dialects.diagnostics import place_of
from ..dialects.interpreter import RULES
from ..dialects.interpreter.core import Interpreter
from ..dialects.nn.regions import yielded
from ..dialects.types import decode_type
from ..errors import InputError, InvalidModelError
from ..runtime.dtypes import DType
from ..runtime.memory import ALIGNMENT, Memory
from ..runtime.shapes import concrete, is_static

_CONSTANTS = Interpreter(RULES, {})

Store = Callable[[np.ndarray], None]
Fold = Callable[[Block], np.ndarray]
"""Gives the one value that a block of constants yields. It may change the block."""


def _interpret(block: Block) -> np.ndarray:
    return _CONSTANTS.block(block, [])[0]


class Weights:
    """Hands out offsets first. Then ``evaluate`` reads the tensors, one at a time."""

    def __init__(self, fold: Fold = _interpret) -> None:
        self._fold = fold
        self._size = 0
        self._tensors: list[tuple[tuple[int, ...], DType, int, Store]] = []
        self._constants: dict[tuple[Array, tuple[int, ...]], int] = {}

    def add(self, op: nn.ConstantOp | nn.InitOp) -> int:
        shape, dtype = decode_type(op.result.type)
        if not is_static(shape):
            raise InvalidModelError(f"{place_of(op)}: a weight cannot have an open dimension")
        if isinstance(op, nn.ConstantOp):
            return self.add_array(op.value.data, concrete(shape))
        return self._reserve(concrete(shape), dtype, partial(_store_init, op, self._fold))

    def add_array(self, array: Array, shape: tuple[int, ...]) -> int:
        """Stores ``array``, broadcast to ``shape``. Equal constants are stored once."""
        if (array, shape) not in self._constants:
            self._constants[array, shape] = self._reserve(
                shape, array.dtype, lambda destination: copy_into(destination, array.read())
            )
        return self._constants[array, shape]

    def _reserve(self, shape: tuple[int, ...], dtype: DType, store: Store) -> int:
        offset = self._size + -self._size % ALIGNMENT
        self._size = offset + math.prod(shape) * dtype.itemsize
        self._tensors.append((shape, dtype, offset, store))
        return offset

    def evaluate(self) -> Memory:
        memory = Memory(self._size)
        for shape, dtype, offset, store in self._tensors:
            store(memory.array(shape, dtype, offset))
        return memory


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
