"""Bounds on open dimensions. ONNX has no place for them, so they travel in an input's metadata."""

from __future__ import annotations

import json

from onnx import GraphProto, ValueInfoProto
from xdsl.dialects.func import FuncOp

from ...dialects.entry import add_guards, function_signature
from ...errors import InputError

_KEY = "lamina.range"


def record_range(value: ValueInfoProto, axis: int, least: int, most: int | None) -> None:
    value.metadata_props.add(key=f"{_KEY}.{axis}", value=json.dumps([least, most]))


def has_range(value: ValueInfoProto, axis: int) -> bool:
    return any(entry.key == f"{_KEY}.{axis}" for entry in value.metadata_props)


def guard_ranges(main: FuncOp, graph: GraphProto) -> None:
    """A call outside a range breaks a guard, and importing its variant then gives the error."""
    recorded = {(x.name, e.key): e.value for x in graph.input for e in x.metadata_props}
    for spec in function_signature(main).inputs if recorded else ():
        for axis, extent in enumerate(spec.extents):
            if (text := recorded.get((spec.name, f"{_KEY}.{axis}"))) is None:
                continue
            least, most = json.loads(text)
            margins = [extent - least] if least else []
            margins += [] if most is None else [most - extent]
            if not isinstance(extent, int):
                add_guards(main, margins)
            elif any(isinstance(margin, int) and margin < 0 for margin in margins):
                allowed = f"at least {least}" if most is None else f"from {least} to {most}"
                raise InputError(
                    f"input '{spec.name}': the model was exported for axis {axis} {allowed}, "
                    f"got {extent}"
                )
