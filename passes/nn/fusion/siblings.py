"""Merges elementwise groups of one size, or the results of one reduction, into one kernel."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ....core.index import Index, product
from ....dialects import nn, te
from ....dialects.common.types import shape_of
from . import kinds
from .groups import MAX_WEIGHT, Group

MAX_OUTPUTS = 8
"""More streams of memory than this defeat a core's prefetcher."""


def merge_siblings(block: Block, groups: Sequence[Group], *, independent: bool) -> list[Group]:
    """Moves groups down into later ones. ``groups`` come last first, and so does the result."""
    places = {op: place for place, op in enumerate(block.ops)}
    homes: dict[Operation, list[Group]] = {}
    for group in groups:
        for op in group.members:
            homes.setdefault(op, []).append(group)
    latest: dict[Index, Group] = {}
    folds: dict[Hashable, Group] = {}
    remaining: list[Group] = []
    for group in groups:
        size = product(group.root.shape)
        users = [block.find_ancestor_op_in_block(use.operation) for use in group.root.result.uses]
        readers = [home for user in users if user for home in homes.get(user, ())]
        deadline = min(
            [places[home.root] for home in readers]
            + [places[user] for user in users if user and _runs_in_place(user, homes)]
        )
        hosts = readers + ([latest[size]] if independent and size in latest else [])
        fitting = [h for h in hosts if places[h.root] <= deadline and _can_merge(group, h)]
        if (twin := folds.get(fold := _fold_of(group))) and places[twin.root] <= deadline:
            fitting.append(twin)
        if (host := next(iter(fitting), None)) is None:
            remaining.append(group)
            folds |= {fold: group} if fold else {}
            if _is_plain(group):
                latest[size] = group
            continue
        has_other_readers = any(home is not host for home in readers)
        if has_other_readers or any(u not in homes for u in users):
            host.outputs.insert(0, group.root.result)
        if readers and not has_other_readers:
            group.why_apart = ""
        host.members |= group.members
        host.weight += group.weight
        for op in group.members:
            homes[op] = [host if home is group else home for home in homes[op]]
    return remaining


def _fold_of(group: Group) -> Hashable:
    """Equal for the results of one reduction with a combiner, which one kernel should share."""
    op = group.root
    return isinstance(op, te.ComputeOp) and op.has_combiner and (op.shape, *op.inputs)


def _runs_in_place(op: Operation, homes: Collection[Operation]) -> bool:
    """A reshape of a group's input stays outside that group."""
    return op not in homes or isinstance(op, nn.ReshapeOp)


def _is_plain(group: Group) -> bool:
    return group.is_elementwise and (
        all(map(_is_flat, group.members))
        or all(
            kinds.is_elementwise(op)
            or kinds.is_operand_form(op)
            or (isinstance(op, nn.SliceOp) and op.input.owner not in group.members)
            for op in group.members
        )
    )


def _is_flat(op: Operation) -> bool:
    """Whether it needs only an element's offset, so that reshapes around it cost nothing."""
    is_uniform = kinds.is_operand_form(op) and not any(shape_of(x) for x in op.operands)
    return is_uniform or kinds.is_elementwise(op) or isinstance(op, nn.ReshapeOp)


def _can_merge(group: Group, host: Group) -> bool:
    if product(group.root.shape) != product(host.root.shape):
        return False
    if len(host.outputs) == MAX_OUTPUTS or group.weight + host.weight > MAX_WEIGHT:
        return False
    # In another shape, a broadcast or sliced operand would be indexed by quotients and remainders.
    has_views = any(op.operands and kinds.is_view(op) for op in group.members)
    if group.root.shape != host.root.shape and has_views:
        return False
    return _is_plain(group) and _is_plain(host) and _is_read_in_place(group.root.result, host)


def _is_read_in_place(value: SSAValue, host: Group) -> bool:
    users = (use.operation for use in value.uses if use.operation in host.members)
    return all(map(kinds.is_elementwise, users))
