"""Finds the first pass after which a module gives a wrong answer."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.accuracy import relative_error, tolerance
from ...dialects import nn, te
from ...dialects.context import make_context
from ...dialects.entry import main_function
from ...dialects.interpreter import Budget, TooMuchWorkError
from ...dialects.settings import STAGES, completed_stage
from ...errors import LaminaError
from ...passes.nn.kv_cache import KvCachePass
from ...passes.nn.precision.quantize_weights import QuantizeWeightsPass
from ...runtime.system.float_state import default_float_state
from ...runtime.written_inputs import WRITTEN, is_written
from ..compilation import Compilation
from ..interpretation import all_outputs, compiled_outputs
from ..observer import Observer
from ..options import DECLARATIONS, LEVELS, Options
from ..pass_manager import PassManager
from ..pipeline_options import pipeline_options
from ..sources.reading import load_module
from .kernels import Trial
from .lowering import with_meaning

_ADD_MEANING = (
    *("autodiff", "kv_cache", "random_seed"),
    *("training_loss", "training_mode", "training_optimizer", "training_weights"),
)
"""The options that change what a model computes, and not only how."""

MOST_INTERPRETED = 10**7
"""The scalar operations of loops, which take the interpreter a few seconds."""


def check_outputs(
    compilation: Compilation,
    feeds: Mapping[str, Any],
    outputs: Sequence[np.ndarray],
    written: Mapping[str, np.ndarray] | None = None,
) -> str:
    """Says how closely a first call's ``outputs`` agree. Past the limit, it raises.

    ``written`` holds the inputs that the call wrote, and ``feeds`` their values before it.
    """
    reference = _reference(compilation)
    feeds = {name: np.array(x) for name, x in feeds.items()}  # Writable, as the model's were.
    trial = Trial(feeds, compilation.requested.get("fast_math", False) or _rounds(reference))
    try:
        judge = _Judge(trial, _outputs(reference, feeds, budget=Budget(MOST_INTERPRETED)))
    except TooMuchWorkError:
        judge = _Judge(trial, _outputs(reference, feeds, compiles=True), compiles=True)
    names = (name for name in judge.expected if not is_written(name))
    actual = dict(zip(names, outputs, strict=True))
    # An input that the model leaves alone is wrong if the reference changes it.
    after = {**feeds, **(written or {})}
    for name in filter(is_written, judge.expected):
        actual[name] = np.asarray(after[name.removeprefix(WRITTEN)])
    errors = {name: relative_error(actual[name], x) for name, x in judge.expected.items()}
    for name, expected in judge.expected.items():
        if not trial.agree(actual[name], expected):
            what = f"{'input' if is_written(name) else 'output'} '{name.removeprefix(WRITTEN)}'"
            whose = "its value at O0" if judge.compiles else "the interpreter's"
            raise LaminaError(
                f"{what} differs from {whose} by {errors[name]:.1e} of its largest value, and the "
                f"limit is {tolerance(expected, fast_math=trial.fast_math):.0e}\n"
                f"{_explain(compilation, reference, judge)}"
            )
    closeness = f"to {max(errors.values(), default=0):.1e} of the largest value"
    if judge.compiles:
        return f"agrees with the loops compiled at O0 {closeness}; they are too long to interpret"
    return f"agrees with the interpreter {closeness}"


def _rounds(module: ModuleOp) -> bool:
    """Whether the model itself allows 8-bit activations."""
    return any(isinstance(op, nn.DequantizeOp) and op.activation_bits for op in module.walk())


def _reference(compilation: Compilation) -> ModuleOp:
    module, _ = with_meaning(compilation.imported(), compilation.passes)
    if bits := pipeline_options(Options(**compilation.requested)).weight_bits:
        # The levels depend on what has been folded into the weights.
        PassManager(module, compilation.requested).run_through("simplify")
        QuantizeWeightsPass(bits).apply(make_context(), module)
    elif asked := {k: v for k, v in compilation.requested.items() if k in _ADD_MEANING and v}:
        PassManager(module, {**LEVELS["O0"], **asked}).run_through("simplify")
    KvCachePass().apply(make_context(), module)
    return module


@default_float_state()
def _outputs(
    module: ModuleOp,
    feeds: Mapping[str, Any],
    *,
    budget: Budget | None = None,
    compiles: bool = False,
) -> dict[str, np.ndarray]:
    module = load_module(module, {})
    if compiles:
        done = STAGES[: STAGES.index(completed_stage(module)) + 1]
        options = {k: v for k, v in LEVELS["O0"].items() if DECLARATIONS[k].stage not in done}
        signature, outputs = compiled_outputs(module, feeds, options, optimise=True)
    else:
        signature, outputs = all_outputs(module, feeds, budget)
    return {spec.name: x for spec, x in zip(signature.outputs, outputs, strict=True)}


@dataclass(frozen=True)
class _Judge:
    trial: Trial
    expected: Mapping[str, np.ndarray]
    compiles: bool = False
    """Whether modules run as O0 compiles them, with their loops in the order that they have."""

    def is_wrong(self, module: ModuleOp) -> bool:
        """By the outputs that it has: gradients are appended only along the way."""
        try:
            outputs = _outputs(module, self.trial.feeds, compiles=self.compiles)
        except LaminaError:
            return True
        shared = outputs.keys() & self.expected.keys()
        return not all(self.trial.agree(outputs[name], self.expected[name]) for name in shared)


class _History(Observer):
    def __init__(self) -> None:
        self.steps: list[ModulePass] = []
        self.modules: list[ModuleOp] = []

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.steps.append(step)
        self.modules.append(module.clone())


def _explain(compilation: Compilation, reference: ModuleOp, judge: _Judge) -> str:
    """Compiles again, and bisects the modules that the passes leave."""
    history = _History()
    final = compilation.planned(history).module

    def is_wrong(module: ModuleOp) -> bool:
        return judge.is_wrong(with_meaning(module, compilation.passes)[0])

    first = bisect_left(history.modules, True, key=is_wrong)
    if first < len(history.steps):
        lines = [f"first wrong pass: {history.steps[first].spec()}"]
    elif judge.compiles:
        lines = ["every pass leaves a module that is right at O0, so its lowering is at fault"]
    else:
        lines = ["the interpreter agrees after every pass, so the compiled code is at fault"]
    graphs = [n for n, module in enumerate(history.modules) if _calls_kernels(module)]
    graph = history.modules[graphs[-1]] if graphs else reference
    if judge.compiles:
        kernel = None  # Only the interpreter shows what each kernel should give.
    elif graphs and first <= graphs[-1]:
        kernel = judge.trial.first_wrong_call(graph, reference)
    else:
        kernel = judge.trial.first_wrong_launch(final, graph)
    if kernel:
        lines.append(f"first wrong kernel: {kernel}")
    return "\n".join(f"  {line}" for line in lines)


def _calls_kernels(module: ModuleOp) -> bool:
    return any(isinstance(op, te.CallOp) for op in main_function(module).walk())
