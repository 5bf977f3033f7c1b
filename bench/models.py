"""The benchmark's models: how each is exported to ONNX, and the inputs it is timed on."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, np.ndarray]


def image(side: int = 224, batch: int = 1) -> Feeds:
    pixels = np.random.default_rng(0).standard_normal((batch, 3, side, side), np.float32)
    return {"pixel_values": pixels}


def tokens(batch: int, length: int) -> Feeds:
    """Random token ids, with the last fifth of each sequence masked out."""
    mask = np.ones((batch, length), np.int64)
    mask[:, length - length // 5 :] = 0
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": mask}


@dataclass(frozen=True)
class Benchmark:
    """A Hugging Face model, and how to export and feed it."""

    repository: str
    auto_class: str
    feeds: Callable[[], Feeds]
    symbolic_dimensions: bool = False
    legacy_exporter: bool = False
    config: dict[str, Any] = field(default_factory=dict)
    pretrained: bool = True
    """Otherwise ``repository`` is a model type, whose weights are random."""


_RESNET = "microsoft/resnet-50", "AutoModelForImageClassification", image
_BERT = "google-bert/bert-base-uncased", "AutoModel", lambda: tokens(1, 128)

MODELS = {
    "resnet-50": Benchmark(*_RESNET),
    "mobilenet-v2": Benchmark(
        "mobilenet_v2",
        "AutoModelForImageClassification",
        image,
        config={"num_labels": 1000, "tf_padding": False},
        pretrained=False,
    ),
    "bert-base": Benchmark(*_BERT),
    "bert-base-open": Benchmark(*_BERT, symbolic_dimensions=True),
    "minilm": Benchmark(
        "sentence-transformers/all-MiniLM-L6-v2", "AutoModel", lambda: tokens(8, 64)
    ),
    "distilgpt2": Benchmark(
        "distilbert/distilgpt2",
        "AutoModelForCausalLM",
        lambda: tokens(1, 64),
        config={"use_cache": False},
    ),
    "vit-base": Benchmark("google/vit-base-patch16-224", "AutoModelForImageClassification", image),
}

VARIANTS = {
    "resnet-50-legacy": Benchmark(*_RESNET, legacy_exporter=True),
    "bert-base-legacy": Benchmark(*_BERT, legacy_exporter=True),
    "bert-base-open-legacy": Benchmark(*_BERT, symbolic_dimensions=True, legacy_exporter=True),
    "bert-2-layers": Benchmark(*_BERT, symbolic_dimensions=True, config={"num_hidden_layers": 2}),
    "minilm-short": replace(MODELS["minilm"], feeds=lambda: tokens(1, 32)),
    "regnet-x": Benchmark(
        "regnet",
        "AutoModelForImageClassification",
        image,
        config={
            "layer_type": "x",
            "groups_width": 8,
            "depths": [1, 1, 4, 7],
            "hidden_sizes": [24, 56, 152, 368],
            "num_labels": 1000,
        },
        pretrained=False,
    ),
    "resnet-18-small": Benchmark(
        "resnet",
        "AutoModelForImageClassification",
        lambda: image(64),
        config={
            "layer_type": "basic",
            "depths": [2, 2, 2, 2],
            "hidden_sizes": [64, 128, 256, 512],
            "num_labels": 1000,
        },
        pretrained=False,
    ),
}
"""Other exports and sizes, which run only when they are named."""


def model_path(name: str) -> Path:
    folder = os.environ.get("LAMINA_BENCH_DIR", Path.home() / ".cache" / "lamina-bench")
    return Path(folder) / name / "model.onnx"


def network_of(benchmark: Benchmark) -> Any:
    import torch
    import transformers

    auto_class = getattr(transformers, benchmark.auto_class)
    if benchmark.pretrained:
        return auto_class.from_pretrained(benchmark.repository, **benchmark.config).eval()
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(benchmark.repository, **benchmark.config)
    network = auto_class.from_config(config).train()
    # Batch norms take one batch's statistics, or activations would fade to denormals.
    if norms := [x for x in network.modules() if isinstance(x, torch.nn.BatchNorm2d)]:
        for module in norms:
            module.momentum = 1.0
        with torch.no_grad():
            network(*(torch.randn(8, *array.shape[1:]) for array in benchmark.feeds().values()))
    return network.eval()


def export(name: str) -> Path:
    """Downloads and exports the model, unless an earlier run did."""
    return export_once(name, lambda path: write_onnx((MODELS | VARIANTS)[name], path))


def export_once(name: str, write: Callable[[Path], None]) -> Path:
    if not (path := model_path(name)).exists():
        partial = path.parent.with_name(f"{name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        write(partial / path.name)
        partial.rename(path.parent)
    return path


def write_onnx(benchmark: Benchmark, path: Path) -> None:
    import torch

    network, feeds = network_of(benchmark), benchmark.feeds()

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return self.network(**dict(zip(feeds, inputs, strict=True))).to_tuple()

    example = tuple(torch.from_numpy(array) for array in feeds.values())
    options: dict[str, Any] = {"dynamo": not benchmark.legacy_exporter}
    if benchmark.legacy_exporter:
        options["opset_version"] = 14
    if benchmark.symbolic_dimensions:
        # The exporter would take a batch of one for a constant.
        example = tuple(torch.cat([tensor, tensor]) for tensor in example)
        axes = {0: "batch", 1: "length"}
        if benchmark.legacy_exporter:
            options["dynamic_axes"] = dict.fromkeys(feeds, axes)
        else:
            options["dynamic_shapes"] = (tuple(axes for _ in feeds),)
    # The legacy exporter is deprecated, but many published files came from it.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(Positional().eval(), example, path, input_names=list(feeds), **options)
