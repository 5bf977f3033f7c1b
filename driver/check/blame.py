"""Finds the first pass after which a module gives a wrong answer."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.accuracy import relative_error, tolerance
from ...dialects import te
from ...dialects.entry import main_function, output_names
from ...errors import LaminaError
from ...runtime.system.float_state import default_float_state
from ...runtime.written_inputs import WRITTEN, is_written
from ..compilation import Compilation
from ..interpretation import interpret_source
from ..observer import Observer
from ..options import LEVELS
from ..pass_manager import PassManager
from .kernels import Trial

_ADD_MEANING = (
    *("autodiff", "random_seed"),
    *("training_loss", "training_mode", "training_optimizer", "training_weights"),
)
"""The options that change what a model computes, and not only how."""


def check_outputs(
    compilation: Compilation,
    feeds: Mapping[str, Any],
    outputs: Sequence[np.ndarray],
    written: Mapping[str, np.ndarray] | None = None,
) -> float:
    """The largest relative error of a first call's ``outputs``. Past the limit, it raises.

    ``written`` holds the inputs that the call wrote, and ``feeds`` their values before it.
    """
    reference = _reference(compilation)
    fast_math = compilation.requested.get("fast_math", False)
    written = written or {}
    judge = _Judge(Trial(feeds, fast_math), _outputs(reference, feeds, written), list(written))
    pairs = list(zip(judge.expected.items(), [*outputs, *written.values()], strict=True))
    for (name, expected), actual in pairs:
        if not judge.trial.agree(actual, expected):
            error, limit = (
                relative_error(actual, expected),
                tolerance(expected, fast_math=fast_math),
            )
            what = f"{'input' if is_written(name) else 'output'} '{name.removeprefix(WRITTEN)}'"
            raise LaminaError(
                f"{what} differs from the interpreter's by {error:.1e} of its largest "
                f"value, and the limit is {limit:.0e}\n{_explain(compilation, reference, judge)}"
            )
    return max((relative_error(actual, expected) for (_, expected), actual in pairs), default=0.0)


def _reference(compilation: Compilation) -> ModuleOp:
    module = compilation.imported()
    if asked := {k: v for k, v in compilation.requested.items() if k in _ADD_MEANING and v}:
        PassManager(module, {**LEVELS["O0"], **asked}).run_through("simplify")
    return module


@default_float_state()
def _outputs(
    module: ModuleOp, feeds: Mapping[str, Any], written: Iterable[str]
) -> dict[str, np.ndarray]:
    copies = {name: np.array(feeds[name]) for name in written}
    names = [name for name in output_names(main_function(module)) if not is_written(name)]
    results = dict(zip(names, interpret_source(module, {**feeds, **copies}), strict=True))
    return results | {WRITTEN + name: array for name, array in copies.items()}


@dataclass(frozen=True)
class _Judge:
    trial: Trial
    expected: Mapping[str, np.ndarray]
    written: Sequence[str]

    def is_wrong(self, module: ModuleOp) -> bool:
        """By the outputs that it has: gradients are appended only along the way."""
        try:
            outputs = _outputs(module, self.trial.feeds, self.written)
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
    first = bisect_left(history.modules, True, key=judge.is_wrong)
    if first < len(history.steps):
        lines = [f"first wrong pass: {history.steps[first].spec()}"]
    else:
        lines = ["the interpreter agrees after every pass, so the compiled code is at fault"]
    graphs = [n for n, module in enumerate(history.modules) if _calls_kernels(module)]
    graph = history.modules[graphs[-1]] if graphs else reference
    if graphs and first <= graphs[-1]:
        kernel = judge.trial.first_wrong_call(graph, reference)
    else:
        kernel = judge.trial.first_wrong_launch(final, graph)
    if kernel:
        lines.append(f"first wrong kernel: {kernel}")
    return "\n".join(f"  {line}" for line in lines)


def _calls_kernels(module: ModuleOp) -> bool:
    return any(isinstance(op, te.CallOp) for op in main_function(module).walk())
