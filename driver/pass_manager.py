"""Runs passes and stages on a module, from wherever its compilation has got to.

The pipeline and the linker are imported on first use: they take longer than most lone passes do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.utils.exceptions import DiagnosticException

from ..backends import backend_for
from ..core.log import logger
from ..core.targets import CpuTarget, GpuTarget
from ..dialects import plan, settings
from ..dialects.common.diagnostics import place_of
from ..dialects.settings import STAGES, completed_stage
from ..dialects.verification import verify
from ..errors import InvalidModelError, OptionError, UnsupportedError, did_you_mean
from ..passes.user_passes import RunsUserCode, as_pass
from ..runtime.kernel import KernelCode
from ..runtime.model import Model
from ..runtime.settings import RunSettings
from .devices import target_for
from .extensions import extended_context
from .observer import Observer
from .options import DECLARATIONS, RECORDED, Options, check_options
from .passes import Step, parse_steps
from .pipeline_options import pipeline_options

_Part = str | ModulePass | RewritePattern | Callable[..., Any]
Pipeline = _Part | Iterable[_Part]
"""Passes as a user gives them: text, a pass, a rule, a pattern, a function, or a list of those."""

PLACES = tuple(f"{side}:{stage}" for stage in STAGES for side in ("before", "after"))[1:]


class PassManager:
    """``requested`` holds only the options that the user set: the module records the others."""

    def __init__(
        self,
        module: ModuleOp,
        requested: Mapping[str, Any],
        inserted: Mapping[str, Pipeline] | None = None,
        observer: Observer | None = None,
        *,
        verify_each: bool = False,
    ) -> None:
        self.module = module
        self.observer = observer or Observer()
        self.verify_each = verify_each
        self.context = CompilerContext.extended()
        self.options = _adopt_options(module, requested)
        self.pending = _check_insertions(inserted or {}, completed_stage(module))
        """The user's passes that have yet to run, by their place."""
        if self.options.tunes_kernels:
            self._tune_scheduled()
        self.observer.starting_on(module)

    def _tune_scheduled(self) -> None:
        """A module that comes with its schedules is tuned from them."""
        from .pipeline import tuning_pass

        if (done := completed_stage(self.module)) == "schedule":
            tuning = tuning_pass(pipeline_options(self.options))
            self.pending.setdefault("after:schedule", []).append(tuning)
        elif STAGES.index(done) > STAGES.index("schedule"):
            logger.warning("the kernels are not tuned: the module is past the stage 'schedule'")

    def run(self, pipeline: Pipeline) -> None:
        for step in steps_of(pipeline):
            if isinstance(step, str):
                self.run_through(step)
            else:
                self._apply(step, verify_result=self.verify_each or not _is_ours(step))

    def run_through(self, last: str) -> None:
        """Runs the stages that the module has not completed, up to and including ``last``."""
        from .pipeline import PIPELINE

        done = completed_stage(self.module)
        self.run(self.pending.pop(f"after:{done}", []))
        for stage in STAGES[STAGES.index(done) + 1 : STAGES.index(last) + 1]:
            self.run(self.pending.pop(f"before:{stage}", []))
            if stage != "simplify":
                settings.record_target(self.module, settings.cpu_target_of(self.module))
            if stage not in ("simplify", "layout") or is_plain_graph(self.module):
                backend = backend_for(settings.target_of(self.module))
                has_loops = any(map(plan.is_loop_kernel, self.module.ops))
                options = pipeline_options(self.options, has_loops=has_loops)
                for step in PIPELINE[stage](options, backend):
                    self._apply(step, verify_result=self.verify_each)
            settings.record_stage(self.module, stage)
            self.run(self.pending.pop(f"after:{stage}", []))

    def _apply(self, step: ModulePass, *, verify_result: bool) -> None:
        self.observer.working_on(f"Running {step.name}")
        self.observer.before_pass(step, self.module)
        try:
            step.apply(self.context, self.module)
        except DiagnosticException as error:
            raise InvalidModelError(f"pass '{step.name}' failed: {error}") from error
        except Exception as error:
            error.add_note(f"while running the pass '{step.name}'")
            raise
        self.observer.after_pass(step, self.module)
        if verify_result:
            try:
                verify(self.module)
            except InvalidModelError as error:
                raise InvalidModelError(f"after pass '{step.name}': {error}") from None


class CompilerContext(Context):
    """xDSL's context, and the ``Compiler`` of the passes that compile other modules."""

    @staticmethod
    def extended() -> CompilerContext:
        return CompilerContext(**vars(extended_context()))

    def lower(self, module: ModuleOp, stage: str, **options: Any) -> None:
        PassManager(module, options).run_through(stage)

    def compile(self, module: ModuleOp) -> Mapping[str, KernelCode]:
        from .link.kernels import compile_kernels

        return compile_kernels(module).codes

    def link(
        self, module: ModuleOp, codes: Mapping[str, KernelCode], settings: RunSettings
    ) -> Model:
        from .link.program import link_program, weights_for

        return Model(link_program(module, codes, weights_for(module, self)), settings)


def steps_of(pipeline: Pipeline) -> list[Step]:
    if isinstance(pipeline, str):
        return parse_steps(pipeline)
    if isinstance(pipeline, ModulePass) or not isinstance(pipeline, Iterable):
        return [as_pass(pipeline)]
    return [step for part in pipeline for step in steps_of(part)]


def settled(pipeline: Pipeline) -> Pipeline:
    """A copy that later edits cannot reach, and that can run twice even if it was a generator."""
    if isinstance(pipeline, str | ModulePass) or not isinstance(pipeline, Iterable):
        return pipeline
    parts: list[Any] = list(map(settled, pipeline))
    return parts


def _is_ours(step: ModulePass) -> bool:
    package = type(step).__module__.partition(".")[0]
    return package == __name__.partition(".")[0] and not isinstance(step, RunsUserCode)


def is_plain_graph(module: ModuleOp) -> bool:
    """False once a pass that was run by hand has fused it: graph rewrites would break groups."""
    lowered = ("nn.group", "te.kernel", "te.call", "simd.", "simt.", "plan.")
    names = (op.name for op in module.walk())
    return not any(name.startswith(lowered) and name != "plan.call" for name in names)


def _check_insertions(inserted: Mapping[str, Pipeline], done: str) -> dict[str, list[ModulePass]]:
    if not isinstance(inserted, Mapping):
        raise OptionError("passes must map places to passes, as in {'before:fuse': [MyPass()]}")
    checked: dict[str, list[ModulePass]] = {}
    for place, pipeline in inserted.items():
        if place not in PLACES:
            raise OptionError(
                f"cannot insert passes at '{place}': expected 'before:' or 'after:' and one of "
                f"{', '.join(STAGES)}{did_you_mean(str(place), PLACES)}"
            )
        if PLACES.index(place) < PLACES.index(f"after:{done}"):
            raise OptionError(
                f"cannot insert passes at '{place}': the module has completed the stage '{done}'"
            )
        steps = steps_of(pipeline)
        checked[place] = [step for step in steps if not isinstance(step, str)]
        if len(checked[place]) != len(steps):
            raise OptionError(f"cannot insert a whole stage at '{place}'")
    return checked


def _adopt_options(module: ModuleOp, requested: Mapping[str, Any]) -> Options:
    """Lays the requested options over the module's, and records the result in it."""
    done = completed_stage(module)
    completed = STAGES[: STAGES.index(done) + 1]
    recorded = check_options(settings.recorded_options(module))
    if foreign := [name for name in recorded if name not in RECORDED]:
        raise InvalidModelError(f"{settings.OPTIONS} cannot hold '{foreign[0]}': give it as a flag")
    device: dict[str, Any] = {}
    if (gpu := settings.gpu_target_of(module)) or any(x.name == "simt.kernel" for x in module.ops):
        device["default_device"] = gpu.device if gpu else "cuda"
    options = Options(**(recorded | device | dict(requested)))
    _adopt_gpu(module, options)
    changed = {}
    for name, declared in DECLARATIONS.items():
        value, used = getattr(options, name), recorded.get(name, declared.default)
        if declared.stage in completed and value != used:
            raise OptionError(
                f"the module completed the stage '{declared.stage}' with {name}={used!r}, "
                f"so it cannot go on with {name}={value!r}"
            )
        if name in RECORDED and value != declared.default:
            changed[name] = value
    settings.record_options(module, changed)
    if options.mcpu or options.mtriple:
        target = CpuTarget.named(options.mcpu, options.mtriple)
        old = settings.cpu_target_of(module)
        if "layout" not in completed:
            settings.record_target(module, target)
        elif (old.cpu, old.triple) != (target.cpu, target.triple):
            raise OptionError(
                f"the module was laid out for {old.cpu} ({old.triple}), "
                f"so it cannot go on for {target.cpu} ({target.triple})"
            )
    return options


def _adopt_gpu(module: ModuleOp, options: Options) -> None:
    old = settings.gpu_target_of(module)
    new = target if isinstance(target := target_for(options, old), GpuTarget) else None
    if new != old and STAGES.index(completed_stage(module)) >= STAGES.index("layout"):
        was, wanted = (x.arch if x else "the CPU" for x in (old, new))
        raise OptionError(f"the module was laid out for {was}, so it cannot go on for {wanted}")
    foreign, device = ("simd.kernel", "the CPU") if new else ("simt.kernel", "a GPU")
    if any(op.name == foreign for op in module.ops):
        raise OptionError(f"the module has a {foreign}, which is only for {device}")
    kernel = next(filter(plan.is_loop_kernel, module.ops), None)
    if kernel and new and new.device == "hlsl":
        raise UnsupportedError(f"{place_of(kernel)}: HLSL cannot run a loop kernel")
    settings.record_gpu_target(module, new)
