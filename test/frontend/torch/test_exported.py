import re
import zipfile
from pathlib import Path

import lamina
import pytest
from torch_modules import Classifier, assert_agrees, classifier_inputs, nn, torch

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


def test_a_program_with_state_is_refused():
    program = torch.export.export(Classifier().train(), classifier_inputs(2))
    with pytest.raises(lamina.UnsupportedError, match=r"'features\.1\.running_mean'.*eval\(\)"):
        lamina.compile(program)


def test_an_operator_that_pytorch_cannot_convert(capfd):
    class Eigenvalues(nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x)

    with pytest.raises(lamina.UnsupportedError, match="linalg_eigh") as error:
        lamina.compile(torch.export.export(Eigenvalues(), (torch.eye(3),)))
    assert "\n" not in str(error.value) and capfd.readouterr() == ("", "")


def test_a_damaged_file(path, tmp_path):
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / "part", "w") as part:
        for name in whole.namelist():
            if not name.endswith("weight_0"):
                part.writestr(name, whole.read(name))
    with pytest.raises(lamina.InvalidModelError, match=r"part: not a \.pt2 file.*weight_0"):
        lamina.compile(tmp_path / "part")


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[3] / "docs" / "frontends.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    torch.testing.assert_close(names["y"], names["network"](torch.ones(5, 19)))


def test_it_takes_no_input_types(path):
    with pytest.raises(lamina.LaminaError, match="SHAPE:TYPE is for TorchScript"):
        lamina.compile(path, params="1,3,8,9:float;1,4:int64_t")
