"""Published models compile whole, forward and backward, and have eager's gradients."""

import pytest
from torch_backend_checks import compilations, compiled, gradients
from torch_modules import torch

__all__ = ["compilations"]
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


def errors(got, wanted):
    """Of each tensor, against its own size or, where it should be zero, against the others'."""
    floor = 1e-5 * max(x.norm() for x in wanted)
    return [float((x - y).norm() / (y.norm() + floor)) for x, y in zip(got, wanted, strict=True)]


@pytest.mark.parametrize("name", ["resnet-50", "bert-base", "vit-base", "distilgpt2", "smollm2"])
def test_gradients(name, compilations):
    """With dropout. ResNet runs in float64, or a ReLU here and there would decide otherwise."""
    from models import network_of
    from torch_passes import NETWORKS

    dtype, bound = (torch.float64, 1e-9) if name == "resnet-50" else (torch.float32, 2e-3)
    network = network_of(NETWORKS[name]).train().to(dtype)
    feeds = {key: torch.from_numpy(x) for key, x in NETWORKS[name].feeds().items()}
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in feeds.values()]

    def run(forward):
        results, found = gradients(
            lambda *xs: forward(**dict(zip(feeds, xs, strict=True))).to_tuple(),
            inputs,
            list(network.parameters()),
        )
        return [x.detach() for x in results], found

    for got, wanted in zip(run(compiled(network)), run(network), strict=True):
        print(name, worst := max(errors(got, wanted)))
        assert worst < bound
    assert len(compilations) == 2
