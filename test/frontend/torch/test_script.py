import subprocess
import sys

import lamina
import numpy as np
import pytest
from lamina.tools import opt, run
from torch_modules import (
    DECAYING,
    Classifier,
    Dropouts,
    Tuned,
    assert_agrees,
    assert_drops_like_pytorch,
    assert_trains_like,
    classifier_inputs,
    nn,
    torch,
    tuned_batch,
)

# PyTorch deprecates the functions that write these files.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

OPEN = "batch,3,8,9:float;batch,length:int64_t"


@pytest.fixture
def scripted(tmp_path):
    def save(module):
        torch.jit.script(module).save(tmp_path / "model")
        return tmp_path / "model"

    return save


@pytest.mark.parametrize("how", ["script", "trace", "freeze"])
def test_one_compilation_serves_every_size(how, tmp_path):
    module = Classifier()
    saved = torch.jit.script(module)
    if how != "script":
        saved = torch.jit.trace(module, classifier_inputs(1))
    (torch.jit.freeze(saved) if how == "freeze" else saved).save(tmp_path / "model")
    model = lamina.compile(tmp_path / "model", params=OPEN)
    assert [(x.name, x.shape) for x in model.inputs] == [
        ("image", ("batch", 3, 8, 9)),
        ("tokens", ("batch", "length")),
    ]
    assert [x.name for x in model.outputs] == ["output_0", "output_1"]
    for batch, length in [(1, 1), (5, 3)]:
        assert_agrees(model, module, *classifier_inputs(batch, length))


def test_a_module_saved_while_training_is_evaluated(scripted):
    model = lamina.compile(scripted(Classifier().train()), params=f"{OPEN};batch:3")
    assert model.inputs[0].shape == (3, 3, 8, 9)
    assert_agrees(model, Classifier(), *classifier_inputs(3))


def test_weights_that_are_equal_stay_apart_and_tied_ones_together(scripted):
    module = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3))
    module[2].weight = module[0].weight
    trainer = lamina.Trainer(scripted(module), loss="mse", params="5,3:float")
    assert {"1.bias", "1.running_mean"} <= {*trainer.weights}
    assert len({"0.weight", "2.weight"} & {*trainer.weights}) == 1


def test_a_trainer_follows_the_source(scripted):
    trainer = lamina.Trainer(scripted(Tuned().eval()), DECAYING, "mse", params="n:int64_t")
    assert_trains_like(trainer, Tuned(), tuned_batch())


class Stopping(nn.Module):
    def forward(self, x, scale: float = 2.0):
        with torch.no_grad():
            held = x.exp()
        late, written = x * scale, x * 3
        late.detach_()
        written.detach().add_(1)
        return x * (x.detach() + x.data + held + late) + written


def test_gradients_stop_where_the_source_says(scripted):
    path = scripted(module := nn.Sequential(Stopping()))
    (y := module(x := torch.tensor([0.5, -1, 2], requires_grad=True))).sum().backward()
    results = lamina.interpret(lamina.grad(path, "input", params="3:float"), {"input": x.detach()})
    np.testing.assert_allclose(results, [y.detach(), x.grad], rtol=1e-6)


@pytest.mark.slow
def test_dropouts_are_kept_for_training_only(scripted):
    path, params = scripted(Dropouts()), "10,100,2,2:float"
    assert_drops_like_pytorch(lamina.compile(path, params=params, training_mode=True))
    trainer = lamina.Trainer(path, loss="mse", params=params)
    assert (trainer.model()(torch.ones(10, 100, 2, 2)) == 1).all()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.GRU(3, 2, 2, dropout=0.5)

    def forward(self, x):
        return self.layers(x)[0]


def test_a_dropout_that_cannot_be_kept_is_refused(scripted):
    with pytest.raises(lamina.UnsupportedError, match="dropout"):
        lamina.Trainer(scripted(Recurrent()), loss="mse", params="4,1,3:float")


class Branches(nn.Module):
    def forward(self, x, unused, steps: int, mask: torch.Tensor | None = None, scale: float = 3.0):
        for _ in range(steps):
            x = x * scale if bool(x.sum() > 0) else x - 1
        return {"y": x if mask is None else x * mask}


def test_control_flow_defaults_and_unused_inputs(scripted):
    path = scripted(module := Branches())
    model = lamina.compile(path, params="n,3:float;2:int32_t;:int64_t")
    assert [x.name for x in model.inputs] == ["x", "unused", "steps"]
    unused = torch.ones(2, dtype=torch.int32)
    for sign, steps in [(1, 4), (-1, 3), (1, 0)]:
        assert_agrees(model, module, sign * torch.rand(5, 3), unused, torch.tensor(steps))
    model = lamina.compile(path, params="n,3:float;2:int32_t;:int64_t;3:float;:double")
    inputs = torch.tensor(2), torch.rand(3), torch.tensor(0.5, dtype=torch.float64)
    assert_agrees(model, module, torch.rand(5, 3), unused, *inputs)


def test_an_open_image_is_tried_at_a_size_that_fits(scripted):
    module = nn.Sequential(nn.Conv2d(3, 4, 5), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1))
    model = lamina.compile(scripted(module), params="n,3,h,w:float")
    assert_agrees(model, module, torch.randn(3, 3, 13, 10))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (None, r"must give SHAPE:TYPE for each input of forward\(image, tokens\).*got 0"),
        (f"{OPEN};1:float", "got 3"),
        (
            "1,4,8,9:float;1,4:int64_t",
            r"not run on float32\[1, 4, 8, 9\], int64\[1, 4\]: .*channels",
        ),
        ("1,3,8,9:float;1,4:float", "not run on .*indices"),
    ],
)
def test_wrong_params(params, message, scripted):
    with pytest.raises(lamina.InputError, match=message) as error:
        lamina.compile(path := scripted(Classifier()), params=params)
    assert str(error.value).startswith(f"{path}: ") and "\n" not in str(error.value)


class Eigenvalues(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x)


def test_an_operator_that_pytorch_cannot_convert(scripted, capfd):
    with pytest.raises(lamina.UnsupportedError, match="aten::linalg_eigvalsh"):
        lamina.compile(scripted(Eigenvalues()), params="3,3:float")
    assert capfd.readouterr() == ("", "")


def test_files_that_are_not_torchscript(scripted, tmp_path):
    torch.save(Classifier().state_dict(), path := tmp_path / "weights.pt")
    with pytest.raises(lamina.UnsupportedError, match=r"checkpoint from torch\.save"):
        lamina.compile(path)
    with pytest.raises(lamina.InvalidModelError, match="not a TorchScript file"):
        lamina.compile(path, format="torchscript", params=OPEN)
    path.write_bytes(scripted(Classifier()).read_bytes()[:-100])
    with pytest.raises(lamina.InvalidModelError, match="truncated or damaged"):
        lamina.compile(path, params=OPEN)


def test_the_tools(scripted, capsys):
    path = str(scripted(Classifier()))
    assert run.main([path, "-f", "torchscript", "-p", OPEN, "--check"]) == 0
    assert "agrees with the interpreter" in capsys.readouterr().out
    assert opt.main([path, "-params", OPEN]) == 0
    assert "nn.conv" in capsys.readouterr().out


def test_a_warm_start_imports_no_pytorch(scripted):
    path = scripted(module := nn.Linear(3, 2))
    lamina.compile(path, params="4,3:float")
    assert lamina.compile(path, params="5,3:float").inputs[0].shape == (5, 3)
    script = f"""if True:
        import sys, lamina, numpy
        print(*lamina.compile({str(path)!r}, params="4,3:float")(numpy.zeros((4, 3)))[0])
        assert "torch" not in sys.modules"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    np.testing.assert_array_equal(np.float32(printed.split()), module.bias.detach())
