"""Evaluates the initialisers of weights on the GPU that ``const_folding_backend`` names."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ...dialects.entry import make_main
from ...dialects.nn.regions import yielded


def fold_on_gpu(block: Block, device: str) -> np.ndarray:
    """Compiles the block as a model with no inputs. Equal layers meet in the kernel cache."""
    from ...api.models import compile  # Which links, and so imports this module.

    (value,), end, region = yielded(block), block.last_op, block.parent
    assert end is not None and region is not None
    block.erase_op(end)
    module = ModuleOp([make_main(region.detach_block(block), [], [("value", value)])])
    model = compile(module, device=device, const_folding_backend="", exc_mode="no_sink")
    return model._evaluate({})[0]
