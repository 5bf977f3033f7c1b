"""Activation functions."""

from __future__ import annotations

from ....core.index import product
from ....dialects import nn
from ....dialects.nn import Tensor
from ....dialects.nn.axes import positions
from ....dialects.nn.helpers.functions import clamp, gelu, relu, rounded_once, where
from ....dialects.nn.helpers.indexing import arg_extreme
from ....dialects.nn.helpers.transcendental import expm1, log_softmax, sigmoid, softplus
from ..operands import axis_of
from ..rules import Node, RuleTable

rule = RuleTable()

rule("Relu")(relu)
rule("Gelu")(gelu)
rule("Sigmoid")(sigmoid)
rule("Softplus")(softplus)


@rule("LeakyRelu")
@rounded_once
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x < 0, x * alpha, x)


@rule("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return where(x < 0, x * slope.broadcast_to(x.shape), x)


@rule("ThresholdedRelu")
@rounded_once
def thresholded_relu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x > alpha, x, 0)


@rule("Elu")
@rounded_once
def elu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x < 0, alpha * expm1(x), x)


@rule("Selu")
@rounded_once
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@rule("Celu")
@rounded_once
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x < 0, alpha * expm1(x / alpha), x)


@rule("HardSigmoid")
@rounded_once
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return clamp(alpha * x + beta, 0, 1)


@rule("HardSwish")
@rounded_once
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)


@rule("Swish")
@rounded_once
def swish(x: Tensor, *, alpha: float) -> Tensor:
    return x * sigmoid(alpha * x)


@rule("Softsign")
@rounded_once
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@rule("Mish")
@rounded_once
def mish(x: Tensor) -> Tensor:
    return x * softplus(x).apply("tanh")


def _rows(x: Tensor, axis: int, node: Node) -> tuple[Tensor, int]:
    """Before opset 13, a row spans ``axis`` and every later one."""
    axis = axis_of(axis, x.rank)
    return x if node.opset >= 13 else x.reshape((*x.shape[:axis], product(x.shape[axis:]))), axis


@rule("Softmax")
def softmax(x: Tensor, *, axis: int, node: Node) -> Tensor:
    rows, axis = _rows(x, axis, node)
    return rows.emit(nn.SoftmaxOp, rows.shape, axis=axis).reshape(x.shape)


@rule("LogSoftmax")
def log_softmax_(x: Tensor, *, axis: int, node: Node) -> Tensor:
    return log_softmax(*_rows(x, axis, node)).reshape(x.shape)


@rule("Hardmax")
def hardmax(x: Tensor, *, axis: int, node: Node) -> Tensor:
    rows, axis = _rows(x, axis, node)
    places = positions(x.graph, rows.shape, axis)
    is_first_maximum = places.apply("eq", arg_extreme("max", rows, axis, keepdims=1))
    return is_first_maximum.astype(x.dtype).reshape(x.shape)
