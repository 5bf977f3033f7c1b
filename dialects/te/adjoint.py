"""Reverse mode on one expression. Each gradient gathers its terms, so it is an expression again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial, reduce

from ...core.dtypes import is_float
from ...core.index import Index, free_names, recombine, substitute, var
from ...core.shapes import Shape, flatten
from ...errors import UnsupportedError
from ..common.derivatives import unless_unused
from ..common.scalar import FUNCTIONS, identity
from . import terms
from .accesses import offset_of
from .inversion import linear_factors, solve
from .ranges import Conditions, sides
from .stage_graph import Stage, StageGraph, at_position, axis_variables
from .terms import Load, Substitution, TensorRef, Term
from .trees import Path, only_along, with_trees

Extents = dict[str, Index]


@dataclass(frozen=True)
class _Share:
    """What one load adds to a gradient, at each position of ``variables`` where it is made."""

    load: Load
    value: Term
    conditions: Conditions
    variables: Extents
    prefix: Shape
    """Of the variables, those along the head's leading axes."""


def add_adjoints(
    graph: StageGraph,
    result: TensorRef,
    expression: Term,
    head: TensorRef,
    wrt: Collection[TensorRef],
) -> dict[TensorRef, TensorRef]:
    """Adds stages for the gradient of each of ``wrt`` that ``expression`` is differentiable in.

    ``head`` has the shape ``prefix + result.shape``, and each gradient has that prefix too.
    """
    prefix = head.shape[: len(head.shape) - len(result.shape)]
    first, trees = len(graph.stages), StageGraph([])
    expression = with_trees(trees, result.shape, expression)
    for stage in trees.stages:
        apart = _with_reductions_apart(graph, stage.shape, *stage.expressions)
        graph.stages.append(Stage(stage.results, (apart,)))
    last = _with_reductions_apart(graph, result.shape, expression)
    pieces = {x.results[0]: x.expressions[0] for x in graph.stages[first:]} | {result: last}
    wanted = set(wrt)
    for tensor, piece in pieces.items():
        if any(load.tensor in wanted for load in terms.loads(piece)):
            wanted.add(tensor)
    shares: dict[TensorRef, list[_Share]] = defaultdict(list)

    def gathered(tensor: TensorRef) -> TensorRef:
        def element(at: Shape) -> Term:
            return reduce(Term.__add__, (_summed(graph, share, at) for share in shares[tensor]))

        return graph.compute(prefix + tensor.shape, element)

    for tensor, piece in reversed(pieces.items()):
        if (tensor is result or shares[tensor]) and 0 not in prefix + tensor.shape:
            own = head if tensor is result else gathered(tensor)
            for share in _shares(graph, tensor, piece, own, wanted):
                shares[share.load.tensor].append(share)
    return {tensor: gathered(tensor) for tensor in wrt if shares[tensor]}


def _with_reductions_apart(graph: StageGraph, shape: Shape, expression: Term) -> Term:
    """Gives each inner reduction a stage, or a gradient would compute it again for every term."""

    @cache
    def visit(term: Term, scope: tuple[tuple[str, Index], ...], path: Path) -> Term:
        if isinstance(term, terms.DynamicReduce):
            return term
        if isinstance(term, terms.If):
            then, otherwise = ((*path, (term.nonnegative, taken)) for taken in (True, False))
            parts = visit(term.then, scope, then), visit(term.otherwise, scope, otherwise)
            return terms.with_parts(term, parts)
        if not isinstance(term, terms.Reduce):
            return terms.with_parts(term, [visit(part, scope, path) for part in term.parts])
        body = visit(term.body, scope + term.axes, path)
        if term is expression:
            return terms.with_parts(term, [body])
        neutral = terms.constant(identity(term.kind, term.dtype), term.dtype)
        whole = terms.with_parts(term, [only_along(path, body, neutral)])
        own = {name: extent for name, extent in scope if name in whole.names}
        stage = graph.compute(
            tuple(own.values()), lambda at: Substitution(dict(zip(own, at, strict=True)))(whole)
        )
        return terms.load(stage, (var(*pair) for pair in own.items()))

    return visit(expression, tuple(at_position(shape).items()), ())


def _shares(
    graph: StageGraph,
    result: TensorRef,
    expression: Term,
    head: TensorRef,
    wanted: Collection[TensorRef],
) -> Iterator[_Share]:
    """``expression`` has no reduction, or is one."""
    # The variables get new names, since i0, i1, ... will be the gradient's own.
    variables = {f"$i{axis}": extent for axis, extent in enumerate(head.shape)}
    everywhere = tuple(var(*pair) for pair in variables.items())
    prefix = everywhere[: len(head.shape) - len(result.shape)]
    at = everywhere[len(prefix) :]
    values, body, g = at_position(at), expression, terms.load(head, everywhere)
    if isinstance(expression, terms.Reduce):
        variables |= {f"${name}": extent for name, extent in expression.axes}
        values |= {name: var(f"${name}", extent) for name, extent in expression.axes}
        body = expression.body
    body = Substitution(values)(body)
    is_reduction = isinstance(expression, terms.Reduce)
    if isinstance(expression, terms.Reduce) and is_float(expression.dtype):
        g = _into_reduction(graph, result, expression, at, body, g)
    for load, value, conditions in _backward(body, g, (), wanted, is_selected=not is_reduction):
        yield _Share(load, value, conditions, variables, prefix)


def _into_reduction(
    graph: StageGraph, result: TensorRef, total: terms.Reduce, at: Shape, body: Term, g: Term
) -> Term:
    """The adjoint of one of the terms, ``body``, of the reduction at ``at``."""

    def over_terms(kind: str, element: Term) -> Term:
        whole = terms.Reduce(element.dtype, kind, total.axes, element)
        return terms.load(graph.compute(result.shape, lambda _: whole), at)

    if total.kind == "add":
        return g
    if total.kind == "mul":
        is_zero = total.body.apply("eq", 0)
        rest = over_terms("mul", is_zero.select(1, total.body))
        zeros = over_terms("add", terms.cast(is_zero, g.dtype))
        alone, none = (zeros.apply("eq", n) for n in (1, 0))
        return g * body.apply("eq", 0).select(alone.select(rest, 0), none.select(rest / body, 0))
    is_best = total.body.apply("eq", terms.load(result, axis_variables(result.shape)))
    ties = over_terms("add", terms.cast(is_best, g.dtype))
    return body.apply("eq", terms.load(result, at)).select(g / ties, 0)


def _backward(
    root: Term, g: Term, conditions: Conditions, wanted: Collection[TensorRef], *, is_selected: bool
) -> Iterator[tuple[Load, Term, Conditions]]:
    """Each load of a wanted tensor, its adjoint, and the conditions under which it is made.

    ``is_selected`` says that a select, perhaps of a later expression, may discard the value.
    """
    ordered: dict[Term, bool] = {}

    def is_wanted(term: Term) -> bool:
        if term not in ordered:
            inside = [is_wanted(part) for part in term.parts]
            reaches = term.tensor in wanted if isinstance(term, Load) else any(inside)
            ordered[term] = reaches and is_float(term.dtype)
        return ordered[term]

    is_wanted(root)
    adjoints = {root: g}
    for term in reversed(ordered):
        if not ordered[term] or term not in adjoints:
            continue
        if isinstance(term, Load):
            yield term, adjoints[term], conditions
        elif isinstance(term, terms.Apply):
            is_selected |= term.function == "select"
            function = FUNCTIONS.get(term.function)
            needs_guard = is_selected and function and function.has_finite_slope
            for operand, share in _through_function(term, adjoints[term]):
                share = unless_unused(adjoints[term], share) if needs_guard else share
                adjoints[operand] = adjoints[operand] + share if operand in adjoints else share
        else:
            for side, more in _cases(term):
                yield from _backward(
                    side, adjoints[term], conditions + more, wanted, is_selected=is_selected
                )


def _through_function(term: terms.Apply, g: Term) -> Iterator[tuple[Term, Term]]:
    if term.function == "cast":
        yield term.operands[0], terms.cast(g, term.operands[0].dtype)
    elif term.function == "select":
        condition, a, b = term.operands
        yield from ((a, condition.select(g, 0)), (b, condition.select(0, g)))
    elif function := FUNCTIONS.get(term.function):
        for operand, rule in zip(term.operands, function.partials, strict=False):
            yield operand, rule(g, term, *term.operands)


def _cases(term: Term) -> Iterator[tuple[Term, Conditions]]:
    if isinstance(term, terms.Choose):
        return ((x, (term.index - n, n - term.index)) for n, x in enumerate(term.options))
    if isinstance(term, terms.DynamicReduce):
        raise UnsupportedError("a reduction whose bounds come from data has no gradient")
    assert isinstance(term, terms.If)
    return sides(term)


def _summed(graph: StageGraph, share: _Share, at: Shape) -> Term:
    """The sum of a share over the positions at which its load reads the element ``at``."""
    load, value, element = share.load, share.value, at[len(share.prefix) :]
    zeros = [own - wanted for own, wanted in zip(share.prefix, at, strict=False)]
    for index, wanted, extent in zip(load.indices, element, load.tensor.shape, strict=True):
        if isinstance(index, Term):
            # The load checks the index, and counts a negative one from the end.
            place = terms.load(graph.compute((extent,), lambda at: terms.position(*at)), [index])
            value = place.apply("eq", terms.position(wanted)).select(value, 0)
    solution = solve(zeros + _equations(load, element, share.variables), share.variables)

    names = {name: f"r{number}" for number, name in enumerate(solution.free)}
    renamed = {name: var(names[name], extent) for name, extent in solution.free.items()}
    values = {name: substitute(x, renamed) for name, x in solution.values.items()}
    placed = _Recombining(values)
    ranges = {name: (x, share.variables[name] - 1 - x) for name, x in values.items()}
    others = [substitute(x, renamed) for x in solution.conditions]
    others += [placed.index(x) for x in share.conditions]
    others += [x for name in ranges if name not in value.names for x in ranges[name]]
    everything = _ranges_of(value, ranges) + others

    def is_inner(condition: Index) -> bool:
        return not free_names(condition).isdisjoint(names.values())

    zero = partial(terms.constant, 0, value.dtype)

    def body(*_: Index) -> Term:
        return terms.branch(filter(is_inner, everything), lambda: placed(value), zero)

    return terms.branch(
        (x for x in everything if not is_inner(x)),
        lambda: terms.reduce("add", list(solution.free.values()), body),
        zero,
    )


class _Recombining(Substitution):
    """The index that was solved for becomes the element's own again."""

    def index(self, index: Index) -> Index:
        return recombine(super().index(index))


def _ranges_of(term: Term, ranges: Mapping[str, Conditions]) -> list[Index]:
    return [x for name, conditions in ranges.items() if name in term.names for x in conditions]


def _equations(load: Load, element: Shape, variables: Extents) -> list[Index]:
    """What is zero where ``load`` reads ``element``. A reshape is linear only as a whole."""
    pairs = [(x, y) for x, y in zip(load.indices, element, strict=True) if not isinstance(x, Term)]
    is_linear = all(linear_factors(index, variables) is not None for index, _ in pairs)
    if not (is_linear or load.parts) and linear_factors(offset_of(load), variables) is not None:
        return [offset_of(load) - flatten(element, load.tensor.shape)]
    return [index - wanted for index, wanted in pairs]
