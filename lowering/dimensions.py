"""The symbolic dimensions that a kernel depends on."""

from __future__ import annotations

from xdsl.ir import Operation

from ..core.index import Index, free_names
from ..dialects.common.syntax import IndexAttr, IndicesAttr
from ..dialects.common.types import shape_of
from ..dialects.te.ops import is_variable


def dimensions_in(kernel: Operation) -> set[str]:
    """Those that it names, in the type of a result or in an expression."""
    indices: list[Index] = []
    for op in kernel.walk():
        indices += (extent for result in op.results for extent in shape_of(result))
        for value in op.properties.values():
            if isinstance(value, IndicesAttr | IndexAttr):
                indices += value.data if isinstance(value, IndicesAttr) else [value.data]
    return {name for name in free_names(*indices) if not is_variable(name)}
