"""PyTorch's higher-order operators. A body arrives as a function that builds it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import BOOL
from ....dialects.nn import Tensor, tracing
from ...measures import NotNativeError
from ..rules import Context, RuleTable

rule = RuleTable()

Body = Callable[..., list[Tensor]]


def _flag(x: Tensor) -> Tensor:
    return x.reshape(()).astype(BOOL)


def _like(values: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
    return [x.assume_shape(state.shape) for x, state in zip(values, states, strict=True)]


@rule("lamina::cond")
def cond(predicate: Tensor, then: Body, otherwise: Body, *, node: Context) -> list[Tensor]:
    """Where the branches differ in shape or measure one, a specialisation serves the second."""
    graph, flag = node.graph, _flag(predicate)
    if (known := graph.known(flag)) is not None:
        return then() if known else otherwise()
    guards = len(graph.guards)
    with suppress(NotNativeError, VerifyException):
        return tracing.choose(flag, tracing.trace(graph, then), tracing.trace(graph, otherwise))
    del graph.guards[guards:]
    return then() if graph.measures.assume("taken", flag, likely=True) else otherwise()


@rule("lamina::while_loop")
def while_loop(goes_on: Body, body: Body, *states: Tensor, node: Context) -> list[Tensor]:
    def flagged(values: Sequence[Tensor]) -> list[Tensor]:
        return [_flag(goes_on(*values)[0]), *values]

    def step(_: Tensor, *values: Tensor) -> list[Tensor]:
        return flagged(_like(body(*values), values))

    return tracing.loop(node.graph, step, None, flagged(states), conditional=True)[1:]


@rule("lamina::scan")
def scan(body: Body, carried: int, *operands: Tensor, node: Context) -> list[Tensor]:
    """``map`` is a scan that carries nothing."""
    initial, count = operands[:carried], operands[carried].shape[0]
    scanned = [x.assume_shape((count, *x.shape[1:])) for x in operands[carried:]]

    def step(*values: Tensor) -> list[Tensor]:
        results = body(*values)
        return [*_like(results[:carried], initial), *results[carried:]]

    return tracing.loop(node.graph, step, count, initial, scanned)
