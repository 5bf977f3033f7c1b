"""A model holds all that its specialisations need, and holds each weight once."""

import logging
import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import lamina
import numpy as np
import onnx
import pytest
from lamina.api.models import compilation_of
from lamina.dialects import nn
from lamina.dialects.common.array_syntax import DataAttr
from lamina.dialects.common.arrays import Array
from lamina.driver.compilation import Compilation
from lamina.driver.extensions import registry
from lamina.runtime.specialisations import MOST_SPECIALISATIONS
from lamina.runtime.system import spool
from lamina.tools import opt, run
from onnx import numpy_helper
from onnx_graphs import OnnxGraph
from xdsl.passes import ModulePass

RNG = np.random.default_rng(0)
X, B, W = (RNG.standard_normal(shape, np.float32) for shape in ((3, 21), (1, 21), (21, 37)))


def broadcasting(weight=W):
    """(x + b) @ w, which needs a specialisation when b has one row."""
    g, width = OnnxGraph(), len(weight)
    x, b = g.declare("x", np.float32, ["n", width]), g.declare("b", np.float32, ["m", width])
    return g.model(g.MatMul(g.Add(x, b), g.weight(weight, "w")))


def assert_broadcasts(model, weight=W):
    np.testing.assert_allclose(model.run({"x": X, "b": B})[0], (X + B) @ weight, atol=1e-4)


def reloaded(model, folder):
    model.save(folder / "saved.lamina")
    return lamina.load(folder / "saved.lamina")


def specialisations_of(model):
    return [build.program for build in model._build.specialisations._kept.values()]


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "source" / "model.onnx").parent.mkdir()
    onnx.save(broadcasting(), path, save_as_external_data=True, location="data")
    return path


@dataclass(frozen=True)
class ScaleWeights(ModulePass):
    name = "scale-weights"
    factor: int = 2

    def apply(self, ctx, op):
        for constant in (x for x in op.walk() if isinstance(x, nn.ConstantOp) and x.shape):
            constant.value = DataAttr(Array.of(constant.value.data.read() * self.factor))


def test_editing_a_proto_reaches_nothing_that_was_made_of_it(tmp_path):
    model, trainer = lamina.compile(proto := broadcasting()), lamina.Trainer(proto, "SGD", "mse")
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(-W, "w"))
    proto.graph.node[0].op_type = "Sub"
    for each in (model, reloaded(model, tmp_path), trainer.model()):
        assert_broadcasts(each)
    model.set_jit_config(lamina.JitConfig("O1"))
    assert_broadcasts(model)


def overwrite(source):
    with open(source.parent / "data", "r+b") as file:
        file.write(bytes(W.nbytes))


@pytest.mark.parametrize(
    "damage",
    [
        overwrite,
        lambda source: onnx.save(broadcasting(-W), source),
        lambda source: shutil.rmtree(source.parent),
    ],
    ids=["data", "graph", "gone"],
)
def test_the_fate_of_its_files_does_not_reach_a_model(damage, source, tmp_path, cache_dir):
    fresh, cached, from_ir = map(lamina.compile, (source, source, lamina.import_model(source)))
    trainers = [lamina.Trainer(source, "SGD", "mse") for _ in ("fresh", "cached")]
    damage(source)
    shutil.rmtree(cache_dir / "models")
    for model in (fresh, cached, from_ir, *(trainer.model() for trainer in trainers)):
        assert_broadcasts(reloaded(model, tmp_path))
        assert_broadcasts(model)


def test_a_trainer_of_fixed_shapes_needs_no_file(source):
    trainer = lamina.Trainer(source, "SGD", "mse", params={"n": 3, "m": 1})
    shutil.rmtree(source.parent)
    assert_broadcasts(trainer.model())


@pytest.mark.parametrize("make", [broadcasting, lambda: lamina.import_model(broadcasting())])
def test_a_trained_model_is_saved_with_its_specialisations(make, tmp_path):
    trainer = lamina.Trainer(make(), {"optimizer": "SGD", "learning_rate": 0.1}, "mse")
    trainer.step({"x": X, "b": B, "target": np.zeros((3, 37), np.float32)})
    model, trained = trainer.model(), trainer.weights["w"]
    assert not np.allclose(trained, W, atol=1e-2)
    trainer.weights["w"] = W
    assert_broadcasts(reloaded(reloaded(model, tmp_path), tmp_path), trained)
    assert_broadcasts(model, trained)


def test_a_file_holds_each_weight_once(tmp_path):
    weight = RNG.standard_normal((300, 301), np.float32)
    trainer = lamina.Trainer(proto := broadcasting(weight), "SGD", "mse")
    trainer.weights["w"] = -weight
    for model in (*map(lamina.compile, (proto, lamina.import_model(proto))), trainer.model()):
        model.save(tmp_path / "model")
        assert (tmp_path / "model").stat().st_size < 1.4 * weight.nbytes


def test_rearranged_weights_are_read_back_and_folded_ones_are_copied():
    g = OnnxGraph()
    x = g.Add(*(g.declare(name, np.float32, [name + "s", 21]) for name in "xb"))
    merged = [g.MatMul(x, g.normal(21, columns)) for columns in (37, 5, 18)]
    transposed = g.Gemm(x, g.normal(19, 21), transB=1)
    padded = g.MatMul(x, g.Pad(g.normal(21, 7), [0, 2, 0, 1]))
    image = g.Conv(g.Reshape(x, [-1, 3, 7, 1]), g.normal(11, 3, 3, 1))
    folded = g.MatMul(x, g.Exp(g.normal(21, 16)))
    proto = g.model(*merged, transposed, padded, image, folded)
    _, again = compilation_of(proto).run_and_keep()
    assert again.kept.spool.size == 21 * 16 * 4
    for tensor in (tensor for tensor in proto.graph.initializer if len(tensor.dims) > 1):
        kept = again.source.arrays[tensor.name].read()
        np.testing.assert_array_equal(kept, numpy_helper.to_array(tensor))


def stepping():
    """It has no code of its own, so the first specialisation packs the weight."""
    g = OnnxGraph()
    product = g.MatMul(g.declare("x", np.float32, [3, 21]), W)
    return g.model(g.Slice(product, [0], [37], [1], g.declare("step", np.int64, [1])))


@pytest.mark.parametrize("has_room", [True, False])
def test_large_tensors_wait_in_a_temporary_file_if_there_is_room(has_room, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_SMALL_BYTES", 100)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path if has_room else tmp_path / "none"))
    model = reloaded(lamina.compile(stepping()), tmp_path)
    assert isinstance(model._build.program.origin.spool._place, int) == has_room
    assert os.listdir(tmp_path) == ["saved.lamina"]
    np.testing.assert_allclose(model(X, [2]), (X @ W)[:, ::2], atol=1e-4)


def test_damage_to_the_source_in_a_saved_model_is_noticed(tmp_path):
    lamina.compile(stepping()).save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    with pytest.raises(lamina.InvalidModelError, match="checksum"):
        lamina.load(path)


def test_a_specialisation_borrows_the_weights_of_its_model(source, tmp_path, cache_dir, caplog):
    caplog.set_level(logging.INFO, "lamina")
    model = lamina.compile(source)
    for each, hits in ((model, 0), (reloaded(model, tmp_path), 1)):
        assert_broadcasts(each)
        (specialisation,) = specialisations_of(each)
        assert (
            specialisation.lenders == (each._build.program.weights,)
            and specialisation.weights.size == 0
        )
        assert caplog.text.count("the whole model is in the cache") == hits


def test_specialisations_share_weights_that_outlive_the_first():
    model = lamina.compile(stepping())
    for step in range(1, MOST_SPECIALISATIONS + 3):
        np.testing.assert_allclose(model(X, [step]), (X @ W)[:, ::step], atol=1e-4)
    assert all(
        specialisation.weights.size < W.nbytes for specialisation in specialisations_of(model)
    )
    assert len({specialisation.lenders for specialisation in specialisations_of(model)}) == 1


def test_specialisations_share_weights_on_the_gpu(gpu):
    model = lamina.compile(broadcasting(), device="cuda")
    assert_broadcasts(model)
    (specialisation,) = model._build.specialisations._kept.values()
    memories = [
        {copy.memory for copy in build.executor._loaded_programs[0]._weights}
        for build in (model._build, specialisation)
    ]
    assert memories[0] == memories[1] and len(memories[0]) == 1


def test_eight_threads_compile_a_specialisation_once(monkeypatch):
    model, barrier = lamina.compile(broadcasting()), threading.Barrier(8)
    compiled, real = [], Compilation.run
    monkeypatch.setattr(Compilation, "run", lambda self: compiled.append(self.facts) or real(self))

    def call(_):
        barrier.wait()
        assert_broadcasts(model)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(call, range(8)))
    assert list(map(str, compiled)) == ["m = 1"]


def test_ir_makes_specialisations_in_every_form(source, tmp_path):
    module = lamina.import_model(source)
    lamina.run_pipeline(module, [ScaleWeights(3), "lamina-fuse"])
    lamina.save_module(module, tmp_path / "saved.mlir", generic=True)
    shutil.rmtree(source.parent)
    assert_broadcasts(lamina.compile(tmp_path / "saved.mlir"), 3 * W)
    assert_broadcasts(reloaded(lamina.compile(tmp_path / "saved.mlir"), tmp_path), 3 * W)


def test_ir_from_the_tools_makes_specialisations(source, tmp_path, capsys):
    first, second = str(tmp_path / "first.mlir"), str(tmp_path / "second.mlir")
    assert opt.main([str(source), "-o", first]) == 0
    assert opt.main([first, "-p", "lamina-plan", "-o", second]) == 0
    assert opt.main([first]) == 0
    for each in (second, capsys.readouterr().out):
        assert_broadcasts(lamina.compile(each))
    assert_broadcasts(lamina.compile(first, params={"n": 3}))


def test_gradients_make_specialisations():
    _, gradient = lamina.compile(lamina.grad(broadcasting(), "b"))(X, B)
    np.testing.assert_allclose(gradient, 3 * W.sum(1)[None], atol=1e-4)


def test_edited_ir_gets_no_specialisation_of_what_it_was():
    text = lamina.print_module(lamina.import_model(broadcasting()))
    model = lamina.compile(text.replace("nn.add", "nn.sub"))
    np.testing.assert_allclose(model(X, 2 * X), -X @ W, atol=1e-4)
    with pytest.raises(lamina.InputError, match=r"got m = 1.*edited since it was imported"):
        model(X, B)


def test_printed_ir_needs_the_cache_only_for_specialisations(source, tmp_path, cache_dir):
    text = lamina.print_module(lamina.import_model(source))
    shutil.rmtree(cache_dir)
    lamina.save_module(lamina.import_model(text), tmp_path / "saved.mlir")
    for model in map(lamina.compile, (text, tmp_path / "saved.mlir")):
        np.testing.assert_allclose(reloaded(model, tmp_path)(X, X), 2 * X @ W, atol=1e-4)
        with pytest.raises(lamina.InputError, match="can compile no specialisation"):
            model(X, B)


def test_passes_run_again_for_the_specialisations_of_a_saved_model(tmp_path):
    passes = {"after:import": iter([ScaleWeights(3)]), "before:fuse": "cse"}
    model = lamina.compile(broadcasting(), passes=passes)
    passes.clear()
    assert_broadcasts(model, 3 * W)
    assert_broadcasts(reloaded(model, tmp_path), 3 * W)


def test_a_pass_that_cannot_be_stored_is_never_left_out(tmp_path, caplog):
    object.__setattr__(step := ScaleWeights(), "secret", 1)
    model = reloaded(lamina.compile(broadcasting(), passes={"after:import": step}), tmp_path)
    assert "cannot compile specialisations: the pass 'scale-weights'" in caplog.text
    with pytest.raises(lamina.InputError, match="compiled for"):
        model(X, B)


def test_specialisations_are_imported_with_the_rules_of_their_model(tmp_path):
    registry().add_onnx_rule("MatMul", lambda x, w: -(x @ w))
    registry().extensions.append("negated")
    model = lamina.compile(broadcasting())
    loaded = reloaded(model, tmp_path)
    registry.cache_clear()
    assert_broadcasts(model, -W)
    with pytest.raises(lamina.InputError, match="needs the rule for 'MatMul'"):
        loaded(X, B)


@pytest.mark.parametrize("name", ["model.onnx", "data"])
def test_saving_does_not_overwrite_the_source(name, source, capsys):
    path = source.with_name(name)
    before, trainer = path.read_bytes(), lamina.Trainer(source, "SGD", "mse")
    for save in (lamina.compile(source).save, trainer.save_checkpoint):
        with pytest.raises(lamina.LaminaError, match="refusing to overwrite the model's source"):
            save(path)
    assert run.main([str(source), "--save", str(path)]) == 1
    assert opt.main([str(source), "-o", str(path)]) == 1
    assert path.read_bytes() == before


def test_only_ir_may_overwrite_ir(tmp_path):
    lamina.save_module(lamina.import_model(broadcasting()), path := tmp_path / "model.mlir")
    model = lamina.compile(path)
    for name in ("model.mlir", "model.mlir.safetensors"):
        with pytest.raises(lamina.LaminaError, match="refusing to overwrite the model's IR"):
            model.save(tmp_path / name)
    lamina.save_module(lamina.import_model(broadcasting(-W)), path)
    assert_broadcasts(model)
