"""The hand-written kernels that users have registered."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import DType
from .signature import TensorSpec


@dataclass(frozen=True)
class Node:
    """The operation that a hand-written kernel is asked to stand for."""

    name: str
    """In the model. Empty if it has none."""
    op: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    attributes: Mapping[str, Any]


@dataclass(frozen=True)
class RegisteredKernel:
    op: str
    device: str
    dtypes: tuple[DType, ...]
    """One for all operands and results, one per operand, or one per operand and result."""
    kernel: Any
    when: Callable[[Node], object] | None
    grid: Any = None
    block: Any = None
    """On a GPU, each is up to three sizes, or a function from the node to them."""

    def suits(self, node: Node, device: str) -> bool:
        if (self.op, self.device) != (node.op, device):
            return False
        inputs = tuple(spec.dtype for spec in node.inputs)
        every = inputs + tuple(spec.dtype for spec in node.outputs)
        typed = self.dtypes in (inputs, every) or self.dtypes * len(every) == every
        return typed and (self.when is None or bool(self.when(node)))


KERNELS: list[RegisteredKernel] = []


def find_kernel(node: Node, device: str) -> RegisteredKernel | None:
    """The newest that suits ``node``."""
    return next((entry for entry in reversed(KERNELS) if entry.suits(node, device)), None)
