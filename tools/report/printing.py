"""IR as the page shows it: with no paths, and with names that last from pass to pass."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from itertools import count
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.common.arrays import Array
from ...dialects.common.syntax import node_name
from ...dialects.text import ModulePrinter


class _Printer(ModulePrinter):
    def __init__(self, names: Mapping[SSAValue, str], generic: bool) -> None:
        super().__init__(generic, None)
        self.names = names

    def locate(self, array: Array) -> tuple[Path, int]:
        """Writes nothing to disk, where the usual printer would."""
        return (Path(array.place[0].name), array.place[1]) if array.place else (Path("memory"), 0)

    def print_ssa_value(self, value: SSAValue) -> str:
        if (name := self.names.get(value)) is not None:
            self._ssa_values[value] = name
        return super().print_ssa_value(value)


def text_of(op: Operation, names: Mapping[SSAValue, str] | None = None) -> str:
    try:
        return _Printer(names or {}, generic=False).render(op)
    except Exception:  # A custom form may rely on what a faulty pass has just broken.
        return _Printer(names or {}, generic=True).render(op)


class SteadyText:
    """Prints a module again and again. Fresh numbers each time would make every line differ."""

    def __init__(self) -> None:
        self._scopes: dict[Hashable, _Names] = defaultdict(_Names)

    def lines(self, module: ModuleOp) -> list[str]:
        """Without the module's own attributes, which change between passes and not in them."""
        texts = (text_of(op, self._scopes[_scope_of(op)].update(op)) for op in module.ops)
        return "".join(texts).split("\n")[:-1]


class _Names:
    """A value keeps its name, and passes it on to a new value that plays the same role."""

    def __init__(self) -> None:
        self._names: dict[SSAValue, str] = {}
        self._origins: dict[SSAValue, str] = {}
        self._numbers = count()

    def update(self, root: Operation) -> dict[SSAValue, str]:
        origins = dict(_values_in(root))
        vacant: dict[Hashable, deque[str]] = defaultdict(deque)
        for value, origin in self._origins.items():
            if value not in origins:
                vacant[origin, value.type].append(self._names.pop(value))
        for value, origin in origins.items():
            if value not in self._names:
                heirlooms = vacant.get((origin, value.type))
                self._names[value] = heirlooms.popleft() if heirlooms else self._fresh(value)
        self._origins = origins
        return self._names

    def _fresh(self, value: SSAValue) -> str:
        number = next(self._numbers)
        return f"{value.name_hint}_{number}" if value.name_hint else str(number)


def _scope_of(op: Operation) -> Hashable:
    return op.get_attr_or_prop("sym_name") or op


def _values_in(root: Operation) -> Iterator[tuple[SSAValue, str]]:
    """Each value, with the model's node or else the kind of operation that it comes from."""
    for op in root.walk():
        origin = node_name(op) or op.name
        yield from ((result, origin) for result in op.results)
        for block in (block for region in op.regions for block in region.blocks):
            yield from ((argument, op.name) for argument in block.args)
