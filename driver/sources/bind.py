"""Gives sizes to the symbolic dimensions of a graph that is already IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp

from ...core.index import free_names, substitute
from ...core.shapes import Shape
from ...dialects import plan
from ...dialects.common.syntax import IndicesAttr
from ...dialects.entry import (
    GUARDS,
    SHAPE,
    add_guards,
    entries_of,
    guards_of,
    input_shape,
    is_upstream,
    main_function,
)
from ...errors import InputError, OptionError, did_you_mean
from ...passes.nn.dimensions import substitute_dimensions
from ..pass_manager import is_plain_graph


def bind_dimensions(module: ModuleOp, dims: Mapping[str, int]) -> None:
    if any(map(plan.is_loop_kernel, module.ops)):
        raise OptionError("params must be given before upstream-to-nn has outlined loop kernels")
    if not is_plain_graph(module):
        raise OptionError("params must be given before the stage 'fuse', which this module is past")
    main = main_function(module)
    shapes = [input_shape(main, number) for number in range(len(main.args))]
    names = sorted(free_names(*(extent for shape in shapes for extent in shape)))
    for name in dims:
        if name not in names:
            hint = did_you_mean(name, names)
            raise InputError(
                f"params: no symbolic dimension '{name}': the model has "
                f"{', '.join(names) or 'none'}{hint}"
            )

    guards = {guard: substitute(guard, dims) for guard in guards_of(main)}
    for guard, bound in guards.items():
        if isinstance(bound, int) and bound < 0:
            raise InputError(f"params: the module was made for {guard} >= 0, got {dict(dims)}")
    main.attributes.pop(GUARDS, None)
    add_guards(main, [bound for bound in guards.values() if not isinstance(bound, int)])

    if keeps_types := is_upstream(main):
        _note_shapes(main, [tuple(substitute(n, dims) for n in shape) for shape in shapes])

    # Upstream's operations have an operand for each ``?``.
    substitute_dimensions(module if keeps_types else main, dims, keeps_types=keeps_types)


def _note_shapes(main: FuncOp, shapes: Sequence[Shape]) -> None:
    entries = [dict(entries_of(main.arg_attrs, number)) for number in range(len(shapes))]
    for number, shape in enumerate(shapes):
        if shape != input_shape(main, number):
            entries[number][SHAPE] = IndicesAttr(shape)
    main.arg_attrs = ArrayAttr(map(DictionaryAttr, entries))
