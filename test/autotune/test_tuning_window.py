"""The window, step by step. Each call looks up each of its model's kernels once."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import lamina
import numpy as np
import pytest
from lamina import autotune
from lamina.errors import OptionError
from lamina.lowering.gpu.search_space import GpuSearchSpace
from lamina.runtime.model_build import Build
from sample_models import assert_close, perceptron, rows
from training_models import linear, linear_batch
from tuning import PRODUCT, Stopwatch, kernel_texts, product_feeds, records_in

SMALL = PRODUCT.format(m=13, k=24, n=40)
FEEDS = product_feeds(13, 24, 40)


def start(*tuning_range, **more):
    given = {"tuning_range": list(tuning_range)} if tuning_range else {}
    autotune.set_config({"kernel": {"enable": True, "tuning_steps": 1, **given, **more}})


def follow(model, batches):
    """Whether each iteration tunes, and the cache's size and the hit rate after it."""
    seen = []
    for batch in batches:
        is_tuning, feeds = autotune.is_tuning(), rows(batch)
        assert_close(model.run(feeds), lamina.interpret(perceptron(), feeds))
        status = autotune.status()
        assert status["step_id"] == len(seen)
        seen.append((is_tuning, status["cache_size"], status["cache_hit_rate"]))
    return seen


def test_the_default_range(stopwatch):
    model = lamina.compile(perceptron())
    assert model.stats.kernels == 2
    start()
    assert follow(model, [9] * 12) == [
        (False, 0, 0 / 2),  # Two misses outside the window.
        (True, 2, 0 / 4),  # Two misses inside it, which are tuned.
        *((True, 2, hits / (hits + 4)) for hits in (2, 4, 6, 8, 10, 12, 14, 16)),
        (False, 2, 18 / 22),
        (False, 2, 20 / 24),
    ]
    # Iterations 0 to 8 end in an update that leaves tuning on.
    assert autotune.status()["step_hit_rates"] == [0, 0, 1, 1, 1, 1, 1, 1, 1]


def test_the_range_from_three_to_five(stopwatch):
    model = lamina.compile(perceptron())
    start(3, 5)
    assert follow(model, [9] * 7) == [
        (False, 0, 0 / 2),
        (False, 0, 0 / 4),
        (False, 0, 0 / 6),
        (True, 2, 0 / 8),
        (True, 2, 2 / 10),
        (False, 2, 4 / 12),
        (False, 2, 6 / 14),
    ]
    assert autotune.status()["step_hit_rates"] == [0, 0]


def test_iteration_zero_never_tunes(stopwatch):
    start(0, 2)
    assert [row[0] for row in follow(lamina.compile(perceptron()), [9] * 3)] == [False, True, False]


def test_disabling_and_enabling(stopwatch, cache_dir):
    model = lamina.compile(perceptron())
    start(3, 5)
    follow(model, [9] * 4)
    assert autotune.is_tuning()
    cleared = {"step_id": -1, "cache_size": 0, "cache_hit_rate": 0, "step_hit_rates": []}

    autotune.disable()
    assert (autotune.status(), autotune.is_tuning()) == (cleared, False)
    assert follow(model, [9] * 5) == [(False, 0, 0)] * 5  # The step still advances.
    assert len(records_in(cache_dir)) == 2

    stopwatch.timed.clear()
    autotune.enable()
    assert autotune.status() == cleared
    # The range is kept. The first shape is found on the disk, and the second is new.
    assert follow(model, [9, 17, 17, 17, 17, 17]) == [
        (False, 2, 2 / 2),
        (False, 2, 2 / 4),
        (False, 2, 2 / 6),
        (True, 4, 2 / 8),
        (True, 4, 4 / 10),
        (False, 4, 6 / 12),
    ]
    assert {sizes["batch"] for _, sizes in stopwatch.timed} == {17}


@pytest.mark.slow
def test_only_shapes_first_seen_inside_the_window_are_tuned(stopwatch, cache_dir):
    model = lamina.compile(perceptron())
    start(1, 3)
    seen = follow(model, [9, 9, 17, 30, 30, 17, 9])
    assert [size for _, size, _ in seen] == [0, 2, 4, 4, 4, 4, 4]
    assert seen[-1][2] == 4 / 14
    assert sorted(record["sizes"]["batch"] for record in records_in(cache_dir)) == [9, 9, 17, 17]
    build = model._build
    for batch, is_tuned in [(9, True), (17, True), (30, False)]:
        assert (
            build.tuned(list(rows(batch).values())).kernels != build.program.kernels
        ) == is_tuned


def test_the_winner_runs_and_is_saved_until_tuning_is_disabled(stopwatch, tmp_path, monkeypatch):
    def spy(build, executor, call, inputs):
        (address,) = executor._addresses.values()
        assert address in call.table.words
        ran.append(address)
        return execute(build, executor, call, inputs)

    ran, execute = [], Build.execute
    monkeypatch.setattr(Build, "execute", spy)
    model = lamina.compile(SMALL)
    compiled = kernel_texts(model)
    start()
    for _ in range(3):
        assert_close(model.run(FEEDS), [FEEDS["x"] @ FEEDS["y"]])
    tuned = kernel_texts(model)
    assert model.profile(FEEDS)[0].launches == 1
    model.save(tmp_path / "tuned.lamina")
    autotune.disable()
    model.run(FEEDS)
    assert ran[0] == ran[3] != ran[1] == ran[2]
    assert kernel_texts(lamina.load(tmp_path / "tuned.lamina")) == tuned != compiled


def test_a_later_compilation_has_the_winner_and_counts_it_a_hit(stopwatch):
    model = lamina.compile(SMALL)
    start()
    model.run(FEEDS), model.run(FEEDS)
    (tuned,), later = kernel_texts(model), lamina.compile(SMALL)
    assert kernel_texts(later)[0].partition("{")[2].strip() == tuned.partition("{")[2].strip()
    stopwatch.timed.clear()
    autotune.enable()
    later.run(FEEDS), later.run(FEEDS)
    assert (autotune.status()["cache_hit_rate"], stopwatch.timed) == (1, [])


@pytest.mark.slow
def test_a_loaded_model_is_tuned(stopwatch, tmp_path):
    lamina.compile(perceptron()).save(tmp_path / "model.lamina")
    start()
    assert follow(lamina.load(tmp_path / "model.lamina"), [9] * 3)[-1] == (True, 2, 2 / 6)


@pytest.mark.slow
def test_a_trainer_keeps_its_weights_through_a_swap(stopwatch, cache_dir):
    def losses():
        trainer = lamina.Trainer(perceptron(), loss="mse", params={"batch": 9})
        feeds = rows(9) | {"target": np.ones((9, 7), np.float32)}
        return [trainer.step(feeds) for _ in range(5)], trainer.weights["w1"]

    expected = losses()
    assert autotune.status()["step_id"] == 4
    start(2, 3)
    for ours, reference in zip(losses(), expected, strict=True):
        np.testing.assert_allclose(ours, reference, rtol=1e-4, atol=1e-6)
    assert any(record["choice"] for record in records_in(cache_dir))


def test_a_trainer_is_tuned_while_it_compiles(stopwatch, cache_dir):
    def losses(**options):
        trainer = lamina.Trainer(linear(), loss="mse", params={"batch": 7}, **options)
        return [trainer.step(linear_batch(seed)) for seed in range(3)]

    expected = losses()
    assert losses(kernel_tuning=True, kernel_tuning_steps=1) == pytest.approx(expected, rel=1e-5)
    assert any(record["choice"] for record in records_in(cache_dir))


@pytest.mark.slow
def test_kernels_are_swapped_on_the_gpu(gpu, monkeypatch, cache_dir):
    Stopwatch().install(monkeypatch, GpuSearchSpace)
    model = lamina.compile(SMALL, device="cuda")
    compiled = kernel_texts(model)
    start()
    for _ in range(3):
        assert_close(model.run(FEEDS), [FEEDS["x"] @ FEEDS["y"]])
    assert kernel_texts(model) != compiled
    assert [record["hardware"][:3] for record in records_in(cache_dir)] == ["sm_"]


def test_threads_may_share_a_model_in_the_window(stopwatch):
    model = lamina.compile(SMALL)
    start()
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(model.run, [FEEDS] * 20):
            assert_close(outputs, [FEEDS["x"] @ FEEDS["y"]])
    assert (autotune.status()["step_id"], autotune.status()["cache_size"]) == (19, 1)


@pytest.mark.slow
def test_the_cap_drops_the_least_recently_used(stopwatch, cache_dir):
    model = lamina.compile(perceptron())
    start(max_records=4)
    seen = follow(model, [9, 9, 17, 9, 30])
    assert [size for _, size, _ in seen] == [0, 2, 4, 4, 4]
    assert sorted(record["sizes"]["batch"] for record in records_in(cache_dir)) == [9, 9, 30, 30]


def test_the_debug_log(stopwatch, caplog):
    model = lamina.compile(SMALL)
    start()
    with caplog.at_level(logging.DEBUG, "lamina"):
        for _ in range(3):
            model.run(FEEDS)
    assert "step 2: hit rate 33.3%, cache size 1, this step's hit rate 100.0%" in caplog.messages


def test_update_alone_moves_the_window():
    autotune.set_range(2, 3)
    autotune.enable()
    assert [autotune.update() or autotune.is_tuning() for _ in range(3)] == [False, True, False]


def test_the_compilers_own_calls_are_no_steps():
    module = lamina.import_model(SMALL)
    lamina.run_pipeline(module, "lamina-loops")
    lamina.interpret(module, FEEDS)
    assert autotune.status()["step_id"] == -1


def test_a_config_from_a_file_and_from_nothing(tmp_path):
    path = tmp_path / "config.json"
    path.write_text(
        json.dumps({"kernel": {"enable": True, "tuning_range": [2, 3]}, "dataloader": {}})
    )
    with pytest.warns(UserWarning, match="Lamina loads no data"):
        autotune.set_config(str(path))
    assert [autotune.update() or autotune.is_tuning() for _ in range(3)] == [False, True, False]
    autotune.disable()
    autotune.set_config(None)
    assert [autotune.update() or autotune.is_tuning() for _ in range(3)] == [False, True, False]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"kernal": {}}, "no key 'kernal'; did you mean 'kernel'"),
        ({"kernel": True}, "kernel must be a dictionary"),
        ({"kernel": {"enable": "yes"}}, "kernel.enable must be true or false"),
        ({"kernel": {"enable": True, "tuning_range": [5, 3]}}, r"start <= stop, got \[5, 3\]"),
        ({"kernel": {"enable": True, "tuning_range": [1.5, 3]}}, "two integers"),
        ({"kernel": {"enable": True}, "layout": {"on": True}}, "layout has no key 'on'"),
        ({"kernel": {"max_records": 0}}, "at least 1"),
        ("absent.json", "absent.json: cannot read"),
        (__file__, "not JSON"),
    ],
)
def test_a_wrong_config_changes_nothing(config, message):
    with pytest.raises(OptionError, match=message):
        autotune.set_config(config)
    autotune.update()
    assert not autotune.is_tuning()
