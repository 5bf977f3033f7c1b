"""The C library of a CPU, CUDA or ROCm project: all of it but the kernels and the device's part."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import xxhash

from ..core.log import logger
from ..runtime.state import RANK
from . import c_syntax as c
from . import interface, weight_file
from .c_syntax import element_table
from .host_program import WeightRange, host_program
from .project import Files, Project
from .steps import Statements
from .templates import names_in, render
from .weight_file import WeightFile

_WARM_UP_STEPS, _TIMED_STEPS = 5, 100


@dataclass(frozen=True)
class DevicePart:
    runtime: Mapping[str, str]
    """Its files in ``runtime/``, which define device.h."""
    kernel_function: str
    """The declaration of ``KernelFunction``."""
    settings: Mapping[str, object]
    facts: Mapping[str, object]
    """More macros for config.h."""
    kernel_sources: Sequence[str]
    weight_ranges: Sequence[WeightRange] = ()


def library_files(project: Project, weights: WeightFile, device: DevicePart) -> Files:
    program, statements = project.program, Statements(project)
    holes = {"name": project.name, "NAME": project.name.upper()}
    sources = {
        "api.c": render("project/api.c", **holes),
        "program.c": host_program(project, statements, weights, list(device.weight_ranges)),
    }
    if not (reason := interface.why_no_entry_points(program)):
        sources["entry_points.c"] = interface.entry_points(project)
    elif project.options.extern_result_memory:
        logger.warning(
            "-fextern_result_memory has no effect: there is no kernel_entry, since %s", reason
        )
    shared = (name for name in names_in("host") if name != "ranks.c" or program.communicates)
    types = element_table()
    runtime = {name: render(f"host/{name}", **types) for name in shared} | dict(device.runtime)
    sources |= {f"runtime/{name}": text for name, text in runtime.items()}
    yield from sources.items()

    # Weights that the same code reads alike may replace each other, as after more training.
    code = "".join([sources["program.c"], *device.kernel_sources])
    fingerprint = xxhash.xxh3_64_intdigest(code.encode())
    yield weight_file.PATH, weights.content(fingerprint)
    facts = _facts(project, weights) | {
        "FINGERPRINT": f"UINT64_C({fingerprint:#x})",
        "CHECKS": statements.checks,
        "MESSAGES": len(project.program.gpu_messages),
        "WEIGHT_RANGES": len(device.weight_ranges),
    }
    config = {
        "settings": _macros(_settings(project) | dict(device.settings)),
        "facts": _macros(facts | dict(device.facts)),
        "kernel_function": device.kernel_function,
    }
    yield "runtime/config.h", render("project/config.h", **holes, **config)
    yield f"{project.name}.h", interface.header(project)
    yield "main_test.c", _main_test(project, holes)
    device_name = project.options.default_device
    yield "runtime/exports.map", render("project/exports.map", **holes, device=device_name)
    build = {
        "sources": listed(path for path in sources if path.endswith(".c")),
        "communicates": str(program.communicates).upper(),
    }
    yield "runtime/library.cmake", render("project/library.cmake", **holes, **build)


def listed(paths: Iterable[str]) -> str:
    """For CMake. No path holds anything of the model's but an identifier."""
    return "\n  ".join(paths)


def _macros(values: Mapping[str, object]) -> str:
    return "\n".join(
        f"#define {name} {int(value) if isinstance(value, bool) else value}"
        for name, value in values.items()
    )


def _settings(project: Project) -> dict[str, object]:
    options = project.options
    reports = options.codegen_debug or options.codegen_timing
    return {
        "PRINTS_SUMMARIES": options.codegen_debug,
        "PRINTS_TIMES": options.codegen_timing,
        "SINKS": options.exc_mode != "no_sink" and not reports,
    }


def _facts(project: Project, weights: WeightFile) -> dict[str, object]:
    program = project.program
    launches = program.all_launches
    return {
        "WEIGHT_FILE_VERSION": weight_file.VERSION,
        "WEIGHT_FILE_BYTES": weights.size,
        "WEIGHT_BYTES": weights.resident_size,
        "STATE_BYTES": program.state_bytes,
        "REGIONS": int(program.regions),
        "KERNELS": len(project.kernel_names),
        "MAX_OPERANDS": max([2, *(len(x.buffers) + 1 + len(x.extents) for x in launches)]),
        "VARIABLES": len(program.variables),
        "COMMUNICATES": program.communicates,
        "RANK_VARIABLE": c.string(RANK),
    }


def _main_test(project: Project, holes: Mapping[str, str]) -> str:
    inputs, options = project.program.signature.inputs, project.options
    names = map(c.string, interface.symbolic_dimensions(project.program))
    return render(
        "project/main_test.c",
        **holes,
        warm_up=0 if options.codegen_debug else 1 if options.codegen_timing else _WARM_UP_STEPS,
        steps=1 if options.codegen_debug or options.codegen_timing else _TIMED_STEPS,
        dim_names=", ".join([*names, "NULL"]),
        has_default=", ".join([*(c.boolean(x.default is not None) for x in inputs), "false"]),
    )
