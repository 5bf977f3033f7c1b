import lamina
import pytest
from torch_backend_checks import assert_same, assert_same_gradients, compilations, compiled
from torch_modules import nn, torch
from xdsl.passes import ModulePass

__all__ = ["compilations"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def spectra(x):
    square = x @ x.t()
    return torch.linalg.eigvalsh(square).exp(), torch.linalg.eigvalsh(square * 2) + x.sum(1)


def test_the_graph_is_split_once_around_independent_operators(compilations, caplog):
    assert_same(compiled(spectra, fallback=True), spectra, torch.randn(3, 5) / 4)
    assert len(compilations) == 2
    (line,) = caplog.messages
    assert "cannot compile _linalg_eigh" in line and "runs in PyTorch" in line


def test_it_can_be_refused():
    with pytest.raises(lamina.UnsupportedError, match="cannot compile _linalg_eigh"):
        compiled(spectra)(torch.eye(3))


def test_gradients_pass_through_pytorchs_operators():
    def function(x):
        return torch.fft.rfft(x.tanh().t()).abs().log() * x[:3].t()

    assert_same_gradients(compiled(function, fallback=True), function, torch.randn(5, 4))


def test_pytorch_gets_images_in_the_layout_that_it_traced():
    class Net(nn.Conv2d):
        def forward(self, x):
            return torch.special.i0e(super().forward(x).exp()).view(2, -1)

    module = Net(3, 5, 3).double()
    assert_same_gradients(compiled(module, fallback=True), module, torch.randn(2, 3, 6, 7).double())


def test_sizes_that_depend_on_data():
    def function(x):
        kept = x[x.sin() > 0]
        return kept.exp() * x.max().item(), torch.arange(kept.shape[0]) + 1

    ours = torch.compile(function, backend="lamina", fullgraph=True)
    for x in (torch.randn(9), -torch.ones(9), torch.eye(9)[2]):
        assert_same(ours, function, x)


def test_random_operators_keep_their_order():
    def function(x):
        return torch.multinomial(x.softmax(1), 2), torch.rand(3), torch.bernoulli(x.sigmoid())

    assert_same(compiled(function, fallback=True), function, torch.randn(4, 9))


def test_a_conditional_and_a_custom_operator():
    calls = []

    @torch.library.custom_op("lamina_tests::halve", mutates_args=["x"])
    def halve(x: torch.Tensor) -> None:
        calls.append(x.div_(2))

    def function(x):
        halve(y := x.exp())
        return torch.cond(y.sum() > 3, torch.sin, torch.cos, (y,)) + 1

    ours = compiled(function, fallback=True)
    for x in (torch.ones(3), -torch.ones(3)):
        assert_same(ours, function, x)
    assert len(calls) == 4


def test_a_graph_that_a_later_stage_refuses(caplog):
    class Refuse(ModulePass):
        name = "refuse"

        def apply(self, ctx, op):
            raise lamina.UnsupportedError("not today")

    module, x = nn.Sequential(nn.Conv2d(3, 4, 2), nn.Tanh()), torch.randn(2, 3, 4, 5)
    passes = {"before:fuse": [Refuse()]}
    assert_same_gradients(compiled(module, fallback=True, passes=passes), module, x)
    assert len(caplog.messages) == 2 and "the graph: not today" in caplog.messages[0]
    with pytest.raises(lamina.UnsupportedError, match="not today"):
        compiled(module, passes=passes)(x)
