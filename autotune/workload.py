"""A kernel, and how a model uses it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ..backends import backend_for
from ..core.index import Index, evaluate, free_names
from ..dialects import nn, plan, te
from ..dialects.common.syntax import find_symbol
from ..dialects.common.types import shape_of
from ..dialects.entry import guards_of, main_function
from ..lowering.cpu.heuristics.tasks import TYPICAL_LENGTH, Sizes
from ..lowering.search_space import SearchSpace
from .machine import Machine
from .records import key_of

TRIAL_SIZES = ((1, TYPICAL_LENGTH), (1, 4), (4, 2 * TYPICAL_LENGTH))
"""A batch, and every other symbolic dimension: what the heuristics guess, then less, then more."""
LOOP_EXTENTS = 1024, 128, 32
"""For each symbolic dimension of a loop kernel: the first at which its operands fit."""
MOST_TRIAL_BYTES = 1 << 28


@dataclass(frozen=True)
class Usage:
    sizes: Sequence[Mapping[str, int]]
    """Values of the dimensions. A winner is faster at the first, and no slower at the rest."""
    weights: Sequence[int] = ()
    """Which inputs are weights, and so were last read a whole call ago."""
    other_bytes: int = 0
    """What the model's other launches touch, which pushes them out of the caches."""
    launches: int = 1


@dataclass(frozen=True, eq=False)
class Workload:
    space: SearchSpace[Any]
    usage: Usage
    only_for: Mapping[str, int] = field(default_factory=dict)
    """The symbolic dimensions, if the choice will serve no others."""

    @property
    def name(self) -> str:
        return self.space.kernel.sym_name.data

    @property
    def key(self) -> str:
        return key_of(self.space.subject, self.only_for)


def space_of(kernel: te.KernelOp, machine: Machine) -> SearchSpace[Any]:
    return backend_for(machine.target).search_space(kernel, machine.threads)


def workloads_of(module: ModuleOp, machine: Machine) -> list[Workload]:
    """Of the kernels that are called, and whose extents the inputs decide."""
    main = main_function(module)
    calls = [op for op in main.walk() if isinstance(op, te.CallOp)]
    counts = Counter(call.callee.string_value() for call in calls)
    weights = {x.callee.string_value(): tuple(_weights_among(x.sources)) for x in calls}
    known = free_names(*(extent for argument in main.args for extent in shape_of(argument)))
    tried: dict[SearchSpace[Any], list[dict[str, int]]] = {}
    for kernel in module.ops:
        if isinstance(kernel, te.KernelOp) and counts[kernel.sym_name.data]:
            space = space_of(kernel, machine)
            is_known = known.issuperset(space.symbolic_dimensions)
            if is_known and (sizes := _trial_sizes(space, guards_of(main))):
                tried[space] = sizes
    own = {space: space.operand_bytes(sizes[0]) for space, sizes in tried.items()}
    total = sum(size * counts[space.kernel.sym_name.data] for space, size in own.items())
    names = {space: space.kernel.sym_name.data for space in tried}
    return [
        Workload(space, Usage(tried[space], weights[name], total - own[space], counts[name]))
        for space, name in names.items()
    ] + list(_loop_workloads(main, machine, known))


def _loop_workloads(main: FuncOp, machine: Machine, known: set[str]) -> Iterator[Workload]:
    for call in main.walk():
        if isinstance(call, plan.CallOp) and plan.is_loop_kernel(
            kernel := find_symbol(call, call.callee)
        ):
            inputs = len(kernel.args) - len(call.outputs)
            space = backend_for(machine.target).loop_search_space(kernel, inputs)
            if space and known.issuperset(names := space.symbolic_dimensions):
                trials = (dict.fromkeys(names, extent) for extent in LOOP_EXTENTS)
                fitting = (x for x in trials if space.operand_bytes(x) <= MOST_TRIAL_BYTES)
                yield Workload(space, Usage([next(fitting, dict.fromkeys(names, 1))]))


def _weights_among(sources: Sequence[SSAValue]) -> Iterator[int]:
    for number, value in enumerate(sources):
        while isinstance(value.owner, nn.ReshapeOp):
            value = value.owner.input
        if isinstance(value.owner, nn.ConstantOp | nn.InitOp):
            yield number


def _trial_sizes(space: SearchSpace[Any], guards: Iterable[Index]) -> list[dict[str, int]]:
    names, root = space.symbolic_dimensions, space.graph.stages[-1]
    if not names:
        return [{}]
    batches = Sizes.guess(root.shape).symbols
    tensors = [*space.graph.inputs, *(stage.results[0] for stage in space.graph.stages)]
    conditions = [guard for guard in guards if free_names(guard).issubset(names)]
    conditions += [extent - 1 for tensor in tensors for extent in tensor.shape]
    found: list[dict[str, int]] = []
    for batch, length in TRIAL_SIZES:
        sizes = {name: batch if name in batches else length for name in names}
        is_allowed = all(evaluate(condition, sizes) >= 0 for condition in conditions)
        is_affordable = not found or space.operand_bytes(sizes) <= MOST_TRIAL_BYTES
        if is_allowed and is_affordable and sizes not in found:
            found.append(sizes)
    return found
