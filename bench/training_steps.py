"""The training steps that ``training.py`` times, for each engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from models import MODELS, VARIANTS, Benchmark, Feeds, export_once, image, network_of

Step = Callable[[Feeds], Sequence[np.ndarray]]
BATCH = 8


@dataclass(frozen=True)
class Task:
    """A classifier, trained by cross-entropy."""

    network: Benchmark
    optimizer: dict[str, Any]

    def feeds(self) -> Feeds:
        classes = self.network.config["num_labels"]
        return self.network.feeds() | {
            "target": np.random.default_rng(0).integers(0, classes, BATCH)
        }


TASKS = {
    "resnet-18": Task(
        replace(VARIANTS["resnet-18-small"], feeds=lambda: image(batch=BATCH)),
        {"optimizer": "SGD", "learning_rate": 1e-3, "momentum": 0.9},
    ),
    "minilm": Task(
        replace(
            MODELS["minilm"],
            auto_class="AutoModelForSequenceClassification",
            config={"num_labels": 2},
        ),
        {"optimizer": "AdamW", "learning_rate": 2e-5, "weight_decay": 0.01},
    ),
}


def training_network(name: str) -> Any:
    import torch

    torch.manual_seed(0)
    return network_of(TASKS[name].network).train()


def export(name: str) -> Path:
    def write(path: Path) -> None:
        import torch

        feeds = TASKS[name].network.feeds()
        inputs = {key: torch.from_numpy(array) for key, array in feeds.items()}
        torch.onnx.export(
            training_network(name),
            (),
            path,
            kwargs=inputs,
            input_names=list(inputs),
            dynamo=False,
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
        )

    return export_once(f"{name}-training", write)


def lamina_step(path: str, threads: int, task: str) -> Step:
    import lamina

    optimizer = TASKS[task].optimizer
    trainer = lamina.Trainer(path, optimizer, "cross_entropy", thread_num_per_node=threads)
    return lambda feeds: [np.array(trainer.step(feeds))]


def pytorch_step(path: str, threads: int, task: str) -> Step:
    """Eager, with the fused optimisers, which are its fastest."""
    import torch

    if threads:
        torch.set_num_threads(threads)
    network, settings = training_network(task), dict(TASKS[task].optimizer)
    kind, rate = getattr(torch.optim, settings.pop("optimizer")), settings.pop("learning_rate")
    optimizer = kind(network.parameters(), rate, fused=True, **settings)

    def step(feeds: Feeds) -> list[np.ndarray]:
        inputs = {name: torch.from_numpy(array) for name, array in feeds.items()}
        target = inputs.pop("target")
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(**inputs).logits, target)
        loss.backward()
        optimizer.step()
        return [loss.detach().numpy()]

    return step
