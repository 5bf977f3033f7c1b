"""``lamina.grad``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral

from xdsl.dialects.builtin import ModuleOp

from ..dialects.entry import main_function, output_names
from ..dialects.settings import completed_stage
from ..dialects.weights import as_inputs, is_expression_number, weights_of
from ..errors import InputError, InvalidModelError
from ..passes.training.autodiff import AutodiffPass, constants_named
from ..runtime.written_inputs import is_written
from .extensions import extended_context
from .options import Options
from .pass_manager import is_plain_graph
from .pipeline import canonical, converted, differentiated
from .pipeline_options import pipeline_options


def append_gradients(module: ModuleOp, names: Sequence[str], of: str | int | None) -> None:
    if completed_stage(module) not in ("import", "simplify") or not is_plain_graph(module):
        raise InvalidModelError("a module must be differentiated before the stage 'layout'")
    for step in converted(loop_kernels=False):
        step.apply(extended_context(), module)
    function, options = main_function(module), pipeline_options(Options(autodiff=True))
    backward = AutodiffPass(tuple(names), (output_name(module, of),))
    # Every weight keeps its name, to be differentiated by later.
    kept = {name: op for name, op in weights_of(function).items() if not is_expression_number(op)}
    with as_inputs(function, kept | constants_named(function, names)):
        for step in (*canonical(options), *differentiated(options, backward, is_final=False)):
            step.apply(extended_context(), module)


def source_names(wrt: str | Sequence[str]) -> list[str]:
    names = [wrt] if isinstance(wrt, str) else list(wrt) if isinstance(wrt, Iterable) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"wrt must list the names of inputs or weights, got {wrt!r}")
    return names


def output_name(module: ModuleOp, of: str | int | None) -> str:
    if isinstance(of, str):
        return of
    names = output_names(main_function(module))
    outputs, of = [name for name in names if not is_written(name)], 0 if of is None else of
    if not isinstance(of, Integral) or of not in range(len(outputs)):
        raise InputError(f"of must be a name or a number below {len(outputs)}, got {of!r}")
    return outputs[of]
