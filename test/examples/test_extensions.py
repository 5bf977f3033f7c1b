"""The example extensions inside a transformer: a small one in CI, and BERT in `make test-all`."""

from pathlib import Path

import lamina
import models
import onnx
import pytest
from lamina.tools import demo, opt, run

EXAMPLES = Path(__file__).parents[2] / "examples"
BERT = pytest.param("bert-base", marks=pytest.mark.slow)


@pytest.fixture(params=["block", BERT])
def model(request, tmp_path):
    if request.param != "block":
        return str(models.export(request.param))
    onnx.save(demo.transformer_block(), path := tmp_path / "block.onnx")
    return str(path)


def test_an_outside_operation_round_trips_and_passes_the_check(model, tmp_path):
    load, path = ["--load", str(EXAMPLES / "swish_dialect.py")], tmp_path / "swish.mlir"
    assert opt.main([model, *load, "-p", "lamina-simplify,gelu-to-swish", "-o", str(path)]) == 0
    text = lamina.print_module(lamina.import_model(path))
    assert "my.swish" in text and "nn.gelu" not in text
    assert lamina.print_module(lamina.import_model(text)) == text
    assert run.main([str(path), *load, "--check"]) == 0


def test_the_tutorials_pass_changes_the_launches_and_an_edit_shows(model, tmp_path):
    def launches(rank):
        source = (EXAMPLES / "low_rank.py").read_text()
        (path := tmp_path / "low_rank.py").write_text(source.replace("= 384", f"= {rank}"))
        lamina.load_extension(path)
        return lamina.compile(model, passes={"before:layout": "low-rank"}).stats.launches

    plain = lamina.compile(model).stats.launches
    assert launches(1000) == plain < launches(16)
