"""``nn-kv-cache``: makes a decoder's past keys and values state that is written in place."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...core.dtypes import BOOL, I32, I64
from ...core.index import Index, as_atom, free_names, substitute, symbol
from ...core.shapes import concrete
from ...core.training import CACHED, CACHED_TOKENS
from ...dialects import nn
from ...dialects.common.arrays import Array
from ...dialects.common.syntax import node_location
from ...dialects.common.types import dtype_of, shape_of, tensor_type
from ...dialects.entry import (
    GUARDS,
    STATE,
    add_guards,
    attributes_of,
    guards_of,
    input_name,
    main_function,
    set_signature,
)
from ...dialects.nn import Graph, Tensor
from ...dialects.nn.axes import positions
from ...dialects.nn.movement import replace_extent
from ...dialects.nn.regions import yielded
from ...dialects.state import KV_CACHE, editing_state
from ...errors import OptionError
from .dimensions import substitute_dimensions
from .matching import as_repeated, producer
from .rewriting import building_before, erase_unused

_CAPACITY = "the capacity of kv_cache"


@dataclass(frozen=True)
class KvCachePass(ModulePass):
    """Replaces each pair of a past input and a present output by a variable of fixed capacity.

    present = concat(past, new)  ->  cache = update_slice(cache, new, length)
                                     present = slice(cache, length + n)

    Another variable holds the length, which is measured at the start of each call. A measure
    follows the checks, since only there does a GPU stop after a failure. A ``capacity`` of 0 takes
    the module's attribute ``nn.kv_cache``, and without that the pass does nothing.
    """

    name = "nn-kv-cache"
    capacity: int = 0

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        default = op.attributes.pop(KV_CACHE, None)
        capacity = self.capacity or (default.value.data if isinstance(default, IntegerAttr) else 0)
        if not capacity:
            return
        main = main_function(op)
        if not (pairs := _pairs(main)):
            raise OptionError(
                "kv_cache: no output of the model is one of its inputs, extended along a symbolic "
                "axis. Export the model with its past keys and values as inputs of open length"
            )
        _settle_dimensions(main, pairs)
        _Cache(main, capacity).replace(_pairs(main))


@dataclass(frozen=True)
class _Pair:
    past: BlockArgument
    present: nn.ValueOp
    axis: int

    @property
    def length(self) -> Index:
        return shape_of(self.past)[self.axis]


def _pairs(main: FuncOp) -> list[_Pair]:
    pairs: dict[SSAValue, _Pair] = {}
    for value in yielded(main.body.block):
        if found := _extended(value):
            past, axis = found
            length = as_atom(shape_of(past)[axis])
            if isinstance(past, BlockArgument) and length and length.is_name:
                assert isinstance(value.owner, nn.ValueOp)
                pairs.setdefault(past, _Pair(past, value.owner, axis))
    return list(pairs.values())


def _extended(value: SSAValue) -> tuple[SSAValue, int] | None:
    """What it starts with, and along which axis: by a concat, or by writing rows after padding."""
    if concat := producer(value, nn.ConcatOp):
        return concat.inputs[0], concat.axis.int
    select = producer(value, nn.SelectOp)
    if select and (pad := producer(select.operands[1], nn.PadOp)) and not any(pad.low.data):
        axes = [axis for axis, amount in enumerate(pad.high) if amount != 0]
        return (pad.input, axes[0]) if len(axes) == 1 else None
    return None


def _settle_dimensions(main: FuncOp, pairs: list[_Pair]) -> None:
    """All layers get one length. A variable has a fixed shape, so an open batch becomes 1."""
    lengths = {str(pair.length) for pair in pairs}
    others = free_names(*(extent for pair in pairs for extent in shape_of(pair.past))) - lengths
    values: dict[str, Index] = dict.fromkeys(others, 1)
    values |= dict.fromkeys(lengths - {str(pairs[0].length)}, pairs[0].length)
    if values:
        substitute_dimensions(main, values)
        guards = [substitute(guard, values) for guard in guards_of(main)]
        if any(isinstance(guard, int) and guard < 0 for guard in guards):
            raise OptionError(f"kv_cache: give params a size for {', '.join(sorted(others))}")
        main.attributes.pop(GUARDS, None)
        add_guards(main, [guard for guard in guards if not isinstance(guard, int)])


class _Cache:
    def __init__(self, main: FuncOp, capacity: int) -> None:
        self.main, self.block, self.capacity = main, main.body.block, capacity
        self.starts: dict[object, SSAValue] = {}
        self.is_checked = False

    def replace(self, pairs: list[_Pair]) -> None:
        first, length = self.block.first_op, pairs[0].length
        assert first is not None
        totals = {pair.present.shape[pair.axis] for pair in pairs}
        if len(totals) > 1:
            listed = " and ".join(sorted(map(str, totals)))
            raise OptionError(f"kv_cache: the layers must keep equally many keys, got {listed}")
        names = [input_name(self.main, pair.past.index) for pair in pairs]
        self._drop_outputs({pair.present.result for pair in pairs})
        places = {op: number for number, op in enumerate(self.block.ops)}
        ordered = sorted(zip(pairs, names, strict=True), key=lambda x: places[x[0].present])
        with editing_state(self.main) as state:
            count = state.add(CACHED_TOKENS, Array.of(np.zeros((), I64)), [1])
            with building_before(first) as graph:
                graph.location = node_location(_CAPACITY)
                checked = self._checked_count(graph(count), pairs[0])
            measure = nn.MeasureOp.of([checked.value], names=[length])
            measure.location = node_location("kv_cache")
            self.block.insert_op_before(measure, first)
            self._detach_inputs(measure, {pair.past for pair in pairs})
            for pair, name in ordered:
                shape = concrete(replace_extent(shape_of(pair.past), pair.axis, self.capacity))
                zero = Array.of(np.zeros((), dtype_of(pair.past)))
                cache = state.add(f"{CACHED}of.{name}", zero, shape, is_appended=True)
                with building_before(measure.next_op or first) as graph:
                    past = graph(cache).narrow(pair.axis, 0, length)
                state.update(cache, self._append(pair, cache))
                pair.past.replace_all_uses_with(past.value)
            assert self.block.last_op is not None
            with building_before(self.block.last_op) as graph:
                state.update(count, graph.extents(list(totals)).value)
        self._drop_inputs({pair.past for pair in pairs})
        erase_unused(list(self.block.ops))

    def _append(self, pair: _Pair, cache: SSAValue) -> SSAValue:
        present, axis, total = pair.present, pair.axis, pair.present.shape[pair.axis]
        uses = list(present.result.uses)
        assert present.next_op is not None
        with building_before(present.next_op) as graph:
            graph.location = present.location
            if isinstance(present, nn.ConcatOp):
                new = graph.concat(list(map(graph, present.inputs[1:])), axis)
            else:
                new = graph(present.operands[2]).narrow(axis, pair.length, total - pair.length)
            operands = [new, self._starts(pair, graph), graph(cache)]
            updated = graph.emit(nn.UpdateSliceOp, operands, shape_of(cache), present.dtype)
            keys = updated.narrow(axis, 0, total)
        for use in uses:
            use.operation.operands[use.index] = keys.value
        return updated.value

    def _checked_count(self, count: Tensor, pair: _Pair) -> Tensor:
        """The capacity is checked at once, if the inputs' shapes tell how much the cache grows."""
        growth = pair.present.shape[pair.axis] - pair.length
        given = free_names(*(extent for x in self.block.args for extent in shape_of(x)))
        self.is_checked = free_names(growth) <= given - free_names(pair.length)
        if not self.is_checked:
            return count
        return count + self._check_capacity(count + count.graph.extents([growth]))

    def _check_capacity(self, total: Tensor) -> Tensor:
        return _check((total - 1).apply("max", 0), self.capacity, _CAPACITY)

    def _starts(self, pair: _Pair, graph: Graph) -> Tensor:
        """They follow the checks, which so come before any write."""
        present, axis, location = pair.present, pair.axis, graph.location
        kept = as_repeated(present.operands[0]) if isinstance(present, nn.SelectOp) else None
        if (key := (axis, len(present.shape), kept)) in self.starts:
            return graph(self.starts[key])
        start, zeros = pair.length, []
        if not self.is_checked:
            zeros.append(self._check_capacity(graph.extents([present.shape[axis]])))
        if kept:
            is_kept = graph(kept.source)
            is_new = positions(graph, is_kept.shape, _axis_of(is_kept, present, axis))
            changes = (is_kept.astype(BOOL) ^ (is_new < pair.length)).astype(I64)
            count = changes.reduce("add", range(changes.rank)).reshape([1])
            zeros.append(_check(count, 1, "kv_cache, which takes no padded or repeated positions"))
        if zeros:
            checked = sum(zeros, graph.extents([start]))
            start = symbol(f"{pair.length}_checked{len(self.starts)}")
            graph.insert(nn.MeasureOp.of([checked.value], names=[start]))
        graph.location = location
        starts = graph.extents([start if n == axis else 0 for n in range(len(present.shape))])
        self.starts[key] = starts.value
        return starts

    def _detach_inputs(self, measure: nn.MeasureOp, pasts: set[BlockArgument]) -> None:
        """No input's shape can name a measured length. A guard ties it to one of its own."""
        for argument in [x for x in self.block.args if x not in pasts]:
            if free_names(*(shape := shape_of(argument))).isdisjoint(measure.bound):
                continue
            own = [
                symbol(f"input{argument.index}_dim{axis}")
                if free_names(extent).intersection(measure.bound)
                else extent
                for axis, extent in enumerate(shape)
            ]
            uses, type = list(argument.uses), tensor_type(own, dtype_of(argument))
            given = Rewriter.replace_value_with_new_type(argument, type)
            assert measure.next_op is not None
            with building_before(measure.next_op) as graph:
                viewed = graph(given).assume_shape(shape)
            for use in uses:
                use.operation.operands[use.index] = viewed.value

    def _drop_outputs(self, presents: set[SSAValue]) -> None:
        arguments, results = attributes_of(self.main)
        pairs = zip(results, yielded(self.block), strict=True)
        kept = [(entry, x) for entry, x in pairs if x not in presents or STATE in entry]
        set_signature(self.main, arguments, [entry for entry, _ in kept], [x for _, x in kept])

    def _drop_inputs(self, pasts: set[BlockArgument]) -> None:
        arguments, results = attributes_of(self.main)
        kept = [
            entry for entry, x in zip(arguments, self.block.args, strict=True) if x not in pasts
        ]
        for past in pasts:
            self.block.erase_arg(past)
        set_signature(self.main, kept, results, yielded(self.block))


def _check(index: Tensor, extent: int, what: str) -> Tensor:
    """Zero. A gather checks an index, in a table that the cast makes a weight."""
    index.graph.location = node_location(what)
    return index.graph.iota(extent).astype(I32).gather(0, index).astype(I64) - index


def _axis_of(mask: Tensor, present: Operation, axis: int) -> int:
    """Where the positions lie in a mask, before it is broadcast."""
    total = shape_of(present.results[0])[axis]
    if total not in mask.shape:
        raise OptionError("kv_cache: a present output does not start with its past input")
    return mask.shape.index(total)
