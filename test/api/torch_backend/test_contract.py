"""What PyTorch expects of any back end: layouts, aliases, writes, sizes and seeds."""

import pytest
from torch_backend_checks import assert_same, compilations, compiled
from torch_modules import Classifier, classifier_inputs, torch

__all__ = ["compilations"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
F = torch.nn.functional


def test_results_have_the_traced_layouts():
    def function(x, image):
        y = x.t() + 1
        spaced = torch.empty_strided((3, 2), (7, 2)).copy_(x.t())
        return y, y[1:, 1], (x * 2)[None].expand(4, 2, 3), spaced, image.relu(), x[:0] * 3

    image = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert_same(compiled(function), function, torch.randn(2, 3), image)


def test_inputs_of_any_layout():
    def function(*xs):
        return [x.sin() for x in xs], xs[0].as_strided((2, 2), (1, 2)) + 0

    x = torch.randn(6, 4)
    inputs = x.t(), x[1::2, 1:], x[0].expand(3, 4), x[2, 3], x.bfloat16().t(), x._neg_view()
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs))


def test_unaligned_weights_are_read_in_place(monkeypatch):
    """A safetensors file whose header has an odd length is mapped like this."""
    weight = torch.frombuffer(bytearray(1 + 4 * 37 * 29), dtype=torch.float32, offset=1)
    weight = weight.normal_().view(37, 29)
    monkeypatch.setattr("lamina.runtime.signature.convert_input", None)
    x, rows = torch.randn(5, 29), torch.tensor([3, 36])
    ours = compiled(function := lambda x, w: (x @ w.t(), w[rows].exp(), w[:, ::3].sum(0)))
    torch.testing.assert_close(ours(x, weight), function(x, weight))


def test_inputs_stay_resizable():
    compiled(torch.sin)(x := torch.ones(3))
    assert x.resize_(1000).shape == (1000,)


def test_views_share_memory_and_copies_do_not():
    x = torch.randn(2, 3)
    y, row, twin, copy, own = compiled(lambda x: (y := x + 1, y[1], x + 1, x.clone(), x[0]))(x)
    row.zero_()
    copy.zero_()
    assert not y[1].any() and torch.equal(twin, x + 1) and own.data_ptr() == x.data_ptr()
    assert not y._is_view() and y.resize_(50).shape == (50,)


def test_results_outlive_later_calls():
    x = torch.randn(300, 300, requires_grad=True)
    ours = compiled(lambda x: (x * x).sin())
    kept = [torch.autograd.grad(y.sum(), x)[0] for y in [ours(x * n) for n in range(4)]]
    for n, gradient in enumerate(kept):
        torch.testing.assert_close(gradient, torch.autograd.grad(((x * n) ** 2).sin().sum(), x)[0])


def test_writes_to_overlapping_inputs():
    seen = []
    for function in (compiled(f := lambda x, y: x.mul_(3) - y, fallback=True), f):
        seen.append((function((base := torch.arange(8.0))[:4], base[2:6]), base))
    torch.testing.assert_close(*seen)


def test_writes_to_parts():
    def function(x, y):
        x[1, ::2] = y[:2]
        x[-1] += 1
        return x.t().mul_(2).sum(0)

    assert_same(compiled(function), function, torch.randn(3, 4), torch.randn(5))


def test_changing_sizes_compile_once_more(compilations):
    ours = compiled(module := Classifier())
    for batch, length in [(2, 4), (3, 5), (7, 2), (4, 9)]:
        assert_same(ours, module, *classifier_inputs(batch, length))
    assert len(compilations) == 2


def test_views_and_numbers_at_new_sizes(compilations):
    def function(x):
        half = x.shape[1] // 2
        y = x.t() / x.shape[1] ** 0.5
        return x[:, half:], y, y[half:], y[-half:] * half, x.reshape(-1)[3:] + 1, half

    ours = compiled(function, dynamic=True)
    for length in (6, 9, 14):
        assert_same(ours, function, torch.randn(3, length))
    assert len(compilations) == 1


def test_graph_breaks_and_numbers_as_arguments():
    def function(x, total, start, scale, shift):
        total.add_(x[start:].sum(0) * scale + shift)
        y = x.exp() if x.sum() > -1e9 else x
        return y.t(), x.shape[0] + start, x[0]

    ours = compiled(function, dynamic=True, fallback=True)
    for rows, *numbers in [(9, 2, 0.5, 4), (11, 3, 0.25, -7), (12, -5, 2.0, 0)]:
        assert_same(ours, function, torch.randn(rows, 3), torch.ones(3), *numbers)


def test_other_types_and_constants():
    def function(x, mask, wide):
        kept = torch.where(mask, x + x, x)
        return (
            kept,
            mask + mask,
            mask.sum(0) * torch.tensor([1, 2, 3, 4, 5]),
            wide * 0.1 - wide / 10,
        )

    inputs = torch.randn(5, 3).bfloat16().t(), torch.rand(3, 5) > 0.5, torch.ones(3).double() * 1e9
    assert_same(compiled(function), function, *inputs)


@pytest.mark.parametrize("dynamic", [False, True])
def test_random_numbers_are_eagers_and_split_nothing(compilations, dynamic):
    def function(x):
        y = F.dropout(x.exp(), 0.3) + torch.rand(x.shape)
        return y * torch.randn_like(y.t()).t(), F.dropout2d(y[None, :, :, None]), F.dropout(y, 1.0)

    assert_same(compiled(function, dynamic), function, torch.randn(6, 7))
    assert len(compilations) == 1


def test_an_index_out_of_range_is_an_error():
    ours = compiled(F.embedding)
    for index in (-1, 5):
        with pytest.raises(Exception, match="out of range"):
            ours(torch.tensor([0, index]), torch.ones(5, 3))
