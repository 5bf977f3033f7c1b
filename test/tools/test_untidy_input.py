"""Text and arrays as people save or type them give the same result as their clean forms."""

import codecs
import json
import re
from pathlib import Path

import lamina
import numpy as np
import onnx
import pytest
from lamina import autotune
from lamina.runtime.tuning_window import WINDOW
from lamina.tools import opt, run
from sample_models import perceptron, rows

TYPED = {
    "a byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n") + "\r\n",
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: re.sub(r'("[^"]*")| ', lambda found: found[1] or "\t", text),
    "stray spaces": lambda text: f"  {text.replace(', ', ' ,  ')} ".replace("\n", " \n "),
}
SAVED = {name: lambda text, edit=edit: edit(text).encode() for name, edit in TYPED.items()} | {
    "UTF-16": lambda text: text.encode("utf-16"),
    "big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}
LISTED = TYPED | {"a trailing semicolon": lambda text: text + ";"}


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(perceptron(), "model.onnx")


def printed(capsys, tool, *words):
    assert tool.main(words) == 0, capsys.readouterr().err
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "stage", ["import", "schedule", pytest.param("loops", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("form", SAVED)
def test_ir(form, stage, capsys):
    assert opt.main(["model.onnx", "-p", f"lamina-{stage}", "-o", "clean.mlir"]) == 0
    Path("untidy.mlir").write_bytes(SAVED[form]("// A note.\n" + Path("clean.mlir").read_text()))
    assert printed(capsys, opt, "untidy.mlir") == printed(capsys, opt, "clean.mlir")


@pytest.mark.parametrize("form", SAVED)
def test_split_ir_with_expected_errors(form):
    part = "// expected-error @+1 {{oops}}\n%a = nn.oops : tensor<f32>\n"
    Path("parts.mlir").write_bytes(SAVED[form](f"{part}// -----\n{part}"))
    assert opt.main(["parts.mlir", "--split-input-file", "--verify-diagnostics"]) == 0


@pytest.mark.parametrize("form", LISTED)
@pytest.mark.parametrize(
    ("flag", "text"), [("-params", "batch: 4"), ("-fextra_outputs", "hidden; biased")]
)
def test_a_list(flag, text, form, capsys):
    expected = printed(capsys, run, "model.onnx", flag, text)
    assert printed(capsys, run, "model.onnx", flag, LISTED[form](text)) == expected


@pytest.mark.parametrize("form", TYPED)
def test_a_pipeline(form, capsys):
    expected = printed(capsys, opt, "model.onnx", "-p", "cse,nn-fuse{level=1 reductions=false}")
    untidy = TYPED[form]("cse, nn-fuse{level=1 reductions=false}")
    assert printed(capsys, opt, "model.onnx", "-p", untidy) == expected


@pytest.mark.parametrize("form", TYPED)
def test_an_optimizer(form):
    text = json.dumps({"optimizer": "SGD", "learning_rate": 0.25}, indent=1)
    assert lamina.Trainer("model.onnx", TYPED[form](text), "mse").learning_rate == 0.25


@pytest.mark.parametrize("form", SAVED)
def test_a_tuning_config(form, monkeypatch):
    monkeypatch.setattr(WINDOW, "start", 1)
    monkeypatch.setattr(WINDOW, "stop", 10)
    text = json.dumps({"kernel": {"tuning_range": [3, 5]}}, indent=1)
    (path := Path("réglages 1.JSON")).write_bytes(SAVED[form](text))
    autotune.set_config(path)
    assert (WINDOW.start, WINDOW.stop) == (3, 5)


@pytest.mark.parametrize(
    "stored",
    [np.asfortranarray, lambda x: x.astype(">f4"), lambda x: np.asfortranarray(x, ">f8")],
    ids=["Fortran order", "big-endian", "both, in float64"],
)
def test_arrays_and_paths(stored):
    (folder := Path("mes modèles (2)")).mkdir()
    Path("model.onnx").rename(model := folder / "MODÈLE 1.ONNX")
    text = folder / "MODÈLE 1.MLIR"
    assert opt.main([str(model), "-o", str(text)]) == 0
    with open(one := folder / "ENTRÉE=1.NPY", "wb") as file:
        np.save(file, stored(rows(3)["x"]))
    with open(archive := folder / "ENTRÉES.NPZ", "wb") as file:
        np.savez(file, x=stored(rows(3)["x"]))
    expected, output = lamina.compile(perceptron())(**rows(3)), folder / "RÉSULTAT.NPZ"
    for words in ([model, "--input", f"x={one}"], [text, "--inputs", archive]):
        assert run.main([*map(str, words), "--output", str(output)]) == 0
        np.testing.assert_array_equal(np.load(output)["y"], expected)
        output.unlink()
