"""Runs a case at a level, and shrinks it if it fails."""

import traceback
from functools import partial
from random import Random

import lamina
from lamina.core.targets.gpu import DEFAULT_ARCHS
from lamina.dialects.context import make_context
from lamina.dialects.interpreter import interpret_module
from lamina.dialects.verification import verify
from lamina.driver.passes import parse_steps
from lamina.runtime.gpu.device import visible_devices

from .oracle import Oracle

GRAPH_PASSES = (
    "nn-fold-constants,nn-canonicalize,cse,nn-recognize-composites,nn-fold-scales,"
    "nn-merge-matmuls,nn-layout,nn-transpose-vecdot,nn-hoist-constants"
)

FLAGS = {
    "const_folding_backend": ["CPU", ""],
    "cse": [True, False],
    "fold_reshape_op": [True, False],
    "fuse_reductions": [True, False],
    "kernel_fusion_level": [0, 1, 2, 3],
    "kernel_selection": [True, False],
    "num_stream": [1, 2],
    "pattern_substitution": [True, False],
    "rt_const_folding": [False, True],
    "transpose_vecdot": [False, True],
}


def _after_graph_passes(case):
    module = case.module()
    for step in parse_steps(GRAPH_PASSES):
        step.apply(make_context(), module)
        verify(module)
    return partial(interpret_module, module)


def _at_level(level, case, mode="auto", **flags):
    return lamina.compile(case.module(), config=lamina.JitConfig(level, mode), **flags).run


def random_flags(seed):
    random = Random(seed)
    return {name: random.choice(values) for name, values in FLAGS.items()}


def _with_random_flags(case):
    seed = case.draft.seed
    return _at_level("O2", case, "no_sink" if seed % 4 == 0 else "sink", **random_flags(seed))


def _on_gpus(device, case):
    """The seed's low bits pick the mode, the streams and the GPUs, and its next the level."""
    seed = case.draft.seed
    config = lamina.JitConfig(
        ("O2", "O2", "O1", "O0")[seed // 8 % 4], ("sink", "no_sink")[seed % 2]
    )
    gpus = min(1 + seed // 4 % 2, len(visible_devices(device)))
    options = {"num_stream": (1, 4)[seed // 2 % 2], "num_non_cpu": gpus}
    return lamina.compile(case.module(), config=config, device=device, **options).run


LEVELS = {
    "graph": _after_graph_passes,
    **{level: partial(_at_level, level) for level in ("O0", "O1", "O2")},
    "flags": _with_random_flags,
    **{device: partial(_on_gpus, device) for device in DEFAULT_ARCHS},
}
"""What turns a case into a function of its feeds. ``graph`` generates no code, so it is quick."""


def fault(case, level):
    """How ``level`` goes wrong on ``case``, if it does."""
    oracles = [Oracle(case.module(), feeds) for feeds in case.feeds()]
    try:
        run = LEVELS[level](case)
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
