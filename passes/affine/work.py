"""Estimates of how much arithmetic loops do."""

from __future__ import annotations

from xdsl.ir import Operation

from .functions import is_pure
from .loops import LOADS, LOOPS, STORES, ranges_of

TYPICAL_EXTENT = 1024
"""What a size or a bound is taken to be, if it is known only at run time."""
TYPICAL_INNER_TRIPS = 32

SMALLEST_FORK = 200_000
"""Operations. Less work than this is not worth sharing between threads."""
SMALLEST_TASK = 20_000

_LATENCIES = {"divf": 14, "sqrt": 16, "divsi": 12, "divui": 12, "remsi": 12, "remui": 12, "muli": 3}


def latency(op: Operation) -> int:
    """In cycles, roughly."""
    dialect, _, name = op.name.partition(".")
    if name in _LATENCIES:
        return _LATENCIES[name]
    return 3 if name.endswith("f") or name == "fma" else 40 if dialect == "math" else 1


def trips(loop: Operation, typical: int) -> list[int]:
    counts = []
    for x in ranges_of(loop):
        spans = [end - first for first in x.lower for end in x.upper]
        known = [span.constant for span in spans if not span.terms]
        counts.append(max(-(-min(known, default=typical) // max(x.step.constant, 1)), 0))
    return counts


def operations(op: Operation, typical: int = TYPICAL_INNER_TRIPS) -> int:
    """Arithmetic and accesses, with a slow operation counted as several."""
    if op.name == "plan.inline":  # It works on whole tiles.
        return SMALLEST_FORK // 2
    if not op.regions:
        return max(latency(op) // 3, 1) if is_pure(op) else int(op.name in (*LOADS, *STORES))
    total = sum(
        operations(x) for region in op.regions for block in region.blocks for x in block.ops
    )
    for count in trips(op, typical) if op.name in LOOPS else [typical] * (op.name == "scf.while"):
        total *= count
    return total
