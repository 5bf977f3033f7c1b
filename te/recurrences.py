"""``te.scan``: tensors whose rows follow from earlier rows. It becomes an ``nn.loop``."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from ..core.index import Index, free_names, is_nonnegative, minimum, names_in
from ..dialects import nn
from ..dialects.nn import tracing
from ..dialects.te import terms
from ..dialects.te.compute import Values, emit_stages
from ..dialects.te.ranges import Conditions, doubts
from ..dialects.te.stage_graph import at_position, axis_variables
from ..dialects.te.terms import Substitution, Term
from ..errors import InvalidModelError
from .checks import from_start_only
from .conditions import choice, holds
from .expressions import as_dtype, show
from .graphs import checked_stage
from .tensors import Node, Operation, State, Tensor, in_order, require_tensors
from .variables import as_shape, is_position

TIME = "i0"


def scan_state(shape: Any, dtype: Any = "float32", name: str = "state") -> Tensor:
    """What the update of a ``scan`` reads its earlier rows from. The first axis is time."""
    if not (extents := as_shape(shape, name)):
        raise InvalidModelError(f"{name}: a scan's state needs an axis for time")
    return State(name, extents, [as_dtype(dtype)]).outputs[0]


def scan(init: Any, update: Any, state: Any, inputs: Any = None, name: str = "scan") -> Any:
    """The tensor whose first rows are ``init``, and whose later rows are those of ``update``.

    ``update`` reads earlier rows of the result from ``state``. With lists, the result is a list.
    ``inputs`` are tensors that must not depend on the state.
    """
    try:
        inits, updates, states, given = (
            require_tensors(x, "scan") for x in (init, update, state, inputs or [])
        )
        op = _Scan(name, inits, updates, states, given)
    except InvalidModelError as error:
        raise InvalidModelError(f"{name}: {error}") from None
    return op.outputs[0] if isinstance(state, Tensor) else list(op.outputs)


def _input(name: str, like: Tensor) -> Tensor:
    """Stands for one row."""
    return Operation(name, like.node.shape[1:], [like.dtype]).outputs[0]


class _Scan(Operation):
    """The *cell* is the operations between the states and the updates, for one value of time."""

    def __init__(
        self,
        name: str,
        inits: Sequence[Tensor],
        updates: Sequence[Tensor],
        states: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> None:
        self.first = _first_rows(inits, updates, states)
        super().__init__(name, states[0].node.shape, [x.dtype for x in states])
        pairs = zip(states, self.outputs, strict=True)
        self.outputs = tuple(Tensor(self, x.node.shape, x.dtype, y.name) for x, y in pairs)
        self.inits, self.length = inits, states[0].node.shape[0]
        self.earlier = {x: [_input(x.name, x) for _ in range(self.first)] for x in states}
        """The rows that the loop carries, oldest first."""
        self.rows: dict[Tensor, Tensor] = {}
        """What the loop scans, and what stands for its row."""
        self.current: dict[Tensor, Tensor] = {}
        """Each tensor of the cell, without its axis of time."""
        self._done: dict[tuple[Term, Conditions], Term] = {}
        for op in in_order(x.op for x in updates):
            if any(x in updates for x in op.outputs) or any(map(self._varies, op.input_tensors)):
                self._add_to_cell(op)
        if tied := [x for x in inputs if self._varies(x)]:
            raise InvalidModelError(f"the input {tied[0]!r} depends on the state")
        self.cell = list(dict.fromkeys(x.op for x in self.current.values()))
        self.updates = [self.current[x] for x in updates]

    @property
    def is_input(self) -> bool:
        return False

    @property
    def input_tensors(self) -> list[Tensor]:
        own = {*self.rows.values(), *self.current.values()}.union(*self.earlier.values())
        read = (x for op in self.cell for x in op.input_tensors if x not in own)
        return list(dict.fromkeys([*self.inits, *self.rows, *read]))

    @property
    def symbolic_dimensions(self) -> set[str]:
        return super().symbolic_dimensions.union(*(op.symbolic_dimensions for op in self.cell))

    def _varies(self, tensor: Tensor) -> bool:
        return tensor in self.earlier or tensor in self.current

    def _reads_state(self, term: Term) -> bool:
        tensors = (x.tensor for x in terms.loads(term))
        return any(isinstance(x, Node) and self._varies(x.owner) for x in tensors)

    def _add_to_cell(self, op: Operation) -> None:
        shape = op.stage.shape
        if not op.expressions or shape[:1] != (self.length,):
            raise InvalidModelError(
                f"{op.outputs[0]!r} is between the state and the update, so it must come from "
                f"te.compute and have a first axis of {self.length}"
            )
        self.time = axis_variables(shape)[0]
        without_time = Substitution(at_position([0, *axis_variables(shape[1:])]))
        expressions = [without_time(self._in_step(x, ())) for x in op.expressions]
        step = Operation(op.name, shape[1:], [x.dtype for x in op.outputs], expressions)
        step.guards = op.guards
        self.current.update(zip(op.outputs, step.outputs, strict=True))

    def _in_step(self, term: Term, known: Conditions) -> Term:
        """With time read from rows, in place of its variable. ``known`` holds where it is used."""
        if (term, known) not in self._done:
            self._done[term, known] = self._rewritten(term, known)
        return self._done[term, known]

    def _rewritten(self, term: Term, known: Conditions) -> Term:
        if isinstance(term, terms.Load) and self._reads_state(term):
            return self._load(term, known)
        if isinstance(term, terms.If):
            timed = [x for x in term.nonnegative if TIME in free_names(x)]
            fixed = [x for x in term.nonnegative if x not in timed]
            failing = -reduce(minimum, term.nonnegative) - 1
            then = self._in_step(term.then, known + term.nonnegative)
            otherwise = self._in_step(term.otherwise, (*known, failing))
            chosen = choice(self._row(holds(timed), ()), then, otherwise)
            return terms.branch(fixed, lambda: chosen, lambda: otherwise)
        if TIME not in free_names(*term.expressions):
            return terms.with_parts(term, [self._in_step(x, known) for x in term.parts])
        if self._reads_state(term):
            raise InvalidModelError(f"time cannot choose among values of the state in {show(term)}")
        return self._row(term, known)

    def _load(self, term: terms.Load, known: Conditions) -> Term:
        assert isinstance(term.tensor, Node)
        source, indices = term.tensor.owner, list(term.indices)
        if self._varies(source):
            lag = None if isinstance(time := indices.pop(0), Term) else self.time - time
            rows = self.earlier.get(source, [])
            lags = {self.first - n: row for n, row in enumerate(rows)} or {0: self.current[source]}
            if not isinstance(lag, int) or lag not in lags:
                steps = " or ".join(f"t - {n}" if n else "t" for n in sorted(lags))
                raise InvalidModelError(f"at time t, {source.name} can only be read at {steps}")
            source = lags[lag]

        def subscript(index: Index | Term, extent: Index) -> Index | Term:
            if isinstance(index, Term):
                return self._in_step(index, known)
            if TIME not in free_names(index):
                return index
            return self._row(from_start_only(index, extent), known, is_index=True)

        return terms.load(source.node, map(subscript, indices, source.node.shape))

    def _row(self, term: Term, known: Conditions, *, is_index: bool = False) -> Term:
        """Computes ``term`` for every time before the loop, and reads this step's row of that."""
        if TIME not in term.names:
            return term
        if is_index or any(doubts(term)):
            unused = terms.constant(0, term.dtype)
            term = terms.branch(known, lambda whole=term: whole, lambda: unused)
        atoms = names_in(*(x for each in terms.walk(term) for x in each.expressions))
        free = [x for x in atoms if x.text in term.names and x.text != TIME]
        if any(is_position(x.text) for x in free):
            raise InvalidModelError("a reduction with bounds from data cannot be indexed by time")
        others = sorted((x for x in free if x.kind == "var"), key=str)
        shape = (self.length - self.first, *(x.args[0] for x in others))
        step, *at = axis_variables(shape)
        values = {TIME: step + self.first} | {x.text: i for x, i in zip(others, at, strict=True)}
        name = f"{self.name}.rows"
        rows = Operation(name, shape, [term.dtype], [Substitution(values)(term)]).outputs[0]
        self.rows[rows] = _input(name, rows)
        return terms.load(self.rows[rows].node, [x.expr for x in others])

    def emit(self, graph: nn.Graph, values: Values, *, check_all: bool = False) -> None:
        inits, first = [values[x.node] for x in self.inits], self.first
        carried = [x for rows in self.earlier.values() for x in rows]

        def step(*given: nn.Tensor) -> list[nn.Tensor]:
            inside = dict(values)
            inside.update(
                zip((x.node for x in (*carried, *self.rows.values())), given, strict=True)
            )
            for op in self.cell:
                emit_stages(graph, [checked_stage(graph, op, check_all=check_all)], inside)
            new = [inside[x.node] for x in self.updates]
            kept = ([inside[x.node] for x in rows[1:]] for rows in self.earlier.values())
            return [*(x for old, row in zip(kept, new, strict=True) for x in (*old, row)), *new]

        graph.assume(count := self.length - first)
        stacks: Sequence[nn.Tensor | None] = [None] * len(inits)
        if count != 0:
            initial = [x[n] for x in inits for n in range(first)]
            scanned = [values[x.node] for x in self.rows]
            stacks = tracing.loop(graph, step, count, initial, scanned)[len(carried) :]
        for tensor, start, rest in zip(self.outputs, inits, stacks, strict=True):
            values[tensor.node] = graph.concat([start, rest], 0) if rest else start


def _first_rows(
    inits: Sequence[Tensor], updates: Sequence[Tensor], states: Sequence[Tensor]
) -> int:
    """How many rows are given."""
    if not states or not len(inits) == len(updates) == len(states) == len(set(states)):
        raise InvalidModelError("needs an init and an update for each of its distinct states")
    for init, update, state in zip(inits, updates, states, strict=True):
        if not isinstance(state.op, State):
            raise InvalidModelError(f"the state must come from te.scan_state, got {state!r}")
        shape, start = state.node.shape, init.node.shape
        if (update.node.shape, update.dtype, shape[0]) != (
            shape,
            state.dtype,
            states[0].node.shape[0],
        ):
            raise InvalidModelError(f"the update {update!r} does not fit {state!r} of {states}")
        if not start or (start, init.dtype) != ((inits[0].node.shape[0], *shape[1:]), state.dtype):
            raise InvalidModelError(f"{init!r} cannot be the first rows of {state!r}")
        if any(op in {x.op for x in states} for op in in_order([init.op])):
            raise InvalidModelError(f"the first rows {init!r} cannot read the state")
    first, length = inits[0].node.shape[0], states[0].node.shape[0]
    if not isinstance(first, int) or first < 1 or is_nonnegative(first - length - 1):
        raise InvalidModelError(
            f"init needs a fixed number of rows from 1 to {length}, got {first}"
        )
    return first
