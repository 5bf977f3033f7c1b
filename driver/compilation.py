"""From a source and its options to a ``Model``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..autotune.machine import Machine
from ..autotune.records import NO_RECORDS, watching_lookups
from ..core.garbage import rare_collections
from ..core.guards import Facts
from ..core.log import logger, logging_at
from ..dialects.common.arrays import Array
from ..errors import InvalidModelError
from ..frontend.converters import InputType
from ..runtime.model import Model
from ..runtime.model_build import Build
from ..runtime.program import Origin, Program
from ..runtime.registry import KERNELS
from ..runtime.settings import RunSettings
from ..runtime.shared_weights import Loans, SharedWeights, relocated
from ..runtime.signature import Signature, UndecidedError
from ..runtime.system.float_state import default_float_state
from ..runtime.system.memory import Memory
from .devices import require_device, target_for
from .extensions import registry
from .idle_options import warn_of_idle_options
from .jit_config import JitConfig, configured_options
from .link.model_cache import CachedModel, Contents
from .observer import Observer, Observers
from .options import DECLARATIONS, RECORDED, Options, names_in, without_reports
from .sources.conversion import converter_versions
from .sources.files import file_format, is_stream, source_path
from .sources.snapshot import Snapshot, describe_arrays
from .sources.source_arrays import Places, SourceArrays, hold, source_in

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from .pass_manager import PassManager, Pipeline

_GRAPHS = {"onnx": "graph.onnx", "aten": "graph.json", "gguf": "graph.json"}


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
    """What a specialisation, which serves where a guard failed, is compiled for."""
    contents: Contents | None = None
    """What the source's files held when the model was first compiled."""
    input_types: Sequence[InputType] = ()
    is_evaluation: bool = False
    """Whether batch norms and dropouts infer, even where the model says that they train."""
    witness: Observer | None = None
    """Sees the passes of the model and of its specialisations, so none comes from the cache."""
    trained: Mapping[str, Array] = field(default_factory=dict)
    """Weights that replace those of the source, by name."""
    keeps_source: bool = False
    """Even if the source is a file and the model has no specialisations."""
    kept: SourceArrays | None = None
    """Where the arrays of ``source`` and ``trained`` lie, once the model holds them."""
    loans: Loans = field(default_factory=dict)
    """The weights that a specialisation need not compute."""

    @property
    def requested(self) -> dict[str, Any]:
        return {**self.configured, **self.explicit}

    def run(self, observer: Observer | None = None) -> Model:
        return self.run_and_keep(observer)[0]

    def run_and_keep(self, observer: Observer | None = None) -> tuple[Model, Compilation]:
        """The model, and what compiles it again."""
        options = Options(**self.requested)
        require_device(options)
        with logging_at(self.requested.get("min_log_level")):
            if not self.facts:
                warn_of_idle_options(self.requested, options)
            program, again, hits, misses = self._load_or_build(options, observer or Observer())
            model = Model(relocated(program, self.loans), _run_settings(options))
        if self.facts:
            model._attach(None, cache_hits=hits, cache_misses=misses)
        else:
            model._attach(
                again._with_config,
                specialise=partial(again.specialisation, SharedWeights(program)),
                retune=again._with_tuned_layout,
                origin=again.origin,
                cache_hits=hits,
                cache_misses=misses,
            )
        return model, again

    @default_float_state()
    @rare_collections()
    def _load_or_build(self, options: Options, observer: Observer) -> _Outcome:
        observer.working_on("Reading the model")
        path = source_path(self.source)
        contents = self.contents_of(path) if path else self.contents
        again = replace(self, source=path.absolute() if path else self.source, contents=contents)
        cached = self._cached_model(contents, options) if contents else None
        seeks = options.tunes_kernels or options.layout_tuning
        if cached and not seeks and (program := cached.load()):
            if program.origin:
                snapshot, kept = source_in(program.origin, program.weights)
                again = replace(again, source=snapshot, kept=kept)
            return _Outcome(replace(program, origin=None), again, len(program.kernels), 0)

        from .sources.reading import read_source

        source = read_source(self.source, options.format, self.input_types, options.training_mode)
        with watching_lookups() as consulted:
            program, places, hits, misses = replace(self, source=source)._build(observer)
        if path and contents and not _still_holds(path, contents):
            again, cached = replace(again, contents=None), None
        # Any other model leaves its source in its file, which only set_jit_config reads again.
        must_hold = self.keeps_source or program.signature.has_specialisations or not path
        if holds := not self.facts and (must_hold or not again.contents):
            again = replace(again, source=source).holding_source(program.weights, places)
        if cached:
            observer.working_on("Caching the model")
            origin = again.origin() if holds else None
            cached.save(replace(program, origin=origin), consulted or NO_RECORDS)
        return _Outcome(program, again, hits, misses)

    def contents_of(self, path: Path) -> Contents | None:
        """IR text has none: it holds the fingerprints of its weights."""
        format = file_format(path, self.requested.get("format", ""))
        if format == "mlir" or is_stream(path):
            return None
        contents = Contents.of(path, format)
        if self.contents not in (None, contents):
            raise InvalidModelError(f"{path}: the file has changed since the model was compiled")
        return contents

    def holding_source(self, weights: Memory, in_weights: Places) -> Compilation:
        """Out of the reach of whatever then becomes of the user's files."""
        source, kept = hold(self.source, self.trained.values(), weights, in_weights)
        trained = {name: kept.locate(array) for name, array in self.trained.items()}
        return replace(self, source=source, trained=trained, kept=kept)

    def with_trained(self, weights: Mapping[str, Array]) -> Compilation:
        source = self.source
        source = source.with_weights(weights) if isinstance(source, Snapshot) else source
        return replace(self, source=source, trained=weights, contents=None)

    def snapshot(self) -> Snapshot:
        """What specialisations are imported from."""
        if isinstance(self.source, Snapshot):
            return self.source
        from .sources.recorded_source import recorded_source

        return recorded_source(self.source)

    def specialisation(self, shared: SharedWeights, facts: Facts) -> Model:
        model = replace(self, source=self.snapshot(), facts=facts, loans=shared.loans()).run()
        shared.add(model._build.program)
        return model

    def origin(self) -> Origin:
        """What a saved model keeps, for ``origin.compilation_in`` to read."""
        snapshot, kept = self.snapshot(), self.kept
        assert kept is not None
        passes = {}
        if self.passes:
            from .stored_passes import describe_insertions

            passes = describe_insertions(self.passes)
        recipe = snapshot.description() | {
            "places": kept.places,
            "trained": describe_arrays(self.trained),
            "passes": passes,
            "contents": self.contents and asdict(self.contents),
            "dims": dict(self.dims),
            "options": without_reports(self.requested),
            "input_types": [asdict(given) for given in self.input_types],
            "is_evaluation": self.is_evaluation,
        }
        return Origin(recipe, {_GRAPHS[snapshot.format]: snapshot.graph}, kept.spool)

    def _cached_model(self, contents: Contents, options: Options) -> CachedModel | None:
        """Nothing, where a user's code takes part or compiling has an effect of its own."""
        if self.passes or self.witness or registry().extensions or KERNELS:
            return None
        if any(getattr(options, name) for name, d in DECLARATIONS.items() if d.only_reports):
            return None
        target = target_for(options)
        how = {
            "options": {name: getattr(options, name) for name in RECORDED},
            "target": asdict(target),
            "converters": converter_versions(contents.format),
            "dims": self.dims,
            "extra_outputs": options.extra_outputs,
            "input_types": [str(given) for given in self.input_types],
            "facts": self.facts.key,
            "loans": sorted(self.loans),
            "keeps_source": self.keeps_source,
        }
        return CachedModel.of(contents, how, Machine(target, _run_settings(options)).name)

    def imported(self, *, records_source: bool = False) -> ModuleOp:
        from .sources.reading import load_module
        from .sources.trained_weights import set_weights

        format = self.requested.get("format", "")
        training = self.requested.get("training_mode") or (False if self.is_evaluation else None)
        extra = names_in(self.requested.get("extra_outputs", ""))
        how = self.dims, format, self.facts, self.input_types, training, extra
        module = load_module(self.source, *how, records_source=records_source)
        if self.trained:
            set_weights(module, self.trained)
        return module

    def planned(self, observer: Observer) -> PassManager:
        """The manager of the module, once it has a plan and every inserted pass has run."""
        from .pass_manager import PassManager

        observer = Observers(self.witness, observer) if self.witness else observer
        manager = PassManager(self.imported(), self.requested, self.passes, observer)
        manager.run_through("plan")
        if manager.pending:  # Otherwise kernels are lowered one by one, and only on a cache miss.
            manager.run_through("loops")
        return manager

    def _build(self, observer: Observer) -> tuple[Program, Places, int, int]:
        from ..backends.kernel_workers import Helpers
        from ..dialects.entry import function_signature, main_function
        from .link.kernels import EarlyStart, compile_kernels
        from .link.program import link_program, weights_for

        with Helpers() as helpers:
            try:
                manager = self.planned(Observers(EarlyStart(helpers), observer))
            except UndecidedError as error:
                logger.info("%s\nEach call is served by a specialisation.", error)
                return _without_code(error.signature, Options(**self.requested)), {}, 0, 0
            kernels = compile_kernels(module := manager.module, observer, helpers)
        observer.working_on("Linking the weights")
        shares = self.facts or function_signature(main_function(module)).has_specialisations
        weights = weights_for(module, manager.context, self.loans if shares else None)
        program = link_program(module, kernels.codes, weights)
        return program, weights.source_places(), kernels.cache_hits, kernels.cache_misses

    def _with_config(self, config: JitConfig) -> Model:
        return replace(self, configured=configured_options(config)).run()

    def _with_tuned_layout(self) -> Build | None:
        """Nothing, if the heuristics' choices stand."""
        from .pass_manager import PassManager

        path = source_path(self.source)
        if path and self.contents and not _still_holds(path, self.contents):
            logger.info("%s: the file has changed, so the layout is not tuned", path)
            return None
        with watching_lookups() as consulted, suppress(UndecidedError):
            requested = self.requested | {"layout_tuning": True}
            PassManager(self.imported(), requested, self.passes).run_through("layout")
        return self.run()._build if any(consulted[key] for key in consulted if key) else None


class _Outcome(NamedTuple):
    program: Program
    again: Compilation
    cache_hits: int
    cache_misses: int


def _still_holds(path: Path, contents: Contents) -> bool:
    with suppress(InvalidModelError):
        return Contents.of(path, contents.format) == contents
    return False


def _without_code(signature: Signature, options: Options) -> Program:
    return Program(target_for(options), signature, {}, Memory(0), (), 0)


def _run_settings(options: Options) -> RunSettings:
    return RunSettings(**{f.name: getattr(options, f.name) for f in fields(RunSettings)})
