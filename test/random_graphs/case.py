"""A graph with the inputs to run it on, and the means to grow one."""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

import numpy as np
from lamina.core.dtypes import BOOL, DTYPES, F32, is_float, is_float8
from lamina.core.index import symbol
from lamina.core.shapes import concrete, is_static
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.interpreter import RULES
from lamina.dialects.interpreter.core import Interpreter
from lamina.passes.nn.constness import ancestors
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

EXTENTS = [1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33]
LARGE_EXTENTS = [32, 48, 64, 67, 100, 130, 257, 520]
"""Enough to need several tiles and several threads."""
NON_FINITE = [np.nan, np.inf, -np.inf]


class Rejected(Exception):
    """The step does not suit the values that it picked."""


def need(condition):
    if not condition:
        raise Rejected


@dataclass
class Case:
    """The part of a draft that leads from ``inputs`` to ``outputs``."""

    draft: "Draft"
    inputs: list
    outputs: list

    def ops(self):
        return ancestors(self.outputs, lambda op: op.results[0] not in self.inputs)

    def module(self):
        block = Block(arg_types=[value.type for value in self.inputs])
        copies = dict(zip(self.inputs, block.args, strict=True))
        block.add_ops(op.clone(copies) for op in self.ops())
        outputs = [(f"y{n}", copies[value]) for n, value in enumerate(self.outputs)]
        return ModuleOp([make_main(block, [f"x{n}" for n in range(len(block.args))], outputs)])

    def feeds(self):
        """The inputs, once for each choice of the symbolic dimensions."""
        return [
            {f"x{n}": np.array(data[value], order="C") for n, value in enumerate(self.inputs)}
            for _, data in self.draft.runs
        ]


class Draft:
    """A graph that is evaluated while it grows, so that a step can be rejected for its values."""

    def __init__(self, seed):
        self.seed = seed
        self.random, self.numbers = Random(seed), np.random.default_rng(seed)
        self.block = Block()
        self.graph = nn.Graph(self._evaluate)
        self.pool = []
        names = self.random.choice([[], [], [], ["n"], ["n", "m"]])
        self.symbols = [symbol(name) for name in names]
        self.has_empty, self.has_non_finite = self.chance(0.08), self.chance(0.3)
        self.is_large = self.chance(0.1)
        self.max_elements = 600_000 if self.is_large else 30_000
        sizes = [0, 1, 2, 5] if self.has_empty else [1, 1, 2, 3, 5, 8, 11, 19]
        sizes += LARGE_EXTENTS[:5] * self.is_large
        self.runs = [
            (Interpreter(RULES, {name: self.random.choice(sizes) for name in names}), {})
            for _ in range(2 if names else 1)
        ]
        self.usual_dtype = F32 if self.chance(0.7) else self.any_dtype()
        while len(self.pool) < len(names):  # A call learns the symbolic dimensions from its inputs.
            with suppress(Rejected):
                shape = [self.symbols[len(self.pool)], *self.shape(self.random.randrange(3))]
                self.pool.append(self.input(shape))

    def chance(self, probability):
        return self.random.random() < probability

    def any_dtype(self):
        common = ["f32", "f32", "f64", "f16", "i32", "i64", "i1"]
        computed = [name for name, dtype in DTYPES.items() if not is_float8(dtype)]
        return DTYPES[self.random.choice([*computed, *common])]

    def extent(self):
        if self.symbols and self.chance(0.25):
            return self.random.choice(self.symbols)
        if self.is_large and self.chance(0.5):
            return self.random.choice(LARGE_EXTENTS)
        return 0 if self.has_empty and self.chance(0.15) else self.random.choice(EXTENTS)

    def shape(self, rank=None):
        rank = self.random.choice([0, 1, 2, 2, 2, 3, 3, 4, 4, 5]) if rank is None else rank
        shape = [self.extent() for _ in range(rank)]
        limit = self.max_elements // 8
        while max(np.prod(concrete(shape, run.symbols)) for run, _ in self.runs) > limit:
            shape[self.random.randrange(rank)] = self.random.choice([1, 2, 3])
        return shape

    def data(self, shape, dtype, *, finite=False):
        need(np.prod(shape) <= self.max_elements)
        if dtype == BOOL:
            return np.asarray(self.numbers.random(shape) < 0.5)
        if is_float(dtype):
            data = np.asarray(self.numbers.standard_normal(shape))
            data = np.asarray(np.round(data * 4) / 2) if self.chance(0.3) else data
            rare = [0.0, -0.0, 1.0, *(NON_FINITE if self.has_non_finite and not finite else [])]
        else:
            data = np.asarray(self.numbers.integers(-9, 10, shape)).astype(dtype)
            rare = [np.iinfo(dtype).min, np.iinfo(dtype).max]
        chosen = self.numbers.random(shape) < self.random.choice([0, 0.02, 0.2])
        return np.where(chosen, self.numbers.choice(np.array(rare, dtype), shape), data).astype(
            dtype
        )

    def input(self, shape, dtype=None, make=None):
        """``make(shape, symbols)`` gives the data, if it must not be just any."""
        dtype = self.usual_dtype if dtype is None else dtype
        make = make or (lambda shape, symbols: self.data(shape, dtype))
        arrays = [make(concrete(shape, run.symbols), run.symbols) for run, _ in self.runs]
        value = self.block.insert_arg(tensor_type(shape, dtype), len(self.block.args))
        for (_, data), array in zip(self.runs, arrays, strict=True):
            data[value] = array
        return self.graph(value)

    def weight(self, shape, dtype, *, finite=True):
        """A constant, or an input where its shape is open."""
        if not is_static(shape):
            return self.input(shape, dtype)
        return self.graph.constant(self.data(concrete(shape), dtype, finite=finite))

    def pick(self, accepts=lambda x: True):
        """One of the values so far, the latest most often."""
        candidates = [x for x in self.pool if accepts(x)]
        need(candidates)
        return candidates[-1] if self.chance(0.65) else self.random.choice(candidates)

    def _evaluate(self, op):
        need(not self.graph.guards)
        for run, data in self.runs:
            need(np.prod(run.shape(op)) <= self.max_elements)
            (data[op.result],) = run.op(op, [data[value] for value in op.operands])
            need(_is_far_from_overflow(data[op.result]))
        self.block.add_op(op)

    def case(self, outputs, cuts=()):
        """``cuts`` become inputs."""
        case = Case(self, [*self.block.args, *cuts], outputs)
        used = (value for op in case.ops() for value in op.operands)
        needed = {*outputs, *used, *self.block.args[: len(self.symbols)]}
        return Case(self, [value for value in case.inputs if value in needed], outputs)


def _is_far_from_overflow(data):
    """Near the ends of the range, a permitted reordering could change the answer entirely."""
    if not is_float(data.dtype):
        return True
    sizes = np.abs(data.astype(np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return bool(((sizes > 1e-20) & (sizes < (2e4 if data.itemsize == 2 else 1e12))).all())
