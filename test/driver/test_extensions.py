from importlib.metadata import EntryPoint
from pathlib import Path

import lamina
import numpy as np
import onnx
import pytest
from lamina.driver import extensions
from lamina.tools.demo import onnx_model
from sample_models import assert_close, perceptron, rows, saved

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_dialect_round_trips_and_runs():
    lamina.load_extension(EXAMPLES / "swish_dialect.py")
    text = lamina.print_module(lamina.import_model(EXAMPLES / "swish.mlir"))
    assert "my.swish" in text and lamina.print_module(lamina.import_model(text)) == text
    x = rows(3, 5)["x"]
    assert_close([lamina.compile(text)(x)], [x / (1 + np.exp(-x)) + x])


def test_an_onnx_rule():
    proto = onnx_model(
        "g (float[3, 5] x) => (float[3, 5] y) { y = my.domain.Swish <beta = 2.0> (x) }"
    )
    proto.opset_import.append(onnx.helper.make_opsetid("my.domain", 1))
    with pytest.raises(lamina.UnsupportedError, match="Swish"):
        lamina.compile(proto)
    lamina.load_extension(EXAMPLES / "swish_dialect.py")
    x = rows(3, 5)["x"]
    assert_close([lamina.compile(proto)(x)], [x / (1 + np.exp(-2 * x))])


def test_no_cache_hides_an_edit_to_a_pass(tmp_path):
    path, extension = saved(perceptron(), tmp_path), tmp_path / "extension.py"
    exact = lamina.compile(path).run(rows(3))

    def run_with(approximation):
        source = (EXAMPLES / "fast_gelu.py").read_text()
        extension.write_text(source.replace('"tanh"', f'"{approximation}"'))
        lamina.load_extension(extension)
        return lamina.compile(path, passes={"before:layout": "fast-gelu"}).run(rows(3))

    assert not np.array_equal(run_with("tanh"), exact)
    assert np.array_equal(run_with("none"), exact)


def test_an_entry_point(monkeypatch):
    point = EntryPoint("example", "fast_gelu:register", "lamina.extensions")
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(extensions, "entry_points", lambda group: [point] * (group == point.group))
    extensions.registry.cache_clear()
    module = lamina.import_model(perceptron())
    lamina.run_pipeline(module, "fast-gelu")
    assert 'approximate "tanh"' in lamina.print_module(module)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, r"broken\.py: cannot read the extension"),
        ("x = 1", r"broken\.py: an extension must define register\(registry\)"),
        ("def register(registry):\n    1 / 0", r"broken\.py:2: ZeroDivisionError"),
        ("def register(:", r"broken\.py: SyntaxError.*line 1"),
    ],
)
def test_a_broken_extension(source, message, tmp_path):
    if source:
        (tmp_path / "broken.py").write_text(source)
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.load_extension(tmp_path / "broken.py")
