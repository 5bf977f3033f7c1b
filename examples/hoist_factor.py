"""A pass on te kernels. See docs/guides/kernel-passes.md."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from lamina.dialects import te
from lamina.dialects.te import terms
from xdsl.passes import ModulePass


def hoist(term: terms.Term) -> terms.Term:
    """sum(a * b) -> a * sum(b), where a does not depend on the sum's variables."""
    match term:
        case terms.Reduce(kind="add", body=terms.Apply(function="mul", operands=(a, b))):
            variables = {name for name, _ in term.axes}
            for factor, rest in (a, b), (b, a):
                if factor.names.isdisjoint(variables):
                    return factor * hoist(terms.with_parts(term, [rest]))
    return term


@dataclass(frozen=True)
class HoistFactorPass(ModulePass):
    """Moves loop-invariant factors out of sums."""

    name = "hoist-factor"

    def apply(self, ctx: Any, op: Any) -> None:
        @cache  # An expression is a DAG, so visit each shared term once.
        def visit(term: terms.Term) -> terms.Term:
            return hoist(terms.with_parts(term, [visit(part) for part in term.parts]))

        for kernel in [each for each in op.ops if isinstance(each, te.KernelOp)]:
            graph = te.read_kernel(kernel)
            for stage in graph.stages:
                stage.expressions = tuple(map(visit, stage.expressions))
            te.rewrite_kernel(kernel, graph)


def register(registry: Any) -> None:
    registry.add_pass(HoistFactorPass)
