"""What the search tries, and what it takes to win."""

import io
import itertools
import logging
from dataclasses import replace
from random import Random

import lamina
import numpy as np
import pytest
from lamina.autotune import session
from lamina.autotune.benchmark import KernelBenchmark, MeasureContext
from lamina.autotune.data import RotatingBuffers
from lamina.autotune.machine import Machine
from lamina.autotune.records import Budget
from lamina.autotune.timings import compare_timings
from lamina.autotune.workload import workloads_of
from lamina.core.dtypes import F32
from lamina.core.targets.cpu import CpuTarget
from lamina.lowering.cpu.search_space.space import CpuSearchSpace
from onnx_graphs import OnnxGraph
from sample_models import assert_close, perceptron, rows
from tuning import PRODUCT, kernel_texts, only_space, product_feeds, records_in

SMALL = PRODUCT.format(m=13, k=24, n=40)
FEEDS = product_feeds(13, 24, 40)


def noisy(seconds, noise, random):
    return lambda: seconds * random.lognormvariate(0, noise)


def wins(ratio, noise):
    """Of 200 duels."""
    random = Random(0)
    return sum(
        compare_timings(noisy(1, noise, random), noisy(ratio, noise, random)).is_won
        for _ in range(200)
    )


def test_a_duel_is_won_only_by_a_gain_beyond_the_noise():
    assert wins(0.9, noise=0.02) == 200
    assert wins(0.99, noise=0) == 0
    assert wins(1.05, noise=0.02) == 0
    assert wins(1, noise=0.2) <= 10


def test_a_duel_alternates_so_that_drift_favours_neither():
    clock, order = itertools.count(), []

    def drifting(name):
        return lambda: order.append(name) or 0.9 ** next(clock)

    assert not compare_timings(drifting("a"), drifting("b")).is_won
    assert "".join(order).startswith("abbaabba")


def tuned(source=SMALL, steps=3, **options):
    return lamina.compile(source, kernel_tuning=True, kernel_tuning_steps=steps, **options)


def test_the_search_climbs_over_several_changes(stopwatch, cache_dir):
    def seconds(space, schedule, sizes):
        return 4.0 - (schedule[0].unroll == 2) - (schedule[0].tile[0] != space.start[0].tile[0])

    stopwatch.rule = seconds
    model = tuned(steps=40)
    assert_close(model.run(FEEDS), [FEEDS["x"] @ FEEDS["y"]])
    (record,) = records_in(cache_dir)
    assert (record["before"], record["after"]) == pytest.approx((4, 2))


def test_nothing_changes_without_a_gain(stopwatch, cache_dir):
    stopwatch.rule = lambda space, schedule, sizes: 1.0 if schedule == space.start else 0.99
    assert kernel_texts(tuned()) == kernel_texts(lamina.compile(SMALL))
    assert [record["choice"] for record in records_in(cache_dir)] == [None]


@pytest.mark.parametrize("fault", ["other numbers", "half the tasks", "an exception"])
def test_a_faulty_candidate_never_wins(fault, stopwatch, monkeypatch, cache_dir):
    text = PRODUCT.format(m=64, k=24, n=40)
    right = CpuSearchSpace.compile
    other = only_space(text.replace("%z = nn.matmul", "%p = nn.matmul").replace(
        "  func.return", "  %z = nn.abs %p : tensor<64x40xf32>\n  func.return"
    ))  # fmt: skip

    def compile(space, schedule):
        if schedule == space.start:
            return right(space, schedule)
        assert fault != "an exception"
        if fault == "other numbers":
            return right(other, schedule)
        code = right(space, schedule)
        return replace(code, tasks=code.tasks // 2)

    monkeypatch.setattr(CpuSearchSpace, "compile", compile)
    stopwatch.rule = lambda *_: next(samples)
    samples = itertools.cycle([2.0, 1.0, 1.0, 2.0])  # Whoever challenges would win.
    tuned(text)
    assert len(stopwatch.timed) <= 6, "only the incumbent was timed"
    assert [record["choice"] for record in records_in(cache_dir)] == [None]


def test_a_lucky_winner_is_found_out(stopwatch, cache_dir):
    def lucky_once(space, schedule, sizes):
        return 0.5 if schedule != space.start and next(samples) < 8 else 1.0

    stopwatch.rule, samples = lucky_once, itertools.count()
    tuned(steps=1)
    assert next(samples) > 8
    assert [record["choice"] for record in records_in(cache_dir)] == [None]


@pytest.mark.parametrize(("when_small", "is_taken"), [(1.0, True), (1.5, False)])
def test_an_open_kernel_may_be_slower_at_no_size(when_small, is_taken, stopwatch, cache_dir):
    def seconds(space, schedule, sizes):
        return 1.0 if schedule == space.start else when_small if sizes["batch"] < 8 else 0.5

    stopwatch.rule = seconds
    model = tuned(perceptron(), steps=1)
    assert any(record["choice"] for record in records_in(cache_dir)) == is_taken
    assert_close(model.run(rows(3)), lamina.interpret(perceptron(), rows(3)))


def test_bad_schedules_are_mended(stopwatch):
    stopwatch.rule = lambda space, schedule, sizes: space.cycles(schedule, sizes)
    module = lamina.import_model(SMALL)
    lamina.run_pipeline(module, "lamina-kernels,te-schedule{plain=true},lamina-schedule")
    bad = kernel_texts(lamina.compile(module))
    assert bad != kernel_texts(lamina.compile(SMALL))
    assert kernel_texts(tuned(module, steps=1)) == kernel_texts(lamina.compile(SMALL))


def test_a_record_leaves_another_schedule_of_its_kernel_alone(stopwatch):
    plain = kernel_texts(lamina.compile(SMALL, kernel_selection=False))
    tuned()
    assert kernel_texts(lamina.compile(SMALL, kernel_selection=False)) == plain


def test_the_slowest_kernels_get_the_budget(monkeypatch):
    now = 0
    monkeypatch.setattr(session, "monotonic", lambda: now)
    shares = session.allot({"light": 1, "heavy": 16, "middle": 4, "empty": 0}, Budget(32, 42))
    assert next(shares) == ("heavy", Budget(32, 32))
    now = 2  # It ended early.
    assert next(shares) == ("middle", Budget(16, 32))
    now = 34
    assert [(name, share.steps) for name, share in shares] == [("light", 8), ("empty", 0)]


def test_the_budget_bounds_the_trials(stopwatch, monkeypatch, caplog):
    def trials(**options):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "lamina"):
            tuned(**options)
        return sum("#te.nest" in message for message in caplog.messages)

    monkeypatch.setattr(session, "monotonic", lambda: len(stopwatch.compiled))
    assert trials(steps=0) == 0
    assert trials(steps=3) == 3
    assert trials(steps=2) == 0, "the record has had as much"
    assert 2 <= trials(steps=50, kernel_tuning_seconds=3) < 10
    assert trials(steps=50, kernel_tuning_seconds=3) == 0


def test_the_table_and_the_bar(stopwatch, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    tuned()
    assert "Tuning @matmul, 1/1" in terminal.getvalue()
    assert terminal.getvalue().endswith(
        "kernel  uses  before, ms  after, ms  speed-up\n"
        "matmul     1    2000.000   1000.000      2.00\n"
    )


def test_hardware_that_is_absent_is_not_measured(stopwatch, caplog):
    tuned(mtriple="aarch64-apple-darwin")
    assert "the kernels are not tuned" in caplog.text
    assert not stopwatch.timed


def test_weights_come_from_far_away_in_a_large_model_only():
    def weight_addresses(layers):
        g = OnnxGraph()
        y = g.random_input(4, 64)
        for _ in range(layers):
            y = g.MatMul(y, g.normal(64, 64))
        module = lamina.import_model(g.model(y))
        lamina.run_pipeline(module, "lamina-schedule")
        context = MeasureContext(Machine(CpuTarget.host()))
        (workload,) = workloads_of(module, context.machine)
        (weight,) = workload.usage.weights
        assert workload.usage.launches == layers
        benchmark = KernelBenchmark(
            context, workload, {}, code := workload.space.compile(workload.space.start)
        )
        addresses = {benchmark._next_operands()[weight].ctypes.data for _ in range(20)}
        assert benchmark.seconds(code) > 0
        return addresses

    assert [len(weight_addresses(layers)) for layers in (1, 6)] == [1, 6]


def test_a_ring_hands_out_pieces_that_do_not_overlap():
    buffers = RotatingBuffers(F32, signed=True)
    for _ in range(9):
        first, second = buffers.take([128, 256], others=1000)
        assert (first.size, second.size) == (128, 256)
        assert not np.shares_memory(first, second)
        assert np.all(abs(second.view(F32)) <= 0.5)
