"""Puts trained weights into a freshly imported model."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from ...dialects.common.array_syntax import DataAttr
from ...dialects.common.arrays import Array
from ...dialects.entry import (
    DEFAULT,
    STATE,
    attributes_of,
    input_name,
    main_function,
    set_signature,
)
from ...dialects.nn.regions import yielded
from ...passes.training.autodiff import constants_named


def set_weights(module: ModuleOp, weights: Mapping[str, Array]) -> None:
    """Replaces the data of named constants, and the first values of inputs and state."""
    function = main_function(module)
    for name, constant in constants_named(function, weights).items():
        constant.value = DataAttr(weights[name])
    arguments, results = attributes_of(function)
    for number, entries in enumerate(arguments):
        if array := weights.get(input_name(function, number)):
            entries[STATE if STATE in entries else DEFAULT] = DataAttr(array)
    set_signature(function, arguments, results, yielded(function.body.block))
