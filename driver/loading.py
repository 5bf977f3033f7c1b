"""``lamina.load``. The compiler is imported only if a call needs a variant."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..runtime.guards import Facts
from ..runtime.model import Model
from ..runtime.model_file import read_model
from ..runtime.program import Program
from ..runtime.settings import RunSettings


def load(
    path: str | os.PathLike[str],
    *,
    exc_mode: str | None = None,
    numa_node_num: int | None = None,
    thread_num_per_node: int | None = None,
    use_default_stream: bool | None = None,
    cuda_init_stream: str | None = None,
) -> Model:
    """Opens what ``Model.save`` wrote. The file holds native code, so load only what you trust.

    The keywords replace the settings that the model was saved with.
    """
    program, settings = read_model(Path(path))
    given = {
        "exc_mode": exc_mode,
        "numa_node_num": numa_node_num,
        "thread_num_per_node": thread_num_per_node,
        "use_default_stream": use_default_stream,
        "cuda_init_stream": cuda_init_stream,
    }
    settings = replace(settings, **{name: x for name, x in given.items() if x is not None})
    model = Model(program, settings)
    if program.origin:
        model._attach(None, specialise=partial(_variant, program, settings))
    return model


def _variant(program: Program, settings: RunSettings, facts: Facts) -> Model:
    from .origin import compile_variant

    return compile_variant(program, settings, facts)
