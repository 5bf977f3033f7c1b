"""The training options on a plain ``lamina.compile``, as the tools give them."""

import lamina
import numpy as np
import pytest
from lamina.runtime.copy_kernel import COPY_KERNEL
from lamina.tools.run import main
from sample_models import saved
from training_models import conv_net, image_batch, linear, linear_batch

SGD = {"autodiff": True, "training_optimizer": {"optimizer": "SGD", "learning_rate": 0.05}}


def test_training_mode():
    model = lamina.compile(conv_net(regularised=True), training_mode=True, autodiff=True)
    names = ["conv", "scale", "shift", "head.weight", "head.bias"]
    assert [x.name for x in model.inputs] == ["x", *names]
    assert [x.name for x in model.outputs[1:]] == [f"{name}.grad" for name in names]
    assert list(model.weights) == ["mean", "variance"]
    feeds = {"x": image_batch(0)["x"], "head.weight": np.zeros((3, 140)), "head.bias": [1.0, 2, 3]}
    np.testing.assert_array_equal(model.run(feeds)[0], [[1, 2, 3]] * 6)


def test_training_optimizer(tmp_path):
    steady, model = (lamina.compile(linear(), **SGD) for _ in range(2))
    x, bias = linear_batch(0)["x"], model.weights["b"]
    model(x)
    np.testing.assert_allclose(model.weights["b"], bias - 0.05 * len(x), rtol=1e-6)
    model.set_jit_config(lamina.JitConfig("O0"))
    model(x)
    model.save(tmp_path / "model.lamina")
    expected = [steady(x) for _ in range(3)][-1]
    np.testing.assert_allclose(lamina.load(tmp_path / "model.lamina")(x), expected, atol=1e-5)


def test_training_loss():
    model, batch = lamina.compile(linear(), training_loss="mse"), linear_batch(0)
    loss, prediction = model.run(batch)
    assert loss == pytest.approx(np.mean((prediction - batch["target"]) ** 2))


def test_training_weights():
    model = lamina.compile(conv_net(regularised=False), training_weights="head.*", **SGD)
    assert list(model.weights) == ["head.weight", "head.bias"]


def test_add_allreduce():
    net = conv_net(regularised=False)
    model = lamina.compile(net, add_allreduce=True, training_loss="cross_entropy", **SGD)
    kernels = [launch.kernel for launch in model._build.program.launches]
    assert kernels.count("plan.all_reduce") == 1
    assert COPY_KERNEL not in kernels  # The gradients are written straight into the bucket.


def test_check_compares_a_step_with_the_same_step(tmp_path, capsys):
    path = str(saved(conv_net(regularised=True), tmp_path))
    flags = ["-ftraining_mode", "-ftraining_loss=mse", "-frandom_seed=3", "-fautodiff"]
    assert main([path, "--check", *flags, "-ftraining_weights=head.*"]) == 0
    assert "agrees with the interpreter" in capsys.readouterr().out


def test_random_seed():
    net, x = conv_net(regularised=True), image_batch(0)["x"]
    first, again, other = (
        lamina.compile(net, training_mode=True, random_seed=seed)(x) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()
