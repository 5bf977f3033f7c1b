"""What building a hand-written kernel takes on any device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...core.index import free_names
from ...dialects import plan
from ...dialects.common.diagnostics import place_of
from ...errors import LaminaError, UnsupportedError
from ...passes.plan.select_candidates import candidate_kernel
from ...passes.plan.select_kernels import describe_node, registered_kernel
from ...runtime.registry import Node, RegisteredKernel


@contextmanager
def building(op: plan.HandWrittenOp, *, for_gpu: bool) -> Iterator[tuple[RegisteredKernel, Node]]:
    """The kernel and its node. Any failure inside, in the user's code too, names that node."""
    original = op.body.block.first_op
    assert original is not None
    entry = registered_kernel(original) or (candidate_kernel(original) if for_gpu else None)
    if entry is None:
        raise UnsupportedError(f"{place_of(original)}: its hand-written kernel is not registered")
    node = describe_node(original)
    try:
        yield entry, node
    except Exception as error:
        kind = "" if isinstance(error, LaminaError) else f"{type(error).__name__}: "
        raise LaminaError(
            f"{place_of(original)}: cannot build its hand-written kernel: {kind}{error}"
        ) from error


def dimensions_of(node: Node) -> list[str]:
    """The symbolic ones, in the order in which the kernel takes them."""
    return sorted(free_names(*(n for spec in node.inputs + node.outputs for n in spec.extents)))
