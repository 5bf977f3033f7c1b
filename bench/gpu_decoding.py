"""Times a random Q4_0 decoder on an NVIDIA GPU, beside a device copy of the bytes that it reads.

A token must read each weight once, and the filled part of the cache. Its time is the host's, from
the token's number to its logits.
"""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import lamina
import numpy as np
from console import print_header, print_row
from engines import median_seconds
from gguf_files import RANDOM, write_random
from gpu import device_copy, real_gpu
from lamina.core.accuracy import relative_error

CONFIG = RANDOM["random-7B"] | {"intermediate_size": 14336, "num_key_value_heads": 8}
"""The layers of Llama 3 8B."""
CONTEXTS = (128, 3072)
TOKENS = 64
HEADER = ["Context", "Prompt, tokens/s", "Tokens/s", "Read, GB/s", "Speed vs a device copy"]


def timed(model: lamina.Model, ids: np.ndarray) -> float:
    start = perf_counter()
    model(ids)
    return perf_counter() - start


def rows(
    model: lamina.Model, path: Path, config: Mapping[str, Any], contexts: Sequence[int], tokens: int
) -> Iterator[list[str]]:
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    weights = path.stat().st_size - vocabulary * width * 18 // 32  # One embedding is read.
    shared = width * config["num_key_value_heads"] // config["num_attention_heads"]
    for context in contexts:
        ids = np.random.default_rng(0).integers(0, vocabulary, (1, context + tokens))
        prompts = []
        for _ in range(3):  # The first two schedule the launches, and build their graphs.
            model.reset()
            prompts.append(timed(model, ids[:, :context]))
        steps = [timed(model, ids[:, n : n + 1]) for n in range(context, context + tokens)]
        moved = weights + 8 * shared * config["num_hidden_layers"] * (context + tokens // 2)
        ours, theirs = median(steps), median_seconds(device_copy(moved), 0.1)
        speeds = context / prompts[-1], 1 / ours, moved / ours / 1e9
        yield [str(context), *(f"{x:.4g}" for x in speeds), f"{theirs / ours:.2f}"]


def error_against_the_cpu(model: lamina.Model, path: Path) -> float:
    reference = lamina.compile(path, kv_cache=4)
    model.reset()
    return max(relative_error(model(ids), reference(ids)) for ids in ([[1, 2, 3]], [[4]]))


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=CONFIG["num_hidden_layers"])
    config = CONFIG | {"num_hidden_layers": parser.parse_args(argv).layers}
    print(f"{real_gpu(parser)}, {config['num_hidden_layers']} layers\n")
    with TemporaryDirectory() as folder:
        write_random(path := Path(folder, "random.gguf"), config)
        model = lamina.compile(path, device="cuda")
        print_header(HEADER)
        for row in rows(model, path, config, CONTEXTS, TOKENS):
            print_row(row)
        print(f"\nError against the CPU: {error_against_the_cpu(model, path):.0e}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
