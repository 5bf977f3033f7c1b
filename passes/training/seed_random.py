"""``nn-seed-random``: chooses which random numbers a model draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xxhash
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.dtypes import U64
from ...core.training import RANDOM
from ...dialects.common.array_syntax import DataAttr
from ...dialects.common.arrays import Array
from ...dialects.entry import STATE, attributes_of, functions, set_signature
from ...dialects.nn.regions import yielded
from ...dialects.state import states_of


@dataclass(frozen=True)
class SeedRandomPass(ModulePass):
    """Starts the random counter at a hash of ``seed``, so that near seeds share no numbers."""

    name = "nn-seed-random"
    seed: int = 1

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        start = np.array(xxhash.xxh3_64_intdigest(str(self.seed).encode()), U64)
        for function in functions(op):
            for counter in (state for state in states_of(function) if state.name == RANDOM):
                arguments, results = attributes_of(function)
                arguments[counter.argument.index][STATE] = DataAttr(Array.of(start))
                set_signature(function, arguments, results, yielded(function.body.block))
