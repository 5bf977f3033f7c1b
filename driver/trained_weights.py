"""Puts trained weights into a freshly imported model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.array_syntax import DataAttr
from ..dialects.arrays import Array
from ..dialects.entry import DEFAULT, STATE, attributes_of, input_name, main_function, set_signature
from ..dialects.nn.regions import yielded
from ..passes.nn.autodiff import constants_named


@dataclass(frozen=True)
class SetWeightsPass(ModulePass):
    """Replaces the data of named constants, and the first values of inputs and state."""

    name = "nn-set-weights"
    weights: Mapping[str, Array] = field(default_factory=dict)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        for name, constant in constants_named(function, self.weights).items():
            constant.value = DataAttr(self.weights[name])
        arguments, results = attributes_of(function)
        for number, entries in enumerate(arguments):
            if array := self.weights.get(input_name(function, number)):
                entries[STATE if STATE in entries else DEFAULT] = DataAttr(array)
        set_signature(function, arguments, results, yielded(function.body.block))
