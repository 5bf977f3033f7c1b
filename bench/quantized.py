"""The int8 models: some of the float32 ones, as ONNX Runtime's quantiser leaves them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import models
import numpy as np
import onnx

CALIBRATION_BATCHES = 4


def _loaded(name: str) -> onnx.ModelProto:
    model = onnx.load(models.export(name))
    del model.graph.value_info[:]  # The quantiser transposes weights, and leaves their old shapes.
    return model


def static(name: str, path: Path) -> None:
    """QDQ, with a scale for each channel. Unsigned activations are the peers' fastest form."""
    from onnxruntime import quantization

    rng, example = np.random.default_rng(1), models.MODELS[name].feeds()
    batches = (
        {key: rng.standard_normal(x.shape, x.dtype) for key, x in example.items()}
        for _ in range(CALIBRATION_BATCHES)
    )

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(batches, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        _loaded(name), path, Reader(), per_channel=True, activation_type=unsigned
    )


def dynamic(name: str, path: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(_loaded(name), path, per_channel=True)


QUANTIZERS: dict[str, Callable[[str, Path], None]] = {
    "resnet-50": static,
    "mobilenet-v2": static,
    "bert-base": dynamic,
    "minilm": dynamic,
}
ORIGINALS = {f"{name}-int8": name for name in QUANTIZERS}


def export(name: str) -> Path:
    return models.export_once(name, partial(QUANTIZERS[ORIGINALS[name]], ORIGINALS[name]))
