import unittest
import warnings

import lamina
import numpy as np
import onnx.backend.test
import pytest
from lamina import onnx_backend
from onnx import helper
from onnx_graphs import OnnxGraph

X = np.float32([1, -2])


def test_inputs_are_a_list_a_dict_or_one_array():
    g = OnnxGraph()
    x = g.input(X, "x")
    prepared = onnx_backend.prepare(g.model(g.Relu(x, outputs=["y"]), g.Neg(x, outputs=["z/0"])))
    for inputs in ([X], {"x": X}, X, [onnx.numpy_helper.from_array(X)]):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs, [[1, 0], [-1, 2]])
        assert outputs["z/0"] is outputs[1]


def test_a_node_runs_alone():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    np.testing.assert_array_equal(onnx_backend.run_node(node, [X, np.float32(0)]), [[0, -2]])
    with pytest.raises(lamina.InputError, match="Clip has 2 inputs, got 1"):
        onnx_backend.run_node(node, [X])


def test_devices_and_models_that_it_supports():
    g = OnnxGraph()
    x = g.input(X)
    assert [*map(onnx_backend.supports_device, ("CPU", "cpu:0", "TPU"))] == [True, True, False]
    assert onnx_backend.is_compatible(g.model(g.Squeeze(x, g.input([0]))))
    assert not onnx_backend.is_compatible(g.model(g.Mystery(x, domain="acme")))


@pytest.mark.slow
def test_onnx_s_own_runner_drives_it():
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(onnx_backend, __name__)
    runner.include("^test_(unique|reduce_sum_keepdims|single_relu_model|Conv2d_dilated).*_cpu$")
    runner.test_suite.run(result := unittest.TestResult())
    assert (result.errors, result.failures) == ([], [])
    assert result.testsRun - len(result.skipped) >= 10
