"""``nn-add-loss``: gives a model the number that training lowers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block
from xdsl.passes import ModulePass

from ...core.dtypes import I64, is_float, working_type
from ...core.index import product
from ...core.training import IGNORED_CLASS, LOSS, TARGET
from ...dialects.common.syntax import node_location
from ...dialects.common.types import describe, tensor_type
from ...dialects.entry import NAME, STATE, attributes_of, main_function, output_name, set_signature
from ...dialects.nn import Tensor
from ...dialects.nn.axes import positions
from ...dialects.nn.helpers.indexing import checked, from_start_only
from ...dialects.nn.regions import yielded
from ...errors import InvalidModelError
from ...runtime.written_inputs import is_written
from ..nn.rewriting import building_before, erase_unused


@dataclass(frozen=True)
class AddLossPass(ModulePass):
    """Replaces the outputs by ``loss`` and then the prediction, which was the first of them.

    The loss is a mean, against a new input ``target``. With ``first_output``, the model has its
    own loss, and only that is kept.
    """

    name = "nn-add-loss"
    kind: Literal["cross_entropy", "mse", "first_output"] = "cross_entropy"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        block, (arguments, results) = function.body.block, attributes_of(function)
        assert block.last_op is not None
        numbers = [
            number
            for number, entries in enumerate(results)
            if STATE in entries or is_written(output_name(function, number))
        ]
        first = next((n for n in range(len(results)) if n not in numbers), None)
        if first is None:
            raise InvalidModelError("a model needs an output to be trained")
        kept = [(results[n], yielded(block)[n]) for n in (first, *numbers)]
        with building_before(block.last_op) as graph:
            graph.location = node_location(LOSS)
            self._check(prediction := graph(kept[0][1]), output_name(function, first))
            if self.kind != "first_output":
                if any(entries[NAME] == StringAttr(TARGET) for entries in arguments):
                    raise InvalidModelError(f"the loss adds an input '{TARGET}', and it has one")
                place = sum(STATE not in entries for entries in arguments)
                arguments.insert(place, {NAME: StringAttr(TARGET)})
                loss = self._loss(prediction, block, place)
                kept.insert(0, ({NAME: StringAttr(LOSS)}, loss.value))
        set_signature(function, arguments, [x for x, _ in kept], [value for _, value in kept])
        erase_unused(block.ops)

    def _check(self, x: Tensor, name: str) -> None:
        needs = {
            "first_output": "one number" if product(x.shape) != 1 else None,
            "cross_entropy": "an axis of classes" if not x.rank else None,
        }
        if need := needs.get(self.kind) if is_float(x.dtype) else "floats":
            hint = ": choose the loss 'cross_entropy' or 'mse'" * (need == "one number")
            raise InvalidModelError(
                f"the loss needs {need} in the first output, and '{name}' is "
                f"{describe(x.value)}{hint}"
            )

    def _loss(self, prediction: Tensor, block: Block, place: int) -> Tensor:
        """Also adds the target, as the block's argument at ``place``."""
        x = prediction.astype(working_type(prediction.dtype))
        if self.kind == "mse":
            target = block.insert_arg(prediction.value.type, place)
            error = x - x.graph(target).astype(x.dtype)
            return (error * error).mean(range(x.rank))
        return _cross_entropy(x, x.graph(block.insert_arg(tensor_type(x.shape[:-1], I64), place)))


def _cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """A target that is no class fails the call."""
    graph, last, rows = logits.graph, logits.rank - 1, range(target.rank)
    # Any shift leaves the result as it is, and one that is rounded has no gradient to compute.
    shifted = logits - logits.reduce("max", [last], keepdims=True).apply("floor")
    classes, counts = logits.shape[last], ~target.apply("eq", IGNORED_CLASS)
    label = checked(from_start_only(graph.where(counts, target, 0), classes), classes)
    is_chosen = positions(graph, logits.shape, last).apply("eq", label.reshape((*label.shape, 1)))
    chosen = graph.where(is_chosen, shifted, 0).reduce("add", [last])
    losses = shifted.apply("exp").reduce("add", [last]).apply("log") - chosen
    count = counts.astype(logits.dtype).reduce("add", rows).apply("max", 1)
    return graph.where(counts, losses, 0).reduce("add", rows) / count
