"""Loops whose iterations are independent, but for their reductions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from xdsl.ir import Block, Region, SSAValue

from ...dialects.common.syntax import segment_sizes
from ...errors import UnsupportedError
from ...lowering.upstream.builder import INDEX, SEGMENTS
from . import integers, library, scalars
from .arrays import RestartError
from .branches import label
from .iterations import Iteration
from .kinds import Kind, NumberKind, Unbound, join, kind_of
from .loops import Loops
from .reductions import Reduction, reduction_of
from .slots import give_all, slot_for, take_all

_PRIVATE = Unbound(
    "is assigned in a parallel loop, so one iteration cannot pass it to another or to what follows "
    "the loop, except by a reduction such as 'total += x' or 'best = max(best, x)'"
)


class ParallelLoops(Loops):
    def parallel(self, node: Any, iteration: Iteration, exits: frozenset[type]) -> None:
        """Each iteration starts a reduction's variable at the identity."""
        if exits:
            raise UnsupportedError("a parallel loop cannot be left by break or return")
        code, before, assigned = self.code, self.variables, self.assigned(node)
        numbers = [x for x in sorted(assigned & self.live) if scalars.is_number(before.get(x))]
        found = ((name, reduction_of(name, node.body, self.evaluate)) for name in numbers)
        reductions = {name: x for name, x in found if x}
        kinds = {name: self._reduced_kind(name, before[name]) for name in reductions}
        identities = {name: x.identity(kinds[name]) for name, x in reductions.items()}
        slots = [slot_for(self.arrays, kind, [], node) for kind in kinds.values()]
        private = dict.fromkeys(assigned, _PRIVATE)
        header, self.live = self.live, (self.live - assigned) | set(reductions)
        with code.inside(scope := code.scope([INDEX])):
            scope.is_parallel, self.variables = True, before | private | identities
            counter = self.counter(scope.block.args[0], iteration)
            self.body(node, lambda: iteration.item(counter), frozenset())
            if kinds != {name: self._reduced_kind(name, self.variables[name]) for name in kinds}:
                raise RestartError
            parts = give_all(self.arrays, slots, [self.variables[name] for name in kinds])
            regions = list(map(self._combiner, reductions.values(), kinds.values(), parts))
            code.end("scf.reduce", parts, regions=regions)
        initial = give_all(self.arrays, slots, list(identities.values()))
        operands, types = [*self.bounds(iteration), *initial], [x.type for x in initial]
        segments: dict[str, Any] = {SEGMENTS: segment_sizes(1, 1, 1, len(initial))}
        loop = code.builder().op("scf.parallel", operands, types, [Region(scope.block)], **segments)
        self.variables, self.live = before | private, header
        for (name, x), total in zip(reductions.items(), take_all(slots, loop.results), strict=True):
            self.variables[name] = (
                library.operate(self.arrays, x.step, before[name], total)
                if isinstance(x.step, type)
                else library.call(self.arrays, x.step, (before[name], total), {})
            )

    def _reduced_kind(self, name: str, x: Any) -> NumberKind:
        """Widened by ``x``, and by all that earlier attempts have seen."""
        kinds, key = self.translation.findings.kinds, (self.translation.site, name)
        kind: Kind = join(own := kind_of(x), kinds.get(key, own), label(name))
        assert isinstance(kind, NumberKind)
        kind = replace(kind, low=integers.LEAST, high=integers.MOST) if kind.is_integer else kind
        kinds[key] = kind
        return kind

    def _combiner(self, reduction: Reduction, kind: NumberKind, value: SSAValue) -> Region:
        b = self.code.builder().inside(block := Block(arg_types=[value.type] * 2))
        b.op("scf.reduce.return", [b.value(reduction.operation(kind), block.args, value.type)])
        return Region(block)
