"""``nn-autodiff``: reverse-mode differentiation of a graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import is_float
from ....dialects import nn
from ....dialects.common.syntax import node_name
from ....dialects.common.types import describe, dtype_of, shape_of
from ....dialects.entry import (
    STATE,
    add_outputs,
    entries_of,
    input_name,
    main_function,
    output_name,
)
from ....dialects.nn.regions import yielded
from ....dialects.weights import TRAINABLE, weights_of
from ....errors import InputError, InvalidModelError, did_you_mean
from ....runtime.written_inputs import is_written
from ...nn.rewriting import building_before, erase_unused
from ...nn.simplify.decompose import NO_STOP_GRADIENT
from .rules import gradients

__all__ = ["AutodiffPass", "constants_named", "gradients", "outputs_of"]


@dataclass(frozen=True)
class AutodiffPass(ModulePass):
    """Appends the backward graph, and an output ``<name>.grad`` for each name in ``wrt``.

    main(x) -> sin(x)  becomes  main(x) -> sin(x), 1 * cos(x)
    """

    name = "nn-autodiff"
    wrt: tuple[str, ...] = ()
    """Inputs and weights. By default the trainable inputs, or if none is, all the float ones."""
    of: tuple[str, ...] = ()
    """The outputs whose elements are summed. By default, all the float ones."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if NO_STOP_GRADIENT in op.attributes:
            raise InvalidModelError(
                "the module was simplified for inference, which dropped its nn.stop_gradient: "
                "differentiate it before the stage 'simplify'"
            )
        function = main_function(op)
        block, outputs = function.body.block, outputs_of(function)
        assert block.last_op is not None
        sources = _sources(function, self.wrt)
        summed = _chosen(self.of or _floats(outputs, "output"), outputs, "output")
        with building_before(block.last_op) as graph:
            counts = Counter(value for _, value in summed)
            seeds = {x: graph.full(shape_of(x), n, dtype_of(x)) for x, n in counts.items()}
            found = dict(gradients(graph, seeds, (value for _, value in sources)))
        added: dict[str, SSAValue] = {}
        for name, value in sources:
            label = f"{name}.grad"
            while label in outputs or label in added:
                label += ".grad"
            added[label] = found[value].value
        add_outputs(function, added)
        erase_unused(block.ops)


def constants_named(function: func.FuncOp, names: Collection[str]) -> dict[str, nn.ConstantOp]:
    """Text that is written by hand need not mark a weight: any named constant will do."""
    inputs = {input_name(function, n) for n in range(len(function.body.block.args))}
    constants = (op for op in function.body.block.ops if isinstance(op, nn.ConstantOp))
    named = {name: op for op in constants if (name := node_name(op))} | weights_of(function)
    return {name: named[name] for name in names if name in named and name not in inputs}


def _sources(function: func.FuncOp, names: Sequence[str]) -> list[tuple[str, SSAValue]]:
    inputs, trainable = {}, []
    for number, argument in enumerate(function.body.block.args):
        entries, name = entries_of(function.arg_attrs, number), input_name(function, number)
        if TRAINABLE in entries:
            trainable.append(name)
        if TRAINABLE in entries or STATE not in entries:
            inputs[name] = argument
    weights = weights_of(function) | constants_named(function, names)
    known = {name: op.result for name, op in weights.items()} | inputs
    return _chosen(names or trainable or _floats(inputs, "input"), known, "input or weight")


def outputs_of(function: func.FuncOp) -> dict[str, SSAValue]:
    """Those that a call returns."""
    return {
        output_name(function, number): value
        for number, value in enumerate(yielded(function.body.block))
        if STATE not in entries_of(function.res_attrs, number)
        and not is_written(output_name(function, number))
    }


def _floats(values: Mapping[str, SSAValue], what: str) -> list[str]:
    if not (names := [name for name, value in values.items() if is_float(dtype_of(value))]):
        raise InputError(f"there is nothing to differentiate: no {what} of the model is a float")
    return names


def _chosen(
    names: Sequence[str], known: Mapping[str, SSAValue], what: str
) -> list[tuple[str, SSAValue]]:
    for name in names:
        if name not in known:
            raise InputError(f"the model has no {what} '{name}'{did_you_mean(name, known)}")
        if not is_float(dtype_of(known[name])):
            raise InputError(f"'{name}' is {describe(known[name])}, and only floats have gradients")
    return [(name, known[name]) for name in names]
