"""Every inference benchmark by its name, whichever file defines it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import generation
import graphs
import models
import numpy as np
import onnx
import quantized
from published import PUBLISHED

GROUPS = {
    "models": models.MODELS,
    "int8": quantized.ORIGINALS,
    "published": PUBLISHED,
    "generation": generation.GENERATORS,
    "fusion": graphs.FUSION,
    "sweep": graphs.SWEEP,
}
NETWORKS = models.MODELS | models.VARIANTS
GRAPHS = graphs.FUSION | graphs.SWEEP
NAMES = [*GROUPS, *NETWORKS, *quantized.ORIGINALS, *PUBLISHED, *generation.GENERATORS, *GRAPHS]


def members(names: Iterable[str]) -> list[str]:
    """With each group replaced by its benchmarks, and none of them twice."""
    return list(dict.fromkeys(x for name in names for x in GROUPS.get(name, [name])))


def prepare(name: str, folder: Path) -> Path:
    """Writes the inputs into ``folder``, and gives the model's file."""
    if name in NETWORKS:
        path, feeds = models.export(name), NETWORKS[name].feeds()
    elif name in quantized.ORIGINALS:
        path, feeds = quantized.export(name), NETWORKS[quantized.ORIGINALS[name]].feeds()
    elif name in PUBLISHED:
        path, feeds = PUBLISHED[name].download(), PUBLISHED[name].feeds()
    elif name in generation.GENERATORS:
        path, feeds = generation.prepare(name)
    else:
        path, model = folder / "model.onnx", GRAPHS[name]()
        onnx.save(model, path)
        feeds = graphs.feeds_of(model)
    np.savez(folder / "inputs.npz", **feeds)
    return path


def float_model(name: str) -> Path | None:
    """The one that a quantised model was made from."""
    return models.export(quantized.ORIGINALS[name]) if name in quantized.ORIGINALS else None


def new_tokens(name: str) -> int:
    return generation.NEW_TOKENS if name in generation.GENERATORS else 0
