"""Tensors, and the operations that define them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ..core.dtypes import I64, DType, is_integer
from ..core.index import Index, free_names, product
from ..core.shapes import Shape, format_shape
from ..dialects import nn
from ..dialects.nn.array_methods import ArrayMethods
from ..dialects.te import terms
from ..dialects.te.compute import Values
from ..dialects.te.ranges import Doubt
from ..dialects.te.stage_graph import Stage, StageGraph, axis_name, axis_variables
from ..dialects.te.terms import Substitution, Term
from ..errors import InvalidModelError
from .checks import review
from .expressions import Expr, IndexExpr, as_dtype, as_expr, show_index
from .variables import Axis, as_shape, is_position, public_shape, unique

DEEPEST = 160
"""Steps from an expression's value to a load. The compiler recurses on them."""


@dataclass(frozen=True, eq=False)
class Node(terms.TensorRef):
    """A tensor as expressions hold it."""

    name: str
    owner: Tensor


class Tensor(ArrayMethods):
    """``tensor[i, j]`` is an element, and NumPy's operators and methods are those of ``te.ops``."""

    def __init__(self, op: Operation, shape: Shape, dtype: DType, name: str) -> None:
        self.op, self.dtype, self.name = op, dtype, name
        self.shape = public_shape(shape)
        self.node = Node(shape, dtype, name, self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | IndexExpr:
        return public_shape((product(self.node.shape),))[0]

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        whole = import_module(".whole", __package__)  # It is built on this module.
        return whole.call(name, *args, **kwargs)

    def _takes(self, other: object) -> bool:
        """Beside an element, a tensor of no axes is its one element."""
        return bool(self.shape) or not isinstance(other, Expr)

    def __getitem__(self, indices: Any) -> Any:
        if any(map(_picks_several, indices if type(indices) is tuple else (indices,))):
            return self._call("getitem", self, indices)
        return _Subscripts(self, ())[indices]

    def __call__(self, *indices: Any) -> Any:
        return self[indices]

    def __iter__(self) -> Any:
        raise InvalidModelError(f"{self!r} is one tensor, where a list of them is needed")

    def _as_element(self) -> Expr:
        return _Subscripts(self, ())._as_element()

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, shape={format_shape(self.node.shape)}, dtype={self.dtype})"


def _picks_several(index: Any) -> bool:
    if isinstance(index, Tensor | np.ndarray):
        return index.ndim > 0
    return index is None or index is ... or isinstance(index, slice | list)


@dataclass(frozen=True, eq=False)
class _Subscripts:
    """The first indices of an element, as in ``a[i][j]``."""

    tensor: Tensor
    indices: tuple[Any, ...]

    def __getitem__(self, more: Any) -> _Subscripts | Expr:
        longer = _Subscripts(self.tensor, self.indices + (more if type(more) is tuple else (more,)))
        return longer if len(longer.indices) < self.tensor.ndim else longer._as_element()

    def _as_element(self, *_: Any) -> Expr:
        if len(self.indices) != self.tensor.ndim:
            raise InvalidModelError(
                f"{self.tensor!r} needs {self.tensor.ndim} indices, got {len(self.indices)}"
            )
        return Expr(terms.load(self.tensor.node, map(self._subscript, self.indices)))

    __add__ = __sub__ = __mul__ = __truediv__ = __neg__ = _as_element
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _as_element

    def _subscript(self, given: Any) -> Index | Term:
        index = None if isinstance(given, slice) else as_expr(given)
        if isinstance(index, IndexExpr):
            return index.index
        if index is None or not is_integer(index.dtype):
            raise InvalidModelError(
                f"an index of {self.tensor!r} must be an integer, got {given!r}"
            )
        if isinstance(index.term, terms.Constant):
            return int(index.term.value)
        return terms.cast(index.term, I64)


class Operation:
    """Defines tensors of one shape by expressions or by data. An input has neither."""

    def __init__(
        self, name: str, shape: Shape, dtypes: Sequence[DType], expressions: Sequence[Term] = ()
    ) -> None:
        self.name, self.expressions = name, tuple(expressions)
        names = [name] if len(dtypes) == 1 else [f"{name}.{n}" for n in range(len(dtypes))]
        self.outputs = tuple(Tensor(self, shape, *pair) for pair in zip(dtypes, names, strict=True))
        self.axis = tuple(
            Axis(unique(f"i{n}"), extent, is_reduction=False) for n, extent in enumerate(shape)
        )
        self.reduce_axis = _reduce_axes(expressions)
        self.data: np.ndarray | None = None
        self.guards: list[Index] = []
        self.origin = self
        """What a schedule's copy of an operation was made from."""

    @property
    def is_input(self) -> bool:
        """Whether it is a placeholder or a constant."""
        return not self.expressions

    @property
    def is_placeholder(self) -> bool:
        return self.is_input and self.data is None

    @property
    def symbolic_dimensions(self) -> set[str]:
        own = {axis_name(axis) for axis in range(len(self.axis))}
        extents = (extent for x in self.outputs for extent in x.node.shape)
        return free_names(*extents, *self.guards).union(*(x.names - own for x in self.expressions))

    def emit(self, graph: nn.Graph, values: Values, *, check_all: bool = False) -> None:
        """Adds to a graph what computes it, if it is no input and has no expressions."""
        raise NotImplementedError

    @property
    def input_tensors(self) -> list[Tensor]:
        nodes = dict.fromkeys(load.tensor for load in terms.loads(*self.expressions))
        return [node.owner for node in nodes if isinstance(node, Node)]

    @property
    def stage(self) -> Stage:
        return Stage(tuple(x.node for x in self.outputs), self.expressions)

    def output(self, number: int) -> Tensor:
        return self.outputs[number]

    def __repr__(self) -> str:
        return f"Operation({self.name!r})"


class State(Operation):
    """What ``te.scan_state`` gives."""


def _reduce_axes(expressions: Sequence[Term]) -> tuple[Axis, ...]:
    total = terms.own_reduction(expressions)
    if isinstance(total, terms.GenericReduce):
        return ()  # A schedule could change the order of its terms.
    return tuple(
        Axis(name if is_position(name) else unique(name), extent, is_reduction=True)
        for name, extent in (total.axes if total else ())
    )


def placeholder(shape: Any, dtype: Any = "float32", name: str = "placeholder") -> Tensor:
    """An input."""
    return Operation(name, as_shape(shape, name), [as_dtype(dtype)]).outputs[0]


def compute(shape: Any, fcompute: Callable[..., Any], name: str = "compute") -> Any:
    """The tensor whose element at ``i, j, ...`` is ``fcompute(i, j, ...)``.

    If that gives a tuple, so does this. An index that leaves its tensor is refused here.
    """
    extents = as_shape(shape, name)
    names = _axis_names(fcompute, len(extents), name)
    axes = [Axis(unique(x), n, is_reduction=False) for x, n in zip(names, extents, strict=True)]
    try:
        elements = fcompute(*axes)
        several = elements if isinstance(elements, tuple | list) else [elements]
        op = define(name, axes, [as_expr(element).term for element in several])
    except InvalidModelError as error:
        raise InvalidModelError(f"{name}: {error}") from None
    return op.outputs if several is elements else op.outputs[0]


def _axis_names(function: Callable[..., Any], rank: int, place: str) -> list[str]:
    try:
        signature = inspect.signature(function)
        signature.bind(*range(rank))
    except TypeError:
        raise InvalidModelError(f"{place}: needs a function that takes {rank} indices") from None
    given = [x.name for x in signature.parameters.values() if x.kind < x.VAR_POSITIONAL]
    return [given[axis] if axis < len(given) else f"i{axis}" for axis in range(rank)]


def define(name: str, axes: Sequence[Axis], elements: Sequence[Term]) -> Operation:
    """The operation with these elements, which are in the variables of ``axes``."""
    shape, keys = tuple(axis.extent for axis in axes), [axis.key for axis in axes]
    if not elements:
        raise InvalidModelError("the function gives no element")
    for element in elements:
        if _depth(element) > DEEPEST:
            raise InvalidModelError(
                f"the expression is nested over {DEEPEST} deep: use a reduce_axis, or more stages"
            )
        if loose := sorted(filter(is_position, element.names.difference(keys))):
            raise InvalidModelError(
                f"{show_index(loose[0])} is no axis of this tensor, and nothing reduces over it"
            )
        if 0 not in shape:
            review(element, _is_time_of_state)
    numbered = Substitution(dict(zip(keys, axis_variables(shape), strict=True)))
    op = Operation(name, shape, [x.dtype for x in elements], list(map(numbered, elements)))
    op.axis, op.reduce_axis = tuple(axes), _reduce_axes(elements)
    return op


def _is_time_of_state(doubt: Doubt) -> bool:
    """``te.scan`` checks that index."""
    tensor = doubt.load.tensor
    return doubt.axis == 0 and isinstance(tensor, Node) and isinstance(tensor.owner.op, State)


def _depth(term: Term) -> int:
    depth, level = 0, {term}
    while level and depth <= DEEPEST:
        depth, level = depth + 1, {part for each in level for part in each.parts}
    return depth


def adopt(
    graph: StageGraph, names: Mapping[terms.TensorRef, str], stem: str
) -> dict[terms.TensorRef, Tensor]:
    """A tensor for the result of each stage. Whatever else they read must be a ``Node``."""
    made: dict[terms.TensorRef, Tensor] = {}
    linked = Substitution({}, lambda x, at, _: terms.load(made[x].node if x in made else x, at))
    for number, stage in enumerate(graph.stages):
        own = names.get(stage.results[0], f"{stem}.{number}")
        dtypes = [x.dtype for x in stage.results]
        op = Operation(own, stage.shape, dtypes, list(map(linked, stage.expressions)))
        made.update(zip(stage.results, op.outputs, strict=True))
    return made


def in_order(
    last: Iterable[Operation], inputs: Callable[[Operation], Iterable[Tensor]] | None = None
) -> list[Operation]:
    """These operations and all that they read, each after its ``inputs``."""
    ordered: dict[Operation, None] = {}
    entered: set[Operation] = set()
    pending = [(op, False) for op in last][::-1]
    while pending:
        op, is_ready = pending.pop()
        if is_ready:
            ordered[op] = None
        elif op not in entered:
            entered.add(op)
            read = list(inputs(op) if inputs else op.input_tensors)
            pending += [(op, True), *((x.op, False) for x in reversed(read))]
    return list(ordered)


def require_tensors(given: Any, place: str) -> list[Tensor]:
    """One tensor, or several."""
    tensors = list(given) if isinstance(given, tuple | list) else [given]
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise InvalidModelError(f"{place}: expected a te tensor, got {tensor!r}")
    return tensors
