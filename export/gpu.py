"""The CUDA and ROCm projects. Their runtime is one text, whose ``gpuMalloc`` is either's."""

from __future__ import annotations

import re
from typing import NamedTuple, cast

from ..core.targets import GpuTarget
from ..lowering.gpu.generate import Kernel, emit_source
from ..runtime.gpu.loaded_program import weights_read_by
from ..runtime.program import Program
from . import c_syntax as c
from .host_program import WeightRange
from .library import DevicePart, library_files, listed
from .project import Files, Project
from .templates import names_in, render
from .weight_file import WeightFile


class _Platform(NamedTuple):
    prefix: str
    header: str
    suffix: str


_PLATFORMS = {
    "cuda": _Platform("cuda", "cuda_runtime_api.h", ".cu"),
    "rocm": _Platform("hip", "hip/hip_runtime_api.h", ".hip"),
}
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b.*\n", re.MULTILINE)


def gpu_files(project: Project) -> Files:
    program, options = project.program, project.options
    device, arch = program.target.device, program.target.name
    platform = _PLATFORMS[device]
    sources = {stem + platform.suffix: text for stem, text in _kernel_sources(project).items()}
    yield from sources.items()

    def spelled(name: str) -> str:
        text = render(f"gpu/{name}", api_header=platform.header)
        return re.sub(r"\bgpu(?=[A-Z])", platform.prefix, text)

    weights, launches = WeightFile(program), program.all_launches
    part = DevicePart(
        {name: spelled(name) for name in names_in("gpu")},
        "const void *KernelFunction(void)",
        {
            "USES_DEFAULT_STREAM": options.use_default_stream,
            "SETS_UP_ON_DEFAULT_STREAM": options.use_default_stream
            and options.cuda_init_stream == "default",
        },
        {
            "GPU_NAME": c.string(arch),
            "GPUS": program.devices,
            "STREAMS": 1 + max((launch.stream for launch in launches), default=0),
        },
        list(sources.values()),
        _weight_ranges(program, weights),
    )
    yield from library_files(project, weights, part)
    build = {"kernels": listed(sources), "arch": arch, "number": arch.removeprefix("sm_")}
    yield "CMakeLists.txt", render(f"{device}/CMakeLists.txt", name=project.name, **build)


def _kernel_sources(project: Project) -> dict[str, str]:
    program, names = project.program, project.kernel_names
    assert isinstance(program.target, GpuTarget)
    sources = {}
    for stem, symbols in project.kernel_files().items():
        kernels = {names[symbol]: cast(Kernel, project.generated[symbol]) for symbol in symbols}
        addresses = (render("project/kernel_address.cu", name=name) for name in kernels)
        sources[stem] = "\n".join([emit_source(kernels, program.target), "".join(addresses)])
    for symbol in project.hand_written:
        code, name = program.gpu_codes[symbol], names[symbol]
        source = code.kernel.source.replace(code.kernel.name, name)
        sources[f"hand_written/{name}"] = render(
            "project/hand_written.cu",
            name=name,
            includes="".join(_INCLUDE.findall(source)),
            source=_INCLUDE.sub("", source) + render("project/kernel_address.cu", name=name),
        )
    return sources


def _weight_ranges(program: Program, weights: WeightFile) -> list[WeightRange]:
    ranges = [
        (gpu, start, min(end, weights.defaults_start))
        for gpu in range(program.devices)
        for start, end in weights_read_by(program, gpu)
    ]
    ranges.append((0, weights.defaults_start, weights.resident_size))
    return [(gpu, start, end) for gpu, start, end in ranges if start < end]
