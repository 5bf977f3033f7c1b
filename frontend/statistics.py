"""What a model updates itself, and not by a gradient, such as a batch norm's running mean."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects import func
from xdsl.dialects.builtin import NameLoc, NoneAttr
from xdsl.ir import SSAValue

from ..core.shapes import concrete
from ..dialects.common.syntax import node_name
from ..dialects.nn import ConstantOp, Tensor
from ..dialects.state import editing_state
from ..errors import InvalidModelError, UnsupportedError


def mark_statistic(x: Tensor) -> None:
    """It keeps its name, but no longer counts among the weights."""
    if isinstance(op := x.value.owner, ConstantOp) and isinstance(op.location, NameLoc):
        op.location = NameLoc(op.location.desc, NoneAttr())


class Statistics:
    """Collects the updates while a model is imported, and then makes them state."""

    def __init__(self) -> None:
        self._latest: dict[SSAValue, Tensor] = {}

    def latest(self, given: Tensor) -> Tensor:
        return self._latest.get(given.value, given)

    def advance(self, given: Tensor, update: Callable[[Tensor], Tensor]) -> Tensor:
        """A layer that runs twice in a call updates its statistics twice."""
        new = update(self.latest(given))
        if isinstance(constant := given.value.owner, ConstantOp):
            if new.value.owner.parent is not constant.parent:
                raise UnsupportedError("it cannot be trained inside a loop or a conditional")
            self._latest[given.value] = new
        return new

    def require_unshared(self) -> None:
        for old in self._latest:
            if not old.has_one_use() and isinstance(old.owner, ConstantOp):
                raise InvalidModelError(
                    f"'{node_name(old.owner)}' is a batch norm's statistic and something else too, "
                    "as when an exporter merges equal tensors: export the model in training mode"
                )

    def make_state(self, function: func.FuncOp) -> None:
        if not self._latest:
            return
        with editing_state(function) as state:
            for old, new in self._latest.items():
                constant = old.owner
                assert isinstance(constant, ConstantOp)
                name = node_name(constant) or ""
                argument = state.add(name, constant.value.data, concrete(constant.shape))
                old.replace_all_uses_with(argument)
                state.update(argument, new.value)
