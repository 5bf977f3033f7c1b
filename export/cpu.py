"""The CPU's project: the JIT's kernels and thread pool, as LLVM IR and as objects."""

from __future__ import annotations

from functools import cache
from typing import cast

from ..core.targets import CpuTarget
from ..errors import UnsupportedError
from ..lowering.cpu.llvm import Kernel, compile_together
from ..runtime.copy_kernel import copy_source
from ..runtime.cpu.pool import pool_source
from ..runtime.system.jit import assemble
from . import c_syntax as c
from .library import DevicePart, library_files, listed
from .project import Files, Project
from .templates import names_in, render
from .weight_file import WeightFile

_KERNEL_FUNCTION = (
    "int KernelFunction(void **buffers, const int64_t *extents, void *scratch,\n"
    "                           int64_t first_task, int64_t last_task)"
)
_PROCESSORS = {"x86_64": "x86_64|AMD64|amd64", "aarch64": "aarch64|arm64"}


def cpu_files(project: Project) -> Files:
    program, options, names = project.program, project.options, project.kernel_names
    target = cast(CpuTarget, program.target)
    if "linux" not in target.triple:
        raise UnsupportedError(
            f"a project runs on Linux, not {target.triple}: try "
            f"-mtriple={target.architecture}-unknown-linux-gnu"
        )
    code = {
        stem: compile_together(
            {names[symbol]: cast(Kernel, project.generated[symbol]) for symbol in symbols}, target
        )
        for stem, symbols in project.kernel_files().items()
    }
    kernel_sources = [text for text, _ in code.values()]
    code["runtime/pool"] = _pool(target)
    for stem, (text, machine_code) in code.items():
        yield f"{stem}.ll", text
        yield f"{stem}.o", machine_code
    for symbol in project.hand_written:
        yield f"hand_written/{names[symbol]}.o", cast(bytes, program.kernels[symbol].code)

    files = [name for name in names_in("cpu") if name != "CMakeLists.txt"]
    part = DevicePart(
        {name: render(f"cpu/{name}") for name in files},
        _KERNEL_FUNCTION,
        {"NUMA_NODES": options.numa_node_num, "THREADS_PER_NODE": options.thread_num_per_node},
        {
            "CPU_NAME": c.string(target.cpu),
            "CPU_FEATURES": " ".join(f"{c.string(name)}," for name in target.features),
        },
        kernel_sources,
    )
    yield from library_files(project, WeightFile(program), part)
    build = {
        "triple": c.string(target.triple),
        "architecture": target.architecture,
        "processors": _PROCESSORS[target.architecture],
        "objects": listed(f"{stem}.o" for stem in code),
        "hand_written": " ".join(names[symbol] for symbol in project.hand_written),
    }
    yield "CMakeLists.txt", render("cpu/CMakeLists.txt", name=project.name, **build)


@cache
def _pool(target: CpuTarget) -> tuple[str, bytes]:
    source = f"{pool_source(target)}\n{copy_source('lamina_pool_copy')}"
    return source, assemble(source, target)
