"""Builds small ONNX models for tests, and runs them on the oracle."""

from functools import partial

import numpy as np
import onnxruntime
from lamina.dialects.interpreter import interpret_module
from lamina.dialects.verification import verify
from lamina.frontend.onnx import import_onnx
from onnx import helper, numpy_helper


class OnnxGraph:
    """``g.Relu(x)`` adds a node, and gives the name of its output.

    An operand is a name, ``None`` for an absent input, or data for an initializer. Python's floats
    become float32 and its integers int64.
    """

    def __init__(self, opset=20, seed=0, prefix=""):
        self.opset, self.prefix = opset, prefix
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], {}

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def declare(self, name, dtype, shape):
        """An input that has no feed. A string in ``shape`` is a symbolic dimension."""
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def input(self, value, name=None, shape=None):
        value, name = as_array(value), name or f"{self.prefix}x{len(self.inputs)}"
        self.feeds[name] = value
        return self.declare(name, value.dtype, value.shape if shape is None else shape)

    def random_input(self, *shape):
        return self.input(self.normal(*shape))

    def weight(self, value, name=None):
        name = name or f"{self.prefix}w{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(as_array(value), name))
        return name

    def add(self, op_type, *operands, outputs=1, name=None, domain=None, **attributes):
        """``outputs`` is a count or a list of names. More than one gives a list."""
        inputs = [
            x if isinstance(x, str) else "" if x is None else self.weight(x) for x in operands
        ]
        name = name or f"{self.prefix}{op_type}_{len(self.nodes)}"
        names = [f"{name}:{n}" for n in range(outputs)] if isinstance(outputs, int) else outputs
        self.nodes.append(
            helper.make_node(op_type, inputs, names, name, None, domain, **attributes)
        )
        return names[0] if len(names) == 1 else names

    def __getattr__(self, op_type):
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return partial(self.add, op_type)

    def subgraph(self):
        """A builder for a body, whose names do not clash with this graph's."""
        return OnnxGraph(self.opset, prefix=f"{self.prefix}body{self.rng.integers(1 << 30)}/")

    def graph(self, *outputs):
        typed = {
            w.name: helper.make_tensor_value_info(w.name, w.data_type, w.dims)
            for w in self.initializers
        } | {x.name: x for x in self.inputs}
        results = [typed.get(name) or helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)

    def model(self, *outputs, functions=()):
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid(d, 1 if d else self.opset) for d in ["", *domains]]
        return helper.make_model(
            self.graph(*outputs), opset_imports=opsets, ir_version=10, functions=functions
        )


def as_array(value):
    array = np.asarray(value)
    is_plain_float = array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if is_plain_float else array


def run_onnxruntime(model, feeds):
    """With the optimiser off, since it changes the answer to some corner cases."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return session.run(None, {name: np.array(value, order="C") for name, value in feeds.items()})


def run_interpreter(model, feeds, **options):
    module = import_onnx(model, **options)
    verify(module)
    return interpret_module(module, feeds)


def assert_outputs_agree(actual, expected, rtol=1e-4, atol=1e-5):
    """Shapes, types and integers exactly; NaN and infinities in the same places."""
    assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in expected]
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted, f"output {number}")
        else:
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=f"output {number}")


def assert_imports_like_onnxruntime(graph, *outputs, **tolerances):
    model = graph.model(*outputs)
    expected = run_onnxruntime(model, graph.feeds)
    assert_outputs_agree(run_interpreter(model, graph.feeds), expected, **tolerances)
