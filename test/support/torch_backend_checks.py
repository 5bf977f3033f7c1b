"""Compares ``torch.compile`` with eager PyTorch."""

import pytest
from torch_modules import torch

leaves = torch.utils._pytree.tree_leaves


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    """The models that the back end has made."""
    from lamina.api.torch_backend.partition import Partition

    def counted(*arguments, compile=Partition.compile):
        models.append(compile(*arguments))
        return models[-1]

    models = []
    monkeypatch.setattr(Partition, "compile", counted)
    torch.compiler.reset()
    torch.manual_seed(0)
    return models


def compiled(function, dynamic=None, **options):
    options = {"fallback": False} | options
    return torch.compile(function, backend="lamina", dynamic=dynamic, options=options)


def assert_same(ours, eager, *inputs):
    """The values and layouts of the results, and of the inputs afterwards."""
    seen = []
    for function in (ours, eager):
        torch.manual_seed(1)
        copies = [x.clone() if torch.is_tensor(x) else x for x in inputs]
        with torch.no_grad():
            seen.append(leaves((function(*copies), copies)))
    assert [type(x) for x in seen[0]] == [type(x) for x in seen[1]]
    torch.testing.assert_close(*seen, equal_nan=True)
    layouts = ([(x.stride(), x.storage_offset()) for x in xs if torch.is_tensor(x)] for xs in seen)
    assert next(layouts) == next(layouts)


def gradients(function, inputs, weights=()):
    """The results, and the gradients of a random weighting of them."""
    torch.manual_seed(1)
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    results = [x for x in leaves(function(*inputs)) if x.requires_grad]
    sources = [x for x in (*inputs, *weights) if x.requires_grad]
    return results, torch.autograd.grad(
        results, sources, [torch.randn(x.shape).to(x) for x in results]
    )


def assert_same_gradients(ours, eager, *inputs):
    weights = list(eager.parameters()) if isinstance(eager, torch.nn.Module) else ()
    torch.testing.assert_close(*(gradients(f, inputs, weights) for f in (ours, eager)))
