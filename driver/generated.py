"""The compilation of IR that a front end makes on demand, so that a cached model needs none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

from ..autotune.records import NO_RECORDS, watching_lookups
from ..core.garbage import rare_collections
from ..runtime.system.float_state import default_float_state
from .compilation import Compilation, _Outcome
from .link.model_cache import Contents
from .observer import Observer
from .options import Options

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class GeneratedCompilation(Compilation):
    """Its ``source`` is a function that gives the module."""

    key: str = ""
    """It stands for all that decides the module. Without one, the model is not cached."""

    @staticmethod
    def of(how: Compilation, generate: Callable[[], ModuleOp], key: str) -> GeneratedCompilation:
        settings = {field.name: getattr(how, field.name) for field in fields(Compilation)}
        return replace(GeneratedCompilation(**settings), source=generate, key=key)

    def imported(self, *, records_source: bool = False) -> ModuleOp:
        generated = replace(self, source=self.source())
        return Compilation.imported(generated, records_source=records_source)

    @default_float_state()
    @rare_collections()
    def _load_or_build(self, options: Options, observer: Observer) -> _Outcome:
        contents = Contents((self.key,), 0, "mlir")
        cached = self._cached_model(contents, options) if self.key else None
        if cached and not options.tunes_kernels and (program := cached.load()):
            return _Outcome(program, self, len(program.kernels), 0)
        with watching_lookups() as consulted:
            program, _, hits, misses = self._build(observer)
        if cached:
            cached.save(program, consulted or NO_RECORDS)
        return _Outcome(program, self, hits, misses)
