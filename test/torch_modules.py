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
