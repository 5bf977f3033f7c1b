"""Which of the values that a loop carries are reductions whose terms may be regrouped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from .loops import body_of

IDENTITIES: dict[str, float | str] = {
    **dict.fromkeys(("addi", "ori", "xori", "maxui"), 0),
    **dict.fromkeys(("muli", "mulf"), 1),
    **dict.fromkeys(("andi", "minui"), -1),
    **dict.fromkeys(("maxnumf", "minnumf"), math.nan),
    "addf": -0.0,
    "maximumf": -math.inf,
    "minimumf": math.inf,
    "maxsi": "min",
    "minsi": "max",
}
"""By the name of the operation in ``arith``. A string names a limit of the integer type."""

_KINDS = (
    *("addf", "addi", "assign", "maximumf", "maxsi", "maxui", "minimumf", "minsi", "minui"),
    *("mulf", "muli", "ori", "andi", "maxnumf", "minnumf"),
)
"""MLIR's ``AtomicRMWKind``."""


def atomic_kind(attribute: Any) -> str:
    return _KINDS[attribute.value.data]


def allows(op: Operation, flag: str) -> bool:
    flags: Any = op.properties.get("fastmath")
    return flags is not None and any(x.value == flag for x in flags.data)


def reducers_of(loop: Any) -> list[str] | None:
    """A key of ``IDENTITIES`` for each result, unless one of them is no such reduction."""
    if loop.name == "affine.parallel":
        names = list(map(atomic_kind, loop.reductions))
    elif loop.name == "scf.parallel":
        blocks = (region.block for region in loop.body.block.last_op.regions)
        names = [_combiner(x.last_op.operands[0], x.args, is_promised=True) for x in blocks]
    else:
        end, carried = body_of(loop).last_op, body_of(loop).args[1 : len(loop.results) + 1]
        assert end is not None
        names = [_combiner(new, [old]) for old, new in zip(carried, end.operands, strict=False)]
    return names if all(name in IDENTITIES for name in names) else None


def _combiner(new: SSAValue, operands: Sequence[SSAValue], is_promised: bool = False) -> str:
    op = new.owner
    if not isinstance(op, Operation) or not new.has_one_use():
        return ""
    if any(x.get_user_of_unique_use() is not op for x in operands):
        return ""
    rounds = op.name in ("arith.addf", "arith.mulf")
    is_free = is_promised or not rounds or allows(op, "reassoc")
    return op.name.removeprefix("arith.") if is_free else ""
