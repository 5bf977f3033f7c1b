"""A pass from outside Lamina: it replaces the exact GELU by its tanh approximation.

lamina-run bert.onnx --load examples/fast_gelu.py --insert-pass before:layout=fast-gelu
"""

from dataclasses import dataclass
from typing import Any

from lamina.dialects import nn
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class FastGeluPass(ModulePass):
    """Approximates every GELU with tanh."""

    name = "fast-gelu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for gelu in op.walk():
            if isinstance(gelu, nn.GeluOp):
                gelu.approximate = StringAttr("tanh")


def register(registry: Any) -> None:
    registry.add_pass(FastGeluPass)
