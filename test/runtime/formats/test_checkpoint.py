import json
import zipfile

import lamina
import ml_dtypes
import numpy as np
import pytest
from lamina.runtime.formats import checkpoint
from training_models import (
    assert_same_bits,
    conv_net,
    image_batch,
    linear,
    linear_batch,
    variables_of,
)


def test_resuming_gives_the_same_bits_as_not_stopping(tmp_path):
    steady, resumed = (
        lamina.Trainer(conv_net(regularised=True, seed=seed), "Adam", "cross_entropy")
        for seed in (0, 1)
    )
    batches = list(map(image_batch, range(8)))
    for batch in batches[:3]:
        steady.step(batch)
    steady.learning_rate = 0.01
    steady.save_checkpoint(tmp_path / "run.npz")
    resumed.load_checkpoint(tmp_path / "run.npz")
    assert (resumed.steps, resumed.learning_rate) == (3, 0.01)
    assert list(map(resumed.step, batches[3:])) == list(map(steady.step, batches[3:]))
    assert_same_bits(resumed.weights, steady.weights)


@pytest.fixture
def trainer():
    return lamina.Trainer(linear(), "Momentum", "mse")


@pytest.fixture
def saved(trainer, tmp_path):
    """A checkpoint that ``trainer`` has since moved on from."""
    trainer.step(linear_batch(0))
    trainer.save_checkpoint(tmp_path / "run.npz")
    trainer.step(linear_batch(1))
    return tmp_path / "run.npz"


def test_version_1_opens_and_is_an_npz_file(trainer, saved):
    arrays = {
        "w": np.arange(15, dtype=np.float32).reshape(3, 5),
        "b": np.float32([1, 2, 3]),
        "lamina.steps": np.int64(9),
        "lamina.learning_rate": np.float32(0.5),
        "lamina.velocity.w": np.zeros((3, 5), np.float32),
        "lamina.velocity.b": np.float32([10, 0, 0]),
    }
    with np.load(saved) as file:
        assert {x: file[x].shape for x in arrays} == {x: a.shape for x, a in arrays.items()}
    np.savez(saved, **arrays)
    types = dict.fromkeys(arrays, "f32") | {"lamina.steps": "i64"}
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("checkpoint.json", json.dumps({"version": 1, "types": types}))
    trainer.load_checkpoint(saved)
    assert trainer.step({"x": np.eye(1, 5), "target": [[1.0, 7, 13]]}) == 0
    assert (trainer.steps, trainer.weights["b"].tolist()) == (10, [-3.5, 2, 3])


ACCUMULATING = {"optimizer": "Momentum", "accumulation_steps": 3, "max_grad_norm": 0.5}


def test_resuming_between_updates_gives_the_same_bits(trainer, tmp_path):
    steady, resumed = (lamina.Trainer(linear(), ACCUMULATING, "mse") for _ in range(2))
    batches = list(map(linear_batch, range(10)))
    for batch in batches[:5]:
        steady.step(batch)
    steady.save_checkpoint(tmp_path / "run.npz")
    resumed.load_checkpoint(tmp_path / "run.npz")
    assert list(map(resumed.step, batches[5:])) == list(map(steady.step, batches[5:]))
    assert_same_bits(variables_of(resumed), variables_of(steady))
    with pytest.raises(lamina.InputError, match=r"other training options .* 'lamina\.accumulated"):
        trainer.load_checkpoint(tmp_path / "run.npz")


def test_accumulation_may_begin_or_end_at_an_update(trainer, saved):
    other = lamina.Trainer(linear(), ACCUMULATING, "mse")
    other.step(linear_batch(0))
    other.load_checkpoint(saved)
    assert not any(x.any() for name, x in variables_of(other).items() if "accumulated" in name)
    for seed in range(3):
        np.testing.assert_array_equal(other.weights["w"], np.load(saved)["w"])
        other.step(linear_batch(seed))
    other.save_checkpoint(saved)
    trainer.load_checkpoint(saved)
    assert_same_bits(trainer.weights, other.weights)


def test_version_1_may_lack_what_it_never_trained(tmp_path, monkeypatch):
    text = """func.func @main() -> tensor<f32> {
      %w = nn.constant [1.0, 2.0] : tensor<2xf32> loc("w"("parameter"))
      %t = nn.constant 3.0 : tensor<f32> loc("t"("parameter"))
      %sum = nn.reduce %w kind "add" axes [0] : tensor<f32>
      %y = nn.mul %sum, %t : tensor<f32>
      func.return %y : tensor<f32>
    }"""
    old, new = lamina.Trainer(text, training_weights="w"), lamina.Trainer(text)
    old.step({})
    old.save_checkpoint(tmp_path / "run.npz")
    with pytest.raises(lamina.InputError, match="lacks 't'"):
        new.load_checkpoint(tmp_path / "run.npz")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 1)
        old.save_checkpoint(tmp_path / "run.npz")
    new.load_checkpoint(tmp_path / "run.npz")
    assert new.step({}) == old.step({})


def test_bfloat16_keeps_its_bits(tmp_path):
    first, second = (lamina.Trainer(linear(ml_dtypes.bfloat16), "SGD", "mse") for _ in range(2))
    first.step(linear_batch(0, dtype=ml_dtypes.bfloat16))
    first.save_checkpoint(tmp_path / "run.npz")
    assert (first.weights["b"] != second.weights["b"]).any()
    second.load_checkpoint(tmp_path / "run.npz")
    assert_same_bits(first.weights, second.weights)


def test_damage_is_reported_or_harmless_and_changes_nothing(trainer, saved):
    data, later = saved.read_bytes(), saved.with_name("later.npz")
    trainer.save_checkpoint(later)
    new = dict(trainer.weights)
    trainer.load_checkpoint(saved)
    old = dict(trainer.weights)
    flipped = [data[:n] + bytes([data[n] ^ 0x55]) + data[n + 1 :] for n in range(0, len(data), 7)]
    for damaged in [b"", data[: len(data) // 2], *flipped]:
        trainer.load_checkpoint(later)
        saved.write_bytes(damaged)
        try:
            trainer.load_checkpoint(saved)
        except lamina.InvalidModelError as error:
            assert str(error).startswith(str(saved))
            assert_same_bits(trainer.weights, new)
        else:
            assert_same_bits(trainer.weights, old)


def test_a_failed_save_keeps_the_old_file(trainer, saved, monkeypatch):
    def disk_full(*_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(checkpoint, "write_array", disk_full)
    with pytest.raises(lamina.LaminaError, match="cannot write: No space left"):
        trainer.save_checkpoint(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


def test_a_newer_version_is_refused(trainer, saved, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 0)
    with pytest.raises(lamina.UnsupportedError, match=r"version 2.*upgrade Lamina"):
        trainer.load_checkpoint(saved)


def test_another_optimizer_takes_only_the_weights(saved):
    other = lamina.Trainer(linear(), "Adam", "mse")
    with pytest.raises(lamina.InputError, match=r"other training options .* lacks 'lamina\.bias1'"):
        other.load_checkpoint(saved)
    other.load_checkpoint(saved, weights_only=True)
    np.testing.assert_array_equal(other.weights["w"], np.load(saved)["w"])
    assert other.steps == 0


def test_another_model_is_refused(saved):
    other = lamina.Trainer(conv_net(regularised=False), "Momentum", "cross_entropy")
    with pytest.raises(lamina.InputError, match="of another model: it also has 'b'"):
        other.load_checkpoint(saved)
