"""Which of the inserted passes a model cannot do without."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects.context import DIALECTS
from ...dialects.entry import UPSTREAM_DIALECTS
from ...dialects.nn.decomposition import is_decomposable
from ...errors import LaminaError
from ..pass_manager import PLACES, PassManager, Pipeline, steps_of

_KNOWN = {*DIALECTS, *UPSTREAM_DIALECTS, "builtin"}


def with_meaning(
    module: ModuleOp, inserted: Mapping[str, Pipeline]
) -> tuple[ModuleOp, dict[str, list[ModulePass]]]:
    """The module after those passes that lower operations with no other meaning, and those passes.

    The other passes are left out, so that they can be held to the result.
    """
    needed: dict[str, list[ModulePass]] = {place: [] for place in inserted}
    for place in (x for x in PLACES if x in inserted):
        for step in steps_of(inserted[place]):
            if not (before := _undefined(module)):
                break
            with suppress(LaminaError):  # It may need the stages before its place.
                PassManager(trial := module.clone(), {}).run(step)
                if isinstance(step, ModulePass) and before - _undefined(trial):
                    module = trial
                    needed[place].append(step)
    return module, needed


def _undefined(module: ModuleOp) -> Counter[str]:
    return Counter(op.name for op in module.walk() if not _is_defined(op))


def _is_defined(op: Operation) -> bool:
    return op.dialect_name() in _KNOWN or is_decomposable(op)
