"""The forward and backward passes that ``torch_compile.py`` times."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from models import MODELS, Benchmark, Feeds, network_of, tokens

_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", lambda: tokens(1, 64)

NETWORKS = {name: MODELS[name] for name in ("resnet-50", "bert-base", "vit-base", "distilgpt2")}
NETWORKS["smollm2"] = Benchmark(*_SMOLLM2, config={"use_cache": False, "dtype": "float32"})
OTHERS = {
    "mobilenet-v2": MODELS["mobilenet-v2"],
    "minilm": MODELS["minilm"],
    "distilbert": replace(MODELS["bert-base"], repository="distilbert/distilbert-base-uncased"),
}
"""They run only when they are named."""


def reshaped(feeds: Feeds) -> Feeds:
    """A larger batch of images, or shorter texts."""
    return {
        name: np.concatenate([x, x]) if x.ndim == 4 else np.ascontiguousarray(x[:, :-9])
        for name, x in feeds.items()
    }


def torch_pass(
    name: str, backend: str, threads: int, trains: bool
) -> Callable[[Feeds], list[np.ndarray]]:
    """Training has dropout and batch statistics, and drops the gradients as ``zero_grad`` does."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(os.environ["LAMINA_CACHE_DIR"]) / "inductor")
    import torch

    if threads:
        torch.set_num_threads(threads)
    network = network_of((NETWORKS | OTHERS)[name]).train(trains)

    def run(feeds: Feeds) -> list[np.ndarray]:
        nonlocal forward
        if forward is None:  # Within the first call, so that the compiler's imports count.
            forward = torch.compile(network, backend=backend)
        with torch.set_grad_enabled(trains):
            result = forward(**{key: torch.from_numpy(x) for key, x in feeds.items()})[0]
        if trains:
            network.zero_grad()
            result.backward(result.detach())
        return [result.detach().numpy()]

    forward = network if backend == "eager" else None
    return run
