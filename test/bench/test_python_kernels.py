"""The kernels of bench/python_kernels.py agree with their peers."""

import pytest
import python_kernels


@pytest.mark.slow
def test_a_tiled_product_agrees_with_the_graphs(capsys):
    assert python_kernels.main(["tiled-matmul", "--rounds", "1", "--seconds", "0.01"]) == 0
    assert "| tiled-matmul |" in capsys.readouterr().out
