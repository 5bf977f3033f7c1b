"""Partitions a block into groups, from its last operation to its first.

An operation joins the group that holds all its users, and a group runs where its root stood.
So no choice can make a cycle.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from xdsl.ir import Block, Operation, SSAValue

from ....core.dtypes import BF16, BOOL, F16, F32
from ....core.index import product, terms_of
from ....core.shapes import Shape, estimated_size
from ....dialects import nn
from ....dialects.common.types import dtype_of, shape_of
from ....dialects.nn.elementwise import FUNCTION_OPS
from ....dialects.nn.fusion import FusableProducers
from ...panels import WIDEST_VECTOR
from . import kinds
from .access_patterns import AccessPattern, operand_pattern

MAX_WEIGHT = 96
"""Primitives in a kernel. Past this, fusing saves little and compiling costs more."""

ENOUGH_ROWS = 8
"""Independent pieces that a kernel must keep for its threads, unless it is small."""

LONG_SUM = 48
"""Terms whose cache lines, at a power-of-two stride, would no longer all stay in L1."""

SMALL = 1 << 15
"""Elements that one core handles faster than a second could be told to help."""

_CHEAP = (nn.CastOp, *(FUNCTION_OPS[name] for name in ("add", "sub", "le", "lt", "and")))

_IN_MEMORY = "its reader needs it in memory, as a contraction's operand or behind a reshape"


@dataclass(frozen=True)
class FusionPolicy:
    level: int
    reductions: bool
    patterns: bool
    operand_tiles: bool = False

    def streams(self, op: Operation) -> bool:
        """Whether it can be half of an attention whose keys and values pass by in tiles."""
        return self.operand_tiles and kinds.multiplies_activations(op)

    def fuses_through(self, op: Operation) -> bool:
        if kinds.is_elementwise(op):
            return self.level >= 1
        return self.level >= 2 and (self.reductions or not kinds.is_reduction(op))


@dataclass(eq=False)
class Group:
    root: nn.ValueOp
    policy: FusionPolicy
    rows: frozenset[int]
    """The axes of the root along which all the work divides."""
    members: dict[nn.ValueOp, None] = field(default_factory=dict)
    outputs: list[SSAValue] = field(default_factory=list)
    weight: int = 0
    contractions: dict[Operation, Operation] = field(default_factory=dict)
    """By the stage that computes each."""
    has_reduction: bool = False
    why_apart: str = ""
    """Why the root did not join the group that reads it, if one does."""

    @property
    def is_elementwise(self) -> bool:
        return not self.contractions and not self.has_reduction

    @property
    def _has_window(self) -> bool:
        return any(map(kinds.has_window, self.contractions.values()))

    def admit(
        self, op: nn.ValueOp, pattern: AccessPattern, source: nn.ValueOp | None
    ) -> AccessPattern | str:
        """How ``op`` would be read as a member, or why it should stay outside.

        ``source`` is a contraction whose epilogue ``op`` could be, where it would cost least.
        """
        if kinds.is_operand_form(op):
            return pattern if pattern.fusable >= FusableProducers.OPERAND_FORMS else _IN_MEMORY
        if not self.policy.fuses_through(op):
            return "the fusion level or fuse_reductions forbids it"
        if self.weight >= MAX_WEIGHT:
            return f"that kernel has reached its limit of {MAX_WEIGHT} primitives"
        if kinds.is_view(op):
            if pattern.fusable < FusableProducers.VIEWS:
                return _IN_MEMORY
            if self._scatters_rows(op, pattern):
                return "each term of the contraction would lie on its own cache line"
            return pattern
        if self.policy.operand_tiles and pattern.feeds_contraction and self._has_window:
            is_padding = isinstance(op, nn.PadOp) and pattern.fusable >= FusableProducers.VIEWS
            return (
                pattern.limited(FusableProducers.VIEWS)
                if is_padding
                else "a window takes in only padding"
            )
        if pattern.fusable is FusableProducers.PADDING and isinstance(op, nn.PadOp):
            return pattern
        if self.policy.operand_tiles and pattern.fusable is FusableProducers.VIEWS and _widens(op):
            return pattern  # The tensor cores take the narrow operand itself.
        if pattern.fusable < FusableProducers.ANYTHING:
            return _IN_MEMORY
        if self.policy.operand_tiles and pattern.reused and _is_cheap_to_repeat(op):
            return pattern
        is_beside_contraction = bool(self.contractions) and not pattern.feeds_contraction
        if kinds.is_reduction(op) and is_beside_contraction:
            return "a reduction cannot run in a contraction's epilogue"
        if (
            pattern.reused
            or kinds.normalised_axes(op)
            or (kinds.is_reduction(op) and self.has_reduction)
        ):
            if is_beside_contraction and pattern.inner_axis is None:
                return "a contraction's epilogue would read each element more than once"
            if not self._stays_parallel(op, pattern):
                return f"the kernel would have fewer than {ENOUGH_ROWS} pieces for its threads"
            pattern = pattern.staged(op) if pattern.reused else pattern
        if source and (source is op or self.policy.patterns):
            return self._why_no_room(source, pattern) or pattern
        return pattern

    def add(self, op: nn.ValueOp, pattern: AccessPattern) -> None:
        self.members[op] = None
        self.weight += _weight(op)
        self.has_reduction |= kinds.is_reduction(op)
        if kinds.is_contraction(op):
            self.contractions[pattern.stage] = op
        if pattern.stage is op or kinds.normalised_axes(op):
            self.rows = self._rows_with(op, pattern)

    def _scatters_rows(self, op: nn.ValueOp, pattern: AccessPattern) -> bool:
        """Whether each term of a large contraction's sum would lie on a cache line of its own."""
        if (
            not (isinstance(op, nn.TransposeOp) and pattern.feeds_contraction)
            or self.policy.operand_tiles
        ):
            return False
        last = len(op.shape) - 1
        is_moved = pattern.inner_axis == last != op.perm.ints[last]
        # Where the innermost axis becomes a window's batch, no two of its taps share a line.
        terms = op.shape[1:] if self._has_window and op.perm.ints[0] == last else op.shape[-1:]
        return is_moved and estimated_size(terms) >= LONG_SUM and estimated_size(op.shape) > SMALL

    def _rows_with(self, op: nn.ValueOp, pattern: AccessPattern) -> frozenset[int]:
        whole = kinds.normalised_axes(op)
        return self.rows & {root for root, axis in pattern.axes.items() if axis not in whole}

    def _stays_parallel(self, op: nn.ValueOp, pattern: AccessPattern) -> bool:
        shape, rows = self.root.shape, self._rows_with(op, pattern)
        pieces = estimated_size([shape[axis] for axis in rows])
        if len(shape) - 1 in rows:
            pieces //= min(estimated_size(shape[-1:]), WIDEST_VECTOR) or 1
        tensors = (self.root.result, op.result, *op.operands)
        return pieces >= ENOUGH_ROWS or all(estimated_size(shape_of(x)) <= SMALL for x in tensors)

    def _why_no_room(self, op: nn.ValueOp, pattern: AccessPattern) -> str | None:
        """Nothing, if what follows the contraction ``op`` can be applied to its register tiles."""
        if not self.policy.patterns:
            return "contractions take no epilogue without pattern_substitution"
        if pattern.stage in self.contractions:
            return "that work is already the epilogue of another contraction"
        if pattern.feeds_contraction:
            # Attention, or a stencil over a contraction's result. A longer chain would recompute.
            (last, *earlier) = self.contractions.values()
            fits = (
                kinds.is_small_contraction(op) or self.policy.streams(op) or kinds.is_stencil(last)
            )
            if earlier or not fits or kinds.is_stencil(op) or isinstance(op, nn.WinogradOp):
                return "this chain of contractions would compute some elements again"
        elif pattern.stage is not self.root or self.has_reduction:
            if self.contractions:
                return "that kernel has a contraction of its own; only a left operand adds another"
            return "it stays with its contraction, whose tiles lack what that kernel reduces"
        return None if _keeps_tiles(op, pattern) else "it is not read in the order of its tiles"


def _widens(op: nn.ValueOp) -> bool:
    return isinstance(op, nn.CastOp) and op.dtype == F32 and dtype_of(op.operands[0]) in (F16, BF16)


def _is_cheap_to_repeat(op: Operation, depth: int = 6) -> bool:
    """Whether it only casts, compares or offsets inputs and positions, as a mask does."""
    if isinstance(op, _CHEAP) or kinds.is_view(op) or isinstance(op, nn.IotaOp | nn.ExtentsOp):
        sources = (x.owner for x in op.operands if isinstance(x.owner, Operation))
        return depth > 0 and all(_is_cheap_to_repeat(x, depth - 1) for x in sources)
    return isinstance(op, nn.ConstantOp)


def _keeps_tiles(op: nn.ValueOp, pattern: AccessPattern) -> bool:
    if pattern.space is None:
        return False
    if isinstance(op, nn.WinogradOp):
        return pattern.space == op.shape and not pattern.transposed
    if pattern.transposed:
        return pattern.space[-2:] == op.shape[-2:]
    boundaries = {product(pattern.space[:end]) for end in range(len(pattern.space) + 1)}
    needed: list[Shape] = [op.shape[:-1], op.shape[:-2] if isinstance(op, nn.Contraction) else ()]
    return all(product(leading) in boundaries for leading in needed)


def _weight(op: Operation) -> int:
    if isinstance(op, nn.ConcatOp):
        # Each part has code of its own, with an offset of up to this many terms.
        return len(op.operands) * max(2, len(terms_of(op.shape[op.axis.int])))
    return 8 if isinstance(op, nn.CompositeOp) else int(not kinds.is_operand_form(op))


def _continues_epilogue(op: Operation) -> bool:
    """A cast from a narrow type does not, so that it is the narrow tensor that goes to memory."""
    if isinstance(op, nn.CastOp) and (source := dtype_of(op.operands[0])) != BOOL:
        return source.itemsize >= min(op.dtype.itemsize, 4)
    return kinds.is_elementwise(op) or isinstance(op, nn.ReshapeOp)


def _epilogues(block: Block) -> dict[Operation, nn.ValueOp]:
    """For a contraction, and for elementwise work that alone uses its result: the contraction."""

    ends: dict[Operation, Operation] = {}  # Where all the elementwise work on each result meets.
    for op in reversed(block.ops):
        users = [use.operation for result in op.results for use in result.uses]
        flows = all(map(_continues_epilogue, users))
        meeting = {ends.get(user, op) for user in users}
        ends[op] = meeting.pop() if flows and len(meeting) == 1 else op
    sources: dict[Operation, nn.ValueOp] = {}
    for op in block.ops:
        if kinds.is_contraction(op) and isinstance(op, nn.ValueOp):
            sources[op] = op
        if op in sources and ends[op] is not op:
            sources |= dict.fromkeys((use.operation for use in op.results[0].uses), sources[op])
    return sources


def form_groups(block: Block, policy_for: Callable[[Operation], FusionPolicy]) -> list[Group]:
    """The groups, last first. A reshape that is in none stays as a free view of memory."""
    groups: list[Group] = []
    readers: dict[SSAValue, dict[Group, AccessPattern]] = {}
    needed: set[SSAValue] = set()  # Must exist in memory.
    viewed: dict[SSAValue, str] = {}  # Why a reshape of each joined no group.
    epilogues = _epilogues(block)

    def join(group: Group, op: nn.ValueOp, pattern: AccessPattern) -> None:
        group.add(op, pattern)
        for number, operand in enumerate(op.operands):
            new = operand_pattern(op, number, pattern)
            if number == 0 and group.policy.streams(op):
                new = replace(new, fusable=pattern.fusable)
            if not group.policy.fuses_through(op):
                new = new.limited(FusableProducers.OPERAND_FORMS)
            known = readers.setdefault(operand, {})
            known[group] = known[group].meet(new) if group in known else new

    for op in reversed(block.ops):
        if not kinds.is_fusable(op):
            needed.update(operand for inner in op.walk() for operand in inner.operands)
            continue
        patterns = readers.pop(op.result, {}).items()
        admitted = {g: g.admit(op, pattern, epilogues.get(op)) for g, pattern in patterns}
        is_copied = kinds.is_view(op) and not isinstance(op, nn.ReshapeOp)
        reasons = [verdict for verdict in admitted.values() if isinstance(verdict, str)]
        if len(admitted) > 1 and not is_copied:
            reasons.append(f"{len(admitted)} kernels read it")
        if op.result in needed and admitted:
            reasons.append("it is also an output, or an operand that must be in memory")
        is_needed = op.result in needed or bool(reasons)
        if not is_needed or kinds.is_operand_form(op):
            for group, pattern in admitted.items():
                if isinstance(pattern, AccessPattern):
                    join(group, op, pattern)
        if is_needed and isinstance(op, nn.ReshapeOp):
            needed.add(op.input)
            viewed.setdefault(op.input, next(iter(reasons), viewed.get(op.result, "")))
        elif is_needed:
            pattern = AccessPattern.of_root(op)
            groups.append(Group(op, policy_for(op), frozenset(pattern.axes), outputs=[op.result]))
            groups[-1].why_apart = next(iter(reasons), viewed.get(op.result, ""))
            join(groups[-1], op, pattern)
    return groups
