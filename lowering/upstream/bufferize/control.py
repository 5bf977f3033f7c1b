"""Carries memrefs through loops, conditionals, branches and calls.

A memref that is passed on belongs to its receiver, which frees it or passes it on in turn. A loop
that leaves a tensor in the memref that it came in does not carry that memref at all.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ....dialects import plan
from ....dialects.common.diagnostics import place_of
from ....dialects.common.syntax import segment_sizes
from ....dialects.common.types import is_tensor
from ....errors import UnsupportedError
from ..aliases import VIEWS, Aliases
from ..builder import SEGMENTS, Builder
from ..operations import (
    FOR_LOOPS,
    functions_by_name,
    integers,
    is_scalar,
    last,
    memref_like,
    outer_ops,
    sizes_of,
    tensors_among,
    used_values,
)
from .buffers import Buffers
from .rules import Site, apply_rule, insert_slice

_CONDITIONALS = ("affine.if", "scf.if", "scf.index_switch")


def bufferize(function: FuncOp, module: ModuleOp) -> None:
    ops = list(outer_ops(function))
    if not tensors_among([*function.args, *(x for op in ops for x in op.results)]):
        return
    for op in ops:
        if op.name == "arith.select" and is_scalar(op.operands[0]) and is_tensor(op.results[0]):
            _select_as_conditional(op)
    inputs = frozenset[SSAValue]()
    if plan.is_loop_kernel(function):
        written = Aliases(function, functions_by_name(module)).writers([function])
        inputs = frozenset(function.args).difference(written)
    (bufferizer := _Bufferizer(inputs)).region(function.body, None)
    for op in bufferizer.replaced:
        op.detach()
        op.drop_all_references()
    sides = function.function_type.inputs, function.function_type.outputs
    function.function_type = builtin.FunctionType.from_lists(*map(_buffer_types, sides))


def _select_as_conditional(op: Operation) -> None:
    b, blocks = Builder.before(op), [Block(), Block()]
    for block, value in zip(blocks, op.operands[1:], strict=True):
        b.inside(block).op("scf.yield", [value])
    regions = list(map(Region, blocks))
    Rewriter.replace_op(op, [], b.op("scf.if", op.operands[:1], op.result_types, regions).results)


def _buffer_types(types: Iterable[Attribute]) -> list[Attribute]:
    return [memref_like(x) if isinstance(x, builtin.TensorType) else x for x in types]


def _end(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


class _Bufferizer:
    def __init__(self, inputs: frozenset[SSAValue]) -> None:
        self.inputs = inputs
        self.replaced: list[Operation] = []
        """They are erased at the end, since the names of tensors must last until then."""

    def body(self, block: Block, buffers: Buffers) -> None:
        """All but the terminator."""
        for op in list(block.ops)[:-1]:
            if tensors_among((*op.operands, *op.results)):
                self.operation(op, buffers)
                self.replaced.append(op)
            else:
                self.regions(op, buffers)

    def regions(self, op: Operation, outer: Buffers) -> None:
        for region in () if isinstance(op, plan.InlineOp) else op.regions:
            self.region(region, outer)

    def operation(self, op: Operation, buffers: Buffers) -> None:
        b = Builder.before(op)
        if op.name in (*FOR_LOOPS, "scf.while"):
            self.loop(op, b, buffers)
        elif op.name in _CONDITIONALS:
            self.conditional(op, b, buffers)
        elif op.name == "scf.forall":
            self.forall(op, b, buffers)
        elif op.name in ("func.call", "memref.alloca_scope", "scf.execute_region"):
            self.regions(op, buffers)
            new = b.like(op, [buffers[x] for x in op.operands], _buffer_types(op.result_types))
            _receive(buffers, op.results, new.results)
        else:
            self.regions(op, buffers)
            try:
                apply_rule(Site(op, b, buffers, self.inputs))
            except UnsupportedError as error:
                raise UnsupportedError(f"{place_of(op)}: {error}") from None

    def region(self, region: Region, outer: Buffers | None) -> None:
        """Its entry's tensors are only read. Whatever it yields or returns is passed on."""
        if not region.blocks:
            return
        entry, *others = blocks = list(region.blocks)
        borrowed = {x: _memref_argument(x) for x in tensors_among(entry.args)}
        live = _live_tensors(region) if others else {entry: []}
        carried = {block: tensors_among(block.args) for block in others}
        has_edges = any(carried.values()) or any(live.values())
        received = {block: [*block.args, *live[block]] for block in others}
        for block in blocks:
            end = _end(block)
            buffers = Buffers(block, outer, (x for to in end.successors for x in live[to]))
            buffers.memrefs.update(borrowed)
            for x in carried.get(block, ()):
                buffers.adopt(x, _memref_argument(x))
            for x in live[block]:
                buffers.adopt(x, block.insert_arg(memref_like(x.type), len(block.args)))
            self.body(block, buffers)
            if has_edges and end.successors:
                self.branch(end, buffers, live, received)
            elif end.name == "scf.reduce" and tensors_among(end.operands):
                raise UnsupportedError(f"{place_of(end)}: it cannot reduce tensors")
            else:
                end.operands = buffers.leave(Builder.before(end), end.operands)
        for argument in [*borrowed, *(x for values in carried.values() for x in values)]:
            _erase_argument(argument)

    def branch(
        self,
        end: Operation,
        buffers: Buffers,
        live: Mapping[Block, Sequence[SSAValue]],
        received: Mapping[Block, Sequence[SSAValue]],
    ) -> None:
        """Each edge gets a block, which passes on what its target needs and frees the rest."""
        counts = [len(received[to]) - len(live[to]) for to in end.successors]
        own, edges = len(end.operands) - sum(counts), []
        given, region = iter(end.operands[own:]), end.parent_region()
        assert region is not None and end.parent is not None
        for target, count in zip(end.successors, counts, strict=True):
            b = Builder.before(end).inside(edge := Block())
            values = [next(given) for _ in range(count)] + list(live[target])
            b.op("cf.br", buffers.forked().leave(b, values), successors=[target])
            edges.append(edge)
        region.insert_block_after(edges, end.parent)
        changes: dict[str, Any] = {SEGMENTS: segment_sizes(1, 0, 0)} if own else {}
        if end.name == "cf.switch":
            changes["case_operand_segments"] = segment_sizes(*[0] * (len(edges) - 1))
        Builder.before(end).like(end, end.operands[:own], (), edges, **changes)
        Rewriter.erase_op(end)

    def loop(self, op: Operation, b: Builder, outer: Buffers) -> None:
        """A state goes round all the regions, and may have another number in each."""
        blocks = [region.block for region in op.regions]
        is_for = op.name in FOR_LOOPS
        states = [list(block.args)[is_for:] for block in blocks]
        scopes, memrefs = [Buffers(block, outer) for block in blocks], dict[SSAValue, SSAValue]()
        for block, arguments, scope in zip(blocks, states, scopes, strict=True):
            for x in tensors_among(arguments):
                memrefs[x] = _memref_argument(x)
                scope.adopt(x, memrefs[x])
            self.body(block, scope)
        given = [
            last(_end(block).operands, len(states[(n + 1) % len(blocks)]))
            for n, block in enumerate(blocks)
        ]
        initial, staying = last(op.operands, len(states[0])), dict[SSAValue, SSAValue]()
        for number, first in enumerate(states[0]):
            if not is_tensor(first):
                continue
            path = [first]
            for scope, values, following in zip(
                scopes, given, [*states[1:], states[0]], strict=True
            ):
                same = [
                    y
                    for x, y in zip(values, following, strict=True)
                    if scope[x] is memrefs[path[-1]]
                ]
                path += [first] if first in same else same[:1]
                if not same:
                    break
            if len(path) == len(blocks) + 1 and path[-1] is first:
                staying |= dict.fromkeys(path, outer.to_update(b, initial[number], op))
        for n, (block, scope) in enumerate(zip(blocks, scopes, strict=True)):
            end, following = _end(block), states[(n + 1) % len(blocks)]
            scope.owned = [x for x in scope.owned if all(x is not memrefs[y] for y in staying)]
            moving = [x for x, y in zip(given[n], following, strict=True) if y not in staying]
            flag = list(end.operands[: len(end.operands) - len(following)])
            end.operands = flag + scope.leave(Builder.before(end), moving)
        operands = list(op.operands[: len(op.operands) - len(initial)])
        for x, state in zip(initial, states[0], strict=True):
            if state not in staying:
                operands.append(self.handed_over(x, op, b, outer) if is_tensor(x) else x)
        for state, memref in memrefs.items():
            if state in staying:
                memref.name_hint = None
                memref.replace_all_uses_with(staying[state])
                _erase_argument(memref)
            _erase_argument(state)
        finals = list(zip(op.results, states[-1], strict=True))
        moving = [result for result, state in finals if state not in staying]
        changes = _with_last_segment(op, len(moving))
        new = b.like(op, operands, _buffer_types(x.type for x in moving), **changes)
        _receive(outer, moving, new.results)
        for result, state in finals:
            if state in staying:
                outer.define(result, staying[state])

    @staticmethod
    def handed_over(tensor: SSAValue, op: Operation, b: Builder, outer: Buffers) -> SSAValue:
        """A memref that holds ``tensor``, and that ``op`` will free."""
        memref = outer[tensor]
        is_spare = outer.can_overwrite(tensor, op) and memref in outer.owned
        return outer.given_up(memref if is_spare else outer.copy_of(b, memref))

    def conditional(self, op: Operation, b: Builder, outer: Buffers) -> None:
        """A result stays in a memref that dies here, if a branch yields that one."""
        dying = [x for x in tensors_among(used_values(op)) if outer.dies_at(x, op)]
        spare, blocks = {outer[x] for x in dying}, [region.block for region in op.regions]
        taken, scopes = set(map(_storage, spare)), [Buffers(block, outer) for block in blocks]
        for block, scope in zip(blocks, scopes, strict=True):
            scope.writable.update(map(outer.base, dying))
            self.body(block, scope)
        staying: dict[int, SSAValue] = {}
        for number, result in enumerate(op.results):
            given = [
                scope[_end(x).operands[number]] for x, scope in zip(blocks, scopes, strict=True)
            ]
            home = next((x for x in given if x in spare), None)
            if home is None or _storage(home) in map(_storage, staying.values()):
                continue
            is_static = DYNAMIC_INDEX not in sizes_of(result.type)
            if all(x is home or (is_static and _storage(x) not in taken) for x in given):
                staying[number] = home
        for block, scope in zip(blocks, scopes, strict=True):
            end = _end(block)
            inner, values = Builder.before(end), list(end.operands)
            end.operands = [
                scope.to_pass_on(inner, x) for n, x in enumerate(values) if n not in staying
            ]
            for number, home in staying.items():
                if scope[values[number]] is not home:
                    inner.op("memref.copy", [scope[values[number]], home])
            scope.free(inner)
        moving = [x for number, x in enumerate(op.results) if number not in staying]
        _receive(
            outer, moving, b.like(op, op.operands, _buffer_types(x.type for x in moving)).results
        )
        for number, home in staying.items():
            outer.define(op.results[number], home)

    def forall(self, op: Operation, b: Builder, outer: Buffers) -> None:
        """Each iteration writes its slices of the shared outputs at its end."""
        block, count = op.regions[0].block, len(op.results)
        scope, shared = Buffers(block, outer), last(block.args, count)
        for result, x, argument in zip(op.results, last(op.operands, count), shared, strict=True):
            outer.define(result, outer.to_update(b, x, op))
            scope.memrefs[argument] = outer[result]
        self.body(block, scope)
        for insert in list((end := _end(block)).regions[0].ops):
            part, whole = (scope[x] for x in insert.operands[:2])
            insert_slice(Builder(Builder.before(end).insert, insert.location), insert, part, whole)
            Rewriter.erase_op(insert)
        scope.free(Builder.before(end))
        for argument in shared:
            _erase_argument(argument)
        b.like(op, op.operands[: len(op.operands) - count], (), **_with_last_segment(op, 0))


def _receive(buffers: Buffers, old: Sequence[SSAValue], new: Sequence[SSAValue]) -> None:
    for result, value in zip(old, new, strict=True):
        if is_tensor(result):
            buffers.adopt(result, value)
        else:
            result.replace_all_uses_with(value)


def _memref_argument(tensor: SSAValue) -> SSAValue:
    """A new argument, beside the one that it is to replace."""
    assert isinstance(tensor, BlockArgument)
    return tensor.block.insert_arg(memref_like(tensor.type), tensor.index)


def _erase_argument(argument: SSAValue) -> None:
    assert isinstance(argument, BlockArgument)
    argument.block.erase_arg(argument, safe_erase=False)


def _with_last_segment(op: Operation, size: int) -> dict[str, Any]:
    if SEGMENTS not in op.properties:
        return {}
    return {SEGMENTS: segment_sizes(*integers(op, SEGMENTS)[:-1], size)}


def _storage(memref: SSAValue) -> SSAValue:
    while isinstance(op := memref.owner, Operation) and op.name in VIEWS:
        memref = op.operands[0]
    return memref


def _live_tensors(region: Region) -> dict[Block, list[SSAValue]]:
    """For each block, the tensors from other blocks of the region that it must be given."""
    live: dict[Block, dict[SSAValue, None]] = {block: {} for block in region.blocks}
    pending = [
        (block, x)
        for block in region.blocks
        for op in block.ops
        for x in tensors_among(used_values(op))
    ]
    for block, value in pending:
        home = value.owner if isinstance(value.owner, Block) else value.owner.parent
        is_borrowed = home is region.first_block and isinstance(value, BlockArgument)
        if home in live and home is not block and not is_borrowed and value not in live[block]:
            live[block][value] = None
            pending += ((earlier, value) for earlier in block.predecessors())
    return {block: list(values) for block, values in live.items()}
