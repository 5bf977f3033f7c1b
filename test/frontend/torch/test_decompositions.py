import pytest
from torch_backend_checks import assert_same, compilations, compiled
from torch_modules import nn, torch

__all__ = ["compilations"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
PADDING = torch.tensor([[False] * 3 + [True] * 2, [False] * 5])
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "masks"),
    [({}, (None, PADDING)), ({"norm_first": True, "activation": "gelu"}, (CAUSAL, PADDING))],
)
def test_the_fused_encoder_layer(settings, masks):
    module = nn.TransformerEncoderLayer(12, 2, 20, batch_first=True, **settings).eval()
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.3)
    assert_same(compiled(module), module, torch.randn(2, 5, 12), *masks)


def test_the_fused_multi_head_attention():
    weights = [torch.randn(shape) / 3 for shape in [(36, 12), (36,), (12, 12), (12,)]]

    def function(x):
        return torch._native_multi_head_attention(x, x, x, 12, 2, *weights, CAUSAL, mask_type=0)

    assert_same(compiled(function), function, torch.randn(2, 5, 12))


def test_an_optimizers_operators_on_lists():
    def function(*xs):
        sums = torch._foreach_addcmul(torch._foreach_add(xs, xs, alpha=3), xs, xs, [0.5, 2])
        torch._foreach_lerp_(sums, torch._foreach_maximum(xs, 0.1), 0.25)
        return torch._foreach_pow(0.9, sums), torch._foreach_norm(xs), torch._foreach_neg(xs)

    assert_same(compiled(function), function, torch.randn(3), torch.randn(2, 5))
