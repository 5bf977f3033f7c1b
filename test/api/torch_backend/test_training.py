import copy

import pytest
from torch_backend_checks import assert_same, assert_same_gradients, compilations, compiled
from torch_modules import nn, torch

__all__ = ["compilations"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def test_an_ordinary_loop_follows_eager(compilations):
    module = nn.Sequential(
        nn.Conv2d(3, 5, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(5),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(60, 4),
    ).double()
    twin = copy.deepcopy(module)
    for network, forward in [(module, compiled(module)), (twin, twin)]:
        torch.manual_seed(2)
        optimizer = torch.optim.Adam(network.parameters(), 0.01)
        for _ in range(3):
            optimizer.zero_grad()
            loss = forward(torch.randn(4, 3, 6, 7).double()).square().mean()
            loss.backward()
            optimizer.step()
    torch.testing.assert_close(module.state_dict(), twin.state_dict())
    assert len(compilations) == 2


def test_grad_mode_and_requires_grad():
    def function(x, y):
        with torch.no_grad():
            scale = x.exp()
        return x * scale * x.detach(), y + 1

    ours, x, y = compiled(function), torch.randn(3, requires_grad=True), torch.ones(3)
    assert [z.requires_grad for z in ours(x, y)] == [True, False]
    torch.testing.assert_close(
        *(torch.autograd.grad(f(x, y)[0].sum(), x) for f in (ours, function))
    )
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not ours(x, y)[0].requires_grad


def test_a_graph_can_be_retained():
    x = torch.randn(3, 3, requires_grad=True)
    y = compiled(lambda x: (x @ x).sin().sum())(x)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, retain_graph=True) for _ in range(2)))


def test_checkpointed_dropout():
    module = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Tanh())

    def function(x):
        return torch.utils.checkpoint.checkpoint(module, x, use_reentrant=False)

    assert_same_gradients(compiled(function), function, torch.randn(3, 4))


def test_the_padding_row_has_no_gradient():
    module = nn.Embedding(7, 3, padding_idx=2)
    assert_same_gradients(compiled(module), module, torch.tensor([[2, 5, 5], [0, 2, 6]]))


def test_a_transposed_convolution_with_more_output_padding_than_stride():
    module = nn.ConvTranspose1d(2, 3, 3, stride=2, padding=1, output_padding=2, dilation=3)
    assert_same_gradients(compiled(module), module, torch.randn(2, 2, 5))


@pytest.mark.slow
def test_a_transformer_layer():
    module = nn.TransformerEncoderLayer(12, 3, 20, activation="gelu", batch_first=True).double()
    x = torch.randn(2, 5, 12).double()
    assert_same_gradients(compiled(module), module, x)
    assert_same(compiled(module.eval()), module, x)


@pytest.mark.slow
def test_training_at_changing_sizes(compilations):
    layers = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Conv2d(4, 2, 2)
    ours = compiled(module := nn.Sequential(*layers).double(), dynamic=True)
    for shape in [(2, 3, 8, 10), (5, 3, 11, 7)]:
        assert_same_gradients(ours, module, torch.randn(shape).double())
    assert len(compilations) == 2
