"""How much arithmetic a model needs."""

from __future__ import annotations

import math
from pathlib import Path

import lamina
import numpy as np
from lamina.core.shapes import concrete
from lamina.dialects import nn
from lamina.dialects.common.types import shape_of
from lamina.dialects.entry import function_signature, main_function


def contraction_flops(model: Path, folder: Path) -> int:
    """The arithmetic of the model's matmuls and convolutions, done directly, outside any loop."""
    module = lamina.import_model(model)
    with np.load(folder / "inputs.npz") as feeds:
        signature = function_signature(main := main_function(module))
        symbols = signature.bind_symbols([feeds[x.name].shape for x in signature.inputs])
    total = 0
    for op in main.body.ops:
        if isinstance(op, nn.MatmulOp | nn.ConvOp):
            weight = shape_of(op.operands[1])
            depth = weight[-2:-1] if isinstance(op, nn.MatmulOp) else weight[:-1]
            total += 2 * math.prod(concrete((*op.shape, *depth), symbols))
    return total
