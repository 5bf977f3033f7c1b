"""Makes an operation on whole ``te`` tensors from one in ``nn``, by the rules that lower ``nn``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

from ..dialects import nn
from ..dialects.te.program import Program
from ..dialects.te.terms import load
from ..dialects.types import tensor_type
from ..errors import InvalidModelError
from ..lowering.nn_to_te import lower_block
from ..passes.te.inline import inline
from .expressions import IndexExpr
from .tensors import Tensor, adopt


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except VerifyException as error:
        raise InvalidModelError(f"te.ops.{name}: {error}") from None


def from_nn(rule: Callable[..., nn.Tensor], name: str = "") -> Callable[..., Tensor]:
    """``rule`` gets an ``nn.Tensor`` for each tensor, and an ``Index`` for each extent."""
    name = name or rule.__name__

    @wraps(rule)
    def operation(*args: Any, **kwargs: Any) -> Tensor:
        block, program = Block(), Program([])
        graph = nn.Graph(block.add_op)

        def converted(x: Any) -> Any:
            if isinstance(x, tuple | list):
                return list(map(converted, x))
            if not isinstance(x, Tensor):
                return x.index if isinstance(x, IndexExpr) else x
            program.inputs.append(x.node)
            return graph(block.insert_arg(tensor_type(x.node.shape, x.dtype), len(block.args)))

        given, keywords = converted(args), {key: converted(x) for key, x in kwargs.items()}
        if not program.inputs or not isinstance(given[0] if given else None, nn.Tensor | list):
            raise InvalidModelError(f"te.ops.{name}: the first argument must be a te tensor")
        with blamed_on(name):
            block.add_op(nn.YieldOp.of([rule(*given, **keywords).value]))
        (last,) = lower_block(program, block, program.inputs)
        program.outputs = [result := program.compute(last.shape, lambda at: load(last, at))]
        tensor = adopt(inline(program), {result: name}, name)[result]
        tensor.op.guards += graph.guards
        return tensor

    return operation
