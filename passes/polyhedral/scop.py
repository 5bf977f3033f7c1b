"""The polyhedral model of a SCoP: its statements' instances, their accesses and their order."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

import islpy as isl
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.common.diagnostics import place_of
from ...errors import InvalidModelError
from ..affine.composition import Composer, through_views
from ..affine.expressions import Affine
from ..affine.loops import (
    LOADS,
    PARALLEL,
    STORES,
    ancestors,
    body_of,
    constraints_of,
    is_induction_variable,
    is_inside,
    may_alias,
    memref_of,
    ranges_of,
    root_of,
    shape_of,
    subscripts_of,
)
from ..affine.sets import Names, conjunction, context, is_spent
from ..nn.rewriting import REMARKS, remark
from . import tree
from .dependences import Array, Dependences, dependences_of
from .regions import SCHEDULE, STATEMENT, blocks_of, contents
from .tree import Node, Scope

_NAME = re.compile(r"[A-Z]\w*", re.ASCII)


@dataclass(frozen=True)
class Access:
    op: Operation
    memref: SSAValue
    """What it accesses, through any casts and subviews."""
    subscripts: Sequence[Affine | None]
    """``None`` for one that is not affine."""
    inner: Sequence[Operation]
    """The operations around it inside its statement."""
    picked_by: Collection[SSAValue]
    """What the subscripts that are not affine are computed from, at any remove."""

    @property
    def is_write(self) -> bool:
        return self.op.name in STORES

    @property
    def is_exact(self) -> bool:
        """Whether each instance is sure to access just the one element that it names."""
        return None not in self.subscripts and not self.inner


@dataclass(eq=False)
class Statement:
    name: str
    op: Operation
    loops: Sequence[Operation]
    """From the outermost."""
    accesses: list[Access] = field(default_factory=list)

    @property
    def variables(self) -> list[SSAValue]:
        return [body_of(loop).args[0] for loop in self.loops]


def _is_plain_control(op: Operation, compose: Composer) -> bool:
    if op.name == "affine.for" and ranges_of(op)[0].step == Affine.of(1):
        expressions = ranges_of(op)[0].bounds
    elif op.name == "affine.if":
        expressions = [x.expression for x in constraints_of(op)]
    else:
        return False
    return not op.results and compose.each(expressions) is not None


def line_of(op: Operation) -> str:
    return place_of(op).removesuffix(op.name).removesuffix(": ")


class Scop:
    def __init__(self, op: Operation) -> None:
        self.op, self.names = op, Names()
        self.compose = Composer(lambda x: not is_inside(x, op) or is_induction_variable(x))
        found = list(self._find(body_of(op), ()))
        self.statements = {x.name: x for x in found}
        if len(self.statements) < len(found):
            raise InvalidModelError(f"{place_of(op)}: two of its statements have the same name")
        for x in op.walk():
            if x.name in ("affine.for", "affine.parallel"):
                depth = sum(len(body_of(y).args) for y in self.around(x) if y.regions[0].blocks)
                self.names.update((v, f"i{n}") for n, v in enumerate(body_of(x).args, depth))
        for statement in self.statements.values():
            statement.accesses += self._accesses(statement.op)
        self.domain = isl.UnionSet(
            self.names.declared([*map(self._instances, self.statements.values())]), context()
        )

    def around(self, op: Operation, limit: Operation | None = None) -> list[Operation]:
        return list(takewhile(lambda x: x is not (limit or self.op), ancestors(op)))

    def _find(self, block: Block, loops: Sequence[Operation]) -> Iterator[Statement]:
        for op in list(block.ops)[:-1]:
            if isinstance(name := op.attributes.get(STATEMENT), StringAttr):
                if not _NAME.fullmatch(name.data):
                    raise InvalidModelError(f"{place_of(op)}: a statement's name must be like S0")
                yield Statement(name.data, op, loops)
            elif _is_plain_control(op, self.compose):
                for inner in blocks_of(op):
                    yield from self._find(inner, [*loops, *[op] * (op.name == "affine.for")])
            else:
                raise InvalidModelError(
                    f"{place_of(op)}: a SCoP holds only statements, affine.if and loops of step 1"
                )

    def _accesses(self, statement: Operation) -> Iterator[Access]:
        for op in statement.walk():
            if op.name in (*LOADS, *STORES) and not is_inside(root_of(memref_of(op)), self.op):
                at = list(map(self.compose, subscripts_of(op)))
                given = [x for x, y in zip(subscripts_of(op), at, strict=True) if y is None]
                memref, at = through_views(memref_of(op), at, self.compose)
                if is_inside(memref, self.op):
                    at = [None] * len(shape_of(memref := root_of(memref)))
                picks = [memref_of(op), *(v for x in given for v in x.values())]
                picked_by = self._sources(picks) if None in at else ()
                yield Access(op, memref, at, self.around(op, statement), picked_by)

    def _sources(self, values: Sequence[SSAValue]) -> set[SSAValue]:
        """With all the values that they are computed from. What a loop carries may take any."""
        found, pending = set[SSAValue](), list(values)
        while pending:
            if (value := pending.pop()) in found or not is_inside(value, self.op):
                continue
            found.add(value)
            op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
            if op is None or is_induction_variable(value):
                continue
            if op.name == "scf.for" and value is body_of(op).args[0]:
                pending += op.operands[:3]
            else:
                pending += (x for inner in op.walk() for x in inner.operands)
        return found

    def tuple_of(self, statement: Statement) -> str:
        return f"{statement.name}[{', '.join(self.names[x] for x in statement.variables)}]"

    def _instances(self, statement: Statement) -> str:
        conditions = self.names.conditions(statement.op, self.around(statement.op), self.compose)
        return f"{self.tuple_of(statement)} : {conjunction(conditions)}"

    def where(self, statement: Statement, access: Access, conditions: Sequence[str]) -> str:
        """That the conditions hold at some time when one instance makes the access."""
        loops = (x for x in access.inner if x.name in ("affine.for", "affine.parallel"))
        hidden = [self.names[x] for loop in loops for x in body_of(loop).args]
        text = conjunction(
            [*conditions, *self.names.conditions(access.op, access.inner, self.compose)]
        )
        return f"exists ({', '.join(hidden)} : {text})" if hidden else text

    def _arrays(self) -> Iterator[Array]:
        """Memrefs that may overlap count as one element, which any of their accesses may touch."""
        groups: list[list[tuple[Statement, Access]]] = []
        for statement in self.statements.values():
            for x in statement.accesses:
                meeting = [g for g in groups if any(may_alias(x.memref, y.memref) for _, y in g)]
                groups = [g for g in groups if all(g is not y for y in meeting)]
                groups.append([*(pair for g in meeting for pair in g), (statement, x)])
        for group in (g for g in groups if any(x.is_write for _, x in g)):
            is_one = len({x.memref for _, x in group}) == 1
            kinds: tuple[list[str], ...] = [], [], []
            for statement, x in group:
                at = list(enumerate(x.subscripts)) if is_one else []
                equal = [f"o{n} = {self.names.text(y)}" for n, y in at if y is not None]
                element = f"A[{', '.join(f'o{n}' for n, _ in at)}]"
                kind = 0 if not x.is_write else 1 if is_one and x.is_exact else 2
                kinds[kind].append(
                    f"{self.tuple_of(statement)} -> {element} : {self.where(statement, x, equal)}"
                )
            yield Array(
                group[0][1].memref.name_hint or "a buffer", *map(self.names.declared, kinds)
            )

    def _independent(self) -> Iterator[str]:
        """The pairs of instances that are in different iterations of a parallel loop."""
        for statement in self.statements.values():
            own = [self.names[x] for x in statement.variables]
            for depth, loop in enumerate(statement.loops):
                if PARALLEL in loop.attributes and len(contents(loop)) == 1:
                    other = [*own[:depth], *(f"other_{x}" for x in own[depth:])]
                    pair = f"{self.tuple_of(statement)} -> {statement.name}[{', '.join(other)}]"
                    yield f"{pair} : {own[depth]} != {other[depth]}"

    @cached_property
    def dependences(self) -> Dependences:
        order = tree.to_text(self.domain, self.written_order)
        return dependences_of(
            tuple(self._arrays()), order, self.names.declared([*self._independent()])
        )

    @cached_property
    def written_order(self) -> Node:
        def under(op: Operation) -> list[Statement]:
            return [x for x in self.statements.values() if op.is_ancestor(x.op)]

        def order(op: Operation) -> Node:
            if STATEMENT in op.attributes:
                return None
            ops = (x for block in blocks_of(op) for x in block.ops if under(x))
            body = tree.sequence([(self.instances(*under(x)), order(x)) for x in ops])
            if op.name != "affine.for":
                return body
            name = self.names[body_of(op).args[0]]
            pieces = "; ".join(f"{self.tuple_of(x)} -> [({name})]" for x in under(op))
            return tree.Band([isl.UnionPwAff(f"{{ {pieces} }}", context())], body)

        return order(self.op)

    def instances(self, *statements: Statement) -> isl.UnionSet:
        """With no constraints."""
        return isl.UnionSet(f"{{ {'; '.join(map(self.tuple_of, statements))} }}", context())

    def statements_in(self, instances: isl.UnionSet) -> list[Statement]:
        sets = instances.get_set_list()
        names = {
            x.get_tuple_name() for x in map(sets.get_at, range(sets.n_set())) if not x.is_empty()
        }
        return [x for name, x in self.statements.items() if name in names]

    @property
    def scope(self) -> Scope:
        return Scope(self.domain, self.dependences.all)

    @property
    def schedule(self) -> Node:
        text = self.op.attributes[SCHEDULE]
        if not isinstance(text, StringAttr) or not text.data:
            return self.written_order
        try:
            schedule = isl.Schedule.read_from_str(context(), text.data.replace("'", '"'))
            return tree.from_isl(schedule.get_root())
        except isl.Error:
            if is_spent():
                raise
            raise InvalidModelError(f"{place_of(self.op)}: isl cannot read the schedule") from None
        except InvalidModelError as error:
            raise InvalidModelError(f"{place_of(self.op)}: {error}") from None

    @schedule.setter
    def schedule(self, node: Node) -> None:
        """With single quotes, which a string in the IR holds without escapes."""
        self.op.attributes[SCHEDULE] = StringAttr(tree.to_text(self.domain, node).replace('"', "'"))

    def blame(self, pairs: isl.UnionMap) -> str:
        """One of these dependences, for a message."""
        return self.dependences.describe(pairs, lambda name: line_of(self.statements[name].op))

    def remark(self, scope: Scope, what: str, pairs: isl.UnionMap) -> None:
        """Says at the deepest statement in the scope that these dependences stopped something."""
        if REMARKS.isEnabledFor(logging.DEBUG):
            deepest = max(self.statements_in(scope.domain), key=lambda x: len(x.loops))
            remark(
                deepest.accesses[-1].op if deepest.accesses else deepest.op,
                f"{what}, for {self.blame(pairs)}",
            )
