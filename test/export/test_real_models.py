"""Projects of real networks build without a warning, and give the JIT's bits."""

import lamina
import numpy as np
import pytest
from models import MODELS, export
from onnx_graphs import run_onnxruntime
from project import build, load_project
from projects import needs
from sample_models import assert_close

pytestmark = [pytest.mark.slow, needs("cmake")]


@pytest.mark.parametrize("name", ["resnet-50", "bert-base"])
def test_kernel_entry_agrees_with_onnxruntime(name, tmp_path):
    path, feeds = export(name), MODELS[name].feeds()
    model = lamina.compile(path)
    outputs = load_project(build(path, tmp_path), model)(feeds)
    assert_close(outputs, run_onnxruntime(path, feeds))
    assert all(map(np.array_equal, outputs, model.run(feeds)))
