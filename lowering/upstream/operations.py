"""What the conversions ask of upstream's operations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import upstream

T = TypeVar("T")

Functions = Mapping[str, FuncOp]

YIELDS = ("affine.yield", "memref.alloca_scope.return", "scf.yield")
FOR_LOOPS = ("affine.for", "scf.for")
SIGN_CAST = "builtin.unrealized_conversion_cast"
"""It takes an unsigned integer to the signless one that ``arith`` needs, and back."""


def is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | builtin.UnrankedMemRefType)


def is_scalar(value: SSAValue) -> bool:
    return not isinstance(value.type, builtin.ContainerType)


def sizes_of(type: Attribute) -> tuple[int, ...]:
    """With ``DYNAMIC_INDEX`` for each ``?``. A scalar has none."""
    return type.get_shape() if isinstance(type, builtin.ShapedType) else ()


def element_of(type: Attribute) -> Any:
    return type.get_element_type() if isinstance(type, builtin.ContainerType) else type


def memref_like(type: Attribute) -> MemRefType:
    """With the identity layout."""
    return MemRefType(element_of(type), sizes_of(type))


def tensors_among(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [x for x in values if isinstance(x.type, TensorType)]


def setting(op: Operation, name: str) -> Any:
    return op.properties.get(name, op.attributes.get(name))


def integers(op: Operation, name: str) -> list[int]:
    """A property that is an integer or a list of them."""
    given = setting(op, name)
    if isinstance(given, builtin.DenseArrayBase):
        return list(map(int, given.get_values()))
    return [x.value.data for x in (given if isinstance(given, builtin.ArrayAttr) else [given])]


def mixed(static: Sequence[int], dynamic: Iterable[T]) -> list[int | T]:
    """``static``, with the next of ``dynamic`` for each ``?``. They may stand for the operands."""
    given: Any = list(islice(dynamic, static.count(DYNAMIC_INDEX)))
    return cast("list[int | T]", upstream.mixed(static, given))


def window(op: Operation, operands: Sequence[T]) -> list[list[int | T]]:
    """A slice's offsets, sizes and strides. ``operands`` end with those that are dynamic."""
    return _lists(op, operands, "static_offsets", "static_sizes", "static_strides")


def padding(op: Operation, operands: Sequence[T]) -> list[list[int | T]]:
    """The low and the high amounts of ``tensor.pad``."""
    return _lists(op, operands, "static_low", "static_high")


def _lists(op: Operation, operands: Sequence[T], *names: str) -> list[list[int | T]]:
    statics = [integers(op, name) for name in names]
    dynamic = iter(last(operands, sum(x.count(DYNAMIC_INDEX) for x in statics)))
    return [mixed(static, dynamic) for static in statics]


def kept_axes(op: Operation, part: SSAValue) -> list[int]:
    """The axes of a slice that ``part`` has: it may drop some of one element."""
    wanted, kept = sizes_of(part.type), []
    for axis, size in enumerate(integers(op, "static_sizes")):
        if size != 1 or wanted[len(kept) : len(kept) + 1] == (1,):
            kept.append(axis)
    return kept


def groups_of(op: Operation) -> list[list[int]]:
    """The axes that a ``collapse_shape`` joins."""
    return [[axis.value.data for axis in group] for group in setting(op, "reassociation")]


def last(items: Sequence[T], count: int) -> Sequence[T]:
    return items[len(items) - count :]


def constant_index(value: SSAValue) -> int | None:
    op = value.owner
    is_constant = isinstance(op, Operation) and op.name == "arith.constant"
    number = setting(op, "value") if isinstance(op, Operation) and is_constant else None
    return number.value.data if isinstance(number, builtin.IntegerAttr) else None


def outer_ops(op: Operation) -> Iterator[Operation]:
    """``op.walk()``, without the kernels that run inline."""
    yield op
    for region in op.regions if op.name != "plan.inline" else ():
        for inner in (x for block in region.blocks for x in block.ops):
            yield from outer_ops(inner)


def used_values(op: Operation) -> list[SSAValue]:
    """Its operands, and what its regions use from outside."""
    if not op.regions:
        return list(op.operands)
    ops = list(op.walk())
    inside: set[SSAValue] = {x for inner in ops for x in inner.results}
    inside.update(x for inner in ops for r in inner.regions for b in r.blocks for x in b.args)
    return [x for inner in ops for x in inner.operands if x not in inside]


def functions_by_name(module: builtin.ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}


def callee_name(op: Operation) -> str:
    """Empty, unless it is a call."""
    return setting(op, "callee").string_value() if op.name == "func.call" else ""


def reached(ops: Iterable[Operation], functions: Functions) -> Iterator[Operation]:
    """``ops``, what they hold, and the functions that they call, with what those hold."""
    pending, seen = list(ops), set[str]()
    for outer in pending:
        for op in outer.walk():
            yield op
            if (name := callee_name(op)) in functions and name not in seen:
                seen.add(name)
                pending.append(functions[name])


def callees(ops: Iterable[Operation], functions: Functions) -> list[FuncOp]:
    """Those that ``ops`` call, directly or not."""
    names = dict.fromkeys(map(callee_name, reached(ops, functions)))
    return [functions[name] for name in names if name in functions]


def returns_of(function: FuncOp) -> list[Operation]:
    ends = (block.last_op for block in function.body.blocks)
    return [op for op in ends if op and op.name == "func.return"]


def flows(op: Operation, functions: Functions) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each value that ``op`` passes on unchanged, and the argument or result that it becomes."""
    parent, sources = op.parent_op(), op.operands
    targets: list[Sequence[SSAValue]] = []
    if op.name in (*FOR_LOOPS, "scf.forall"):
        sources = last(sources, len(op.results))
        targets = [last(op.regions[0].block.args, len(sources)), op.results]
    elif op.name == "scf.while":
        targets = [op.regions[0].block.args]
    elif parent and op.name == "scf.condition":
        sources, targets = sources[1:], [parent.regions[1].block.args, parent.results]
    elif parent and op.name in YIELDS:
        targets = [parent.regions[0].block.args if parent.name == "scf.while" else parent.results]
        targets += [parent.regions[0].block.args[1:]] if parent.name in FOR_LOOPS else []
    elif op.successors:
        targets = [[x for block in op.successors for x in block.args]]
        sources = last(sources, len(targets[0]))
    elif (name := callee_name(op)) in functions:
        targets = [functions[name].args]
        for end in returns_of(functions[name]):
            yield from zip(end.operands, op.results, strict=True)
    for values in targets:
        yield from zip(sources, values, strict=True)
