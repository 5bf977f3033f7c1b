"""ONNX files that others published, which the benchmark takes unedited."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from models import Feeds, tokens


@dataclass(frozen=True)
class Published:
    repository: str
    file: str
    feeds: Callable[[], Feeds]

    def download(self) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.repository, self.file))


def sentences(batch: int, length: int) -> Feeds:
    return tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


PUBLISHED = {
    f"{name}-{batch}x{length}": Published(
        "Xenova/all-MiniLM-L6-v2", file, partial(sentences, batch, length)
    )
    for name, file in [("minilm", "onnx/model.onnx"), ("minilm-int8", "onnx/model_quantized.onnx")]
    for batch, length in [(1, 8), (4, 64), (16, 128)]
}
"""Dimensions stay open, so every size of a file runs the same compiled model."""
