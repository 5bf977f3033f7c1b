"""The attributes that a user puts on operations, which follow them into their kernels."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation

_OURS = ("lamina.", "nn.")


def user_attributes(op: Operation) -> dict[str, Attribute]:
    """Those that neither the operation's definition nor Lamina's passes know."""
    if not op.attributes:
        return {}
    inherent = op.get_irdl_definition().attributes if isinstance(op, IRDLOperation) else {}
    return {k: v for k, v in op.attributes.items() if k not in inherent and not k.startswith(_OURS)}


def pass_on_attributes(op: Operation, made: Sequence[Operation]) -> None:
    """To those of ``made`` that are of its kind, or else to all that compute something."""
    if attributes := user_attributes(op):
        heirs = [x for x in made if x.name == op.name] or [x for x in made if x.operands]
        for heir in heirs:
            heir.attributes = attributes | heir.attributes
