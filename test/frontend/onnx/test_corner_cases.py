import pytest
from corner_cases import CASES
from onnx_graphs import assert_outputs_agree, run_interpreter, run_onnxruntime


@pytest.mark.parametrize("name", CASES)
def test_imported_case_agrees_with_onnxruntime(name):
    model, feeds = CASES[name]()
    assert_outputs_agree(run_interpreter(model, feeds), run_onnxruntime(model, feeds))
