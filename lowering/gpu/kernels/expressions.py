"""Computes expressions in one thread, for a vector of neighbouring elements at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from ....core.dtypes import F32, F64, I64, U32, working_type
from ....core.index import Index, free_names, substitute, terms_of, var
from ....core.shapes import flatten
from ....dialects import simt
from ....dialects.common.scalar import FUNCTIONS, identity
from ....dialects.simt.builder import FULLY, Array, Builder, Values
from ....dialects.simt.ops import WIDEST_ACCESS
from ....dialects.te import terms
from ....dialects.te.accesses import stride_of
from ....dialects.te.terms import Substitution, TensorRef, Term
from ....errors import UnsupportedError
from ...outer_terms import outer_terms
from ..matchers.space import LANE, Axes, Space, likely

UNROLLED_STEPS = 32
"""The most steps of a thread's own reduction that are spelled out."""

RUN = 4
"""Steps of a reduction that usually share a load."""


def for_every_lane(nonnegative: Sequence[Index], lanes: int) -> list[Index] | None:
    """The same conditions without ``LANE``, if the lanes always agree on them."""
    if any(LANE in free_names(x // lanes) for x in nonnegative if LANE in free_names(x)):
        return None
    return [substitute(x, {LANE: 0}) for x in nonnegative]


def first_of_run(offset: Index) -> Index | None:
    """The first lane's offset, if the others' follow it."""
    return substitute(offset, {LANE: 0}) if stride_of(offset, LANE) == 1 else None


def aligned_run(offset: Index, lanes: int) -> Index | None:
    """The first lane's offset, if one access serves all the lanes."""
    first = first_of_run(offset) if lanes > 1 else offset
    is_aligned = first is not None and all(x % lanes == 0 for x in terms_of(first).values())
    return first if is_aligned else None


def _is_float_product(term: Term) -> bool:
    return isinstance(term, terms.Apply) and term.function == "mul" and term.dtype in (F32, F64)


class Evaluator:
    """A term is computed once while its scope lasts, so what it loads must not change meanwhile."""

    def __init__(self, builder: Builder, arrays: Mapping[TensorRef, Array]) -> None:
        self.builder = builder
        self.arrays = dict(arrays)
        self.layouts: dict[TensorRef, tuple[Index, Sequence[Index]]] = {}
        """The offset and the strides of each tensor that is a view."""
        self.message: str | None = None
        """For ``simt.report``."""

    def offset(self, tensor: TensorRef, at: Sequence[Index]) -> Index:
        if tensor not in self.layouts:
            return flatten(at, tensor.shape)
        start, strides = self.layouts[tensor]
        return start + sum(x * stride for x, stride in zip(at, strides, strict=True))

    def element(self, array: Array, offset: Index) -> Term:
        """A term for an element of shared memory or of registers."""
        tensor = next((x for x, known in self.arrays.items() if known == array), None)
        self.arrays[tensor := tensor or TensorRef((0,), array.dtype)] = array
        return terms.load(tensor, [offset])

    def scalar(self, term: Term, at: Mapping[str, Index]) -> SSAValue:
        return self.vector(term, at, 1)[0]

    def vector(self, term: Term, at: Mapping[str, Index], lanes: int) -> Values:
        """The term's value in each lane, with its variables as ``at`` gives them."""
        return self.values(Substitution(at)(term), lanes)

    def results(self, space: Space, at: Mapping[str, Index], lanes: int) -> Callable[[], None]:
        """Computes the results at a position, and returns what stores them."""
        placed = Substitution(at)
        values = [self.values(placed(expression), lanes) for expression in space.expressions]
        element = [placed.index(x) for x in space.at]

        def store() -> None:
            for tensor, vector in zip(space.results, values, strict=True):
                if (first := first_of_run(offset := self.offset(tensor, element))) is not None:
                    self.arrays[tensor].store(first, vector)
                    continue
                for lane, value in enumerate(vector):
                    self.arrays[tensor][substitute(offset, {LANE: lane})] = value

        return store

    def values(self, term: Term, lanes: int) -> Values:
        if LANE not in term.names and lanes > 1:
            return [*self.values(term, 1)] * lanes
        if (known := self.builder.known.get(term)) is None:
            known = self._together(term, lanes) or self._apart(term, lanes)
            self.builder.known[term] = known
        return known

    def _apart(self, term: Term, lanes: int) -> Values:
        return [self.scalar(term, {LANE: lane}) for lane in range(lanes)]

    def _together(self, term: Term, lanes: int) -> Values | None:
        """Nothing, if the lanes do not take the same path."""
        b = self.builder
        match term:
            case terms.Constant():
                return [b.constant(term.value, term.dtype)]
            case terms.Position():
                return [b.index(term.index, I64)] if lanes == 1 else None
            case terms.Unlikely():
                return self._unlikely(term, lanes)
            case terms.Apply(
                function="or", operands=(terms.Apply(function="and", operands=pair), bits)
            ) if term.dtype == U32:
                operands = [self.values(operand, lanes) for operand in (*pair, bits)]
                return [b.math("and_or", *lane) for lane in zip(*operands, strict=True)]
            case terms.Apply():
                operands = [self.values(operand, lanes) for operand in term.operands]
                return [self._apply(term, lane) for lane in zip(*operands, strict=True)]
            case terms.Load():
                return self._load(term, lanes)
            case terms.Result(total=total):
                if lanes > 1:
                    return None
                results = self._fold(
                    total, {}, [self.values(x, 1)[0] for x in total.identity.parts]
                )
                b.known.update(
                    (x, [value]) for x, value in zip(total.results, results, strict=True)
                )
                return [results[term.number]]
            case terms.Reduce():
                start = b.constant(identity(term.kind, term.dtype), term.dtype)
                return self._reduce(term, {}, [start] * lanes)
            case terms.DynamicReduce():
                return None if LANE in term.count.names else self._steps(term, lanes)
            case terms.Choose():
                return self._choose(term) if lanes == 1 else None
            case _:
                assert isinstance(term, terms.If)
                if (conditions := for_every_lane(term.nonnegative, lanes)) is None:
                    return None
                sides = (lambda side=side: self.values(side, lanes) for side in term.parts)
                return b.branch(b.holds(conditions), *sides)

    def _apply(self, term: terms.Apply, operands: Values) -> SSAValue:
        if term.function == "cast":
            return self.builder.cast(operands[0], term.dtype)
        if term.function == "bitcast":
            return self.builder.bitcast(operands[0], term.dtype)
        if term.function != "select" and term.function not in FUNCTIONS:
            raise UnsupportedError(f"nn.{term.function} is only for the CPU")
        return self.builder.apply(term.function, *operands)

    def _unlikely(self, term: terms.Unlikely, lanes: int) -> Values:
        """One branch for all the lanes, which is taken if any of them needs it."""
        b, (condition, rare, usual) = self.builder, term.operands
        holds, values = self.values(condition, lanes), self.values(usual, lanes)

        def replaced() -> Values:
            choices = zip(holds, self.values(rare, lanes), values, strict=True)
            return [b.apply("select", *lane) for lane in choices]

        return b.branch(reduce(partial(b.apply, "or"), holds), replaced, lambda: values)

    def _choose(self, term: terms.Choose) -> Values:
        b = self.builder
        chosen, *others = (self.values(option, 1)[0] for option in term.options)
        for number, option in enumerate(others, 1):
            chosen = b.apply("select", b.holds([term.index - number]), option, chosen)
        return [chosen]

    def _reduce(self, term: terms.Reduce, at: Mapping[str, Index], totals: Values) -> Values:
        b = self.builder
        if len(at) == len(term.axes):
            return self._accumulate(term.kind, Substitution(at)(term.body), totals)
        name, extent = term.axes[len(at)]
        steps = Axes(term.axes[len(at) :]).size
        is_short = isinstance(steps, int) and steps <= UNROLLED_STEPS
        if is_short and len(at) + 1 == len(term.axes) and self._load_runs(term, at):
            # The first step of each run comes early, or the compiler would put off its load.
            for step in sorted(range(likely(extent)), key=lambda step: step % RUN):
                totals = self._reduce(term, {**at, name: step}, totals)
            return totals
        return b.fold(
            "step",
            extent,
            totals,
            lambda step, totals: self._reduce(term, {**at, name: step}, totals),
            FULLY if is_short else None,
        )

    def _accumulate(self, kind: str, term: Term, totals: Values) -> Values:
        """One step of a reduction. A sum of products is contracted, as in a tiled contraction."""
        b, lanes = self.builder, len(totals)
        if kind == "add" and _is_float_product(term):
            lhs, rhs = (self._factor(x, lanes) for x in term.parts)
            return [b.math("fma", *lane) for lane in zip(lhs, rhs, totals, strict=True)]
        return [b.apply(kind, *pair) for pair in zip(totals, self.values(term, lanes), strict=True)]

    def _factor(self, term: Term, lanes: int) -> Values:
        """So is a factor that is scaled and shifted, as a dequantised weight is."""
        is_sum = isinstance(term, terms.Apply) and term.function == "add"
        if is_sum and _is_float_product(term.parts[0]):
            return self._accumulate("add", term.parts[0], self.values(term.parts[1], lanes))
        return self.values(term, lanes)

    def _load_runs(self, term: terms.Reduce, at: Mapping[str, Index]) -> bool:
        """Loads as vectors what all lanes read along the last reduced axis, if there is any."""
        (name, extent), found = term.axes[-1], False
        for load in outer_terms(term.body):
            if not isinstance(load, terms.Load) or load.parts or LANE in load.names:
                continue
            along = Substitution({**at, name: var(LANE, extent)})(load)
            run = WIDEST_ACCESS // load.dtype.itemsize
            if not isinstance(along, terms.Load) or extent % run != 0:
                continue
            if aligned_run(self.offset(load.tensor, along.expressions), run) is not None:
                values, found = self._read(load.tensor, along.expressions, likely(extent)), True
                for step, value in enumerate(values):
                    self.builder.known[Substitution({**at, name: step})(load)] = [value]
        return found

    def _fold(self, term: terms.GenericReduce, at: Mapping[str, Index], totals: Values) -> Values:
        if len(at) < len(term.axes):
            name, extent = term.axes[len(at)]
            return self.builder.fold(
                "step", extent, totals, lambda n, ts: self._fold(term, {**at, name: n}, ts), None
            )
        # Each loop has terms of its own for its totals, since a value is remembered by its term.
        earlier = [terms.load(TensorRef((), x.dtype), ()) for x in term.results]
        self.builder.known.update((x, [total]) for x, total in zip(earlier, totals, strict=True))
        later = list(map(Substitution(at), term.body.parts))
        return [self.values(x, 1)[0] for x in term.combine(earlier, later)]

    def _steps(self, term: terms.DynamicReduce, lanes: int) -> Values:
        b, wide = self.builder, working_type(term.dtype)

        def step(counter: Index, totals: Values) -> Values:
            values = self.vector(terms.cast(term.body, wide), {term.name: counter}, lanes)
            return [b.apply(term.kind, *pair) for pair in zip(totals, values, strict=True)]

        trips = b.bind("count", self.values(term.count, 1)[0], 1 << 62)
        start = b.constant(identity(term.kind, wide), wide)
        return [b.cast(x, term.dtype) for x in b.fold("step", trips, [start] * lanes, step, None)]

    def _load(self, term: terms.Load, lanes: int) -> Values | None:
        if not term.parts:
            return self._read(term.tensor, term.expressions, lanes)
        if any(LANE in pick.names for pick in term.parts):
            return None
        return self._gather(term, [], lanes)

    def _read(self, tensor: TensorRef, at: Sequence[Index], lanes: int) -> Values:
        array, offset = self.arrays[tensor], self.offset(tensor, at)
        if (first := first_of_run(offset)) is not None:
            return array.load(first, lanes)
        return [array[substitute(offset, {LANE: lane})] for lane in range(lanes)]

    def _gather(self, term: terms.Load, at: list[Index], lanes: int) -> Values:
        """Checks each index that comes from data, after those in ``at``."""
        b = self.builder
        if len(at) == len(term.indices):
            return self._read(term.tensor, at, lanes)
        subscript, extent = term.indices[len(at)], term.tensor.shape[len(at)]
        if not isinstance(subscript, Term):
            return self._gather(term, [*at, subscript], lanes)
        (given,), limit = self.values(subscript, 1), b.index(extent, I64)
        index = b.apply("select", b.apply("lt", given, 0), b.apply("add", given, limit), given)

        def report() -> Values:
            b.emit(simt.ReportOp, [given, limit], message=self.message)
            return [b.constant(0, term.dtype)] * lanes

        is_inside = b.apply("and", b.apply("le", 0, index), b.apply("lt", index, limit))
        return b.branch(
            is_inside,
            lambda: self._gather(term, [*at, b.bind("picked", index, extent)], lanes),
            report,
        )
