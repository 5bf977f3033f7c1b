"""Calls a function of ``nn.vocabulary`` on ``te`` tensors, by the rules that lower ``nn``."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

from ..core.dtypes import BOOL, F32, I64, DType, is_float, native
from ..dialects import nn
from ..dialects.common.arrays import Array
from ..dialects.common.types import tensor_type
from ..dialects.nn import vocabulary
from ..dialects.nn.promotion import Promotion
from ..dialects.te import terms
from ..dialects.te.stage_graph import StageGraph
from ..errors import InvalidModelError
from ..lowering.graph.nn_to_te import lower_block
from ..passes.te.inline import inline
from .expressions import Expr, IndexExpr, as_dtype, as_expr, common_type
from .graphs import emit_constant
from .tensors import Operation, Tensor, adopt, compute


class _ElementRules(Promotion):
    """Whole tensors promote as their elements do, so nothing becomes float64 unasked."""

    def common(self, dtypes: Collection[DType], numbers: Sequence[float]) -> DType:
        return common_type(dtypes, numbers)

    def real(self, dtype: DType) -> DType:
        return dtype if is_float(dtype) else F32

    ratio = real

    def total(self, dtype: DType) -> DType:
        return I64 if dtype == BOOL else dtype


def asarray(values: Any, dtype: Any = None) -> Tensor:
    """A constant, which is stored with the kernel."""
    data = np.array(values, None if dtype is None else as_dtype(dtype))
    op = Operation("constant", data.shape, [as_dtype(native(data.dtype))])
    op.data = data.astype(native(data.dtype))
    return op.outputs[0]


class _Recorder(nn.Graph):
    """A graph whose arguments are ``te`` tensors."""

    promotion = _ElementRules()

    def __init__(self) -> None:
        self.block, self.program = Block(), StageGraph([])
        super().__init__(self.block.add_op)

    def constant(self, data: Array | np.ndarray) -> nn.Tensor:
        return self.operand(asarray(data.read() if isinstance(data, Array) else data))

    def operand(self, x: Any) -> Any:
        if isinstance(x, IndexExpr):
            return x.index
        if isinstance(x, Expr) or (isinstance(x, np.floating) and not isinstance(x, float)):
            if isinstance(term := as_expr(x).term, terms.Constant):
                return self.full((), term.value, term.dtype)
            x = compute((), lambda: Expr(term), "scalar")
        if not isinstance(x, Tensor):
            return x
        self.program.inputs.append(x.node)
        return self(self.block.insert_arg(tensor_type(x.node.shape, x.dtype), len(self.block.args)))

    def tensor(self, value: nn.Tensor, name: str) -> Tensor:
        program = self.program
        self.block.add_op(nn.YieldOp.of([value.value]))
        (last,) = lower_block(program, self.block, program.inputs)
        program.outputs = [result := program.compute(last.shape, lambda at: terms.load(last, at))]
        tensor = adopt(inline(program), {result: name}, name)[result]
        tensor.op.guards += self.guards
        return tensor


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Beside an ``nn.Tensor``, a ``te`` tensor that reads no placeholder joins that graph."""
    given = vocabulary.leaves([args, list(kwargs.values())])
    graph = next((x.graph for x in given if isinstance(x, nn.Tensor)), None) or _Recorder()

    def operand(x: Any) -> Any:
        if isinstance(graph, _Recorder):
            return graph.operand(x)
        if isinstance(x, Tensor):
            return emit_constant(graph, x)
        return x.index if isinstance(x, IndexExpr) else x

    args, kwargs = vocabulary.map_leaves(operand, (args, kwargs))
    if not isinstance(graph, _Recorder):
        return vocabulary.call(graph, name, *args, **kwargs)
    try:
        return graph.tensor(vocabulary.call(graph, name, *args, **kwargs), name)
    except VerifyException as error:
        raise InvalidModelError(f"te.ops.{name}: {error}") from None
