import lamina
import numpy as np
import pytest
from sample_models import assert_close
from torch_modules import (
    DECAYING,
    Dropouts,
    Tuned,
    assert_agrees,
    assert_drops_like_pytorch,
    assert_trains_like,
    exported,
    nn,
    torch,
    tuned_batch,
)


@pytest.mark.parametrize("is_training", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_trainer_follows_the_source(is_training):
    batch, shapes = tuned_batch(), [{0: torch.export.Dim.DYNAMIC}]
    module = Tuned().train(is_training)
    program = torch.export.export(module, (batch["tokens"],), dynamic_shapes=shapes)
    assert_trains_like(lamina.Trainer(program, DECAYING, "mse"), module, batch)


@pytest.mark.slow
def test_names_and_the_mode_overrule_the_source():
    program = torch.export.export(Tuned().eval(), (tuned_batch()["tokens"],))
    chosen = {"training_weights": "frozen.*;mask", "training_mode": False}
    assert {*lamina.Trainer(program, loss="mse", **chosen).weights} == {"frozen.weight", "mask"}


def test_no_grad_regions_stop_gradients():
    def function(x):
        y = x * x
        with torch.no_grad():
            held = x.exp().mul_(2)
            y.clamp_(max=2)
            y[0] = 7
        return x * held + y * 3 + (x * 5).detach_() * x

    x = torch.tensor([0.5, -1, 3], requires_grad=True)
    (y := function(x)).sum().backward()
    module = lamina.grad(exported(function, x.detach()), "inputs_0")
    expected = [y.detach().numpy(), x.grad.numpy()]
    assert_close(lamina.interpret(module, {"inputs_0": x.detach()}), expected)


def test_dropouts_are_kept():
    program = torch.export.export(Dropouts(), (torch.ones(10, 100, 2, 2),))
    assert_drops_like_pytorch(lamina.compile(program))


@pytest.mark.slow
def test_a_trainer_drops_and_its_model_does_not():
    program = torch.export.export(Dropouts(), (x := torch.ones(10, 100, 2, 2),))
    trainer = lamina.Trainer(program, {"optimizer": "SGD", "learning_rate": 0}, "mse")
    batch = {"x": x, "target": torch.ones(5, *x.shape)}
    assert trainer.step(batch) != trainer.step(batch)
    assert (trainer.model()(x) == 1).all()


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.batch = nn.BatchNorm1d(2)
        self.instance = nn.InstanceNorm1d(2, affine=True, track_running_stats=True)
        self.register_buffer("x", torch.zeros(2, 5), persistent=False)

    def forward(self, x):
        self.x += x[0]
        return self.batch(x) + self.instance(x) * self.x


def test_buffers_that_change_are_state():
    module, batches = Counting(), torch.randn(2, 3, 2, 5)
    model = lamina.compile(torch.export.export(Counting(), (batches[0],)))
    for x in batches:
        assert_agrees(model, module, x)
    buffers = {"b_x" if name == "x" else name: x.numpy() for name, x in module.named_buffers()}
    del buffers["instance.num_batches_tracked"]  # PyTorch never counts them.
    assert {*model.weights} == {*buffers}
    assert_close([model.weights[name] for name in buffers], list(buffers.values()))


@pytest.fixture(scope="module")
def writing():
    def function(cache, x):
        cache[1:].add_(x)
        return cache * 2

    return exported(function, torch.zeros(3), torch.ones(2))


def test_a_write_to_an_input_reaches_the_caller(writing, tmp_path):
    lamina.compile(writing).save(tmp_path / "model")
    model = lamina.load(tmp_path / "model")
    assert [x.name for x in model.outputs] == ["output_0"]
    for cache in (torch.zeros(3), np.zeros(3, np.float32), torch.zeros(3, 2)[:, 0]):
        assert [model(cache, [1.0, 2]).tolist() for _ in range(2)] == [[0, 2, 4], [0, 4, 8]]
        assert cache.tolist() == [0, 2, 4]
    shared = np.zeros(3, np.float32)
    for cache, x, reason in [
        ([0.0, 0, 0], shared[:2], "must be an array"),
        (np.zeros(3), shared[:2], "must be float32, got float64"),
        (np.frombuffer(bytes(12), np.float32), shared[:2], "cannot be read-only"),
        (torch.zeros(1).expand(3), shared[:2], "cannot be read-only or broadcast"),
        (shared, shared[:2], "cannot share memory with input 'inputs_1'"),
    ]:
        with pytest.raises(lamina.InputError, match=f"to input 'inputs_0', so it {reason}"):
            model(cache, x)


def test_a_write_is_not_among_the_outputs_that_are_differentiated(writing):
    feeds = {"inputs_0": np.zeros(3, np.float32), "inputs_1": np.ones(2, np.float32)}
    assert len(lamina.interpret(writing, feeds)) == 1
    _, _, slope = lamina.compile(writing, autodiff=True).run(feeds)
    assert (slope.tolist(), feeds["inputs_0"].tolist()) == ([2, 2], [0, 1, 1])
