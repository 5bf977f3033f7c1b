"""Reverse mode over a graph of expressions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import is_float
from ..core.shapes import Shape, format_shape
from ..dialects.te.adjoint import add_adjoints
from ..dialects.te.stage_graph import StageGraph
from ..errors import InvalidModelError, UnsupportedError, did_you_mean
from . import functions
from .graphs import placeholders_of
from .tensors import Operation, Tensor, adopt, compute, in_order, require_tensors
from .variables import public_shape

Override = Mapping[Tensor, tuple[Sequence[Tensor], Callable[..., Sequence[Tensor]]]]


@dataclass(frozen=True)
class Gradients:
    """It unpacks like ``result``."""

    result: list[Tensor]
    """The gradient for each of the inputs."""
    adjoints: dict[Tensor, Tensor]
    """The gradient for each tensor on a path from the inputs to the output."""
    adjoint_summands: dict[Tensor, dict[Tensor, Tensor]]
    """The parts of each adjoint, by the tensor whose expression it flowed back through."""

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.result)

    def __getitem__(self, number: Any) -> Any:
        return self.result[number]

    def __len__(self) -> int:
        return len(self.result)


def differentiate(
    output: Tensor,
    inputs: Tensor | Sequence[Tensor] | None = None,
    head: Tensor | None = None,
    ad_attrs: Any = None,
    new_pld_array: Any = None,
    override: Override | None = None,
    fdiff: Callable[..., Tensor] | None = None,
) -> Gradients:
    """The gradients of ``output`` for ``inputs``, by default its floating-point placeholders.

    ``head`` has the shape ``prefix + output.shape``, and each gradient ``prefix + input.shape``.
    With no head the results are Jacobians. ``override={t: (deps, fn)}`` replaces the rule of ``t``
    by ``fn(t, deps, head, ad_attrs, new_pld_array)``, and ``fdiff(t, input, head, ad_attrs,
    new_pld_array)`` replaces every other rule.
    """
    (output,) = require_tensors([output], "differentiate")
    if inputs is None:
        inputs = [x for x in placeholders_of(output) if is_float(x.dtype)]
    inputs = require_tensors(inputs, "differentiate")
    for tensor in (output, *inputs):
        if not is_float(tensor.dtype):
            raise InvalidModelError(f"differentiate: {tensor!r} is not of a floating-point type")
    head = _identity(output) if head is None else require_tensors([head], "differentiate")[0]
    prefix = head.node.shape[: max(head.ndim - output.ndim, 0)]
    sweep = _Sweep(prefix, override or {}, fdiff, (ad_attrs, new_pld_array))
    sweep.require_adjoint(head, output, "the head")
    sweep.run(output, head, set(inputs))
    return Gradients([sweep.result(x) for x in inputs], sweep.adjoints, dict(sweep.summands))


def _identity(output: Tensor) -> Tensor:
    def element(*at: Any) -> Any:
        same = functions.all(*(a == b for a, b in zip(at, at[output.ndim :], strict=False)))
        return functions.if_then_else(same, *(functions.const(x, output.dtype) for x in (1, 0)))

    return compute(output.shape * 2, element, f"{output.name}.identity")


class _Sweep:
    def __init__(
        self,
        prefix: Shape,
        override: Override,
        fdiff: Callable[..., Tensor] | None,
        extras: tuple[Any, Any],
    ) -> None:
        self.prefix, self.override, self.fdiff, self.extras = prefix, override, fdiff, extras
        self.adjoints: dict[Tensor, Tensor] = {}
        self.summands: dict[Tensor, dict[Tensor, Tensor]] = defaultdict(dict)
        self.given: set[Tensor] = set()

    def dependencies(self, tensor: Tensor) -> list[Tensor]:
        if tensor in self.override:
            return require_tensors(self.override[tensor][0], f"the override of {tensor!r}")
        return tensor.op.input_tensors

    def run(self, output: Tensor, head: Tensor, inputs: set[Tensor]) -> None:
        def read_by(op: Operation) -> list[Tensor]:
            return [x for tensor in op.outputs for x in self.dependencies(tensor)]

        tensors = [x for op in in_order([output.op], read_by) for x in op.outputs]
        active = set(inputs)
        for tensor in tensors:
            if is_float(tensor.dtype) and not active.isdisjoint(self.dependencies(tensor)):
                active.add(tensor)
        self.adjoints[output] = head
        for tensor in reversed(tensors):
            if parts := list(self.summands.get(tensor, {}).values()):
                self.adjoints[tensor] = parts[0] if len(parts) == 1 else self.total(tensor, parts)
            wanted = [x for x in self.dependencies(tensor) if x in active]
            if tensor in self.adjoints and wanted:
                for source, part in self.through(tensor, wanted):
                    self.require_adjoint(part, source, f"the rule of {tensor.name}")
                    earlier = self.summands[source].get(tensor)
                    joined = self.total(source, [earlier, part]) if earlier else part
                    self.summands[source][tensor] = joined

    def through(self, tensor: Tensor, wanted: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        head = self.adjoints[tensor]
        if tensor in self.override:
            sources, rule = self.dependencies(tensor), self.override[tensor][1]
            place = f"the override of {tensor!r}"
            parts = require_tensors(rule(tensor, sources, head, *self.extras), place)
            if len(parts) != len(sources):
                raise InvalidModelError(
                    f"{place} must give {len(sources)} tensors, got {len(parts)}"
                )
            return [pair for pair in zip(sources, parts, strict=True) if pair[0] in wanted]
        if self.fdiff:
            return [(x, self.fdiff(tensor, x, head, *self.extras)) for x in wanted]
        if not tensor.op.expressions:
            raise UnsupportedError(
                f"differentiate: {tensor!r} comes from te.scan: give it an override, or use "
                "lamina.grad on te.to_module"
            )
        graph, expression = StageGraph([]), tensor.op.expressions[tensor.op.outputs.index(tensor)]
        found = add_adjoints(graph, tensor.node, expression, head.node, [x.node for x in wanted])
        names = {found[x.node]: f"{x.name}.grad" for x in wanted if x.node in found}
        made = adopt(graph, names, f"{tensor.name}.backward")
        for gradient in made.values():
            gradient.op.guards += tensor.op.guards
        return [(x, made[found[x.node]]) for x in wanted if x.node in found]

    def require_adjoint(self, adjoint: Any, tensor: Tensor, source: str) -> None:
        shape = self.prefix + tensor.node.shape
        if not isinstance(adjoint, Tensor) or (adjoint.node.shape, adjoint.dtype) != (
            shape,
            tensor.dtype,
        ):
            raise InvalidModelError(
                f"differentiate: for {tensor!r}, {source} must give {tensor.dtype} of shape "
                f"{format_shape(shape)}, got {adjoint!r}"
            )

    def total(self, tensor: Tensor, parts: Sequence[Tensor]) -> Tensor:
        def element(*at: Any) -> Any:
            first, *others = [x[at] for x in parts] or [functions.const(0, tensor.dtype)]
            return sum(others, first)

        shape = public_shape(self.prefix + tensor.node.shape)
        return compute(shape, element, f"{tensor.name}.grad")

    def result(self, tensor: Tensor) -> Tensor:
        """A computed tensor of its own, so that it can be an output of a kernel."""
        adjoint = self.adjoints.get(tensor)
        if adjoint is None or not adjoint.op.expressions or adjoint in self.given:
            adjoint = self.total(tensor, [adjoint] if adjoint else [])
            self.adjoints.setdefault(tensor, adjoint)
        self.given.add(adjoint)
        return adjoint


_VARIABLES: dict[str, tuple[Any, Any]] = {}


def register_variables(name: str, input: Any, output: Any) -> None:
    """Keeps a pair for ``get_variables``, such as a forward pass's tensors for its backward one."""
    if not isinstance(name, str):
        raise InvalidModelError(f"register_variables: the name must be a string, got {name!r}")
    _VARIABLES[name] = input, output


def get_variables(name: str) -> list[Any]:
    """``[output, input]``, as they were last registered under ``name``."""
    if name not in _VARIABLES:
        hint = did_you_mean(str(name), _VARIABLES)
        raise InvalidModelError(f"get_variables: nothing is registered as {name!r}{hint}")
    return list(reversed(_VARIABLES[name]))
