"""From a kernel's code to its launches, and from one code to another in a linked program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..core.index import Index, symbol
from .gpu_kernel import GpuCode
from .kernel import KernelCode
from .program import Kernel, Launch, Place, Program, map_steps


def launch_of(
    name: str,
    code: KernelCode,
    buffers: tuple[Place, ...],
    inputs: int,
    buffer_bytes: Sequence[Index],
) -> tuple[Kernel, Launch]:
    """The first ``inputs`` of the buffers are read, and the others written."""
    if isinstance(code, GpuCode):
        code = replace(code, inputs=inputs, buffer_bytes=tuple(buffer_bytes))
    return _kernel(code), _fitted(Launch(name, buffers, (), 1), code)


def with_codes(program: Program, codes: Mapping[str, KernelCode]) -> Program:
    """The same plan, with other code for some of its generated kernels."""
    kernels = dict(program.kernels)
    for name, code in codes.items():
        if isinstance(code, GpuCode) and (old := program.gpu_codes.get(name)):
            code = replace(code, inputs=old.inputs, buffer_bytes=old.buffer_bytes)
        kernels[name] = _kernel(code)

    def refitted(launch: Launch) -> Launch:
        return _fitted(launch, codes[launch.kernel]) if launch.kernel in codes else launch

    steps = map_steps(program.steps, lambda step: [tuple(map(refitted, step))])
    setup = tuple(tuple(map(refitted, step)) for step in program.setup)
    return replace(program, kernels=kernels, steps=steps, setup=setup)


def _kernel(code: KernelCode) -> Kernel:
    return Kernel(code if isinstance(code, GpuCode) else code.code, text=code.text)


def _fitted(launch: Launch, code: KernelCode) -> Launch:
    if isinstance(code, GpuCode):
        extents = tuple(map(symbol, code.kernel.extents))
        return replace(launch, extents=extents, flops=code.kernel.flops)
    sizes = {"tasks": code.tasks, "scratch_bytes": code.scratch_bytes, "flops": code.flops}
    return replace(launch, extents=tuple(map(symbol, code.extents)), forks=code.forks, **sizes)
