"""A model over 2 GB takes at most 1.3 times its weights plus 400 MB, to compile and to run."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from sample_models import assert_close

pytestmark = pytest.mark.slow

_BLOCK_ROWS = 256
_CHILD = """if True:
    import json, re, sys, lamina, numpy
    model = lamina.compile(sys.argv[1])
    result = model(numpy.load(sys.argv[2]))
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print(json.dumps([int(peak) * 1024, result.tolist()]))"""


def write_weights(path, shapes):
    """Initializers that lie in one file, and the arrays mapped from it."""
    random, tensors, arrays = np.random.default_rng(0), [], []
    with path.open("wb") as file:
        for number, (rows, columns) in enumerate(shapes):
            offset = file.tell()
            block = random.standard_normal((_BLOCK_ROWS, columns), np.float32) / 64
            for start in range(0, rows, _BLOCK_ROWS):  # Drawing every number would take longer.
                np.roll(block, start // _BLOCK_ROWS, 1)[: rows - start].tofile(file)
            tensor = TensorProto(name=f"w{number}", dims=(rows, columns), data_type=1)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=path.name)
            tensor.external_data.add(key="offset", value=str(offset))
            tensors.append(tensor)
            arrays.append(np.memmap(path, np.float32, "r", offset, (rows, columns)))
    return tensors, arrays


def many_layers():
    def reference(x, weights):
        for weight in weights:
            x = np.tanh(x @ weight.T)
        return x

    nodes = []
    for n in range(33):
        nodes.append(helper.make_node("Gemm", [f"x{n}", f"w{n}"], [f"sum{n}"], transB=1))
        nodes.append(helper.make_node("Tanh", [f"sum{n}"], [f"x{n + 1}"]))
    return nodes, [(4096, 4096)] * 33, np.ones((3, 4096), np.float32), reference


def one_matrix():
    nodes = [helper.make_node("MatMul", ["x0", "w0"], ["y"])]
    return nodes, [(16500, 33001)], np.ones((3, 16500), np.float32), lambda x, w: x @ w[0]


def one_table():
    """Its last rows lie beyond 2 GB."""
    nodes = [helper.make_node("Gather", ["w0", "x0"], ["y"])]
    return nodes, [(540_000, 1024)], np.array([[0, 539_999, 530_001]]), lambda x, w: w[0][x]


@pytest.mark.parametrize("case", [many_layers, one_matrix, one_table])
def test_peak_memory(case, cache_dir, tmp_path, request):
    request.addfinalizer(lambda: shutil.rmtree(tmp_path))
    nodes, shapes, x, reference = case()
    tensors, weights = write_weights(tmp_path / "weights", shapes)
    code = helper.np_dtype_to_tensor_dtype(x.dtype)
    inputs = [helper.make_tensor_value_info("x0", code, ["batch", x.shape[1]])]
    outputs = [helper.make_empty_tensor_value_info(nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "large", inputs, outputs, tensors)
    onnx.save(helper.make_model(graph), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x)
    size = sum(weight.nbytes for weight in weights)
    assert size > 2**31
    for start in ("cold", "warm"):
        command = [sys.executable, "-c", _CHILD, tmp_path / "model.onnx", tmp_path / "x.npy"]
        peak, result = json.loads(subprocess.check_output(command))
        print(f"{start}: {peak / 1e6:.0f} MB for {size / 1e6:.0f} MB of weights")
        assert_close([np.float32(result)], [reference(x, weights)])
        assert peak <= 1.3 * size + 400e6, start
