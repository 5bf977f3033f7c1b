"""Makes an operation on whole ``te`` tensors from one in ``nn``, by the rules that lower ``nn``."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

from ..dialects import nn
from ..dialects.common.syntax import require
from ..dialects.common.types import tensor_type
from ..dialects.te.stage_graph import StageGraph
from ..dialects.te.terms import load
from ..errors import InvalidModelError
from ..lowering.graph.nn_to_te import lower_block
from ..passes.te.inline import inline
from .expressions import IndexExpr
from .tensors import Tensor, adopt


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except VerifyException as error:
        raise InvalidModelError(f"te.ops.{name}: {error}") from None


def _require_tensors(call: inspect.BoundArguments) -> None:
    """Wherever the rule's annotations ask for them."""
    for name, given in call.arguments.items():
        wanted = call.signature.parameters[name].annotation
        if wanted is nn.Tensor:
            require(isinstance(given, Tensor), f"{name} must be a te tensor, got {given!r}")
        elif wanted == Sequence[nn.Tensor]:
            is_list = isinstance(given, tuple | list) and len(given) > 0
            fits = is_list and all(isinstance(x, Tensor) for x in given)
            require(fits, f"{name} must be a list of te tensors, got {given!r}")


def from_nn(rule: Callable[..., nn.Tensor], name: str = "") -> Callable[..., Tensor]:
    """``rule`` gets an ``nn.Tensor`` for each tensor, and an ``Index`` for each extent."""
    name, signature = name or rule.__name__, inspect.signature(rule, eval_str=True)

    @wraps(rule)
    def operation(*args: Any, **kwargs: Any) -> Tensor:
        block, program = Block(), StageGraph([])
        graph = nn.Graph(block.add_op)

        def converted(x: Any) -> Any:
            if isinstance(x, tuple | list):
                return list(map(converted, x))
            if not isinstance(x, Tensor):
                return x.index if isinstance(x, IndexExpr) else x
            program.inputs.append(x.node)
            return graph(block.insert_arg(tensor_type(x.node.shape, x.dtype), len(block.args)))

        given, keywords = converted(args), {key: converted(x) for key, x in kwargs.items()}
        with blamed_on(name):
            _require_tensors(signature.bind(*args, **kwargs))
            block.add_op(nn.YieldOp.of([rule(*given, **keywords).value]))
        (last,) = lower_block(program, block, program.inputs)
        program.outputs = [result := program.compute(last.shape, lambda at: load(last, at))]
        tensor = adopt(inline(program), {result: name}, name)[result]
        tensor.op.guards += graph.guards
        return tensor

    return operation
