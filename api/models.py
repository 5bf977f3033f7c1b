"""The functions of the ``lamina`` package. Each imports the compiler only once it needs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.garbage import rare_collections
from ..core.log import logging_at
from ..driver.compilation import Compilation
from ..driver.jit_config import JitConfig, configured_options
from ..driver.options import check_options
from ..driver.sources.conversion import converted_if_program
from ..driver.sources.files import is_module
from ..driver.sources.params import Params, parse_input_types, parse_params
from ..errors import InvalidModelError
from ..runtime.system.float_state import default_float_state

if TYPE_CHECKING:
    import numpy as np
    from xdsl.dialects.builtin import ModuleOp

    from ..driver.pass_manager import Pipeline
    from ..runtime.model import Model


def compile(
    source: Any,
    *,
    config: JitConfig | None = None,
    device: str = "cpu",
    params: Params = None,
    passes: Mapping[str, Pipeline] | None = None,
    **options: Any,
) -> Model:
    """Compiles a model's file, an ``onnx.ModelProto``, an ``ExportedProgram``, or IR.

    ``params`` binds symbolic dimensions, as in ``{"batch": 1}``; the others stay open. ``passes``
    adds passes around stages, as in ``{"before:fuse": [MyPass()]}``. ``options`` beat ``config``.
    """
    keywords = {"config": config, "device": device, "params": params, "passes": passes}
    return compilation_of(source, **keywords, **options).run()


def compilation_of(source: Any, *, device: str = "cpu", **options: Any) -> Compilation:
    """Takes the arguments of ``compile``."""
    config, params, passes = (options.pop(name, None) for name in ("config", "params", "passes"))
    return Compilation(
        # Recompiling must not see later edits.
        source.clone() if is_module(source) else converted_if_program(source),
        parse_params(params),
        check_options({"default_device": device, **options}),
        configured_options(config),
        _settled(passes) if passes else {},
        input_types=parse_input_types(params),
    )


def _settled(passes: Mapping[str, Pipeline]) -> Mapping[str, Pipeline]:
    from ..driver.pass_manager import settled

    return {at: settled(x) for at, x in passes.items()} if isinstance(passes, Mapping) else passes


@default_float_state()
def import_model(
    source: Any, *, params: Params = None, format: str = "", training_mode: bool = False
) -> ModuleOp:
    """The IR of anything that ``compile`` takes. Weights stay in their files.

    With ``training_mode``, its batch norms and dropouts behave as in training.
    """
    from ..driver.sources.reading import load_module

    dims, input_types = parse_params(params), parse_input_types(params)
    given = check_options({"format": format, "training_mode": training_mode})
    training = given["training_mode"] or None
    return load_module(
        source, dims, given["format"], None, input_types, training, records_source=True
    )


@rare_collections()
@default_float_state()
def grad(
    source: Any, wrt: str | Sequence[str], of: str | int | None = None, *, params: Params = None
) -> ModuleOp:
    """The model's IR with one more output, ``<name>.grad``, for each input or weight in ``wrt``.

    That is the gradient of the sum of the output ``of``: a name or a number, by default the first.
    """
    from ..driver.gradients import append_gradients, output_name, source_names
    from ..driver.sources.recorded_source import recording

    module, names = import_model(source, params=params), source_names(wrt)
    with recording(module, lambda: {"wrt": names, "of": output_name(module, of)}):
        append_gradients(module, names, of)
    return module


@rare_collections()
@default_float_state()
def run_pipeline(
    module: ModuleOp, pipeline: Pipeline, *, config: JitConfig | None = None, **options: Any
) -> None:
    """Changes ``module`` in place, by ``"cse,nn-fuse{level=2}"``, a pass, or a list of either.

    ``config`` and ``options`` steer whole stages, such as ``lamina-fuse``.
    """
    from ..driver.pass_manager import PassManager, settled
    from ..driver.sources.recorded_source import pipeline_step, recording

    if not is_module(module):
        raise InvalidModelError(
            f"run_pipeline takes a module from import_model, got a {type(module).__name__}"
        )
    requested = configured_options(config) | check_options(options)
    step = partial(pipeline_step, pipeline := settled(pipeline), requested, {})
    with logging_at(requested.get("min_log_level")), recording(module, step):
        PassManager(module, requested).run(pipeline)


@default_float_state()
def interpret(module: Any, feeds: Mapping[str, Any]) -> list[np.ndarray]:
    """The reference outputs of a module at any level, or of anything that ``compile`` takes."""
    from ..driver.interpretation import interpret_source

    return interpret_source(module, feeds)
