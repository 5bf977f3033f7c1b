"""Shows what the polyhedral passes know and have chosen."""

from __future__ import annotations

from dataclasses import dataclass

import islpy as isl

from ...dialects.common.diagnostics import place_of
from ..affine.sets import context
from . import tree
from .base import ScopPass
from .codegen import ast_build
from .dependences import maps_in
from .scop import Scop


@dataclass(frozen=True)
class PrintSchedulePass(ScopPass):
    """Prints each SCoP's statements, dependences and schedule, and the loops that this gives.

    The lines are comments, so the output of ``lamina-opt`` still parses.
    """

    name = "polyhedral-print"
    dependences: bool = True
    schedule: bool = True

    def run(self, scop: Scop) -> None:
        lines = [
            f"{x.name}: {place_of(x.op).rpartition(': ')[0]}" for x in scop.statements.values()
        ]
        for kind, array, pairs in scop.dependences.each if self.dependences else ():
            within = pairs.gist_domain(scop.domain).gist_range(scop.domain)
            lines += (f"{kind} dependence on {array}: {x}" for x in maps_in(within))
        if self.schedule:
            lines += describe(scop).splitlines()
        print("\n".join(f"// {line}" for line in lines))


def describe(scop: Scop) -> str:
    schedule = tree.to_isl(scop.domain, scop.schedule)
    printer = isl.Printer.to_str(context()).set_yaml_style(isl.yaml_style.BLOCK)
    loops = ast_build(isl.Set("{ : }", context())).node_from_schedule(schedule)
    return f"{printer.print_schedule(schedule).get_str().rstrip()}\n{loops.to_C_str()}"
