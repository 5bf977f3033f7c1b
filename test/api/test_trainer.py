import json
from concurrent.futures import ThreadPoolExecutor

import lamina
import numpy as np
import pytest
from lamina.runtime.copy_kernel import COPY_KERNEL
from onnx import numpy_helper
from onnx_graphs import OnnxGraph, run_onnxruntime
from sampling import sampled
from training_models import assert_same_bits, conv_net, image_batch, linear, linear_batch

SGD = {"optimizer": "SGD", "learning_rate": 0.05}


def reference_steps(weights, batches, optimizer, learning_rate, weight_decay=0.0, **settings):
    """The losses of ``linear``, with the updates as PyTorch's manual states them."""
    first, second = (dict.fromkeys(weights, 0.0) for _ in range(2))
    for step, batch in enumerate(batches, 1):
        error = batch["x"] @ weights["w"].T + weights["b"] - batch["target"]
        yield np.mean(error**2)
        error = 2 * error / error.size
        for name, gradient in (("w", error.T @ batch["x"]), ("b", error.sum(0))):
            if optimizer == "AdamW":
                weights[name] = weights[name] * (1 - learning_rate * weight_decay)
            else:
                gradient = gradient + weight_decay * weights[name]
            if optimizer.startswith("Adam"):
                first[name] = 0.9 * first[name] + 0.1 * gradient
                second[name] = 0.999 * second[name] + 0.001 * gradient**2
                size = np.sqrt(second[name] / (1 - 0.999**step)) + 1e-8
                change = first[name] / (1 - 0.9**step) / size
            else:
                momentum = settings.get("momentum", 0.9 if optimizer == "Momentum" else 0)
                change = first[name] = momentum * first[name] + gradient
                change = gradient + momentum * change if settings.get("nesterov") else change
            weights[name] = weights[name] - learning_rate * change


@pytest.mark.parametrize(
    "optimizer",
    [
        SGD,
        {"optimizer": "Momentum", "learning_rate": 0.05},
        SGD | {"momentum": 0.5, "nesterov": True, "weight_decay": 0.1},
        {"optimizer": "Adam", "learning_rate": 0.05, "weight_decay": 0.1},
        {"optimizer": "AdamW", "learning_rate": 0.05, "weight_decay": 0.1},
    ],
    ids=lambda optimizer: "-".join(map(str, optimizer.values())),
)
def test_each_optimizer_follows_its_formula(optimizer):
    trainer = lamina.Trainer(linear(np.float64), optimizer, "mse")
    weights = dict(trainer.weights)
    batches = [linear_batch(n, 7 + n, np.float64) for n in range(5)]
    expected = list(reference_steps(weights, batches, **optimizer))
    np.testing.assert_allclose([trainer.step(batch) for batch in batches], expected, rtol=1e-12)
    for name, weight in weights.items():
        np.testing.assert_allclose(trainer.weights[name], weight, rtol=1e-11)
    assert trainer.steps == 5


def test_cross_entropy_is_the_mean_over_the_rows_that_count():
    trainer = lamina.Trainer(linear(), SGD, "cross_entropy")
    x, target = 50 * linear_batch(0, 4)["x"], np.array([2, -100, 0, 1])
    logits = (x @ trainer.weights["w"].T + trainer.weights["b"]).astype(np.float64)
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    slopes = (np.exp(logs) - np.eye(3)[target % 3])[[0, 2, 3]].mean(0)
    bias = trainer.weights["b"] - 0.05 * slopes
    loss = trainer.step({"x": x, "target": target})
    assert loss == pytest.approx(-logs[[0, 2, 3], [2, 0, 1]].mean(), rel=1e-5)
    np.testing.assert_allclose(trainer.weights["b"], bias, atol=1e-6)


def test_a_wrong_class_changes_nothing():
    trainer = lamina.Trainer(linear(), SGD, "cross_entropy")
    before = dict(trainer.weights)
    with pytest.raises(lamina.InputError, match="classes from 0 to 2, got 3"):
        trainer.step({"x": linear_batch(0, 2)["x"], "target": [1, 3]})
    assert_same_bits(trainer.weights, before)
    assert trainer.steps == 0


def test_a_model_may_bring_its_own_loss():
    g = OnnxGraph()
    product = g.Mul(g.weight([1.0, 2.0], "a"), g.weight([3.0, 5.0], "b"))
    trainer = lamina.Trainer(g.model(g.ReduceSum(g.Mul(product, 2.0)), product), "SGD")
    assert trainer.step({}) == 26
    np.testing.assert_allclose(trainer.weights["a"], [1 - 0.06, 2 - 0.1])
    np.testing.assert_allclose(trainer.weights["b"], [3 - 0.02, 5 - 0.04])
    assert list(trainer.weights) == ["a", "b"]


def test_weights_and_the_learning_rate_can_be_set():
    trainer, batch = lamina.Trainer(linear(), SGD, "mse"), linear_batch(0)
    assert trainer.learning_rate == 0.05
    trainer.step(batch)
    trainer.learning_rate = 0
    trainer.weights["w"] = w = np.arange(15.0).reshape(3, 5)
    error = batch["x"] @ w.T + trainer.weights["b"] - batch["target"]
    assert trainer.step(batch) == pytest.approx(np.mean(error**2))
    np.testing.assert_array_equal(trainer.weights["w"], w)
    with pytest.raises(lamina.InputError, match=r"'w' must have shape \[3, 5\], got \[5, 3\]"):
        trainer.weights["w"] = w.T
    with pytest.raises(ValueError, match="read-only"):
        trainer.weights["w"][0] = 0


@pytest.fixture(scope="module")
def regularised():
    return conv_net(regularised=True)


def test_batch_norms_keep_running_statistics(regularised):
    trainer, batch = lamina.Trainer(regularised, "Adam", "cross_entropy"), image_batch(0)
    g, before = OnnxGraph(), dict(trainer.weights)
    conv = g.Conv(g.input(batch["x"]), before["conv"], pads=[1] * 4)
    (y,) = run_onnxruntime(g.model(conv), g.feeds)
    trainer.step(batch)
    for name, moment in (("mean", y.mean((0, 2, 3))), ("variance", y.var((0, 2, 3)))):
        expected = 0.9 * before[name] + 0.1 * moment
        np.testing.assert_allclose(trainer.weights[name], expected, rtol=1e-5)


def test_the_trained_model_infers_with_the_new_weights(regularised):
    trainer, batch = lamina.Trainer(regularised, "Adam", "cross_entropy"), image_batch(0)
    losses = [trainer.step(batch) for _ in range(30)]
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) / 2
    net = conv_net(regularised=True)
    for tensor in (x for x in net.graph.initializer if x.name in trainer.weights):
        tensor.CopyFrom(numpy_helper.from_array(trainer.weights[tensor.name], tensor.name))
    (expected,) = run_onnxruntime(net, {"x": batch["x"]})
    np.testing.assert_allclose(trainer.model()(batch["x"]), expected, rtol=1e-4, atol=1e-5)


def test_only_counters_are_updated_by_a_copy(regularised):
    trainer = lamina.Trainer(regularised, "Adam", "cross_entropy")
    copies = [x for x in trainer._model._build.program.launches if x.kernel == COPY_KERNEL]
    # The step count, the random counter and Adam's corrections are needed before the commit.
    assert sorted(copy.extents[0] for copy in copies) == [4, 4, 8, 8]


def test_small_updates_of_16_bit_weights_add_up(tmp_path):
    g = OnnxGraph()
    net = g.model(g.ReduceSum(g.weight(np.ones(2, np.float16), "w")))
    trainer = lamina.Trainer(net, {"optimizer": "SGD", "learning_rate": 2**-14})

    def after(steps):
        for _ in range(steps):
            trainer.step({})
        return trainer.weights["w"].tolist()

    assert after(3) == [1, 1]
    trainer.save_checkpoint(tmp_path / "run.npz")
    assert after(61) == [1 - 2**-8] * 2
    trainer.weights["w"] = np.array([2, 0], np.float16)
    assert after(64) == [2 - 2**-8, -(2**-8)]
    trainer.load_checkpoint(tmp_path / "run.npz")
    assert after(2) == [1 - 2**-11] * 2
    trainer.load_checkpoint(tmp_path / "run.npz", weights_only=True)
    assert after(2) == [1, 1]


def test_profiling_leaves_the_weights_alone():
    trainer = lamina.Trainer(linear(), SGD, "mse")
    before = dict(trainer.weights)
    assert "w.update" in str(trainer.profile(linear_batch(0)))
    assert_same_bits(trainer.weights, before)


def test_threads_take_turns():
    alone, shared = (lamina.Trainer(linear(), SGD, "mse") for _ in range(2))
    batches = [linear_batch(0)] * 200
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(shared.step, batches))
    assert sorted(losses) == sorted(map(alone.step, batches))
    assert_same_bits(shared.weights, alone.weights)


@pytest.mark.parametrize(
    "options",
    sampled([{"config": lamina.JitConfig("O0")}, {"num_stream": 3}, {"exc_mode": "no_sink"}], 3),
    ids=["O0", "streams", "no_sink"],
)
def test_options_do_not_change_what_is_learnt(regularised, options):
    assert_trains_alike(regularised, options)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"num_stream": 2, "num_non_cpu": 2}], ids=["one", "two"])
def test_a_gpu_trains_like_the_cpu(regularised, two_gpus, options):
    assert_trains_alike(regularised, {"device": "cuda", **options})


def test_a_bad_index_stops_a_step_on_a_gpu_before_the_update(gpu):
    g = OnnxGraph()
    ids = g.declare("ids", np.int64, [2])
    net = g.model(g.Gather(g.weight(g.normal(5, 4), "w"), ids))
    trainer = lamina.Trainer(net, "Adam", "mse", device="cuda")
    before, target = trainer.weights["w"].copy(), np.ones((2, 4), np.float32)
    with pytest.raises(lamina.InputError, match="index 9 is out of range"):
        trainer.step({"ids": np.array([1, 9]), "target": target})
    np.testing.assert_array_equal(trainer.weights["w"], before)
    trainer.step({"ids": np.array([1, 2]), "target": target})
    assert (trainer.weights["w"] != before).any(axis=1).tolist() == [0, 1, 1, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["rocm", "hlsl"])
def test_other_gpus_keep_their_weights_between_steps(device, request):
    request.getfixturevalue(device)
    usual, other = (lamina.Trainer(linear(), "Adam", "mse", device=x) for x in ("cpu", device))
    batches = list(map(linear_batch, range(3)))
    assert list(map(other.step, batches)) == pytest.approx(list(map(usual.step, batches)), 1e-5)
    np.testing.assert_allclose(other.weights["w"], usual.weights["w"], atol=1e-6)


def test_a_specialisation_goes_on_with_the_same_weights():
    g = OnnxGraph()
    a, b = (g.declare(name, np.float32, [f"rows_of_{name}", 4]) for name in "ab")
    net, x = g.model(g.Mul(g.Add(a, b), g.weight(g.normal(4), "w"))), g.normal(3, 4)
    usual, other = (lamina.Trainer(net, "Adam", "mse") for _ in range(2))
    for rows in (3, 1, 3, 1):  # One row broadcasts, which the first compilation ruled out.
        expected = usual.step({"a": x, "b": np.ones((3, 4)), "target": x})
        assert other.step({"a": x, "b": np.ones((rows, 4)), "target": x}) == pytest.approx(expected)


@pytest.mark.slow
def test_a_recurrent_model_with_tied_weights_learns():
    g = OnnxGraph()
    table, ids = g.weight(g.normal(11, 8), "table"), g.declare("ids", np.int64, ["steps", "batch"])
    words = g.Dropout(g.Gather(table, ids), 0.1)
    states = g.LSTM(words, g.normal(1, 32, 8) / 3, g.normal(1, 32, 8) / 3, hidden_size=8)
    net = g.model(g.MatMul(g.Squeeze(states, [1]), g.Transpose(table)))
    trainer = lamina.Trainer(net, {"optimizer": "Adam", "learning_rate": 0.05}, "cross_entropy")
    ids = g.rng.integers(0, 11, (6, 3))
    losses = [trainer.step({"ids": ids, "target": (ids + 1) % 11}) for _ in range(40)]
    assert losses[-1] < losses[0] / 5


def assert_trains_alike(net, options):
    usual, other = (lamina.Trainer(net, "Adam", "cross_entropy", **x) for x in ({}, options))
    for batch in map(image_batch, range(3)):
        assert other.step(batch) == pytest.approx(usual.step(batch), rel=1e-4)
    for name, weight in usual.weights.items():
        np.testing.assert_allclose(other.weights[name], weight, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("stage", sampled(["simplify", "kernels", "plan"], 2))
def test_a_training_step_is_text_at_every_stage(regularised, tmp_path, stage):
    options = {"training_optimizer": json.dumps(SGD), "training_loss": "cross_entropy"}
    module, batch = lamina.import_model(regularised, training_mode=True), image_batch(0)
    lamina.run_pipeline(module, f"lamina-{stage}", autodiff=True, **options)
    lamina.save_module(module, tmp_path / "step.mlir")
    model = lamina.compile(tmp_path / "step.mlir")
    trainer = lamina.Trainer(regularised, SGD, "cross_entropy")
    losses = [trainer.step(batch) for _ in range(2)]
    assert lamina.interpret(module, batch)[0] == pytest.approx(losses[0], rel=1e-5)
    assert [model.run(batch)[0] for _ in range(2)] == pytest.approx(losses, rel=1e-5)


def test_an_imported_batch_norm_stays_frozen(regularised):
    trainer = lamina.Trainer(lamina.import_model(regularised), SGD, "cross_entropy")
    assert "scale" in trainer.weights and "variance" not in trainer.weights


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optimizer": "Adagrad"}, "one of SGD, Momentum, Adam, AdamW, got 'Adagrad'"),
        ({"optimizer": SGD | {"learningrate": 1}}, "got 'learningrate'.*'learning_rate'"),
        ({"optimizer": SGD | {"momentum": 1}}, "momentum must be .* below 1, got 1"),
        ({"optimizer": SGD | {"beta1": 0.5}}, "SGD takes .* got 'beta1'"),
        ({"optimizer": "{SGD}"}, "must be JSON"),
        ({"optimizer": SGD | {"momentum": np.float32(-1)}}, "momentum must be .* got -1.0"),
        ({"optimizer": SGD | {"max_grad_norm": 0}}, "max_grad_norm must be .* above 0"),
        ({"optimizer": SGD | {"accumulation_steps": 1.5}}, "must be a whole number .* got 1.5"),
        ({"loss": "hinge"}, "loss must be"),
        ({"loss": None}, r"needs one number in the first output.*f32\[batch, 3\]"),
        ({"training_weights": "bias"}, "no weight matches 'bias'"),
        ({"autodiff": False}, "sets autodiff itself"),
    ],
)
def test_wrong_arguments_are_explained(arguments, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.Trainer(linear(), **{"loss": "mse", **arguments})


def test_an_optimizer_needs_gradients_and_weights():
    with pytest.raises(lamina.LaminaError, match=r"training_optimizer .* needs autodiff"):
        lamina.compile(linear(), training_optimizer=json.dumps(SGD))
    g = OnnxGraph()
    with pytest.raises(lamina.InvalidModelError, match="nothing to train"):
        lamina.Trainer(g.model(g.Relu(g.random_input(3))), loss="mse")


def test_merged_statistics_are_refused():
    g = OnnxGraph()
    ones, zeros = g.weight([1.0, 1.0], "ones"), g.weight([0.0, 0.0], "zeros")
    net = g.model(g.BatchNormalization(g.random_input(3, 2), ones, zeros, zeros, ones))
    with pytest.raises(lamina.InvalidModelError, match="'zeros' is a batch norm's statistic and"):
        lamina.Trainer(net, loss="mse")
