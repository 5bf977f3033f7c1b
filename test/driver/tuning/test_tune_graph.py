"""The layout and the algorithm of a convolution are measured, checked and recorded."""

import lamina
import pytest
from lamina import autotune
from lamina.autotune.benchmark import KernelBenchmark
from lamina.driver.tuning import variants as contest
from onnx_graphs import OnnxGraph
from sample_models import assert_close
from tuning import records_in


def network():
    g = OnnxGraph()
    y = g.Relu(g.Conv(g.random_input(1, 3, 6, 7), g.normal(5, 3, 3, 3), pads=[1, 1, 1, 1]))
    return g.model(g.MaxPool(y, kernel_shape=[2, 2])), g.feeds


def favour(monkeypatch, is_favoured):
    """Makes one variant fast, and gives a list of what is timed."""
    timed, real = [], contest._Variant.__init__

    def remember(self, module, *arguments):
        self.is_fast = is_favoured(str(module))
        real(self, module, *arguments)

    monkeypatch.setattr(contest._Variant, "__init__", remember)
    monkeypatch.setattr(contest._Variant, "seconds", lambda x: timed.append(x) or 2 - x.is_fast)
    return timed


def laid_out(**options):
    module = lamina.import_model(network()[0])
    lamina.run_pipeline(module, "lamina-layout", **options)
    return str(module)


@pytest.mark.parametrize(
    ("choice", "sign"), [("f2x2", "nn.winograd"), ("as_given", 'nn.layout = "as_given"')]
)
def test_the_faster_choice_is_recorded_and_then_followed(choice, sign, monkeypatch, cache_dir):
    source, feeds = network()
    timed = favour(monkeypatch, lambda text: choice in text)
    assert sign not in laid_out()
    assert sign in laid_out(layout_tuning=True)
    assert [x["choice"] for x in records_in(cache_dir) if x["choice"]] == [[choice]]
    timed.clear()
    assert sign in laid_out()
    assert sign in laid_out(layout_tuning=True)
    assert "nn.winograd" not in laid_out(winograd=False)
    assert not timed
    assert_close(lamina.compile(source).run(feeds), lamina.interpret(source, feeds))


def test_a_variant_with_other_outputs_cannot_win(monkeypatch, cache_dir):
    favour(monkeypatch, lambda text: "f4x4" in text)
    monkeypatch.setattr(contest, "LOOSENESS", 0)  # Winograd rounds differently.
    assert "nn.winograd" not in laid_out(layout_tuning=True)


def test_a_variant_takes_the_time_of_its_launches(monkeypatch, cache_dir):
    monkeypatch.setattr(KernelBenchmark, "seconds", lambda benchmark, code: 1.0)
    laid_out(layout_tuning=True, winograd=False)
    launches = lamina.compile(network()[0]).stats.launches
    assert [record["before"] for record in records_in(cache_dir)] == [launches]


@pytest.mark.slow
def test_a_live_model_changes_its_layout_in_the_window(monkeypatch, cache_dir):
    source, feeds = network()
    favour(monkeypatch, lambda text: "f2x2" in text)
    model, uses_winograd = lamina.compile(source), []
    try:
        autotune.set_config({"kernel": {"enable": False}, "layout": {"enable": True}})
        for _ in range(3):
            assert_close(model.run(feeds), lamina.interpret(source, feeds))
            uses_winograd.append(any("winograd" in row.kernel for row in model.profile(feeds)))
    finally:
        autotune.disable()
    assert uses_winograd == [False, True, True]
