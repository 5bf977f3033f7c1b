"""What earlier versions stored opens whole."""

import json
import struct

import lamina
import numpy as np
import onnx
import pytest
import xxhash
from lamina.dialects.settings import STAGES
from onnx_graphs import OnnxGraph
from releases import FIRST, SECOND, run_release

RNG = np.random.default_rng(0)
X, B, W = (RNG.standard_normal(shape, np.float32) for shape in ((3, 21), (1, 21), (21, 37)))
RELEASES = {1: FIRST, 2: SECOND}


@pytest.fixture
def source(tmp_path):
    g = OnnxGraph()
    x, b = g.declare("x", np.float32, ["n", 21]), g.declare("b", np.float32, ["m", 21])
    onnx.save(g.model(g.MatMul(g.Add(x, b), W)), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def assert_right(model, b):
    np.testing.assert_allclose(model(X, b), (X + b) @ W, atol=1e-4)


def save_version_2(source, path, *, embeds):
    """Today's code and weights, under the header and the origin that version 2 had."""
    lamina.compile(source).save(path)
    data, sections = path.read_bytes(), []
    start = 80
    for size in struct.unpack_from("<6Q", data, 16)[::2]:
        sections.append(data[start : (start := start + size)])
    manifest, content = json.loads(sections[0]), source.read_bytes()
    del manifest["weight_offsets"], manifest["borrowed"]
    recipe = {"dims": {}, "options": {}, "input_types": [], "is_evaluation": False}
    recipe |= {"path": str(source), "format": "onnx"}
    recipe["digests"] = [xxhash.xxh3_128_hexdigest(content)]
    span = [len(sections[1]), len(sections[1]) + len(content)]
    manifest["origin"] = {"recipe": recipe, "files": {source.name: span} if embeds else {}}
    sections[:2] = json.dumps(manifest).encode(), sections[1] + content
    header = b"\x89LAMINA\n" + struct.pack("<Q", 2)
    header += b"".join(struct.pack("<QQ", len(x), xxhash.xxh3_64_intdigest(x)) for x in sections)
    path.write_bytes(header + b"".join(sections))


@pytest.mark.parametrize("embeds", [True, False])
def test_version_2_makes_specialisations_and_stands_alone_once_saved_again(
    embeds, source, tmp_path
):
    save_version_2(source, old := tmp_path / "old", embeds=embeds)
    assert_right(lamina.load(old), B)
    lamina.load(old).save(tmp_path / "new")
    source.unlink()
    assert_right(lamina.load(tmp_path / "new"), B)


def test_version_2_takes_no_other_file_for_its_large_source(source, tmp_path):
    save_version_2(source, old := tmp_path / "old", embeds=False)
    source.write_bytes(source.read_bytes().replace(W.tobytes(), (-W).tobytes()))
    assert_right(model := lamina.load(old), X)
    with pytest.raises(lamina.InputError, match=r"needs its source: .*the file has changed"):
        model(X, B)


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASES)
def test_what_a_release_really_saved(version, source, tmp_path):
    script = "lamina.compile(sys.argv[1]).save(sys.argv[2])"
    run_release(RELEASES[version], tmp_path, script, source, saved := tmp_path / "saved")
    source.unlink()
    assert struct.unpack_from("<Q", saved.read_bytes(), 8) == (version,)
    assert_right(model := lamina.load(saved), X)
    if version > 1:
        assert_right(model, B)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cuda", "rocm"])
def test_what_a_release_saved_for_a_gpu(device, source, tmp_path, gpu, rocm):
    script = f"lamina.compile(sys.argv[1], device='{device}').save(sys.argv[2])"
    run_release(SECOND, tmp_path, script, source, saved := tmp_path / "saved")
    assert_right(model := lamina.load(saved), X)
    assert_right(model, B)


@pytest.mark.slow
@pytest.mark.parametrize("commit", [FIRST, SECOND])
def test_the_ir_text_of_a_release_resumes_from_every_stage(commit, source, tmp_path):
    script = f"""
for stage in {STAGES[1:]}:
    lamina.run_pipeline(module := lamina.import_model(sys.argv[1]), "lamina-" + stage)
    lamina.save_module(module, stage + ".mlir")"""
    run_release(commit, tmp_path, script, source)
    for stage in STAGES[1:]:
        assert_right(lamina.compile(tmp_path / f"{stage}.mlir"), X)


@pytest.mark.slow
def test_the_checkpoint_of_a_release_resumes(source, tmp_path):
    np.savez(tmp_path / "batch", **(batch := {"x": X, "b": X, "target": X @ W / 2}))
    script = """
import numpy as np
trainer, batch = lamina.Trainer("model.onnx", "Adam", "mse"), dict(np.load("batch.npz"))
trainer.step(batch)
trainer.save_checkpoint("checkpoint")
np.save("losses", [trainer.step(batch) for _ in range(3)])"""
    run_release(SECOND, tmp_path, script)
    trainer = lamina.Trainer(source, "Adam", "mse")
    trainer.load_checkpoint(tmp_path / "checkpoint")
    losses = [trainer.step(batch) for _ in range(3)]
    np.testing.assert_allclose(losses, np.load(tmp_path / "losses.npy"), rtol=1e-5)
