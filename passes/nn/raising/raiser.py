"""Builds the tensor of a term's values from the outside in."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from ....core.dtypes import is_float
from ....core.index import Index, as_atom, atoms_in, ceildiv, terms_of, var
from ....core.shapes import estimated_size
from ....dialects import nn
from ....dialects.te import terms
from ....dialects.te.compute import Values, emit_expression
from ....dialects.te.fallbacks import with_fallback
from ....dialects.te.ranges import is_safe_everywhere
from ....dialects.te.stage_graph import axis_variables
from ....dialects.te.terms import Substitution, Term
from ..axes import sorting_order
from ..matching import producer
from .axes import Axes, among, arranged, size, variables, without
from .contractions import contraction, with_padded_factor
from .views import box, ragged_end, view


class Raiser:
    def __init__(self, graph: nn.Graph, values: Values) -> None:
        self.graph, self.values = graph, values
        self._built: dict[object, nn.Tensor] = {}
        self._numbers = count()

    def tensor(self, term: Term, axes: Axes) -> nn.Tensor:
        """Each part is computed over its own variables alone, and then repeated."""
        shape = list(axes.values())
        if isinstance(term, terms.Constant):
            return self.graph.full(shape, term.value, term.dtype)
        own = among(axes, term.names)
        if (key := (term, *own.items())) not in self._built:
            self._built[key] = self._raised(term, own) or self._expression(term, own)
        if size(own) == size(axes):
            return self._built[key].reshape(shape)
        return self._built[key].broadcast_to(shape, [list(axes).index(name) for name in own])

    def _expression(self, term: Term, axes: Axes) -> nn.Tensor:
        shape = tuple(axes.values())
        expression = Substitution(dict(zip(axes, axis_variables(shape), strict=True)))(term)
        return emit_expression(self.graph, shape, expression, self.values)

    def _raised(self, term: Term, axes: Axes) -> nn.Tensor | None:
        match term:
            case terms.Unlikely():
                return None  # Whole tensors would compute both sides.
            case terms.Apply(function="bitcast"):
                return None  # On whole tensors it would be a copy.
            case terms.Apply():
                return self._function(term, axes)
            case terms.Load() if term.parts:
                return self._gather(term, axes)
            case terms.Load():
                return view(self.values[term.tensor], term.expressions, axes)
            case terms.If():
                return self._padded(term, axes) or self._by_phases(term, axes)
            case terms.Reduce():
                return self._by_phases(term, axes) or self._reduced(term, axes)
            case _:
                return None

    def _function(self, term: terms.Apply, axes: Axes) -> nn.Tensor:
        first, *others = (self.tensor(operand, axes) for operand in term.operands)
        if term.function == "cast":
            return first.astype(term.dtype)
        if term.function == "select":
            return self.graph.where(first, *others)
        return first.apply(term.function, *others)

    def _gather(self, term: terms.Load, axes: Axes) -> nn.Tensor | None:
        picked = [axis for axis, index in enumerate(term.indices) if isinstance(index, Term)]
        outer = among(axes, (name for pick in term.parts for name in pick.names))
        before, after = term.indices[: picked[0]], term.indices[picked[-1] + 1 :]
        table = self.values[term.tensor]
        rows = {f"$row{axis}": table.shape[axis] for axis in picked}
        if len(before) + len(picked) + len(after) != table.rank:
            return None
        left, right = (among(axes, terms.load(term.tensor, x).names) for x in (before, after))
        if len(left) + len(outer) + len(right) != len(axes):
            return None
        indices = term.expressions
        whole = [*indices[: picked[0]], *variables(rows), *indices[picked[0] :]]
        if (source := view(table, whole, left | rows | right)) is None:
            return None
        result = source.gather(len(left), *(self.tensor(pick, outer) for pick in term.parts))
        return arranged(result, left | outer | right, axes)

    def _padded(self, term: terms.If, axes: Axes) -> nn.Tensor | None:
        if not isinstance(term.otherwise, terms.Constant):
            return None
        if (spans := box(term.nonnegative, axes)) is None:
            return None
        shifted = {name: start + var(name, extent) for name, (start, extent) in spans.items()}
        inner = {name: extent for name, (_, extent) in spans.items()}
        inside = self.tensor(Substitution(shifted)(term.then), inner)
        low = [start for start, _ in spans.values()]
        high = [axes[name] - start - extent for name, (start, extent) in spans.items()]
        return inside.pad(low, high, self.tensor(term.otherwise, {}))

    def _by_phases(self, term: Term, axes: Axes) -> nn.Tensor | None:
        """Cuts an axis that a reduction divides into a quotient and a remainder."""
        for name, shift, divisor in _divisions(term, axes) if terms.reductions(term) else ():
            extent, place = axes[name], list(axes).index(name)
            whole, phase = self._fresh(ceildiv(extent + shift, divisor)), self._fresh(divisor)
            quotient, remainder = variables(whole | phase)
            split = Substitution({name: quotient * divisor + remainder - shift})(term)
            if size(whole | phase) == extent or is_safe_everywhere(split):
                pairs = list(axes.items())
                finer = dict(pairs[:place]) | whole | phase | dict(pairs[place + 1 :])
                longer = axes | {name: size(whole | phase)}
                result = self.tensor(split, finer).reshape(list(longer.values()))
                return result.narrow(place, shift, extent)
        return None

    def _reduced(self, term: terms.Reduce, axes: Axes) -> nn.Tensor | None:
        # New names, since a substitution numbers the reductions inside this one from r0.
        reduced = {name: x for _, extent in term.axes for name, x in self._fresh(extent).items()}
        body = Substitution(dict(zip(dict(term.axes), variables(reduced), strict=True)))(term.body)
        if term.kind == "add" and (padded := with_padded_factor(body, axes, reduced)):
            plain = terms.Reduce(term.dtype, term.kind, tuple(reduced.items()), padded)
            if fast := self._reduced(plain, axes):
                return self._with_fallback(fast, term, axes) if is_float(term.dtype) else fast
        if result := self._without_mask(term.kind, body, axes, reduced):
            return result
        if result := contraction(self.tensor, term.kind, body, axes, reduced):
            return result
        # Unfused, the terms are stored, so there must be no more of them than of some operand.
        space = axes | reduced
        sizes = {x: estimated_size(x.tensor.shape) for x in terms.loads(body)}
        largest = max(sizes, key=sizes.__getitem__, default=None)
        if largest is None or estimated_size(list(space.values())) > sizes[largest]:
            return None
        space = _in_order_of(largest, space)
        places = [place for place, name in enumerate(space) if name in reduced]
        result = self.tensor(body, space).reduce(term.kind, places)
        return arranged(result, without(space, reduced), axes)

    def _without_mask(self, kind: str, body: Term, axes: Axes, reduced: Axes) -> nn.Tensor | None:
        """Joins two pieces of an axis, if a mask only drops the last step of the second."""
        if (ragged := ragged_end(kind, body, axes, reduced)) is None:
            return None
        name, cut, step = ragged
        pieces: list[nn.Tensor] = []
        for start, extent, dropped in ((0, cut, 0), (cut, axes[name] - cut, 1)):
            steps = reduced | {step: reduced[step] - dropped}
            piece = terms.Reduce(body.dtype, kind, tuple(steps.items()), body)
            shifted = Substitution({name: start + var(name, extent)})(piece)
            pieces.append(self.tensor(shifted, axes | {name: extent}))
        return self.graph.concat(pieces, list(axes).index(name))

    def _with_fallback(self, fast: nn.Tensor, term: Term, axes: Axes) -> nn.Tensor:
        stored = axes
        if transpose := producer(fast.value, nn.TransposeOp):  # It stays free to move on.
            names, order = list(axes), sorting_order(transpose.perm.ints)
            fast, stored = self.graph(transpose.input), {names[n]: axes[names[n]] for n in order}
        exact = Substitution(dict(zip(stored, axis_variables(fast.shape), strict=True)))(term)
        return arranged(with_fallback(fast, exact, self.values), stored, axes)

    def _fresh(self, extent: Index) -> Axes:
        return {f"${next(self._numbers)}": extent}


def _in_order_of(load: terms.Load, axes: Axes) -> Axes:
    """So that this load needs no transpose."""
    places = [terms.load(load.tensor, [index]).names for index in load.indices]
    order = sorted(axes, key=lambda name: next((n for n, x in enumerate(places) if name in x), -1))
    return {name: axes[name] for name in order}


def _divisions(term: Term, axes: Axes) -> Iterator[tuple[str, int, Index]]:
    """Each ``(variable + shift)`` that is divided, and the divisor."""
    pending = [index for part in terms.walk(term) for index in part.expressions]
    while pending:
        for atom in atoms_in(pending.pop()):
            if atom.kind in ("floordiv", "mod"):
                dividend, divisor = atom.args
                shift = terms_of(dividend).get((), 0)
                own = as_atom(dividend - shift)
                if own and own.text in axes and isinstance(divisor, int):
                    yield own.text, shift % divisor, divisor
                pending.append(dividend)
