"""``lamina.load``. The compiler is imported only if a call needs a specialisation."""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.guards import Facts
from ..errors import InvalidModelError
from ..runtime.formats.model_file import read_model
from ..runtime.model import Model
from ..runtime.program import Origin, Program
from ..runtime.settings import RunSettings
from ..runtime.shared_weights import SharedWeights
from ..runtime.system.files import protect

if TYPE_CHECKING:
    from ..driver.compilation import Compilation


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
    if program.borrowed:
        raise InvalidModelError(
            f"{path}: this is a specialisation from the cache, not a whole model"
        )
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
        compiler = _Compiler(model._build.program, settings)
        is_old = not program.origin.files  # Version 2 held only the path of a large source.
        if is_old:
            protect(Path(program.origin.recipe["path"]))
        model._attach(
            None, specialise=compiler.specialisation, origin=compiler.origin if is_old else None
        )
    return model


class _Compiler:
    def __init__(self, program: Program, settings: RunSettings) -> None:
        self._program, self._settings = program, settings
        self._shared = SharedWeights(program)

    @cached_property
    def _compilation(self) -> Compilation:
        from ..driver.origin import compilation_in

        origin, target = self._program.origin, self._program.target
        assert origin is not None
        overrides = asdict(self._settings) | (
            {} if target.device == "cpu" else {"march": target.name}
        )
        return compilation_in(origin, self._program.weights, overrides)

    def specialisation(self, facts: Facts) -> Model:
        return self._compilation.specialisation(self._shared, facts)

    def origin(self) -> Origin:
        return self._compilation.origin()
