"""Runs every layer norm of a model, such as BERT, as a kernel written in Python."""

from typing import Any

import lamina
import numpy as np
from lamina.te import ops
from numpy.typing import NDArray

EPSILON = float(np.float32(1e-12))  # BERT's, as ONNX stores it.


@lamina.kernel
def normalise(x: NDArray, epsilon: float) -> NDArray:
    y = np.empty_like(x)
    rows, out = x.reshape(-1, x.shape[-1]), y.reshape(-1, x.shape[-1])
    for i in lamina.parallel(lamina.tiles(len(rows), 8)):
        centred = rows[i] - rows[i].mean(axis=1, keepdims=True)
        variance = (centred * centred).mean(axis=1, keepdims=True)
        out[i] = centred / np.sqrt(variance + epsilon)
    return y


rule = lamina.rule(
    lambda x: ops.layer_norm(x, epsilon=EPSILON),
    lambda x: normalise(x, EPSILON),
    name="my-layer-norm",
)


def register(registry: Any) -> None:
    registry.add_pass(rule)
