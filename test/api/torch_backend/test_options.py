import lamina
import pytest
from torch_backend_checks import assert_same, compilations, compiled
from torch_modules import nn, torch

__all__ = ["compilations"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def test_it_sees_any_change_to_a_weight(compilations):
    ours = compiled(module := nn.Linear(19, 7))
    for _ in range(2):
        assert_same(ours, module, torch.randn(3, 19))
        module.weight.data[2, 5] = 9
    assert len(compilations) == 1


def test_frozen_weights_are_constants_until_they_change(compilations):
    modules = [nn.Sequential(nn.Linear(19, 7), nn.BatchNorm1d(7)).eval() for _ in range(2)]
    both = [compiled(x, freeze_weights=True) for x in modules]
    for ours, module in 2 * list(zip(both, modules, strict=True)):
        assert_same(ours, module, torch.randn(3, 19))
    assert [len(model.inputs) for model in compilations] == [1, 1]
    modules[0].load_state_dict(modules[1].state_dict())
    assert_same(both[0], modules[1], torch.randn(3, 19))


def test_weights_that_train_are_not_frozen(compilations):
    module = nn.Sequential(nn.Linear(5, 3).requires_grad_(False), nn.Linear(3, 2))
    ours, optimizer = compiled(module, freeze_weights=True), torch.optim.SGD(module.parameters(), 1)
    for _ in range(2):
        torch.testing.assert_close(y := ours(x := torch.randn(4, 5)), module(x))
        y.sum().backward()
        optimizer.step()
    assert len(compilations) == 2 and len(compilations[0].inputs) == 3


def test_options_reach_the_compiler(compilations):
    for options in ({}, {"kernel_fusion_level": 0}):
        compiled(lambda x: x.exp().sin(), **options)(torch.ones(3))
    assert [model.stats.launches for model in compilations] == [1, 2]
    with pytest.raises(lamina.LaminaError, match="did you mean 'cse'"):
        compiled(lambda x: x.exp(), csee=False)(torch.ones(3))


def test_it_takes_no_more_threads_than_pytorch(compilations, monkeypatch):
    monkeypatch.setattr("lamina.api.torch_backend.compiled_graph.usable_cores", lambda _: 64)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    compiled(lambda x: x.exp())(torch.ones(3))
    assert compilations[0]._build.settings.thread_num_per_node == 1


def test_a_graph_that_was_compiled_before_comes_from_the_cache(compilations):
    for _ in range(2):
        torch.compiler.reset()
        assert_same(compiled(function := lambda x: x.cos() * 1.25), function, torch.randn(3))
    assert compilations[1].stats.cache_misses == 0


def test_tensors_on_the_cpu_can_go_to_a_gpu(compilations):
    module = nn.Sequential(nn.Linear(19, 7), nn.GELU())
    assert_same(compiled(module, device="cuda"), module, torch.randn(3, 19))
    assert compilations[0]._build.program.target.device == "cuda"
