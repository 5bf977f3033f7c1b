"""Models in files: where their weights stay, and what damage to them is called."""

import tracemalloc

import numpy as np
import onnx
import pytest
from lamina.dialects import nn
from lamina.errors import InvalidModelError, LaminaError
from lamina.frontend.onnx import external_files, import_onnx
from onnx import TensorProto, helper, numpy_helper
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_interpreter, run_onnxruntime


def model_with_weights():
    """It has an initializer, one in ``float_data``, and a Constant node, all large."""
    g = OnnxGraph()
    listed = helper.make_tensor("listed", TensorProto.FLOAT, [41, 13], g.normal(41 * 13).tolist())
    g.initializers.append(listed)
    inner = g.Constant(value=numpy_helper.from_array(g.normal(13, 29), "inner"))
    hidden = g.MatMul(g.MatMul(g.random_input(3, 17), g.normal(17, 41)), "listed")
    return g.model(g.MatMul(hidden, inner)), g.feeds


def save_with_data(model, path, location="weights.bin"):
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=location, convert_attribute=True)
    return path


def weight_files(module):
    constants = (op for op in module.walk() if isinstance(op, nn.ConstantOp))
    return [op.value.data.place[0].name for op in constants]


def edit_external_data(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[1].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_embedded_weights_stay_in_the_models_file(tmp_path):
    model, feeds = model_with_weights()
    onnx.save(model, path := tmp_path / "model.onnx")
    assert weight_files(import_onnx(path)) == ["model.onnx"] * 3
    assert external_files(path) == []
    assert_outputs_agree(run_interpreter(path, feeds), run_onnxruntime(model, feeds))


def test_importing_copies_no_weight(tmp_path):
    g = OnnxGraph()
    model = g.model(g.MatMul(g.random_input(1, 2048), g.normal(2048, 2048)))
    onnx.save(model, path := tmp_path / "model.onnx")
    tracemalloc.start()
    import_onnx(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10


def test_external_weights_stay_in_theirs(tmp_path):
    model, feeds = model_with_weights()
    expected = run_onnxruntime(model, feeds)
    path = save_with_data(model, tmp_path / "model.onnx")
    assert sorted(weight_files(import_onnx(path))) == ["model.onnx", "weights.bin", "weights.bin"]
    assert external_files(path) == [tmp_path / "weights.bin"]
    assert_outputs_agree(run_interpreter(path, feeds), expected)


def test_both_files_may_be_links_into_one_folder(tmp_path):
    path = save_with_data(model_with_weights()[0], tmp_path / "snapshot" / "model.onnx")
    (tmp_path / "blobs").mkdir()
    for number, link in enumerate([path, path.with_name("weights.bin")]):
        link.symlink_to(link.rename(tmp_path / "blobs" / str(number)))
    assert len(weight_files(import_onnx(path))) == 3


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_data_outside_the_folder_is_refused(tmp_path, route):
    path = save_with_data(model_with_weights()[0], tmp_path / "model" / "model.onnx")
    (outside := tmp_path / "outside.bin").write_bytes(path.with_name("weights.bin").read_bytes())
    path.with_name("link.bin").symlink_to(outside)
    location = {"parent": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[route]
    edit_external_data(path, location=location)
    for read in (import_onnx, external_files):
        with pytest.raises(InvalidModelError, match="lies outside the model's folder"):
            read(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, r"gone\.bin: cannot read weights: No such file"),
        ({"location": ""}, "needs a file name"),
        ({"length": "8"}, r"float32\[17, 41\] takes 2788 bytes, got 8"),
        ({"offset": "99999"}, "the file is truncated"),
        ({"offset": "-4"}, "at offset -4"),
        ({"offset": "ten"}, "'ten'"),
    ],
)
def test_a_bad_reference_names_the_tensor(tmp_path, entries, message):
    path = save_with_data(model_with_weights()[0], tmp_path / "model.onnx")
    edit_external_data(path, **entries)
    with pytest.raises(InvalidModelError, match=rf"model\.onnx: .*tensor 'w1': .*{message}"):
        import_onnx(path)


def test_a_proto_cannot_find_its_external_data(tmp_path):
    path = save_with_data(model_with_weights()[0], tmp_path / "model.onnx")
    with pytest.raises(InvalidModelError, match="pass the model's path"):
        import_onnx(onnx.load(path, load_external_data=False))


def test_a_missing_file(tmp_path):
    with pytest.raises(InvalidModelError, match=r"absent\.onnx: cannot read the model: No such"):
        import_onnx(tmp_path / "absent.onnx")


def test_every_truncation_is_an_invalid_model(tmp_path):
    whole, path = model_with_weights()[0].SerializeToString(), tmp_path / "cut.onnx"
    for size in [*range(0, len(whole), 97), *range(len(whole) - 12, len(whole))]:
        path.write_bytes(whole[:size])
        with pytest.raises(InvalidModelError, match=r"cut\.onnx: "):
            import_onnx(path)


def test_a_damaged_byte_never_escapes_as_another_exception(tmp_path):
    g = OnnxGraph()
    x = g.Conv(
        g.input(g.normal(1, 1, 4, 4), shape=["n", 1, 4, 4]), g.normal(1, 1, 2, 2), pads=[1] * 4
    )
    whole = g.model(g.Reshape(g.Pad(x, [0] * 8, mode="edge"), [0, -1])).SerializeToString()
    path, refused = tmp_path / "damaged.onnx", 0
    for place in range(len(whole)):
        for flip in (0x01, 0x80):
            damaged = np.frombuffer(whole, np.uint8).copy()
            damaged[place] ^= flip
            path.write_bytes(damaged)
            try:
                import_onnx(path)
            except LaminaError:
                refused += 1
    assert refused > len(whole)
