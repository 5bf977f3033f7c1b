"""Splits a program over several GPUs."""

from __future__ import annotations

from dataclasses import replace

from ...core.index import estimate
from ...runtime.program import Command, Launch, Program, launches_in, map_steps


def place_on_gpus(program: Program, count: int) -> Program:
    """Gives each GPU one run of the plan, with about the same bytes to read and write.

    Weights are most of those bytes, so each GPU holds its share of them. A loop stays whole.
    """

    def traffic(launch: Launch) -> int:
        code = program.gpu_codes.get(launch.kernel)
        return 1 + (sum(map(estimate, code.buffer_bytes)) if code else 0)

    if count == 1:
        return program
    costs = [sum(map(traffic, launches_in([command]))) for command in program.steps]
    placed: list[Command] = []
    total, before = sum(costs) + 1, 0
    for command, cost in zip(program.steps, costs, strict=True):
        placed += _on_gpu(command, (before + cost // 2) * count // total)
        before += cost
    return replace(program, steps=tuple(placed), devices=count)


def _on_gpu(command: Command, device: int) -> tuple[Command, ...]:
    return map_steps([command], lambda step: [tuple(replace(x, device=device) for x in step)])
