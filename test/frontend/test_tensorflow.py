import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import pytest
from sample_models import assert_close

tf = pytest.importorskip("tensorflow", reason="it needs the extra 'tensorflow'")
pytest.importorskip("tf2onnx", reason="it needs the extra 'tensorflow'")
v1 = tf.compat.v1


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.fixture
def saved(tmp_path):
    def save(definition):
        (tmp_path / "model").write_bytes(definition.SerializeToString())
        return tmp_path / "model"

    return save


def frozen(function, **inputs):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    specs = [tf.TensorSpec(shape, tf.float32, name) for name, shape in inputs.items()]
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    return convert_variables_to_constants_v2(concrete).graph.as_graph_def()


def perceptron(shape):
    """As TensorFlow 1 wrote them, with a node that nothing reads for each output."""
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, shape, "x")
        scale = v1.placeholder_with_default(2.0, [], "scale")
        logits = tf.matmul(x, normal(19, 7)) * scale
        tf.nn.softmax(logits, name="probabilities")
        tf.math.top_k(logits, 2, name="best")
    return graph


def assert_is_the_perceptron(model):
    with v1.Session(graph=perceptron(None)) as session:
        expected = session.run(["probabilities:0", "best:0", "best:1"], {"x:0": normal(3, 19)})
    assert [x.name for x in model.outputs] == ["probabilities", "best", "best:1"]
    assert_close(model.run({"x": normal(3, 19)}), expected)


def test_a_keras_network_serves_every_batch_size(saved):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    network = tf.keras.Sequential(
        [
            layers.Input((9, 11, 3)),
            layers.Conv2D(5, 3, 2, "same"),
            layers.BatchNormalization(moving_mean_initializer="random_normal"),
            layers.ReLU(6),
            layers.DepthwiseConv2D(2),
            layers.MaxPool2D(padding="same"),
            layers.Flatten(),
            layers.Dense(7, "softmax"),
        ]
    )
    path = saved(frozen(lambda x: network(x), image=(None, 9, 11, 3)))
    model = lamina.compile(path)
    assert [(x.name, x.shape) for x in model.inputs] == [("image", ("image_dim0", 9, 11, 3))]
    for images in (normal(1, 9, 11, 3), normal(4, 9, 11, 3)):
        assert_close([model(images)], [network(images).numpy()])


def test_a_functions_results_keep_their_order(saved):
    def function(x, unused):
        tf.exp(x)
        return [x * float(number) for number in range(12)]

    model = lamina.compile(saved(frozen(function, x=(3,), unused=(2,))))
    x, unused = normal(3), normal(2)
    assert_close(model(x, unused), function(x, unused))


def test_a_graph_in_binary_or_as_text(saved, tmp_path):
    definition = perceptron([None, 19]).as_graph_def()
    assert_is_the_perceptron(lamina.compile(saved(definition)))
    tf.io.write_graph(definition, str(tmp_path), "text")
    assert_is_the_perceptron(lamina.compile(tmp_path / "text", params={"x_dim0": 3}))


def test_a_placeholder_with_a_default_may_be_fed(saved):
    model = lamina.compile(saved(perceptron([3, 19]).as_graph_def()))
    probabilities, *_ = model(normal(3, 19), scale=np.float32(0))
    np.testing.assert_allclose(probabilities, 1 / 7, rtol=1e-6)


def test_a_tool_prints_none_of_tensorflows_chatter(saved, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    path = saved(perceptron([3, 19]).as_graph_def())
    command = [Path(sys.executable).with_name("lamina-run"), path, "-format=tensorflow", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == "" and "agrees with the interpreter" in result.stdout


def test_params_give_a_placeholder_its_shape(saved):
    path = saved(perceptron(None).as_graph_def())
    with pytest.raises(lamina.InputError, match="input 'x' has no rank"):
        lamina.compile(path)
    with pytest.raises(lamina.InputError, match=r"'x' is float32 .* got int32\[3, 19\]"):
        lamina.compile(path, params="3,19:int")
    model = lamina.compile(path, format="tensorflow", params="rows,19:float")
    assert model.inputs[0].shape == ("rows", 19)
    assert_is_the_perceptron(model)


def test_every_unsupported_node_is_listed(saved):
    def function(x):
        return tf.linalg.cholesky(x, name="first") + tf.math.lgamma(x, name="second")

    with pytest.raises(lamina.UnsupportedError) as error:
        lamina.compile(saved(frozen(function, x=(3, 3))))
    assert "'first': Cholesky" in str(error.value) and "'second': Lgamma" in str(error.value)


def test_graphs_that_are_not_frozen(saved, tmp_path):
    with tf.Graph().as_default() as graph:
        v1.placeholder(tf.float32, [3]) * v1.Variable(normal(3), name="weight")
    with pytest.raises(lamina.UnsupportedError, match=r"not frozen.*'weight'"):
        lamina.compile(saved(graph.as_graph_def()))
    tf.saved_model.save(tf.Module(), tmp_path / "folder")
    for path in (tmp_path / "folder", tmp_path / "folder" / "saved_model.pb"):
        with pytest.raises(lamina.UnsupportedError, match="SavedModel; freeze it"):
            lamina.compile(path)


def test_a_truncated_file(saved):
    path = saved(perceptron([3, 19]).as_graph_def())
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(lamina.InvalidModelError, match="model: not a frozen TensorFlow graph"):
        lamina.compile(path)
