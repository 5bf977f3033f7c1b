"""Dominator trees, by Lengauer and Tarjan's algorithm. xDSL's takes quadratic time and more."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block


def dominator_tree(entry: Block) -> dict[Block, list[Block]]:
    """For each block that ``entry`` reaches, those that it immediately dominates."""
    if not _successors(entry):
        return {entry: []}
    numbers: dict[Block, int] = {}
    parents, pending = [], [(entry, 0)]
    while pending:
        block, parent = pending.pop()
        if block not in numbers:
            numbers[block] = len(parents)
            parents.append(parent)
            pending += [(x, numbers[block]) for x in reversed(_successors(block))]
    predecessors: list[list[int]] = [[] for _ in numbers]
    for block, number in numbers.items():
        for successor in _successors(block):
            predecessors[numbers[successor]].append(number)
    blocks, children = list(numbers), {block: [] for block in numbers}
    for block, dominator in zip(blocks[1:], _dominators(parents, predecessors)[1:], strict=True):
        children[blocks[dominator]].append(block)
    return children


def _successors(block: Block) -> Sequence[Block]:
    """A branch out of the region is for the verifier to refuse."""
    targets = () if block.last_op is None else block.last_op.successors
    return [target for target in targets if target.parent is block.parent]


def _dominators(parents: Sequence[int], predecessors: Sequence[Sequence[int]]) -> list[int]:
    """The immediate ones, of nodes that are numbered in depth-first order."""
    nodes = range(len(parents))
    semi, best, ancestors, dominators = list(nodes), list(nodes), list(parents), list(parents)
    waiting: list[list[int]] = [[] for _ in nodes]

    def lowest(node: int, linked: int) -> int:
        """The ancestor from ``linked`` on with the least semidominator. Shortens the path."""
        path = [node]
        while ancestors[path[-1]] >= linked:
            path.append(ancestors[path[-1]])
        for lower, upper in zip(path[-2::-1], path[:0:-1], strict=True):
            best[lower] = min(best[lower], best[upper], key=semi.__getitem__)
            ancestors[lower] = ancestors[upper]
        return best[node]

    for node in reversed(nodes[1:]):
        semi[node] = min(semi[lowest(x, node + 1)] for x in predecessors[node])
        waiting[semi[node]].append(node)
        while waiting[parent := parents[node]]:
            least = lowest(other := waiting[parent].pop(), node)
            dominators[other] = least if semi[least] < semi[other] else parent
    for node in nodes[1:]:
        if dominators[node] != semi[node]:
            dominators[node] = dominators[dominators[node]]
    return dominators
