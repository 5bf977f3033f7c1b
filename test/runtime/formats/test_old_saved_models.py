"""Saved models of earlier versions open whole."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import onnx
import pytest
import xxhash
from onnx_graphs import OnnxGraph

RNG = np.random.default_rng(0)
X, B, W = (RNG.standard_normal(shape, np.float32) for shape in ((3, 21), (1, 21), (21, 37)))
RELEASES = {1: "51dfb74", 2: "65a1f1a"}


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
    (package := tmp_path / "release" / "lamina").mkdir(parents=True)
    root = Path(__file__).parents[3]
    archive = subprocess.check_output(["git", "-C", root, "archive", RELEASES[version]])
    subprocess.run(["tar", "-x", "-C", package], input=archive, check=True)
    script = "import sys, lamina; lamina.compile(sys.argv[1]).save(sys.argv[2])"
    # Without the site module, no editable install stands in the way.
    paths = os.pathsep.join([str(package.parent), *sys.path])
    command = [sys.executable, "-S", "-c", script, source, saved := tmp_path / "saved"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, cwd=tmp_path, check=True)
    source.unlink()
    assert struct.unpack_from("<Q", saved.read_bytes(), 8) == (version,)
    assert_right(model := lamina.load(saved), X)
    if version > 1:
        assert_right(model, B)
