import lamina
import ml_dtypes
import numpy as np
import pytest
from lamina.runtime.copy_kernel import COPY_KERNEL
from training_models import assert_same_bits, embedding, linear, linear_batch, variables_of

BOTH = {"max_grad_norm": 0.5, "accumulation_steps": 3}


@pytest.mark.parametrize(
    ("name", "own", "settings"),
    [
        ("SGD", {"momentum": 0.5, "weight_decay": 0.1}, {"max_grad_norm": 2}),
        ("AdamW", {"weight_decay": 0.1}, {"accumulation_steps": 2}),
        ("Adam", {"weight_decay": 0.1}, BOTH),
    ],
)
def test_they_follow_pytorch(name, own, settings):
    torch = pytest.importorskip("torch", reason="it needs the extra 'torch'")
    given = {"optimizer": name, "learning_rate": 0.05, **own, **settings}
    trainer = lamina.Trainer(linear(np.float64), given, "mse")
    w, b = weights = [torch.tensor(trainer.weights[x], requires_grad=True) for x in "wb"]
    optimizer = getattr(torch.optim, name)(weights, 0.05, **own)
    every, limit, clipped = settings.get("accumulation_steps", 1), settings.get("max_grad_norm"), []
    for step in range(1, 11):
        batch = linear_batch(step, 4 + step, np.float64)
        loss = ((torch.tensor(batch["x"]) @ w.T + b - torch.tensor(batch["target"])) ** 2).mean()
        (loss / every).backward()
        if step % every == 0:
            if limit:
                clipped.append(bool(torch.nn.utils.clip_grad_norm_(weights, limit) > limit))
            optimizer.step()
            optimizer.zero_grad()
        assert trainer.step(batch) == pytest.approx(loss.item(), rel=1e-11)
        np.testing.assert_allclose(trainer.weights["w"], w.detach(), rtol=1e-10)
    assert trainer.steps == 10
    assert set(clipped) == {None: set(), 2: {True, False}, 0.5: {True}}[limit]


def test_a_failed_step_changes_no_variable():
    trainer = lamina.Trainer(embedding(), {"optimizer": "Adam", **BOTH}, "cross_entropy")
    for _ in range(4):
        before = variables_of(trainer)
        with pytest.raises(lamina.InputError):
            trainer.step({"ids": [1, 7], "target": [0, 1]})
        assert_same_bits(variables_of(trainer), before)
        trainer.step({"ids": [1, 6], "target": [0, 1]})
    copies = [x for x in trainer._model._build.program.launches if x.kernel == COPY_KERNEL]
    assert max(copy.extents[0] for copy in copies) <= 8  # Only counters.


def test_16_bit_gradients_add_up_in_float32():
    settings = {"optimizer": "SGD", "learning_rate": 0.5, "max_grad_norm": 0.5}
    once, twice = (
        lamina.Trainer(linear(ml_dtypes.bfloat16), settings | {"accumulation_steps": n}, "mse")
        for n in (1, 2)
    )
    batch = linear_batch(0, dtype=ml_dtypes.bfloat16)
    assert twice.step(batch) == twice.step(batch) == once.step(batch)
    assert variables_of(twice)["lamina.accumulated.w"].dtype == np.float32
    assert_same_bits(twice.weights, once.weights)
