"""The HLSL project: shaders, weights, a manifest of dispatches, and a host that follows it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, cast

import xxhash

from ..core.log import logger
from ..core.targets import GpuTarget
from ..lowering.gpu.generate import Kernel, emit_source, shader_macro
from ..runtime.gpu.hlsl import host
from ..runtime.gpu.hlsl.host.model import MANIFEST_VERSION
from ..runtime.gpu.hlsl.interface import copy_shader
from ..runtime.phases import phases_of
from ..runtime.program import Place, Region, Variable
from ..runtime.signature import TensorSpec
from . import weight_file
from .hlsl_commands import COPY, Commands, Json, number
from .interface import symbolic_dimensions
from .project import Files, Project
from .templates import render


def hlsl_files(project: Project) -> Files:
    target, names = project.program.target, project.kernel_names
    assert isinstance(target, GpuTarget)
    if project.program.communicates:
        logger.warning("-fadd_allreduce has no effect: an HLSL project runs as one rank")
    shaders = {COPY: _shader(f"{COPY}.hlsl", copy_shader().name)}
    yield f"{COPY}.hlsl", copy_shader().source
    for stem, symbols in project.kernel_files().items():
        kernels = {names[symbol]: cast(Kernel, project.generated[symbol]) for symbol in symbols}
        shaders |= {name: _shader(f"{stem}.hlsl", name) for name in kernels}
        yield f"{stem}.hlsl", emit_source(kernels, target)
    weights = weight_file.WeightFile(project.program)
    fingerprint = xxhash.xxh3_64()
    for chunk in weights.content(0):
        fingerprint.update(chunk)
    header, *_ = content = weights.content(fingerprint.intdigest())
    yield weight_file.PATH, content
    manifest = _manifest(project, shaders, weights, bytes(header))
    yield "manifest.json", _formatted(manifest) + "\n"
    for path in sorted(Path(host.__file__).parent.glob("*.py")):
        yield f"lamina_host/{path.name}", path.read_text(encoding="utf-8")
    yield "main_test.py", render("hlsl/main_test.py.in")
    yield "README.md", render("hlsl/README.md", name=project.name)


def _shader(file: str, entry: str) -> Json:
    return {"file": file, "entry": entry, "define": shader_macro(entry)}


def _manifest(
    project: Project, shaders: Json, weights: weight_file.WeightFile, header: bytes
) -> Json:
    program, options = project.program, project.options
    inputs, outputs = program.signature.inputs, program.signature.outputs
    commands = Commands(project, weights_start=len(header))

    def tensor(spec: TensorSpec, place: Place) -> Json:
        layout = {"type": spec.dtype.name, "shape": list(map(number, spec.extents))}
        entry = {"name": spec.name, **layout, "place": commands.place(place)}
        if spec.default is not None:
            default = commands.place(Place(Region.WEIGHTS, weights.defaults[spec.name]))
            entry["default"] = {"shape": spec.default.shape, "place": default}
        return entry

    def variable(x: Variable) -> Json:
        held = TensorSpec(x.name, x.shape, x.dtype)
        return tensor(held, Place(Region.STATE, x.offset)) | {"axes": x.axes}

    arguments = [tensor(x, Place(n)) for n, x in enumerate(inputs + outputs, Region.FIRST_ARGUMENT)]
    setup, run = list(commands.setup(weights.initials)), list(commands.run())
    return {
        "version": MANIFEST_VERSION,
        "dimensions": symbolic_dimensions(program),
        "inputs": arguments[: len(inputs)],
        "outputs": arguments[len(inputs) :],
        "variables": list(map(variable, program.variables)),
        "caller_allocates_outputs": _caller_allocates(project),
        "timing": options.codegen_timing,
        "weights": {
            "file": weight_file.PATH,
            "bytes": len(header) + weights.size,
            "header": header.hex(),
        },
        "state_bytes": program.state_bytes,
        "shaders": shaders,
        "checks": commands.checks,
        "setup": setup,
        "run": run,
    }


def _caller_allocates(project: Project) -> bool:
    if project.options.extern_result_memory and len(phases_of(project.program)) > 1:
        logger.warning("-fextern_result_memory has no effect: the data decide a size")
        return False
    return project.options.extern_result_memory


def _formatted(value: Any, indent: str = "") -> str:
    """JSON with a line for each tensor and each command."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if not any(_holds_objects(x) for x in items):
        return json.dumps(value)
    keys = (
        [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(items)
    )
    lines = (
        f"{indent}  {key}{_formatted(x, indent + '  ')}" for key, x in zip(keys, items, strict=True)
    )
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n" + ",\n".join(lines) + f"\n{indent}{closing}"


def _holds_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_objects, value)))
