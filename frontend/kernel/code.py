"""The blocks under construction, and what is known about the integers in them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import LocationAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...core.index import Atom, Index, atoms_in, interval, is_nonnegative, terms_of, var
from ...core.limits import MAX_ELEMENTS
from ...lowering.upstream.builder import Builder

ENTRY, BODY = 0, 1
"""The depths of the block that has the arguments' sizes, and of the function's statements."""

_MOST_FACTS = 3
"""That one proof may combine."""


@dataclass(eq=False)
class Scope:
    block: Block = field(default_factory=Block)
    facts: list[Index] = field(default_factory=list)
    """Each is zero or more wherever the block runs."""
    known: dict[Hashable, Any] = field(default_factory=dict)
    """What the block has computed or checked, and need not again."""
    allocations: list[SSAValue] = field(default_factory=list)
    is_parallel: bool = False
    is_rare: bool = False
    """Whether it is not worth more code to make it fast."""


class Code:
    """An operation with regions is added after its blocks are built.

    So whatever is added to an outer block in the meantime comes before that operation.
    """

    def __init__(self, entry: Block, location: LocationAttr) -> None:
        self.scopes, self.location = [Scope(entry), Scope()], location
        self.blocks = [x.block for x in self.scopes]
        """All that were begun."""
        self.memrefs: dict[Hashable, SSAValue] = {}
        """Of the arrays that the kernel makes, by their names."""
        self._names: dict[Hashable, Index] = {}

    def builder(self, depth: int = -1) -> Builder:
        return Builder(self.scopes[depth].block.add_op, self.location)

    def scope(self, types: Sequence[Attribute] = (), facts: Sequence[Index] = ()) -> Scope:
        self.blocks.append(block := Block(arg_types=types))
        return Scope(block, list(facts))

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        self.scopes.append(scope)
        yield scope
        self.scopes.pop()

    def end(self, name: str, operands: Sequence[SSAValue], **details: Any) -> None:
        for memref in reversed(self.scopes[-1].allocations):
            self.builder().op("memref.dealloc", [memref])
        self.builder().op(name, operands, **details)

    def depth_of(self, *values: SSAValue) -> int:
        """Of the innermost block that defines one. If that has ended, more than any."""
        open_blocks: list[Block | None] = [x.block for x in self.scopes]
        homes = (x.owner.parent if isinstance(x.owner, Operation) else x.owner for x in values)
        depths = (open_blocks.index(x) if x in open_blocks else len(open_blocks) for x in homes)
        return max(depths, default=ENTRY)

    def still_has(self, arrays: Iterable[Hashable]) -> bool:
        """Whether none was allocated in a block that has ended."""
        memrefs = (self.memrefs[x] for x in arrays if x in self.memrefs)
        return self.depth_of(*memrefs) < len(self.scopes)

    def pure(
        self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Any
    ) -> SSAValue:
        """An operation that cannot fail, once, and as far out as its operands allow."""
        depth, key = self.depth_of(*operands), (name, *operands, type, *properties.values())
        if key not in (known := self.scopes[depth].known):
            known[key] = self.builder(depth).value(name, operands, type, **properties)
        return known[key]

    def recall(self, key: Hashable) -> Any:
        return next((x.known[key] for x in self.scopes if key in x.known), None)

    def require(self, condition: SSAValue, message: str) -> Operation:
        if (op := self.recall(key := ("cf.assert", condition))) is None:
            op = self.builder().op("cf.assert", [condition], msg=StringAttr(message))
            self.scopes[-1].known[key] = op
        return op

    def name_for(self, value: SSAValue, low: int, high: int) -> Index:
        """An index expression for a value of which only the range is known."""
        if (key := (value, low, high)) not in self._names:
            self._names[key] = var(f"%{len(self._names)}", high - low + 1) + low
        return self._names[key]

    def proves(self, nonnegative: Index) -> bool:
        facts = [x for scope in self.scopes for x in scope.facts]
        return _follows(nonnegative, facts, _MOST_FACTS)


def _follows(e: Index, facts: Sequence[Index], steps: int) -> bool:
    """Subtracts facts that cancel a term, from the innermost, as Fourier and Motzkin do."""
    if isinstance(e, int) or is_nonnegative(e) or not steps:
        return is_nonnegative(e)
    own, has_functions = terms_of(e), not all(atom.is_name for atom in atoms_in(e))
    for number in reversed(range(len(facts))):
        fact = facts[number]
        scales = {own[m] // n for m, n in terms_of(fact).items() if m and own.get(m, 0) // n > 0}
        if any(_follows(e - fact * scale, facts[:number], steps - 1) for scale in scales):
            return True
        if has_functions and not scales and is_nonnegative(e - fact):
            return True
    return False


def limits_of(index: Index) -> tuple[int, int] | None:
    """The least and the largest value that it may have."""

    def of_name(atom: Atom) -> tuple[Index, Index]:
        return 0, atom.args[0] - 1 if atom.kind == "var" else MAX_ELEMENTS

    low, high = interval(index, of_name) or (None, None)
    return (low, high) if isinstance(low, int) and isinstance(high, int) else None
