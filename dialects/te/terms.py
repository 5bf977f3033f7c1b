"""A stage's expression as immutable terms, which are easier to substitute into than IR.

Terms are interned, so equal ones are one object and an expression shares its common parts. A
reduction's variables are numbered by how many others enclose them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from ...core.dtypes import BOOL, I64, DType, is_float
from ...core.index import Index, free_names, is_nonnegative, substitute, symbol, var
from ...core.shapes import Shape, format_shape
from ...errors import InvalidModelError
from ..common.scalar import FUNCTIONS, identity

_PRINTED_LEVELS = 8
"""Terms share their parts, so a whole one could take for ever to print."""


@dataclass(frozen=True, eq=False)
class TensorRef:
    """An input of a kernel, or a result of a stage."""

    shape: Shape
    dtype: DType


class _Interned(type):
    _instances: WeakValueDictionary[object, Any] = WeakValueDictionary()  # noqa: RUF012

    def __call__(cls, *fields: Any) -> Any:
        if (term := _Interned._instances.get((cls, fields))) is None:
            term = _Interned._instances[cls, fields] = super().__call__(*fields)
        return term


@dataclass(frozen=True, eq=False, repr=False)
class Term(metaclass=_Interned):
    dtype: DType

    def __repr__(self) -> str:
        return _text(self, _PRINTED_LEVELS)

    @property
    def parts(self) -> Sequence[Term]:
        return ()

    @property
    def expressions(self) -> Sequence[Index]:
        return ()

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables and symbolic dimensions that the value depends on."""
        return frozenset(free_names(*self.expressions)).union(*(x.names for x in self.parts))

    @property
    def likely(self) -> Term:
        """What it is where no unlikely condition holds."""
        return self._without_unlikely or self

    @cached_property
    def _without_unlikely(self) -> Term | None:
        if isinstance(self, Unlikely):
            return self.operands[2].likely
        changes = any(x._without_unlikely for x in self.parts)
        return with_parts(self, [x.likely for x in self.parts]) if changes else None

    def apply(self, function: str, /, *others: Term | float) -> Term:
        """Numbers take this term's type."""
        return apply(function, self, *(_typed(x, self.dtype) for x in others))

    def select(self, if_true: Term | float, if_false: Term | float, /) -> Term:
        dtype = next(x.dtype for x in (if_true, if_false) if isinstance(x, Term))
        return apply("select", self, _typed(if_true, dtype), _typed(if_false, dtype))

    def astype(self, dtype: DType, /) -> Term:
        return cast(self, dtype)

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("sub", other)

    def __radd__(self, other: float) -> Term:
        return constant(other, self.dtype) + self

    def __rmul__(self, other: float) -> Term:
        return constant(other, self.dtype) * self

    def __rsub__(self, other: float) -> Term:
        return constant(other, self.dtype) - self

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Term:
        return constant(other, self.dtype) / self

    def __neg__(self) -> Term:
        return self.apply("neg")


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Term):
    bits: bytes

    @property
    def value(self) -> np.ndarray:
        return np.frombuffer(self.bits, self.dtype).reshape(())


@dataclass(frozen=True, eq=False, repr=False)
class Position(Term):
    index: Index

    @property
    def expressions(self) -> Sequence[Index]:
        return (self.index,)


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Term):
    """An elementwise operation of ``nn``, by its name."""

    function: str
    operands: tuple[Term, ...]

    @property
    def parts(self) -> Sequence[Term]:
        return self.operands


@dataclass(frozen=True, eq=False, repr=False)
class Unlikely(Apply):
    """A ``select`` of a fallback, whose condition is seldom true.

    Its sides are equal in exact arithmetic, so schedules and gradients are made for the last.
    """


@dataclass(frozen=True, eq=False, repr=False)
class Load(Term):
    tensor: TensorRef
    indices: tuple[Index | Term, ...]

    @property
    def parts(self) -> Sequence[Term]:
        return [x for x in self.indices if isinstance(x, Term)]

    @property
    def expressions(self) -> Sequence[Index]:
        return [x for x in self.indices if not isinstance(x, Term)]


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Term):
    kind: str
    axes: tuple[tuple[str, Index], ...]
    """Each variable's name and extent."""
    body: Term

    @property
    def parts(self) -> Sequence[Term]:
        return (self.body,)

    @property
    def variables(self) -> Shape:
        return tuple(var(name, extent) for name, extent in self.axes)

    @cached_property
    def names(self) -> frozenset[str]:
        return self.body.names - dict(self.axes).keys() | free_names(*dict(self.axes).values())

    def over(self, axes: Sequence[tuple[str, Index]], body: Term) -> Reduce:
        """The same reduction of other terms."""
        return Reduce(body.dtype, self.kind, tuple(axes), body)


@dataclass(frozen=True, eq=False, repr=False)
class Values(Term):
    """Several terms side by side, for a reduction of several results. It has the first's type."""

    items: tuple[Term, ...]

    @property
    def parts(self) -> Sequence[Term]:
        return self.items


@dataclass(frozen=True, eq=False, repr=False)
class Argument(Term):
    """Of a combiner, which takes the earlier values and then the later ones."""

    number: int


@dataclass(frozen=True, eq=False, repr=False)
class GenericReduce(Reduce):
    """A reduction by an associative ``combiner``, which keeps the order of the terms.

    ``body``, ``combiner`` and ``identity`` are ``Values``. Only a ``Result`` can be an operand.
    """

    combiner: Term
    identity: Term

    @property
    def parts(self) -> Sequence[Term]:
        return self.body, self.combiner, self.identity

    @cached_property
    def names(self) -> frozenset[str]:
        inside = frozenset[str]().union(*(x.names for x in self.parts))
        return inside - dict(self.axes).keys() | free_names(*dict(self.axes).values())

    def over(self, axes: Sequence[tuple[str, Index]], body: Term) -> Reduce:
        return GenericReduce(body.dtype, self.kind, tuple(axes), body, *self.parts[1:])

    @property
    def results(self) -> tuple[Term, ...]:
        return results_of(self)

    @property
    def arguments(self) -> list[Term]:
        return arguments_for(self.body.parts)

    def combine(self, earlier: Sequence[Term], later: Sequence[Term]) -> tuple[Term, ...]:
        given = dict(zip(self.arguments, (*earlier, *later), strict=True))
        return replaced(self.combiner.parts, given)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Term):
    total: GenericReduce
    number: int

    @property
    def parts(self) -> Sequence[Term]:
        return (self.total,)


@dataclass(frozen=True, eq=False, repr=False)
class DynamicReduce(Term):
    """A reduction over as many steps as data says. ``body`` has the step as ``counter``."""

    kind: str
    name: str
    count: Term
    body: Term

    @property
    def parts(self) -> Sequence[Term]:
        return self.count, self.body

    @property
    def counter(self) -> Term:
        return position(symbol(self.name))

    @cached_property
    def names(self) -> frozenset[str]:
        return self.body.names - {self.name} | self.count.names


@dataclass(frozen=True, eq=False, repr=False)
class If(Term):
    nonnegative: tuple[Index, ...]
    then: Term
    otherwise: Term

    @property
    def parts(self) -> Sequence[Term]:
        return self.then, self.otherwise

    @property
    def expressions(self) -> Sequence[Index]:
        return self.nonnegative


@dataclass(frozen=True, eq=False, repr=False)
class Choose(Term):
    index: Index
    options: tuple[Term, ...]

    @property
    def parts(self) -> Sequence[Term]:
        return self.options

    @property
    def expressions(self) -> Sequence[Index]:
        return (self.index,)


def _text(x: Index | Term, levels: int) -> str:
    match x:
        case Term() if not levels:
            return "..."
        case Constant():
            return str(x.value)
        case Load():
            indices = ", ".join(_text(index, levels - 1) for index in x.indices)
            return f"load({x.dtype}{format_shape(x.tensor.shape)}, [{indices}])"
        case Term():
            name = x.function if isinstance(x, Apply) else type(x).__name__.lower()
            axes = [x.kind, *(f"{r} < {n}" for r, n in x.axes)] if isinstance(x, Reduce) else []
            parts = (_text(part, levels - 1) for part in (*x.expressions, *x.parts))
            return f"{name}({', '.join([*axes, *parts])})"
        case _:
            return str(x)


def constant(value: Any, dtype: DTypeLike) -> Term:
    data = np.array(value, dtype)
    return Constant(data.dtype, data.tobytes())


def _typed(x: Term | float, dtype: DType) -> Term:
    return x if isinstance(x, Term) else constant(x, dtype)


def position(index: Index) -> Term:
    return constant(index, I64) if isinstance(index, int) else Position(I64, index)


def load(tensor: TensorRef, indices: Iterable[Index | Term]) -> Term:
    return Load(tensor.dtype, tensor, tuple(indices))


def apply(function: str, *operands: Term) -> Term:
    if function != "select" and function not in FUNCTIONS:
        raise InvalidModelError(f"no function is '{function}': there are {', '.join(FUNCTIONS)}")
    is_predicate = function != "select" and FUNCTIONS[function].is_predicate
    return Apply(BOOL if is_predicate else operands[-1].dtype, function, operands)


def unlikely(condition: Term, rare: Term, usual: Term) -> Term:
    return Unlikely(usual.dtype, "select", (condition, rare, usual))


def choose(index: Index, options: Sequence[Term]) -> Term:
    if isinstance(index, int):
        return options[min(max(index, 0), len(options) - 1)]
    return Choose(options[0].dtype, index, tuple(options))


def cast(x: Term, dtype: DType) -> Term:
    return x if x.dtype == dtype else Apply(dtype, "cast", (x,))


def bitcast(x: Term, dtype: DType) -> Term:
    """The same bits as another type of that width. Between integers, a cast does that."""
    is_cast = x.dtype == dtype or not (is_float(x.dtype) or is_float(dtype))
    return cast(x, dtype) if is_cast else Apply(dtype, "bitcast", (x,))


def reduce(
    kind: str, extents: Sequence[Index], body: Callable[..., Term], *, depth: int = 0
) -> Term:
    """Reduces ``body(*variables)``. Enclosing reductions have ``depth`` variables."""
    axes, variables = _reduction_axes(extents, depth)
    term = body(*variables)
    if 0 in extents:
        return constant(identity(kind, term.dtype), term.dtype)
    return Reduce(term.dtype, kind, axes, term) if axes else term


Combiner = Callable[[Sequence[Term], Sequence[Term]], Sequence[Term]]


def generic_reduce(
    combine: Combiner,
    neutral: Sequence[Term],
    extents: Sequence[Index],
    body: Callable[..., Sequence[Term]],
    *,
    depth: int = 0,
) -> tuple[Term, ...]:
    """Like ``reduce``, for several values at once, by ``combine(earlier, later)``."""
    axes, variables = _reduction_axes(extents, depth)
    values = tuple(body(*variables))
    if 0 in extents or not axes:
        return tuple(neutral) if 0 in extents else values
    return generic_reduction(combine, neutral, axes, values).results


def generic_reduction(
    combine: Combiner,
    neutral: Sequence[Term],
    axes: Sequence[tuple[str, Index]],
    values: Sequence[Term],
) -> GenericReduce:
    arguments = arguments_for(values)
    combined = combine(arguments[: len(values)], arguments[len(values) :])
    parts = map(side_by_side, (values, combined, neutral))
    return GenericReduce(values[0].dtype, "generic", tuple(axes), *parts)


def _reduction_axes(
    extents: Sequence[Index], depth: int
) -> tuple[tuple[tuple[str, Index], ...], list[Index]]:
    axes: list[tuple[str, Index]] = []
    variables: list[Index] = []
    for extent in extents:
        variables.append(var(name := f"r{depth + len(axes)}", extent or 1))
        if extent != 1:
            axes.append((name, extent))
    return tuple(axes), variables


def side_by_side(items: Iterable[Term]) -> Term:
    first, *others = items
    return Values(first.dtype, (first, *others))


def arguments_for(values: Sequence[Term]) -> list[Term]:
    return [Argument(x.dtype, number) for number, x in enumerate((*values, *values))]


def results_of(total: Term) -> tuple[Term, ...]:
    """Of a ``GenericReduce``, or of the ``Values`` that have taken its place."""
    if not isinstance(total, GenericReduce):
        return tuple(total.parts)
    return tuple(Result(x.dtype, total, number) for number, x in enumerate(total.body.parts))


_COUNTERS = count()


def dynamic_reduce(kind: str, steps: Term, body: Callable[[Term], Term]) -> Term:
    """Reduces ``body(step)``. Each counter has a name of its own, so none hides another."""
    name = f"step#{next(_COUNTERS)}"
    term = body(position(symbol(name)))
    return DynamicReduce(term.dtype, kind, name, steps, term)


def undecided(nonnegative: Iterable[Index]) -> tuple[Index, ...] | None:
    """The conditions that may fail, or ``None`` if one always does."""
    remaining = tuple(dict.fromkeys(x for x in nonnegative if not is_nonnegative(x)))
    return None if any(is_nonnegative(-x - 1) for x in remaining) else remaining


def branch(
    nonnegative: Iterable[Index], then: Callable[[], Term], otherwise: Callable[[], Term]
) -> Term:
    """An ``If``, or just one side of it if the other can never be taken."""
    if not (conditions := undecided(nonnegative)):
        return otherwise() if conditions is None else then()
    taken = then()
    return If(taken.dtype, conditions, taken, otherwise())


def with_parts(term: Term, parts: Sequence[Term]) -> Term:
    """The same step on other ``parts``."""
    match term:
        case Apply():
            return type(term)(term.dtype, term.function, tuple(parts))
        case Load():
            picks = iter(parts)
            return load(
                term.tensor, [next(picks) if isinstance(x, Term) else x for x in term.indices]
            )
        case Reduce():
            return type(term)(term.dtype, term.kind, term.axes, *parts)
        case Values():
            return side_by_side(parts)
        case Result():
            return results_of(parts[0])[term.number]
        case DynamicReduce():
            return DynamicReduce(term.dtype, term.kind, term.name, *parts)
        case If():
            return If(term.dtype, term.nonnegative, *parts)
        case Choose():
            return Choose(term.dtype, term.index, tuple(parts))
        case _:
            return term


def replaced(expressions: Sequence[Term], new: Mapping[Term, Term]) -> tuple[Term, ...]:
    @cache
    def visit(term: Term) -> Term:
        return new.get(term) or with_parts(term, list(map(visit, term.parts)))

    return tuple(map(visit, expressions))


def walk(*terms: Term) -> Iterator[Term]:
    """Each distinct term once, and before its parts where it is first met."""
    seen: set[Term] = set()
    pending = list(reversed(terms))
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            yield term
            pending += reversed(term.parts)


def loads(*terms: Term) -> list[Load]:
    return [term for term in walk(*terms) if isinstance(term, Load)]


def reductions(*terms: Term) -> list[Reduce]:
    return [term for term in walk(*terms) if isinstance(term, Reduce)]


def own_reduction(expressions: Sequence[Term]) -> Reduce | None:
    """The one reduction that no other encloses. Only its axes can be scheduled."""
    totals = reductions(*expressions)
    nested = set(reductions(*(total.body for total in totals)))
    outermost = [total for total in totals if total not in nested]
    return outermost[0] if len(outermost) == 1 else None


LoadRule = Callable[[TensorRef, tuple["Index | Term", ...], int], Term]
"""Gives a tensor's element at some indices, inside so many reduction variables."""


class Substitution:
    """Rebuilds terms with new values for their variables, and a rule for their loads."""

    def __init__(
        self, values: Mapping[str, Index], on_load: LoadRule | None = None, depth: int = 0
    ) -> None:
        self.values, self.on_load, self.depth = values, on_load, depth
        self._done: dict[Term, Term] = {}

    def __call__(self, term: Term) -> Term:
        if (done := self._done.get(term)) is not None:
            return done
        match term:
            case Apply():
                done = type(term)(term.dtype, term.function, tuple(map(self, term.operands)))
            case Position():
                done = position(self.index(term.index))
            case Load():
                at = tuple(self(x) if isinstance(x, Term) else self.index(x) for x in term.indices)
                tensor = term.tensor
                done = self.on_load(tensor, at, self.depth) if self.on_load else load(tensor, at)
            case Choose():
                done = choose(self.index(term.index), list(map(self, term.options)))
            case Reduce():
                done = self._reduce(term)
            case DynamicReduce() | Values() | Result():
                done = with_parts(term, list(map(self, term.parts)))
            case If():
                conditions = map(self.index, term.nonnegative)
                done = branch(conditions, lambda: self(term.then), lambda: self(term.otherwise))
            case _:
                done = term
        self._done[term] = done
        return done

    def index(self, index: Index) -> Index:
        return substitute(index, self.values)

    def _reduce(self, term: Reduce) -> Term:
        names, extents = zip(*term.axes, strict=True)

        def body(*variables: Index) -> Term:
            values = {**self.values, **dict(zip(names, variables, strict=True))}
            return Substitution(values, self.on_load, self.depth + len(names))(term.body)

        extents = [self.index(e) for e in extents]
        if not isinstance(term, GenericReduce):
            return reduce(term.kind, extents, body, depth=self.depth)
        axes, variables = _reduction_axes(extents, self.depth)
        if 0 in extents or not axes:
            return self(term.identity) if 0 in extents else body(*variables)
        parts = body(*variables), self(term.combiner), self(term.identity)
        return GenericReduce(term.dtype, term.kind, axes, *parts)
