"""The fused attention operators. CUDA's have no kernel for the CPU, but trace on its tensors."""

import pytest
from torch_backend_checks import assert_same, assert_same_gradients, compilations, compiled
from torch_modules import nn, torch

__all__ = ["compilations"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
aten, attend = torch.ops.aten, nn.functional.scaled_dot_product_attention


def operands(queries=5, keys=7, heads=2):
    return torch.randn(2, 2, queries, 8), *torch.randn(2, 2, heads, keys, 8)


def test_shared_keys_and_a_causal_mask():
    def function(q, k, v):
        return attend(q, k, v, is_causal=True, enable_gqa=True)

    assert_same_gradients(compiled(function), function, *operands(heads=1))


@pytest.mark.parametrize("dropout", [0, 0.25])
def test_a_query_that_sees_nothing_gives_zeros(dropout):
    mask = torch.rand(5, 7) > 0.3
    mask[1] = False

    def function(q, k, v):
        return attend(q, k, v, mask, dropout, scale=0.3)

    assert_same_gradients(compiled(function), function, *operands())


def test_flash_attention_lines_up_the_last_query_and_key():
    mask = torch.ones(5, 7, dtype=torch.bool).tril(2)
    ours = compiled(lambda *qkv: aten._scaled_dot_product_flash_attention(*qkv, is_causal=True)[0])
    assert_same_gradients(ours, lambda *qkv: attend(*qkv, mask), *operands())


def test_efficient_attention_with_a_bias():
    ours = compiled(lambda *xs: aten._scaled_dot_product_efficient_attention(*xs, True)[0])
    assert_same_gradients(ours, attend, *operands(), torch.randn(2, 2, 5, 7))


def test_cudnn_attention():
    def ours(*qkv):
        return aten._scaled_dot_product_cudnn_attention(*qkv, None, True, 0, True, scale=0.2)[0]

    def eager(*qkv):
        return attend(*qkv, is_causal=True, scale=0.2)

    assert_same_gradients(compiled(ours), eager, *operands())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_inference_keeps_no_scores(compilations, device):
    (q, k, v), mask = operands(40, 64), torch.zeros(2, 1, 40, 64)
    mask[1, :, 3] = -torch.inf
    assert_same(compiled(attend, device=device), attend, q, k, v, mask)
    assert compilations[0].stats.launches == 2  # The first finds the queries that see nothing.
