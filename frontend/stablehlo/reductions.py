"""Reductions and sorts, whose regions say how to combine or to compare two elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from ...core.dtypes import BOOL, I32, is_float, is_float8
from ...dialects import nn
from ...dialects.common.scalar import identity
from ...dialects.common.types import SCALAR_TYPES, dtype_of, element_dtype, tensor_type
from ...dialects.interpreter import splat_value
from ...dialects.nn import Tensor, tracing
from ...dialects.nn.helpers.indexing import argsort, gather_elements
from ...dialects.nn.regions import free_values
from ...errors import UnsupportedError
from .elementwise import comparable, total_order
from .node import Node, Rules, operands_of, plain, results_of, setting

rule = Rules()

_REDUCERS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}
_ON_BOOLS = {
    **dict.fromkeys(("add", "or", "maximum"), "max"),
    **dict.fromkeys(("multiply", "and", "minimum"), "min"),
}


def reducer_of(region: Region) -> str | None:
    """One of ``nn``'s, if that is all the region does."""
    (result, *others), arguments = results_of(region), set(region.block.args)
    if others or is_float8(dtype := element_dtype(result.type)):
        return None
    reducers = (_ON_BOOLS if dtype == BOOL else _REDUCERS).items()
    return next(
        (kind for name, kind in reducers if set(operands_of(result, name)) == arguments), None
    )


def promoted(region: Region, operands: Sequence[Tensor]) -> list[Tensor]:
    """The region may work in wider types than its operation's operands have."""
    types = map(element_dtype, region.block.arg_types)
    return [x.astype(dtype) for x, dtype in zip(operands, types, strict=True)]


def with_init(kind: str, x: Tensor, init: Tensor) -> Tensor:
    return x if splat_value(init.value) == identity(kind, x.dtype) else x.apply(kind, init)


@rule("reduce")
def reduce(node: Node, *operands: Tensor) -> list[Tensor]:
    (region,), axes = node.op.regions, sorted(node.get("dimensions"))
    first, *rest = promoted(region, operands)
    if kind := reducer_of(region):
        return [with_init(kind, first.reduce(kind, axes), rest[0])]
    count, graph = len(operands) // 2, node.graph
    inputs, inits = [first, *(x.assume_shape(first.shape) for x in rest[:-count])], rest[-count:]
    if not axes:
        return node.apply(region, [*inits, *inputs])
    types = [x.value.type for x in inits] * 2
    combiner = _on_scalars(tracing.trace(graph, lambda *xs: node.apply(region, xs), types))
    kept = [extent for axis, extent in enumerate(first.shape) if axis not in axes]
    values, results = (
        [x.value for x in (*inputs, *inits)],
        [tensor_type(kept, x.dtype) for x in inits],
    )
    op = nn.GenericReduceOp.of(values, *results, body=combiner, axes=axes)
    op.verify_()
    op.location = graph.location
    graph.insert(op)
    return list(map(graph, op.results))


def _on_scalars(traced: Block) -> Block:
    """A block on tensors of no axes, with the constants that it takes from outside."""
    block = Block(arg_types=[SCALAR_TYPES[dtype_of(x)] for x in traced.args])
    values: dict[SSAValue, SSAValue] = dict(zip(traced.args, block.args, strict=True))
    outside: list[Any] = [x.owner for x in free_values(traced)]
    if not all(isinstance(op, nn.ConstantOp) and not op.shape for op in outside):
        raise UnsupportedError("its region can use only constants from outside")
    for op in (*outside, *traced.ops):
        new = type(op).create(
            operands=[values[x] for x in op.operands],
            result_types=[SCALAR_TYPES[dtype_of(x)] for x in op.results],
            properties=op.properties,
        )
        block.add_op(new)
        values.update(zip(op.results, new.results, strict=True))
    traced.drop_all_references()
    return block


@rule("map")
def map_(node: Node, *operands: Tensor) -> Tensor:
    return node.apply(node.op.regions[0], operands)[0].broadcast_to(operands[0].shape)


def _mirrors(a: SSAValue, b: SSAValue, block: Block) -> bool:
    """Whether ``b`` is to the second of each pair of arguments what ``a`` is to the first."""
    if isinstance(a, BlockArgument) and a.block is block:
        return a.index % 2 == 0 and b is block.args[a.index + 1]
    x, y = a.owner, b.owner
    if not (isinstance(x, Operation) and isinstance(y, Operation) and x.parent is block):
        return a is b
    is_alike = (x.name, x.properties, a.type) == (y.name, y.properties, b.type) and not x.regions
    pairs = zip(x.operands, y.operands, strict=True)
    return is_alike and all(_mirrors(p, q, block) for p, q in pairs)


def _keys(test: SSAValue, block: Block) -> list[SSAValue]:
    """The comparisons of ``a < b or (a == b and ...)``, most significant first."""
    compared, halves = operands_of(test, "compare"), operands_of(test, "or")
    is_ordered = compared and setting(test, "comparison_direction") not in ("EQ", "NE")
    if is_ordered and any(_mirrors(a, b, block) for a, b in (compared, compared[::-1])):
        return [test]
    later = halves and operands_of(halves[1], "and")
    if later and operands_of(later[0], "compare", "EQ") == operands_of(halves[0], "compare"):
        return [*_keys(halves[0], block), *_keys(later[1], block)]
    raise UnsupportedError("its region must compare the same keys of both elements, in turn")


@rule("sort")
def sort(node: Node, *operands: Tensor) -> list[Tensor]:
    """A stable sort by each key, from the least significant."""
    (region,), axis = node.op.regions, node.get("dimension", -1) % operands[0].rank
    tests, shape, order = _keys(results_of(region)[0], region.block), operands[0].shape, None
    wanted = [operands_of(test, "compare")[0] for test in tests]
    keys = node.apply(region, [x for x in operands for _ in range(2)], wanted=wanted)
    for test, key in reversed(list(zip(tests, keys, strict=True))):
        key = comparable(key.broadcast_to(shape), setting(test, "compare_type"))
        is_less = setting(test, "comparison_direction") in ("LT", "LE")
        a, b = operands_of(test, "compare")
        key = key if order is None else gather_elements(key, order, axis)
        own = argsort(key, axis, shape[axis], descending=is_less != _mirrors(a, b, region.block))
        order = own if order is None else gather_elements(order, own, axis)
    assert order is not None
    return [gather_elements(x, order, axis) for x in operands]


@rule("chlo.top_k", "@mhlo.topk", "@stablehlo.dynamic_top_k")
def top_k(node: Node, x: Tensor, count: Tensor | None = None) -> list[Tensor]:
    given = node.get("composite_attributes") or node.get("mhlo.attributes")
    k = node.graph.sizes(count)[0] if count else plain(given.data["k"]) if given else node.get("k")
    order = argsort(total_order(x) if is_float(x.dtype) else x, x.rank - 1, k, descending=True)
    return [gather_elements(x, order, x.rank - 1), order.astype(I32)]
