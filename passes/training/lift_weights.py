"""``nn-lift-weights``: turns the weights that are to be trained into inputs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...core.dtypes import is_float, is_float8
from ...dialects.common.types import dtype_of, shape_of
from ...dialects.entry import DEFAULT, attributes_of, input_name, main_function, set_signature
from ...dialects.nn import ConstantOp
from ...dialects.nn.regions import yielded
from ...dialects.weights import TRAINABLE, is_expression_number, make_inputs, role_of, weights_of
from ...errors import OptionError, did_you_mean
from .autodiff import constants_named, outputs_of
from .autodiff.flow import differentiable_operands


@dataclass(frozen=True)
class LiftWeightsPass(ModulePass):
    """Makes each weight a trainable input, whose default is the weight's value.

    The weights are the named constants, and the inputs with defaults, that hold floats.
    """

    name = "nn-lift-weights"
    only: tuple[str, ...] = ()
    """Patterns for their names, as in a shell. Without any, all are taken but those that the
    source froze, and the scalars that it does not call parameters."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        block = function.body.block
        constants = weights_of(function) | constants_named(function, self.only)
        entries = attributes_of(function)[0]
        values = {
            input_name(function, x.index): x for x in block.args if DEFAULT in entries[x.index]
        }
        values |= {name: constant.result for name, constant in constants.items()}
        # A quantised weight stays as it is, whether its type is an integer or a float8.
        floats = {
            n: x for n, x in values.items() if is_float(t := dtype_of(x)) and not is_float8(t)
        }
        reached = _reached_by_gradients(function)
        chosen = self._matching(floats) or {n for n, x in floats.items() if _is_trained(x, reached)}
        make_inputs(function, {name: op for name, op in constants.items() if name in chosen})
        arguments, results = attributes_of(function)
        for number, attributes in enumerate(arguments):
            if input_name(function, number) in chosen:
                attributes[TRAINABLE] = UnitAttr()
        set_signature(function, arguments, results, yielded(block))

    def _matching(self, names: Collection[str]) -> set[str]:
        chosen: set[str] = set()
        for pattern in self.only:
            if not (matches := {x for x in names if x == pattern or fnmatchcase(x, pattern)}):
                raise OptionError(f"no weight matches '{pattern}'{did_you_mean(pattern, names)}")
            chosen |= matches
        return chosen


def _is_trained(value: SSAValue, reached: Collection[SSAValue]) -> bool:
    if not isinstance(op := value.owner, ConstantOp):
        return bool(shape_of(value))
    if role_of(op) == "parameter":  # As in PyTorch, one without a gradient does not even decay.
        return value in reached
    return role_of(op) != "frozen" and not is_expression_number(op)


def _reached_by_gradients(function: func.FuncOp) -> set[SSAValue]:
    reached = set(outputs_of(function).values())
    for op in reversed(function.body.block.ops):
        if any(x in reached and is_float(dtype_of(x)) for x in op.results):
            reached.update(differentiable_operands(op))
    return reached
