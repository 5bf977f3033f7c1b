"""Operators that draw random numbers, from the model's own counter."""

from __future__ import annotations

from typing import Any, TypeAlias

from ....core.dtypes import F64, I64, U64, is_float, working_type
from ....core.index import Index
from ....dialects.common.syntax import require
from ....dialects.nn import ScanOp, Tensor
from ....dialects.nn.axes import insert_axis
from ....dialects.nn.helpers.functions import widened
from ....dialects.nn.helpers.indexing import argsort
from ... import random_bits
from ..rules import Context, RuleTable, tensor_of

rule = RuleTable()

Number: TypeAlias = "Tensor | Index | float"


@rule("rand", "rand_like", "rand.generator")
def rand(*_: Any, node: Context) -> Tensor:
    dtype = node.dtype if is_float(node.dtype) else F64
    return random_bits.uniform(node.graph, node.shape, dtype, None)


@rule("uniform", "prims::uniform")
def uniform(_: Any, low: Number, high: Number, *__: Any, node: Context) -> Tensor:
    low, high = (tensor_of(node.graph, x, working_type(node.dtype)) for x in (low, high))
    return low + (high - low) * rand(node=node)


@rule("randn", "randn_like", "randn.generator")
def randn(*_: Any, node: Context) -> Tensor:
    return random_bits.normal(node.graph, node.shape, node.dtype, None)


@rule("normal.Tensor_Tensor", "normal.Tensor_float", "normal.float_Tensor", "normal.float_float")
def normal(mean: Number, deviation: Number, *_: Any, node: Context) -> Tensor:
    x = randn(node=node)
    return tensor_of(x.graph, mean, x.dtype) + tensor_of(x.graph, deviation, x.dtype) * x


rule("normal_functional", "prims::normal")(lambda _, *given, node: normal(*given, node=node))


@rule("randint.low", "randint.low_generator")
def randint(low: Number, high: Number, *_: Any, node: Context) -> Tensor:
    low, high = (tensor_of(node.graph, x, I64) for x in (low, high))
    bits = random_bits.bits(node.graph, node.shape, None)
    return bits.apply("rem", (high - low).astype(U64)).astype(I64) + low


rule("randint", "randint.generator")(lambda *given, node: randint(0, *given, node=node))
rule("randint_like")(lambda _, *given, node: randint(0, *given, node=node))
rule("randint_like.low_dtype")(lambda _, *given, node: randint(*given, node=node))


@rule("randperm")
def randperm(*_: Any, node: Context) -> Tensor:
    return argsort(random_bits.uniform(node.graph, node.shape, F64, None), 0, node.shape[0])


@rule("bernoulli.p", "bernoulli.Tensor")
def bernoulli_like(x: Tensor, p: Number, *_: Any) -> Tensor:
    dtype = working_type(x.dtype) if is_float(x.dtype) else F64
    return random_bits.uniform(x.graph, x.shape, dtype, None) < tensor_of(x.graph, p, dtype)


rule("bernoulli")(lambda p, *_: bernoulli_like(p, p))


@rule("multinomial")
def multinomial(weights: Tensor, count: Index, replaces: bool, *_: Any, node: Context) -> Tensor:
    require(weights.rank, "it needs an axis")
    x, last = widened(weights), weights.rank - 1
    if not replaces:  # The first to finish, in a race whose times are exponential.
        times = -(1 - random_bits.uniform(x.graph, x.shape, x.dtype, None)).apply("log")
        x.graph.assume(x.shape[last] - count)
        return argsort((x > 0).select(x / times, -1), last, count, descending=True)
    sums = insert_axis(x.emit(ScanOp, x.shape, kind="add", axis=last), last)
    levels = random_bits.uniform(x.graph, (*node.shape, 1), x.dtype, None)
    is_passed = sums <= levels * sums.reduce("max", [last + 1], keepdims=True)
    return is_passed.astype(I64).reduce("add", [last + 1])
