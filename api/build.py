"""From tensor expressions to loops, or to a kernel that can be called."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ..autotune.machine import Machine
from ..autotune.workload import space_of
from ..backends import DEVICES
from ..core.garbage import rare_collections
from ..core.log import logger
from ..dialects import te as dialect
from ..dialects.entry import function_signature, main_function
from ..dialects.settings import STAGES, target_of
from ..driver.devices import target_for
from ..driver.jit_config import JitConfig, configured_options
from ..driver.listing import list_code
from ..driver.options import DECLARATIONS, Options, check_options
from ..driver.pass_manager import PassManager
from ..errors import InvalidModelError, OptionError, UnsupportedError, did_you_mean
from ..runtime.built_kernel import BuiltKernel
from ..runtime.system.float_state import default_float_state
from ..te import arguments
from ..te.graphs import emit_expressions, placeholders_of
from ..te.scheduling.kernels import KernelWriter
from ..te.scheduling.schedule import Schedule
from ..te.tensors import require_tensors
from .build_config import BuildConfig, current_config
from .models import compilation_of

DEFAULT_NAME = "default_function"


@dataclass(frozen=True)
class _Job:
    """A module that is ready for the pipeline, and how to compile it."""

    module: ModuleOp
    name: str
    options: Mapping[str, Any]
    config: BuildConfig

    def through(self, stage: str) -> PassManager:
        passes, observer = self.config.passes(), self.config.observer(self.name)
        manager = PassManager(self.module.clone(), self.options, passes, observer)
        with rare_collections(), default_float_state():
            manager.run_through(stage)
        return manager

    def listing(self, language: str) -> str:
        manager = replace(self, config=replace(self.config, dump_pass_ir=False)).through(STAGES[-1])
        return list_code(manager, language)


def lower(
    sch: Any,
    args: Sequence[Any] | None = None,
    shape_params: Sequence[Any] | None = None,
    name: str = DEFAULT_NAME,
    binds: Mapping[Any, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    simple_mode: bool = False,
    polyhedral: bool = False,
    tuning: bool = False,
    target: str | None = None,
    **options: Any,
) -> Any:
    """The module of loops that ``build`` would compile. ``simple_mode`` leaves only its kernels.

    With ``tuning``, each kernel's name maps to its candidate schedules instead, the default first.
    """
    job = _job(sch, args, target, shape_params, name, binds, attrs, polyhedral, options)
    if tuning:
        return _candidates(job.through("schedule").module)
    module = job.through(STAGES[-1]).module
    if simple_mode:
        module.body.block.erase_op(main_function(module))
    return module


def build_to_func(
    sch: Any,
    args: Sequence[Any] | None = None,
    shape_params: Sequence[Any] | None = None,
    name: str = DEFAULT_NAME,
    binds: Mapping[Any, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    polyhedral: bool = False,
    target: str | None = None,
    **options: Any,
) -> ModuleOp:
    """The lowered function with its kernels, which ``build`` and ``compile`` both take."""
    job = _job(sch, args, target, shape_params, name, binds, attrs, polyhedral, options)
    return job.through(STAGES[-1]).module


def build(
    sch: Any,
    args: Sequence[Any] | None = None,
    target: str | None = None,
    shape_params: Sequence[Any] | None = None,
    name: str = DEFAULT_NAME,
    binds: Mapping[Any, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    polyhedral: bool = False,
    **options: Any,
) -> BuiltKernel:
    """A function of one array for each of ``args``, which writes the computed ones in place.

    ``sch`` is a schedule, or what ``build_to_func`` or a function under ``@schedule`` gives. With
    ``polyhedral`` the compiler schedules and fuses. The default ``target`` is the CPU.
    """
    if isinstance(sch, ModuleOp):
        name = main_function(sch).sym_name.data
        device = target_of(sch).device
        job = _Job(sch, name, _options(target or device, attrs, options), BuildConfig())
    else:
        job = _job(sch, args, target, shape_params, name, binds, attrs, polyhedral, options)
    compilation = compilation_of(job.module, passes=job.config.passes(), **job.options)
    model = compilation.run(job.config.observer(job.name))
    signature = function_signature(main_function(job.module))
    names = arguments.listed_names(job.module, arguments.ARGUMENTS)
    names = names or [spec.name for spec in signature.inputs + signature.outputs]
    extents = arguments.listed_names(job.module, arguments.EXTENTS) or []
    return BuiltKernel(model, names, extents, job.listing)


def schedule(sch: Callable[..., Schedule], target: str = "cuda") -> Callable[..., Any]:
    """Makes an operator function give a dict for ``build``, which then calls ``sch(output)``."""

    def decorator(function: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
        @wraps(function)
        def described(*args: Any, **kwargs: Any) -> dict[str, Any]:
            output, binds = function(*args, **kwargs), None
            if isinstance(output, tuple):
                notes = [x for x in output if isinstance(x, dict)]
                binds = next((x["binds"] for x in reversed(notes) if "binds" in x), None)
                output = tuple(x for x in output if not isinstance(x, dict))
            name = function.__name__
            return {
                "schedule": sch,
                "target": target,
                "output": output,
                "binds": binds,
                "op_name": name,
            }

        return described

    return decorator


def _job(
    sch: Any,
    args: Sequence[Any] | None,
    target: str | None,
    shape_params: Sequence[Any] | None,
    name: str,
    binds: Mapping[Any, Any] | None,
    attrs: Mapping[str, Any] | None,
    polyhedral: bool,
    given: Mapping[str, Any],
) -> _Job:
    is_operator = isinstance(sch, Mapping) and {"schedule", "output"} <= sch.keys()
    if is_operator and args is None:
        args = placeholders_of(sch["output"])
    if not isinstance(args, list | tuple):
        raise InvalidModelError(f"args must list the kernel's tensors, got {args!r}")
    if is_operator:
        made = require_tensors(sch["output"], "the operator's output")
        args = [*args, *(x for x in made if not any(x is other for other in args))]
        target, binds = target or sch.get("target"), binds or sch.get("binds")
        name = sch.get("op_name", name) if name == DEFAULT_NAME else name
        sch = sch["schedule"](sch["output"])
    if not isinstance(sch, Schedule):
        raise InvalidModelError(f"expected a schedule from te.create_schedule, got {sch!r}")
    if not (isinstance(name, str) and name.isidentifier()):
        raise OptionError(f"name must be an identifier, got {name!r}")
    options, config = _options(target, attrs, given), current_config()
    args = [*args, *(shape_params or ())]
    outputs, check_all = arguments.outputs_among(args, sch), config.instrument_bound_checkers
    if polyhedral:
        if sch.has_added_stages or any(x.has_steps or x.host for x in sch.stages):
            logger.warning(
                "%s: polyhedral=True schedules anew, so the schedule's steps are ignored", name
            )
        emit = partial(emit_expressions, check_all=check_all)
        return _Job(
            arguments.function_module(name, args, outputs, binds, emit), name, options, config
        )
    machine = target_for(Options(**options))
    writer = KernelWriter(sch, {x.op for x in outputs}, machine, name, check_all)
    module = arguments.function_module(name, args, outputs, binds, writer.emit)
    module.body.block.insert_ops_before(writer.kernels, main_function(module))
    return _Job(module, name, options, config)


def _options(
    target: str | None, attrs: Mapping[str, Any] | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """From the weakest: ``config``, ``build_config``, ``attrs``, keywords, and the target."""
    keywords = dict(given)
    config: JitConfig | None = keywords.pop("config", None)
    known = {name: value for name, value in (attrs or {}).items() if name in DECLARATIONS}
    for name in (attrs or {}).keys() - known.keys():
        hint = did_you_mean(name, DECLARATIONS)
        warnings.warn(f"attrs: '{name}' is not an option, so it is ignored{hint}", stacklevel=4)
    own = _target_options(target) if target is not None else {}
    return configured_options(config) | check_options(
        {**current_config().options, **known, **keywords, **own}
    )


def _target_options(target: str) -> dict[str, str]:
    """A device, and perhaps flags, as in ``llvm -mcpu=haswell``."""
    kind, *flags = str(target).split() or [""]
    device = {"llvm": "cpu"}.get(kind.lower(), kind.lower())
    if device == "cce":
        raise UnsupportedError(
            f"the target 'cce' (Ascend) is not supported: use {', '.join(DEVICES)}"
        )
    if device not in DEVICES:
        raise OptionError(f"unknown target '{kind}': expected llvm, {', '.join(DEVICES)}")
    pairs = (flag.lstrip("-").partition("=") for flag in flags)
    return {"default_device": device} | {name: value for name, _, value in pairs}


def _candidates(module: ModuleOp) -> dict[str, list[tuple[Any, ...]]]:
    machine = Machine(target_of(module))
    kernels = (op for op in module.ops if isinstance(op, dialect.KernelOp))
    spaces = {kernel.sym_name.data: space_of(kernel, machine) for kernel in kernels}
    return {name: [space.start, *space.neighbours(space.start)] for name, space in spaces.items()}
