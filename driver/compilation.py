"""From a source and its options to a ``Model``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..autotune.machine import Machine
from ..autotune.records import NO_RECORDS, watching_lookups
from ..errors import InvalidModelError
from ..frontend.converters import InputType
from ..runtime.guards import Facts
from ..runtime.memory import Memory
from ..runtime.model import Model
from ..runtime.program import Origin, Program
from ..runtime.registry import KERNELS
from ..runtime.settings import RunSettings
from ..runtime.signature import Signature, UndecidedError
from ..runtime.target import Target
from .devices import gpu_target, require_device
from .extensions import registry
from .garbage import rare_collections
from .idle_options import warn_of_idle_options
from .jit_config import JitConfig, configured_options
from .log import logger, logging_at
from .model_cache import CachedModel, Contents
from .observer import Observer, Observers
from .options import DECLARATIONS, RECORDED, Options, names_in
from .sources import file_format, is_onnx_proto, is_stream, load_module, source_path

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from .pass_manager import PassManager, Pipeline


@dataclass(frozen=True)
class Compilation:
    """Everything that decides a model. The model keeps it, to compile itself again."""

    source: Any
    dims: Mapping[str, int]
    explicit: Mapping[str, Any]
    """Options that beat those of any ``JitConfig``."""
    configured: Mapping[str, Any] = field(default_factory=dict)
    passes: Mapping[str, Pipeline] = field(default_factory=dict)
    facts: Facts = field(default_factory=Facts)
    """What a variant, which serves where a guard failed, is compiled for."""
    contents: Contents | None = None
    """What the source's files held when the model was first compiled."""
    input_types: Sequence[InputType] = ()
    is_evaluation: bool = False
    """Whether batch norms and dropouts infer, even where the model says that they train."""
    witness: Observer | None = None
    """Sees the passes of the model and of its variants, so none comes from the cache."""

    @property
    def requested(self) -> dict[str, Any]:
        return {**self.configured, **self.explicit}

    def run(self, observer: Observer | None = None) -> Model:
        options = Options(**self.requested)
        require_device(options)
        with logging_at(self.requested.get("min_log_level")):
            warn_of_idle_options(self.requested, options)
            return self._load_or_build(options, observer or Observer())

    def _load_or_build(self, options: Options, observer: Observer) -> Model:
        observer.working_on("Reading the model")
        path = source_path(self.source)
        contents = self._read_contents(path, options) if path else None
        cached = self._cached_model(contents, options) if contents else None
        seeks = options.kernel_tuning or options.layout_tuning or options.antares_codegen_server
        if cached and not seeks and (model := cached.load(_run_settings(options))):
            hits, misses = model.stats.kernels, 0
        else:
            with watching_lookups() as consulted:
                model, hits, misses = self._build(observer)
            # The file may have been rewritten meanwhile.
            if path and cached and Contents.of(path, cached.contents.format) == contents:
                observer.working_on("Caching the model")
                cached.save(model, consulted or NO_RECORDS)
        again = replace(self, source=path.absolute() if path else self.source, contents=contents)
        can_specialise = contents or is_onnx_proto(self.source)
        model._attach(
            again._with_config,
            specialise=again._with_facts if can_specialise and not self.facts else None,
            retune=again._with_tuned_layout,
            origin=again._origin,
            cache_hits=hits,
            cache_misses=misses,
        )
        return model

    def _read_contents(self, path: Path, options: Options) -> Contents | None:
        """IR text has none: it holds the fingerprints of its weights."""
        if (format := file_format(path, options.format)) == "mlir" or is_stream(path):
            return None
        contents = Contents.of(path, format)
        if self.contents not in (None, contents):
            raise InvalidModelError(f"{path}: the file has changed since the model was compiled")
        return contents

    def _cached_model(self, contents: Contents, options: Options) -> CachedModel | None:
        """Nothing, where a user's code takes part or compiling has an effect of its own."""
        if self.passes or self.witness or registry().extensions or KERNELS:
            return None
        if any(getattr(options, name) for name, d in DECLARATIONS.items() if d.only_reports):
            return None
        target, gpu = Target.named(options.mcpu, options.mtriple), gpu_target(options)
        how = {
            "options": {name: getattr(options, name) for name in RECORDED},
            "target": asdict(target),
            "gpu": gpu.arch if gpu else None,
            "dims": self.dims,
            "extra_outputs": options.extra_outputs,
            "input_types": [str(given) for given in self.input_types],
            "facts": self.facts.key,
        }
        return CachedModel.of(contents, how, Machine(target, gpu, _run_settings(options)).name)

    def imported(self) -> ModuleOp:
        format = self.requested.get("format", "")
        training = self.requested.get("training_mode") or (False if self.is_evaluation else None)
        extra = names_in(self.requested.get("extra_outputs", ""))
        return load_module(
            self.source, self.dims, format, self.facts, self.input_types, training, extra
        )

    def planned(self, observer: Observer) -> PassManager:
        """The manager of the module, once it has a plan and every inserted pass has run."""
        from .pass_manager import PassManager

        observer = Observers(self.witness, observer) if self.witness else observer
        manager = PassManager(self.imported(), self.requested, self.passes, observer)
        manager.run_through("plan")
        if manager.pending:  # Otherwise kernels are lowered one by one, and only on a cache miss.
            manager.run_through("loops")
        return manager

    @rare_collections()
    def _build(self, observer: Observer) -> tuple[Model, int, int]:
        from ..dialects.settings import target_of
        from .kernels import compile_kernels
        from .link import link

        try:
            manager = self.planned(observer)
        except UndecidedError as error:
            logger.info("%s\nEach call is served by a variant.", error)
            return _without_code(error.signature, Options(**self.requested)), 0, 0
        module, target = manager.module, target_of(manager.module)
        kernels = compile_kernels(module, target, observer)
        observer.working_on("Linking the weights")
        model = link(module, kernels.codes, target, _run_settings(manager.options))
        return model, kernels.cache_hits, kernels.cache_misses

    def _with_config(self, config: JitConfig) -> Model:
        return replace(self, configured=configured_options(config)).run()

    def _with_tuned_layout(self) -> Model | None:
        """Nothing, if the heuristics' choices stand."""
        from .pass_manager import PassManager

        with watching_lookups() as consulted, suppress(UndecidedError):
            requested = self.requested | {"layout_tuning": True}
            PassManager(self.imported(), requested, self.passes).run_through("layout")
        return self.run() if any(consulted[key] for key in consulted if key) else None

    def _origin(self) -> Origin | None:
        from .origin import origin_of

        return origin_of(self)

    def _with_facts(self, facts: Facts) -> Model:
        return replace(self, facts=facts).run()


def _without_code(signature: Signature, options: Options) -> Model:
    target = Target.named(options.mcpu, options.mtriple)
    program = Program(target, signature, {}, Memory(0), (), 0, gpu=gpu_target(options))
    return Model(program, _run_settings(options))


def _run_settings(options: Options) -> RunSettings:
    return RunSettings(**{f.name: getattr(options, f.name) for f in fields(RunSettings)})
