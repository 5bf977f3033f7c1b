"""Gives sizes to the symbolic dimensions of a graph that is already IR."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from ...core.index import free_names, substitute
from ...dialects.common.syntax import IndexAttr, IndicesAttr
from ...dialects.common.types import decode_type, is_tensor, tensor_type
from ...dialects.entry import GUARDS, add_guards, function_signature, guards_of, main_function
from ...errors import InputError, OptionError, did_you_mean
from ..pass_manager import is_plain_graph


def bind_dimensions(module: ModuleOp, dims: Mapping[str, int]) -> None:
    if not is_plain_graph(module):
        raise OptionError("params must be given before the stage 'fuse', which this module is past")
    main = main_function(module)
    inputs = function_signature(main).inputs
    names = sorted(free_names(*(extent for spec in inputs for extent in spec.extents)))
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

    for op in main.walk():
        op.properties.update({name: _bind(value, dims) for name, value in op.properties.items()})
        arguments = [arg for region in op.regions for block in region.blocks for arg in block.args]
        for value in filter(is_tensor, (*op.results, *arguments)):
            shape, dtype = decode_type(value.type)
            bound = tensor_type([substitute(extent, dims) for extent in shape], dtype)
            Rewriter.replace_value_with_new_type(value, bound)
    main.update_function_type()


def _bind(attribute: Attribute, dims: Mapping[str, int]) -> Attribute:
    if isinstance(attribute, IndexAttr):
        return IndexAttr(substitute(attribute.data, dims))
    if isinstance(attribute, IndicesAttr):
        return IndicesAttr(tuple(substitute(index, dims) for index in attribute.data))
    return attribute
