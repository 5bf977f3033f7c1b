"""A pass that runs on only some operations, as in ``func.func(cse)``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.arg_spec import ArgSpec

from ..dialects.common.xdsl_workarounds import unknown_operation
from ..errors import OptionError
from ..passes.user_passes import UserPass

MODULE, ANY = ModuleOp.name, "any"


@dataclass(frozen=True)
class NestedPass(UserPass):
    """Each anchor names operations that stand directly in those of the anchor before it."""

    anchors: tuple[str, ...]
    step: ModulePass

    def spec(self, *, include_default: bool = False) -> ArgSpec:
        is_ambiguous = self.anchors[0] == MODULE  # The outermost one is the root's.
        return ArgSpec(pipeline_text([self]) if is_ambiguous else _inner_text([self], 0), {})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for anchor in self.anchors:
            _check_anchor(ctx, anchor)
        self._apply_inside(ctx, op, self.anchors, op)

    def _apply_inside(
        self, ctx: Context, parent: Operation, anchors: Sequence[str], module: ModuleOp
    ) -> None:
        for block in [block for region in parent.regions for block in region.blocks]:
            chosen = [op for op in block.ops if _is_anchor(op, anchors[0])]
            if len(anchors) > 1:
                for op in chosen:
                    self._apply_inside(ctx, op, anchors[1:], module)
            elif chosen:
                with _alone(block, set(chosen), module) as scratch:
                    for root in chosen if anchors[0] == MODULE else [scratch]:
                        assert isinstance(root, ModuleOp)
                        self.step.apply(ctx, root)


def pipeline_text(steps: Sequence[ModulePass]) -> str:
    """As ``--pass-pipeline`` takes it."""
    return f"{MODULE}({_inner_text(steps, 0)})"


def _inner_text(steps: Sequence[ModulePass], depth: int) -> str:
    def anchor_of(step: ModulePass) -> tuple[str, ...]:
        return step.anchors[depth : depth + 1] if isinstance(step, NestedPass) else ()

    parts: list[str] = []
    for anchor, run in groupby(steps, anchor_of):
        if anchor:
            parts.append(f"{anchor[0]}({_inner_text(list(run), depth + 1)})")
        else:
            parts += (str((x.step if isinstance(x, NestedPass) else x).spec()) for x in run)
    return ",".join(parts)


def _check_anchor(ctx: Context, name: str) -> None:
    if name == ANY:
        return
    if (kind := ctx.get_optional_op(name)) is None:
        raise OptionError(f"cannot nest passes: {unknown_operation(ctx, name)}")
    if not kind.has_trait(IsolatedFromAbove):
        raise OptionError(f"cannot nest passes in {name}, which is not isolated from above")


def _is_anchor(op: Operation, anchor: str) -> bool:
    if anchor == ANY:
        return op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
    return op.name == anchor


def _key(op: Operation) -> object:
    return op.get_attr_or_prop("sym_name") or op


@contextmanager
def _alone(block: Block, chosen: set[Operation], module: ModuleOp) -> Iterator[ModuleOp]:
    """Lends ``chosen`` to a module with the same settings.

    Copies of their siblings stand there too, so that a pass finds every symbol and every caller.
    What it does to those is dropped, and the symbols that it adds are kept.
    """
    ops = list(block.ops)
    places = {_key(op): number for number, op in enumerate(ops)}
    others = [op for op in ops if op not in chosen]
    copies = {op: op.clone() for op in others if op.regions or _key(op) is not op}
    dropped = set(map(_key, copies.values()))
    for op in ops:
        op.detach()
    scratch = ModuleOp([copies.get(op, op) for op in ops if op in chosen or op in copies])
    scratch.attributes = module.attributes
    try:
        yield scratch
    finally:
        kept, place = [], len(ops)
        for op in reversed(list(scratch.ops)):
            op.detach()
            place = places.get(_key(op), place)
            if _key(op) in dropped:
                op.erase(safe_erase=False)
            else:
                kept.append((place, op))
        merged = [*reversed(kept), *((places[_key(op)], op) for op in others)]
        block.add_ops(op for _, op in sorted(merged, key=lambda entry: entry[0]))
