"""Runs a project on inputs of ones, prints the start of each output, and times it."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from .model import Model, ModelError, dtype_of

_SHOWN = 10


def main(folder: Path) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5, help="How many calls to time")
    parser.add_argument("sizes", nargs="*", metavar="DIMENSION=SIZE", help="1 by default")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be 1 or more")
    try:
        model = Model(folder)
        dimensions = dict.fromkeys(model.manifest["dimensions"], 1)
        for word in arguments.sizes:
            name, _, size = word.partition("=")
            if name not in dimensions or not size.isdecimal():
                parser.error(f"cannot use '{word}': the symbolic dimensions are {list(dimensions)}")
            dimensions[name] = int(size)
        _run(model, dimensions, arguments.steps)
    except (ImportError, ModelError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _run(model: Model, dimensions: dict[str, int], steps: int) -> None:
    manifest, times = model.manifest, list[float]()
    inputs = (tensor for tensor in manifest["inputs"] if "default" not in tensor)
    feeds = {x["name"]: np.ones(model.shape(x, dimensions), dtype_of(x)) for x in inputs}
    outputs = None
    if manifest["caller_allocates_outputs"]:
        outputs = [np.empty(model.shape(x, dimensions), dtype_of(x)) for x in manifest["outputs"]]
    for tensor, array in zip(manifest["outputs"], model.run(feeds, outputs), strict=True):
        values = "".join(f" {float(x):.9g}" for x in array.flat[:_SHOWN])
        print(f"{tensor['name']}: {array.dtype}{list(array.shape)}")
        print(f" {values}{' ...' * (array.size > _SHOWN)}")
    for _ in range(steps):
        start = time.perf_counter()
        model.run(feeds, outputs)
        times.append((time.perf_counter() - start) * 1e3)
    print(f"Summary: [min, max, mean] = [{min(times):f}, {max(times):f}, {np.mean(times):f}] ms")
