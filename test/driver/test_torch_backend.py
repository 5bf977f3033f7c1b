import lamina
import pytest
from sample_models import assert_close
from torch_modules import Classifier, classifier_inputs, nn, torch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    """The models that the back end has made."""
    from lamina.driver import torch_backend

    def counted(*args, **keywords):
        models.append(lamina.compile(*args, **keywords))
        return models[-1]

    models = []
    monkeypatch.setattr(torch_backend, "compile", counted)
    torch.compiler.reset()
    return models


def assert_same(compiled, eager, *inputs):
    with torch.no_grad():
        ours, theirs = (torch.utils._pytree.tree_leaves(f(*inputs)) for f in (compiled, eager))
    assert [type(x) for x in ours] == [type(x) for x in theirs]
    ours, theirs = ([torch.as_tensor(x) for x in results] for results in (ours, theirs))
    assert [x.dtype for x in ours] == [x.dtype for x in theirs]
    assert_close([x.double().numpy() for x in ours], [x.double().numpy() for x in theirs])


def test_changing_sizes_compile_once_more(compilations):
    compiled = torch.compile(module := Classifier(), backend="lamina")
    for batch, length in [(2, 4), (3, 5), (7, 2), (4, 9)]:
        assert_same(compiled, module, *classifier_inputs(batch, length))
    assert len(compilations) == 2


def test_it_sees_any_change_to_a_weight(compilations):
    compiled = torch.compile(module := nn.Linear(19, 7), backend="lamina")
    for _ in range(2):
        assert_same(compiled, module, torch.randn(3, 19))
        module.weight.data[2, 5] = 9
    assert len(compilations) == 1


def test_frozen_weights_are_constants_until_they_change(compilations):
    modules = [nn.Sequential(nn.Linear(19, 7), nn.BatchNorm1d(7)).eval() for _ in range(2)]
    both = [torch.compile(x, backend="lamina", options={"freeze_weights": True}) for x in modules]
    for compiled, module in 2 * list(zip(both, modules, strict=True)):
        assert_same(compiled, module, torch.randn(3, 19))
    assert [len(model.inputs) for model in compilations] == [1, 1]
    modules[0].load_state_dict(modules[1].state_dict())
    assert_same(both[0], modules[1], torch.randn(3, 19))


def test_graph_breaks_numbers_and_mutation(compilations):
    def function(x, total, start, scale):
        total.add_(x[start:].sum(0) * scale)
        rows = x.shape[0] + start
        y = x.exp() if x.sum() > -1e9 else x
        return y.t(), rows, x[0]

    def with_total(f):
        return lambda x, *numbers: (f(x, total := torch.ones(3), *numbers), total)

    compiled = torch.compile(function, backend="lamina", dynamic=True)
    for rows, start, scale in [(9, 2, 0.5), (11, 3, 0.25), (12, 5, 2.0)]:
        assert_same(with_total(compiled), with_total(function), torch.randn(rows, 3), start, scale)
    assert len(compilations) == 2


def test_other_types_strides_and_constants():
    def function(x, mask):
        return torch.where(mask, x + x, x), x.argmax(0) * torch.tensor([1, 2, 3, 4, 5])

    x, mask = torch.randn(5, 3).bfloat16().t(), torch.rand(3, 5) > 0.5
    assert_same(torch.compile(function, backend="lamina"), function, x, mask)


def test_attention_with_shared_keys():
    def function(query, key):
        attend = nn.functional.scaled_dot_product_attention
        return attend(query, key, -key, is_causal=True, enable_gqa=True)

    inputs = torch.randn(2, 6, 5, 8), torch.randn(2, 2, 5, 8)
    assert_same(torch.compile(function, backend="lamina"), function, *inputs)


def test_a_backward_pass_is_an_error():
    module, x = nn.Linear(3, 2), torch.randn(5, 3)
    result = torch.compile(module, backend="lamina")(x)
    torch.testing.assert_close(result.relu_(), module(x).relu())
    with pytest.raises(lamina.UnsupportedError, match="compiles for inference"):
        result.sum().backward()


def test_options_reach_the_compiler(compilations):
    for options in ({}, {"kernel_fusion_level": 0}):
        torch.compile(lambda x: x.exp().sin(), backend="lamina", options=options)(torch.ones(3))
    assert [model.stats.launches for model in compilations] == [1, 2]
    with pytest.raises(lamina.LaminaError, match="did you mean 'cse'"):
        torch.compile(lambda x: x.exp(), backend="lamina", options={"csee": False})(torch.ones(3))


def test_nothing_falls_back_to_pytorch():
    with pytest.raises(lamina.UnsupportedError, match="linalg_eigh"):
        torch.compile(lambda x: torch.linalg.eigvalsh(x), backend="lamina")(torch.eye(3))
