"""Small PyTorch modules for the tests of its formats. Importing this skips a test without torch."""

import pytest
from sample_models import assert_close

torch = pytest.importorskip("torch", reason="it needs the extra 'torch'")
nn = torch.nn
# pytest would add a handler, and PyTorch then renders every graph that it traces for the log.
torch._logging._internal.trace_log.addHandler = lambda _: None


class Classifier(nn.Module):
    """An image and some tokens in, and two results out."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.features = nn.Sequential(
            nn.Conv2d(3, 7, 3), nn.BatchNorm2d(7), nn.ReLU(), nn.Dropout()
        )
        self.features[1].running_mean.normal_()
        self.words, self.head = nn.Embedding(11, 7), nn.Linear(7, 5)
        self.eval()

    def forward(self, image, tokens):
        hidden = self.features(image).mean((2, 3)) + self.words(tokens).sum(1)
        return self.head(hidden).softmax(-1), hidden


def classifier_inputs(batch, length=4):
    return torch.randn(batch, 3, 8, 9), torch.randint(11, (batch, length))


def assert_agrees(model, module, *inputs):
    with torch.no_grad():
        expected = torch.utils._pytree.tree_leaves(module(*inputs))
    feeds = {spec.name: x for spec, x in zip(model.inputs, inputs, strict=True)}
    assert_close(model.run(feeds), [x.numpy() for x in expected])


class Tuned(nn.Module):
    """Everything that decides which weights a step changes, and by how much."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words = nn.Embedding(5, 3, padding_idx=1)
        self.rare = nn.Embedding(5, 3, scale_grad_by_freq=True)
        self.frozen, self.teacher, self.head = (nn.Linear(3, 3, bias=False) for _ in range(3))
        self.frozen.requires_grad_(False)
        self.norm = nn.BatchNorm1d(3, momentum=0.25)
        self.register_buffer("mask", torch.tensor([1.0, 0.5, 2]))
        self.power = nn.Parameter(torch.tensor(2.0))

    def forward(self, tokens):
        x = self.norm(self.frozen(self.words(tokens) + self.rare(tokens)) * self.mask)
        return self.head(x * x.detach() + self.teacher(x).detach()).sigmoid() ** self.power


def assert_trains_like(trainer, module, feeds):
    """``trainer`` has the loss "mse" and ``DECAYING``. The target is the last of the feeds."""
    *inputs, target = feeds.values()
    optimizer = torch.optim.SGD(module.train().parameters(), 0.5, weight_decay=0.1)
    first = {name: x.clone() for name, x in module.state_dict().items()}
    for _ in range(2):
        optimizer.zero_grad()
        (loss := nn.functional.mse_loss(module(*inputs), target)).backward()
        optimizer.step()
        assert trainer.step(feeds) == pytest.approx(loss.item(), rel=1e-5)
    last = {k: x for k, x in module.state_dict().items() if x.is_floating_point()}
    changed = {name for name, x in last.items() if not torch.equal(x, first[name])}
    assert {name for name in trainer.weights if "num_batches" not in name} == changed
    assert_close([trainer.weights[x] for x in changed], [last[x].numpy() for x in changed])
    assert_agrees(trainer.model(), module.eval(), *inputs)


DECAYING = {"optimizer": "SGD", "learning_rate": 0.5, "weight_decay": 0.1}


def tuned_batch():
    target = torch.linspace(-1, 1, 18).reshape(6, 3)
    return {"tokens": torch.tensor([1, 4, 0, 4, 1, 2]), "target": target}


class Dropouts(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))
        self.plain, self.planes = nn.Dropout(0.25, inplace=True), nn.Dropout2d(0.25)
        self.alpha, self.off = nn.AlphaDropout(0.25), nn.Dropout(0.25).eval()

    def forward(self, x):
        x = x * self.scale
        rows = x.reshape(1, 1, -1, 4)
        p = 0.25 if self.training else 0.0
        attended = nn.functional.scaled_dot_product_attention(
            rows, rows[:, :, :1], rows[:, :, :1], dropout_p=p
        )
        parts = [self.plain(x + 0), self.planes(x), self.alpha(x), attended.reshape(x.shape)]
        return torch.stack(parts + [self.off(x)])  # noqa: RUF005 (TorchScript has no star)


def assert_drops_like_pytorch(model):
    """``model`` is ``Dropouts`` in training."""
    x = torch.ones(10, 100, 2, 2)
    got, expected = torch.from_numpy(model(x)), Dropouts()(x).detach()
    for mine, theirs in zip(got[:4], expected, strict=False):
        torch.testing.assert_close(mine.unique(), theirs.unique())
        assert (mine == mine.min()).float().mean() == pytest.approx(0.25, abs=0.05)
    assert (got[1] == got[1, :, :, :1, :1]).all() and (got[0] != got[0, :, :, :1, :1]).any()
    assert (got[4] == 1).all() and (model(x) != got.numpy()).any()


def exported(function, *inputs, open=()):
    """The inputs are ``inputs_0``, ``inputs_1`` and so on. ``open`` are axes of each."""

    class Function(nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    dynamic = torch.export.Dim.DYNAMIC
    shapes = tuple({axis: dynamic for axis in open if axis < x.dim()} for x in inputs)
    return torch.export.export(Function(), inputs, dynamic_shapes=(shapes,))
