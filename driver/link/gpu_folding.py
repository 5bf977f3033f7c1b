"""Evaluates the initialisers of weights on the GPU that ``const_folding_backend`` names."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ...dialects import nn
from ...dialects.entry import make_main
from ...dialects.nn.regions import yielded
from ...runtime.settings import RunSettings
from ..compiler import Compiler
from .weights import interpret_block


def fold_on_gpu(compiler: Compiler, device: str, block: Block) -> np.ndarray:
    """Compiles the block as a model with no inputs. Equal layers meet in the kernel cache."""
    if any(isinstance(op, nn.PackLevelsOp) for op in block.ops):  # No kernel does that.
        return interpret_block(block)
    (value,), end, region = yielded(block), block.last_op, block.parent
    assert end is not None and region is not None
    block.erase_op(end)
    module = ModuleOp([make_main(region.detach_block(block), [], [("value", value)])])
    compiler.lower(module, "plan", default_device=device, const_folding_backend="")
    model = compiler.link(module, compiler.compile(module), RunSettings(exc_mode="no_sink"))
    return model._evaluate({})[0]
