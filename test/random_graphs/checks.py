"""Runs a case at a level, and shrinks it if it fails."""

import traceback
from functools import partial

import lamina
from lamina.dialects.context import make_context
from lamina.dialects.diagnostics import verify
from lamina.dialects.interpreter import interpret_module
from lamina.driver.passes import parse_steps

from .oracle import Oracle

GRAPH_PASSES = (
    "nn-fold-constants,nn-canonicalize,cse,nn-recognize-composites,nn-fold-scales,"
    "nn-merge-matmuls,nn-layout,nn-transpose-vecdot,nn-hoist-constants"
)


def _interpreted_after(pipeline, module):
    for step in parse_steps(pipeline):
        step.apply(make_context(), module)
        verify(module)
    return partial(interpret_module, module)


def _compiled(level, module, **options):
    return lamina.compile(module, config=lamina.JitConfig(level), **options).run


LEVELS = {
    "graph": partial(_interpreted_after, GRAPH_PASSES),
    "O0": partial(_compiled, "O0"),
    "O1": partial(_compiled, "O1"),
    "O2": partial(_compiled, "O2"),
}
"""What turns a module into a function of its feeds. ``graph`` generates no code, so it is quick."""


def fault(case, level):
    """How ``level`` goes wrong on ``case``, if it does."""
    oracles = [Oracle(case.module(), feeds) for feeds in case.feeds()]
    try:
        run = LEVELS[level](case.module())
        results = [run(oracle.feeds) for oracle in oracles]
    except Exception:
        return traceback.format_exc(limit=-4)
    return next(filter(None, map(Oracle.objection, oracles, results)), None)


def shrink(case, fails):
    """A case that still ``fails``, but not once any one output or operation is taken away."""
    while smaller := next(filter(fails, _smaller_cases(case)), None):
        case = smaller
    return case


def _smaller_cases(case):
    draft, outputs = case.draft, case.outputs
    cuts = [value for value in case.inputs if value not in draft.block.args]
    results = [op.result for op in case.ops()]
    for value in results:
        if [value] != outputs:
            yield draft.case([value], cuts)
    for n in range(len(outputs) if len(outputs) > 1 else 0):
        yield draft.case(outputs[:n] + outputs[n + 1 :], cuts)
    for value in reversed(results):
        if value not in outputs:
            yield draft.case(outputs, [*cuts, value])
