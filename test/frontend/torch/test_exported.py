import re
import subprocess
import sys
import zipfile
from pathlib import Path

import lamina
import numpy as np
import pytest
from sample_models import assert_close
from torch_modules import Classifier, assert_agrees, classifier_inputs, exported, nn, torch

Dim = torch.export.Dim


@pytest.fixture(scope="module")
def program():
    batch = Dim("batch")
    shapes = {0: batch}, {0: batch, 1: Dim("length")}
    return torch.export.export(Classifier(), classifier_inputs(2), dynamic_shapes=shapes)


@pytest.fixture
def path(program, tmp_path):
    torch.export.save(program, tmp_path / "model.pt2")
    return (tmp_path / "model.pt2").rename(tmp_path / "model")


def test_a_program_serves_every_size(program, capfd):
    model = lamina.compile(program)
    assert capfd.readouterr() == ("", "")
    assert [(x.name, x.shape) for x in model.inputs] == [
        ("image", ("image_dim0", 3, 8, 9)),
        ("tokens", ("image_dim0", "tokens_dim1")),
    ]
    assert [x.name for x in model.outputs] == ["output_0", "output_1"]
    for batch, length in [(1, 1), (5, 3)]:
        assert_agrees(model, Classifier(), *classifier_inputs(batch, length))


def test_a_file_with_a_dimension_bound(path):
    model = lamina.compile(path, params={"image_dim0": 3})
    assert model.inputs[1].shape == (3, "tokens_dim1")
    assert_agrees(model, Classifier(), *classifier_inputs(3))


@pytest.mark.slow
def test_a_transformer_layer():
    torch.manual_seed(0)
    module = nn.TransformerEncoderLayer(12, 3, 20, activation="gelu", batch_first=True).eval()
    shapes = [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}]
    program = torch.export.export(module, (torch.randn(2, 5, 12),), dynamic_shapes=shapes)
    assert_agrees(lamina.compile(program), module, torch.randn(3, 7, 12))


def test_sizes_outside_the_exported_range_are_refused():
    class Long(nn.Module):
        def forward(self, x):
            return x * 2 if 5 <= x.shape[0] <= 9 else x

    shapes = [{0: Dim("n", min=5, max=9)}]
    program = torch.export.export(Long(), (torch.ones(6),), dynamic_shapes=shapes)
    model = lamina.compile(program)
    for size in (5, 9):
        assert_agrees(model, Long(), torch.randn(size))
    for size in (4, 10):
        with pytest.raises(lamina.InputError, match=f"'x': .* axis 0 from 5 to 9, got {size}"):
            model(torch.randn(size))


def test_an_operator_without_a_rule_is_named(capfd):
    with pytest.raises(
        lamina.UnsupportedError, match=r"node 'linalg_eigvalsh'.*linalg_eigh"
    ) as error:
        lamina.compile(exported(torch.linalg.eigvalsh, torch.eye(3)))
    assert "\n" not in str(error.value) and capfd.readouterr() == ("", "")


class Paired(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(9, 9), nn.Linear(9, 9)
        self.second.weight = self.first.weight

    def forward(self, long, factor: int, short):
        y = self.second(self.first(short).relu_()) * factor
        return {"y": y + long[::2], "nothing": None, "rows": short.shape[0]}


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    n, module, path = Dim("n", max=9), Paired(), tmp_path_factory.mktemp("paired") / "model.pt2"
    inputs, shapes = (torch.ones(6, 9), 3, torch.ones(3, 9)), ({0: 2 * n}, None, {0: n})
    torch.export.save(torch.export.export(module, inputs, dynamic_shapes=shapes), path)
    return module, path


def test_derived_dimensions_and_values_that_are_no_tensors(paired):
    module, path = paired
    model = lamina.compile(path, extra_outputs="linear")
    assert [x.shape for x in model.inputs] == [("long_dim0", 9), ("short_dim0", 9)]
    assert [x.name for x in model.outputs] == ["output_0", "output_1", "linear"]
    long, short = torch.randn(8, 9), torch.randn(4, 9)
    with torch.no_grad():
        expected = [module(long, 3, short)["y"].numpy(), np.array(4), module.first(short).numpy()]
    assert_close(model(long, short), expected)
    with pytest.raises(lamina.InputError, match=r"expected shape \[8, 9\], got \[7, 9\]"):
        model(long[:7], short)


def test_tied_weights_are_one_and_recorded_ir_makes_specialisations(paired, tmp_path):
    lamina.save_module(lamina.import_model(paired[1]), path := tmp_path / "model.mlir")
    assert sorted(re.findall(r'"([\w.]+)"\("parameter"', path.read_text())) == [
        *("first.bias", "second.bias", "second.weight")
    ]
    with pytest.raises(lamina.InputError, match=r"exported for axis 0 from .* to .*, got"):
        lamina.compile(path)(torch.ones(20, 9), torch.ones(10, 9))


def test_a_warm_start_and_its_specialisations_import_no_pytorch(tmp_path):
    program = exported(lambda x: x[:, 2:] * 2, torch.ones(2, 5), open=[1])
    torch.export.save(program, path := tmp_path / "model.pt2")
    lamina.compile(path).save(tmp_path / "saved")
    script = f"""if True:
        import sys, lamina, numpy
        for model in lamina.compile({str(path)!r}), lamina.load({str(tmp_path / "saved")!r}):
            print(model(numpy.ones((2, 6))).sum())
            try:
                model(numpy.ones((2, 1)))
            except lamina.InputError as error:
                print("exported for" in str(error))
        assert "torch" not in sys.modules"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["16.0", "True"] * 2


def test_one_name_means_one_size(program):
    image, tokens = classifier_inputs(3)
    with pytest.raises(lamina.InputError, match="one size for image_dim0"):
        lamina.interpret(program, {"image": image, "tokens": tokens[:1]})
    with pytest.raises(lamina.InputError, match=r"no symbolic dimension 'image_0'.*'image_dim0'"):
        lamina.compile(program, params={"image_0": 3})


def test_bfloat16_weights_and_autocast():
    module, x = nn.Linear(3, 2).bfloat16(), torch.tensor([[1.0, -2, 0.5]])

    class Mixed(nn.Module):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                return self.layer(x)

    (mixed := Mixed()).layer = module
    (y,) = lamina.interpret(torch.export.export(mixed, (x,)), {"x": x})
    assert y.dtype.name == "bfloat16"
    torch.testing.assert_close(torch.tensor(y.astype(np.float32)).bfloat16(), mixed(x).detach())


def test_a_damaged_file(path, tmp_path):
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / "part", "w") as part:
        for name in whole.namelist():
            if not name.endswith("weight_0"):
                part.writestr(name, whole.read(name))
    with pytest.raises(lamina.InvalidModelError, match=r"part: not a \.pt2 file.*weight_0"):
        lamina.compile(tmp_path / "part")


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (
        (Path(__file__).parents[3] / "docs/guides/frontends.md").read_text().partition("## JAX")[0]
    )
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    torch.testing.assert_close(torch.tensor(names["y"]), names["network"](torch.ones(5, 19)))


def test_it_takes_no_input_types(path):
    with pytest.raises(lamina.LaminaError, match="SHAPE:TYPE is for TorchScript"):
        lamina.compile(path, params="1,3,8,9:float;1,4:int64_t")
