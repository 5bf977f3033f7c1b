"""Reads and builds the loops, conditions and accesses of ``affine``, ``scf`` and ``memref``."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineExpr,
    AffineMap,
    AffineSet,
)

from ...dialects import upstream
from ...dialects.common.syntax import segment_sizes
from .expressions import Affine, apply_map, evaluate

PARALLEL = "lamina.parallel"
"""On an ``affine.for`` that was a parallel loop."""
THREADS = "lamina.threads"
"""On a loop whose iterations are independent: how many of them make one task for a thread."""
LANES = "lamina.lanes"
"""On such a loop, or one that carries only reductions: how many iterations make one vector."""
CONTRACTION = "lamina.contraction"
"""On the outermost of three loops, the last of which updates one element for each (i, j)."""
IN_BOUNDS = "lamina.in_bounds"
"""On an access that needs no check."""

PARALLEL_LOOPS = ("affine.parallel", "scf.parallel", "scf.forall")
LOOPS = ("affine.for", "scf.for", *PARALLEL_LOOPS)
LOADS, STORES = ("affine.load", "memref.load"), ("affine.store", "memref.store")
ALLOCATIONS = ("memref.alloc", "memref.alloca")
VIEWS = (
    *("memref.subview", "memref.cast", "memref.reinterpret_cast", "memref.transpose"),
    *("memref.collapse_shape", "memref.expand_shape", "memref.assume_alignment"),
    "memref.extract_strided_metadata",
)


@dataclass(frozen=True)
class Range:
    """From the largest of ``lower`` to below the least of ``upper``."""

    variable: SSAValue
    lower: Sequence[Affine]
    upper: Sequence[Affine]
    step: Affine

    @property
    def bounds(self) -> list[Affine]:
        return [*self.lower, *self.upper, self.step]


def body_of(op: Operation) -> Block:
    return op.regions[0].blocks[0]


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def ranges_of(loop: Any) -> list[Range]:
    variables = body_of(loop).args
    if loop.name == "affine.for":
        lower = apply_map(loop.lowerBoundMap.data, loop.lowerBoundOperands)
        upper = apply_map(loop.upperBoundMap.data, loop.upperBoundOperands)
        return [Range(variables[0], lower, upper, Affine.of(loop.step.value.data))]
    if loop.name == "affine.parallel":
        maps = loop.lowerBoundsMap.data, loop.upperBoundsMap.data
        split, groups = maps[0].num_dims + maps[0].num_symbols, []
        operands = loop.operands[:split], loop.operands[split:]
        for side, map, given in zip(("lower", "upper"), maps, operands, strict=True):
            ends = accumulate(loop.properties[f"{side}BoundsGroups"].get_values(), initial=0)
            groups.append([apply_map(map, given)[a:b] for a, b in pairwise(ends)])
        steps = [Affine.of(x.value.data) for x in loop.steps]
        return [Range(*parts) for parts in zip(variables, *groups, steps, strict=True)]
    if loop.name == "scf.forall":
        names = ("staticLowerBound", "staticUpperBound", "staticStep")
        columns = [
            upstream.mixed(loop.properties[name], operands)
            for name, operands in zip(names, segments(loop), strict=False)
        ]
    else:
        count = len(variables) if loop.name == "scf.parallel" else 1
        columns = [loop.operands[n * count : (n + 1) * count] for n in range(3)]
    return [
        Range(variable, [Affine.of(lower)], [Affine.of(upper)], Affine.of(step))
        for variable, lower, upper, step in zip(variables, *columns, strict=False)
    ]


def segments(op: Any) -> list[Sequence[SSAValue]]:
    """Its lists of operands."""
    ends = accumulate(op.properties["operandSegmentSizes"].get_values(), initial=0)
    return [op.operands[a:b] for a, b in pairwise(ends)]


def initial_values(loop: Operation) -> Sequence[SSAValue]:
    """Of what it carries. Those of ``affine.parallel`` are the identities of its reductions."""
    count = 0 if loop.name == "affine.parallel" else len(loop.results)
    return loop.operands[len(loop.operands) - count :]


def mark_of(op: Operation, name: str) -> int:
    """The value of ``THREADS`` or ``LANES``, or zero."""
    mark = op.attributes.get(name)
    return max(mark.value.data, 0) if isinstance(mark, IntegerAttr) else 0


class Constraint(NamedTuple):
    expression: Affine
    is_equality: bool = False
    """Whether it must be zero, and not only at least zero."""


SIGNED_PREDICATES = ("eq", "sge", "sgt", "sle", "slt")


def comparison(predicate: str, a: Affine, b: Affine) -> Constraint:
    excess = b - a if "l" in predicate else a - b
    return Constraint(excess - predicate.endswith("t"), predicate == "eq")


def constraints_of(op: Any) -> list[Constraint]:
    """Of an ``affine.if``."""
    condition, operands, found = op.condition.data, [Affine.of(x) for x in op.operands], []
    for x in condition.constraints:
        lhs, rhs = (evaluate(side, condition.num_dims, operands) for side in (x.lhs, x.rhs))
        difference = rhs - lhs if x.kind == AffineConstraintKind.le else lhs - rhs
        found.append(Constraint(difference, x.kind == AffineConstraintKind.eq))
    return found


def memref_of(access: Operation) -> SSAValue:
    return next(x for x in access.operands if isinstance(x.type, MemRefType))


def subscripts_of(access: Any) -> list[Affine]:
    """Of a load or a store, of one element or of a vector."""
    start = access.operands.index(memref_of(access)) + 1
    if access.name.startswith("affine."):
        return apply_map(access.map.data, access.operands[start:])
    rank = len(shape_of(memref_of(access)))
    return [Affine.of(x) for x in access.operands[start : start + rank]]


def shape_of(memref: SSAValue) -> tuple[int, ...]:
    assert isinstance(memref.type, MemRefType)
    return memref.type.get_shape()


def root_of(memref: SSAValue) -> SSAValue:
    """What it is a view of."""
    while isinstance(op := memref.owner, Operation) and op.name in VIEWS:
        memref = op.operands[0]
    return memref


def may_alias(a: SSAValue, b: SSAValue) -> bool:
    """A caller may not overlap the arguments of a function that no other function calls."""
    a, b = root_of(a), root_of(b)
    return a is b or not (_is_own_memory(a) and _is_own_memory(b))


def _is_own_memory(root: SSAValue) -> bool:
    if isinstance(owner := root.owner, Operation):
        return owner.name in ALLOCATIONS
    function = owner.parent_op()
    return function is not None and function.name == "func.func" and owner is body_of(function)


def ancestors(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def is_inside(value: SSAValue, op: Operation) -> bool:
    """Whether it is defined in a region of ``op``."""
    holder = value.owner.parent_op()
    return holder is not None and op.is_ancestor(holder)


def is_induction_variable(value: SSAValue) -> bool:
    """Of an affine loop."""
    loop = value.owner.parent_op() if isinstance(value.owner, Block) else None
    if loop is None or loop.name not in ("affine.for", "affine.parallel"):
        return False
    return loop.name == "affine.parallel" or value is body_of(loop).args[0]


def _named(expressions: Iterable[Affine]) -> tuple[dict[SSAValue, AffineExpr], int]:
    """Induction variables are dimensions, of which it gives the count. The rest are symbols."""
    values = dict.fromkeys(x for expression in expressions for x in expression.values())
    dims = [x for x in values if is_induction_variable(x)]
    names = {x: AffineExpr.dimension(n) for n, x in enumerate(dims)}
    symbols = (x for x in values if x not in dims)
    return names | {x: AffineExpr.symbol(n) for n, x in enumerate(symbols)}, len(dims)


def make_map(expressions: Sequence[Affine]) -> tuple[AffineMapAttr, list[SSAValue]]:
    names, dims = _named(expressions)
    results = tuple(x.expression(names) for x in expressions)
    return AffineMapAttr(AffineMap(dims, len(names) - dims, results)), list(names)


def make_apply(expressions: Sequence[Affine], name: str = "affine.apply") -> Operation:
    """Or an ``affine.min`` or ``affine.max``."""
    map, operands = make_map(expressions)
    return upstream.create(name, operands, [IndexType()], {"map": map})


def make_load(memref: SSAValue, subscripts: Sequence[Affine] = ()) -> Operation:
    map, operands = make_map(subscripts)
    assert isinstance(memref.type, MemRefType)
    element = memref.type.element_type
    return upstream.create("affine.load", [memref, *operands], [element], {"map": map})


def make_store(value: SSAValue, memref: SSAValue, subscripts: Sequence[Affine] = ()) -> Operation:
    map, operands = make_map(subscripts)
    return upstream.create("affine.store", [value, memref, *operands], [], {"map": map})


def make_yield(values: Sequence[SSAValue] = ()) -> Operation:
    return upstream.create("affine.yield", values)


def make_for(
    lower: Sequence[Affine],
    upper: Sequence[Affine],
    step: int,
    body: Region,
    initial: Sequence[SSAValue] = (),
) -> Operation:
    (lower_map, firsts), (upper_map, ends) = make_map(lower), make_map(upper)
    properties: Mapping[str, Attribute] = {
        "lowerBoundMap": lower_map,
        "upperBoundMap": upper_map,
        "step": IntegerAttr(step, IndexType()),
        "operandSegmentSizes": segment_sizes(len(firsts), len(ends), len(initial)),
    }
    types = [x.type for x in initial]
    return upstream.create("affine.for", [*firsts, *ends, *initial], types, properties, [body])


def make_parallel(ranges: Sequence[Range], body: Region) -> Operation:
    """One without reductions."""
    steps = ArrayAttr(IntegerAttr(x.step.constant, i64) for x in ranges)
    properties: dict[str, Attribute] = {"reductions": ArrayAttr([]), "steps": steps}
    operands: list[SSAValue] = []
    for side, groups in (
        ("lower", [x.lower for x in ranges]),
        ("upper", [x.upper for x in ranges]),
    ):
        properties[f"{side}BoundsMap"], used = make_map([x for group in groups for x in group])
        type, counts = TensorType(i32, [len(groups)]), list(map(len, groups))
        properties[f"{side}BoundsGroups"] = DenseIntOrFPElementsAttr.from_list(type, counts)
        operands += used
    return upstream.create("affine.parallel", operands, [], properties, [body])


def make_if(
    constraints: Sequence[Constraint], regions: Sequence[Region], types: Sequence[Attribute] = ()
) -> Operation:
    names, dims = _named(x.expression for x in constraints)
    kinds, zero = (AffineConstraintKind.ge, AffineConstraintKind.eq), AffineExpr.constant(0)
    parts = tuple(
        AffineConstraintExpr(kinds[is_equality], x.expression(names), zero, canonicalize=False)
        for x, is_equality in constraints
    )
    condition = AffineSetAttr(AffineSet(dims, len(names) - dims, parts))
    return upstream.create("affine.if", list(names), types, {"condition": condition}, regions)


def like(new: Operation, old: Operation) -> Operation:
    """``new``, with the location and the attributes of ``old``."""
    new.location = old.location
    new.attributes.update(old.attributes)
    return new
