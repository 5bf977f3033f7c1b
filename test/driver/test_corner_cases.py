import lamina
import pytest
from corner_cases import CASES
from onnx_graphs import assert_outputs_agree, run_onnxruntime
from sampling import sampled


@pytest.mark.parametrize("level", sampled(["O2", "O1", "O0"], 3))
@pytest.mark.parametrize("name", CASES)
def test_compiled_code_agrees_with_unoptimised_onnxruntime(name, level, tmp_path):
    proto, feeds = CASES[name]()
    expected = run_onnxruntime(proto, feeds)
    path = tmp_path / "model.onnx"  # From a file, the second mode is a hit in the model cache.
    path.write_bytes(proto.SerializeToString())
    for mode in ("sink", "no_sink"):
        model = lamina.compile(path, config=lamina.JitConfig(level, mode))
        assert_outputs_agree(model.run(feeds), expected)
