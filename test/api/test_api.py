import gc
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import lamina
import numpy as np
import pytest
from lamina import JitConfig, LaminaError
from lamina.dialects import nn
from lamina.dialects.settings import STAGES, completed_stage
from lamina.driver.passes import PASSES, available_passes
from lamina.tools.demo import DEMOS, onnx_model
from sample_models import ADD_EXP, assert_close, feeds_for, perceptron, rows, saved
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Watch(ModulePass):
    name = "watch"
    seen: list = field(default_factory=list)

    def apply(self, ctx, op):
        self.seen.append(completed_stage(op))


@dataclass(frozen=True)
class BreakTypes(ModulePass):
    name = "break-types"

    def apply(self, ctx, op):
        gelu = next(each for each in op.walk() if isinstance(each, nn.GeluOp))
        gelu.operands = [gelu.parent.args[0]]


def test_every_kind_of_source_gives_the_same_bits(tmp_path):
    proto, feeds = perceptron(), rows(5)
    path, module = saved(proto, tmp_path, external=True), lamina.import_model(proto)
    lamina.save_module(module, tmp_path / "model.mlir")
    disguised = [shutil.copy(path, tmp_path / "onnx.mlir"), tmp_path / "TEXT.ONNX"]
    disguised[1].write_text(lamina.print_module(module).replace("\n", "\r\n"), "utf-8-sig")
    expected = lamina.compile(proto).run(feeds)
    assert_close(expected, lamina.interpret(proto, feeds))
    texts = [tmp_path / "model.mlir", lamina.print_module(module)]
    for source in (path, str(path), module, *texts, *disguised):
        np.testing.assert_array_equal(lamina.compile(source).run(feeds), expected)


def test_compiling_leaves_a_module_as_it_was():
    module = lamina.import_model(perceptron())
    before = lamina.print_module(module)
    lamina.compile(module)
    lamina.interpret(module, rows(1))
    assert lamina.print_module(module) == before


def test_compiling_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(LaminaError):
        lamina.compile("not IR\n")
    assert gc.get_threshold() == before


def test_one_compilation_serves_every_batch():
    model = lamina.compile(perceptron())
    assert model.inputs[0].shape == ("batch", 19)
    for count in (1, 37, 0):
        assert_close(model.run(rows(count)), lamina.interpret(perceptron(), rows(count)))


@pytest.mark.parametrize("prepare", [lambda proto: proto, lamina.import_model])
def test_params_bind_dimensions(prepare):
    source = prepare(perceptron())
    model = lamina.compile(source, params="batch:3")
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((3, 19), (3, 7))
    assert_close(model.run(rows(3)), lamina.interpret(source, rows(3)))
    with pytest.raises(lamina.InputError, match="did you mean 'batch'"):
        lamina.compile(source, params={"bach": 3})


def test_a_failed_guard_compiles_a_specialisation(tmp_path):
    proto = onnx_model("g (float[n] a, float[m] b) => (float[] y) { y = Add(a, b) }")
    model = lamina.compile(saved(proto, tmp_path))
    a, b = np.arange(5, dtype=np.float32), np.float32([10])
    np.testing.assert_array_equal(model(a, a), a + a)
    np.testing.assert_array_equal(model(a, b), a + b)
    with pytest.raises(LaminaError, match=r"\[5\] and \[2\] do not broadcast"):
        model(a, a[:2])


def test_set_jit_config_recompiles_and_keeps_explicit_options():
    model = lamina.compile(ADD_EXP, config=JitConfig("O0"))
    pinned = lamina.compile(ADD_EXP, config=JitConfig("O0"), kernel_fusion_level=0)
    expected = model.run(feeds_for(model))
    assert model.stats.launches == 2
    for each in (model, pinned):
        each.set_jit_config(JitConfig("O2"))
    assert (model.stats.launches, pinned.stats.launches) == (1, 2)
    assert_close(model.run(feeds_for(model)), expected)


def test_recompiling_never_mixes_two_versions_of_a_file(tmp_path):
    model = lamina.compile(saved(perceptron(), tmp_path))
    saved(DEMOS["conv net"](), tmp_path)
    with pytest.raises(lamina.InvalidModelError, match="has changed since the model was compiled"):
        model.set_jit_config(JitConfig("O0"))
    assert model.run(rows(2))[0].shape == (2, 7)


@pytest.mark.slow
@pytest.mark.parametrize("name", DEMOS)
def test_every_stage_prints_parses_interprets_and_resumes(name):
    direct = lamina.compile(DEMOS[name]())
    feeds, module = feeds_for(direct), lamina.import_model(DEMOS[name]())
    expected = direct.run(feeds)
    for stage in STAGES:
        lamina.run_pipeline(module, f"lamina-{stage}")
        text = lamina.print_module(module)
        parsed = lamina.import_model(text)
        assert (completed_stage(parsed), lamina.print_module(parsed)) == (stage, text)
        assert_close(lamina.interpret(parsed, feeds), expected)
        np.testing.assert_array_equal(lamina.compile(parsed).run(feeds), expected, stage)


def test_special_values_and_names_survive_every_stage():
    proto = onnx_model(
        'g (float[3] "input:0") => (float[3] y) <float[3] c = {-inf, nan, -0.0}>'
        '{ y = Mul("input:0", c) }'
    )
    module, feeds = lamina.import_model(proto), {"input:0": np.ones(3, np.float32)}
    for stage in STAGES:
        lamina.run_pipeline(module, f"lamina-{stage}")
        module = lamina.import_model(lamina.print_module(module))
        assert str(lamina.compile(module).run(feeds)[0].tolist()) == "[-inf, nan, -0.0]"


def test_a_module_that_was_fused_by_hand_carries_on():
    module = lamina.import_model(perceptron())
    lamina.run_pipeline(module, "canonicalize,cse,nn-fuse{level=2}")
    assert_close(lamina.compile(module).run(rows(3)), lamina.interpret(perceptron(), rows(3)))


def test_resuming_keeps_the_recorded_options_and_refuses_conflicts():
    module = lamina.import_model(ADD_EXP)
    lamina.run_pipeline(module, "lamina-layout", kernel_fusion_level=0, cse=False, mcpu="haswell")
    text = lamina.print_module(module)
    assert lamina.compile(text).stats.launches == 2
    assert lamina.compile(text, kernel_fusion_level=2).stats.launches == 1
    with pytest.raises(LaminaError, match="completed the stage 'simplify' with cse=False"):
        lamina.compile(text, cse=True)
    with pytest.raises(LaminaError, match="laid out for haswell"):
        lamina.compile(text, mcpu="znver3")


def test_inserted_passes_run_at_their_places():
    watch = Watch()
    places = ("after:loops", "after:import", "before:fuse", "after:fuse")
    lamina.compile(ADD_EXP, passes={place: [watch] for place in places})
    assert watch.seen == ["import", "layout", "fuse", "loops"]


def test_a_pass_that_breaks_the_ir_is_named():
    with pytest.raises(lamina.InvalidModelError, match=r"after pass 'break-types'.*nn\.gelu"):
        lamina.compile(perceptron(), passes={"after:import": [BreakTypes()]})


def test_the_table_of_passes_lists_every_pass():
    root = Path(lamina.__file__).parent
    files = (x for package in root.glob("*/__init__.py") for x in package.parent.rglob("*.py"))
    declared = re.compile(r'^    name = "(\w+-[\w-]+|bufferize)"$', re.MULTILINE)
    names = {name for x in files for name in declared.findall(x.read_text())}
    assert names - {"user-function"} == set(PASSES)  # That one only wraps a user's function.


@pytest.mark.parametrize("name", PASSES)
def test_the_table_of_passes_has_their_own_names(name):
    assert available_passes()[name]().name == name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"device": "ROCm", "num_non_cpu": 99}, "needs 99 GPUs|ROCm is not available"),
        ({"config": "O2"}, "config must be a lamina.JitConfig"),
        ({"passes": [Watch()]}, "passes must map places to passes"),
        ({"passes": {"before:fusion": [Watch()]}}, "did you mean 'before:fuse'"),
        ({"passes": {"before:fuse": [Watch]}}, "instances of passes"),
        ({"passes": {"before:fuse": "nn-fus"}}, "unknown pass 'nn-fus'; did you mean 'nn-fuse'"),
        ({"passes": {"before:fuse": "nn-fuse{lvl=1}"}}, "lvl"),
        ({"mcpu": "haswel"}, "did you mean 'haswell'"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(LaminaError, match=message):
        lamina.compile(ADD_EXP, **arguments)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read: No such file"),
        (b"", "the file is empty"),
        (perceptron().SerializeToString()[:900], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04", "zip archive"),
        (b"func.func @main( {", r":1:\d+: "),
        (b"func.func \xff", "byte 10 is not UTF-8"),
    ],
    ids=range(7),
)
def test_wrong_files(content, message, tmp_path):
    if content is not None:
        (tmp_path / "model").write_bytes(content)
    with pytest.raises(LaminaError, match=message) as error:
        lamina.compile(tmp_path / "model")
    assert str(error.value).startswith(str(tmp_path / "model"))


def test_a_source_of_another_type():
    with pytest.raises(lamina.InvalidModelError, match=r"a model must be a path.*got a dict"):
        lamina.compile({})
