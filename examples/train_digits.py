"""Trains a small convolutional network on scikit-learn's handwritten digits.

pip install scikit-learn
python examples/train_digits.py
mpiexec -n 2 python examples/train_digits.py --mpi
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import lamina
import numpy as np
import onnx
from rich.progress import Progress, TextColumn
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

BATCH = 32
OPTIMIZER = {"optimizer": "Adam", "learning_rate": 3e-3}
NETWORK = """
<ir_version: 10, opset_import: ["" : 20]>
digits (float[batch, 1, 8, 8] image) => (float[batch, 10] logits) {
    first = Conv <pads = [1, 1, 1, 1]> (image, conv1, bias1)
    edges = Relu (first)
    second = Conv <pads = [1, 1, 1, 1]> (edges, conv2)
    normal = BatchNormalization (second, scale, shift, mean, variance)
    strokes = Relu (normal)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (strokes)
    flat = Flatten (pooled)
    kept = Dropout (flat, ratio)
    logits = Gemm <transB = 1> (kept, head, head_bias)
}
"""


def network(dropout: float = 0.25) -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    shapes = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "head": (10, 512)}
    weights = {name: rng.normal(0, np.prod(x[1:]) ** -0.5, x) for name, x in shapes.items()}
    weights |= {"bias1": np.zeros(16), "head_bias": np.zeros(10), "ratio": np.array(dropout)}
    weights |= {"shift": np.zeros(32), "scale": np.ones(32)}
    weights |= {"mean": np.zeros(32), "variance": np.ones(32)}
    model = onnx.parser.parse_model(NETWORK)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(value), name))
    return model


def digits() -> list[np.ndarray]:
    """The images to train on and those held out, and then the labels of each."""
    data = load_digits()
    return train_test_split(data.images[:, None] / 16, data.target, test_size=0.2, random_state=0)


def batch_at(step: int, count: int) -> np.ndarray:
    """It depends on the step alone, so that a resumed run sees the same images."""
    epoch, number = divmod(step, count // BATCH)
    return np.random.default_rng(epoch).permutation(count)[number * BATCH :][:BATCH]


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--checkpoint", type=Path, help="resumes from this file, and writes it")
    parser.add_argument("--mpi", action="store_true", help="shares each batch among the ranks")
    arguments = parser.parse_args(argv)
    rank, ranks = 0, 1
    if arguments.mpi:
        from mpi4py.MPI import COMM_WORLD

        rank, ranks = COMM_WORLD.rank, COMM_WORLD.size

    images, held_out, labels, answers = digits()
    trainer = lamina.Trainer(
        network(), OPTIMIZER, "cross_entropy", device=arguments.device, add_allreduce=arguments.mpi
    )
    if arguments.checkpoint and arguments.checkpoint.exists():
        trainer.load_checkpoint(arguments.checkpoint)
    columns = *Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.4f}")
    with Progress(*columns, disable=rank > 0) as progress:
        bar = progress.add_task("Training", total=arguments.steps, loss=np.nan)
        for step in range(trainer.steps, arguments.steps):
            rows = batch_at(step, len(images))[rank::ranks]
            loss = trainer.step({"image": images[rows], "target": labels[rows]})
            progress.update(bar, completed=step + 1, loss=loss)
    accuracy = float(np.mean(trainer.model()(held_out).argmax(1) == answers))
    if rank == 0:
        print(f"{accuracy:.1%} of {len(answers)} held-out images are read correctly")
        if arguments.checkpoint:
            trainer.save_checkpoint(arguments.checkpoint)
    return accuracy


if __name__ == "__main__":
    main()
