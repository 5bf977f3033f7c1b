import formulas
import pytest


@pytest.mark.parametrize("case", [formulas.matmul(9), formulas.convolution(1, 2, 6, 2)])
def test_a_formula_and_its_onnx_twin_agree(case):
    *_, error = cells = formulas.row("tiny", case, 1, 0)
    assert len(cells) == len(formulas.HEADER) and float(error) < 1e-5
