"""A schedule rule that unrolls sums by three. It is wrong for a GPU."""

from dataclasses import replace

from lamina.dialects.te import Nest


def unroll_by_three(kernel, schedules, target):
    if "matmul" in kernel.sym_name.data:
        return [replace(x, unroll=3) if isinstance(x, Nest) else Nest() for x in schedules]
    return None


def register(registry):
    registry.add_schedule(unroll_by_three)
