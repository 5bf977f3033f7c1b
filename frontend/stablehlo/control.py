"""Calls, conditionals and loops. A loop that counts is recognised, with the rows that it stacks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Block, Region

from ...core.dtypes import I64
from ...core.index import Index, maximum, var
from ...dialects import nn
from ...dialects.common.syntax import require
from ...dialects.nn import Tensor, tracing
from ...dialects.nn.axes import flip
from ...dialects.nn.regions import yielded
from ...dialects.nn.sequential import UpdateSliceOp
from ...errors import UnsupportedError
from ...passes.nn.rewriting import warning
from . import elementwise, reductions
from .node import COUNTER, Node, Rules, operands_of, results_of, setting

rule = Rules()

rule("optimization_barrier", "@Sharding")(lambda node, *operands: list(operands))
rule("tuple")(lambda node, *operands: operands)
rule("get_tuple_element")(lambda node, items: items[node.get("index")])
rule("func.call")(lambda node, *operands: node.run(node.get("callee"), operands))

NAMED = {k: v for k, v in (elementwise.rule | reductions.rule).items() if k.startswith("chlo.")}
"""The composites that have rules of their own."""


@rule("composite")
def composite(node: Node, *operands: Tensor) -> Any:
    if (name := node.get("name")) in NAMED:
        return NAMED[name](node, *operands)
    return node.run(node.get("decomposition"), operands)


@rule("@check.expect_eq", "@check.expect_close", "@check.expect_almost_eq")
def expectation(node: Node, *operands: Tensor) -> list[Tensor]:
    warning(node.op, "the checks of StableHLO's own tests are left out: compare the results")
    return []


@rule("@shape_assertion")
def shape_assertion(node: Node, holds: Tensor, *shown: Tensor) -> list[Tensor]:
    """It becomes a guard."""
    if (known := node.graph.fixed(holds)) is not None:
        require(known[0], f"the shapes break its assertion: {node.get('error_message')}")
        return []
    test = holds.value.owner
    if not isinstance(test, nn.FunctionOp) or not test.function.is_predicate:
        raise UnsupportedError("it must compare two sizes")
    a, b = (node.graph.sizes(node.graph(x))[0] for x in test.operands)
    node.graph.assume(b - a - (test.function_name == "lt"))
    if test.function_name == "eq":
        node.graph.assume(a - b)
    return []


def _alike(values: Sequence[Tensor], models: Sequence[Tensor]) -> list[Tensor]:
    return [x.assume_shape(model.shape) for x, model in zip(values, models, strict=True)]


def _either(node: Node, condition: Tensor, then: Region, otherwise: tracing.Body) -> list[Tensor]:
    if (known := node.graph.fixed(condition)) is not None:
        return node.run(then, []) if known[0] else list(otherwise())
    if not node.op.results:
        return []
    taken = tracing.trace(node.graph, partial(node.run, then, []))
    models = list(map(node.graph, yielded(taken)))
    other = tracing.trace(node.graph, lambda: _alike(otherwise(), models))
    return tracing.choose(condition, taken, other)


@rule("if")
def if_(node: Node, condition: Tensor) -> list[Tensor]:
    return _either(node, condition, node.op.regions[0], partial(node.run, node.op.regions[1], []))


@rule("case")
def case(node: Node, index: Tensor, first: int = 0) -> list[Tensor]:
    """The last branch takes every index that has no other."""
    if first == len(node.op.regions) - 1:
        return node.run(node.op.regions[-1], [])
    rest = partial(case, node, index, first + 1)
    return _either(node, index.apply("eq", first), node.op.regions[first], rest)


@rule("while")
def while_(node: Node, *initial: Tensor) -> list[Tensor]:
    (condition, body), graph = node.op.regions, node.graph
    changing = [n for n, x in enumerate(results_of(body)) if x is not body.block.args[n]]

    def merged(numbers: Sequence[int], values: Sequence[Tensor]) -> list[Tensor]:
        return list((dict(enumerate(initial)) | dict(zip(numbers, values, strict=True))).values())

    if counting := _counting(node, initial):
        counter, first, count = counting
        carried, dtype = [n for n in changing if n != counter], initial[counter].dtype
        step = var(f"{COUNTER}{id(node.op)}", count)

        def counted(*values: Tensor) -> list[Tensor]:
            graph.values.assume(values[-1].value, np.array(first + step, object))
            results = node.run(body, merged([*carried, counter], values))
            return _alike([results[n] for n in carried], values[:-1])

        steps = (graph.iota(count) + graph.full((), first, I64)).astype(dtype)
        last = [initial[n] for n in carried]
        last = _counted_loop(node, counted, last, steps, step) if carried and count != 0 else last
        return merged([*carried, counter], [*last, graph.full((), first + count, dtype)])

    def tested(_: Tensor, *values: Tensor) -> list[Tensor]:
        results = _alike(node.run(body, merged(changing, values)), initial)
        return [*node.run(condition, results), *(results[n] for n in changing)]

    states = [*node.run(condition, initial), *(initial[n] for n in changing)]
    return merged(changing, tracing.loop(graph, tested, None, states, conditional=True)[1:])


def _counting(node: Node, initial: Sequence[Tensor]) -> tuple[int, Index, Index] | None:
    """For ``for (i = first; i < end; i += 1)``: the place of ``i``, ``first``, and the steps."""
    (condition, body), graph = node.op.regions, node.graph
    compared = operands_of(results_of(condition)[0], "compare", "LT")
    counter = next((x.index for x in condition.block.args if [x] == compared[:1]), None)
    if counter is None or initial[counter].dtype.kind != "i":
        return None
    added = operands_of(results_of(body)[counter], "add")
    if added[:1] != [body.block.args[counter]] or setting(added[1], "value") != 1:
        return None
    # The end must be known even if nothing is known of what the loop changes.
    unknown = Block(arg_types=[x.value.type for x in initial])
    parts = zip(initial, results_of(body), body.block.args, unknown.args, strict=True)
    values = [x if result is argument else graph(new) for x, result, argument, new in parts]
    scratch = tracing.trace(graph, partial(node.run, condition, values, wanted=compared[1:]))
    first, end = graph.fixed(initial[counter]), graph.fixed(graph(yielded(scratch)[0]))
    scratch.drop_all_references()
    return (counter, first[0], maximum(end[0] - first[0], 0)) if first and end else None


def _counted_loop(
    node: Node, body: tracing.Body, initial: Sequence[Tensor], steps: Tensor, step: Index
) -> list[Tensor]:
    """A state of which each step only writes its own row, as for ``lax.scan``, is stacked."""
    graph, (count,) = node.graph, steps.shape
    block = tracing.trace_step(graph, body, initial, [steps])
    end = block.last_op
    assert end is not None
    inside = nn.Graph(lambda op: block.insert_op_before(op, end), node.op.location)
    rows, is_reversed = dict[int, Tensor](), dict[int, bool]()
    for number, (state, result) in enumerate(zip(block.args, end.operands, strict=False)):
        write = result.owner
        if not (isinstance(write, UpdateSliceOp) and write.destination is state):
            continue
        update, starts = inside(write.update), graph.integers(graph(write.starts)) or [None]
        is_row = update.shape == (1, *write.shape[1:]) and write.shape[0] == count
        is_alone = state.has_one_use() and result.has_one_use()
        if is_row and is_alone and starts[0] in (step, count - 1 - step):
            rows[number], is_reversed[number] = update.reshape(write.shape[1:]), starts[0] != step
    kept, results = [n for n in range(len(initial)) if n not in rows], list(end.operands)
    end.operands = [*(results[number] for number in kept), *(x.value for x in rows.values())]
    for number in reversed(rows):
        write = results[number].owner
        assert isinstance(write, UpdateSliceOp)
        block.erase_op(write)
        block.erase_arg(block.args[number])
    finals = tracing.loop(graph, block, count, [initial[number] for number in kept], [steps])
    by_number = dict(zip([*kept, *rows], finals, strict=True))
    return [
        flip(by_number[n], 0) if is_reversed.get(n) else by_number[n] for n in sorted(by_number)
    ]
