import runpy
from pathlib import Path
from types import SimpleNamespace

import lamina
import numpy as np
import pytest
from onnx.numpy_helper import from_array, to_array

SCRIPT = Path(__file__).parents[2] / "examples" / "train_digits.py"


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def first_batches(example, count, dtype=np.float32):
    images, _, labels, _ = example.digits()
    rows = (example.batch_at(step, len(images)) for step in range(count))
    return [{"image": dtype(images[x]), "target": labels[x]} for x in rows]


@pytest.mark.slow
def test_it_reads_97_percent_whether_or_not_it_is_interrupted(example, tmp_path):
    steady, resumed = tmp_path / "steady.npz", tmp_path / "resumed.npz"
    assert example.main(["--checkpoint", str(steady)]) >= 0.97
    example.main(["--checkpoint", str(resumed), "--steps", "70"])
    example.main(["--checkpoint", str(resumed)])
    assert resumed.read_bytes() == steady.read_bytes()


@pytest.mark.slow
def test_a_gpu_takes_the_same_first_steps(example, gpu):
    losses = []
    for device in ("cpu", "cuda"):
        net = example.network()
        trainer = lamina.Trainer(net, example.OPTIMIZER, "cross_entropy", device=device)
        losses.append(list(map(trainer.step, first_batches(example, 3))))
    np.testing.assert_allclose(*losses, rtol=1e-4)


# Rounding that tips one ReLU or pool sets two runs apart, so float64 is the sharper check.
@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-7)])
def test_the_first_20_losses_follow_pytorch(example, dtype, tolerance):
    torch = pytest.importorskip("torch")
    functions = torch.nn.functional
    net = example.network(dropout=0)
    for tensor in net.graph.initializer:
        tensor.CopyFrom(from_array(to_array(tensor).astype(dtype), tensor.name))
    for value in (*net.graph.input, *net.graph.output):
        value.type.tensor_type.elem_type = net.graph.initializer[0].data_type
    trainer = lamina.Trainer(net, example.OPTIMIZER, "cross_entropy")
    weights = {name: torch.tensor(x, requires_grad=True) for name, x in trainer.weights.items()}
    w = SimpleNamespace(**weights)
    optimizer = torch.optim.Adam(weights.values(), example.OPTIMIZER["learning_rate"])

    def step(batch):
        x = functions.conv2d(torch.tensor(batch["image"]), w.conv1, w.bias1, padding=1).relu()
        x = functions.conv2d(x, w.conv2, padding=1)
        x = functions.batch_norm(x, None, None, w.scale, w.shift, training=True).relu()
        logits = functions.linear(functions.max_pool2d(x, 2).flatten(1), w.head, w.head_bias)
        loss = functions.cross_entropy(logits, torch.tensor(batch["target"]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    batches = first_batches(example, 20, dtype)
    ours, theirs = np.array([[trainer.step(batch), step(batch)] for batch in batches]).T
    print(f"largest relative difference: {np.abs(ours / theirs - 1).max():.1e}")
    np.testing.assert_allclose(ours, theirs, rtol=tolerance)
