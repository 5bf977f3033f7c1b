"""Shows what the polyhedral passes know and have chosen."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import islpy as isl
from xdsl.ir import Operation

from ..affine.sets import MAX_OPERATIONS, GaveUpError, bounded, context
from . import tree
from .base import ScopPass
from .codegen import syntax_tree
from .dependences import maps_in
from .regions import SCHEDULE
from .scop import Scop, line_of


@dataclass(frozen=True)
class PrintSchedulePass(ScopPass):
    """Prints each SCoP's statements, dependences and schedule, and the loops that this gives.

    The lines are comments, so the output of ``lamina-opt`` still parses.
    """

    name = "polyhedral-print"
    dependences: bool = True
    schedule: bool = True

    def run(self, scop: Scop) -> None:
        lines = _statements(scop)
        for kind, array, pairs in scop.dependences.each if self.dependences else ():
            within = pairs.gist_domain(scop.domain).gist_range(scop.domain)
            lines += (f"{kind} dependence on {array}: {x}" for x in maps_in(within))
        if self.schedule:
            printer = isl.Printer.to_str(context()).set_yaml_style(isl.yaml_style.BLOCK)
            text = printer.print_schedule(tree.to_isl(scop.domain, scop.schedule)).get_str()
            lines += [*text.splitlines(), *_loops(scop)]
        print("\n".join(f"// {line}" for line in "\n".join(lines).splitlines()))


def scheduled_loops(kernel: Operation) -> str:
    lines: list[str] = []
    for region in (op for op in kernel.walk() if SCHEDULE in op.attributes):
        with suppress(GaveUpError), bounded(MAX_OPERATIONS):
            scop = Scop(region)
            lines += [*(f"// {x}" for x in _statements(scop)), *_loops(scop)]
    return "\n".join(lines)


def _statements(scop: Scop) -> list[str]:
    return [f"{scop.tuple_of(x)}: {line_of(x.op)}" for x in scop.statements.values()]


def _loops(scop: Scop) -> list[str]:
    return syntax_tree(scop, isl.Set("{ : }", context())).to_C_str().splitlines()
