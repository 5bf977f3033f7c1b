"""What only exported programs need: control flow, measures, random and recurrent layers."""

import lamina
import numpy as np
import pytest
from sample_models import assert_close
from sampling import sampled
from torch_modules import assert_agrees, exported, nn, torch

control = torch._higher_order_ops


def counted(x):
    count = (x[:, 0] > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= x.shape[0])
    return x[:count], torch.ones(count) * x.max().item()


def at_offsets(x):
    y, place = x.clone(), (x[:2, 0] > 0).sum().item() - 2
    y[place] = 5
    return y, x[place], x[place:], x[:place]


def masked(x):
    y, mask = x.clone(), x[:, 0] > 0
    y[mask] = x[mask] * 2
    y[y < -1] = 0
    return y, x[x > 0], (x > 0).nonzero(), x.masked_select(x < 0), x[:, x[0] > 0]


def rows_by_number(x):
    def step(i, total):
        torch._check((number := i.item()) >= 0)
        return i + 1, total + x[number] * (number + 1)

    return control.while_loop(lambda i, _: i < 2, step, (torch.tensor(0), torch.zeros(3)))


CASES = {
    "cond": lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x + x.shape[0], (x,)),
    "cond on a size": lambda x: torch.cond(x.shape[0] > 4, torch.sin, torch.cos, (x,)),
    "cond on a shape": lambda x: torch.cond(
        x.sum() > 0, lambda x: x[x > 0], lambda x: x[0] * 2, (x,)
    ),
    "while": lambda x: control.while_loop(
        lambda i, x: i < 3, lambda i, x: (i + 1, x * (i + 2)), (0, x)
    ),
    "while with an index": rows_by_number,
    "scan": lambda x: control.scan(lambda c, row: (c + row, c * row), torch.ones(3), x),
    "map": lambda x: control.map(lambda row, y: row * y, x, x[0] + 1),
    "item": counted,
    "offsets": at_offsets,
    "masks": masked,
    "unique": lambda x: (
        *torch.unique(x.round(), return_inverse=True, return_counts=True),
        torch.unique(x > 0, dim=0),
        *torch.unique_consecutive(x.sign(), return_counts=True),
    ),
    "repeats": lambda x: (
        x.repeat_interleave((x[:, 0].abs() * 2).long(), 0),
        torch.bincount((x[:, 0].abs() * 2).long()),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_control_flow_and_measured_sizes(name):
    model = lamina.compile(exported(CASES[name], torch.ones(5, 3), open=[0]))
    torch.manual_seed(0)
    for x in (torch.randn(7, 3), torch.rand(2, 3), -torch.rand(4, 3)):
        with torch.no_grad():
            leaves = torch.utils._pytree.tree_leaves(CASES[name](x))
        assert_close(model.run({"inputs_0": x}), [np.asarray(y) for y in leaves])


def test_a_size_that_the_program_asserts_is_checked():
    def function(x):
        torch._check((count := x.item()) >= 0)
        torch._check(count < 4)
        return torch.ones(count)

    program = exported(function, torch.tensor(3))
    assert lamina.interpret(program, {"inputs_0": 2})[0].shape == (2,)
    with pytest.raises(lamina.InputError, match="the program asserts"):
        lamina.interpret(program, {"inputs_0": 4})


@pytest.mark.slow
def test_an_open_integer_argument():
    class Ones(nn.Module):
        def forward(self, x, n: int):
            return x.repeat(n) * n

    shapes = None, torch.export.Dim.DYNAMIC
    model = lamina.compile(torch.export.export(Ones(), (torch.ones(2), 3), dynamic_shapes=shapes))
    assert model(torch.ones(2), 4).tolist() == [4] * 8


LAYERS = {
    "projection": lambda: nn.LSTM(3, 5, proj_size=2, bias=False),
    "lstm": lambda: nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True),
    "gru": lambda: nn.GRU(3, 5, 2, dropout=0.5).eval(),
    "tanh": lambda: nn.RNN(3, 5, bidirectional=True),
    "relu": lambda: nn.RNN(3, 5, nonlinearity="relu", bias=False),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", sampled(list(LAYERS), 5))
def test_recurrent_layers_are_loops(name):
    module, shapes = LAYERS[name](), [{0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}]
    program = torch.export.export(module, (torch.ones(2, 4, 3),), dynamic_shapes=shapes)
    model = lamina.compile(program)
    shape = [n if isinstance(n, int) else 7 for n in model.inputs[0].shape]
    assert_agrees(model, module, torch.randn(shape))
    assert "nn.loop" in str(lamina.import_model(program))


def rotated(x):
    turns = torch.polar(torch.ones(3), torch.arange(3.0)) * torch.tensor([1j, 2, 1 - 1j])
    z = torch.view_as_complex(x.reshape(-1, 3, 2)) * turns
    return torch.view_as_real(z).flatten(1), (z / (z.conj() + 3) - torch.exp(1j * x[:, :3])).imag


def filtered(x):
    spectrum = torch.fft.rfft(x, 16, norm="ortho") * torch.fft.rfft(x[0], 16).conj()
    return (
        torch.fft.irfft(spectrum, 15),
        torch.fft.irfft2(torch.fft.rfft2(x)),
        torch.fft.ifft(x, dim=0),
    )


FORMULAS = {
    "filter": filtered,
    "rotation": rotated,
    "spectrogram": lambda x: torch.stft(
        x, 4, 2, window=torch.hann_window(4), return_complex=True
    ).abs(),
    "products": lambda x: ((z := torch.fft.fft2(x)) @ z.mH).sum(0).real + (z + 99).angle().mean(),
    "determinant": lambda x: (torch.det(x[:3, :3]), torch.logdet(x.T[:2] @ x[:, :2])),
    "others": lambda x: (
        *torch.std_mean(x, 1),
        x.as_strided((2, 3), (1, 2), 1),
        torch.erfc(x * 4).log(),
        x.histc(4),
        x.histc(3, -1, 1),
    ),
}


@pytest.mark.parametrize("name", sampled(list(FORMULAS), 6))
def test_complex_numbers_and_what_compile_leaves_to_pytorch(name):
    x = torch.randn(5, 6, generator=torch.Generator().manual_seed(0))
    is_open = name not in ("determinant", "filter")
    program = exported(FORMULAS[name], x[:4], open=[0] * is_open)
    x = x if is_open else x[:4]
    leaves = torch.utils._pytree.tree_leaves(FORMULAS[name](x))
    expected = [
        (torch.view_as_real(y.resolve_conj()) if y.is_complex() else y).resolve_neg().numpy()
        for y in leaves
    ]
    assert_close(lamina.interpret(program, {"inputs_0": x}), expected)


@pytest.mark.parametrize("kind", sampled(["causal", "boolean", "additive"], 3))
def test_attention_with_dropout_is_attention(kind):
    def attention(q, k, mask, p=1e-12):
        given = {"causal": None, "boolean": mask > 0, "additive": mask}[kind]
        return nn.functional.scaled_dot_product_attention(
            q,
            k,
            k * 2,
            given,
            p,
            given is None,
            scale=0.3 if given is None else None,
            enable_gqa=True,
        )

    torch.manual_seed(0)
    inputs = torch.randn(2, 4, 3, 7), torch.randn(2, 2, 5, 7), torch.randn(3, 5)
    feeds = {f"inputs_{n}": x for n, x in enumerate(inputs)}
    assert_close(
        lamina.interpret(exported(attention, *inputs), feeds), [attention(*inputs, 0).numpy()]
    )


def test_random_operators_have_their_distributions():
    def function(x):
        weights = torch.tensor([0.2, 0, 0.8]).expand(len(x), 3)
        return (
            *(torch.rand_like(x), torch.randn(len(x)), torch.randint(-2, 5, x.shape)),
            *(torch.bernoulli(x * 0.3), torch.normal(x, 2.0), torch.randperm(len(x)) / len(x)),
            *(torch.multinomial(weights, 1)[:, 0], torch.multinomial(weights, 2, True)[:, 1]),
        )

    x = torch.ones(4000)
    torch.manual_seed(0)
    draws = lamina.interpret(exported(function, x), {"inputs_0": x})
    for mine, theirs in zip(draws, function(x), strict=True):
        assert mine.dtype == theirs.numpy().dtype
        spread = theirs.double().std().item()
        assert mine.mean() == pytest.approx(theirs.double().mean().item(), abs=spread / 10)
        assert mine.std() == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize("counts", [[], [1, 1], [6, -1]])
def test_repeats_must_add_up_to_the_output_size(counts):
    counts = torch.tensor(counts, dtype=torch.int64)
    program = exported(lambda x: torch.repeat_interleave(x, output_size=5), counts)
    with pytest.raises(lamina.LaminaError, match="out of range"):
        lamina.interpret(program, {"inputs_0": counts})
