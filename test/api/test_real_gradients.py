"""The gradients of real networks agree with PyTorch's."""

import lamina
import numpy as np
import pytest
from models import MODELS, VARIANTS, network_of, tokens

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

torch = pytest.importorskip("torch")


class Loss(torch.nn.Module):
    """The first output's squared distance from a target, and then the result of each ReLU."""

    def __init__(self, network, names):
        super().__init__()
        self.network, self.names, self.activations = network, names, []
        self.relus = [x for x in network.modules() if isinstance(x, torch.nn.ReLU)]
        for relu in self.relus:
            relu.register_forward_hook(lambda _, x, y: self.activations.append(y))
        self.train(network.training)

    def forward(self, target, *inputs):
        self.activations.clear()
        output = self.network(**dict(zip(self.names, inputs, strict=True)))[0]
        return (output - target).square().mean(), *self.activations

    def follow(self, activations):
        """Has each ReLU and max pool decide as it did for these results.

        Of twenty million units, a few lie within rounding of a kink. Either side is right, but one
        such unit moves a gradient by more than any tolerance.
        """
        remaining, latest = iter(map(torch.from_numpy, activations)), None

        def rectify(_, inputs, own):
            nonlocal latest
            latest = next(remaining)
            assert ((own > 0) != (latest > 0)).float().mean() < 1e-4
            return inputs[0] * (latest > 0)

        def pick(pool, inputs, own):
            geometry = pool.kernel_size, pool.stride, pool.padding
            _, places = torch.nn.functional.max_pool2d(latest, *geometry, return_indices=True)
            return inputs[0].flatten(2).gather(2, places.flatten(2)).view_as(own)

        for relu in self.relus:
            relu.register_forward_hook(rectify)
        for pool in self.network.modules():
            if isinstance(pool, torch.nn.MaxPool2d):
                pool.register_forward_hook(pick)


def worst_error(network, feeds, output_shape, path, dtype=np.float32):
    """As a share of each gradient's largest entry, among the gradients that are not noise."""
    target = np.random.default_rng(1).standard_normal(output_shape, dtype)
    loss, feeds = Loss(network, list(feeds)), {"target": target, **feeds}
    inputs = tuple(map(torch.from_numpy, feeds.values()))
    # Folding would merge weights, and take their names.
    how = {"do_constant_folding": False, "training": torch.onnx.TrainingMode.PRESERVE}
    torch.onnx.export(loss, inputs, path, input_names=list(feeds), dynamo=False, **how)
    weights = {name: x for name, x in loss.named_parameters() if "pooler" not in name}
    results = lamina.compile(lamina.grad(path, list(weights))).run(feeds)
    if dtype == np.float32:
        loss.follow(results[1 : -len(weights)])
    expected = [x.numpy() for x in torch.autograd.grad(loss(*inputs)[0], list(weights.values()))]
    largest = max(np.abs(x).max() for x in expected)
    errors = [
        np.abs(got - wanted).max() / size
        for got, wanted in zip(results[-len(weights) :], expected, strict=True)
        if (size := np.abs(wanted).max()) > 1e-6 * largest
    ]
    assert len(errors) > 0.9 * len(expected)
    print(f"{len(errors)} of {len(expected)} gradients, worst error {max(errors):.1e}")
    return max(errors)


def test_minilm(tmp_path):
    network = network_of(MODELS["minilm"])
    assert worst_error(network, tokens(8, 64), (8, 64, 384), tmp_path / "model.onnx") < 1e-3


@pytest.mark.parametrize(("dtype", "batch"), [(np.float32, 8), (np.float64, 2)])
@pytest.mark.parametrize("training", [False, True], ids=["frozen-norms", "batch-statistics"])
def test_resnet_18(training, dtype, batch, tmp_path):
    """In float64 no unit lies within rounding of a kink, so PyTorch decides for itself."""
    network = network_of(VARIANTS["resnet-18-small"]).train(training)
    with torch.no_grad():
        for weight in network.parameters():
            if weight.ndim == 1:  # The exporter would store equal ones once.
                weight += 0.1 * torch.randn_like(weight)
    network = network.to(getattr(torch, dtype.__name__))
    feeds = {"pixel_values": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), dtype)}
    assert worst_error(network, feeds, (batch, 1000), tmp_path / "model.onnx", dtype) < 1e-3
