"""Makes values of a module its outputs too. An ONNX model's tensors are found by its importer."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue

from ...dialects.common.syntax import node_name
from ...dialects.common.types import is_tensor
from ...dialects.entry import NAME, STATE, attributes_of, main_function, set_signature
from ...dialects.nn.regions import yielded
from ...errors import OptionError, did_you_mean


def add_outputs(module: ModuleOp, names: Sequence[str]) -> None:
    """A name is that of a value, without its ``%``, or that of the node which it is the last of."""
    main = main_function(module)
    if len(main.body.blocks) > 1:
        raise OptionError("extra_outputs: the main function must have one block")
    block, (arguments, results) = main.body.block, attributes_of(main)
    tensors = [(op, x) for op in block.ops for x in op.results if is_tensor(x)]
    known: dict[str | None, SSAValue] = {node_name(op): x for op, x in tensors}
    known |= {x.name_hint: x for x in (*block.args, *(x for _, x in tensors))}
    values = list(yielded(block))
    for name in names:
        if name not in known:
            hint = did_you_mean(name, filter(None, known))
            raise OptionError(f"extra_outputs: the module has no tensor '{name}'{hint}")
        if all(entry[NAME] != StringAttr(name) for entry in results):
            place = sum(STATE not in entry for entry in results)  # States stay last.
            results.insert(place, {NAME: StringAttr(name)})
            values.insert(place, known[name])
    set_signature(main, arguments, results, values)
