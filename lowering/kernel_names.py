"""Names for the kernels that a pass adds to a module."""

from __future__ import annotations

from collections import Counter

from xdsl.dialects.builtin import ModuleOp, StringAttr


class KernelNames:
    def __init__(self, module: ModuleOp) -> None:
        names = (op.properties.get("sym_name") for op in module.ops)
        self._taken = {name.data for name in names if isinstance(name, StringAttr)}
        self._counts = Counter[str]()

    def fresh(self, stem: str) -> str:
        """``stem`` itself if it is free, or else with a number."""
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
