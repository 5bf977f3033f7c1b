"""Telling formats apart, which needs neither PyTorch nor TensorFlow."""

import sys
import zipfile

import lamina
import pytest
from lamina.driver.sources.files import file_format
from lamina.driver.sources.params import parse_input_types, parse_params
from sample_models import perceptron

GRAPH_DEF = b"\n\x10\n\x01x\x12\x0bPlaceholder"


def written(path, content):
    """A list gives a zip archive with those names."""
    if isinstance(content, list):
        with zipfile.ZipFile(path, "w") as archive:
            for name in content:
                archive.writestr(name, "")
    else:
        path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("content", "format"),
    [
        (["m/data.pkl", "m/constants.pkl"], "torchscript"),
        (["m/archive_format", "m/models/model.json"], "pt2"),
        (GRAPH_DEF, "tensorflow"),
        (b"\n\x93\x01" + GRAPH_DEF[2:], "tensorflow"),
        (b'# A comment.\nnode {\n  name: "x"', "tensorflow"),
        (b"\n\n\nfunc.func @node() {", "mlir"),
        (perceptron().SerializeToString(), "onnx"),
    ],
    ids=range(7),
)
def test_the_content_tells_the_format(content, format, tmp_path):
    assert file_format(written(tmp_path / "model.onnx", content)) == format


@pytest.mark.parametrize(
    ("content", "extra"),
    [(["m/constants.pkl"], "torch"), (["m/archive_format"], "torch"), (GRAPH_DEF, "tensorflow")],
)
def test_a_missing_extra_is_named(content, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(lamina.UnsupportedError, match=rf"model: .*pip install '\.\[{extra}\]'"):
        lamina.compile(written(tmp_path / "model", content))


def test_input_types_stand_beside_sizes():
    params = " 1, 3,8:float ;batch,5:int64_t;batch:4;:double;n:bool"
    assert parse_params(params) == {"batch": 4}
    expected = ["float32[1, 3, 8]", "int64[batch, 5]", "float64[]", "bool[n]"]
    assert list(map(str, parse_input_types(params))) == expected


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("1,3:flaot", "unknown type 'flaot'; did you mean 'float'"),
        ("1,3", "an input's shape needs its type"),
        ("-1,3:float", "a size, or a name that leaves it open, got '-1'"),
        ("1,,3:float", "got ''"),
        ("3,19:float", "SHAPE:TYPE is for TorchScript and TensorFlow"),
    ],
)
def test_wrong_input_types(params, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.compile(perceptron(), params=params)
