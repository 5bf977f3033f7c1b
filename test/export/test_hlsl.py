"""The HLSL project, run by its own host."""

import json
import subprocess
import sys

import control_models
import lamina
import numpy as np
import pytest
from lamina.runtime.gpu.hlsl.host.model import Model, ModelError
from lamina.tools import compile as compile_tool
from lamina.tools.demo import DEMOS
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from sample_models import assert_close, perceptron, rows, saved
from sampling import sampled
from training_models import embedding


@pytest.fixture
def export(tmp_path):
    def export(source, *flags):
        words = [saved(source, tmp_path), "-o", tmp_path / "rt", "-fdefault_device=HLSL", *flags]
        assert compile_tool.main(list(map(str, words))) == 0
        return tmp_path / "rt/hlsl_codegen"

    return export


def main_test(folder, *words):
    """From another folder, and with no way to import Lamina."""
    script = (
        "import runpy, sys; sys.modules['lamina'] = None; sys.argv.pop(0);"
        "sys.path.insert(0, sys.argv[0].rpartition('/')[0]); runpy.run_path(sys.argv[0])"
    )
    command = [sys.executable, "-B", "-c", script, folder / "main_test.py", *words]
    return subprocess.run(command, cwd="/", capture_output=True, text=True)


def test_main_test_needs_no_lamina(export, hlsl):
    flags = "-fcodegen_debug", "-fcodegen_timing", "-fextern_result_memory"
    done = main_test(export(perceptron(), *flags), "--steps=1", "batch=3")
    lines = done.stdout.splitlines()
    assert lines[-1].startswith("Summary: [min, max, mean] = ["), done.stderr
    printed = lines[lines.index("y: float32[3, 7]") + 1].split()[:10]
    (wanted,) = lamina.interpret(perceptron(), {"x": np.ones((3, 19), np.float32)})
    assert_close([np.array(printed, np.float32)], [wanted.ravel()[:10]])
    assert [line.split()[0] for line in lines[:4]] == ["[timing]", "[debug]"] * 2
    assert f"node 'y', output 0: 21 x float32, min {wanted.min():.3f}"[:-2] in lines[3]


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ((), 1),
        (("-fkernels_as_files",), 2),
        (("-fkernels_as_files", "-fkernels_files_number=1"), 1),
    ],
)
def test_one_project_serves_every_size(flags, files, export, hlsl):
    model = Model(folder := export(perceptron(), *flags))
    assert len(list(folder.rglob("*.hlsl"))) == files + 1
    for size in (3, 0, 70, 3):
        assert_close(model.run(rows(size)), lamina.interpret(perceptron(), rows(size)))


@pytest.mark.slow
@pytest.mark.parametrize("name", DEMOS)
def test_a_conv_net_and_a_transformer_block(name, export, hlsl):
    model = Model(export(source := DEMOS[name]()))
    (tensor,) = model.manifest["inputs"]
    feeds = {tensor["name"]: OnnxGraph().normal(*tensor["shape"])}
    assert_close(model.run(feeds), run_onnxruntime(source, feeds))


@pytest.mark.parametrize("name", sampled(control_models.CASES, 6))
def test_loops_and_conditionals(name, export, hlsl):
    source, all_feeds = control_models.CASES[name]()
    model = Model(export(source))
    for feeds in all_feeds:
        assert_outputs_agree(model.run(feeds), run_onnxruntime(source, feeds))


def test_slices_of_bytes_start_anywhere(export, hlsl):
    g = OnnxGraph()
    body = g.subgraph()
    total, row = (body.declare(name, np.int8, [5]) for name in ("total", "row"))
    step = body.graph(body.Add(total, row), body.Mul(total, row))
    given = (g.input(g.rng.integers(-9, 9, shape, np.int8)) for shape in (5, (7, 5)))
    source = g.model(*g.Scan(*given, body=step, num_scan_inputs=1, outputs=2))
    expected = lamina.interpret(source, g.feeds)
    assert_outputs_agree(Model(export(source)).run(g.feeds), expected)
    assert_outputs_agree(lamina.compile(source, device="hlsl").run(g.feeds), expected)


def test_the_data_may_decide_a_size(export, hlsl):
    g = OnnxGraph()
    source = g.model(g.NonZero(g.input([[0.0, 2.0, 3.0], [4.0, 0.0, 0.0]])))
    assert_outputs_agree(Model(export(source)).run(g.feeds), run_onnxruntime(source, g.feeds))


def test_training_keeps_its_weights(export, hlsl):
    optimizer = json.dumps({"optimizer": "SGD", "learning_rate": 0.01})
    options = {"training_mode": True, "autodiff": True, "training_optimizer": optimizer}
    model = Model(export(perceptron(), *(f"-f{name}={x}" for name, x in options.items())))
    reference = lamina.compile(perceptron(), **options)
    for _ in range(3):
        assert_close(model.run(rows(3)), reference.run(rows(3)))


def test_a_failed_step_changes_no_variable(export, hlsl):
    flags = "-ftraining_mode", "-fautodiff", '-ftraining_optimizer={"optimizer": "Adam"}'
    model = Model(export(embedding(), *flags, "-ftraining_loss=cross_entropy"))
    before = list(map(model.read, model.manifest["variables"]))
    with pytest.raises(ModelError, match="index 7 is out of range"):
        model.run({"ids": np.array([0, 7]), "target": np.array([0, 1])})
    np.testing.assert_equal(list(map(model.read, model.manifest["variables"])), before)


def test_bad_inputs_are_named(export, hlsl):
    g = OnnxGraph()
    table = g.weight(g.normal(7, 30))
    source = g.model(g.Gather(table, g.input([1, 2], "picks", ["count"]), name='look"up\n'))
    model = Model(export(source, "-fextern_result_memory"))
    outputs = [np.empty((2, 30), np.float32)]
    for feeds, message in [
        ({"picks": np.array([1, 9])}, "up.': index 9 is out of range for an axis of 7"),
        ({"picks": np.ones(2)}, r"'picks' must be int64\[2\], got float64\[2\]"),
        ({"picks": np.array(1)}, "'picks' must have 1 axes"),
        ({"picks": np.array([1])}, r"outputs must be float32\[1, 30\], got float32\[2, 30\]"),
        ({"pick": np.array([1])}, "no input 'pick'"),
        ({}, "'picks' is missing"),
    ]:
        with pytest.raises(ModelError, match=f"(?s){message}"):
            model.run(feeds, outputs)
    with pytest.raises(ModelError, match="pass the outputs"):
        model.run(g.feeds)
    model.run(g.feeds, outputs)
    assert_close(outputs, lamina.interpret(source, g.feeds))


def test_a_wrong_weight_file_is_named(export):
    path = (folder := export(perceptron())) / "Constant/weights.bin"
    whole = path.read_bytes()
    for content, message in [(whole[:-1], "it has"), (bytes(len(whole)), "these are another")]:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=rf"weights\.bin: {message}"):
            Model(folder)
    path.unlink()
    done = main_test(folder)
    assert done.returncode == 1 and done.stderr.startswith(f"error: {path}: cannot read")
